"""The rewritten copy of each function, made at its first call, and the hooks that it calls."""

from __future__ import annotations

import ast
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

from .backoff import Backoff
from .rewrite import Rewriter, rewritten
from .source import NoSource, Unreadable, source_of

F = TypeVar("F", bound=Callable[..., Any])

_CUPYS_FORMULAS = "cupyx.scipy.special", "cupyx.scipy.stats"
_BRANCHES = (ast.IfExp, ast.BoolOp, ast.For, ast.While, ast.comprehension, ast.Match, ast.Try)
_BRANCHES += (ast.TryStar, ast.With)  # type: ignore[assignment]
HOOKS = ModuleType("hooks")  # Python looks a module's attributes up fastest


def hook(function: F) -> F:
    setattr(HOOKS, function.__name__, function)
    return function


def _refuse_launchers(function: FunctionType) -> None:
    """Refuse the parts of CuPy's SciPy that only prepare kernels of their own.

    Inlining those costs up to 30 times the call. A verdict from earlier calls will not do on a
    device, where it could change a result's last bits.
    """
    module = str(function.__globals__.get("__name__"))
    if module.startswith("cupyx.scipy.") and not module.startswith(_CUPYS_FORMULAS):
        raise Unreadable("it launches kernels of its own")


def _is_branch(node: ast.AST) -> bool:
    """Return whether it can leave some code out of one call that returns, and not of another."""
    if isinstance(node, ast.If):
        return bool(node.orelse) or not isinstance(node.body[0], ast.Raise)
    return isinstance(node, _BRANCHES) or (isinstance(node, ast.Compare) and len(node.ops) > 1)


class Reading:
    """What is known of one code object."""

    def __init__(self, function: FunctionType) -> None:
        self.code: CodeType | None = None
        self.why_not, self.has_source, self.backoff = "", True, Backoff()
        self.is_promising = False  # whether its last traced call ran a pass
        self.has_branches = False
        try:
            _refuse_launchers(function)
            source = source_of(function.__code__, function.__globals__)
            has_branches = any(map(_is_branch, ast.walk(source.function)))
            self.code = rewritten(Rewriter(source), HOOKS)
            self.has_branches = has_branches
        except Unreadable as reason:
            self.why_not, self.has_source = str(reason), not isinstance(reason, NoSource)

    def copy_of(self, function: FunctionType, code: CodeType | None = None) -> FunctionType:
        """Return the rewritten function, with the same globals and cells, and today's defaults."""
        code = code or self.code
        assert code
        copy = FunctionType(
            code, function.__globals__, None, function.__defaults__, function.__closure__
        )
        copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
        return copy


_readings: dict[int, Reading] = {}  # by id, as equal code may come from two files


def reading_of(function: FunctionType) -> Reading:
    code = function.__code__
    reading = _readings.get(id(code))
    if reading is None:
        reading = Reading(function)
        weakref.finalize(code, _readings.pop, id(code), None).atexit = False
        _readings[id(code)] = reading
    return reading


def is_rewritten(code: CodeType) -> bool:
    """Return whether it has hooks among its constants, where no other code has a module."""
    return ModuleType in map(type, code.co_consts)
