"""The table of deferred NumPy functions, and the elementwise ones among them.

Each takes the trace, and then its own arguments.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from .._graph.node import Node, Type, constant
from .._graph.operations import Operand, assigned, cast, chosen
from .._graph.ufuncs import applied, clipped, is_among
from .._plan.access import Array
from .buffers import extract
from .gather import Declined, is_number_object, is_own
from .rules import elementwise, into
from .state import Handle, Trace, type_behind

Rule = Callable[..., Array]
RULES: dict[Callable[..., Array], Rule] = {}


def defers(*functions: Callable[..., Array]) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


def shaped_type(trace: Trace, value: Array, cause: str) -> Type:
    """The type of a stand-in that has a shape."""
    if not is_own(trace, value):
        raise Declined("its array is plain memory")
    if value._buffer.mask is not None:
        extract(value._buffer, cause)
    return type_behind(value)


@defers(np.where)
def where(trace: Trace, condition: object, x: object, y: object, /, **keywords: Array) -> Handle:
    """The keywords are those of the ufunc behind `cupy.where`."""
    return choose(trace, (condition, x, y), False, **keywords)


@defers(np.select)
def select(trace: Trace, condlist: Array, choicelist: Array, default: object = 0) -> Handle:
    are_lists = type(condlist) in (list, tuple) and type(choicelist) in (list, tuple)
    if not are_lists or len(condlist) != len(choicelist) or not condlist:
        raise Declined("its conditions and choices are not two lists of one length")
    return choose(trace, (*condlist, *choicelist, default), True)


def choose(
    trace: Trace,
    values: Sequence[object],
    is_select: bool,
    out: Array = None,
    dtype: Array = None,
    order: str = "K",
) -> Handle:
    """With the keywords of `cuwhere.where`."""
    dtype = None if dtype is None else np.dtype(dtype)
    if out is not None:
        if not is_own(trace, out) or (dtype is not None and dtype != out.dtype):
            raise Declined("it writes to plain memory, or to another dtype")
        dtype = out.dtype
    if dtype is not None and not {list, tuple}.isdisjoint(map(type, values)):
        raise Declined("a list takes the dtype that is asked for")

    def build(*operands: Operand) -> Node:
        return chosen(operands, is_select, dtype, order)

    return (
        elementwise(trace, build, *values)
        if out is None
        else into(trace, out, True, build, *values)
    )


@defers(np.clip)
def clip(trace: Trace, a: object, *limits: object, out: Array = None, **named: object) -> Handle:
    if len(limits) > 2 or not named.keys() <= {"a_min", "a_max", "min", "max"}:
        raise Declined("it has other arguments than its limits")
    given = [*limits, *named.values()]

    def build(array: Operand, *operands: Operand) -> Node:
        if not isinstance(array, Node):
            raise Declined("it clips a scalar")
        present = iter(operands)
        bounds = [None if limit is None else next(present) for limit in given]
        return clipped(array, *bounds[: len(limits)], **dict(zip(named, bounds[len(limits) :])))

    values = a, *(limit for limit in given if limit is not None)
    return (
        elementwise(trace, build, *values)
        if out is None
        else into(trace, out, True, build, *values)
    )


@defers(np.isin)
def isin(
    trace: Trace,
    element: object,
    test_elements: Array,
    assume_unique: bool = False,
    invert: bool = False,
) -> Handle:
    if assume_unique or not isinstance(
        test_elements, list | tuple | range | np.ndarray | int | float
    ):
        raise Declined("its values are not a plain list")

    def build(node: Node) -> Node:
        if (result := is_among(node, np.asarray(test_elements), bool(invert))) is None:
            raise Declined("it has too many values")
        return result

    return elementwise(trace, build, element)


@defers(np.nan_to_num)
def nan_to_num(
    trace: Trace,
    x: Array,
    copy: bool = True,
    nan: Array = 0.0,
    posinf: Array = None,
    neginf: Array = None,
) -> Handle:
    dtype = x.dtype
    if dtype.kind != "f" or not isinstance(x, Handle) or not isinstance(copy, bool):
        raise Declined("its array is not of floats")
    limits = np.finfo(dtype)
    items = np.empty(3, dtype)
    fills = nan, limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    for at, fill in enumerate(fills):
        if not is_number_object(fill):
            raise Declined("a replacement is an array")
        np.copyto(items[at, ...], fill)

    def build(node: Node) -> Node:
        tests = [
            applied(np.isnan, [node]),
            *(applied(np.equal, [node, end]) for end in _INFINITIES),
        ]
        choices = [constant(items[at, ...], items[at]) for at in range(3)]
        return assigned(chosen([*tests, *choices, node], True), cast(node, dtype).type)

    return elementwise(trace, build, x) if copy else into(trace, x, True, build, x)


_INFINITIES = np.inf, -np.inf


@defers(np.isposinf)
def isposinf(trace: Trace, x: Array, /) -> Handle:
    if x.dtype.kind != "f":
        raise Declined("its array is not of floats")
    return elementwise(trace, lambda node: applied(np.equal, [node, np.inf]), x)


@defers(np.isneginf)
def isneginf(trace: Trace, x: Array, /) -> Handle:
    return isposinf(trace, elementwise(trace, lambda node: applied(np.negative, [node]), x))


@defers(np.polyval)
def polyval(trace: Trace, p: Array, x: Array) -> Handle:
    if isinstance(p, Handle) or np.ndim(p) != 1 or not is_own(trace, x) or trace.place:
        raise Declined("its coefficients are not a plain list")
    coefficients = [constant(np.array(value), value) for value in np.asarray(p)]

    def build(node: Node) -> Node:
        total = assigned(
            constant(np.zeros((), node.type.dtype), 0), cast(node, node.type.dtype).type
        )
        for coefficient in coefficients:
            total = applied(np.add, [applied(np.multiply, [total, node]), coefficient])
        return total

    return elementwise(trace, build, x)


@defers(np.round, np.around)
def round_(trace: Trace, a: Array, decimals: int = 0, out: None = None) -> Handle:
    if decimals != 0 or out is not None or a.dtype.kind != "f":
        raise Declined("only rounding floats to whole numbers is one ufunc")
    return elementwise(trace, lambda node: applied(np.rint, [node]), a)
