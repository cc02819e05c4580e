"""What `explain`, `check` and the recordings need to hear from a trace."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..._plan.access import Array
from ..._run import Call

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


class Target(NamedTuple):
    """An array that a pass writes."""

    array: Array
    is_region: bool


class Done(NamedTuple):
    """One call of the executor."""

    cause: Cause
    call: Call
    targets: Sequence[Target | None]  # for each output
    data: Sequence[Array]
    arrays: Sequence[Array]  # what it gave
    min_size: int | None


class Observer:
    takes_any_size = False  # whether `min_size` does not apply
    leaves_casts = False  # whether NumPy is to cast floats to integers

    def launching(self) -> None:
        """Hear that a pass or an extraction is about to start."""

    def ran(self, done: Done) -> None:
        """Hear of a pass, or of a set of stages."""

    def needs_values(self, cause: Cause) -> None:
        """Hear that what comes next depends on a proxy's items, or needs its real array."""

    def left(self, cause: Cause, why: str) -> None:
        """Hear of an operation on large arrays that the array library runs."""

    def timed(self, cause: Cause, call: Callable[[], Any]) -> Callable[[], Any]:
        """Return the call to make for one that is not deferred. Its arrays are computed."""
        return call

    def extracted(self, cause: Cause) -> None:
        """Hear that a selection has been extracted."""

    def paused(self, cause: Cause, why: str) -> None:
        """Hear that opaque code is about to run, with large arrays or with work pending."""
