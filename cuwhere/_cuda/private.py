"""All that cuwhere uses of CuPy beyond its documented interface."""

from __future__ import annotations

from array import array
from typing import Any

import cupy
from cupy._core.fusion import _is_fusing as is_fusing
from cupy._sorting.search import where as own_where  # whatever `cupy.where` is bound to
from cupy.cuda.function import CPointer

__all__ = ["by_value", "compiled", "is_fusing", "own_where"]


class _Bytes(CPointer):
    __slots__ = ("memory",)


def by_value(memory: array[int]) -> Any:
    """A kernel argument of these bytes. A NumPy record would cost 3 µs at every launch."""
    argument = _Bytes(memory.buffer_info()[0])
    argument.memory = memory
    return argument


def compiled(code: str, name: str, options: tuple[str, ...]) -> Any:
    """A RawKernel's function on the current device, without its Python wrapper."""
    return cupy.RawKernel(code, name, options).kernel
