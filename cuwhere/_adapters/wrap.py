"""`wrap`: a host array for which `np.where` runs cuwhere's kernels."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

import numpy as np

from .operations import route_of
from .routing import StandIn, all_served, call_plainly, own_array

ArrayT = TypeVar("ArrayT", bound=np.ndarray)


class Wrapped(np.ndarray, StandIn):
    def _plain(self) -> np.ndarray:
        return self.view(np.ndarray)

    def __array_function__(
        self, func: Callable[..., Any], types: Iterable[type], args: Any, kwargs: Any
    ) -> Any:
        if (route := route_of(func)) and all_served(types, ("cupy", "ndarray")):
            result = route(*args, **kwargs)
            if result is not NotImplemented:
                return result
        if HOST_ARRAYS.issuperset(types):
            return super().__array_function__(func, types, args, kwargs)
        return call_plainly(func, args, kwargs)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        for operand in context[1] if context else ():
            # Beside a plain array, another subclass would have had the result.
            if isinstance(operand, np.ndarray) and type(operand) not in HOST_ARRAYS:
                return operand.__array_wrap__(array, context, return_scalar)
        # A subclass would otherwise get 0-d arrays from reductions, where ndarray gets scalars.
        return array[()] if return_scalar else super().__array_wrap__(array, context, False)


HOST_ARRAYS = frozenset({np.ndarray, np.memmap, Wrapped})


def wrap(array: ArrayT, /) -> ArrayT:
    """A zero-copy view of `array` that routes `np.where` to cuwhere."""
    array = own_array(array)
    if type(array) not in HOST_ARRAYS:
        raise TypeError(f"wrap takes a plain NumPy array, not {type(array).__name__}")
    return array.view(Wrapped)  # type: ignore[return-value]


def rewrapped(result: Any, operands: Collection[Any]) -> Any:
    """Beside another library's array the result is just what NumPy would have returned."""
    arrays = {type(o) for o in operands if hasattr(o, "ndim") and not isinstance(o, np.generic)}
    stays_wrapped = Wrapped in arrays and arrays <= HOST_ARRAYS and type(result) is np.ndarray
    return result.view(Wrapped) if stays_wrapped else result
