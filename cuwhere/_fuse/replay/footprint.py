"""How much more memory a trace holds than the plain call would.

The plain call frees an array as soon as the function lets go of it, while a pending formula keeps
all that it reads.
"""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from ..ir.log import SLACK, bytes_of
from ..schedule.costs import allowance
from .dropped import UNREACHABLE, references

NOTED = SLACK // 24  # bytes: the budget of a log keeps all smaller arrays within the slack
MOST_STORED = 64  # before the dead ones are dropped


def _owner(array: Any) -> Any:
    return array.base if isinstance(array.base, type(array)) else array


class Footprint:
    """The large arrays that a call has made."""

    __slots__ = ("_stored", "makers", "of_shells", "total")

    def __init__(self) -> None:
        self._stored: list[weakref.ref[Any]] = []  # the proxies of those that passes have made
        self.makers: set[int] = set()  # ids of the functions that made one from small arguments
        self.of_shells: Any = None  # the wrappers' own account of results that are no buffers
        self.total = 0  # bytes, freed or not

    def note(self, array: Any, proxy: Any = None) -> None:
        if (size := getattr(array, "nbytes", 0)) < NOTED:
            return
        self.total += size
        if proxy is not None:
            if len(self._stored) > MOST_STORED:
                self._stored = [known for known in self._stored if known() is not None]
            self._stored.append(weakref.ref(proxy))

    def excess(
        self,
        registers: dict[int, Any],
        arrays: Collection[int],
        live: Iterable[Any],
        grows: bool,
        aside: int,
    ) -> list[int]:
        """Return those of the `arrays` that only the registers keep, if they take too much memory.

        `live` are the pending proxies. If it `grows`, the library is about to make another array.
        The pending writes will take `aside` bytes more.
        """
        sizes = _sizes_of_the_let_go(registers, arrays)
        if sum(sizes.values()) <= SLACK:
            return []
        stored = [proxy for known in self._stored if (proxy := known()) is not None]
        held = sum([bytes_of(p._form.type) for p in (*stored, *live) if not p._form.is_masked])
        if sum(sizes.values()) + aside <= allowance(held + grows * max(sizes.values())):
            return []
        return [number for number in arrays if id(_owner(registers[number])) in sizes]


def _sizes_of_the_let_go(registers: dict[int, Any], arrays: Collection[int]) -> dict[int, int]:
    """Return the bytes of each owner of memory, by its id, that nothing but these arrays hold."""
    ours = Counter(
        id(_owner(registers[number]))
        for number in arrays
        if references(registers, number) <= UNREACHABLE or _is_owner(registers[number])
    )
    owners = {id(_owner(registers[number])): _owner(registers[number]) for number in arrays}
    let_go = [key for key in ours if references(owners, key) <= UNREACHABLE + ours[key]]
    return {key: owners[key].nbytes for key in let_go}


def _is_owner(array: Any) -> bool:
    return _owner(array) is array
