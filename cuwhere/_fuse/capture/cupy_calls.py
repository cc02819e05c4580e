"""Calls of CuPy's functions, each of which has the rule of NumPy's function of its name."""

from __future__ import annotations

import functools
import sys
from types import FunctionType
from typing import Any

import numpy as np

from ..._adapters.cupy import numpy_function
from ..._adapters.operations import OPERATIONS, Args, Keywords, Operation, Prepared, writes_out
from ..replay.attempt import attempt
from ..replay.trace import Trace
from ..replay.values import arrays_in, is_device_array
from ..rules.special import KERNELS
from ..rules.ufuncs import ufunc_operation
from . import versions
from .callees import UNDERSTOOD, calls
from .helpers import helper_call
from .kinds import Kind, package_of

_TAKING_LIKE: set[object] = {np.zeros, np.ones, np.full, np.empty}
_TAKING_LIKE |= {np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray}


@calls(Kind.CUPYS)
def _cupys(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    if type(function) is not FunctionType:
        return _on_device(
            trace, _operation_of_ufunc(function, args, kwargs), function, args, kwargs
        )
    if "cupy" in sys.modules and (found := _as_numpys(trace, function, args, kwargs)):
        return found
    return helper_call(trace, function, args, kwargs) if package_of(function) == "cupy" else None


def _operation_of_ufunc(kernel: Any, args: Args, kwargs: Keywords) -> Operation:
    numpys = numpy_function(kernel)
    if numpys is np.where and len(args) == 3 and not kwargs:
        return OPERATIONS[np.where]
    if isinstance(numpys, np.ufunc):
        return ufunc_operation(numpys)
    return KERNELS.get(kernel.name) or Operation(kernel.name, None, writes_out(kernel.nin))


def _as_numpys(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    cupy, name = sys.modules["cupy"], function.__name__
    if name == "get_array_module":
        return UNDERSTOOD[id(np.result_type)](trace, function, args, kwargs)
    if getattr(cupy, name, None) is not function:
        return None
    if args and is_device_array(args[0]) and (version := versions.on_device(name, args, kwargs)):
        return helper_call(trace, version, args, kwargs)
    numpys: Any = getattr(np, name, None)
    operation = OPERATIONS.get(numpys)
    if operation is None or operation.rule is None:
        return None
    if numpys in _TAKING_LIKE:
        operation = _like_cupy(operation, cupy.cuda.runtime.getDevice())
    return _on_device(trace, operation, function, args, kwargs)


@functools.cache
def _like_cupy(operation: Operation, device: int) -> Operation:
    """Return one operation for each current device, since a cached step is known by its rule."""
    assert operation.rule
    rule = functools.partial(operation.rule, like=sys.modules["cupy"])
    own = Operation(operation.name, rule, operation.written)
    own.makes = operation.makes
    return own


def _on_device(
    trace: Trace, operation: Operation, function: Any, args: Args, kwargs: Keywords
) -> Prepared:
    arrays = arrays_in(trace, (*args, *kwargs.values()))
    if arrays and not all(map(is_device_array, arrays)):
        operation = Operation(operation.name, None, operation.written)
    return attempt(trace, operation, function, args, kwargs)
