"""CuPy's hooks and its allocation. CuPy is imported by whoever made an array of it."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

import numpy as np

from .._numpy import empty as allocate
from .._plan.access import CUDA, Access, Array
from .._plan.outputs import Allocation


def numpy_function(kernel: Any) -> Any:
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


def lasting_copy(array: Any) -> Any:
    """A copy that any stream may use, for as long as it exists. The pool would hand its memory on
    in the order of one stream alone, whereas freeing memory waits for them all."""
    cupy = sys.modules["cupy"]
    with array.device, cupy.cuda.using_allocator(None):
        copy = array.copy("K")
        cupy.cuda.get_current_stream().synchronize()
    return copy
