"""Reading through patches. A shift, a join or a pad is an array of pieces, and a formula that reads
one is computed box by box: one large pass for the inside, and small ones for the rims."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from .._graph.boxes import Box, Pieces, box_of_view, remainder, view_of_box
from .._graph.node import Node, Rule, in_order, type_of
from .._graph.ufuncs import minds_strides
from .._graph.views import Made, View, viewed, whole
from .._plan.access import Ints

MOST_BOXES = 32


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
    return [node for node in in_order(roots) if node.rule and type(node.rule.op) is Pieces]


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
    if node.rule is None or type(node.rule.op) is Pieces:
        return False
    has_array_second = any(operand.type.size > 1 for operand in node.operands[1:])
    is_complex_product = node.type.dtype.kind == "c" and str(node.rule.op) in ("multiply", "square")
    return is_complex_product or (has_array_second and minds_strides(node.rule.op))
