"""`install` and `uninstall`: plain `np.where` on plain CuPy arrays.

CuPy's `__array_function__` looks up `cupy.where` on every call, so rebinding that name is enough.
"""

from __future__ import annotations

import sys
from typing import Any, Self

import cuwhere

_replaced: Any = None


class install:
    """Route `np.where` and `cupy.where` on CuPy arrays to cuwhere.

    Takes effect at once. As a `with` block, it afterwards restores what it found.
    """

    def __init__(self) -> None:
        global _replaced
        try:
            import cupy
        except ImportError as error:
            raise ImportError(
                "install() needs CuPy: install cuwhere with its extra [cuda12] or [cuda13]"
            ) from error
        self._found = cupy.where
        if cupy.where is not _cupy_where:
            _replaced, cupy.where = cupy.where, _cupy_where

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        sys.modules["cupy"].where = self._found  # type: ignore[attr-defined]


def uninstall() -> None:
    """Give `cupy.where` back to CuPy."""
    cupy: Any = sys.modules.get("cupy")
    if cupy is not None and cupy.where is _cupy_where:
        cupy.where = _replaced


def _cupy_where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """`cupy.where`, served by cuwhere's kernels."""
    cupy = sys.modules["cupy"]
    arrays = [operand for operand in (condition, x, y) if isinstance(operand, cupy.ndarray)]
    if x is None or y is None or not arrays or cupy._core.fusion._is_fusing():
        return cupy._sorting.search.where(condition, x, y)
    result = cuwhere.where(condition, x, y, order="C")
    for array in arrays:
        # As in CuPy's ufuncs the first subclass wins; a cast condition has lost its own.
        if type(array) is not cupy.ndarray and (array is x or array is y or array.dtype == bool):
            result = result.view(type(array))
            result.__array_finalize__(array)
            break
    return result
