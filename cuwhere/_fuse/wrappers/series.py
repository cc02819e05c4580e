"""Rules for pandas' `Series` of NumPy's numbers.

The items come from a formula. The name, `attrs` and dtype come from pandas' own operation on a
tiny example, and a rule declines unless the two dtypes agree.
"""

from __future__ import annotations

import functools
import operator
import sys
import weakref
from typing import Any

import numpy as np

from ..._adapters.nests import replaced
from ..._adapters.operations import Args, Function
from ..._graph.ufuncs import OPERATORS
from ..ir.draft import Declined
from ..replay.calls import giving
from ..replay.trace import Trace
from . import numexpr
from .means import (
    COMPARISONS,
    SCALARS,
    applied,
    cast,
    chosen,
    finish_writes,
    formula,
    has_any,
    is_bare,
    is_pending,
    is_real_number,
    on_example,
    real_now,
    usual_view,
)
from .shells import Later, Pending, fill, pending_of

_BY_UFUNC = {ufunc: function for function, ufunc in OPERATORS.items()}
_FLOORING = (operator.floordiv, operator.mod)
_LOGICAL = (operator.and_, operator.or_, operator.xor)


def pandas() -> Any:
    return sys.modules["pandas"]


def is_series(value: object) -> bool:
    return type(value) is pandas().Series


class PendingSeries(Pending):
    def put(self, shell: Any, *arrays: np.ndarray) -> None:
        shell._mgr.set_values(*arrays)


def values_of(value: Any) -> Any:
    """Return the array or the proxy of a `Series`, and any other value as it is."""
    if not is_series(value):
        return value
    pending = pending_of(value)
    return pending.data if pending else usual_view(value.values)


def series_of(trace: Trace, values: Any, index: Any) -> Any:
    """Return a `Series` of new values, which nothing else holds."""
    if not is_pending(values):
        return pandas().Series(*real_now(trace, "a Series", values), index, copy=False)
    zeros = np.ndarray(values.shape, values.dtype, bytes(8), strides=(0,))
    shell = pandas().Series(zeros, index, copy=False)
    PendingSeries(trace, shell, values)
    return shell


def example_of(value: Any, item: object = 1) -> Any:
    if is_series(value):
        return pandas().Series(np.full(2, item, value.dtype), copy=False).__finalize__(value)
    return np.full(2, item, value.dtype) if is_bare(value) else value


def _check_operands(trace: Trace, *operands: Any) -> None:
    """Decline unless they are numbers, and arrays and columns of numbers that need no aligning."""
    first, *others = filter(is_series, operands)
    for other in others:
        if not (other.index.is_(first.index) and other.index.names == first.index.names):
            finish_writes(trace, "comparing indexes")
            if other.index.dtype != first.index.dtype or not other.index.identical(first.index):
                raise Declined("its indexes differ")
    for value in operands:
        is_column = is_bare(value) and value.shape == first.shape and is_real_number(value.dtype)
        if not (is_column or is_series(value) or type(value) in SCALARS):
            raise Declined("an operand is neither a number nor a column of numbers")


def _like(trace: Trace, result: Any, values: Any, examples: Args, operands: Args) -> Any:
    """Return a `Series` of the values that is to the operands as `result` is to their examples."""
    if not (is_real_number(result.dtype) and result.dtype == values.dtype):
        raise Declined("pandas gives it another dtype")
    pairs = [pair for pair in zip(examples, operands) if is_series(pair[1])]
    shared = [operand.index for example, operand in pairs if example.index is result.index]
    index = shared[0] if shared else pairs[0][1].index.view()
    return series_of(trace, values, index).__finalize__(result)


def operate(trace: Trace, function: Any, /, *operands: Any) -> Any:
    """The rule of an operator or a ufunc. pandas hands a ufunc to its operator, if it has one."""
    _check_operands(trace, *operands)
    meant, arrays = _BY_UFUNC.get(function, function), [*map(values_of, operands)]
    if meant in OPERATORS:
        _check_operator(meant, operands)
        if meant not in (*COMPARISONS, *_LOGICAL):
            arrays = [*map(_as_python, arrays)]
        meant = numexpr.equivalent(meant, arrays)
    forms = [*map(_form_of, operands)]
    if None in forms:
        result = on_example(function, examples := [*map(example_of, operands)], {})
    else:
        result, examples = _on_examples_of(function, *forms)
    return _like(trace, result, applied(meant, *arrays), examples, operands)


