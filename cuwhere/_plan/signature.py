"""A plain array's signature."""

from __future__ import annotations

import numpy as np

from .access import CPU, CUDA, SCALAR, Access, Array
from .dtypes import spelling

_new = tuple.__new__  # every call builds three or four, and `Access(...)` takes twice as long


def of_host(array: np.ndarray) -> Access:
    dtype, shape = array.dtype, array.shape
    spelt = dtype.num if dtype.isbuiltin else spelling(dtype)
    home, skew = CPU if shape else SCALAR, not array.flags.aligned
    return _new(
        Access, (home, dtype, spelt, shape, array.strides, -1, skew, False, 0, (), "", False)
    )


def of_device(array: Array) -> Access:
    dtype, shape, memory = array.dtype, array.shape, array.data
    spelt = dtype.num if dtype.isbuiltin else spelling(dtype)
    at, skew = memory.device_id, memory.ptr & 15
    return _new(
        Access, (CUDA, dtype, spelt, shape, array.strides, at, skew, False, 0, (), "", False)
    )


def of_array(array: Array) -> Access:
    return of_host(array) if isinstance(array, np.ndarray) else of_device(array)
