"""The types that carry `np.where` to cuwhere through `__array_function__`."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import cuwhere


class Lazy(ABC):
    """An operand that is read inside the pass instead of being built."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @abstractmethod
    def materialize(self) -> Any:
        """The plain array that this stands for."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError(f"{self!r} cannot become an array without a copy")
        return np.asarray(self.materialize(), dtype)

    def __bool__(self) -> bool:
        raise TypeError(f"{self!r} has no truth value; pass it to where() or materialize() it")

    def __array_function__(
        self, func: Callable[..., Any], types: Iterable[type], args: Any, kwargs: Any
    ) -> Any:
        if func is not np.where or kwargs or not all(map(_known, types)):
            return NotImplemented
        return _route(args)


class Wrapped(np.ndarray):
    """A view of a host array for which `np.where` runs cuwhere's kernels."""

    def __array_function__(
        self, func: Callable[..., Any], types: Iterable[type], args: Any, kwargs: Any
    ) -> Any:
        if func is not np.where or kwargs:
            return super().__array_function__(func, types, args, kwargs)
        return _route(args) if all(map(_known, types)) else NotImplemented

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # A subclass would otherwise get 0-d arrays from reductions, where ndarray gets scalars.
        return array[()] if return_scalar else super().__array_wrap__(array, context, False)


HOST_ARRAYS = frozenset({np.ndarray, np.memmap, Wrapped})


def wrap(array: np.ndarray, /) -> np.ndarray:
    """A zero-copy view of `array` that routes `np.where` to cuwhere."""
    if type(array) not in HOST_ARRAYS:
        raise TypeError(f"wrap takes a plain NumPy array, not {type(array).__name__}")
    return array.view(Wrapped)


def materialized(operand: Any) -> Any:
    """What NumPy should see in an operand's place."""
    if isinstance(operand, Lazy):
        operand = operand.materialize()
    return operand.view(np.ndarray) if type(operand) is Wrapped else operand


def follows_numpy(kind: type) -> bool:
    """Whether `np.where` treats this type as the plain array that it converts to."""
    default = np.ndarray.__array_function__
    return getattr(kind, "__array_function__", default) is default


def _known(kind: type) -> bool:
    cupy = sys.modules.get("cupy")
    ours = (Lazy, Wrapped) if cupy is None else (Lazy, Wrapped, cupy.ndarray)
    return issubclass(kind, ours) or follows_numpy(kind)


def _route(operands: Any) -> Any:
    result = cuwhere.where(*operands)
    arrays = {type(o) for o in operands if hasattr(o, "ndim") and not isinstance(o, np.generic)}
    # Beside another library's array the result is just what NumPy would have returned.
    stays_wrapped = Wrapped in arrays and arrays <= HOST_ARRAYS and type(result) is np.ndarray
    return result.view(Wrapped) if stays_wrapped else result
