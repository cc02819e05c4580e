"""A view of a formula is that formula over views of its leaves."""

from __future__ import annotations

import functools

from .._plan.access import CPU, CUDA, DASK, SCALAR, Ints
from .._plan.shapes import as_array
from .node import CACHED, Node, Rule, Type, leaf, type_of
from .operations import assigned
from .slicing import NEW_AXIS, View, whole

__all__ = ["View", "viewed", "viewed_type", "whole"]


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


def viewed(root: Node, view: View) -> Node:
    if root.rule is None:
        return _viewed_leaf(root, view)
    made: dict[tuple[Node, View | None], Node] = {}
    stack = [(root, view)]
    while stack:
        node, seen = stack[-1]
        if node.rule is None:
            made[stack.pop()] = _viewed_leaf(node, seen)
            continue
        parts = [(o, _for_operand(seen, node.type.shape, o.type.shape)) for o in node.operands]
        if waiting := [part for part in parts if part[1] and part not in made]:
            stack += waiting  # type: ignore[arg-type]
            continue
        rule = _viewed_rule(node.rule, seen)
        operands = [made[part] if part[1] else part[0] for part in parts]
        made.setdefault(stack.pop(), Node(rule.type, rule, operands))
    return made[root, view]


_composed = functools.lru_cache(maxsize=CACHED)(View.then)


def _viewed_leaf(node: Node, view: View) -> Node:
    if node.type.access.virtual:  # it counts as being in C order, so its view needs its own type
        return assigned(node.data._viewed(view)._node, viewed_type(node.type, view))
    if node.base is not None:
        node, view = node.base, _composed(node.view, view)
    kind, data, key = (
        viewed_type(node.type, view),
        view.of(node.data),
        node.key and (node.key, view),
    )
    return leaf(kind, data, key, source=node.source, memory=node.memory, base=node, view=view)
