"""Arrays of pieces. A shift, a join or a pad is one, and a formula may read through it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..._graph.boxes import Pieces, box_of_view, remainder, view_of_box
from ..._graph.node import Node, Rule, in_order, type_of
from ..._graph.slicing import Roll
from ..._graph.views import Made, View, viewed
from ..._plan.tape import Ufunc
from .versions import Version

MOST_BOXES = 32
FEW = 4  # ufuncs, which are cheaper to repeat in every box than to store


def joined(base: Node, patches: Mapping[View, Node], made: Made) -> Node | None:
    """Return `base` but for the patches; None if one is no box, or they leave too many."""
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
    """Return those of their nodes that are arrays of pieces, each after any that it reads."""
    return [*filter(is_pieces, in_order(roots))]


def is_pieces(node: Node) -> bool:
    return node.rule is not None and type(node.rule.op) is Pieces


def is_shifting(node: Node) -> bool:
    """Return whether it is an array of pieces or a roll."""
    return node.rule is not None and type(node.rule.op) in (Pieces, Roll)


def is_stencil(version: Version) -> bool:
    """Return whether it is a long formula over shifted arrays, as a step through time is.

    A stencil of a stencil would be cut up at the edges of both, and so on with every step.
    """
    steps = [node for node in in_order(version.formulas()) if node.rule]
    ufuncs = [node for node in steps if type(node.rule.op) is Ufunc]  # type: ignore[union-attr]
    return len(ufuncs) > FEW and any(map(is_shifting, steps))
