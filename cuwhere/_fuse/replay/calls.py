"""Calls that are not deferred, and get real arrays: contained ones, and opaque ones."""

from __future__ import annotations

import functools
import operator
import warnings
from types import FunctionType
from typing import Any

import numpy as np

from ..._adapters.errstate import ignores_errors
from ..._adapters.nests import NESTS, items_in
from ..._adapters.operations import Args, Function, Keywords, Prepared
from .barrier import barrier, finalize, real, real_item, swapped
from .observer import Cause
from .programs import free_excess, wait_for
from .proxy import Proxy
from .trace import Trace
from .values import HOST_ARRAYS, INERT, arrays_in, is_array

NO_KEYWORDS: Keywords = {}


def giving(result: object) -> Prepared:
    return [result].pop


def shows_warnings_as_usual() -> bool:
    return getattr(warnings.showwarning, "__module__", None) in (
        "warnings",
        "_py_warnings",
        "logging",
    )


def is_large(trace: Trace, array: Any) -> bool:
    """Return whether an operation on this array or proxy is worth deferring."""
    if type(array) is trace.proxy_type:
        array = array._array
        if array is None or trace.is_recording:
            return True
    if trace.is_recording:  # any other array is a constant
        return False
    return type(array) not in HOST_ARRAYS or bool(
        array.size >= (trace.min_size or 1) and array.ndim
    )


def are_small(trace: Trace, values: Args) -> bool:
    """Return whether they are numbers and small host arrays, which broadcast to no large one."""
    shape, most = None, 1
    for value in values:
        if type(value) is np.ndarray:
            if value.shape != shape:
                shape, most = value.shape, most * (value.size or 1)
            if most >= trace.min_size or value.dtype.hasobject:
                return False
        elif type(value) not in INERT:
            return False
    return True


def needs_no_wait(trace: Trace, writes: bool) -> bool:
    """Return whether NumPy may work on any real arrays now, with no look at what they overlap."""
    if trace.dropped:
        finalize(trace)
    if not trace.pending:
        return True
    return not (writes or trace.writers) and ignores_errors() and shows_warnings_as_usual()


def watched(trace: Trace, function: Function, call: Prepared) -> Prepared:
    """Note any large array that a call with only small arguments makes, as `np.arange` does."""
    call = timed(trace, function, call)
    if not (trace.pending or trace.footprint.total):
        return call
    if id(function) in trace.footprint.makers:
        _make_room(trace)

    def counted(result: Any) -> Any:
        if _note_large(trace, result):
            trace.footprint.makers.add(id(function))
        return result

    return then(call, counted)


def then(call: Prepared, after: Function) -> Prepared:
    """Return the call that hands its result to `after`. It is in C, so with no frame of ours."""
    return map(after, map(operator.call, [call])).__next__


def _note_large(trace: Trace, result: Any) -> bool:
    """Note the large arrays that the library has made, and return whether there are any."""
    values = result if issubclass(type(result), tuple) else (result,)
    arrays = [value for value in values if is_array(value) and is_large(trace, value)]
    for array in arrays:
        trace.footprint.note(array)
    return bool(arrays)


def _make_room(trace: Trace) -> None:
    if trace.pending and not trace.is_filling:
        with trace.lock:
            free_excess(trace, "the memory that pending formulas keep", grows=True)


def opaque(
    trace: Trace,
    function: Function,
    args: Args,
    kwargs: Keywords = NO_KEYWORDS,
    why: str | None = None,
) -> Prepared:
    """Prepare a call that may read or write any array, behind a barrier."""
    if trace.observer:
        _tell_of_pause(trace, function, [*args, *kwargs.values()], why)
    barrier(trace, function)
    if trace.is_recording:
        return functools.partial(function, *args, **kwargs)
    keywords = {name: _handed_over(value) for name, value in kwargs.items()}
    # Through `call`, so that Python itself refuses what cannot be called.
    call = functools.partial(operator.call, real(function), *map(_handed_over, args), **keywords)
    return timed(trace, function, call)


