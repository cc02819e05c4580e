"""An expression as text, and as the flat list that a pickle holds."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._plan.access import SCALAR
from .._plan.tape import PROMOTE, Op, Ufunc
from .lazy import Lazy
from .lowering import in_order
from .node import Leaf, Node, constant, identity, is_constant, leaf

# Each operator's symbol and its precedence in Python.
OPERATORS = {
    **dict.fromkeys(["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"], 1),
    **{"bitwise_or": 2, "bitwise_xor": 3, "bitwise_and": 4, "left_shift": 5, "right_shift": 5},
    **{"add": 6, "subtract": 6, "multiply": 7, "divide": 7, "floor_divide": 7, "remainder": 7},
    **{"negative": 8, "positive": 8, "invert": 8, "power": 9},
}
SYMBOLS = dict(zip(OPERATORS, "< <= > >= == != | ^ & << >> + - * / // % - + ~ **".split()))
ATOM = 10
LONGEST = 400  # characters: shared nodes could double the text at every level


def text(root: Node | Leaf) -> str:
    written: dict[int, tuple[str, int]] = {}

    def part(node: Node | Leaf, least: int = 0) -> str:
        if isinstance(node, Node) and node.op is PROMOTE:
            return part(node.operands[0], least)
        words, precedence = written[id(node)] if isinstance(node, Node) else _leaf_text(node)
        return words if precedence >= least else f"({words})"

    for node in in_order(root, set()) if isinstance(root, Node) else ():
        op, (first, *others), precedence = node.op, node.operands, ATOM
        if op is PROMOTE:
            continue
        if isinstance(op, Op):
            words = f"{part(first, ATOM)}.astype({node.dtype})"
        elif (name := op.function.__name__) in OPERATORS:
            precedence = OPERATORS[name]
            left = part(first, precedence + (precedence in (1, 9)))
            right = [part(other, precedence + 1) for other in others]
            words = f"{left} {SYMBOLS[name]} {right[0]}" if others else SYMBOLS[name] + left
        else:
            result = f"[{op.result}]" * (op.function.nout > 1)
            words = f"{name}({', '.join(map(part, node.operands))}){result}"
        if len(words) > LONGEST:
            words = f"{words[: LONGEST // 2]} ... {words[-LONGEST // 2 + 5 :]}"
        written[id(node)] = words, precedence
    return part(root) if isinstance(root, Node) else f"lazy({part(root)})"


def _leaf_text(node: Leaf) -> tuple[str, int]:
    if isinstance(node.data, Lazy):
        return repr(node.data), ATOM
    if node.home is not SCALAR:
        return f"<{node.dtype} {node.shape}>", ATOM
    words = repr(node.source)
    return words, OPERATORS["negative"] if words.startswith("-") else ATOM


def flattened(root: Node | Leaf) -> list[tuple[Any, ...]]:
    """Stored data: an entry for each leaf and node, each naming earlier ones by position.

    ("array", array)    ("constant", item, as it was written)
    ("cast", operands, dtype, kind)    ("ufunc", operands, dtype, ufunc, result, opaque)
    """
    entries: list[tuple[Any, ...]] = []
    positions: dict[Any, int] = {}

    def position(node: Node | Leaf) -> int:
        if isinstance(node, Node):
            return positions[id(node)]
        key = identity(node.data, node.source), node.signature
        if key not in positions:
            positions[key] = len(entries)
            fixed = is_constant(node)
            entries.append(("constant", node.data, node.source) if fixed else ("array", node.data))
        return positions[key]

    for node in in_order(root, set()) if isinstance(root, Node) else ():
        head = [*map(position, node.operands)], node.dtype
        positions[id(node)] = len(entries)
        entries.append(
            ("cast", *head, node.op.value)
            if isinstance(node.op, Op)
            else ("ufunc", *head, *node.op)
        )
    position(root)
    return entries


def rebuilt(entries: list[tuple[Any, ...]]) -> Node | Leaf:
    nodes: list[Node | Leaf] = []
    for kind, first, *rest in entries:
        if kind == "array":
            nodes.append(first._node if isinstance(first, Lazy) else leaf(first))
        elif kind == "constant":
            nodes.append(constant(np.asarray(first), *rest))
        else:
            dtype, *op = rest
            operands = [nodes[at] for at in first]
            nodes.append(Node(Op(*op) if kind == "cast" else Ufunc(*op), operands, dtype))
    return nodes[-1]
