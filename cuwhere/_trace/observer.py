"""What `explain`, `check` and the recordings need to hear from a trace."""

from __future__ import annotations

import enum
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._graph.evaluate import Extraction
from .._graph.lowering import Result
from .._graph.node import Node
from .._plan.access import Access, Array
from .._run import Call

Cause = object  # words, or the function whose call it is
# A line of these packages is not where the user should look.
LIBRARIES = {"cuwhere", "numpy", "cupy", "contextlib", "typing"}


def words_for(cause: Cause) -> str:
    return cause if isinstance(cause, str) else getattr(cause, "__name__", type(cause).__name__)


def users_line() -> str:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in LIBRARIES:
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


class Blank(enum.Enum):
    """A new array that has one value throughout, and how it gets that."""

    UNSET = enum.auto()
    COVERED = enum.auto()  # unset, and patches will write every item before it is seen
    ZEROS = enum.auto()  # from the system, with no pass
    UNTOUCHED = enum.auto()  # the same, and only the pages that NumPy would write may be written
    FILLED = enum.auto()


class Done(NamedTuple):
    """One call of the executor."""

    cause: Cause
    call: Call
    results: Sequence[Result]
    data: Sequence[Array]
    arrays: Sequence[Array]  # what it gave
    min_size: int | None


class Observer:
    # Whether the trace must hold for other values, so that none may be looked at.
    is_recording = False
    takes_any_size = False  # whether `min_size` does not apply
    leaves_casts = False  # whether NumPy is to cast floats to integers

    def started(self, stand_ins: Sequence[Any]) -> None:
        """Those of the array arguments, each once, if the function is given any."""

    def returning(self, result: object) -> None:
        """The function's result, once all is computed but while it still holds stand-ins."""

    def launching(self) -> None:
        """Hear that a pass or an extraction is about to start."""

    def ran(self, done: Done) -> None:
        """After each pass, or set of stages."""

    def took_out(
        self, calls: Extraction, roots: Sequence[Node], data: Sequence[Array], items: Array
    ) -> None:
        """After the passes that extract a selection. `data` is that of the leaves of `roots`."""

    def allocated(self, array: Array, access: Access, blank: Blank) -> None:
        """An array that no pass has made."""

    def needs_values(self, cause: Cause) -> None:
        """Before anything that depends on a stand-in's items, or that needs its real array."""

    def left(self, cause: Cause, why: str) -> None:
        """An operation on large arrays that the array library runs."""

    def timed(self, cause: Cause, call: Callable[[], Any]) -> Callable[[], Any]:
        """Return the call to make for one that is not deferred. Its arrays are computed."""
        return call

    def extracted(self, cause: Cause) -> None:
        """The items of a selection."""

    def paused(self, cause: Cause, why: str) -> None:
        """Unread code is about to run, with large arrays or with work pending."""

    def saw_live(self, buffers: Sequence[Any]) -> None:
        """What follows may depend on which buffers the function has kept."""

    def looked_at(self, array: Any) -> None:
        """What follows depends on its items."""

    def took_operand(self, number: object) -> None:
        """An argument that is to be a constant of a formula."""

    def found_equal(self, a: Node, b: Node) -> None:
        """What follows depends on these constants having one value."""

    def relied_on(self, root: Node) -> None:
        """What follows depends on the values of the integer constants in this formula."""
