"""The operands of one operation, as nodes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._adapters.routing import is_instance
from .._graph.node import Node, constant, type_of
from .._graph.operands import node_of
from .._graph.operations import Operand, assigned
from .._plan import signature
from .._plan.access import CONSTANT, Array
from .._plan.dtypes import PYTHON_NUMBERS, is_number
from .buffers import expose, extract, make_writable, read, trailing_shape
from .state import Handle, Trace, is_exposed, leaf_over

PLAIN_ARRAYS: set[type] = {np.ndarray, np.memmap}  # and `cupy.ndarray`, once one is met
COPIED = 32768  # plain arrays of fewer items are copied, so that the operation can wait


class Declined(Exception):
    """The operation is not deferred. The message says why."""


class Gathered(NamedTuple):
    operands: list[Operand]
    at_once: bool  # whether one is plain memory, which may change at any time


def is_traced(dtype: np.dtype) -> bool:
    return dtype.kind in "biufcmM" or is_number(dtype)


def is_plain_array(value: object) -> bool:
    kind = type(value)
    if (
        kind not in PLAIN_ARRAYS
        and kind.__module__ == "cupy"
        and is_instance(value, "cupy", "ndarray")
    ):
        PLAIN_ARRAYS.add(kind)
    return kind in PLAIN_ARRAYS


def gather(trace: Trace, values: Sequence[object], target: Handle | None = None) -> Gathered:
    """Reading one may compute another, and change the memory under it; then all are read again."""
    while True:
        epoch, at_once, operands = trace.epoch, False, list[Operand]()
        if target is not None:
            make_writable(target)
        for value in values:
            if type(value) in PYTHON_NUMBERS or type(value) is Node:
                operands.append(value)  # type: ignore[arg-type]
            elif is_own(trace, value):
                operands.append(read(value))  # type: ignore[arg-type]
            else:
                node, is_copy = _plain_node(trace, value)
                operands.append(node)
                at_once |= not is_copy
        if epoch == trace.epoch:
            return Gathered(operands, at_once)


def is_number_object(value: object) -> bool:
    return isinstance(value, int | float | complex | np.generic)


def is_own(trace: Trace, value: object) -> bool:
    """Whether it is a stand-in of this trace, whose memory nobody else can reach."""
    if not isinstance(value, Handle):
        return False
    buffer = value._buffer
    return buffer.trace is trace and (buffer.simple or not is_exposed(buffer))


def _plain_node(trace: Trace, value: Array) -> tuple[Node, bool]:
    """A leaf, and whether it is over a copy."""
    if isinstance(value, Handle):
        value = expose(value, "use in another fused function")
    if type(value) in (list, tuple) and trace.place is None:
        if any(isinstance(item, Handle) for item in value):
            raise Declined("an operand is a list of arrays")
        value = np.array(value)
    if not (isinstance(value, bool | np.generic) or is_plain_array(value)):
        raise Declined(f"an operand is a {type(value).__name__}")
    if not isinstance(value, bool) and not is_traced(value.dtype):
        raise Declined(f"an operand has the dtype {value.dtype}")
    if isinstance(value, bool | np.generic | np.ndarray) and not np.ndim(value):
        return constant(np.array(value), value if not isinstance(value, np.ndarray) else None), True
    if value.size >= COPIED and not trace.is_recording:
        return node_of(value), False
    return copy_of(value), True


def copy_of(array: Array) -> Node:
    """It has the say in a result's order that the array would have."""
    copy, like = leaf_over(array.copy("K")), type_of(signature.of_array(array), False)
    return copy if copy.type is like else assigned(copy, like)


def mask_of(trace: Trace, index: Array) -> Array:
    """A boolean index, to be gathered. A plain one is copied whatever its size, as that costs less
    than extracting; and only once while it stays the same, so that its selections are equal."""
    if is_own(trace, index):
        if index._buffer.mask is not None:
            extract(index._buffer, "a selection as an index")
        return index
    array = expose(index, "use in another fused function") if isinstance(index, Handle) else index
    known = trace.masks.get(id(array))
    on_host = isinstance(array, np.ndarray)
    if not (known and on_host and np.array_equal(known.data, array)):
        if len(trace.masks) > 4:
            trace.masks.clear()
        known = trace.masks[id(array)] = leaf_over(array.copy("K"))
    return known


def common_mask(trace: Trace, values: Sequence[object], cause: str) -> Handle | None:
    """One of the selections among these, if an operation on them all can stay at full size.
    Otherwise they are extracted."""
    selections = [v for v in values if isinstance(v, Handle) and v._buffer.mask is not None]
    if not selections:
        return None
    first = selections[0]._buffer
    trailing = trailing_shape(first)

    def fits(value: Array) -> bool:
        if isinstance(value, Handle) and value._buffer.mask is not None:
            other = value._buffer
            is_alike = other.trace is trace and other.node.type.shape == first.node.type.shape
            return is_alike and are_equal(other.mask, first.mask)  # type: ignore[arg-type]
        shape = getattr(value, "shape", None if isinstance(value, list | tuple) else ())
        return shape in ((), trailing) or (shape == (1,) and bool(trailing))

    if all(map(fits, values)):
        return selections[0]
    for selection in selections:
        if selection._buffer.mask is not None:
            extract(selection._buffer, cause)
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
        return a.data.tobytes() == b.data.tobytes()
    return a.key is not None and a.key == b.key
