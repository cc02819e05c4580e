"""`nanmean`, `nanvar` and `nanstd` of host floats, to be followed in place of NumPy's code.

They take NumPy's steps, and so give its bytes. But its code keeps each full-size value in a
variable, which a pass must then store. Each also says whether a slice had too few items.
"""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from .._rules.calls import (
    Args,
    Function,
    Keywords,
    Prepared,
    giving,
    ignores_errors,
    shows_warnings_as_usual,
)

_FLOATS = np.dtype(np.float32), np.dtype(np.float64)
_MOST_DDOF = 8


def nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> tuple[Any, bool]:
    total, count = _total_and_count(a.copy("K"), axis, keepdims)
    return (total / count).astype(a.dtype), not count.all()


def nanvar(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> tuple[Any, bool]:
    total, count = _total_and_count(a.copy("K"), axis, True)
    mean = (total / count).astype(a.dtype)
    squares = _squared_deviations(a.copy("K"), mean).sum(axis, None, None, keepdims)
    freedom = count - ddof if ddof else count
    if has_too_few := bool(count.min() <= ddof):
        freedom = np.where(freedom > 0, freedom, np.nan)
    return (squares / (freedom if keepdims else freedom.squeeze(axis))).astype(a.dtype), has_too_few


def nanstd(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> tuple[Any, bool]:
    variance, has_too_few = nanvar(a, axis, ddof=ddof, keepdims=keepdims)
    return np.sqrt(variance), has_too_few


def _total_and_count(copy: Any, axis: Any, keepdims: bool) -> tuple[Any, Any]:
    is_absent = np.isnan(copy)
    np.copyto(copy, 0, where=is_absent)
    return copy.sum(axis, None, None, keepdims), (~is_absent).sum(axis, np.intp, None, keepdims)


def _squared_deviations(copy: Any, mean: Any) -> Any:
    is_absent = np.isnan(copy)
    copy -= mean
    np.copyto(copy, 0, where=is_absent)
    copy *= copy
    return copy


VERSIONS: dict[object, Function] = {np.nanmean: nanmean, np.nanvar: nanvar, np.nanstd: nanstd}


def serves(function: Function, args: Args, kwargs: Keywords) -> bool:
    """Whether NumPy's could not raise. The first argument is an `ndarray`, or its stand-in."""
    array, given = args[0], dict(zip(["axis"], args[1:]), **kwargs)
    names = {"axis", *(VERSIONS[function].__kwdefaults__ or ())}
    if len(given) < len(args) - 1 + len(kwargs) or not given.keys() <= names:
        return False
    axis, ddof, keepdims = given.get("axis"), given.get("ddof", 0), given.get("keepdims", False)
    is_axis = axis is None or (type(axis) is int and -array.ndim <= axis < array.ndim)
    is_usual = type(ddof) is int and 0 <= ddof <= _MOST_DDOF and type(keepdims) is bool
    is_quiet = ignores_errors() and shows_warnings_as_usual()
    return is_axis and is_usual and is_quiet and array.dtype in _FLOATS and array.size > 0


def delivered(function: Function, result: Any, has_too_few: bool) -> Prepared:
    """The warning is NumPy's own, for an array of one NaN. All in C, so that it names the line."""
    if not has_too_few:
        return giving(result)
    warning = map(operator.call, [functools.partial(function, np.full(1, np.nan))])
    return map(operator.itemgetter(1), zip(warning, [result])).__next__
