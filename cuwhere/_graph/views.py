"""A view of a formula is that formula over views of its leaves."""

from __future__ import annotations

import functools

from .._plan.access import CPU, CUDA, DASK, SCALAR, Array, Ints, dense_strides
from .._plan.shapes import as_array
from .._plan.tape import LOOK_UP
from .boxes import Pieces, pieces_under
from .node import CACHED, Node, Rule, Type, in_order, is_elementwise, leaf, type_of
from .operations import assigned
from .rolls import viewed_roll
from .slicing import NEW_AXIS, Roll, View, whole
from .slots import Slot

__all__ = ["Made", "View", "reshaped", "viewed", "viewed_type", "whole"]

Made = dict[tuple[Node, View], Node]


@functools.lru_cache(maxsize=CACHED)
def viewed_type(source: Type, view: View) -> Type:
    if source.home is DASK:
        return type_of(source.access._replace(shape=view.shape), False)
    access = view.moved(as_array(source.access)._replace(start=0, terms=()))
    on_device = access.home is CUDA
    access = access._replace(
        home=CUDA if on_device else CPU if access.shape else SCALAR,
        misalignment=(access.misalignment + access.start) % 16
        if on_device
        else access.misalignment,
        start=0,
        bitorder="",
        virtual=False,
    )
    return type_of(access, source.uniform)


@functools.lru_cache(maxsize=CACHED)
def _for_operand(view: View, shape: Ints, own: Ints) -> View | None:
    """The same view of an operand that broadcasts to `shape`; None if it needs none."""
    if own == shape:
        return view
    lacking = len(shape) - len(own)
    moving = {
        at: at - lacking for at in range(lacking, len(shape)) if own[at - lacking] == shape[at]
    }
    starts = [view.starts[at] if at in moving else 0 for at in range(lacking, len(shape))]
    axes = [
        a._replace(source=moving[a.source]) if a.source in moving else NEW_AXIS for a in view.axes
    ]
    return View(tuple(starts), tuple(axes)) if own else None


@functools.lru_cache(maxsize=CACHED)
def _viewed_rule(rule: Rule, view: View) -> Rule:
    return Rule(rule.op, rule.reads, viewed_type(rule.type, view), rule.weak, rule.order)


def viewed(root: Node, view: View, made: Made | None = None) -> Node:
    """Views that are `made` already are used again, so that a pass computes them once."""
    if made is None:
        if root.rule is None:
            return _viewed_leaf(root, view)
        made = {}
    stack = [(root, view)]
    while stack:
        node, seen = stack[-1]
        if (node, seen) in made:
            stack.pop()
            continue
        if node.rule is None:
            made[stack.pop()] = _viewed_leaf(node, seen)
            continue
        if type(roll := node.rule.op) is Roll:
            view_of_roll, kind = roll.view.then(seen), viewed_type(node.type, seen)
            made[stack.pop()] = viewed_roll(node.operands[0], roll.offsets, view_of_roll, kind)
            continue
        rule, parts = _parts(node, node.rule, seen)
        if waiting := [part for part in parts if part[1] and part not in made]:
            stack += waiting  # type: ignore[arg-type]
            continue
        operands = [made[part] if part[1] else part[0] for part in parts]  # type: ignore[index]
        made[stack.pop()] = (
            Node(rule.type, rule, operands)
            if rule
            else assigned(operands[0], viewed_type(node.type, seen))
        )
    return made[root, view]


def _parts(
    node: Node, rule: Rule, view: View
) -> tuple[Rule | None, list[tuple[Node, View | None]]]:
    """The rule of its view, and the view of each operand. A view within one piece needs no rule."""
    if type(rule.op) is not Pieces:
        shape = node.type.shape
        views = [_for_operand(view, shape, operand.type.shape) for operand in node.operands]
        if rule.op is LOOK_UP:  # only its index is viewed, even if that has no axes either
            views[:-1] = None, None, None
        return _viewed_rule(rule, view), [*zip(node.operands, views)]
    pieces, taken = pieces_under(rule.op, view)
    parts = [
        (node.operands[at], None if part == whole(node.operands[at].type.shape) else part)
        for at, part in taken
    ]
    own = Rule(pieces, [None] * len(parts), viewed_type(node.type, view))
    return own if len(parts) > 1 else None, parts


def reshaped(root: Node, shape: Ints) -> Node | None:
    """Its items in C order, under another shape; None unless every array in it is laid out so."""
    made: dict[Node, Node] = {}
    for node in in_order([root], is_elementwise):
        kind, rule = node.type, node.rule
        if not kind.shape:
            made[node] = node
            continue
        is_in_order = rule or kind.access.strides == dense_strides(kind.shape, kind.dtype.itemsize)
        if (
            kind.shape != root.type.shape
            or not is_in_order
            or (rule and type(rule.op) in (Pieces, Roll))
        ):
            return None
        strides = dense_strides(shape, kind.dtype.itemsize)
        new = type_of(kind.access._replace(shape=shape, strides=strides), kind.uniform)
        if rule:
            operands = [made[operand] for operand in node.operands]
            made[node] = Node(new, Rule(rule.op, rule.reads, new, rule.weak, rule.order), operands)
        elif type(node.data) is Slot:
            made[node] = leaf(new, slot := node.data.then(shape), slot)
        else:
            made[node] = leaf(new, node.data.reshape(shape), (node.key, shape))
    return made[root]


_composed = functools.lru_cache(maxsize=CACHED)(View.then)


def _viewed_leaf(node: Node, view: View) -> Node:
    if node.type.access.virtual:  # it counts as being in C order, so its view needs its own type
        return assigned(node.data._viewed(view)._node, viewed_type(node.type, view))
    if node.base is not None:
        node, view = node.base, _composed(node.view, view)
    data: Slot | Array
    if type(node.data) is Slot:
        data = slot = node.data.then(view)
        key = node.key and slot
    else:
        data, key = view.of(node.data), node.key and (node.key, view)
    return leaf(viewed_type(node.type, view), data, key, source=node.source, base=node, view=view)
