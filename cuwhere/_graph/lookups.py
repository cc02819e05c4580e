"""Lookups in a table, and searches among a few edges, as nodes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from .._plan.access import CUDA, SCALAR, Ints
from .._plan.dtypes import BOOL
from .._plan.shapes import memory_order
from .._plan.tape import CAST, LOOK_UP, TABLE
from .boxes import Pieces
from .node import CACHED, Node, Rule, Type, constant
from .operations import cast, chosen, new_array_type
from .ranges import range_of
from .ufuncs import applied
from .views import viewed, whole

INTP, BYTE = np.dtype(np.intp), np.dtype(np.uint8)


def looked_up(table: Node, index: Node, order: str) -> Node:
    """`table[index]`, for a leaf of one axis or of short rows. Nothing is checked: an index that is
    out of range gives some item of the table, or zero."""
    index = _narrowest(index)
    if len(table.type.shape) == 1:
        return _of_column(table, index, order)
    rows, spread = whole(table.type.shape), _with_new_axis(index)
    columns = [viewed(table, rows.indexed((..., at))) for at in range(table.type.shape[1])]  # type: ignore[arg-type]
    pieces = [_of_column(column, spread, "C") for column in columns]
    if len(pieces) == 1:
        return pieces[0]
    rule = _rows_rule(pieces[0].type, len(pieces))
    return Node(rule.type, rule, pieces)


def _with_new_axis(index: Node) -> Node:
    return viewed(index, whole(index.type.shape).indexed((..., None)))  # type: ignore[arg-type]


def _narrowest(index: Node) -> Node:
    """An index that was only widened need not be."""
    if index.rule is None or index.rule.op is not CAST:
        return index
    (source,) = index.operands
    is_widened = source.type.dtype.kind in "iu" and np.can_cast(source.type.dtype, index.type.dtype)
    layouts = {(kind.shape, _axes("K", kind)) for kind in (source.type, index.type)}
    return source if is_widened and len(layouts) == 1 else index


def _axes(order: str, like: Type) -> Ints:
    return memory_order(order, len(like.shape), [like.access])


def _of_column(table: Node, index: Node, order: str) -> Node:
    whole_rule, length, stride = _table(table.type)
    rule = _look_up_rule(table.type.dtype, table.type.access.spelling, index.type, order)
    return Node(
        rule.type, rule, (Node(whole_rule.type, whole_rule, (table,)), length, stride, index)
    )


@functools.lru_cache(maxsize=CACHED)
def _table(source: Type) -> tuple[Rule, Node, Node]:
    """Its type is not shared with other tables, since a call knows the memory that each spans."""
    access = source.access._replace(shape=(), strides=())
    if access.home is not CUDA:
        access = access._replace(home=SCALAR, misalignment=0)
    numbers = (constant(np.array(n, np.int64), n) for n in (*source.shape, *source.access.strides))
    return Rule(TABLE, (None,), Type(access, True)), *numbers  # type: ignore[return-value]


@functools.lru_cache(maxsize=CACHED)
def _look_up_rule(dtype: np.dtype, _: object, index: Type, order: str) -> Rule:
    result = new_array_type(index.access, dtype, _axes(order, index), index.uniform)
    return Rule(LOOK_UP, (None, None, None, index.dtype.newbyteorder("=")), result)


@functools.lru_cache(maxsize=CACHED)
def _rows_rule(column: Type, count: int) -> Rule:
    *outer, _ = column.shape
    like = column.access._replace(shape=(*outer, count))
    boxes = tuple((*map(range, outer), range(at, at + 1)) for at in range(count))
    result = new_array_type(like, column.dtype, tuple(range(len(like.shape))), False)
    return Rule(Pieces(boxes), [None] * count, result)  # type: ignore[arg-type]


def outside(index: Node, valid: range, value_of: Callable[[Node], int]) -> Node | None:
    """Where an index is not valid; None if its dtype or its formula proves that it always is."""
    low, high = range_of(index, value_of)
    tests = [applied(np.less, [index, valid.start])] if low < valid.start else []
    tests += [applied(np.greater_equal, [index, valid.stop])] if high >= valid.stop else []
    return functools.reduce(lambda a, b: applied(np.logical_or, [a, b]), tests) if tests else None


def edges_after(value: Node, edges: Sequence[Node], side: str) -> Node:
    """How many of these sorted scalars would come after the value, were it inserted on that side.
    NaN sorts last. The count is a byte."""
    dtype = np.result_type(value.type.dtype, edges[0].type.dtype)
    value = cast(value, dtype)
    tests = [cast(_is_before(value, cast(edge, dtype), edge, side), BYTE) for edge in edges]
    return functools.reduce(lambda a, b: applied(np.add, [a, b]), tests)


def _is_before(value: Node, edge: Node, written: Node, side: str) -> Node:
    test = applied(np.less if side == "right" else np.less_equal, [value, edge])
    is_known = written.rule is None and written.key is None
    if written.type.dtype.kind != "f" or (is_known and not np.isnan(written.data)):
        return test
    before_nan = applied(np.equal, [value, value]) if side == "right" else constant(_TRUE, True)
    return chosen([applied(np.isnan, [edge]), before_nan, test])


_TRUE = np.ones((), BOOL)
