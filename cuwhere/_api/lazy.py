"""`lazy`, and the NumPy functions that need not compute an expression."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, overload

import numpy as np

from .._adapters.operations import routes
from .._adapters.routing import is_instance
from .._graph.expression import Expression, unwritten
from .._graph.lazy import Lazy
from .._graph.node import Node
from .._graph.operands import node_of, operand_of, unlabelled
from .._graph.ufuncs import clipped, is_among
from .._plan.access import CONSTANT, CPU, FOREIGN, SCALAR


@overload
def lazy(array: object, /) -> Expression: ...
@overload
def lazy(array: object, other: object, /, *more: object) -> tuple[Expression, ...]: ...
def lazy(*arrays: object) -> Expression | tuple[Expression, ...]:
    """Each array as an `Expression`, on which operators and ufuncs compute nothing."""
    if not arrays:
        raise TypeError("lazy takes at least one array")
    expressions = []
    for array in arrays:
        node = node_of(array if type(array) is np.ndarray else _values_of(array))
        if node.type.home is FOREIGN:
            raise TypeError(f"lazy cannot take {type(array).__name__}, which has its own np.where")
        expressions.append(Expression(node))
    return expressions[0] if len(arrays) == 1 else tuple(expressions)


def _values_of(array: Any) -> object:
    if is_instance(array, "numpy.ma", "MaskedArray") and np.count_nonzero(np.ma.getmask(array)):
        raise TypeError(
            "lazy cannot take an array with masked items; "
            "pass its .filled(value), or its .data to compute on the hidden values"
        )
    return unlabelled(array)


@routes(np.clip)
def _np_clip(a: object, *limits: object, **named: object) -> object:
    given = [a, *limits, *named.values()]
    builds = any(isinstance(value, Expression) for value in given)
    if not (builds and len(limits) <= 2 and named.keys() <= {"a_min", "a_max", "min", "max"}):
        return NotImplemented
    array, *bounds = operands = [None if value is None else operand_of(value) for value in given]
    if any(operand is None and value is not None for operand, value in zip(operands, given)):
        return NotImplemented
    array = array if isinstance(array, Node) else node_of(a)
    keywords = dict(zip(named, bounds[len(limits) :]))
    return Expression(clipped(array, *bounds[: len(limits)], **keywords))


@routes(np.isin)
def _np_isin(
    element: object,
    test_elements: object,
    assume_unique: bool = False,
    invert: bool = False,
    **others: object,
) -> object:
    if others or not isinstance(element, Expression) or isinstance(test_elements, Lazy):
        return NotImplemented
    values = node_of(test_elements)
    on_host = values.type.home in (CPU, SCALAR, CONSTANT)
    node = is_among(element._node, values.data, invert) if on_host else None
    return NotImplemented if node is None else Expression(node)


def _shaped_as(value: object) -> object:
    """One item, broadcast."""
    if not isinstance(value, Expression):
        return value
    if value.size != value.size:  # Dask's unknown extents, and there it is lazy anyway
        return value.materialize()
    return np.broadcast_to(np.empty((), value.dtype), value.shape)


def _laid_out_as(value: object) -> object:
    return unwritten(value._node) if isinstance(value, Expression) else value


def _without_values(
    function: Callable[..., object], replace: Callable[[object], object], count: int | None
) -> None:
    """Route a function that does not read the items of its first `count` arguments."""

    def route(*args: object, **kwargs: object) -> object:
        if not any(isinstance(value, Expression) for value in args[:count]):
            return NotImplemented
        return function(*map(replace, args[:count]), *args[count or len(args) :], **kwargs)

    routes(function)(route)


for _function in (np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.result_type):
    _without_values(_function, _shaped_as, None)
for _maker in (np.empty_like, np.zeros_like, np.ones_like, np.full_like):
    _without_values(_maker, _laid_out_as, 1)


def _np_test(name: str, a: object, *args: object, **kwargs: object) -> object:
    is_whole = isinstance(a, Expression) and not (args or kwargs)
    return getattr(a, name)() if is_whole else NotImplemented


for _function in (np.any, np.all):
    routes(_function)(functools.partial(_np_test, _function.__name__))
