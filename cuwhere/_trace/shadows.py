"""Shadows: copies of nodes and buffers with a register in place of each array."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from .._graph.node import Node, leaf
from .._graph.views import viewed
from .._plan.access import CONSTANT
from .recording import Register, Registers
from .state import Buffer, Trace, leaf_over

Copies = dict[Node, Node]


def not_copied(roots: Iterable[Node], copies: Copies) -> Iterator[Node]:
    """Each after its operands. The caller is to copy it before asking for the next."""
    stack = [*roots]
    while stack:
        if waiting := [operand for operand in stack[-1].operands if operand not in copies]:
            stack += waiting
        elif (node := stack.pop()) not in copies:
            yield node


def copy_nodes(
    source: Buffer, target: Buffer, copies: Copies, copy_leaf: Callable[[Node], Node]
) -> None:
    """Shadows of real nodes, or the reverse. The two may be one buffer, which changes at once."""
    roots = [source.node, source.leaf, source.mask, *(source.patches or {}).values()]
    for node in not_copied(filter(None, roots), copies):
        operands = [copies[operand] for operand in node.operands]
        copies[node] = Node(node.type, node.rule, operands) if node.rule else copy_leaf(node)
    patches = source.patches and {view: copies[node] for view, node in source.patches.items()}
    own, mask = source.leaf and copies[source.leaf], source.mask and copies[source.mask]
    target.node, target.leaf, target.mask, target.patches = copies[source.node], own, mask, patches
    target.is_shadow = not source.is_shadow


def shadow_of_leaf(node: Node, register: int) -> Node:
    has_memory = node.memory is not None
    return leaf(node.type, None, None, source=Register(register), memory=has_memory, view=node.view)


def make_real(trace: Trace, registers: Registers) -> Copies:
    """Gives the trace's buffers real nodes for their shadows. Returns the shadow of each."""

    def real_leaf(shadow: Node) -> Node:
        array = registers[shadow.source]  # type: ignore[index]
        if shadow.type.home is CONSTANT:
            return leaf(shadow.type, array, None, source=shadow.source)
        own = leaf_over(array, trace.memory_of(array) if shadow.memory else None)
        return viewed(own, shadow.view) if shadow.view else own

    copies = Copies()
    for buffer in trace.live():
        if buffer.is_shadow:
            copy_nodes(buffer, buffer, copies, real_leaf)
    for buffer in trace.buffers_in_memory():
        if buffer.is_shadow:  # it is not pending, and its register may have expired
            buffer.node = buffer.leaf = leaf_over(buffer.array, buffer.memory)
            buffer.is_shadow = False
    return {real: shadow for shadow, real in copies.items()}
