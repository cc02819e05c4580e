"""Cuts a formula that reads an array of pieces into boxes: one large pass for the inside, and small
ones for the rims."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from ..._graph.boxes import Box, view_of_box
from ..._graph.node import Node, in_order
from ..._graph.ufuncs import minds_strides
from ..._graph.views import Made, View, viewed, whole
from ..._plan.access import Ints
from ..ir.pieces import MOST_BOXES, in_pieces, is_pieces

Edges = set[tuple[int, int]]  # between boxes: an axis, counted from the end, and an index along it


def next_to_store(roots: Sequence[Node]) -> Node | None:
    """Return a part that is an array of pieces or can be `cut`; None once no pieces are left.

    It takes in as many as it can, so that a sum of many shifts does not store as many arrays.
    """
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
    """Return its least part that has all its pieces."""
    while not is_pieces(node) and len(inner := edges.keys() & node.operands) == 1:
        (node,) = inner
    return node


def cut(root: Node, made: Made) -> dict[View, Node] | None:
    """Return the formula of each box; None if there are too many, or last bits could differ."""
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
    """Return a box of an operand of shape `own`, as that is broadcast."""
    lacking = len(shape) - len(own)
    spans = (span if n == m else range(m) for span, n, m in zip(box, own, shape[lacking:]))
    return *map(range, shape[:lacking]), *spans


def _depends_on_extents(node: Node) -> bool:
    """Return whether NumPy takes another path where an operand of this step is a single item."""
    if node.rule is None or is_pieces(node):
        return False
    has_array_second = any(operand.type.size > 1 for operand in node.operands[1:])
    is_complex_product = node.type.dtype.kind == "c" and str(node.rule.op) in ("multiply", "square")
    return is_complex_product or (has_array_second and minds_strides(node.rule.op))
