"""Splits each argument into its data and a hashable, pointer-free signature."""

from __future__ import annotations

import sys
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._access import Access
from ._routing import HOST_ARRAYS, Lazy

# The leading fields of an Access. A bare tuple, because every call builds three or four.
Signature = tuple[Any, ...]

_OBJECT = np.dtype(object)
_PYTHON_NUMBERS = {kind: ("weak", np.dtype(kind)) for kind in (bool, int, float, complex)}


class Mapped(Lazy):
    """A lazy operand that is one array behind an address formula."""

    # Fixed at construction, over a private view, so that its bounds check stays true.
    _source: tuple[Any, Access]

    @abstractmethod
    def _window(self, spans: Sequence[range]) -> Mapped:
        """The part that lies in one range of each axis."""


def is_instance(value: Any, module: str, name: str) -> bool:
    """Without importing the module: if nobody has, no instance exists."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def describe(operand: Any) -> tuple[Any, Signature]:
    kind = type(operand)
    if kind in HOST_ARRAYS:
        dtype, shape = operand.dtype, operand.shape
        if dtype.metadata is None:  # dtypes compare equal without it, so a cache would mix it up
            return operand, ("cpu" if shape else "scalar", dtype, shape, operand.strides)
    elif kind in _PYTHON_NUMBERS:
        return operand, _PYTHON_NUMBERS[kind]
    elif is_instance(operand, "cupy", "ndarray"):
        memory = operand.data
        layout = operand.dtype, operand.shape, operand.strides
        return operand, ("cuda", *layout, memory.device_id, memory.ptr & 15)
    elif isinstance(operand, Mapped):
        return operand._source
    elif isinstance(operand, np.generic | int | float | complex):
        return describe(np.asarray(operand))
    elif is_instance(operand, "dask.array", "Array"):
        return operand, ("dask", operand.dtype)
    elif hasattr(operand, "__cuda_array_interface__"):
        from ._cuda.interop import view

        return describe(view(operand))
    return operand, ("foreign", _OBJECT)


def private_view(name: str, array: Any) -> tuple[Any, Access]:
    """A new view of the array that a Mapped operand reads, with its access."""
    if isinstance(array, list | tuple) or type(array) in HOST_ARRAYS:
        array = np.asarray(array).view()
        return array, Access("cpu", array.dtype, array.shape, array.strides)
    data, signature = describe(array)
    if signature[0] != "cuda" or isinstance(array, Lazy):
        raise TypeError(f"{name} must be a NumPy or CuPy array, not {type(array).__name__}")
    return data.view(), Access(*signature)
