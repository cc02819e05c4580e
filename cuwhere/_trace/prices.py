"""Rough costs in nanoseconds, from which a trace estimates what it has saved against NumPy.

A byte that is read or written costs a pass as much as it costs NumPy. So a pass gains by the
temporaries that it spares, by the loops in which NumPy is slow, and by at most one more thread.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._graph.node import Node, Type, in_order
from .._graph.ufuncs import COSTLY, weight
from .._plan.folds import Fold, nest_of
from .._plan.tape import CHOOSE, LOOK_UP
from .._run import Call, thread_count

LOSS_NS = 2e6  # after which a call defers less
HOOK_NS = 400
CALL_HOOKS = 30  # cost as much as following a function, a contained call, or finding a rule
SCANNED_PER_HOOK = 32  # items of a container, whose types are looked at
SMALL_HOOKS = 4  # and as sorting out a callee, an object or a container, or a call on small arrays
# Of a step that is remembered: if it only makes a pending array, and otherwise.
SHORT_STEP_NS, STEP_NS = 2_500, 7_000
RULE_NS = 40_000
CALL_NS = 60_000  # of a fused function beside its steps, with cold caches and threads to wake
LENDING_NS = 100_000  # that a library's call takes longer with a stand-in in its wrapper
EXAMPLE_NS = 100_000  # that a rule for a wrapper takes for its example and its shell
NODE_NS = 16_000  # of one that is remembered
PLAN_NS = 400_000  # of a pass over a new shape
PASS_NS, OPERAND_NS = 20_000, 1_000

CACHED = 1_500_000  # items, beyond which arrays no longer stay in the cache
CACHED_BYTE_NS, BYTE_NS = 0.017, 0.045
SHARED = 0.75  # of that, for a pass's threads beyond the cache

# For each item, in NumPy.
COSTLY_NS = 0.2  # and for each byte of it
UNVECTORISED_NS = 1.0  # in a loop that takes them one by one
SCAN_NS = 0.1  # of a mask that selects
MASKED_NS = 0.45  # of a write: far less if the mask is empty, and far more if it is noisy
BRANCH_NS = 3.0  # of the rarer kind in a mask, at which a selection's loop takes a wrong turn
INDEX_NS = 2.0  # of a mask of several axes, whose indices are wanted
SEARCH_NS = 1.0  # and for each step of a binary search
FOLD_NS, CAST_NS = 0.1, 0.5  # that is reduced, and that is first converted for that
LOOP_NS = 10  # for each row that NumPy reduces or looks up
SHORT_ROW = 8  # items

ADDITION_NS = 0.16  # of one item within a pass, on one thread
COMPILED = 1 / 5  # of that, for the steps that are not NumPy's loops


def moving_price(count: float, items: int) -> float:
    """Of reading or writing this many bytes, of arrays with this many items."""
    return count * (CACHED_BYTE_NS if items < CACHED else BYTE_NS)


def bytes_of(kind: Type) -> int:
    return kind.size * kind.dtype.itemsize


def plain_price(node: Node) -> float:
    """Of its last operation in NumPy, which has one thread."""
    traffic = sum([bytes_of(value.type) for value in (node, *node.operands)])
    return moving_price(traffic, node.type.size) + _plain_loop_price(node) * node.type.size


def _plain_loop_price(node: Node) -> float:
    if node.rule is None:
        return 0
    op, kinds = node.rule.op, [operand.type for operand in node.operands]
    is_clamp = str(op) in ("maximum", "minimum") and any(kind.size == 1 for kind in kinds)
    has_halves = any(kind.dtype.char == "e" for kind in (node.type, *kinds))
    if op is CHOOSE or op is LOOK_UP or is_clamp or has_halves:
        return UNVECTORISED_NS
    if weight(op) == COSTLY:
        return COSTLY_NS * node.type.dtype.itemsize
    return UNVECTORISED_NS if _has_short_loops(node.type, kinds) else 0


def _has_short_loops(result: Type, operands: Sequence[Type]) -> bool:
    """As over colour channels, where one operand is broadcast or does not lie in one run."""
    shape, strides = result.shape, result.access.strides
    if len(shape) < 2 or not 1 < shape[-1] < SHORT_ROW or strides[-1] != result.dtype.itemsize:
        return False
    arrays = [kind.access for kind in operands if kind.size > 1]
    return not all(a.shape[-2:] == shape[-2:] and a.joins(-2, -1, shape[-1]) for a in arrays)


def write_price(node: Node) -> float:
    """Of a value that replaces another."""
    is_masked = node.rule is not None and node.rule.op is CHOOSE
    return MASKED_NS * node.type.size if is_masked else plain_price(node)


def masked_loop_price(node: Node) -> float:
    """Return what a ufunc's `where=` adds to a masked write: its loop, once for each run."""
    return plain_price(node) / 2 + BRANCH_NS / 4 * node.type.size


def reduction_price(node: Node, fold: Fold) -> float:
    """Of reducing its value in NumPy."""
    kind, nest = node.type, nest_of(node.type.shape, fold.axes, fold.order)
    rows = kind.size // (nest.line if nest.line > 1 else nest.width) if nest else 0
    unconverted = 0 if kind.dtype.kind == "b" else FOLD_NS
    item = unconverted if kind.dtype == fold.dtype else CAST_NS
    return moving_price(bytes_of(kind), kind.size) + item * kind.size + LOOP_NS * rows


def reading_price(roots: Iterable[Node]) -> float:
    """In a pass. The views of one array, as in a stencil, find each other's items in the cache."""
    leaves = [node for node in in_order(roots) if node.rule is None]
    leaves.sort(key=lambda leaf: leaf.type.size)
    largest = {(leaf.base or leaf).key: leaf.type for leaf in leaves}
    return sum([_shared_price(bytes_of(kind), kind.size) for kind in largest.values()])


def pass_price(call: Call, written: int) -> float:
    """Without the `reading_price`. `written` counts bytes."""
    tape = call.statement.tape
    weights = [weight(step.op) for step in tape]
    costly = [COSTLY_NS * step.dtype.itemsize for step, n in zip(tape, weights) if n == COSTLY]
    folded = [output.dtype for output in call.statement.outputs if output.kind.fold]
    # A costly step runs only on the items that are chosen.
    share = 1 / 3 if any(step.op is CHOOSE for step in tape) else 1
    additions = sum([n for n in weights if n < COSTLY])
    loops = sum([2 for dtype in folded if dtype.kind != "b"])  # bools go by whole words
    item = ADDITION_NS * (COMPILED * additions + loops) + share * sum(costly)
    start = PASS_NS * (1 + len(folded)) + OPERAND_NS * len(call.signatures)
    writing = _shared_price(written, call.size) * (1 if tape else 2)  # memcpy is that much faster
    return start + writing + item * call.size / min(thread_count(), 2)


def _shared_price(count: float, items: int) -> float:
    return moving_price(count, items) * (SHARED if items >= CACHED and thread_count() > 1 else 1)


def extraction_price(node: Node, mask: Node, additions: int) -> float:
    """Of the pass that marks the items, and the one that takes them."""
    steps = COMPILED * ADDITION_NS * additions * node.type.size
    return 4 * PASS_NS + reading_price([mask]) + reading_price([node]) + steps
