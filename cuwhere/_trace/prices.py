"""Rough costs in nanoseconds, from which a trace estimates what it has saved against NumPy."""

from __future__ import annotations

from .._graph.node import Node
from .._graph.ufuncs import COSTLY, TRANSCENDENTAL
from .._plan.tape import CHOOSE, Op, Ufunc
from .._run import Call

LOSS_NS = 2e6  # after which a call defers less
HOOK_NS = 400
# Of a step that is remembered: if it only makes a pending array, and otherwise.
SHORT_STEP_NS, STEP_NS = 2_500, 9_000
RULE_NS = 15_000
PASS_NS, OPERAND_NS = 25_000, 1_000
BYTE_NS = 0.1  # that an operation of NumPy's writes
CACHED = 1 << 19  # bytes, which take half as long
SHARED = 1 << 22  # bytes, from which threads write them in half the time
CHOICE_NS = 1.5  # for each item of NumPy's, whose loops branch
ADDITION_NS = 0.08  # of one item within a pass


def weight(op: Op | Ufunc) -> int:
    """In additions."""
    return COSTLY if str(op) in TRANSCENDENTAL else 1


def _writing(count: float) -> float:
    return BYTE_NS * count / (2 if count < CACHED else 1)


def plain_price(node: Node) -> float:
    """Of its last operation in NumPy, which has one thread."""
    kind, op = node.type, node.rule and node.rule.op
    item = CHOICE_NS if op is CHOOSE else 2 * ADDITION_NS * (weight(op) - 1) if op else 0
    return _writing(kind.size * max(kind.dtype.itemsize, 2)) + item * kind.size


def pass_price(call: Call, written: int) -> float:
    """`written` counts bytes."""
    additions = sum([weight(step.op) for step in call.statement.tape])
    start = PASS_NS + OPERAND_NS * len(call.signatures)
    writing = _writing(written) / (2 if written >= SHARED else 1)
    return start + writing + ADDITION_NS * additions * call.size


def extraction_price(node: Node, additions: int) -> float:
    """Two passes, which each read about as much as an operation writes."""
    item = BYTE_NS * node.type.dtype.itemsize + ADDITION_NS * additions
    return 2 * (2 * PASS_NS + item * node.type.size / 2)
