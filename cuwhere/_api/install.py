"""`install` and `uninstall`: `np.where` on CuPy's arrays, and CuPy's functions on ours.

CuPy's `__array_function__` looks up `cupy.where` on every call, so rebinding that name is enough.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, Self

import numpy as np

from .._adapters.nests import items_in
from .._adapters.routing import StandIn
from .._graph.lazy import Lazy
from .._plan.access import CUDA
from .where import where

Function = Callable[..., Any]

# These refuse anything but a `cupy.ndarray`, and NumPy has a function of the same name.
REFUSING = ("select", "nonzero", "any", "all", "nan_to_num", "putmask")

_replaced: dict[str, Function] = {}
_ours: dict[str, Function] = {}
_private: ModuleType  # `_cuda.private`, once CuPy is imported
_ndarray: type
_BASIC: set[type] = {bool, int, float, complex}  # and `cupy.ndarray`: these leave no subclass


class install:
    """Route `np.where` and `cupy.where` on CuPy arrays to cuwhere.

    Takes effect at once. As a `with` block, it afterwards restores what it found.
    """

    def __init__(self) -> None:
        global _private, _ndarray
        try:
            import cupy
        except ImportError as error:
            raise ImportError(
                "install() needs CuPy: install cuwhere with its extra [cuda12] or [cuda13]"
            ) from error
        from .._cuda import private

        _private, _ndarray = private, cupy.ndarray
        _BASIC.add(cupy.ndarray)
        if not _ours:
            _ours.update({name: _taking_ours(name, getattr(cupy, name)) for name in REFUSING})
            _ours.update(where=_cupy_where, get_array_module=_get_array_module)
            for name, function in _ours.items():
                function.__name__ = name
        self._found = {name: getattr(cupy, name) for name in _ours}
        _replaced.update({n: found for n, found in self._found.items() if found is not _ours[n]})
        vars(cupy).update(_ours)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        vars(sys.modules["cupy"]).update(self._found)


def uninstall() -> None:
    """Give CuPy its functions back."""
    cupy = sys.modules.get("cupy")
    for name, function in _ours.items():
        if getattr(cupy, name, None) is function:
            setattr(cupy, name, _replaced[name])


def _taking_ours(name: str, own: Function) -> Function:
    @functools.wraps(own)
    def function(*args: object, **kwargs: object) -> object:
        has_ours = any(isinstance(value, StandIn) for value in items_in([*args, *kwargs.values()]))
        return (getattr(np, name) if has_ours else _replaced[name])(*args, **kwargs)

    return function


def _get_array_module(*args: Any) -> ModuleType:
    """`cupy.get_array_module`, which also knows expressions."""
    if any(isinstance(value, Lazy) and value._node.type.home is CUDA for value in args):
        return sys.modules["cupy"]
    return _replaced["get_array_module"](*args)


def _cupy_where(condition: Any, x: Any = None, y: Any = None) -> object:
    """`cupy.where`, served by cuwhere's kernels."""
    if _private.is_fusing():
        return _private.own_where(condition, x, y)
    if type(condition) is _ndarray and type(x) in _BASIC and type(y) in _BASIC:
        return where(condition, x, y, order="C")
    arrays: list[Any] = [o for o in (condition, x, y) if isinstance(o, (_ndarray, StandIn))]
    if (x is None) != (y is None) or not arrays:
        return _private.own_where(condition, x, y)
    if x is None:
        return where(condition)
    result = where(condition, x, y, order="C")
    for array in arrays:
        # As in CuPy's ufuncs the first subclass wins; a cast condition has lost its own.
        is_subclass = type(array) is not _ndarray and not isinstance(array, StandIn)
        if is_subclass and (array is x or array is y or array.dtype == bool):
            result = result.view(type(array))
            result.__array_finalize__(array)
            break
    return result
