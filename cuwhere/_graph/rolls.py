"""`roll` as a way to read an array: along each shifted axis, the address wraps around.

A pass takes such a node as a leaf, so a formula over rolls needs no pieces and no copy.
"""

from __future__ import annotations

import functools

from .._plan.access import Ints, Term
from .boxes import Pieces
from .node import CACHED, Node, Rule, Type, in_order, is_elementwise, type_of
from .slicing import Roll, View, whole


def reads_a_roll(root: Node) -> bool:
    return any(node.rule and type(node.rule.op) is Roll for node in in_order([root]))


def can_be_rolled(root: Node) -> bool:
    """Return whether `rolled` takes this formula."""
    return all(map(_rolls_through, in_order([root], is_elementwise)))


def _rolls_through(node: Node) -> bool:
    op = node.rule and node.rule.op
    if type(op) is Roll:
        return op.view == whole(node.operands[0].type.shape)
    return type(op) is not Pieces


def rolled(root: Node, offsets: Ints) -> Node:
    """Return the same formula over rolled leaves."""
    made: dict[Node, Node] = {}
    for node in in_order([root], is_elementwise):
        shape = node.type.shape
        own = [offset % extent for offset, extent in zip(offsets[::-1], shape[::-1])][::-1]
        if not any(own):  # it is broadcast along every axis that shifts
            made[node] = node
        elif node.rule is None:
            made[node] = viewed_roll(node, tuple(own), whole(shape), node.type)
        elif type(op := node.rule.op) is Roll:
            total = tuple([(a + b) % extent for a, b, extent in zip(own, op.offsets, shape)])
            made[node] = viewed_roll(node.operands[0], total, op.view, node.type)
        else:
            made[node] = Node(node.type, node.rule, [made[operand] for operand in node.operands])
    return made[root]


def viewed_roll(array: Node, offsets: Ints, view: View, result: Type) -> Node:
    """Return a view of a leaf that is rolled by these offsets."""
    rule = _rule(array.type, offsets, view, result)
    return Node(rule.type, rule, (array,))


@functools.lru_cache(maxsize=CACHED)
def _rule(array: Type, offsets: Ints, view: View, result: Type) -> Rule:
    return Rule(Roll(offsets, view, array.access.span()), (None,), result)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=CACHED)
def as_leaf(roll: Roll, array: Type) -> Type:
    """Return the type with which a pass reads the array.

    Item `i` of `n` comes from `i + back - n * ((i + back) // n)`, where `back` is `n - offset`.
    """
    access = array.access._replace(virtual=True, roll=roll)
    for axis, (offset, extent, stride) in enumerate(zip(roll.offsets, array.shape, access.strides)):
        if offset:
            back, along = extent - offset, tuple(int(at == axis) for at in range(len(array.shape)))
            access = access._replace(start=access.start + back * stride)
            access = access.plus_floor(Term(-extent * stride, along, back, extent))
    return type_of(roll.view.moved(access), False)
