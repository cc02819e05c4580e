"""The one way in: defer an operation if its rule allows, else let the library run it."""

from __future__ import annotations

import functools
import math
import operator
import sys
from typing import Any

import numpy as np

from .._adapters.errstate import ignores_errors
from .._adapters.nests import replaced
from .._adapters.operations import Operation
from .._plan.access import CUDA
from .._plan.interrupts import is_interruption
from .._plan.outputs import STORE
from .._trace.barrier import finalize, real_item, swapped
from .._trace.prices import CALL_HOOKS, SMALL_HOOKS
from .._trace.settle import end_time_step, relieve, settle_all
from .._trace.state import AGAIN, BUDGET, Handle, Trace
from .._trace.values import ARRAYS, HOST_ARRAYS, arrays_in, is_traced
from .calls import (
    NO_KEYWORDS,
    Args,
    Function,
    Keywords,
    Prepared,
    are_small,
    computed,
    contained,
    giving,
    is_large,
    needs_no_wait,
    unread,
    watched,
    why_not_plain,
)
from .cupy_functions import rule_on_device
from .gather import Declined

_LIKE_NUMPYS = (TypeError, ValueError, IndexError, OverflowError, AttributeError)


def attempt(
    trace: Trace,
    operation: Operation,
    function: Function,
    args: Args,
    kwargs: Keywords = NO_KEYWORDS,
) -> Prepared:
    """`function` does what the operation means, to real arrays."""
    if trace.dropped:
        finalize(trace)
    values = (*args, *kwargs.values()) if kwargs else args
    if are_small(trace, values) and not operation.makes:
        if needs_no_wait(trace, writes=bool(trace.pending and operation.written(args, kwargs))):
            trace.hooks += SMALL_HOOKS
            return watched(trace, function, trace.prepare_call(function, *args, **kwargs))
    elif operation.rule and (recalled := trace.recall(operation.rule, values, (*kwargs,))):
        return recalled
    arrays = arrays_in(trace, values)
    trace.hooks += CALL_HOOKS
    if arrays is None:
        return unread(trace, function, args, kwargs, why_not_plain(trace, values))
    if _starts_with_small_results(trace, arrays):
        return attempt(trace, operation, function, *with_small_results(trace, args, kwargs, arrays))
    if trace.has_lost_too_much() and trace.min_size and not trace.has_device_arrays:
        _defer_less(trace)
    if are_large(trace, arrays) or operation.makes:
        result = "it cannot be deferred"
        if operation.rule:
            with trace.lock:
                trace.is_paused = False
                if trace.work > BUDGET:
                    trace.schedule(relieve, "the length of the pending formulas")
                if trace.has_pieces and operation.role:
                    end_time_step(trace, operation.role, arrays)
                name = function if _is_steady(function) else operation.rule
                result = trace.apply(
                    name, functools.partial(_by_rule, function), operation.rule, args, kwargs
                )
        if type(result) is not str:
            return giving(result)
        if result is AGAIN:
            return attempt(trace, operation, function, args, kwargs)
        if trace.observer and result and arrays:
            trace.observer.left(operation.name, result)
    written = operation.written(args, kwargs) if trace.pending else ()
    call = contained(trace, function, args, kwargs, arrays, written, operation.name)
    has_large = any(is_large(trace, array) for array in arrays)
    return call if has_large else watched(trace, function, call)


@functools.lru_cache(maxsize=512)
def _is_steady(function: Any) -> bool:
    """Whether it lasts, and its arguments alone decide its rule. A hook can then `recall` it."""
    name, cupy = getattr(function, "__name__", "").removeprefix("cupy_"), sys.modules.get("cupy")
    if cupy and function is vars(cupy).get(name):  # some others depend on the current device
        return name in ("where", "clip") or type(function).__name__ == "ufunc"
    return function is vars(operator).get(name) or function is vars(np).get(name)


def _defer_less(trace: Trace) -> None:
    if trace.observer:
        trace.observer.paused(
            "deferring", f"arrays under {4 * trace.min_size} items do not repay it"
        )
    with trace.lock:
        trace.schedule(settle_all, "a loss against NumPy")
        trace.raise_min_size()