def timed(trace: Trace, cause: Cause, call: Prepared) -> Prepared:
    """Return the call, under the observer's clock if there is one."""
    return trace.observer.timed(cause, call) if trace.observer else call


def handed_to(trace: Trace, cause: Cause, value: Any) -> Any:
    """Return the value as opaque code may have it, which Python itself is about to run."""
    if trace.observer:
        _tell_of_pause(trace, cause, [value], "Python runs its code here")
    barrier(trace, cause)
    return value if trace.is_recording else _handed_over(value)


def _handed_over(value: Any) -> Any:
    if type(value) in INERT:
        return value
    if isinstance(value, Proxy):  # it may be another call's
        barrier(value._trace, "another fused function")
    return real(value)


def _tell_of_pause(trace: Trace, function: Cause, values: Args, why: str | None) -> None:
    assert trace.observer
    given = items_in(values, NESTS)
    given.append(getattr(function, "__self__", None))
    if any(isinstance(value, Proxy) for value in given):
        trace.observer.needs_values(function)
    arrays = [value for value in given if type(value) is trace.proxy_type or is_array(value)]
    if trace.writers or trace.live() or any(is_large(trace, array) for array in arrays):
        trace.observer.paused(function, why or _why_opaque(trace, function, given))


def _why_opaque(trace: Trace, function: Any, values: Args) -> str:
    for value in values:
        takes_over = hasattr(type(value), "__array_ufunc__")
        if takes_over and not (type(value) is trace.proxy_type or is_array(value)):
            return f"it is given a {type(value).__name__}"
    if isinstance(function, type):
        return "it makes an object"
    is_python = type(getattr(function, "__func__", function)) is FunctionType
    return "it is not inlined" if is_python else "it is compiled code"


def why_not_plain(trace: Trace, values: Args) -> str | None:
    """Return words for the first that is not plain data, if anyone is listening."""
    odd = (value for value in values if trace.observer and arrays_in(trace, [value]) is None)
    return next((f"it is given a {type(value).__name__}" for value in odd), None)


def computed(trace: Trace, cause: Cause, arrays: Args, written: Args = ()) -> None:
    """Put these arrays' and proxies' values in memory, and compute what reads the `written`."""
    if trace.observer and trace.proxy_type in map(type, arrays):
        trace.observer.needs_values(cause)
    if trace.dropped:
        finalize(trace)
    if trace.pending:
        wait_for(trace, cause, arrays, written)


def contained(
    trace: Trace,
    function: Function,
    args: Args,
    kwargs: Keywords,
    arrays: Args,
    written: Args = (),
    cause: Cause = None,
) -> Prepared:
    """Prepare a call that touches only `arrays`, so that the rest can stay pending.

    Those are all that its arguments hold. It writes only to those within `written`.
    """
    if not arrays:
        return trace.prepare_call(function, *args, **kwargs)
    has_large = any(is_large(trace, array) for array in arrays)  # so its result may be large
    if trace.pending:
        if not (trace.is_recording or ignores_errors()):
            return opaque(trace, function, args, kwargs, "an error may run the caller's handler")
        if not (trace.is_recording or shows_warnings_as_usual()):
            return opaque(trace, function, args, kwargs, "a warning may run the program's handler")
    computed(trace, cause or function, arrays, written and items_in(written, NESTS))
    if has_large:
        _make_room(trace)
    if trace.proxy_type in map(type, arrays):
        args = [value if type(value) in INERT else swapped(value, real_item) for value in args]
        kwargs = kwargs and swapped(dict(kwargs), real_item)
    call = timed(trace, cause or function, trace.prepare_call(function, *args, **kwargs))
    return then(call, functools.partial(_noted, trace, {*map(id, args)})) if has_large else call


def _noted(trace: Trace, given: set[int], result: Any) -> Any:
    if id(result) not in given:
        _note_large(trace, result)
    return result
