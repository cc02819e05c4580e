"""The one way in: defer an operation if its rule allows, else let the library run it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._adapters.nests import replaced
from .._adapters.operations import Operation
from .._plan.access import CUDA
from .._plan.interrupts import is_interruption
from .._trace.barrier import real_item
from .._trace.settle import relieve
from .._trace.state import BUDGET, RULE_NS, Handle, Trace, array_or_none
from .calls import (
    NO_KEYWORDS,
    Args,
    Function,
    Keywords,
    Prepared,
    computed,
    contained,
    giving,
    ignores_errors,
    is_large,
    unread,
)
from .gather import Declined
from .values import ARRAYS, HOST_ARRAYS, arrays_in, is_traced

_LIKE_NUMPYS = (TypeError, ValueError, IndexError, OverflowError, AttributeError)


def attempt(
    trace: Trace,
    operation: Operation,
    function: Function,
    args: Args,
    kwargs: Keywords = NO_KEYWORDS,
) -> Prepared:
    """`function` does what the operation means, to real arrays."""
    arrays = arrays_in(trace, (*args, *kwargs.values()) if kwargs else args)
    if arrays is None:
        return unread(trace, function, args, kwargs, "an operand is neither an array nor a number")
    if are_large(trace, arrays) or operation.makes:
        why = "it cannot be deferred"
        if operation.rule:
            try:
                with trace.lock:
                    return giving(_deferred(trace, operation.rule, args, kwargs, arrays))
            except Declined as declined:
                why = str(declined)
        if trace.observer and why and arrays:
            trace.observer.left(operation.name, why)
    written = operation.written(args, kwargs) if trace.pending else ()
    return contained(trace, function, args, kwargs, arrays, written, operation.name)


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


def _deferred(trace: Trace, rule: Function, args: Args, kwargs: Keywords, arrays: Args) -> Any:
    trace.is_paused = False
    trace.saved -= RULE_NS
    if trace.work > BUDGET:
        relieve(trace)
    on_device = any(map(_is_on_device, arrays))
    trace.has_device_arrays |= on_device
    if not (on_device or ignores_errors()):
        raise Declined("floating-point errors are not ignored here")

    def stand_in(value: Any) -> Any:
        return _stand_in(trace, value)

    args = [replaced(value, stand_in) for value in args]
    kwargs = {name: replaced(value, stand_in) for name, value in kwargs.items()}
    try:
        result = rule(trace, *args, **kwargs)
    except _LIKE_NUMPYS as error:
        # NumPy words its own errors best, but CuPy would not raise them at all.
        is_within_rule = error.__traceback__ and error.__traceback__.tb_next
        if is_interruption(error) or (is_within_rule and (on_device or trace.is_recording)):
            raise
        raise Declined("it cannot be deferred with these arguments") from None
    return replaced(result, presented)


def _is_on_device(array: Any) -> bool:
    if isinstance(array, Handle):
        return array._buffer.type.home is CUDA
    return type(array) not in HOST_ARRAYS


def _stand_in(trace: Trace, value: Any) -> Any:
    """For an array; a host array of no axes is read now, as a number would be."""
    if type(value) is trace.stand_in:
        if value._buffer.is_scalar and not trace.is_recording:
            computed(trace, "a use of its result", [value])
        elif value._buffer.node is not None:
            return value
        value = real_item(value)
    if type(value) not in ARRAYS:
        return value
    if not is_traced(value.dtype):
        raise Declined(f"an operand has the dtype {value.dtype}")
    if type(value) in HOST_ARRAYS and not value.ndim:
        computed(trace, "an array of no axes", [value])
        return np.asarray(value)
    if trace.is_recording:
        computed(trace, "a copy of a global array", [value])
        return trace.observer.constant(trace, value)  # type: ignore[union-attr]
    return trace.adopt(value)


def presented(result: Any) -> Any:
    """A stand-in is needed only for a value that has no memory, or to know a large view again."""
    if not isinstance(result, Handle) or result._trace.is_recording:
        return result
    array = array_or_none(result)
    is_needed = (
        array is None
        or result._buffer.is_scalar
        or (result._part is not None and is_large(result._trace, array))
    )
    return result if is_needed else array
