"""From a log and its live buffers to a program. It is a pure function, which sees no array."""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from ..ir.log import Log
from ..ir.program import Program, Request
from .choosing import serve
from .finishing import finished
from .state import Schedule, Stopped, in_use


def schedule(log: Log, live: Collection[int], request: Request) -> Program:
    """Return the program that serves the request.

    `live` are the buffers with no memory that the function can still reach. The others that have
    none are never computed, but as parts of formulas.
    """
    state = Schedule(log, live)
    serve(state, request)
    return finished(state)


def remainder(log: Log, live: Collection[int], request: Request, done: int) -> Log:
    """Return what is pending once that program has run only its first `done` instructions."""
    state = Schedule(log, live, done)
    if done:
        with contextlib.suppress(Stopped):
            serve(state, request)
    return Log.of(log.mode, in_use(state.versions), state.count)
