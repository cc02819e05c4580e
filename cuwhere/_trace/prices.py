"""Rough costs in nanoseconds, from which a trace estimates what it has saved against NumPy."""

from __future__ import annotations

from .._graph.node import Node
from .._graph.ufuncs import COSTLY, TRANSCENDENTAL
from .._plan.tape import Op, Ufunc
from .._run import Call

HOOK_NS, STEP_NS, RULE_NS = 300, 2_500, 10_000  # a step is remembered, or else its rule runs
PASS_NS = 20_000
BYTE_NS = 0.1  # that an operation of NumPy's or a pass writes
ADDITION_NS = 0.08  # of one item within a pass


def weight(op: Op | Ufunc) -> int:
    """In additions."""
    return COSTLY if str(op) in TRANSCENDENTAL else 1


def plain_price(node: Node) -> float:
    """Of its last operation in NumPy, which has one thread."""
    additions = weight(node.rule.op) - 1 if node.rule else 0
    item = BYTE_NS * max(node.type.dtype.itemsize, 2) + 2 * ADDITION_NS * additions
    return node.type.size * item


def pass_price(call: Call, written: int) -> float:
    """`written` counts bytes."""
    additions = sum([weight(step.op) for step in call.statement.tape])
    return PASS_NS + BYTE_NS * written + ADDITION_NS * additions * call.size


def extraction_price(node: Node, additions: int) -> float:
    """Two passes, which each read about as much as an operation writes."""
    item = BYTE_NS * node.type.dtype.itemsize + ADDITION_NS * additions
    return 2 * (2 * PASS_NS + item * node.type.size / 2)
