"""`table[codes]`, `take`, `choose`, and searches among a few edges.

On the host an index that is not proved in range is checked at once, by a pass that stores nothing.
The lookup itself is always deferred. On a device an index wraps around, as in CuPy.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._adapters.operations import defers, writes_nothing, writes_out
from ..._graph.lookups import BYTE, INTP, edges_after, looked_up, outside
from ..._graph.node import Node, constant
from ..._graph.operations import Operand, assigned, cast, chosen, result_type, types_of
from ..._graph.ufuncs import SHORT_LIST, applied, clipped
from ..._graph.views import viewed, whole
from ..._plan.access import CUDA
from ..._plan.dtypes import is_movable, is_number
from ..._plan.tape import CAST
from ..ir.draft import Declined, Draft, Ref, dtype_of, type_behind
from ..ir.versions import Selection
from .buffers import MOST_PATCHES, is_large, mask_of, shape_of
from .choices import known_values
from .conversions import is_contiguous
from .elementwise import elementwise
from .gather import array_of, gather, is_number_object
from .reductions import pending
from .selections import is_selection

LONGEST_TABLE = 1 << 16  # beyond this, a lookup misses the cache and must not be repeated


def is_codes(index: object) -> bool:
    return isinstance(index, Ref) and dtype_of(index).kind in "iu"


def look_up(log: Draft, table: Ref, codes: Ref, order: str = "K") -> Ref:
    """Append a lookup along the table's first axis."""
    length = _length_of(log, table, codes)
    has_rows = len(type_behind(table).shape) > 1
    if has_rows or not is_selection(codes):
        shape_of(codes, "a selection as an index")
    if type_behind(table).shape[1:] == (1,) and not is_contiguous(type_behind(codes), "C"):
        raise Declined("its result takes the order of its index")
    if type_behind(codes).home is not CUDA:
        _check(log, codes, range(-length, length))
    index, items = gather(log, [codes, table])
    if index.type.home is CUDA and index.type.dtype == np.uint64:  # a kernel's index is signed
        index = applied(np.remainder, [index, length])
    node = looked_up(_as_leaf(table, items), index, "C" if index.type.home is CUDA else order)
    return log.new(Selection(node, node.type, mask)) if (mask := mask_of(codes)) else log.pend(node)


def _length_of(log: Draft, table: Ref, codes: Ref) -> int:
    """Return the length of a table that the kernels can read for these codes."""
    kind = type_behind(codes)
    if not (is_large(codes) and kind.shape and kind.size):
        raise Declined("")
    shape, dtype, own = shape_of(table, "indexing a selection"), dtype_of(table), type_behind(table)
    limits = LONGEST_TABLE, MOST_PATCHES
    if not (0 < len(shape) <= 2 and all(0 < n <= most for n, most in zip(shape, limits))):
        raise Declined("its table is long, or has long rows")
    if (own.home, own.access.device) != (kind.home, kind.access.device):
        raise Declined("its table and its index are in different places")
    steps = own.access.misalignment, *own.access.strides
    is_readable = is_number(dtype) and not any(step % dtype.itemsize for step in steps)
    if table.part or not (is_readable if own.home is CUDA else is_movable(dtype)):
        raise Declined("no kernel reads its table")
    return shape[0]


def _as_leaf(ref: Ref, table: Node) -> Node:
    while table.rule and table.rule.op is CAST:
        source = table.operands[0].type
        if (source.shape, source.dtype) != (table.type.shape, table.type.dtype):
            break
        (table,) = table.operands
    if table.rule:
        ref.log.needs("a lookup in it", ref.buffer)
    return table


def _check(log: Draft, codes: Ref, valid: range) -> None:
    """Decline codes that are out of range, for the library to word the error.

    Of a selection, only the selected codes count.
    """
    (index,), mask = gather(log, [codes]), mask_of(codes)
    if (is_bad := outside(index, valid, lambda leaf: log.ask(int, leaf))) is None:
        return
    is_bad = applied(np.logical_and, [is_bad, mask]) if mask else is_bad
    if log.look("the check of an index", pending(log, np.logical_or, is_bad, None)):
        raise Declined("an index is out of range")


def _in_mode(log: Draft, codes: object, length: int, mode: object) -> Ref:
    if not is_codes(codes) or mode not in ("raise", "wrap", "clip"):
        raise Declined("its indices are not an array of integers")
    if mode == "raise":
        return array_of(codes)

    def build(index: Node) -> Node:
        index = cast(index, INTP)
        if mode == "wrap":
            return applied(np.remainder, [index, length])
        return clipped(index, 0, length - 1)

    return elementwise(log, build, codes)


@defers(np.take, np.ndarray.take, written=writes_out(3))
def take(
    log: Draft, a: Any, indices: Any, axis: Any = None, out: None = None, mode: str = "raise"
) -> Ref:
    shape = shape_of(array_of(a), "take")
    is_first = (axis is None and len(shape) == 1) or (
        type(axis) is int and axis in (0, -len(shape))
    )
    if out is not None or not (is_first and shape and shape[0]):
        raise Declined("it has out, or takes along another axis than the first")
    np.zeros(1).take(np.zeros(1, dtype_of(array_of(indices))))  # for its check of the dtype
    return look_up(log, a, _in_mode(log, indices, shape[0], mode), "C")


