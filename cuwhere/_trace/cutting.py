"""Reading through patches. A shift, a join or a pad is an array of pieces, and a formula that reads
one is computed box by box: one large pass for the inside, and small ones for the rims."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from .._graph.boxes import Box, Pieces, box_of_view, remainder, view_of_box
from .._graph.node import Node, Rule, in_order, type_of
from .._graph.slicing import Roll
from .._graph.ufuncs import minds_strides
from .._graph.views import Made, View, viewed, whole
from .._plan.access import Ints
from .._plan.tape import Ufunc
from .state import Buffer

MOST_BOXES = 32
FEW = 4  # ufuncs, which are cheaper to repeat in every box than to store
Edges = set[tuple[int, int]]  # between boxes: an axis, counted from the end, and an index along it


def joined(base: Node, patches: Mapping[View, Node], made: Made) -> Node | None:
    """`base` but for the patches; None if one is no box, or they leave too many."""
    boxes, operands = [], []
    for view, node in patches.items():
        if (found := box_of_view(view)) is None:
            return None
        boxes.append(found[0])
        operands.append(viewed(node, found[1], made))
    rest = remainder(base.type.shape, boxes)
    if len(boxes) + len(rest) > MOST_BOXES:
        return None
    operands += [viewed(base, view_of_box(box), made) for box in rest]
    kind = type_of(base.type.access, False)
    return Node(kind, Rule(Pieces((*boxes, *rest)), [None] * len(operands), kind), operands)  # type: ignore[arg-type]


def in_pieces(roots: Iterable[Node]) -> list[Node]:
    """Those of their nodes that are, each after any that it reads."""
    return [*filter(is_pieces, in_order(roots))]


def is_pieces(node: Node) -> bool:
    return node.rule is not None and type(node.rule.op) is Pieces


def is_last_step(buffer: Buffer, is_shifted: bool) -> bool:
    """Whether it looks like the outcome of a time step, which the next one is about to read. That
    would be cut up at the edges of both, and so on with every step."""
    if not (buffer.is_pending and (is_shifted or buffer.leaf)):
        return False
    operations = [type(node.rule.op) for node in in_order(buffer.values()) if node.rule]
    return (Pieces in operations or Roll in operations) and operations.count(Ufunc) > FEW


def next_to_store(roots: Sequence[Node]) -> Node | None:
    """A part that is an array of pieces, or can be `cut`; None once no pieces are left. It takes in
    as many as it can, so that a sum of a hundred shifts does not store a hundred arrays."""
    edges, uncut = dict[Node, Edges](), set[Node]()
    for node in in_order(roots):
        inner = [operand for operand in node.operands if operand in edges]
        if _depends_on_extents(node) or not uncut.isdisjoint(node.operands):
            uncut.add(node)
        if not (inner or is_pieces(node)):
            continue
        own = _edges_of(node, edges)
        if node in uncut or _most_boxes(own) > MOST_BOXES:
            largest = max(inner, key=lambda operand: len(edges[operand]), default=node)
            return _around_pieces(largest, edges)
        edges[node] = own
    return next((_around_pieces(root, edges) for root in roots if root in edges), None)


def _edges_of(node: Node, edges: Mapping[Node, Edges]) -> Edges:
    if not is_pieces(node):
        return set().union(*[edges.get(operand, ()) for operand in node.operands])
    own = Edges()
    for box, operand in zip(node.rule.op.boxes, node.operands):  # type: ignore[union-attr]
        own.update((axis, span.start) for axis, span in enumerate(box, -len(box)) if span.start)
        own.update((axis, box[axis].start + at) for axis, at in edges.get(operand, ()))
    return own


def _most_boxes(edges: Edges) -> int:
    return math.prod(count + 1 for count in Counter(axis for axis, _ in edges).values())


def _around_pieces(node: Node, edges: Mapping[Node, Edges]) -> Node:
    """Its least part that has all its pieces."""
    while not is_pieces(node) and len(inner := edges.keys() & node.operands) == 1:
        (node,) = inner
    return node


def cut(root: Node, made: Made) -> dict[View, Node] | None:
    """The formula of each box; None if there would be too many, or their last bits could differ."""
    if not in_pieces([root]):
        return {whole(root.type.shape): root}
    if any(map(_depends_on_extents, in_order([root]))):
        return None
    waiting, done = [(whole(root.type.shape), root)], dict[View, Node]()
    while waiting:
        if len(waiting) + len(done) > MOST_BOXES:
            return None
        view, node = waiting.pop()
        if not (found := in_pieces([node])):
            done[view] = node
            continue
        outer = found[-1]
        for box in outer.rule.op.boxes:  # type: ignore[union-attr]
            part = view.then(view_of_box(_spread(box, outer.type.shape, view.shape)))
            waiting.append((part, viewed(root, part, made)))
    return done


def _spread(box: Box, own: Ints, shape: Ints) -> Box:
    """Of an operand of shape `own`, as it is broadcast."""
    lacking = len(shape) - len(own)
    spans = (span if n == m else range(m) for span, n, m in zip(box, own, shape[lacking:]))
    return *map(range, shape[:lacking]), *spans


def _depends_on_extents(node: Node) -> bool:
    """NumPy takes other paths where an exponent, a bound or a complex factor is a single item."""
    if node.rule is None or is_pieces(node):
        return False
    has_array_second = any(operand.type.size > 1 for operand in node.operands[1:])
    is_complex_product = node.type.dtype.kind == "c" and str(node.rule.op) in ("multiply", "square")
    return is_complex_product or (has_array_second and minds_strides(node.rule.op))
