"""Views of other libraries' device arrays.

`cupy.asarray` would block the host, copy across devices and ignore the read-only flag.
"""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from .._access import dense_strides, reach

LEGACY_STREAM = 1  # the interface's name for stream 0


def view(array: Any) -> Any:
    """A CuPy array over the same memory; the current stream waits for its producer."""
    interface = array.__cuda_array_interface__
    name, dtype = type(array).__name__, np.dtype(interface["typestr"])
    if dtype.kind not in "biufc" or not dtype.isnative:
        raise TypeError(f"{name} exports the dtype {dtype.str}, which no device kernel can read")
    if interface.get("mask") is not None:
        raise TypeError(f"{name} exports a mask, which no device kernel can honour")
    shape, pointer = tuple(interface["shape"]), interface["data"][0]
    if not all(shape):
        return cupy.empty(shape, dtype)
    strides = interface.get("strides") or dense_strides(shape, dtype.itemsize)
    low, high = reach(strides, shape)
    device = cupy.cuda.runtime.pointerGetAttributes(pointer).device
    memory = cupy.cuda.UnownedMemory(pointer + low, high - low + dtype.itemsize, array, device)
    with cupy.cuda.Device(device):
        _wait_for(interface.get("stream"))
        return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, -low), strides)


def _wait_for(producer: int | None) -> None:
    current = cupy.cuda.get_current_stream()
    if producer is not None and producer != (current.ptr or LEGACY_STREAM):
        event = cupy.cuda.Event(disable_timing=True)
        cupy.cuda.runtime.eventRecord(event.ptr, producer)
        current.wait_event(event)
