"""Finds a function's syntax tree. Source counts only if it compiles to the function's own code."""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import inspect
import linecache
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from ..._adapters.warning_filters import ignored_in

Function = ast.FunctionDef | ast.Lambda
ALIAS = "cuwhere function"  # no name in the function can mean this one
AGAIN = "<source that cuwhere compiles again>"  # its warnings were given at its import


class Unreadable(Exception):
    """The function is not inlined. The message says why."""


class NoSource(Unreadable):
    pass


class Source(NamedTuple):
    code: CodeType
    function: Function
    owner: str | None  # the innermost class around it, whose name goes into private names
    imported: Sequence[str]  # Python compiles a method call on these names in another way

    def compiled(self, function: Function) -> CodeType:
        """Compile another body, with the same parameters, free variables and names."""
        code = self.code
        scope = ast.parse(f"def outer({', '.join(code.co_freevars)}): pass").body[0]
        scope.body = [_bare(function)]  # type: ignore[attr-defined]
        if self.owner:
            inner, scope = scope, ast.parse(f"class {self.owner}: pass").body[0]
            scope.body = [inner]  # type: ignore[attr-defined]
        module = ast.parse("\n".join(f"import {name}" for name in self.imported))
        module.body.append(scope)
        flags = code.co_flags & __future__.annotations.compiler_flag
        with ignored_in(AGAIN):
            made = compile(module, AGAIN, "exec", flags, dont_inherit=True)
        for _ in range(3 if self.owner else 2):
            made = next(inner for inner in made.co_consts if isinstance(inner, CodeType))
        made = _renamed(made, made.co_qualname, code)
        # Its own flags also tell where it was defined, which changes nothing that it does.
        return made.replace(co_name=code.co_name, co_flags=code.co_flags)


def source_of(code: CodeType, namespace: dict[str, Any]) -> Source:
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Unreadable("it is a generator or a coroutine")
    for _ in ("as cached", "from the file"):
        lines = linecache.getlines(code.co_filename, namespace)
        for source in chain(_from_own_lines(code, lines, namespace), _from_file(code, lines)):
            if _is_source(source):
                return source
        linecache.checkcache(code.co_filename)
    raise NoSource("its source is not the code that runs" if lines else "it has no source")


def _from_own_lines(
    code: CodeType, lines: Sequence[str], namespace: dict[str, Any]
) -> Iterator[Source]:
    """Yield guesses that need no look at the rest of the file, which may be very long."""
    first = code.co_firstlineno
    own = "".join(lines[first - 1 : _last_line(code, lines)])
    before = "\n" * (first - 2) + "if 1:\n" if own[:1].isspace() else "\n" * (first - 1)
    classes = re.findall(r"(\w+)\.(?!<locals>)", code.co_qualname)
    defined = sorted(filter(str.isidentifier, _names_in(code) & namespace.keys()))
    modules = [name for name in defined if type(namespace[name]) is ModuleType]
    for function, _ in _parsed(before + own).functions.get(first, ()):
        for imported in (modules, defined, []):
            yield Source(code, function, classes[-1] if classes else None, imported)


def _last_line(code: CodeType, lines: Sequence[str]) -> int:
    """Return the number of the line on which its block seems to end."""

    def indentation(line: str) -> int:
        return len(line) - len(line.lstrip())

    first = code.co_firstlineno
    last = max([first, *(end or 0 for _, end, _, _ in code.co_positions())])
    for line in lines[last:]:
        if line.lstrip()[:1] not in "#)]}" and indentation(line) <= indentation(lines[first - 1]):
            break
        last += 1
    return last


def _from_file(code: CodeType, lines: Sequence[str]) -> Iterator[Source]:
    file = _parsed_file("".join(lines))
    for function, owner in file.functions.get(code.co_firstlineno, ()):
        used = [name for name in file.imported if name in _names_in(code)]
        # A notebook compiles each statement alone, and so knows of no import.
        for imported in (used, []) if used else (used,):
            yield Source(code, function, owner, imported)


def _is_source(source: Source) -> bool:
    try:
        return source.compiled(source.function) == source.code
    except (SyntaxError, ValueError):  # its `nonlocal` names or its parameters are other ones
        return False


def _bare(function: Function) -> ast.stmt:
    """Return it without decorators, defaults and annotations, which belong to the outer scope."""
    bare, arguments = copy.copy(function), copy.copy(function.args)
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    for field in ("posonlyargs", "args", "kwonlyargs"):
        setattr(arguments, field, [*map(_unannotated, getattr(arguments, field))])
    arguments.vararg = arguments.vararg and _unannotated(arguments.vararg)
    arguments.kwarg = arguments.kwarg and _unannotated(arguments.kwarg)
    bare.args = arguments
    if isinstance(bare, ast.Lambda):
        return ast.copy_location(ast.Expr(bare), bare)
    # The first decorator gives the code its first line.
    bare.decorator_list = [ast.copy_location(ast.Constant(0), d) for d in bare.decorator_list[:1]]
    bare.name, bare.returns = ALIAS, None
    vars(bare)["type_params"] = []
    return bare


def _unannotated(parameter: ast.arg) -> ast.arg:
    return ast.copy_location(ast.arg(parameter.arg), parameter)


def _renamed(code: CodeType, old: str, like: CodeType) -> CodeType:
    """Return the code with the file of `like`, and its qualified name in place of the `old` one."""
    name = code.co_qualname.replace(old, like.co_qualname, 1)

    def renamed(constant: object) -> object:
        if isinstance(constant, CodeType):
            return _renamed(constant, old, like)
        is_own_name = type(constant) is str and constant == code.co_qualname  # as a class holds it
        return name if is_own_name else constant

    constants = tuple(map(renamed, code.co_consts))
    return code.replace(co_qualname=name, co_filename=like.co_filename, co_consts=constants)


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(c) for c in code.co_consts if isinstance(c, CodeType))
    return {*code.co_names, *code.co_varnames, *code.co_cellvars, *code.co_freevars}.union(*inner)


class _File(NamedTuple):
    functions: dict[int, list[tuple[Function, str | None]]]  # by first line, with their classes
    imported: set[str]


def _parsed(text: str) -> _File:
    file = _File(defaultdict(list), set())
    try:
        with ignored_in(AGAIN):
            tree = ast.parse(text, AGAIN)
    except SyntaxError:  # the file is being edited, or the lines are part of a statement
        return file
    for node, owner, is_global in _walk(tree):
        if isinstance(node, Function):
            first = (*getattr(node, "decorator_list", ()), node)[0]
            file.functions[first.lineno].append((node, owner))
        elif isinstance(node, ast.alias) and is_global and node.name != "*":
            file.imported.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and is_global and node.id == "super":
            file.imported.add(node.id)  # which, like an import of it, undoes an optimization
    return file


_parsed_file = functools.lru_cache(maxsize=16)(_parsed)


def _walk(tree: ast.AST) -> Iterator[tuple[ast.AST, str | None, bool]]:
    """Yield each node, its class, and whether it is outside every class and function."""
    nodes: list[tuple[ast.AST, str | None, bool]] = [(tree, None, True)]
    for node, owner, is_global in nodes:
        yield node, owner, is_global
        owner = node.name if isinstance(node, ast.ClassDef) else owner
        is_global &= not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        nodes += [(child, owner, is_global) for child in ast.iter_child_nodes(node)]