def _form_of(value: Any) -> tuple[Any, ...] | None:
    """Return all that an operator's example needs of an operand, unless it has labels to copy."""
    if is_series(value):
        is_plain = not value.attrs and (value.name is None or type(value.name) is str)
        return (_column, value.dtype.char, value.name) if is_plain else None
    if is_bare(value):
        return np.ones, 2, value.dtype.char
    return type(value), 1 if _kind(value) == "f" else value


def _column(dtype: str, name: str | None) -> Any:
    return pandas().Series(np.ones(2, dtype), name=name)


@functools.lru_cache(maxsize=1024)
def _on_examples_of(function: Function, *forms: Any) -> tuple[Any, list[Any]]:
    examples = [make(*arguments) for make, *arguments in forms]
    return on_example(function, examples, {}), examples


def _as_python(value: Any) -> Any:
    return value.item() if isinstance(value, np.number) else value


def _kind(value: Any) -> str:
    return np.dtype(type(value)).kind if type(value) in SCALARS else value.dtype.kind


def _check_operator(function: Function, operands: Args) -> None:
    kinds = {*map(_kind, operands)}
    if function is operator.pos:
        raise Declined("pandas shares the memory")
    if function in _LOGICAL:
        if not (kinds == {"b"} or kinds <= {"i", "u"}):
            raise Declined("pandas converts its operands to bools")
    elif kinds == {"b"} and function not in (*COMPARISONS, operator.invert):
        raise Declined("it is arithmetic on bools")
    elif function in _FLOORING and not (type(operands[1]) in SCALARS and operands[1]):
        raise Declined("its dtype depends on whether it divides by zero")


def on_arrays(trace: Trace, function: Function, /, *args: Any, default: Any = 0) -> Any:
    """The rule of `np.where` and `np.select`, which see only the arrays."""
    given = (*args, default) if function is np.select and len(args) == 2 else args
    if len(given) == len(args) and not (type(default) is int and default == 0):
        raise Declined("")
    return applied(function, *replaced(given, values_of))


# Methods


def _check_holds(series: Any, other: Any) -> Any:
    """Return the other value in the column's dtype, which it must have no need to change."""
    dtype = series.dtype
    if type(other) not in SCALARS:
        if other.dtype == dtype:
            return other
    elif (_kind(other) == "b") == (dtype.kind == "b"):
        number = _as_python(other)
        item = on_example(dtype.type, [number], {})
        if item.item() == number or (item != item and dtype.kind == "f"):
            return item
    raise Declined("its dtype depends on the data")


def _replacing(
    trace: Trace, function: Function, operands: Args, examples: Args, is_replaced: Any, values: Any
) -> Later:
    """Return the result of a method that replaces items, as it does in the `examples`.

    If it replaces none, pandas shares the column's memory. Only a pass can tell, which is spared
    if the column is a shell that dies with this call.
    """
    result = _like(trace, on_example(function, examples, {}), values, examples, operands)
    source = weakref.ref(operands[0]) if pending_of(operands[0]) else giving(operands[0])

    def shared_if_unchanged() -> Any:
        if (series := source()) is None or has_any(trace, function, is_replaced):
            return result
        fill(trace, function, [series])
        unchanged = series.copy(deep=False)
        unchanged.index = result.index
        return unchanged

    return Later(shared_if_unchanged)


def where(trace: Trace, function: Any, series: Any, /, cond: Any, other: Any = np.nan) -> Any:
    """The rule of `where` and `mask`."""
    _check_operands(trace, series, cond, other)
    if type(cond) in SCALARS or cond.dtype.kind != "b":
        raise Declined("its condition is not a column of bools")
    item, is_mask = values_of(_check_holds(series, other)), function.__name__ == "mask"
    is_replaced = values_of(cond) if is_mask else applied(operator.invert, values_of(cond))
    values = chosen(is_replaced, item, values_of(series))
    examples = example_of(series), example_of(cond, is_mask), example_of(other)
    return _replacing(trace, function, (series, cond, other), examples, is_replaced, values)


def fillna(trace: Trace, function: Any, series: Any, /, value: Any) -> Any:
    _check_operands(trace, series, value)
    if series.dtype.kind != "f" or not (is_series(value) or type(value) in SCALARS):
        raise Declined("")
    if is_series(value) and not series.index.is_unique:
        raise Declined("its index has duplicates")
    item, is_missing = values_of(_check_holds(series, value)), applied(np.isnan, values_of(series))
    values = chosen(is_missing, item, values_of(series))
    examples = example_of(series, np.nan), example_of(value)
    return _replacing(trace, function, (series, value), examples, is_missing, values)


