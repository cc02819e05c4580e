"""The nodes that the rewriter builds, and its questions about the nodes that it is given."""

from __future__ import annotations

import ast
import copy
from typing import Any, NamedTuple, TypeVar

N = TypeVar("N", bound=ast.AST)
Pattern = tuple["Pattern | None", ...]  # of a target that unpacks; None for each plain target
Origin = int  # of an operand, by its syntax
NAME, CALL, OTHER = range(3)

# Constants that objects replace once it is compiled.
HOOKS, UNBOUND = "\0hooks", "\0unbound"


def placed(place: ast.AST, node: N) -> N:
    """Give the node a position, which its parts that have none take in the end."""
    return ast.copy_location(node, place)


def hook_call(place: ast.AST, name: str, *arguments: object) -> ast.Call:
    nodes = [a if isinstance(a, ast.expr) else ast.Constant(a) for a in arguments]  # type: ignore[arg-type]
    method = placed(place, ast.Attribute(ast.Constant(HOOKS), name, ast.Load()))
    # Python gives a method call the line where its name ends.
    method.end_lineno, method.end_col_offset = method.lineno, method.col_offset
    return placed(place, ast.Call(method, nodes, []))


def making(prepared: ast.Call) -> ast.Call:
    """Return the call of what a hook has prepared."""
    return placed(prepared, ast.Call(prepared, [], []))


def changed(node: N, **fields: object) -> N:
    new = copy.copy(node)
    vars(new).update(fields)
    return new


def loading(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _temporary(place: ast.AST, number: int, context: ast.expr_context) -> ast.expr:
    return placed(
        place, ast.Subscript(hook_call(place, "temporaries"), ast.Constant(number), context)
    )


class Temporary(NamedTuple):
    """A value of the rewritten code's own, which is no variable of the frame."""

    place: ast.AST
    number: int

    @property
    def target(self) -> ast.expr:
        return _temporary(*self, ast.Store())

    @property
    def value(self) -> ast.expr:
        return _temporary(*self, ast.Load())

    def assigned(self, value: ast.expr) -> ast.stmt:
        return ast.Assign([self.target], value)

    def forgotten(self) -> ast.stmt:
        """Return a statement that deletes it, since a value that stays alive is computed."""
        return ast.Delete([_temporary(*self, ast.Del())])


def no_parameters() -> ast.arguments:
    return ast.arguments([], [], None, [], [], None, [])


def line_of_name(node: ast.expr, named: ast.expr) -> ast.expr:
    """Return the node at its attribute's line, where Python reports it and a call of it."""
    if not isinstance(named, ast.Attribute) or named.end_lineno == node.lineno:
        return node
    start = max((named.end_col_offset or 0) - len(named.attr), 0)
    return changed(node, lineno=named.end_lineno, col_offset=start)


def pattern_of(target: ast.expr) -> Pattern | None:
    if not isinstance(target, ast.Tuple | ast.List):
        return None
    parts = tuple(map(pattern_of, target.elts))
    return () if all(part is None for part in parts) else parts


def origin_of(operand: ast.expr) -> Origin:
    if isinstance(operand, ast.Name | ast.Constant | ast.NamedExpr):
        return NAME
    return CALL if isinstance(operand, ast.Call) else OTHER


def unpacks(target: ast.expr) -> bool:
    return isinstance(target, ast.Tuple | ast.List)


def method_name(node: ast.expr) -> str | None:
    is_method = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
    return node.func.attr if is_method else None  # type: ignore[attr-defined]


def chooses_text(node: Any) -> bool:
    """Return whether it looks like `np.where` or `np.select`, with a string as a branch."""
    if method_name(node) not in ("where", "select"):
        return False
    branches = *node.args[1:], *(keyword.value for keyword in node.keywords)
    return any(
        (isinstance(branch, ast.Constant) and type(branch.value) is str) or chooses_text(branch)
        for branch in branches
    )
