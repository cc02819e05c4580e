"""The commonest operations, inlined: ufuncs of stand-ins and numbers, and whole-array masks.

Below a million items, Python's time decides a call, and these take a third of the general rules'.
Each leaves any doubt to those.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from .._graph.node import Node, constant
from .._graph.operations import assigned_where
from .._graph.ufuncs import ufunc_rule
from .._plan.access import Array
from .buffers import is_writable, read, write
from .state import BUDGET, Handle, Trace


def quick_ufunc(trace: Trace, function: np.ufunc, values: Sequence[Array]) -> Handle | None:
    operands, kinds, first = [], [], None
    with trace.lock:
        for value in values:
            kind: Array = type(value)
            if kind is trace.stand_in:
                buffer = value._buffer
                first = first or buffer
                if not (buffer.simple and buffer.trace is trace and buffer.mask is first.mask):
                    return None
                if value._part is None:
                    value = buffer.node
                elif buffer.node.rule is None or (buffer.node, value._view) in trace.views:
                    value = read(value)  # which computes nothing then
                else:
                    return None
                kind = value.type
            elif kind is not float and kind is not int:
                return None
            operands.append(value)
            kinds.append(kind)
        if first is None or trace.work > BUDGET or not trace.defers():
            return None
        try:
            rule = ufunc_rule(function, 0, None, False, *kinds)
            for at in rule.weak:
                operands[at] = rule.constants[at, id(operands[at])]
        except (KeyError, TypeError, ValueError):
            return None
        if rule.op.opaque or not (rule.type.shape and rule.type.size):  # type: ignore[union-attr]
            return None
        return trace.pend(Node(rule.type, rule, operands), first.mask)


def quick_selection(handle: Handle, mask: Array) -> Handle | None:
    """`x[m]`, for two whole stand-ins of one shape."""
    trace = handle._buffer.trace
    with trace.lock:
        if _is_masked_whole(handle, mask):
            return trace.pend(handle._buffer.node, mask._buffer.node)
    return None


def quick_masked_write(handle: Handle, mask: Array, value: Array) -> bool:
    """`a[m] = v`, for a number or for a selection by that very mask. False if it is not done."""
    buffer, trace = handle._buffer, handle._buffer.trace
    with trace.lock:
        if not (_is_masked_whole(handle, mask) and is_writable(handle)):
            return False
        old, truth = buffer.node, mask._buffer.node
        if type(value) is trace.stand_in:
            node = value._buffer.node
            if value._buffer.mask is not truth or node.type.dtype != old.type.dtype:
                return False
        elif type(value) in (int, float) and old.type.dtype.kind in "iuf" and 0 <= value < 128:
            node = _small_item(value, math.copysign(1, value), old.type.dtype)
        else:
            return False
        write(handle, assigned_where(truth, node, old, old.type))
    return True


@functools.lru_cache(maxsize=256)
def _small_item(number: float, _sign: float, dtype: np.dtype) -> Node:
    """Every dtype of numbers takes it without a warning."""
    return constant(np.array(number, dtype), number)


def _is_masked_whole(handle: Handle, mask: Array) -> bool:
    buffer, trace = handle._buffer, handle._buffer.trace
    if type(mask) is not trace.stand_in or handle._part is not None or mask._part is not None:
        return False
    other = mask._buffer
    items, truth = buffer.node.type, other.node.type
    return (
        buffer.simple and other.simple and other.trace is trace
        and buffer.mask is None and other.mask is None
        and truth.dtype.kind == "b" and truth.shape == items.shape != ()
        and truth.access.device == items.access.device and truth.home is items.home
        and trace.work <= BUDGET and trace.defers()
    )  # fmt: skip
