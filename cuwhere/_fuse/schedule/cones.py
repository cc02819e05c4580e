"""Cones: the steps and the arrays from which pending values are computed."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..._graph.node import Node
from ..._graph.slots import Slot
from ..._graph.ufuncs import cost
from ..._plan.costs import STORING


class Cone(NamedTuple):
    steps: set[Node]
    reads: set[int]  # buffers


def cone_of(roots: Sequence[Node], stops: Collection[Node] = ()) -> Cone:
    steps, reads, nodes = set[Node](), set[int](), [*roots]
    for node in nodes:
        if node.rule is None:
            if type(node.key) is Slot:
                reads.add(node.key.register)
        elif node not in steps and node not in stops:
            steps.add(node)
            nodes += node.operands
    return Cone(steps, reads)


def worth_storing(
    now: Sequence[Node], later: Sequence[Node], stored: Collection[Node]
) -> list[Node]:
    """Return the largest parts that both need, and that are too costly to compute for each.

    What is `stored` now is there later anyway.
    """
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
