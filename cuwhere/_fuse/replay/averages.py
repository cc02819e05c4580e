"""`mean`, `var`, `std` and their `nan` versions on the host, in their usual forms.

They take NumPy's steps, and so give its bytes. Inlining its code, as other forms do, takes a
hundred hooks, and stores each full-size value that it keeps in a variable.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from ..._adapters.errstate import ignores_errors
from ..._adapters.operations import Args, Function, Keywords, Prepared
from ..._plan.access import Ints
from ..rules.averages import NAN_SUMS, QUOTIENT, SQUARES, TOTAL
from ..rules.ufuncs import ufunc_operation
from .attempt import attempt
from .barrier import real
from .calls import (
    giving,
    is_large,
    shows_warnings_as_usual,
)
from .trace import Trace

NAMES = ("mean", "var", "std", "nanmean", "nanvar", "nanstd")
_FLOATS, _DOUBLE = (np.dtype(np.float32), np.dtype(np.float64)), np.dtype(np.float64)


class _Average(NamedTuple):
    skips_nan: bool
    axes: Ints
    keepdims: bool
    ddof: int
    dtype: np.dtype  # of the sums
    items: int  # in each slice


def average(trace: Trace, name: str, args: Args, kwargs: Keywords) -> Prepared | None:
    """Prepare an average of an `ndarray` or its proxy. None leaves the call to NumPy's code."""
    is_quiet = ignores_errors() and shows_warnings_as_usual()
    form = _form(name, args, kwargs) if is_quiet and not trace.is_recording else None
    if form is None or not is_large(trace, array := args[0]):
        return None
    is_mean = name.endswith("mean")
    sums = _total_and_count(trace, array, form, form.keepdims or not is_mean)
    if sums is None:
        return None
    total, count = sums
    has_too_few = form.skips_nan and count.min() <= form.ddof
    result = _divided(trace, total, count)
    if not is_mean:
        given = array, result, form.skips_nan, form.axes, form.keepdims
        squares = real(attempt(trace, SQUARES, _declined, given)())
        if squares is None:
            return None
        freedom = count - form.ddof if form.ddof else count
        if has_too_few:
            freedom = np.where(freedom > 0, freedom, np.nan)
        if form.skips_nan and not form.keepdims:
            freedom = freedom.squeeze(form.axes)
        result = _divided(trace, squares, freedom)
    if name.endswith("std"):
        result = attempt(trace, ufunc_operation(np.sqrt), np.sqrt, [result])()
    return _after_warning(getattr(np, name), result) if has_too_few else giving(result)


def _form(name: str, args: Args, kwargs: Keywords) -> _Average | None:
    """Return the call's form, or None unless it is sure that NumPy would not raise."""
    array, given = args[0], dict(zip(["axis"], args[1:]), **kwargs)
    if len(given) < len(args) - 1 + len(kwargs):
        return None
    given = {key: v for key, v in given.items() if v is not None or key not in ("dtype", "out")}
    axis, keepdims = given.pop("axis", None), given.pop("keepdims", False)
    ddof = 0 if name.endswith("mean") else given.pop("ddof", 0)
    skips_nan, dtype = name.startswith("nan"), array.dtype
    if dtype.kind in "biu" and not skips_nan:
        dtype = _DOUBLE
    if given or type(keepdims) is not bool or type(ddof) is not int or dtype not in _FLOATS:
        return None
    shape = array.shape
    named = range(len(shape)) if axis is None else axis if type(axis) is tuple else [axis]
    axes = {at % len(shape) for at in named if type(at) is int and -len(shape) <= at < len(shape)}
    items = math.prod([shape[at] for at in axes])
    if not (axes and len(axes) == len(named) and all(shape) and 0 <= ddof < items):
        return None
    return _Average(skips_nan, tuple(axes), keepdims, ddof, dtype, items)


def _total_and_count(trace: Trace, array: Any, form: _Average, keepdims: bool) -> Any:
    if form.skips_nan:
        return real(attempt(trace, NAN_SUMS, _declined, (array, form.axes, keepdims))())
    total = attempt(trace, TOTAL, np.add.reduce, (array, form.axes, form.dtype, None, keepdims))()
    return real(total), np.intp(form.items)


def _divided(trace: Trace, total: Any, count: Any) -> Any:
    return attempt(trace, QUOTIENT, _quotient_of_arrays, (total, count))()


def _quotient_of_arrays(total: Any, count: Any) -> Any:
    return (total / count).astype(total.dtype)


def _declined(*_: object) -> None:
    """Stand in for a rule that declines. NumPy's code then starts from the beginning."""


def _after_warning(function: Function, result: Any) -> Prepared:
    """Prepare the result, after NumPy's own warning for an array of one NaN.

    It is all in C, so that the warning names the caller's line.
    """
    warning = map(operator.call, [functools.partial(function, np.full(1, np.nan))])
    return map(operator.itemgetter(1), zip(warning, [result])).__next__
