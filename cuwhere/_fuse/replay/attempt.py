"""The one way in: defer an operation if its rule allows, else let the library run it."""

from __future__ import annotations

import functools
import math
import operator
import sys
from typing import Any

import numpy as np

from ..._adapters.errstate import ignores_errors
from ..._adapters.operations import Args, Function, Keywords, Operation, Prepared
from ..ir.program import EVERYTHING
from .barrier import finalize, real_item, swapped
from .calls import (
    NO_KEYWORDS,
    are_small,
    computed,
    contained,
    giving,
    is_large,
    needs_no_wait,
    opaque,
    watched,
    why_not_plain,
)
from .deferring import AGAIN, deferred, recall
from .programs import compute
from .proxy import Proxy, is_on_device
from .trace import Trace
from .values import arrays_in, is_device_array

LOSS_NS = 2e6  # after which a call defers less


def attempt(
    trace: Trace,
    operation: Operation,
    function: Function,
    args: Args,
    kwargs: Keywords = NO_KEYWORDS,
) -> Prepared:
    """Prepare an operation. `function` does what it means to real arrays."""
    if trace.dropped:
        finalize(trace)
    values = (*args, *kwargs.values()) if kwargs else args
    if are_small(trace, values) and not operation.makes:
        if needs_no_wait(trace, writes=bool(trace.pending and operation.written(args, kwargs))):
            return watched(trace, function, trace.prepare_call(function, *args, **kwargs))
    elif operation.rule and (recalled := recall(trace, operation.rule, values, (*kwargs,))):
        return recalled
    arrays = arrays_in(trace, values)
    if arrays is None:
        return opaque(trace, function, args, kwargs, why_not_plain(trace, values))
    if _starts_with_small_results(trace, arrays):
        return attempt(trace, operation, function, *with_small_results(trace, args, kwargs, arrays))
    if trace.saved < -LOSS_NS and trace.min_size and not trace.has_device_arrays:
        _defer_less(trace)
    if are_large(trace, arrays) or operation.makes:
        result = "it cannot be deferred"
        if operation.rule:
            result = _by_rule(trace, operation.rule, function, args, kwargs, arrays)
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
    """Return whether it lasts and its arguments alone decide its rule, so a hook can recall it."""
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
        compute(trace, "a loss against NumPy", EVERYTHING)
        trace.start(trace.mode._replace(min_size=4 * trace.min_size))
        trace.saved = 0.0


def _is_small_result(proxy: Proxy) -> bool:
    """Return whether it is a scalar or a small reduction, on which NumPy is quickest."""
    form, trace = proxy._form, proxy._trace
    is_small = form.is_reduction and proxy._array is None and form.type.size < trace.min_size
    return (form.is_scalar or is_small) and not (is_on_device(proxy) or trace.is_recording)


def _starts_with_small_results(trace: Trace, arrays: Args) -> bool:
    """Return whether to compute them first. A scalar is then a parameter of the step."""
    has_small = has_large = False
    for array in arrays:
        if type(array) is trace.proxy_type and _is_small_result(array):
            if array._form.is_scalar:
                return True
            has_small = True
        elif not has_large:
            has_large = is_large(trace, array)
    return has_small and not has_large


def with_small_results(
    trace: Trace, args: Args, kwargs: Keywords, arrays: Args
) -> tuple[Args, Keywords]:
    small = [
        array for array in arrays if type(array) is trace.proxy_type and _is_small_result(array)
    ]
    computed(trace, "a use of its result", small)
    ids = {*map(id, small)}

    def real(value: Any) -> Any:
        return real_item(value) if id(value) in ids or type(value) is slice else value

    return [swapped(value, real) for value in args], kwargs and swapped(dict(kwargs), real)


def are_large(trace: Trace, arrays: Args) -> bool:
    """Return whether one is large, or they broadcast to one."""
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


def _by_rule(
    trace: Trace, rule: Function, function: Function, args: Args, kwargs: Keywords, arrays: Args
) -> Any:
    """Return the operation's result, or else the words for why it is not deferred."""
    if not (ignores_errors() or any(map(is_device_array, arrays))):
        return "floating-point errors are not ignored here"
    with trace.lock:
        trace.is_paused = False
        name = function if _is_steady(function) else rule
        return trace.returned(deferred(trace, name, rule, function, *trace.lent(args, kwargs)))
