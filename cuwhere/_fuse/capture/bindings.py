"""Which variables a function's statements assign, and so which old values they may drop."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator

_SCOPES = (ast.FunctionDef, ast.Lambda)
_NAMING = (ast.FunctionDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)


def assigned_names(node: ast.AST) -> Iterator[str]:
    """Yield the variables that a statement assigns or deletes, but not those of its blocks."""
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, _NAMING) and node.name:
        yield node.name
    for part in () if isinstance(node, _SCOPES) else ast.iter_child_nodes(node):
        is_comprehensions = isinstance(node, ast.comprehension) and part is node.target
        if not (isinstance(part, ast.stmt) or is_comprehensions):
            yield from assigned_names(part)


def rebound_names(function: ast.FunctionDef) -> set[str]:
    """Return the variables that may be assigned more than once in a call."""
    counts = Counter(part.arg for part in ast.walk(function.args) if isinstance(part, ast.arg))
    nodes: list[tuple[ast.AST, bool]] = [(statement, False) for statement in function.body]
    for node, repeats in nodes:
        if isinstance(node, ast.stmt):
            counts.update([*assigned_names(node)] * (1 + repeats))
        repeats |= isinstance(node, ast.For | ast.While)
        nodes += [(part, repeats) for part in ast.iter_child_nodes(node)]
    return {name for name, count in counts.items() if count > 1}


def only_clears(statement: ast.stmt) -> bool:
    """Return whether it is such as `del a` or `a = None`."""
    is_reset = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant)
    return is_reset or isinstance(statement, ast.Delete)
