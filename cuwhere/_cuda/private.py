"""All that cuwhere uses of CuPy beyond its documented interface."""

from __future__ import annotations

from array import array
from collections.abc import Callable

from .._plan.access import Ints
from .version import checked_cupy

cupy = checked_cupy()  # first, as an older one may lack what follows

from cupy._core.fusion import _is_fusing as is_fusing  # noqa: E402
from cupy._sorting.search import _where_ufunc as where_ufunc  # noqa: E402
from cupy._sorting.search import where as own_where  # noqa: E402 (not `cupy.where`, which we bind)
from cupy.cuda.function import CPointer  # noqa: E402

__all__ = [
    "ByValue",
    "Kernel",
    "by_value",
    "compiled",
    "cupy",
    "is_fusing",
    "own_where",
    "where_ufunc",
]

Kernel = Callable[[Ints, Ints, tuple[object, ...]], None]  # grid, block, arguments


class ByValue(CPointer):
    __slots__ = ("memory",)


def by_value(memory: array[int]) -> ByValue:
    """A kernel argument of these bytes. A NumPy record would cost 3 µs at every launch."""
    argument = ByValue(memory.buffer_info()[0])
    argument.memory = memory
    return argument


def compiled(code: str, name: str, options: tuple[str, ...]) -> Kernel:
    """A RawKernel's function on the current device, without its Python wrapper."""
    return cupy.RawKernel(code, name, options).kernel
