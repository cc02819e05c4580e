"""One-argument `where`, `extract`, `pack`, and the NumPy functions that reach the same kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, overload

import numpy as np

from .._adapters.routing import is_instance, plain, routes
from .._adapters.wrap import Wrapped
from .._plan.dtypes import numpy_where
from .._plan.placement import Backend
from .._plan.shapes import broadcast_shape
from .._plan.tape import Sink
from .._run import DEFAULTS, Call, Marks, bind
from .._settings import settings
from .execute import plan, roots_of
from .types import HostOperand

# NumPy scans one axis of bools so fast that three passes repay only this many times min_size.
FLAT_SLACK = 16
_COUNT = type(np.count_nonzero(np.empty(0)))


def _is_small(condition: Any, flat: bool) -> bool:
    if type(condition) not in (np.ndarray, Wrapped):
        return False
    quick = (flat or condition.ndim == 1) and condition.dtype.kind == "b"
    size = condition.size // FLAT_SLACK if quick else condition.size
    return size < settings.min_size or bool(settings.allowance and settings.leaves_to_numpy(size))


def _is_served(call: Call) -> bool:
    opaque = call.structure.is_opaque
    return not opaque and bool(call.shape) and not call.is_deferred(settings.min_size)


def _found(
    condition: Any, function: Callable[[Any], Any], finish: Callable[[Marks], Any], flat: bool
) -> Any:
    """`finish` of the marks if the kernels serve the condition, else the library's `function`."""
    if _is_small(condition, flat):
        return function(plain(condition))
    call, data, _ = plan(Sink.MARK, (condition,))
    if _is_served(call):
        return finish(Marks(call, data))
    (array,) = roots_of(call, data)
    if not is_instance(array, "cupy", "ndarray"):
        return function(array)
    if function is np.nonzero and not array.ndim:
        function(np.empty(()))  # NumPy refuses or warns, by version; CuPy does neither
    with array.device:
        return function(array)


def nonzero(condition: Any) -> Any:
    if type(condition) is np.ndarray and condition.size < settings.min_size:
        return numpy_where(condition)
    return _found(condition, np.nonzero, lambda marks: tuple(marks.indices().T), flat=False)


@routes(np.nonzero)
def _np_nonzero(a: Any) -> Any:
    return nonzero(a)


@routes(np.flatnonzero)
def _np_flatnonzero(a: Any) -> Any:
    return _found(a, np.flatnonzero, lambda marks: marks.indices(flat=True)[:, 0], flat=True)


@routes(np.argwhere)
def _np_argwhere(a: Any) -> Any:
    return _found(a, np.argwhere, lambda marks: marks.indices(order="F"), flat=False)


@routes(np.count_nonzero)
def _np_count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if axis is not None or keepdims:
        return NotImplemented
    return _found(a, np.count_nonzero, lambda marks: _COUNT(marks.count), flat=True)


@routes(np.extract)
def _np_extract(condition: Any, arr: Any) -> Any:
    """It flattens its arguments instead of broadcasting them, and keeps a subclass."""
    shapes = {getattr(operand, "shape", None) for operand in (condition, arr)}
    keeps_type = isinstance(arr, np.ndarray) and type(arr) not in (np.ndarray, Wrapped)
    if len(shapes) > 1 or None in shapes or keeps_type:
        return NotImplemented
    result = extract(condition, arr)
    return result.view(Wrapped) if type(arr) is Wrapped else result


@overload
def extract(condition: HostOperand, x: HostOperand, /) -> np.ndarray: ...
@overload
def extract(condition: object, x: object, /) -> Any: ...
def extract(condition: Any, x: Any, /) -> Any:
    """`x[condition != 0]`, after broadcasting the two together."""
    if type(x) is np.ndarray is type(condition) and x.shape == condition.shape and x.ndim:  # noqa: SIM102
        if condition.dtype.kind == "b" and _is_small(condition, flat=False):
            return x[condition]
    marking, data, _ = plan(Sink.MARK, (condition, x))
    statement = marking.structure.statement._replace(sink=Sink.EXTRACT)
    taking = bind(statement, marking.signatures, None, DEFAULTS)
    if not marking.structure.is_opaque and not (
        marking.is_deferred(settings.min_size) or taking.structure.reason
    ):
        return Marks(marking, [*data]).extract(taking, data)
    return _extracted(*roots_of(marking, data))


def _extracted(condition: Any, x: Any) -> Any:
    """By the array library."""
    condition, x = (a if hasattr(a, "ndim") else np.asarray(a) for a in (condition, x))
    if is_instance(condition, "dask.array", "Array") or is_instance(x, "dask.array", "Array"):
        import dask.array

        condition, x = dask.array.broadcast_arrays(condition, x)
        return x.ravel()[condition.ravel().astype(bool)]
    shape = broadcast_shape((condition.shape, x.shape), ("condition", "x"))
    truth = condition if condition.dtype == bool else np.where(condition, True, False)
    truth, x = (
        a if a.shape == shape else np.broadcast_to(a, shape, subok=True) for a in (truth, x)
    )
    return x[truth]


@overload
def pack(mask: HostOperand, /) -> np.ndarray[Any, np.dtype[np.uint8]]: ...
@overload
def pack(mask: object, /) -> Any: ...
def pack(mask: Any, /) -> Any:
    """Pack the truth of `mask` along its last axis into uint8, least significant bit first."""
    call, data, _ = plan(Sink.PACK, (mask,))
    if call.structure.backend is Backend.DASK:
        raise TypeError("pack takes a host or device array, not a Dask array")
    if call.structure.is_opaque:
        return pack(np.asarray(roots_of(call, data)[0]))
    if not call.shape:
        raise ValueError("mask must have at least one axis")
    return call.run(data)