def _is_small_result(handle: Handle) -> bool:
    """A pending scalar or a small reduction. Any use computes it, and then NumPy is quickest."""
    buffer, trace = handle._buffer, handle._trace
    if buffer.kind is STORE or buffer.array is not None:
        return buffer.is_scalar and not trace.is_recording
    is_small = buffer.is_scalar or buffer.type.size < trace.min_size
    return is_small and buffer.type.home is not CUDA and not trace.is_recording


def _starts_with_small_results(trace: Trace, arrays: Args) -> bool:
    """Beside a large array, a rule computes them within its step. But a scalar is a parameter."""
    has_small = has_large = False
    for array in arrays:
        if type(array) is trace.stand_in and _is_small_result(array):
            if array._buffer.is_scalar:
                return True
            has_small = True
        elif not has_large:
            has_large = is_large(trace, array)
    return has_small and not has_large


def with_small_results(
    trace: Trace, args: Args, kwargs: Keywords, arrays: Args
) -> tuple[Args, Keywords]:
    small = [array for array in arrays if type(array) is trace.stand_in and _is_small_result(array)]
    computed(trace, "a use of its result", small)
    ids = {*map(id, small)}

    def real(value: Any) -> Any:
        return real_item(value) if id(value) in ids or type(value) is slice else value

    return [swapped(value, real) for value in args], kwargs and swapped(dict(kwargs), real)


def are_large(trace: Trace, arrays: Args) -> bool:
    """Whether one is, or they broadcast to one."""
    for array in arrays:
        if is_large(trace, array):
            return True
    if len(arrays) < 2 or trace.is_recording:
        return False
    shapes = {array.shape for array in arrays}
    if len(shapes) < 2 or math.prod(map(math.prod, shapes)) < trace.min_size:
        return False
    ends = zip(*[(1,) * (max(map(len, shapes)) - len(shape)) + shape for shape in shapes])
    return math.prod(map(max, ends)) >= trace.min_size


def _by_rule(function: Function, trace: Trace, rule: Function, args: Args, kwargs: Keywords) -> Any:
    """Its result, or else why it is declined."""
    on_device = any(map(_is_on_device, arrays_in(trace, (*args, *kwargs.values())) or ()))
    trace.has_device_arrays |= on_device
    if not (on_device or ignores_errors()):
        return "floating-point errors are not ignored here"

    def stand_in(value: Any) -> Any:
        return _stand_in(trace, value)

    try:
        if on_device:
            rule = rule_on_device(rule, function, args, kwargs)
        args = [replaced(value, stand_in) for value in args]
        kwargs = {name: replaced(value, stand_in) for name, value in kwargs.items()}
        trace.is_in_rule = True
        result = rule(trace, *args, **kwargs)
        return trace.observer.uncopied(result) if trace.is_recording else result  # type: ignore[union-attr]
    except Declined as declined:
        return str(declined)
    except _LIKE_NUMPYS as error:
        # A bool, as a traceback kept in this frame would hold the arrays in a cycle.
        is_within_rule = bool(error.__traceback__ and error.__traceback__.tb_next)
        # The library words its own errors best.
        if is_interruption(error) or (is_within_rule and trace.is_recording):
            raise
        return "it cannot be deferred with these arguments"
    finally:
        trace.is_in_rule = False


def _is_on_device(array: Any) -> bool:
    if isinstance(array, Handle):
        return array._buffer.type.home is CUDA
    return type(array) not in HOST_ARRAYS


def _stand_in(trace: Trace, value: Any) -> Any:
    """For an array; a host array of no axes is read now, as a number would be."""
    if type(value) is trace.stand_in:
        if value._buffer.node is not None:
            return value
        value = real_item(value)
    if type(value) not in ARRAYS:
        return value
    if not is_traced(value.dtype):
        raise Declined(f"an operand has the dtype {value.dtype}")
    if type(value) in HOST_ARRAYS and not value.ndim:
        if trace.writers:
            computed(trace, "an array of no axes", [value])
        return np.asarray(value)
    if trace.is_recording:
        computed(trace, "a copy of a global array", [value])
        return trace.observer.constant(trace, value)  # type: ignore[union-attr]
    return trace.adopt(value)
