"""What `explain`, `check` and `trace_once` need to hear from a trace."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._graph.lowering import Result
from .._plan.access import Access, Array
from .._run import Call


class Done(NamedTuple):
    """One call of the executor."""

    cause: str
    call: Call
    results: Sequence[Result]
    data: Sequence[Array]
    arrays: Sequence[Array]  # what it gave


class Observer:
    # Whether the trace must hold for other values, so that none may be looked at.
    is_recording = False

    def started(self, stand_ins: Mapping[int, Array]) -> None:
        """The stand-ins of the arguments, by the id of each array."""

    def returning(self, result: Array) -> None:
        """The function's result, once all is computed but while it still holds stand-ins."""

    def ran(self, done: Done) -> None:
        """After each pass, or set of stages."""

    def allocated(self, array: Array, access: Access) -> None:
        """An array whose items are not set."""

    def needs_values(self, cause: str) -> None:
        """Before anything that depends on the items, or that is not deferred."""

    def left(self, cause: str, why: str) -> None:
        """An operation that the array library runs."""

    def extracted(self, cause: str) -> None:
        """The items of a selection."""

    def exposed(self, cause: str) -> None:
        """Memory that is plain from now on."""
