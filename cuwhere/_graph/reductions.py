"""`ufunc.reduce` as a kind of output, for the forms in which a pass gives NumPy's answer."""

from __future__ import annotations

import contextvars
import functools
import itertools
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._plan.access import CPU, CUDA, SCALAR, Access, Ints, dense_strides
from .._plan.dtypes import BOOL, is_castable, is_number, is_short_float, spelling
from .._plan.folds import CHUNK, Fold, nest_of, neutral
from .._plan.interrupts import is_interruption
from .._plan.outputs import Kind, reducing
from .._plan.shapes import as_array, memory_order
from .._plan.summation import is_chunked
from .._run import thread_count
from .._settings import settings
from .node import CACHED, Node, Type, constant, type_of
from .operations import assigned, assigned_where, new_array_type

ABSENT: Any = np._NoValue  # type: ignore[attr-defined]
_EXTREMES = (np.minimum, np.maximum, np.fmin, np.fmax)
FUNCTIONS = (np.add, np.logical_or, np.logical_and, *_EXTREMES)

SHORT = 32  # items in one call of a loop
SHARED_BYTES = 12 << 20  # from which a second thread repays the start of a pass


class Reduction(NamedTuple):
    node: Node  # the full-size values
    kind: Kind
    type: Type  # of the resulting array


def reduction(
    function: np.ufunc,
    operand: Node,
    axes: Ints | None,
    keepdims: bool = False,
    dtype: Any = None,
    initial: Any = ABSENT,
    where: Node | None = None,
) -> Reduction | None:
    """None for a form that only NumPy can match, or in which it would raise or warn."""
    source = operand.type
    if function not in FUNCTIONS or source.home not in (CPU, CUDA) or source.size < 2:
        return None
    if not (axes is None or all([type(axis) is int for axis in axes])):
        return None
    if where and not _is_mask_for(where.type, source):
        return None
    first = contextvars.copy_context().run(_first_item, function, source.dtype, dtype, initial)
    if first is not None and source.home is CPU and is_short_float(first.dtype):
        return None
    if first is None or (where and initial is ABSENT and function in _EXTREMES):
        return None
    start = None if initial is ABSENT else first.tobytes()
    form = function, source, axes, bool(keepdims), first.dtype, spelling(first.dtype), start
    planned = _planned(*form, where and where.type, np.getbufsize() == CHUNK)
    if planned is None:
        return None
    kind, values, result = planned
    if operand.rule is None and settings.min_size and not where and _is_numpy_as_fast(kind, source):
        return None
    if where:
        skipped = neutral(function, values.dtype)
        operand = assigned_where(where, operand, constant(np.array(skipped), skipped), values)
    elif values.dtype != source.dtype:
        operand = assigned(operand, values)
    return Reduction(operand, kind, result)


def _is_mask_for(mask: Type, source: Type) -> bool:
    extents = itertools.zip_longest(mask.shape[::-1], source.shape[::-1], fillvalue=0)
    fits = all(own == extent or (own <= 1 <= extent and mask.size) for own, extent in extents)
    is_beside = (mask.home, mask.access.device) == (source.home, source.access.device)
    return fits and mask.dtype == BOOL and (is_beside or (not mask.shape and mask.home is not CUDA))


def _first_item(function: np.ufunc, source: np.dtype, dtype: Any, initial: Any) -> Any:
    """An item of the result's dtype: `initial`, if there is one. It changes the error state."""
    is_real = type(initial) in (bool, int, float) or isinstance(initial, np.integer | np.floating)
    if not (is_real or initial is ABSENT or type(initial) is np.bool_):
        return None
    if not (is_number(source) and source.isnative and source.kind != "c"):
        return None
    if source.metadata is not None:  # NumPy may hand it on to the result
        return None
    np.seterr(all="raise")
    try:
        sample = np.zeros(int(initial is ABSENT), source)
        item = function.reduce(sample, dtype=dtype, initial=initial)
    except (TypeError, ValueError, ArithmeticError) as error:
        if is_interruption(error):
            raise
        return None
    is_served = isinstance(item, np.generic) and is_number(item.dtype) and item.dtype.kind != "c"
    return item if is_served and is_castable(source, item.dtype) else None


