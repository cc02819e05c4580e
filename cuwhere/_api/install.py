"""`install` and `uninstall`: plain `np.where` on plain CuPy arrays.

CuPy's `__array_function__` looks up `cupy.where` on every call, so rebinding that name is enough.
"""

from __future__ import annotations

import sys
from typing import Any, Self

from .._graph.lazy import Lazy
from .._plan.access import Array
from .where import where

_replaced: Any = None
_private: Any = None  # `_cuda.private`, once CuPy is imported
_ndarray: Any = None
_BASIC = {bool, int, float, complex}  # and `cupy.ndarray`: the types that leave no subclass


class install:
    """Route `np.where` and `cupy.where` on CuPy arrays to cuwhere.

    Takes effect at once. As a `with` block, it afterwards restores what it found.
    """

    def __init__(self) -> None:
        global _replaced, _private, _ndarray
        try:
            import cupy
        except ImportError as error:
            raise ImportError(
                "install() needs CuPy: install cuwhere with its extra [cuda12] or [cuda13]"
            ) from error
        from .._cuda import private

        _private, _ndarray, self._found = private, cupy.ndarray, cupy.where
        _BASIC.add(cupy.ndarray)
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


def _cupy_where(condition: Array, x: Array = None, y: Array = None) -> Array:
    """`cupy.where`, served by cuwhere's kernels."""
    if _private.is_fusing():
        return _private.own_where(condition, x, y)
    if type(condition) is _ndarray and type(x) in _BASIC and type(y) in _BASIC:
        return where(condition, x, y, order="C")
    arrays: list[Array] = [
        operand for operand in (condition, x, y) if isinstance(operand, _ndarray | Lazy)
    ]
    if (x is None) != (y is None) or not arrays:
        return _private.own_where(condition, x, y)
    if x is None:
        return where(condition)
    result = where(condition, x, y, order="C")
    for array in arrays:
        # As in CuPy's ufuncs the first subclass wins; a cast condition has lost its own.
        is_subclass = type(array) is not _ndarray and not isinstance(array, Lazy)
        if is_subclass and (array is x or array is y or array.dtype == bool):
            result = result.view(type(array))
            result.__array_finalize__(array)
            break
    return result
