"""From operands to the plain records that the executor takes."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from .._plan.access import HOME, SCALARS, Signature
from .._plan.tape import Sink, Statement, Step
from .lazy import Lazy
from .node import Leaf, Node, identity
from .operands import describe, describe_strongly

Lowered = tuple[Statement, list[Any], tuple[Signature, ...]]


def in_order(root: Node, seen: set[int]) -> Iterator[Node]:
    """Each node that is not yet in `seen`, after its operands. A chain may be thousands deep."""
    stack = [root]
    while stack:
        node = stack[-1]
        waiting = [o for o in node.operands if type(o) is Node and id(o) not in seen]
        if waiting:
            stack += reversed(waiting)  # type: ignore[arg-type]
        elif id(stack.pop()) not in seen:
            seen.add(id(node))
            yield node


@functools.lru_cache(maxsize=64)
def _of_leaves(sink: Sink, count: int) -> Statement:
    return Statement((), sink, tuple(~at for at in range(count)))


def lower(sink: Sink, operands: Sequence[Any]) -> Lowered:
    """Equal nodes become one step, and an array that is used twice one leaf. Scalars stay apart,
    so that the tape never depends on their values."""
    data: list[Any] = []
    signatures: list[Signature] = []
    # Only a choice converts Python numbers, once it knows its dtype.
    read = describe if sink in (Sink.WHERE, Sink.SELECT) else describe_strongly
    if not any([isinstance(operand, Lazy) for operand in operands]):
        for operand in operands:
            item, fields = read(operand)
            data.append(item)
            signatures.append(fields)
        return _of_leaves(sink, len(data)), data, tuple(signatures)

    leaves: dict[Any, int] = {}
    steps: dict[tuple[Any, ...], int] = {}
    numbers: dict[int, int] = {}
    seen: set[int] = set()

    def number_leaf(item: Any, fields: Signature, source: Any) -> int:
        key = (identity(item, source), fields) if fields[HOME] not in SCALARS else len(data)
        if key not in leaves:
            leaves[key] = ~len(data)
            data.append(item)
            signatures.append(fields)
        return leaves[key]

    def number(node: Node | Leaf) -> int:
        if isinstance(node, Leaf):
            return number_leaf(node.data, node.signature, node.source)
        return numbers[id(node)]

    roots, spellings, kept = [], [], []
    for operand in operands:
        if not isinstance(operand, Lazy):
            roots.append(number_leaf(*read(operand), operand))
            continue
        root = operand._node
        kept.append(root)  # its id must stay its own
        for node in in_order(root, seen) if isinstance(root, Node) else ():
            step = node.op, tuple([number(o) for o in node.operands]), node.dtype, node.spelling
            numbers[id(node)] = steps.setdefault(step, len(steps))
        roots.append(number(root))
        spellings.append(root.spelling)
    tape = tuple([Step(*step[:3]) for step in steps])
    return Statement(tape, sink, tuple(roots), tuple(spellings)), data, tuple(signatures)
