"""A node's value, its count and its selected items, as arrays."""

from __future__ import annotations

from .._plan.access import DASK, FOREIGN, Array
from .._plan.outputs import COUNT, EXTRACT, MARK
from .._run import Marks, deferral, run
from .lowering import Result, lower
from .node import Node
from .operations import assigned, result_type


def stored(node: Node, threads: int | None = None) -> Array:
    """In a new array."""
    return run(*lower([Result(node)]), None, threads)[0]


def counted(node: Node) -> Array:
    """How many items are not zero, in an array of no axes."""
    return run(*lower([Result(node, COUNT)]))[0]


def marked(condition: Node) -> Marks | None:
    """None if the kernels do not serve it."""
    if condition.type.home in (DASK, FOREIGN) or not condition.type.shape:
        return None
    call, data = lower([Result(condition, MARK)])
    return None if deferral(call) else Marks(call, data)


def extracted(condition: Node, items: Node) -> Array | None:
    """`items[condition != 0]` once they are broadcast; None if the kernels do not serve it."""
    types = condition.type, items.type
    if any(kind.home in (DASK, FOREIGN) for kind in types):
        return None
    condition, items = (
        assigned(node, result_type(types, ("condition", "x"), node.type.dtype))
        for node in (condition, items)
    )
    marking, taking = lower([Result(condition, MARK)]), lower([Result(items, EXTRACT)])
    if taking[0].structure.reason or deferral(marking[0]):
        return None
    return Marks(*marking).extract(*taking)
