"""`where`, `select`, and the functions that come down to a choice or a test of each item."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._adapters.operations import defers, writes_nothing, writes_out
from ..._graph.node import Node, constant
from ..._graph.operations import Operand, assigned, cast, chosen
from ..._graph.ufuncs import SHORT_LIST, applied, clipped, is_among
from ..._plan.access import CONSTANT, CUDA
from ..ir.draft import Declined, Draft, Ref, dtype_of, type_behind
from .buffers import has_memory, ndim_of, read
from .conversions import is_contiguous, like_scalar
from .elementwise import elementwise, into
from .gather import array_of, is_number_object, shaped_type
from .indices import nonzero


@defers(np.where, written=writes_nothing)
def where(log: Draft, condition: object, /, *branches: object) -> Any:
    return cuwhere_where(log, condition, *branches)


def cuwhere_where(log: Draft, condition: object, /, *branches: object, **keywords: Any) -> Any:
    if len(branches) == 2:
        return _choose(log, (condition, *branches), False, **keywords)
    if branches or keywords:
        raise Declined("")
    return nonzero(log, condition)


@defers(np.select, written=writes_nothing)
def select(log: Draft, condlist: object, choicelist: Any, default: object = 0) -> Ref:
    if type(choicelist) in (list, tuple) and int in map(type, choicelist):
        samples = [np.zeros(1, dtype_of(c)) if isinstance(c, Ref) else c for c in choicelist]
        np.select([True] * len(samples), samples, default=samples[0])  # NumPy 2.0 refuses some
    return cuwhere_select(log, condlist, choicelist, default)


def cuwhere_select(
    log: Draft, conditions: Any, choices: Any, default: object = 0, **keywords: Any
) -> Ref:
    are_lists = type(conditions) in (list, tuple) and type(choices) in (list, tuple)
    if not are_lists or len(conditions) != len(choices) or not conditions:
        raise Declined("its conditions and choices are not two lists of one length")
    return _choose(log, (*conditions, *choices, default), True, **keywords)


def _choose(
    log: Draft,
    values: Sequence[object],
    is_select: bool,
    *,
    out: object = None,
    dtype: Any = None,
    order: str = "K",
) -> Ref:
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
        return elementwise(log, build, *values)
    return into(log, out, True, build, *values)


@defers(np.clip, written=writes_out(3))
def clip(log: Draft, a: object, *limits: object, out: object = None, **named: object) -> Ref:
    if len(limits) > 2 or not named.keys() <= {"a_min", "a_max", "min", "max"}:
        raise Declined("it has other arguments than its limits")
    given = [*limits, *named.values()]

    def build(array: Operand, *operands: Operand) -> Node:
        if not isinstance(array, Node):
            raise Declined("it clips a scalar")
        present = iter(operands)
        bounds = [None if limit is None else next(present) for limit in given]
        node = clipped(array, *bounds[: len(limits)], **dict(zip(named, bounds[len(limits) :])))
        if array.type.dtype.kind in "iu" and node.type.dtype != array.type.dtype:
            for limit in node.operands:  # NumPy drops one that the array's own dtype cannot reach
                if limit.type.home is CONSTANT and type(limit.source) is int:
                    log.ask(np.ndarray.tobytes, limit)
        return node

    values = a, *(limit for limit in given if limit is not None)
    if out is None:
        return elementwise(log, build, *values)
    return into(log, out, True, build, *values)


@defers(np.ndarray.clip, written=writes_out(3))
def _clip(log: Draft, a: object, min: object = None, max: object = None, out: object = None) -> Ref:
    return clip(log, a, min, max, out=out)


@defers(np.isin, written=writes_nothing)
def isin(
    log: Draft,
    element: object,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
) -> Ref:
    if assume_unique:
        raise Declined("it assumes unique items")
    values = known_values(log, test_elements, "np.isin")

    def build(node: Node) -> Node:
        if (result := is_among(node, values, bool(invert))) is None:
            raise Declined("it has too many values")
        return result

    return elementwise(log, build, array_of(element))


def known_values(log: Draft, values: Any, cause: str) -> np.ndarray:
    """Return the items of a list or of a small host array, which become part of the formula."""
    if isinstance(values, Ref):
        return _items_of(log, values, cause)
    is_listed = type(values) in (list, tuple, range) and all(map(is_number_object, values))
    if not (is_listed or is_number_object(values) or isinstance(values, np.ndarray)):
        raise Declined("its values are not a plain list")
    return np.asarray(values)


def _items_of(log: Draft, ref: Ref, cause: str) -> np.ndarray:
    kind, is_static = type_behind(ref), log.mode.is_static
    is_global = is_static and ref.is_frozen and ref.part is None  # and so a copy that never changes
    if kind.home is CUDA or ref.part or not (is_global if is_static else has_memory(ref)):
        raise Declined("its values are not a plain list")
    if kind.size > SHORT_LIST:
        raise Declined("it has too many values")
    node = read(ref)
    if node.rule and not is_global:
        log.needs(cause, ref.buffer)
    items = log.ask(np.ndarray.tobytes, *(node.operands or [node]))
    return np.frombuffer(items, kind.dtype).reshape(kind.shape)


@defers(np.nan_to_num)
def nan_to_num(
    log: Draft,
    x: object,
    copy: bool = True,
    nan: Any = 0.0,
    posinf: Any = None,
    neginf: Any = None,
) -> Ref:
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
        return elementwise(log, build, x)
    is_replaced = elementwise(log, lambda n: applied(np.invert, [applied(np.isfinite, [n])]), x)
    return into(log, x, is_replaced, build, x)


@defers(np.round, np.around, np.ndarray.round, written=writes_out(2))
def round_(log: Draft, a: Any, decimals: object = 0, out: None = None) -> Ref:
    places = checked_decimals(a, decimals, out)

    def build(node: Node) -> Node:
        if not places:
            return applied(np.rint, [node])
        result = rounded(node, places)
        return cast(result, result.type.dtype, "F" if is_contiguous(node.type, "F") else "C")

    if places and ndim_of(array_of(a)) > 1:
        shaped_type(a, "round")  # a selection is extracted in C order
    result = elementwise(log, build, a)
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
