"""A plain array's signature: all that a plan may depend on, and no pointer."""

from __future__ import annotations

from typing import Any

import numpy as np

from .access import CPU, CUDA, SCALAR, Signature
from .dtypes import spelling


def of_host(array: np.ndarray) -> Signature:
    dtype, shape = array.dtype, array.shape
    spelt = dtype.num if dtype.isbuiltin else spelling(dtype)
    return CPU if shape else SCALAR, dtype, spelt, shape, array.strides, -1, not array.flags.aligned


def of_device(array: Any) -> Signature:
    dtype, memory = array.dtype, array.data
    spelt = dtype.num if dtype.isbuiltin else spelling(dtype)
    return CUDA, dtype, spelt, array.shape, array.strides, memory.device_id, memory.ptr & 15
