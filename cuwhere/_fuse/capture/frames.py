"""What the rewritten code needs for each of its frames: temporaries, and care for what it drops."""

from __future__ import annotations

import inspect
import sys
from types import CellType, FunctionType
from typing import Any

from ..._adapters.operations import Args, Keywords, Prepared
from ..replay.barrier import finalize
from ..replay.programs import end_round
from ..replay.trace import current
from .readings import hook

DEEP = 1000  # frames, which is Python's usual limit


@hook
def entered() -> None:
    current.get().temporaries[id(sys._getframe(1))] = {}


@hook
def left() -> None:
    trace, frame = current.get(), sys._getframe(1)
    temporaries = trace.temporaries.pop(id(frame))
    if trace.pending or trace.holders:
        trace.dropped.keep([*frame.f_locals.values(), *temporaries.values()])
        if frame.f_code.co_cellvars:
            trace.dropped.keep([cell for cell in trace.holders.values() if type(cell) is CellType])


@hook
def temporaries() -> dict[int, Any]:
    """Return the calling frame's, by number. As variables they would show in its `f_locals`."""
    return current.get().temporaries[id(sys._getframe(1))]


@hook
def link(value: Any, number: int) -> Any:
    """Keep the middle operand of `a < b < c` as a temporary, also in a comprehension's frame."""
    current.get().temporaries.setdefault(id(sys._getframe(1)), {})[number] = value
    return value


@hook
def dropping(value: Any) -> None:
    """Keep a value that a variable is about to lose, until its finalizer may run."""
    current.get().dropped.keep([value])


@hook
def dropped() -> None:
    """Run the finalizers that are due, now that a variable has been cleared."""
    if (trace := current.get()).dropped:
        finalize(trace)


@hook
def next_round() -> None:
    """Mark the start of a round of a loop."""
    if (trace := current.get()).pending:
        end_round(trace)


def is_deep() -> bool:
    """Return whether the stack is so deep that more calls through C could overflow it."""
    if sys.getrecursionlimit() <= DEEP:
        return False
    try:
        return bool(sys._getframe(DEEP))
    except ValueError:
        return False


def without_c_frame(copy: FunctionType, args: Args, kwargs: Keywords) -> Prepared | None:
    """Return the function with the arguments as its defaults, so that Python calls it directly."""
    try:
        bound = inspect.signature(copy).bind(*args, **kwargs)
    except TypeError:
        return None
    bound.apply_defaults()
    code = copy.__code__
    if len(bound.args) + len(bound.kwargs) > code.co_argcount + code.co_kwonlyargcount:
        return None
    copy.__defaults__, copy.__kwdefaults__ = bound.args, bound.kwargs
    return copy
