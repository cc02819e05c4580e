"""The steps of NumPy's `mean`, `var`, `std` and their `nan` forms. Each reduction is a pass."""

from __future__ import annotations

import numpy as np

from ..._adapters.operations import Operation, writes_nothing
from ..._graph.node import Node, constant
from ..._graph.operations import assigned_where, cast
from ..._graph.ufuncs import applied
from ..._plan.access import Ints
from ..ir.draft import Draft, Ref
from .elementwise import elementwise
from .gather import gather
from .reductions import INTP, pending

CAUSE = "an average"


def _copy_and_gaps(node: Node) -> tuple[Node, Node]:
    copy = cast(node, node.type.dtype, "K")
    return copy, applied(np.isnan, [copy])


def _zeroed(node: Node, gaps: Node, like: Node) -> Node:
    return assigned_where(gaps, constant(np.zeros((), like.type.dtype), None), node, like.type)


def _total(log: Draft, a: Ref, axes: Ints, dtype: np.dtype, _: None, keepdims: bool) -> Ref:
    (node,) = gather(log, [a])
    log.compute_at_once(CAUSE, total := pending(log, np.add, node, axes, keepdims, dtype))
    return total


def _nan_sums(log: Draft, a: Ref, axes: Ints, keepdims: bool) -> tuple[Ref, Ref]:
    copy, gaps = _copy_and_gaps(*gather(log, [a]))
    total = pending(log, np.add, _zeroed(copy, gaps, copy), axes, keepdims)
    count = pending(log, np.add, applied(np.invert, [gaps]), axes, keepdims, INTP)
    log.compute_at_once(CAUSE, total, count)
    return total, count


def _squares(log: Draft, a: Ref, mean: Ref, skips_nan: bool, axes: Ints, keepdims: bool) -> Ref:
    if mean.version.is_pending:  # or each slice's would be computed for every item of it
        log.needs(CAUSE, mean.buffer)
    node, center = gather(log, [a, mean])
    if skips_nan:
        copy, gaps = _copy_and_gaps(node)
        deviation = _zeroed(applied(np.subtract, [copy, center]), gaps, copy)
    else:
        deviation = applied(np.subtract, [node, center])
    squares = pending(log, np.add, applied(np.square, [deviation]), axes, keepdims)
    log.compute_at_once(CAUSE, squares)
    return squares


def _quotient(log: Draft, total: Ref, count: object) -> Ref:
    def build(dividend: Node, divisor: Node) -> Node:
        return cast(applied(np.divide, [dividend, divisor]), dividend.type.dtype)

    return elementwise(log, build, total, count)


TOTAL, NAN_SUMS, SQUARES, QUOTIENT = (
    Operation(CAUSE, rule, writes_nothing) for rule in (_total, _nan_sums, _squares, _quotient)
)
