"""One-argument `where`, `extract`, `pack`, and the NumPy functions that reach the same kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, overload

import numpy as np

from .._adapters.operations import routes
from .._adapters.routing import is_instance, plain
from .._adapters.wrap import Wrapped
from .._graph.annotations import HostOperand
from .._graph.evaluate import extraction, marked
from .._graph.expression import as_array
from .._graph.lowering import Result, lower
from .._graph.operands import node_of
from .._plan.access import DASK, FOREIGN
from .._plan.dtypes import COUNT_TYPE, numpy_where
from .._plan.outputs import PACK
from .._plan.shapes import broadcast_shape
from .._run import Marks, run
from .._settings import settings

# NumPy scans one axis of bools so fast that three passes repay only this many times min_size.
FLAT_SLACK = 16


def _is_small(condition: Any, flat: bool) -> bool:
    if type(condition) not in (np.ndarray, Wrapped):
        return False
    quick = (flat or condition.ndim == 1) and condition.dtype.kind == "b"
    size = condition.size // FLAT_SLACK if quick else condition.size
    return size < settings.min_size or bool(settings.allowance and settings.leaves_to_numpy(size))


def _found(
    condition: object,
    function: Callable[[Any], object],
    finish: Callable[[Marks], object],
    flat: bool,
) -> object:
    """`finish` of the marks if the kernels serve the condition, else the library's `function`."""
    if _is_small(condition, flat):
        return function(plain(condition))
    node = node_of(condition)
    if marks := marked(node):
        return finish(marks)
    array = as_array(node)
    if not is_instance(array, "cupy", "ndarray"):
        return function(array)
    if function is np.nonzero and not array.ndim:
        function(np.empty(()))  # NumPy refuses or warns, by version; CuPy does neither
    with array.device:
        return function(array)


def nonzero(condition: object) -> Any:
    if type(condition) is np.ndarray and condition.size < settings.min_size:
        return numpy_where(condition)
    return _found(condition, np.nonzero, lambda marks: tuple(marks.indices().T), flat=False)


@routes(np.nonzero)
def _np_nonzero(a: object) -> object:
    return nonzero(a)


@routes(np.flatnonzero)
def _np_flatnonzero(a: object) -> object:
    return _found(a, np.flatnonzero, lambda marks: marks.indices(flat=True)[:, 0], flat=True)


@routes(np.argwhere)
def _np_argwhere(a: object) -> object:
    return _found(a, np.argwhere, lambda marks: marks.indices(order="F"), flat=False)


@routes(np.count_nonzero)
def _np_count_nonzero(a: object, axis: object = None, *, keepdims: bool = False) -> object:
    if axis is not None or keepdims:
        return NotImplemented
    return _found(a, np.count_nonzero, lambda marks: COUNT_TYPE(marks.count), flat=True)


@routes(np.extract)
def _np_extract(condition: object, arr: object) -> object:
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
def extract(condition: object, x: object, /) -> Any:
    """`x[condition != 0]`, after broadcasting the two together."""
    if type(x) is np.ndarray is type(condition) and x.shape == condition.shape and x.ndim:  # noqa: SIM102
        if condition.dtype.kind == "b" and _is_small(condition, flat=False):
            return x[condition]
    nodes = node_of(condition), node_of(x)
    if planned := extraction(*nodes):
        calls, data = planned
        return calls.run(data)
    return _extracted(*map(as_array, nodes))


def _extracted(condition: Any, x: Any) -> Any:
    """By the array library."""
    condition, x = (a if hasattr(a, "ndim") else np.asarray(a) for a in (condition, x))
    if is_instance(condition, "dask.array", "Array") or is_instance(x, "dask.array", "Array"):
        import dask.array

        if str(condition.shape) != str(x.shape):  # unknown extents are NaN, and cannot broadcast
            condition, x = dask.array.broadcast_arrays(condition, x)
        condition, x = map(dask.array.asarray, (condition, x))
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
def pack(mask: object, /) -> object:
    """Pack the truth of `mask` along its last axis into uint8, least significant bit first."""
    node = node_of(mask)
    if node.type.home is DASK:
        raise TypeError("pack takes a host or device array, not a Dask array")
    if node.type.home is FOREIGN:
        return pack(np.asarray(node.data))
    if not node.type.shape:
        raise ValueError("mask must have at least one axis")
    return run(*lower([Result(node, PACK)]))[0]
