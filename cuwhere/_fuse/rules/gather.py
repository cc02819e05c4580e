"""The operands of one operation, as nodes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._adapters.nests import items_in
from ..._graph.node import Node, Type, constant, leaf, type_of
from ..._plan import signature
from ..._plan.dtypes import PYTHON_NUMBERS, is_number
from ..ir.draft import Declined, Draft, Ref, type_behind
from .buffers import make_writable, read, shape_of


def gather(log: Draft, values: Sequence[object], target: Ref | None = None) -> list[Any]:
    """Return a node or a Python number for each value, for an operation that writes `target`."""
    if target is not None:
        make_writable(target)
    return [read(value) if isinstance(value, Ref) else _literal(log, value) for value in values]


def is_traced(dtype: np.dtype) -> bool:
    return dtype.kind in "biufcmM" or is_number(dtype)


def is_number_object(value: object) -> bool:
    return isinstance(value, int | float | complex | np.generic)


def check_not_complex(value: Any, dtype: np.dtype) -> None:
    """Decline complex numbers for a real array. NumPy warns of that, and a step would not."""
    if dtype.kind not in "cb" and np.iscomplexobj(value):
        raise Declined("the cast can warn or raise")


def _literal(log: Draft, value: Any) -> Any:
    if type(value) in PYTHON_NUMBERS or type(value) is Node:
        return value
    if type(value) in (list, tuple):
        if log.has_device_operand or not all(map(is_number_object, items_in(value))):
            raise Declined("an operand is a list of arrays, or a list beside a device array")
        value = np.array(value)
    elif not isinstance(value, bool | np.generic | np.ndarray):
        raise Declined(f"an operand is a {type(value).__name__}")
    array = np.array(value)
    if not is_traced(array.dtype):
        raise Declined(f"an operand has the dtype {array.dtype}")
    if array.ndim:
        return leaf(type_of(signature.of_host(array), False), array, id(array))
    return constant(array, None if isinstance(value, np.ndarray) else value)


def array_of(value: object) -> Ref:
    """Return the value, for an argument that only an array will do for."""
    if not isinstance(value, Ref):
        raise Declined("")
    return value


def shaped_type(value: object, cause: str) -> Type:
    """Return the type of an array, which is extracted first if it is a selection."""
    ref = array_of(value)
    shape_of(ref, cause)
    return type_behind(ref)
