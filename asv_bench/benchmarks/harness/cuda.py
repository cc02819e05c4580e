"""CuPy's device: finding it, and placing views on it."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from .contenders import Call, require

SIMULATOR = "cudasim"


def gpu() -> Any:
    """CuPy, if it has a device."""
    cupy = require("cupy")
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise NotImplementedError("no GPU") from error
    return cupy


def gpu_name() -> str | None:
    with contextlib.suppress(NotImplementedError):
        runtime = gpu().cuda.runtime
        return runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
    return None


def to_device(operands: Sequence[Any]) -> tuple[Any, ...]:
    """Views stay views, of one copy of their base. Dicts and objects are copied too."""
    cupy, bases = gpu(), {}

    def place(array: Any) -> Any:
        if isinstance(array, dict):
            return {name: place(held) for name, held in array.items()}
        if hasattr(array, "__dict__"):
            placed = copy.copy(array)
            vars(placed).update(place(vars(array)))
            return placed
        if not np.ndim(array):
            return array
        base = array if array.base is None else array.base
        if id(base) not in bases:
            bases[id(base)] = cupy.asarray(base.ravel("K"))
        start = bases[id(base)][(array.ctypes.data - base.ctypes.data) // base.itemsize :]
        return cupy.lib.stride_tricks.as_strided(start, array.shape, array.strides)

    return tuple(map(place, operands))


def memcpy(moved: int) -> Call:
    """The yardstick: the driver's own copy, reading and writing `moved` bytes in all.

    `ndarray.copy` will not do: it is a kernel of one item a thread, and would flatter everyone.
    """
    cupy, size = gpu(), max(moved // 2, 1)
    source = cupy.asarray(np.random.default_rng(0).integers(0, 2**63, -(-size // 8)))
    target = cupy.empty_like(source)
    return lambda: target.data.copy_from_device_async(source.data, size)
