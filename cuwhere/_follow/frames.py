"""What the rewritten code needs for each of its frames: temporaries, and care for what it drops."""

from __future__ import annotations

import inspect
import sys
from types import CellType, FunctionType
from typing import Any

from .._rules.calls import Args, Keywords, Prepared
from .._trace.barrier import finalize
from .._trace.state import current
from .readings import hook
from .worth import Sizes, Worth

DEEP = 1000  # frames, which is Python's usual limit
_ENTRY = -1  # among a frame's temporaries


@hook
def entered() -> None:
    trace = current.get()
    entry = trace.gain(), trace.invested, trace.epoch if trace.pending else None, trace.entering
    trace.temporaries[id(sys._getframe(1))] = {_ENTRY: entry}


@hook
def left(worth: Worth) -> None:
    trace, frame = current.get(), sys._getframe(1)
    temporaries = trace.temporaries.pop(id(frame))
    entry = temporaries.pop(_ENTRY)
    if trace.pending or trace.holders:
        trace.dropped.keep([*frame.f_locals.values(), *temporaries.values()])
        if frame.f_code.co_cellvars:
            trace.dropped.keep([cell for cell in trace.holders.values() if type(cell) is CellType])
    if not trace.observer:  # which makes it slower than other calls
        _judge(worth, *entry)


def _judge(
    worth: Worth, saved: float, invested: float, epoch: int | None, sizes: Sizes | None
) -> None:
    """Note what following the function has gained since it was entered."""
    trace = current.get()
    if epoch is not None and epoch != trace.epoch:  # it has paid for its caller's passes
        saved = min(saved, 0)
    if sizes is None:
        worth.is_sure &= trace.gain() >= saved and trace.invested == invested
    elif trace.min_size and not trace.has_device_arrays:
        worth.note(sizes, trace.gain() - saved, trace.invested - invested)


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