@formula
def _clipped(values: Any, lower: Any, upper: Any) -> Any:
    if upper is None:
        return values < lower, np.where(values < lower, lower, values)
    if lower is None:
        return values > upper, np.where(values > upper, upper, values)
    is_low, is_high = values < lower, values > upper
    return is_low | is_high, np.where(is_high, upper, np.where(is_low, lower, values))


def clip(trace: Trace, function: Any, series: Any, /, lower: Any = None, upper: Any = None) -> Any:
    given = [limit for limit in (lower, upper) if limit is not None]
    are_numbers = all(type(limit) in SCALARS and limit == limit for limit in given)
    if not (given and are_numbers and given == sorted(given)) or series.dtype.kind == "b":
        raise Declined("its limits are not numbers in order")
    limits = [None if limit is None else _check_holds(series, limit) for limit in (lower, upper)]
    is_replaced, values = _clipped(values_of(series), *limits)
    example = example_of(series)
    example.iloc[:] = np.array(_extremes(series.dtype), series.dtype)
    operands = series, lower, upper
    return _replacing(trace, function, operands, (example, lower, upper), is_replaced, values)


def _extremes(dtype: np.dtype) -> tuple[Any, Any]:
    return (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def between(
    trace: Trace, _: Any, series: Any, /, left: Any, right: Any, inclusive: Any = "both"
) -> Any:
    if type(inclusive) is not str or inclusive not in ("both", "neither", "left", "right"):
        raise Declined("")
    above = operate(
        trace, operator.ge if inclusive in ("both", "left") else operator.gt, series, left
    )
    below = operate(
        trace, operator.le if inclusive in ("both", "right") else operator.lt, series, right
    )
    return operate(trace, operator.and_, above, below)


def _of_items(trace: Trace, method: Function, series: Any, compute: Function, *args: Any) -> Any:
    """Return `method(series, *args)`, whose items are `compute(values, *args)`."""
    example = example_of(series)
    result = on_example(method, (example, *args), {})
    return _like(trace, result, applied(compute, values_of(series), *args), [example], [series])


@formula
def _is_present(values: Any) -> Any:
    return values == values


def isna(trace: Trace, function: Any, series: Any, /) -> Any:
    return _of_items(trace, function, series, np.isnan)


def notna(trace: Trace, function: Any, series: Any, /) -> Any:
    example = example_of(series)
    return _like(trace, function(example), _is_present(values_of(series)), [example], [series])


def absolute(trace: Trace, function: Any, series: Any, /) -> Any:
    return _of_items(trace, function, series, np.absolute)


def round_(trace: Trace, function: Any, series: Any, /, decimals: Any = 0) -> Any:
    if series.dtype.kind != "f" or type(decimals) is not int:
        raise Declined("")
    return _of_items(trace, function, series, np.round, decimals)


def astype(trace: Trace, function: Any, series: Any, /, dtype: Any) -> Any:
    example = example_of(series)
    result = on_example(function, (example, dtype), {}) if type(dtype) is not dict else example
    if result.dtype == series.dtype or not is_real_number(result.dtype):
        raise Declined("")
    if series.dtype.kind == "f" and result.dtype.kind in "iu":
        raise Declined("it can raise on its data")
    values = cast(values_of(series), result.dtype)
    return _like(trace, result, values, [example], [series])


def isin(trace: Trace, function: Any, series: Any, /, values: Any) -> Any:
    kinds = (int, float) if series.dtype == np.float64 else (int,)
    is_listed = type(values) in (list, tuple) and all(type(value) in kinds for value in values)
    if not (is_listed and values and series.dtype.kind != "b"):
        raise Declined("its values are not a plain list")
    if not all(abs(value) < 2**24 and _check_holds(series, value) == value for value in values):
        raise Declined("")
    return _of_items(trace, function, series, np.isin, values)


def only_reading(trace: Trace, function: Any, series: Any, /) -> Any:
    """The rule of a method that needs its own column in memory, and nothing else."""
    raise Declined("")


METHODS: dict[str, Function] = {"where": where, "mask": where, "fillna": fillna, "clip": clip}
METHODS |= {"isna": isna, "isnull": isna, "notna": notna, "notnull": notna, "between": between}
METHODS |= {"abs": absolute, "round": round_, "astype": astype, "isin": isin}
METHODS |= {"to_numpy": only_reading, "copy": only_reading}
