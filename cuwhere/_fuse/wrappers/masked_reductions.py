"""Reductions of a masked array. One pass makes totals and counts, and `np.ma` does the rest."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._adapters.operations import Function
from ..ir.draft import Declined
from ..replay.trace import Trace
from .masks import check_operands, data_of, example_of, is_masked, ma, mask_of
from .means import SCALARS, applied, formula, is_pending, real_now


def _check(a: Any, axis: Any, keepdims: Any = False) -> None:
    """Decline invalid axes, and an array with gaps.

    The order of a sum would depend on whether `np.ma` copies an array that has gaps.
    """
    check_operands(a)
    axes = () if axis is None else axis if type(axis) is tuple else (axis,)
    are_valid = all(type(at) is int and -a.ndim <= at < a.ndim for at in axes)
    if not (are_valid and len({at % a.ndim for at in axes}) == len(axes) and axis != ()):
        raise Declined("")
    if type(keepdims) is not bool or not (is_pending(data_of(a)) or a.flags.c_contiguous):
        raise Declined("its array is not contiguous")


@formula
def _folded(fold: Any, data: Any, mask: Any, neutral: Any, *form: Any) -> Any:
    axis, dtype, keepdims = form
    if mask is None:
        return fold.reduce(data, axis, dtype, None, keepdims), None
    total = fold.reduce(np.where(mask, neutral, data), axis, dtype, None, keepdims)
    return total, (~mask).sum(axis, np.intp, None, keepdims)


def _total(trace: Trace, a: Any, axis: Any, dtype: Any, keepdims: bool) -> list[Any]:
    """Return the real sums and counts, which are None for `nomask`."""
    form = a.dtype.type(0), axis, dtype, keepdims
    return real_now(trace, "a sum", *_folded(np.add, data_of(a), mask_of(a).items, *form))


def _finished(name: str, totals: Any, counts: Any) -> Any:
    """Return what `np.ma` makes of them, as it does for slices of one item."""
    mask = ma().nomask if counts is None else np.asarray(counts == 0)[None]
    return getattr(ma().MaskedArray(np.asarray(totals)[None], mask), name)(0)


def _counts_if_masked(trace: Trace, a: Any, counts: Any) -> Any:
    """Return the counts, or None if there is no mask.

    The counts tell, with no other pass, whether a mask has shrunk to `nomask`.
    """
    mask = mask_of(a)
    if mask.may_shrink:
        mask.items, mask.may_shrink = mask.items if counts.sum() < a.size else None, False
    return None if mask.items is None else counts


def sum_(trace: Trace, _: Any, a: Any, /, axis: Any = None, *, keepdims: Any = False) -> Any:
    _check(a, axis, keepdims)
    totals, counts = _total(trace, a, axis, None, keepdims)
    return _finished("sum", totals, _counts_if_masked(trace, a, counts))


def extreme(
    trace: Trace, method: Any, a: Any, /, axis: Any = None, *, keepdims: Any = False
) -> Any:
    """The rule of `min` and `max`."""
    _check(a, axis, keepdims)
    name = method.__name__
    fold = np.minimum if name == "min" else np.maximum
    neutral = a.dtype.type(getattr(ma(), f"{fold.__name__}_fill_value")(a.dtype))
    parts = _folded(fold, data_of(a), mask_of(a).items, neutral, axis, None, keepdims)
    extremes, counts = real_now(trace, name, *parts)
    return _finished(name, extremes, _counts_if_masked(trace, a, counts))


@formula
def _count(mask: Any, axis: Any, keepdims: bool) -> Any:
    return (~mask).sum(axis, np.intp, None, keepdims)


def count(trace: Trace, _: Any, a: Any, /, axis: Any = None, *, keepdims: Any = False) -> Any:
    _check(a, axis, keepdims)
    if mask_of(a).items is not None:
        (counts,) = real_now(trace, "count", _count(mask_of(a).items, axis, keepdims))
        if _counts_if_masked(trace, a, counts) is not None:
            return counts
    return ma().MaskedArray(np.broadcast_to(False, a.shape)).count(axis, keepdims)


def _mean_and_counts(
    trace: Trace, a: Any, axis: Any, keepdims: bool, like: Any = None
) -> tuple[Any, Any]:
    """Return the means, and the counts of unmasked items.

    Without a mask, the means take their settings from `like`, or else from the array.
    """
    totals, counts = _total(trace, a, axis, None if a.dtype.kind == "f" else float, keepdims)
    if _counts_if_masked(trace, a, counts) is None:
        return _quotient(a if like is None else like, totals, a.size // totals.size), None
    if not counts.shape and not counts:
        return ma().masked, counts
    return _finished("sum", totals, counts) * 1.0 / counts, counts


def _quotient(like: Any, totals: Any, count: int) -> Any:
    """Return the means of an array with `nomask`, as NumPy makes them for any subclass."""
    items = np.intp(count)
    if not totals.shape:
        return totals.dtype.type(totals / items)
    means = like.__array_wrap__(totals)
    return np.true_divide(means, items, out=means, casting="unsafe", subok=False)[()]


def mean(trace: Trace, _: Any, a: Any, /, axis: Any = None, *, keepdims: Any = False) -> Any:
    _check(a, axis, keepdims)
    return _mean_and_counts(trace, a, axis, keepdims)[0]


@formula
def _squares(data: Any, mask: Any, means: Any, has_no_mean: Any, axis: Any, keepdims: bool) -> Any:
    squares = np.where(mask | has_no_mean, 0, np.square(data - means))
    return squares.sum(axis, keepdims=keepdims)


def spread(
    trace: Trace, method: Any, a: Any, /, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False
) -> Any:
    """The rule of `var` and `std`."""
    _check(a, axis, keepdims)
    if type(ddof) is not int:
        raise Declined("")
    means, counts = _mean_and_counts(trace, a, axis, True)
    if counts is None:
        variance = _variance_of_all(trace, a, means, axis, ddof, keepdims)
    else:
        variance = _variance(trace, a, means, counts, axis, ddof, keepdims)
    return variance if method.__name__ == "var" or variance is ma().masked else ma().sqrt(variance)


def _variance_of_all(trace: Trace, a: Any, means: Any, axis: Any, ddof: int, keepdims: bool) -> Any:
    freedom = a.size // means.size - ddof
    if freedom <= 0 or ma().is_masked(means):
        raise Declined("it has too few items, or an infinite mean")
    squares = _squares(data_of(a), np.False_, means.data, np.False_, axis, keepdims)
    like = example_of(a).var(keepdims=True)
    return _quotient(like, real_now(trace, "a variance", squares)[0], freedom)


def _variance(
    trace: Trace, a: Any, means: Any, counts: Any, axis: Any, ddof: int, keepdims: bool
) -> Any:
    has_no_mean = ma().getmaskarray(means)
    squares = _squares(data_of(a), mask_of(a).items, means.data, has_no_mean, axis, keepdims)
    (squares,) = real_now(trace, "a variance", squares)
    has_no_mean, counts = (part.reshape(squares.shape)[()] for part in (has_no_mean, counts))
    variance = ma().divide(_finished("sum", squares, ~has_no_mean), counts - ddof).view(type(a))
    if variance.ndim:
        variance._mask = ma().mask_or(counts == 0, counts - ddof <= 0)
        variance._update_from(a)
    elif ma().getmask(variance):
        return ma().masked
    return variance


@formula
def _weighted(data: Any, mask: Any, weights: Any, axis: Any, dtype: Any) -> Any:
    if mask is None:
        return np.multiply(data, weights, dtype=dtype).sum(axis), weights.sum(axis, dtype), None
    totals = np.where(mask, 0, np.multiply(data, weights, dtype=dtype)).sum(axis)
    scales = np.where(mask, weights.dtype.type(0), weights).sum(axis, dtype)
    return totals, scales, (~mask).sum(axis, np.intp)


def average(trace: Trace, _: Any, a: Any, /, axis: Any = None, weights: Any = None) -> Any:
    if not is_masked(a) or is_masked(weights) or type(weights) in SCALARS:
        raise Declined("")
    _check(a, axis)
    if weights is None:
        return _mean_and_counts(trace, a, axis, False, ma().asarray(example_of(a)))[0]
    check_operands(weights, may_repeat=True)
    if weights.shape != a.shape:
        if type(axis) is not int or weights.shape != (a.shape[axis],):
            raise Declined("")
        shape = [-1 if at == axis % a.ndim else 1 for at in range(a.ndim)]
        weights = applied(np.reshape, weights, tuple(shape))
    dtype = np.result_type(a.dtype, weights.dtype, *[float] * (a.dtype.kind != "f"))
    parts = _weighted(
        data_of(a), mask_of(a).items if mask_of(a).exists(trace) else None, weights, axis, dtype
    )
    totals, scales, counts = real_now(trace, "average", *parts)
    return _finished("sum", totals, counts) / _finished("sum", scales, counts)


METHODS: dict[str, Function] = {"sum": sum_, "min": extreme, "max": extreme, "count": count}
METHODS |= {"mean": mean, "var": spread, "std": spread}
