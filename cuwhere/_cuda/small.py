"""A small `where` by CuPy's own kernel, which takes any shape with no planning."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from .._plan.dtypes import is_modest
from .private import cupy, where_ufunc

# Those whose items it copies bit for bit. C++ may make any true bool into 1.
_DTYPES = {np.dtype(code) for code in "i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()}
_BOOL = np.dtype(bool)
_ndarray, _current_device = cupy.ndarray, cupy.cuda.runtime.getDevice


def where(condition: Any, x: Any, y: Any, order: str) -> Any:
    """Return CuPy's result, or None unless it surely has our bytes, memory order and class."""
    like = x if type(x) is _ndarray else y
    if not (type(like) is type(condition) is _ndarray and condition.dtype is _BOOL):
        return None
    dtype, shape, device = like.dtype, condition.shape, _current_device()
    if dtype not in _DTYPES or not dtype.isbuiltin or condition.data.device_id != device:
        return None
    if order != "C" and len(shape) > 1 and (order == "F" or not _is_in_c_order(condition.strides)):
        return None
    branches = []
    for branch in (x, y):
        if type(branch) is _ndarray:
            memory = branch.data
            if branch.dtype is not dtype or branch.shape != shape or memory.device_id != device:
                return None
            if math.gcd(memory.ptr, *branch.strides) % dtype.itemsize:
                return None
        elif _fits(branch, dtype):
            branch = dtype.type(branch)
        else:
            return None
        branches.append(branch)
    return where_ufunc(condition, *branches)


def _is_in_c_order(strides: tuple[int, ...]) -> bool:
    """Return whether they fall. One such operand decides a result's order, if it has every axis."""
    return strides[-1] > 0 and all(map(operator.gt, strides, strides[1:]))


def _fits(number: object, dtype: np.dtype) -> bool:
    """Return whether this is a Python number that takes the dtype, with no error or warning."""
    if type(number) is int and dtype.kind in "iu":
        return (0 if dtype.kind == "u" else -128) <= number < 128
    return type(number) in (int, float) and dtype.kind in "fc" and is_modest(number)
