"""The operands of one operation, as nodes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._adapters.nests import items_in
from .._graph.node import Node, Type, constant
from .._plan.access import CONSTANT
from .._plan.dtypes import PYTHON_NUMBERS
from .._trace.buffers import make_writable, read, shape_of
from .._trace.selections import trailing_shape
from .._trace.settle import extract
from .._trace.state import Handle, Trace, current, leaf_over, type_behind
from .._trace.values import is_traced


class Declined(Exception):
    """The operation is not deferred. The message says why, unless nothing is lost by that."""


def gather(trace: Trace, values: Sequence[object], target: Handle | None = None) -> list[Any]:
    """A node or a Python number for each. Reading one may compute another, and change the memory
    under it; then all are read again."""
    while True:
        epoch = trace.epoch
        if target is not None:
            make_writable(target)
        operands = [read(v) if isinstance(v, Handle) else _operand(trace, v) for v in values]
        if epoch == trace.epoch:
            return operands


def is_number_object(value: object) -> bool:
    return isinstance(value, int | float | complex | np.generic)


def _operand(trace: Trace, value: Any) -> Any:
    for observer in trace.observers:
        observer.took_operand(value.source if type(value) is Node and not value.rule else value)
    if type(value) in PYTHON_NUMBERS or type(value) is Node:
        return value
    if type(value) in (list, tuple):
        if trace.has_device_arrays or not all(map(is_number_object, items_in(value))):
            raise Declined("an operand is a list of arrays, or a list beside a device array")
        value = np.array(value)
    elif not isinstance(value, bool | np.generic | np.ndarray):
        raise Declined(f"an operand is a {type(value).__name__}")
    array = np.array(value)
    if not is_traced(array.dtype):
        raise Declined(f"an operand has the dtype {array.dtype}")
    if array.ndim:
        return leaf_over(array)
    return constant(array, None if isinstance(value, np.ndarray) else value)


def array_of(value: object) -> Handle:
    """For an argument that only an array will do for."""
    if not isinstance(value, Handle):
        raise Declined("")
    return value


def shaped_type(value: object, cause: str) -> Type:
    """Of an array, which is extracted first if it is a selection."""
    handle = array_of(value)
    shape_of(handle, cause)
    return type_behind(handle)


def is_selection(value: object) -> bool:
    """Indices count as none: they are found as soon as they are read."""
    buffer = value._buffer if isinstance(value, Handle) else None
    return buffer is not None and buffer.mask is not None and buffer.index_axis is None


def common_mask(trace: Trace, values: Sequence[Any], cause: str) -> Handle | None:
    """One of the selections among these, if an operation on them all can stay at full size.
    Otherwise they are extracted."""
    selections = [*filter(is_selection, values)]
    if not selections:
        return None
    first = selections[0]._buffer
    trailing = trailing_shape(first)

    def fits(value: Any) -> bool:
        if is_selection(value):
            other = value._buffer
            return other.type.shape == first.type.shape and are_equal(other.mask, first.mask)
        if isinstance(value, list | tuple):
            return False
        if isinstance(value, Handle) and value._buffer.index_axis is not None:
            return False
        shape = type_behind(value).shape if isinstance(value, Handle) else ()
        return shape in ((), trailing) or (shape == (1,) and bool(trailing))

    if all(map(fits, values)):
        return selections[0]
    for selection in selections:
        if is_selection(selection):
            extract(trace, selection._buffer, cause)
    return None


def are_equal(a: Node, b: Node) -> bool:
    """Whether they are the same operations on the same values and scalars."""
    pairs, seen = [(a, b)], set[tuple[Node, Node]]()
    for a, b in pairs:
        if a is b or (a, b) in seen:
            continue
        seen.add((a, b))
        if (a.type.shape, a.type.dtype) != (b.type.shape, b.type.dtype):
            return False
        if a.rule and b.rule:
            if (a.rule.op, [*a.rule.reads]) != (b.rule.op, [*b.rule.reads]):
                return False
            pairs += zip(a.operands, b.operands)
        elif a.rule or b.rule or not _are_equal_leaves(a, b):
            return False
    return True


def _are_equal_leaves(a: Node, b: Node) -> bool:
    if a.type.home is CONSTANT and b.type.home is CONSTANT:
        for observer in current.get().observers if a.data.tobytes() == b.data.tobytes() else ():
            observer.found_equal(a, b)
        return a.data.tobytes() == b.data.tobytes()
    return a.key is not None and a.key == b.key
