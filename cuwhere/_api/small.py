"""Short paths to NumPy. A small host call costs it less than it costs to plan."""

from __future__ import annotations

import numpy as np

from .._adapters.wrap import HOST_ARRAYS
from .._graph.annotations import DTypeLike
from .._plan.access import Array
from .._plan.dtypes import PYTHON_NUMBERS, casts_safely, numpy_where, silent_cast
from .._settings import settings

SCALARS = frozenset({bool, *PYTHON_NUMBERS, str, *np.sctypeDict.values()})
PLAIN = SCALARS | HOST_ARRAYS
SHAPES_KEPT = 512

_shapes_met: set[tuple[int, ...]] = set()


def is_new(shape: tuple[int, ...]) -> bool:
    """Just over min_size, the kernels repay the planning of a shape only if it comes again."""
    if shape in _shapes_met:
        return False
    if len(_shapes_met) >= SHAPES_KEPT:
        _shapes_met.clear()
    _shapes_met.add(shape)
    return True


def broadcast_size(condition: np.ndarray, x: Array, y: Array) -> int | None:
    """At least the result's size, and exact unless that is small. None if it takes planning."""
    if type(x) not in PLAIN or type(y) not in PLAIN:
        return None
    size = condition.size * getattr(x, "size", 1) * getattr(y, "size", 1)
    try:
        return size if size < settings.min_size else np.broadcast(condition, x, y).size
    except (ValueError, RuntimeError):  # the latter for more than 32 axes
        return None


def where_as(
    condition: np.ndarray, x: Array, y: Array, out: Array, dtype: DTypeLike
) -> np.ndarray | None:
    """With `out` or `dtype`, in their usual forms. None leaves any doubt to the executor."""
    if out is None:
        dtype = np.dtype(dtype)
    elif type(out) is np.ndarray and dtype is None and out.size < settings.min_size:
        dtype, flags = out.dtype, out.flags
        if not (flags.forc and flags.writeable):
            return None
    else:
        return None
    try:
        result = numpy_where(condition, _cast(x, dtype), _cast(y, dtype))
    except (TypeError, ValueError, OverflowError):
        return None
    if result.dtype is not dtype or (out is not None and result.shape != out.shape):
        return None
    if out is None:
        return result
    out[...] = result
    return out


def _cast(branch: Array, dtype: np.dtype) -> np.ndarray:
    kind = type(branch)
    if kind in PYTHON_NUMBERS:
        if casts_safely(kind, dtype):  # type: ignore[arg-type]
            return np.asarray(branch, dtype)
    elif kind is np.ndarray:
        if branch.dtype is dtype:
            return branch
        # A copy of a strided array would have another say in the memory order.
        if branch.flags.forc and casts_safely(branch.dtype, dtype):
            return silent_cast(branch, dtype)
    raise TypeError
