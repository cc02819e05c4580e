"""A plain array's signature."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from .access import CPU, CUDA, SCALAR, Access, Array
from .dtypes import spelling

# A signature as a bare tuple, which is equal to it. A look-up needs no more, and every call makes
# three or four.
Fields = tuple[object, ...]
named: Callable[[Fields], Access] = functools.partial(tuple.__new__, Access)


def host_fields(array: np.ndarray) -> Fields:
    dtype, shape = array.dtype, array.shape
    spelt = dtype.num if dtype.isbuiltin else spelling(dtype)
    home, skew = CPU if shape else SCALAR, not array.flags.aligned
    return home, dtype, spelt, shape, array.strides, -1, skew, False, 0, (), "", False, None


def device_fields(array: Array) -> Fields:
    dtype, memory = array.dtype, array.data
    spelt = dtype.num if dtype.isbuiltin else spelling(dtype)
    device, skew = memory.device_id, memory.ptr & 15
    shape, strides = array.shape, array.strides
    return CUDA, dtype, spelt, shape, strides, device, skew, False, 0, (), "", False, None


def of_host(array: np.ndarray) -> Access:
    return named(host_fields(array))


def of_device(array: Array) -> Access:
    return named(device_fields(array))


def of_array(array: Array) -> Access:
    return of_host(array) if isinstance(array, np.ndarray) else of_device(array)
