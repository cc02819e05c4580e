"""The noting copy of a function, in which each name from outside goes through a hook too."""

from __future__ import annotations

import ast
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from ..capture.bindings import assigned_names
from ..capture.readings import Reading
from ..capture.rewrite import Rewriter, rewritten
from ..capture.source import Function, Source, source_of
from ..capture.syntax import hook_call, no_parameters
from .hooks import NOTING
from .notes import Notes
from .state import read_function

_OF_BAD_ARGUMENTS = {"AttributeError", "IndexError", "KeyError", "TypeError", "ValueError"}
_copies = weakref.WeakKeyDictionary[Reading, CodeType]()


def copy_for_notes(notes: Notes, reading: Reading, function: FunctionType) -> FunctionType:
    if reading not in _copies:
        source = source_of(function.__code__, function.__globals__)
        _copies[reading] = rewritten(_Noting(source), NOTING)
    if function not in notes.own_functions:
        read_function(notes, function)
    return reading.copy_of(function, _copies[reading])


class _Noting(Rewriter):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._own = {*source.code.co_varnames, *source.code.co_cellvars}
        self._own -= {*map(self._mangled, _only_in_comprehensions(source.function))}

    def _Name(self, node: ast.Name) -> ast.expr:
        name = self._mangled(node.id)
        if name in self._own:
            return node
        if name in self._free:
            return hook_call(node, "free_name", node, _sharing_cell(node.id))
        return hook_call(node, "global_name", node, name)

    def _for_name(self, name: str, value: ast.expr, place: ast.AST) -> ast.expr:
        value = super()._for_name(name, value, place)
        if name not in self._outer or self._mangled(name) in self._own:
            return value
        cell = _sharing_cell(name) if self._mangled(name) in self._free else None
        return hook_call(place, "stored_name", value, self._mangled(name), cell)

    def _looping(self, node: Any) -> ast.expr:
        """Rewrite a comprehension.

        Its variables hide others of their names, but in its first iterable.
        """
        names = {self._mangled(name) for loop in node.generators for name in _targets_of(loop)}
        first, own = self.visit(node.generators[0]), self._own
        self._own = own | names
        new: Any = super()._looping(node)
        self._own = own
        new.generators[0].iter = first.iter
        return new

    def block(self, statements: Any) -> list[ast.stmt]:
        block: list[ast.stmt] = []
        for statement in statements:
            block += *self._refusal(statement), *super().block([statement])
        return block

    def _AugAssign(self, node: ast.AugAssign) -> Iterator[ast.stmt]:
        usual = [*super()._AugAssign(node)]
        match node:
            case ast.AugAssign(
                ast.Attribute(ast.Name() as owner, name), ast.Add(), ast.Constant(int(step))
            ):
                counted = hook_call(node, "counted", self.visit(owner), self._mangled(name), step)
                usual = [ast.If(counted, [ast.Pass()], usual)]
        yield from usual

    def visit(self, node: Any) -> Any:
        new = super().visit(node)
        if isinstance(node, ast.ExceptHandler):  # nothing has noted what raised
            new.body.insert(0, _refusing(node, "it catches an exception"))
        return new

    def _refusal(self, statement: ast.stmt) -> Iterator[ast.stmt]:
        """Yield a call that ends the notes, before what has no hook of its own to do that."""
        why = None
        if isinstance(statement, ast.Try | ast.TryStar):
            why = "its try could catch an interrupt" if _may_catch_interrupt(statement) else None
        elif isinstance(statement, ast.Delete | ast.FunctionDef):
            names = {getattr(part, "id", getattr(part, "name", "")) for part in ast.walk(statement)}
            why = "it deletes or defines a global" if names & self._outer else None
        if why:
            yield _refusing(statement, why)


def _targets_of(loop: ast.comprehension) -> set[str]:
    return {part.id for part in ast.walk(loop.target) if isinstance(part, ast.Name)}


def _only_in_comprehensions(function: Function) -> set[str]:
    """Return the names that only comprehensions bind. Python 3.12 lists them with the others."""
    bound = {part.arg for part in ast.iter_child_nodes(function.args) if isinstance(part, ast.arg)}
    targets, declared = set[str](), set[str]()
    nodes: list[ast.AST] = [function.body] if isinstance(function, ast.Lambda) else [*function.body]
    for node in nodes:
        if isinstance(node, ast.comprehension):
            targets |= _targets_of(node)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            declared.update(node.names)
        elif isinstance(node, ast.stmt | ast.NamedExpr):
            bound.update(assigned_names(node))
        if not isinstance(node, Function):
            nodes += ast.iter_child_nodes(node)
    return targets - (bound - declared)


def _refusing(place: ast.AST, why: str) -> ast.stmt:
    return ast.copy_location(ast.Expr(hook_call(place, "refuse", why)), place)


def _may_catch_interrupt(statement: ast.Try | ast.TryStar) -> bool:
    """Return whether it may have code to run on Ctrl-C or `MemoryError`, which no entry has."""
    caught = [getattr(handler.type, "elts", [handler.type]) for handler in statement.handlers]
    names = {getattr(kind, "id", None) for kinds in caught for kind in kinds}
    return bool(statement.finalbody) or not names <= _OF_BAD_ARGUMENTS


def _sharing_cell(name: str) -> ast.Lambda:
    return ast.Lambda(no_parameters(), ast.Name(name, ast.Load()))
