"""Views of other libraries' device arrays, through the CUDA array interface.

`cupy.asarray` would block the host, copy across devices and ignore the read-only flag.
"""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from .._plan import signature
from .._plan.access import Access, dense_strides, reach


class Exported(cupy.ndarray):
    """Each launch asks the `exporter` for its stream."""

    exporter: object

    def __array_finalize__(self, parent: object) -> None:
        self.exporter = getattr(parent, "exporter", None)


def view(array: Any) -> Exported:
    interface = array.__cuda_array_interface__
    name, dtype = type(array).__name__, np.dtype(interface["typestr"])
    if dtype.kind not in "biufc" or not dtype.isnative:
        raise TypeError(f"{name} exports the dtype {dtype.str}, which no device kernel can read")
    if interface.get("mask") is not None:
        raise TypeError(f"{name} exports a mask, which no device kernel can honour")
    shape, pointer = tuple(interface["shape"]), interface["data"][0]
    if all(shape):
        strides = interface.get("strides") or dense_strides(shape, dtype.itemsize)
        low, high = reach(strides, shape)
        device = cupy.cuda.runtime.pointerGetAttributes(pointer).device
        memory = cupy.cuda.UnownedMemory(pointer + low, high - low + dtype.itemsize, array, device)
        result = Exported(shape, dtype, cupy.cuda.MemoryPointer(memory, -low), strides)
    else:
        result = Exported(shape, dtype)
    result.exporter = array
    return result


def describe_view(array: Exported) -> tuple[Exported, Access]:
    """An empty export has no pointer to tell its device by."""
    access = signature.of_device(array)
    return array, access._replace(device=access.device if array.size else -1, exported=True)
