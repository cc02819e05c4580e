"""An expression as text, and as the flat list that a pickle or a Dask task holds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from .._plan.access import CONSTANT
from .._plan.tape import CAST, Ufunc
from .node import Node, in_order
from .operations import Operand
from .slots import Slot

Entry = tuple[Any, ...]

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


def text(root: Node) -> str:
    """Return an expression as Python would write it."""
    return formula_text(root, {}) if root.rule else f"lazy({_leaf_text(root)[0]})"


def formula_text(root: Node, names: Mapping[Node, str]) -> str:
    """Return a formula as text, in which the nodes that have `names` go by those."""
    written: dict[Node, tuple[str, int]] = {}

    def part(node: Node, least: int = 0) -> str:
        words, precedence = written[node]
        return words if precedence >= least else f"({words})"

    for node in in_order([root], lambda node: node not in names):
        if node in names or node.rule is None:
            written[node] = (names[node], ATOM) if node in names else _leaf_text(node)
            continue
        op, (first, *others), precedence = node.rule.op, node.operands, ATOM
        if op is CAST:
            words = f"{part(first, ATOM)}.astype({node.type.dtype})"
        elif (name := str(op)) in OPERATORS:
            precedence = OPERATORS[name]
            left = part(first, precedence + (precedence in (1, 9)))
            right = [part(other, precedence + 1) for other in others]
            words = f"{left} {SYMBOLS[name]} {right[0]}" if others else SYMBOLS[name] + left
        else:
            name, bracket, result = name.partition("[")
            words = f"{name}({', '.join(map(part, node.operands))}){bracket}{result}"
        if len(words) > LONGEST:
            words = f"{words[: LONGEST // 2]} ... {words[-LONGEST // 2 + 5 :]}"
        written[node] = words, precedence
    return part(root)


def _leaf_text(node: Node) -> tuple[str, int]:
    if type(node.data) is Slot:
        return str(node.data), ATOM
    if node.type.access.virtual:
        return repr(node.data), ATOM
    if node.type.home is not CONSTANT:
        return f"<{node.type.dtype} {node.type.shape}>", ATOM
    words = repr(node.source)
    return words, OPERATORS["negative"] if words.startswith("-") else ATOM


def flattened(roots: Sequence[Operand]) -> tuple[list[Entry], list[int]]:
    """Stored data: the formulas as they were written, and where the roots are among the entries.
    An entry names earlier ones by position.

    ("array", array)    ("constant", item, as it was written)    ("number", Python number)
    ("cast", operands, dtype, order)    ("real" or "imag", operands)
    ("ufunc", operands, dtype, ufunc, result, opaque, the dtype keyword)
    """
    entries: list[Entry] = []
    positions: dict[Hashable, int] = {}

    def add(*entry: object) -> int:
        entries.append(entry)
        return len(entries) - 1

    def position(node: Operand, is_weak: bool = False) -> int:
        if not isinstance(node, Node) or is_weak:
            return add("number", getattr(node, "source", node))
        if node.rule is not None:
            return positions[node]
        if node.key is None:
            return add("constant", node.data, node.source if node.view is None else node.data)
        if node.key not in positions:
            positions[node.key] = add("array", node.data)
        return positions[node.key]

    for node in in_order(root for root in roots if isinstance(root, Node)):
        if (rule := node.rule) is not None:
            operands = [position(o, at in rule.weak) for at, o in enumerate(node.operands)]
            if isinstance(rule.op, Ufunc):
                positions[node] = add("ufunc", operands, node.type.dtype, *rule.op)
            elif rule.op is CAST:
                positions[node] = add("cast", operands, node.type.dtype, rule.order)
            else:
                positions[node] = add(rule.op.value, operands)
    return entries, [*map(position, roots)]


def replayed(entries: Sequence[Entry], start: Callable[..., Any]) -> list[Any]:
    """Each entry's value, by the same Python on what `start` makes of each array or constant.
    So it is typed by the arrays that it meets now."""
    values: list[Any] = []
    for kind, first, *rest in entries:
        if kind in ("array", "constant", "number"):
            values.append(first if kind == "number" else start(first, *rest))
            continue
        operands = [values[at] for at in first]
        if kind == "cast":
            dtype, order = rest
            values.append(operands[0].astype(dtype, order="K" if order == "promote" else order))
        elif kind == "ufunc":
            function, result, _, dtype = Ufunc(*rest[1:])
            results = function(*operands) if dtype is None else function(*operands, dtype=dtype)
            values.append(results[result] if function.nout > 1 else results)
        else:
            values.append(getattr(operands[0], kind))
    return values
