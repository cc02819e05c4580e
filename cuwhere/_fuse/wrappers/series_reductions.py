"""Reductions of a `Series`. They take pandas' steps, and so give its bytes."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..._adapters.operations import Function
from ..ir.draft import Declined
from ..replay.trace import Trace
from .means import applied, formula, is_installed, real_now
from .series import example_of, pandas, values_of

# Each formula skips the items that are not `is_present`, unless that is None. It returns None if
# too few are left.


@formula
def _sum(values: Any, is_present: Any, ddof: int) -> Any:
    return (values if is_present is None else np.where(is_present, values, 0)).sum()


@formula
def _mean(values: Any, is_present: Any, ddof: int) -> Any:
    dtype = values.dtype if values.dtype.kind == "f" else np.dtype(float)
    total = (values if is_present is None else np.where(is_present, values, 0)).sum(None, dtype)
    count = values.size if is_present is None else is_present.sum()
    return total / dtype.type(count) if count else None


@formula
def _variance(values: Any, is_present: Any, ddof: int) -> Any:
    values = values if values.dtype.kind == "f" else values.astype(float)
    total = (values if is_present is None else np.where(is_present, values, 0)).sum(None, float)
    number = values.dtype.type
    count = number(values.size if is_present is None else is_present.sum())
    if count <= ddof:
        return None
    squares = np.square(total / count - values)
    total = (squares if is_present is None else np.where(is_present, squares, 0)).sum()
    del squares
    return number(total / (count - number(ddof)))


@formula
def _least(values: Any, is_present: Any, ddof: int) -> Any:
    least = (values if is_present is None else np.where(is_present, values, np.inf)).min()
    return least if is_present is None or is_present.any() else None


@formula
def _most(values: Any, is_present: Any, ddof: int) -> Any:
    most = (values if is_present is None else np.where(is_present, values, -np.inf)).max()
    return most if is_present is None or is_present.any() else None


_STEPS: dict[str, Any] = {"sum": _sum, "mean": _mean, "min": _least, "max": _most}
_STEPS |= {"var": _variance, "std": _variance}
_ACCELERATED = ("var", "std", "min", "max")  # by bottleneck


@functools.cache
def _has_known_steps(name: str, dtype: np.dtype) -> bool:
    """Return whether the installed pandas reduces in the order that is known here."""

    def agrees(values: np.ndarray) -> bool:
        ours = _STEPS[name].__wrapped__(values, values == values if dtype.kind == "f" else None, 1)
        theirs = getattr(pandas().Series(values), name)()
        return bool((np.sqrt(ours) if name == "std" else ours) == theirs)

    samples = np.sin(np.arange(8 * 300).reshape(8, -1) ** 2.0) * 50 + 50
    samples[:, ::7] = np.nan if dtype.kind == "f" else 0
    return all(map(agrees, samples.astype(dtype)))


def _is_accelerated() -> bool:
    return is_installed("bottleneck") and pandas().get_option("compute.use_bottleneck")


def reduce(trace: Trace, function: Any, series: Any, /, *, skipna: Any = True) -> Any:
    return spread(trace, function, series, skipna=skipna)


def spread(
    trace: Trace, function: Any, series: Any, /, *, skipna: Any = True, ddof: Any = 1
) -> Any:
    name, values = function.__name__, values_of(series)
    if type(skipna) is not bool or type(ddof) is not int or not 0 <= ddof < 2**20:
        raise Declined("")
    if name in _ACCELERATED and _is_accelerated():
        raise Declined("pandas hands it to bottleneck")
    if not _has_known_steps(name, series.dtype):
        raise Declined("this pandas takes other steps")
    is_present = applied(np.equal, values, values) if skipna and series.dtype.kind == "f" else None
    result = _STEPS[name](values, is_present, ddof)
    del is_present
    if result is None:
        raise Declined("it has too few items")
    return _as_pandas_gives(
        trace, function, series, applied(np.sqrt, result) if name == "std" else result
    )


def _as_pandas_gives(trace: Trace, function: Function, series: Any, number: Any) -> Any:
    """Return the number as NumPy's or as Python's, whichever pandas' options ask for."""
    return type(function(example_of(series)))(*real_now(trace, function, number))


@formula
def _count(values: Any) -> Any:
    return (values == values).sum()


def count(trace: Trace, function: Any, series: Any, /) -> Any:
    return _as_pandas_gives(trace, function, series, _count(values_of(series)))


def any_or_all(trace: Trace, function: Any, series: Any, /) -> Any:
    if series.dtype.kind == "f":
        raise Declined("")
    found = applied(getattr(np, function.__name__), values_of(series))
    return _as_pandas_gives(trace, function, series, found)


METHODS: dict[str, Function] = dict.fromkeys(["sum", "mean", "min", "max"], reduce)
METHODS |= {"var": spread, "std": spread, "count": count, "any": any_or_all, "all": any_or_all}
