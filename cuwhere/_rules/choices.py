"""`where`, `select`, and the functions that come down to a choice or a test of each item."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._adapters.operations import defers, writes_nothing, writes_out
from .._graph.node import Node, constant
from .._graph.operations import Operand, assigned, cast, chosen
from .._graph.ufuncs import applied, clipped, is_among
from .._trace.buffers import ndim_of
from .._trace.settle import items_of
from .._trace.state import Handle, Trace, array_or_none, dtype_of
from .conversions import is_contiguous, like_scalar
from .elementwise import elementwise, into
from .gather import Declined, array_of, is_number_object, shaped_type
from .indices import nonzero


@defers(np.where, written=writes_nothing)
def where(trace: Trace, condition: object, /, *branches: object) -> Any:
    return cuwhere_where(trace, condition, *branches)


def cuwhere_where(trace: Trace, condition: object, /, *branches: object, **keywords: Any) -> Any:
    if len(branches) == 2:
        return _choose(trace, (condition, *branches), False, **keywords)
    if branches or keywords:
        raise Declined("")
    return nonzero(trace, condition)


@defers(np.select, written=writes_nothing)
def select(trace: Trace, condlist: object, choicelist: Any, default: object = 0) -> Handle:
    if type(choicelist) in (list, tuple) and int in map(type, choicelist):
        samples = [np.zeros(1, dtype_of(c)) if isinstance(c, Handle) else c for c in choicelist]
        np.select([True] * len(samples), samples, default=samples[0])  # NumPy 2.0 refuses some
    return cuwhere_select(trace, condlist, choicelist, default)


def cuwhere_select(
    trace: Trace, conditions: Any, choices: Any, default: object = 0, **keywords: Any
) -> Handle:
    are_lists = type(conditions) in (list, tuple) and type(choices) in (list, tuple)
    if not are_lists or len(conditions) != len(choices) or not conditions:
        raise Declined("its conditions and choices are not two lists of one length")
    return _choose(trace, (*conditions, *choices, default), True, **keywords)


def _choose(
    trace: Trace,
    values: Sequence[object],
    is_select: bool,
    *,
    out: object = None,
    dtype: Any = None,
    order: str = "K",
) -> Handle:
    dtype = None if dtype is None else np.dtype(dtype)
    if out is not None:
        if dtype is not None and dtype != dtype_of(array_of(out)):
            raise Declined("it writes to another dtype")
        dtype = dtype_of(array_of(out))
    if dtype is not None and not {list, tuple}.isdisjoint(map(type, values)):
        raise Declined("a list takes the dtype that is asked for")

    def build(*operands: Operand) -> Node:
        return chosen(operands, is_select, dtype, order)

    if out is None:
        return elementwise(trace, build, *values)
    return into(trace, out, True, build, *values)


@defers(np.clip, written=writes_out(3))
def clip(trace: Trace, a: object, *limits: object, out: object = None, **named: object) -> Handle:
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
    if out is None:
        return elementwise(trace, build, *values)
    return into(trace, out, True, build, *values)


@defers(np.ndarray.clip, written=writes_out(3))
def _clip(
    trace: Trace, a: object, min: object = None, max: object = None, out: object = None
) -> Handle:
    return clip(trace, a, min, max, out=out)


@defers(np.isin, written=writes_nothing)
def isin(
    trace: Trace,
    element: object,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
) -> Handle:
    if assume_unique:
        raise Declined("it assumes unique items")
    values = known_values(trace, test_elements, "np.isin")

    def build(node: Node) -> Node:
        if (result := is_among(node, values, bool(invert))) is None:
            raise Declined("it has too many values")
        return result

    return elementwise(trace, build, array_of(element))


def known_values(trace: Trace, values: Any, cause: str) -> np.ndarray:
    """A list or a small host array, whose items become part of the formula."""
    if isinstance(values, Handle):
        if trace.is_recording and values._is_frozen and values._buffer.node.rule:
            (values,) = [operand.data for operand in values._buffer.node.operands]
        elif isinstance(array_or_none(values), np.ndarray):
            values = items_of(values, cause)
    is_listed = type(values) in (list, tuple, range) and all(map(is_number_object, values))
    if not (is_listed or is_number_object(values) or isinstance(values, np.ndarray)):
        raise Declined("its values are not a plain list")
    return np.asarray(values)


@defers(np.nan_to_num)
def nan_to_num(
    trace: Trace,
    x: object,
    copy: bool = True,
    nan: Any = 0.0,
    posinf: Any = None,
    neginf: Any = None,
) -> Handle:
    dtype = dtype_of(array_of(x))
    if dtype.kind != "f" or not isinstance(copy, bool):
        raise Declined("its array is not of floats")
    limits = np.finfo(dtype)
    items = np.empty(3, dtype)
    fills = nan, limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    for at, fill in enumerate(fills):
        if not is_number_object(fill):
            raise Declined("a replacement is an array")
        np.copyto(items[at, ...], fill)

    def build(node: Node) -> Node:
        is_end = [applied(np.equal, [node, end]) for end in (np.inf, -np.inf)]
        choices = [constant(items[at, ...], items[at]) for at in range(3)]
        result = chosen([applied(np.isnan, [node]), *is_end, *choices, node], True)
        return assigned(result, cast(node, dtype).type)

    if copy:
        return elementwise(trace, build, x)
    is_replaced = elementwise(trace, lambda n: applied(np.invert, [applied(np.isfinite, [n])]), x)
    return into(trace, x, is_replaced, build, x)


@defers(np.round, np.around, np.ndarray.round, written=writes_out(2))
def round_(trace: Trace, a: Any, decimals: object = 0, out: None = None) -> Handle:
    places = checked_decimals(a, decimals, out)

    def build(node: Node) -> Node:
        if not places:
            return applied(np.rint, [node])
        result = rounded(node, places)
        return cast(result, result.type.dtype, "F" if is_contiguous(node.type, "F") else "C")

    if places and ndim_of(array_of(a)) > 1:
        shaped_type(a, "round")  # a selection is extracted in C order
    result = elementwise(trace, build, a)
    return like_scalar(a, result) if places else result


def checked_decimals(a: object, decimals: object, out: object) -> int:
    is_float = dtype_of(array_of(a)).kind == "f" and dtype_of(array_of(a)).isnative
    # Beyond this, NumPy's power of ten is not the nearest float.
    if not (is_float and out is None and type(decimals) is int and abs(decimals) <= 22):
        raise Declined("it rounds other items than floats, or into out")
    return decimals


def rounded(node: Node, decimals: int) -> Node:
    factor = 10.0 ** abs(decimals)
    scale, unscale = (np.multiply, np.divide) if decimals > 0 else (np.divide, np.multiply)
    return applied(unscale, [applied(np.rint, [applied(scale, [node, factor])]), factor])
