"""Calls that NumPy or CuPy serves, with the same meaning for `out`, `dtype` and `order`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _dtypes
from ._access import ABSENT, Access, dense_strides
from ._recipe import result_layout
from ._routing import follows_numpy, materialized


def to_numpy(operands: Sequence[Any], out: Any, dtype: np.dtype | None, order: str) -> Any:
    operands = [materialized(operand) for operand in operands]
    if dtype is None and order == "K":
        return np.where(*operands)
    if not all(follows_numpy(type(operand)) for operand in operands):
        result = np.where(*operands)
        if type(result) is not np.ndarray:
            raise TypeError(
                f"out, dtype and order need a plain result, but np.where returns "
                f"{type(result).__name__} for these operands"
            )
        if all(follows_numpy(type(branch)) for branch in operands[1:]):
            operands[0] = np.where(operands[0], True, False)
        else:
            operands = [True, result, result]
    condition, x, y = (o if type(o) in (int, float, complex) else np.asarray(o) for o in operands)
    if dtype is None:
        return np.asarray(np.where(condition, x, y), order=order)  # type: ignore[call-overload]

    _dtypes.check_cast("x", x, dtype)
    _dtypes.check_cast("y", y, dtype)
    inputs = [_access(condition), ABSENT, _access(x), _access(y)]
    shape, axes = result_layout("nonzero", inputs, None if out is None else _access(out), order)
    result = np.where(condition, _dtypes.cast("x", x, dtype), _dtypes.cast("y", y, dtype))
    if out is None:
        if dtype != result.dtype:  # NumPy completes a bare "U" or "M8"
            dtype = result.dtype.newbyteorder(dtype.byteorder)
        out = np.ndarray(shape, dtype, strides=dense_strides(shape, dtype.itemsize, axes))
    out[...] = result
    return out


def to_cupy(operands: Sequence[Any], out: Any, dtype: np.dtype | None, order: str) -> Any:
    """Dtypes that no device kernel takes are CuPy's to serve or refuse."""
    if dtype is not None or order != "K":
        raise TypeError(f"no device kernel can give these operands dtype {dtype}, order {order!r}")
    return sys.modules["cupy._sorting.search"].where(*map(materialized, operands))


def _access(operand: Any) -> Access:
    array = np.asarray(operand)
    return Access("cpu", array.dtype, array.shape, array.strides)
