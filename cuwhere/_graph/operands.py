"""Arguments as nodes."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._adapters.operands import SIGNATURES, describe
from .._adapters.routing import is_instance
from .._adapters.wrap import HOST_ARRAYS
from .._plan import signature
from .._plan.access import CPU, CUDA, FOREIGN, SCALAR, WEAK, Access
from .._plan.dtypes import PYTHON_NUMBERS
from .lazy import Lazy
from .node import Node, constant, leaf, type_of
from .operations import Operand

# The type of each one's constants, which spares the commonest operands a description.
_NUMPY_NUMBERS = {np.dtype(c).type: constant(np.zeros((), c), 0).type for c in "?bhilqBHILQefdFD"}


def node_of(value: object) -> Node:
    """A lazy operand's node, or a leaf. A Python number too becomes an array."""
    if type(value) is np.ndarray:
        return _leaf(value, signature.of_host(value), value)
    if isinstance(value, Lazy):
        return value._node
    return _leaf(*describe(value), value)


def _leaf(data: Any, access: Access, source: object) -> Node:
    is_scalar = access.home is SCALAR and not hasattr(source, "__array__")
    if access.home is WEAK or is_scalar or isinstance(source, np.generic):
        return constant(np.array(data), source)
    kind = type_of(access, False)
    if access.home not in (CPU, CUDA, SCALAR):
        return leaf(kind, data, (id(data), kind), source=source)
    if data is source or type(source) in SIGNATURES:
        # A view of its own, whose dtype and shape nobody can change afterwards.
        return leaf(kind, data.view(), (id(source), kind), source=source)
    # An object that was converted, such as a column or a list, may have other memory at each use.
    address = data.data.ptr if access.home is CUDA else data.ctypes.data
    return leaf(kind, data, (id(source), address, kind), source=source)


def branch_of(value: object) -> Operand:
    """As `np.where` takes it. It is read at once, so a host array of no axes is a constant."""
    if type(value) in PYTHON_NUMBERS:
        return value  # type: ignore[return-value]
    if isinstance(value, Lazy):
        return value._node
    data, access = describe(value)
    if access.home is WEAK and type(data) is not bool:
        return data
    return constant(np.array(data), value) if access.home is SCALAR else _leaf(data, access, value)


def operand_of(value: object, converts: bool = True) -> Operand | None:
    """As a ufunc takes it; None if the value's own arithmetic would be lost.
    `converts` lets a pandas column, for one, be its values."""
    kind = type(value)
    if kind in PYTHON_NUMBERS:
        return value  # type: ignore[return-value]
    if kind in _NUMPY_NUMBERS:
        return leaf(_NUMPY_NUMBERS[kind], np.array(value), None, source=value)
    if kind is np.ndarray or isinstance(value, Lazy):
        node = node_of(value) if kind is np.ndarray else value._node  # type: ignore[attr-defined]
        return None if node.type.home is FOREIGN else node
    if is_foreign_scalar(value):
        return None
    has_own_arithmetic = kind not in HOST_ARRAYS and hasattr(kind, "__array_ufunc__")
    is_converted = converts and not isinstance(value, np.ndarray)
    data, access = describe(value := unlabelled(value) if converts else value)
    is_lost = has_own_arithmetic and isinstance(data, np.ndarray) and not is_converted
    if access.home is FOREIGN or is_lost:
        return None
    return data if access.home is WEAK and type(data) is not bool else _leaf(data, access, value)


def unlabelled(value: Any) -> object:
    """A `DataArray`'s own array, which converting it would compute or copy to the host."""
    is_labelled = is_instance(value, "xarray", "DataArray") or is_instance(
        value, "xarray", "Variable"
    )
    if is_labelled and (
        is_instance(value.data, "dask.array", "Array") or is_instance(value.data, "cupy", "ndarray")
    ):
        return value.data
    return value


def is_foreign_scalar(value: object) -> bool:
    """Such as a `Timestamp`: what it gives beside an array is for its own operators to say."""
    kind = type(value)
    if hasattr(kind, "__array__") or hasattr(value, "__cuda_array_interface__"):
        return False
    if hasattr(kind, "__array_priority__") or hasattr(kind, "__array_ufunc__"):
        return True
    if value is None or isinstance(value, (*PYTHON_NUMBERS, str, bytes, list, tuple)):
        return False
    return np.ndim(value) == 0  # type: ignore[arg-type]
