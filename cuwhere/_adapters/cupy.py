"""CuPy's hooks and its current stream. CuPy is imported by whoever made an array of it."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from types import FrameType

import numpy as np

from .._numpy import empty as allocate
from .._plan.access import CUDA, Access, Array
from .._plan.outputs import Allocation


def numpy_function(kernel: Array) -> Array:
    """The NumPy function that a CuPy ufunc stands for, if any."""
    if type(kernel).__name__ != "ufunc":
        return None
    name = kernel.name.removeprefix("cupy_")
    function = getattr(np, name, None)
    return function if isinstance(function, np.ufunc) or name == "where" else None


def is_asnumpy(frame: FrameType) -> bool:
    """`cupy.asnumpy` has no hook but `__array__`, which must refuse everyone else."""
    return frame.f_code is getattr(
        getattr(sys.modules.get("cupy"), "asnumpy", None), "__code__", None
    )


def empty(access: Access) -> Array:
    """A new array with this dense signature, on the host or on its device."""
    new = Allocation(access.shape, access.dtype, access.strides)
    if access.home is not CUDA:
        return allocate(new)
    cupy = sys.modules["cupy"]
    with cupy.cuda.Device(access.device if access.device >= 0 else None):
        return allocate(new, cupy)


class Place:
    """The device and the stream that were current when this was made."""

    def __init__(self) -> None:
        self._cuda = cuda = sys.modules["cupy"].cuda
        self._get_device, self._get_stream = cuda.runtime.getDevice, cuda.get_current_stream
        self._device, self._stream = self._get_device(), self._get_stream()

    def is_current(self) -> bool:
        return self._get_device() == self._device and self._get_stream(self._device) is self._stream

    @contextlib.contextmanager
    def in_order(self) -> Iterator[None]:
        """Work that was meant for this stream runs on the current one, but in this one's order."""
        now = self._get_stream(self._device)
        with self._cuda.Device(self._device):
            now.wait_event(self._stream.record())
        try:
            yield
        finally:
            with self._cuda.Device(self._device):
                self._stream.wait_event(now.record())
