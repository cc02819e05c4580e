"""Calls of NumPy's functions."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import Any

import numpy as np

from ..._adapters.operations import OPERATIONS, Args, Keywords, Operation, Prepared
from ..._plan.dtypes import COUNT_TYPE
from ..replay import averages
from ..replay.attempt import are_large, attempt
from ..replay.calls import is_large
from ..replay.trace import Trace
from ..replay.values import arrays_in, is_array, is_device_array
from ..rules.ufuncs import ufunc_operation
from . import containers, versions
from .callees import calls, if_plain, prepared
from .helpers import helper_call
from .kinds import DISPATCHER, Kind

_AVERAGES = {getattr(np, name) for name in averages.NAMES}


@calls(Kind.OPERATION)
def _operation(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared:
    operation = OPERATIONS[function]
    if COUNT_TYPE is int and function is np.count_nonzero and _is_one_pending(trace, args, kwargs):
        # Before NumPy 2.3 it gives a Python number, which cannot be pending, unless it has an axis.
        count = attempt(trace, operation, function, (args[0], tuple(range(args[0].ndim))))()
        return prepared(trace, int, [count], {})
    return attempt(trace, operation, function, args, kwargs)


def _is_one_pending(trace: Trace, args: Args, kwargs: Keywords) -> bool:
    """Return whether the only argument is a host array that is yet to be computed."""
    is_proxy = len(args) == 1 and not kwargs and type(args[0]) is trace.proxy_type
    return is_proxy and args[0]._array is None and not is_device_array(args[0])


@calls(Kind.UFUNC)
def _ufunc(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared:
    return attempt(trace, ufunc_operation(function), function, args, kwargs)


@calls(Kind.CONTAINED)
def _contained(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    """Inline its Python if its arrays are large, and otherwise leave it to the library."""
    if function.__module__ in ("math", "cmath"):
        return if_plain(trace, function, args, kwargs)
    if type(function) is DISPATCHER and (version := _our_version(trace, function, args, kwargs)):
        return helper_call(trace, version, args, kwargs)
    arrays = arrays_in(trace, (*args, *kwargs.values()))
    if arrays is None:
        return (
            helper_call(trace, function, args, kwargs) if type(function) is FunctionType else None
        )
    if are_large(trace, arrays):
        if function in _AVERAGES and (found := average(trace, function.__name__, args, kwargs)):
            return found
        if python := _python_of(function, arrays):
            return helper_call(trace, python, args, kwargs, arrays)
    return attempt(trace, Operation(function.__name__), function, args, kwargs)


def average(trace: Trace, name: str, args: Args, kwargs: Keywords) -> Prepared | None:
    is_ndarray = bool(args) and type(containers.example_of(trace, args[0])) is np.ndarray
    return averages.average(trace, name, args, kwargs) if is_ndarray else None


def _our_version(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Any:
    def is_traced(value: Any) -> bool:
        return (type(value) is trace.proxy_type or is_array(value)) and is_large(trace, value)

    if not (args and is_traced(args[0])):
        return None
    if is_device_array(args[0]):
        return versions.on_device(function.__name__, args, kwargs)
    return versions.on_host(function.__name__, args, kwargs, is_traced)


def _python_of(function: Any, arrays: Args) -> FunctionType | None:
    """Return the Python function that would serve these arrays, if one would."""
    if type(function) is not DISPATCHER:
        python = function
    elif not any(map(is_device_array, arrays)):
        python = function.__wrapped__  # type: ignore[attr-defined]
    elif function.__module__ == "numpy" and all(map(is_device_array, arrays)):
        python = getattr(sys.modules["cupy"], function.__name__, None)
    else:
        return None
    if type(python) is not FunctionType:
        return None
    only_dispatches = python.__globals__["__name__"].endswith("multiarray")
    return None if only_dispatches else python