@functools.lru_cache(maxsize=CACHED)
def _planned(
    function: np.ufunc,
    source: Type,
    asked: Ints | None,
    keepdims: bool,
    dtype: np.dtype,
    spelt: Hashable,
    initial: bytes | None,
    mask: Type | None,
    has_usual_buffer: bool,
) -> tuple[Kind, Type, Type] | None:
    """The kind, and the types of the values and of the result."""
    access, ndim = as_array(source.access), len(source.shape)
    named = range(ndim) if asked is None else asked
    axes = tuple(sorted({axis % ndim for axis in named if -ndim <= axis < ndim}))
    order = memory_order("K", ndim, [access, mask.access] if mask else [access])
    if len(axes) != len(named) or not nest_of(source.shape, axes, order):
        return None
    fold: Fold | None = Fold(function, dtype, axes, order, keepdims, initial)
    if fold and source.home is CPU and dtype.kind == "f":
        if function is not np.add:
            fold = _extreme_of_floats(fold, source, mask)
        else:
            fold = _sum_of_floats(fold, source, mask) if has_usual_buffer else None
    if fold is None:
        return None
    shape, _, strides = fold.result(source.shape)
    home = source.home if shape or source.home is CUDA else SCALAR
    result = type_of(Access(home, dtype, spelt, shape, strides, access.device), False)
    counts = function is np.add and source.dtype == BOOL and dtype == np.int64
    return reducing(fold), new_array_type(access, BOOL if counts else dtype, order, False), result


def _is_numpy_as_fast(kind: Kind, leaf: Type) -> bool:
    """For a stored array. A pass gains where NumPy's loops would be short, and by its threads on
    long lines that it reads where they lie."""
    fold, access = kind.fold, leaf.access
    assert fold
    _, _, width, line = nest_of(leaf.shape, fold.axes, fold.order) or ()  # type: ignore[misc]
    if leaf.home is not CPU or access.virtual or (line if line > 1 else width) < SHORT:
        return False
    is_dense = access.strides == dense_strides(leaf.shape, leaf.dtype.itemsize, fold.order)
    is_huge = leaf.size * fold.dtype.itemsize >= SHARED_BYTES and leaf.dtype.kind != "b"
    return not (line > 1 and is_dense and is_huge and thread_count() > 1)


def _line(fold: Fold, shape: Ints) -> list[int]:
    """The axes that make up a line, fastest first."""
    long = [axis for axis in reversed(fold.order) if shape[axis] > 1]
    return [*itertools.takewhile(fold.axes.__contains__, long)]


def _sum_of_floats(fold: Fold, source: Type, mask: Type | None) -> Fold | None:
    access, line = as_array(source.access), _line(fold, source.shape)
    if not line:
        return fold
    # NumPy sums each stretch of selected items apart, and a crop by whatever fits its buffer.
    pairs = itertools.pairwise(line)
    if mask or not all(access.joins(outer, inner, source.shape[inner]) for inner, outer in pairs):
        return None
    chunked = is_chunked(source.dtype != fold.dtype or bool(access.misalignment))
    return None if chunked is None else fold._replace(chunked=chunked)


def _extreme_of_floats(fold: Fold, source: Type, mask: Type | None) -> Fold | None:
    # Item by item, `maximum` and `minimum` choose between zeros alike wherever they are in a run.
    nest = nest_of(source.shape, fold.axes, fold.order)
    if nest and nest.line == 1 and not nest.is_narrow and fold.function in (np.minimum, np.maximum):
        return fold
    access, start = source.access, fold.start
    if source.dtype != fold.dtype or access.misalignment or (start == 0 and np.signbit(start)):
        return None
    dense = dense_strides(source.shape, fold.dtype.itemsize, fold.order)
    strides = None if access.virtual or access.strides == dense else access.strides
    return fold._replace(may_tie=True, strides=strides, masked=mask is not None)
