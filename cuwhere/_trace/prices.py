"""Rough costs in nanoseconds, from which a trace estimates what it has saved against NumPy."""

from __future__ import annotations

from .._graph.node import Node
from .._graph.ufuncs import COSTLY, TRANSCENDENTAL
from .._plan.folds import Fold, nest_of
from .._plan.tape import CHOOSE, Op, Ufunc
from .._run import Call

LOSS_NS = 2e6  # after which a call defers less
HOOK_NS = 400
CALL_HOOKS = 30  # cost as much as following a function, a contained call, or finding a rule
SMALL_HOOKS = 4  # and as finding that a call has only small arrays
# Of a step that is remembered: if it only makes a pending array, and otherwise.
SHORT_STEP_NS, STEP_NS = 2_500, 7_000
RULE_NS = 40_000
CALL_NS = 15_000  # of a fused function, beside its steps
NODE_NS = 8_000  # of one that is remembered
PASS_NS, OPERAND_NS = 20_000, 1_000
BYTE_NS = 0.1  # that an operation of NumPy's writes
CACHED = 1 << 22  # bytes, which take a third as long
CHOICE_NS = 1.0  # for each item of NumPy's, whose loops branch
SCAN_NS = 0.25  # for each item of a mask
SEARCH_NS = 1.0  # for each step of a binary search
LOOP_NS = 10  # for each row that NumPy reduces
ADDITION_NS = 0.08  # of one item within a pass
COMPILED = 1 / 5  # of that, for the steps that are not NumPy's loops


def weight(op: Op | Ufunc) -> int:
    """In additions."""
    return COSTLY if str(op) in TRANSCENDENTAL else 1


def _writing(count: float) -> float:
    return BYTE_NS * count / (3 if count < CACHED else 1)


def plain_price(node: Node) -> float:
    """Of its last operation in NumPy, which has one thread."""
    kind, op = node.type, node.rule and node.rule.op
    item = CHOICE_NS if op is CHOOSE else 2 * ADDITION_NS * (weight(op) - 1) if op else 0
    read = [operand.type.dtype.itemsize // 2 for operand in node.operands if operand.type.size > 1]
    return _writing(kind.size * max(kind.dtype.itemsize, 2, *read)) + item * kind.size


def write_price(node: Node) -> float:
    """Of a value that replaces another. NumPy only scans a mask that is nearly empty."""
    is_masked = node.rule is not None and node.rule.op is CHOOSE
    return SCAN_NS * node.type.size if is_masked else plain_price(node)


def reduction_price(node: Node, fold: Fold) -> float:
    """Of reducing its value in NumPy."""
    kind, nest = node.type, nest_of(node.type.shape, fold.axes, fold.order)
    rows = kind.size // (nest.line if nest.line > 1 else nest.width) if nest else 0
    return _writing(kind.size * max(kind.dtype.itemsize, 4)) + LOOP_NS * rows


def pass_price(call: Call, written: int) -> float:
    """`written` counts bytes, which the threads share once they are beyond the cache."""
    ops = [step.op for step in call.statement.tape]
    share = 1 / 3 if CHOOSE in ops else 1  # a costly step runs only on the items that are chosen
    folds = sum([output.kind.fold is not None for output in call.statement.outputs])
    additions = sum([share * n if n > 1 else COMPILED for n in map(weight, ops)]) + 2 * folds
    start = PASS_NS * (1 + folds) + OPERAND_NS * len(call.signatures)
    writing = _writing(written) / (1 if written < CACHED else 2)
    return start + writing + ADDITION_NS * additions * call.size


def extraction_price(node: Node, additions: int) -> float:
    """Two passes, which each read about as much as an operation writes."""
    item = BYTE_NS * node.type.dtype.itemsize + ADDITION_NS * additions
    return 2 * (2 * PASS_NS + item * node.type.size / 2)