@defers(np.ndarray.choose, written=writes_out(2))
def _choose(log: Draft, a: Any, choices: Any, /, **keywords: Any) -> Ref:
    """Defer the method `choose`, which takes any further argument by position as another choice."""
    return choose(log, a, choices, **keywords)


@defers(np.choose, written=writes_out(2))
def choose(log: Draft, a: Any, choices: Any, out: None = None, mode: str = "raise") -> Ref:
    if out is not None or type(choices) not in (list, tuple) or not 0 < len(choices) < SHORT_LIST:
        raise Declined("it has out, or its choices are not a short list")
    samples = [c if is_number_object(c) else np.zeros(1, dtype_of(array_of(c))) for c in choices]
    dtype = np.choose(np.zeros(1, dtype_of(array_of(a))), samples).dtype
    if dtype.kind in "mM":
        raise Declined("its choices are times")
    # Each number as NumPy converts it.
    items = np.choose(np.arange(len(choices)), samples)
    values = [items[at] if is_number_object(c) else c for at, c in enumerate(choices)]
    if dtype_of(a).kind == "b":
        a = elementwise(log, lambda node: cast(node, BYTE), a)
    codes = _in_mode(log, a, len(choices), mode)
    _check(log, codes, range(len(choices)))

    def build(index: Node, *branches: Node) -> Node:
        operands: list[Operand] = [index, *branches]
        like = result_type(types_of(operands), ["a", *["a choice"] * len(branches)], dtype, "C")
        tests = [applied(np.equal, [index, at]) for at in range(len(branches) - 1)]
        converted = [cast(branch, dtype) for branch in branches]
        return assigned(chosen([*tests, *converted], True) if tests else converted[0], like)

    return elementwise(log, build, codes, *values)


@defers(np.searchsorted, np.ndarray.searchsorted, written=writes_nothing)
def searchsorted(log: Draft, a: Any, v: Any, side: str = "left", sorter: None = None) -> Ref:
    if sorter is not None or side not in ("left", "right"):
        raise Declined("it has a sorter")
    return _search(log, v, a, side, may_fall=False)


@defers(np.digitize, written=writes_nothing)
def digitize(log: Draft, x: Any, bins: Any, right: bool = False) -> Ref:
    if type(right) is not bool:
        raise Declined("")
    return _search(log, x, bins, "left" if right else "right", may_fall=True)


def _search(log: Draft, values: Any, edges: Any, side: str, may_fall: bool) -> Ref:
    if not (is_large(array_of(values)) and _is_real(dtype_of(values))):
        raise Declined("")
    if isinstance(edges, Ref) and type_behind(edges).home is CUDA:
        return _search_among_leaves(log, values, edges, side, may_fall)
    known = known_values(log, edges, "a search among its items")
    _check_edges(known.shape, known.dtype)
    # As `digitize` judges them, which has no order for NaN.
    doubles, dtype = known.astype(float), np.result_type(known, dtype_of(values))
    falls = may_fall and bool(doubles[0] > doubles[-1])
    rising = known[:: -1 if falls else 1].astype(dtype)
    is_sorted = np.array_equal(np.sort(rising), rising, equal_nan=not may_fall)
    if not (is_sorted and (not may_fall or (np.diff(doubles) * (-1) ** falls >= 0).all())):
        raise Declined("its edges are not in order")

    def build(node: Node) -> Node:
        after = edges_after(node, [constant(np.array(edge), edge) for edge in rising], side)
        return _as_index(after if falls else applied(np.subtract, [len(rising), after]))

    return elementwise(log, build, values)


def _search_among_leaves(log: Draft, values: Ref, edges: Ref, side: str, may_fall: bool) -> Ref:
    """Append a search that never waits to see the edges, whose order CuPy does not check."""
    shape = shape_of(edges, "a search among a selection")
    _check_edges(shape, dtype_of(edges))
    shape_of(values, "a search for a selection")

    def build(node: Node, row: Node) -> Node:
        each = [viewed(row, whole(shape).indexed((at, ...))) for at in range(shape[0])]  # type: ignore[arg-type]
        after = edges_after(node, each, side)
        before = applied(np.subtract, [len(each), after])
        falls = applied(np.greater, [each[0], each[-1]])
        return _as_index(chosen([falls, after, before]) if may_fall else before)

    return elementwise(log, build, values, edges)


def _is_real(dtype: np.dtype) -> bool:
    return is_number(dtype) and dtype.kind in "biuf"


def _check_edges(shape: tuple[int, ...], dtype: np.dtype) -> None:
    if not (len(shape) == 1 and 0 < shape[0] <= SHORT_LIST and _is_real(dtype)):
        raise Declined("its edges are not a short list of real numbers")


def _as_index(count: Node) -> Node:
    return cast(cast(count, BYTE, "C"), INTP)
