"""A node's value, its count and its selected items, as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._plan.access import DASK, FOREIGN, SCALAR, Array, Data, Ints
from .._plan.outputs import COUNT, EXTRACT, MARK
from .._plan.shapes import stride_order
from .._plan.tape import Ufunc
from .._run import Call, Marks, deferral, run
from .lowering import Result, lower
from .node import Node, Rule, constant, in_order, is_elementwise, leaf
from .operations import Operand, assigned, new_array_type, result_type
from .views import View, viewed


def stored(node: Node, threads: int | None = None) -> Array:
    """In a new array."""
    return run(*lower([Result(node)]), None, threads)[0]


def counted(node: Node) -> Array:
    """How many items are not zero, in an array of no axes."""
    return run(*lower([Result(node, COUNT)]))[0]


def with_scalars_computed(roots: Sequence[Operand]) -> list[Operand]:
    """Before several calls or tasks, each of which would compute such a part first."""
    made: dict[Operand, Node] = {}
    for node in in_order(root for root in roots if isinstance(root, Node) and root.rule):
        if (rule := node.rule) is None:
            continue
        if not made.keys().isdisjoint(node.operands):
            made[node] = Node(node.type, rule, [made.get(o, o) for o in node.operands])
        if node.type.home is SCALAR and isinstance(rule.op, Ufunc) and rule.op.opaque:
            item = np.asarray(stored(made.get(node, node)))
            made[node] = constant(item, item[()])
    return [made.get(root, root) for root in roots]


def marked(condition: Node) -> Marks | None:
    """None if the kernels do not serve it."""
    if condition.type.home in (DASK, FOREIGN) or not condition.type.shape:
        return None
    call, data = lower([Result(condition, MARK)])
    return None if deferral(call) else Marks(call, data)


class Extraction(NamedTuple):
    """Two calls. Its data is that of the first, and then that of the second."""

    marking: Call
    taking: Call
    trailing: Ints = ()  # axes that the mask leaves whole

    def run(self, data: Data) -> Array:
        count = len(self.marking.signatures)
        items = Marks(self.marking, data[:count]).extract(self.taking, data[count:])
        return items.reshape((-1, *self.trailing)) if self.trailing else items


def extraction(condition: Node, items: Node) -> tuple[Extraction, Data] | None:
    """Return the calls for `items[condition != 0]`, or None if no kernel serves them now."""
    planned = planned_extraction(condition, items)
    return None if planned is None or deferral(planned[0].marking) else planned


def planned_extraction(condition: Node, items: Node) -> tuple[Extraction, Data] | None:
    """Return the calls for `items[condition != 0]`, or None if no kernel takes its items."""
    types = condition.type, items.type
    if any(kind.home in (DASK, FOREIGN) for kind in types):
        return None
    nodes: Sequence[Node] = with_scalars_computed([condition, items])  # type: ignore[assignment]
    condition, items = (
        assigned(node, result_type(types, ("condition", "x"), node.type.dtype)) for node in nodes
    )
    marking, tested = lower([Result(condition, MARK)])
    taking, taken = lower([Result(items, EXTRACT)])
    if taking.structure.reason:
        return None
    return Extraction(marking, taking), [*tested, *taken]


def gathered(condition: Node, items: Node) -> Node | None:
    """The same as a formula over its extracted leaves, so that only the selected items are
    computed. `condition` has the shape of `items`."""
    marks, like, made = marked(condition), items.type.access, dict[Node, Node]()
    for node in in_order([items], is_elementwise) if marks else ():
        assert marks is not None
        access = like._replace(shape=(marks.count,))
        kind = new_array_type(access, node.type.dtype, (0,), node.type.uniform)
        if not node.type.shape and not (node.rule and is_elementwise(node)):
            made[node] = node
        elif node.rule is not None and is_elementwise(node):
            rule = Rule(node.rule.op, node.rule.reads, kind)
            made[node] = Node(kind, rule, [made[operand] for operand in node.operands])
        elif node.type.size == 1:
            made[node] = viewed(node, View((0,) * len(node.type.shape), ()))
        else:
            whole = new_array_type(like, node.type.dtype, stride_order(like), False)
            call, data = lower([Result(assigned(node, whole), EXTRACT)])
            if call.structure.reason:
                return None
            array = marks.extract(call, data)
            made[node] = leaf(kind, array, id(array))
    return made.get(items)
