"""Makes a stand-in's operators and methods from their rules."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from .._graph.node import Node
from .._graph.operations import Operand
from .._graph.ufuncs import OPERATORS, applied, raised
from .._plan.access import Array
from . import rules
from .attempt import Rule, attempt
from .quick import quick_ufunc
from .state import Handle, Trace

# Functions and methods that never write to their first argument, so what reads it can wait.
READERS = """max min amax amin nanmax nanmin ptp sum nansum prod mean nanmean std nanstd var
    average any all count_nonzero argmax argmin nonzero flatnonzero argwhere cumsum diff roll dot
    take unique concatenate stack vstack hstack dstack isclose allclose array_equal interp
    searchsorted histogram reshape ravel flatten squeeze copy astype round tolist item tobytes get
    zeros_like""".split()


def _builder(function: Callable[..., Array]) -> Callable[..., Node]:
    ufunc = OPERATORS[function]

    def build(*operands: Operand) -> Node:
        if ufunc is np.power and isinstance(operands[0], Node) and operands[0].type.shape:
            return raised(operands[0], operands[1])
        return applied(ufunc, operands)

    return build


def as_operator(function: Callable[..., Array], step: int = 1) -> Callable[..., Array]:
    """`step` is -1 for the reflected one."""
    ufunc = None if function in (operator.pow, divmod) else OPERATORS.get(function)
    build = _builder(function) if function in OPERATORS else None

    def rule(trace: Trace, *values: object) -> Array:
        if function is divmod:
            return rules.ufunc(trace, np.divmod, *values)
        return rules.elementwise(trace, build, *values)  # type: ignore[arg-type]

    def method(self: Handle, *other: object) -> Array:
        trace, values = self._buffer.trace, (self, *other)[::step]
        if ufunc is not None and (result := quick_ufunc(trace, ufunc, values)) is not None:
            return result
        return attempt(trace, function.__name__, build and rule, function, values)

    return method


def as_operators(name: str) -> tuple[Callable[..., Array], ...]:
    """Plain, reflected and in place."""
    function, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    build = _builder(function) if function in OPERATORS else None

    def rule(trace: Trace, target: Handle, other: object) -> Handle:
        return rules.into(trace, target, True, build, target, other)  # type: ignore[arg-type]

    def method(self: Handle, other: object) -> Array:
        trace = self._buffer.trace
        return attempt(
            trace, in_place.__name__, build and rule, in_place, (self, other), written=[self]
        )

    return as_operator(function), as_operator(function, -1), method


def as_method(name: str, rule: Rule | None = None) -> Callable[..., Array]:
    def function(array: Array, *args: object, **kwargs: object) -> Array:
        return getattr(array, name)(*args, **kwargs)

    def method(self: Handle, *args: object, **kwargs: object) -> Array:
        is_reader = name in READERS or name.startswith("__")
        written = [*args, *kwargs.values()] if is_reader else None
        cause = name.strip("_")
        return attempt(self._buffer.trace, cause, rule, function, (self, *args), kwargs, written)

    return method
