"""How much more memory a trace holds than the plain call would.

The plain call frees an array as soon as the function lets go of it, while a pending formula keeps
all that it reads. That surplus may be a quarter of what the plain call holds, plus `SLACK`. The
other quarter of the promised half is for temporaries that are stored when a formula is cut.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from .prices import bytes_of

Buffer = Any  # of `state`, which holds a footprint

SLACK = 3 << 20  # bytes, which leaves one of the promised 4 MiB for formulas and plans
NOTED = SLACK // 12  # bytes: the budget for pending work keeps all smaller arrays within the slack


def _owner(array: Any) -> Any:
    return array.base if isinstance(array.base, type(array)) else array


class Footprint:
    """The large arrays that a call has made, by id, each with the buffer that a pass made it for.

    The function is presumed to have let go of an array unless it still holds that buffer.
    """

    __slots__ = ("_buffers", "makers", "of_shells", "total")

    def __init__(self) -> None:
        self._buffers: dict[int, weakref.ref[Buffer] | None] = {}
        self.makers: set[int] = set()  # ids of the functions that made one from small arguments
        self.of_shells: Any = None  # the wrappers' own account of results that are no buffers
        self.total = 0  # bytes, freed or not

    def note(self, array: Any, buffer: Buffer | None = None) -> None:
        if (size := _owner(array).nbytes) >= NOTED:
            self._buffers[id(_owner(array))] = weakref.ref(buffer) if buffer else None
            self.total += size

    def allowance(self, live: Sequence[Buffer], coming: int = 0) -> int:
        """Return the bytes of surplus allowed, when the plain call is about to make so many."""
        stored = {buffer for known in self._buffers.values() if (buffer := known and known())}
        unstored = [buffer for buffer in live if buffer.leaf is None and buffer.mask is None]
        held = sum([bytes_of(buffer.type) for buffer in (*stored, *unstored)])
        return SLACK + (held + coming) // 4

    def excess(self, live: Sequence[Buffer], read: Iterable[Any], will_grow: bool) -> list[Any]:
        """Return the arrays that only the `live` formulas keep, if those exceed the allowance.

        `will_grow` tells that the library is about to make another such array.
        """
        kept = [array for array in read if self._is_let_go(array)]
        sizes = {id(owner): owner.nbytes for owner in map(_owner, kept)}.values()
        return kept if kept and sum(sizes) > self.allowance(live, max(sizes) * will_grow) else []

    def _is_let_go(self, array: Any) -> bool:
        key = id(_owner(array))
        return key in self._buffers and not ((known := self._buffers[key]) and known())
