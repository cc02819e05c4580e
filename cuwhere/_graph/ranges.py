"""Bounds on an integer formula, from its dtypes and its constants."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable

import numpy as np

from .._plan.access import CONSTANT
from .._plan.tape import CAST, CHOOSE, Ufunc
from .node import Node, in_order

Range = tuple[int, int]  # the least and the greatest


@functools.cache
def _of_dtype(dtype: np.dtype) -> Range:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _at_corners(function: Callable[..., int]) -> Callable[..., Range]:
    """For a function whose extremes lie at those of its arguments."""

    def rule(*ranges: Range) -> Range:
        values = [*itertools.starmap(function, itertools.product(*ranges))]
        return min(values), max(values)

    return rule


def _masked(*ranges: Range) -> Range | None:
    masks = [high for low, high in ranges if low >= 0]
    return (0, min(masks)) if masks else None


def _merged(*ranges: Range) -> Range | None:
    lows, highs = zip(*ranges)
    return (0, (1 << max(highs).bit_length()) - 1) if min(lows) >= 0 else None


def _shift(function: Callable[[int, int], int]) -> Callable[..., Range | None]:
    return lambda a, by: _at_corners(function)(a, by) if 0 <= by[0] <= by[1] < 64 else None


_RULES: dict[str, Callable[..., Range | None]] = {
    "add": _at_corners(operator.add),
    "subtract": _at_corners(operator.sub),
    "multiply": _at_corners(operator.mul),
    "negative": _at_corners(operator.neg),
    "minimum": _at_corners(min),
    "maximum": _at_corners(max),
    "clip": _at_corners(lambda a, low, high: min(max(a, low), high)),
    "floor_divide": lambda a, by: _at_corners(operator.floordiv)(a, by) if by[0] > 0 else None,
    "remainder": lambda _, by: (0, by[1] - 1) if by[0] > 0 else None,
    "bitwise_and": _masked,
    **dict.fromkeys(["bitwise_or", "bitwise_xor"], _merged),
    "left_shift": _shift(operator.lshift),
    "right_shift": _shift(operator.rshift),
}


def range_of(root: Node, value_of: Callable[[Node], int]) -> Range:
    """Return the bounds of a node of integers. `value_of` tells the value of a constant."""
    ranges: dict[Node, Range | None] = {}
    for node in in_order([root], lambda node: node.type.dtype.kind in "iu"):
        found = _of_node(node, ranges, value_of) if node.type.dtype.kind in "iu" else None
        ranges[node] = _as_dtype(found, node.type.dtype)
    return ranges[root]  # type: ignore[return-value]


def _as_dtype(found: Range | None, dtype: np.dtype | None) -> Range | None:
    """What does not fit wraps around, and may then be anything."""
    if dtype is None:
        return found
    if dtype.kind not in "biu":
        return None
    low, high = _of_dtype(dtype)
    return found if found and low <= found[0] and found[1] <= high else (low, high)


def _of_node(
    node: Node, ranges: dict[Node, Range | None], value_of: Callable[[Node], int]
) -> Range | None:
    if (rule := node.rule) is None:
        return (value_of(node),) * 2 if node.type.home is CONSTANT else None  # type: ignore[return-value]
    given = [_as_dtype(ranges[o], read) for o, read in zip(node.operands, rule.reads)]
    if rule.op is CAST:
        return given[0]
    if rule.op is CHOOSE:
        lows, highs = zip(*given[1:])  # type: ignore[misc]
        return min(lows), max(highs)
    is_known = isinstance(rule.op, Ufunc) and not rule.op.opaque and str(rule.op) in _RULES
    return _RULES[str(rule.op)](*given) if is_known and None not in given else None
