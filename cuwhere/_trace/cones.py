"""What pending values are computed from."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from .._graph.node import Node
from .._graph.ufuncs import cost
from .._plan.access import Array
from .._plan.overlap import bounds_meet
from .state import Memory

STORING = 8  # costs as much as this many additions


class Cone(NamedTuple):
    steps: set[Node]
    reads: set[Memory]


def cone_of(roots: Sequence[Node], stops: Collection[Node] = ()) -> Cone:
    steps, reads, nodes = set[Node](), set[Any](), [*roots]
    for node in nodes:
        if node.rule is None:
            reads.add(node.memory)
        elif node not in steps and node not in stops:
            steps.add(node)
            nodes += node.operands
    reads.discard(None)
    return Cone(steps, reads)


def meeting(memories: Iterable[Memory], arrays: Sequence[Array]) -> set[Memory]:
    """Those that a write to one of the arrays may change."""
    return {m for m in memories for a in arrays if m.array is a or bounds_meet(m.array, a)}


def worth_storing(
    now: Sequence[Node], later: Sequence[Node], stored: Collection[Node]
) -> list[Node]:
    """The largest parts that both need, and that are too costly to compute for each. What is
    `stored` now is there later anyway."""
    needed_later, found = cone_of(later, stored).steps, []
    nodes, seen = [*now], set[Node]()
    for node in nodes:
        if node.rule is None or node in seen:
            continue
        seen.add(node)
        if node not in needed_later:
            nodes += node.operands
        elif not node.type.uniform and cost(node, 2 * STORING) > 2 * STORING:
            found.append(node)
    return found
