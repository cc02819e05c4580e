"""A rule's view of the log: it reads the latest versions, and appends entries.

A rule sees no array and launches nothing. If it cannot go on until some value is in memory, it
raises `Needs`, and is run again once a program has seen to that.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any, NoReturn, Protocol

import numpy as np

from ..._graph.node import Node, Type
from ..._graph.slicing import View
from ..._graph.views import viewed_type
from .log import Entry, Log
from .program import Request, Scope
from .versions import Array, Version, may_share_memory

Maker = Callable[[Any], Any]  # of a real view, from the array of its parent
Test = Callable[..., Hashable]


class Declined(Exception):
    """The operation is not deferred. The message says why, unless nothing is lost by that."""


class Needs(Exception):
    """The rule is to be run again after this request. What it has appended is dropped."""

    def __init__(self, cause: str, request: Request) -> None:
        self.cause, self.request = cause, request


class Looks(Exception):
    """The rule is to be run again once it can be told the test's verdict on a value that it has
    appended. But if that is true and there is a `result`, the operation is done."""

    def __init__(self, cause: str, tested: Ref, test: Test, result: Ref | None) -> None:
        self.cause, self.tested, self.test, self.result = cause, tested, test, result


class Asker(Protocol):
    def __call__(self, test: Test, /, *leaves: Node) -> Any:
        """Return the test's verdict on the items of some small leaves.

        It becomes part of the key under which the rule's outcome is cached.
        """


class Ref:
    """An array, as a rule has it: a buffer's own, or a view of that.

    `view` is None if it has every item in its place. `part` is None for the buffer's own array. For
    a view it is "", or "real" or "imag" of complex items.
    """

    __slots__ = ("buffer", "is_frozen", "is_scalar", "log", "part", "recipe", "view")

    def __init__(
        self, log: Draft, buffer: int, view: View | None = None, part: str | None = None
    ) -> None:
        self.log, self.buffer, self.view, self.part = log, buffer, view, part
        self.is_frozen = False  # whether a write to it is not ours to make
        self.is_scalar = False  # whether NumPy would have returned a scalar
        self.recipe: tuple[Maker, Ref] | None = None  # of a view or a new shape that a rule makes

    @property
    def version(self) -> Version:
        return self.log.versions[self.buffer]

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise Declined("it takes an array's items as numbers")

    __bool__ = __index__ = __iter__ = __array__ = _refuse


def type_behind(ref: Ref) -> Type:
    """Return the type of its items, whichever part it takes. A selection's has the full size."""
    whole = ref.version.type
    return whole if ref.view is None else viewed_type(whole, ref.view)


def dtype_of(ref: Ref) -> np.dtype:
    dtype = ref.version.type.dtype
    return np.empty(0, dtype).real.dtype if ref.part else dtype


class Draft:
    """A log, and the entries that one operation is adding to it."""

    def __init__(self, log: Log, ask: Asker, verdicts: Mapping[str, Hashable]) -> None:
        self.base, self.mode, self.count, self.ask = log, log.mode, log.count, ask
        self.versions, self.views = log.latest()
        self.old_views = len(self.views)
        self.has_device_operand = False
        self.entries: dict[int, list[Version]] = {}
        self.last_operand = log.count  # the buffers after it are the rule's own
        self.at_once: tuple[str, Request] | None = None  # what to compute before the next line
        self._verdicts = verdicts

    def next_register(self) -> int:
        self.count += 1
        return self.count

    def append(self, buffer: int, version: Version) -> None:
        """Give the buffer a new version. Of those that one operation makes, the last is kept."""
        earlier = [old for old in self.entries.get(buffer, ()) if not old.is_pending]
        self.entries[buffer], self.versions[buffer] = [*earlier, version], version

    def new(self, version: Version) -> Ref:
        """Append a new buffer, and return its array."""
        self.append(buffer := self.next_register(), version)
        return Ref(self, buffer)

    def pend(self, node: Node) -> Ref:
        """Append a new array of this value."""
        return self.new(Array(node, node.type))

    def spend(self, buffer: int, additions: int) -> int:
        """Count work on a buffer that storing it would have spared, and return the sum so far."""
        version = self.versions[buffer]
        if additions:
            self.append(buffer, replace(version, spent=version.spent + additions))
        return version.spent + additions

    def writers_meeting(self, buffer: int) -> list[int]:
        """Return the buffers whose pending writes may change this one's memory."""
        return [b for b in self.base.writers if may_share_memory(self.versions, b, buffer)]

    def needs(self, cause: str, *buffers: int, scope: Scope = Scope.SHARING) -> NoReturn:
        """Stop the rule until these buffers are in memory."""
        if any(buffer > self.last_operand for buffer in buffers):
            raise Declined(f"it would take {cause}")
        if buffers and not any(self.versions[buffer].is_pending for buffer in buffers):
            raise Declined(f"it is {cause}")
        raise Needs(cause, Request(buffers, (), scope))

    def look(self, cause: str, tested: Ref, test: Test = bool, result: Ref | None = None) -> Any:
        """Return the test's verdict on a new reduction, which takes a pass. See `Looks`."""
        if cause not in self._verdicts:
            raise Looks(cause, tested, test, result)
        del self.entries[tested.buffer]
        return self._verdicts[cause]

    def compute_at_once(self, cause: str, *refs: Ref, scope: Scope = Scope.SHARING) -> None:
        """Ask for values before the function's next line, as when one can raise or has no shape."""
        self.at_once = cause, Request(tuple([ref.buffer for ref in refs]), (), scope)

    def new_entries(self) -> list[Entry]:
        return [Entry(buffer, v) for buffer, versions in self.entries.items() for v in versions]
