"""Rules for the elementwise operations of `np.ma`, with the values that it leaves under a mask."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..._adapters.operations import Function
from ..._graph.ufuncs import OPERATORS
from ..ir.draft import Declined
from ..replay.trace import Trace
from .masks import (
    Mask,
    blank,
    check_operands,
    data_of,
    is_masked,
    ma,
    mask_of,
    masked_like,
    result_on_examples,
    strong,
    union,
)
from .means import COMPARISONS, SCALARS, applied, cast, chosen, formula, has_any

_OWN_OPERATORS = (operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv)


def _domain_of(ufunc: np.ufunc) -> Any:
    """Return NumPy's own test for operands that are out of range, which is inlined, or None."""
    return ma().core.ufunc_domain.get(ufunc)


def operate(trace: Trace, function: Any, /, *operands: Any) -> Any:
    """The rule of an operator."""
    shape = check_operands(*operands)
    if isinstance(operands[0], np.generic):
        raise Declined("a number of NumPy's on the left may take it to a ufunc")
    example = result_on_examples(trace, function, operands, {})
    if function in COMPARISONS:
        parts = _comparison(trace, function, shape, *operands)
    elif function is operator.pow:
        parts = _power(trace, example, shape, *operands)
    elif function in _OWN_OPERATORS:
        parts = _binary(trace, OPERATORS[function], shape, *operands)
    else:
        parts = _wrapped(trace, OPERATORS[function], shape, *operands)
    return masked_like(trace, example, *parts)


def numpys_ufunc(trace: Trace, function: Any, /, *operands: Any) -> Any:
    shape, example = check_operands(*operands), result_on_examples(trace, function, operands, {})
    return masked_like(trace, example, *_wrapped(trace, function, shape, *operands))


def own_ufunc(trace: Trace, function: Any, /, *operands: Any) -> Any:
    """The rule of one such as `np.ma.sqrt`."""
    shape, example = check_operands(*operands), result_on_examples(trace, function, operands, {})
    steps: Function = _unary if len(operands) == 1 else _binary
    return masked_like(trace, example, *steps(trace, function.f, shape, *operands))


def power(trace: Trace, function: Any, a: Any, b: Any, /) -> Any:
    shape, example = check_operands(a, b), result_on_examples(trace, function, (a, b), {})
    return masked_like(trace, example, *_power(trace, example, shape, a, b))


# Each of these returns the data and the mask.


def _wrapped(trace: Trace, ufunc: np.ufunc, shape: Any, *operands: Any) -> tuple[Any, Mask]:
    """Return a NumPy ufunc's result on all the data, and the mask that `__array_wrap__` gives
    it."""
    arrays, masks = [*map(data_of, operands)], [*map(mask_of, operands)]
    data = applied(ufunc, *arrays)
    if len(masks) == 1:
        mask = masks[0] if masks[0].exists(trace) else blank(shape)
    elif masks[0].items is masks[1].items is not None:
        mask = masks[0] if masks[0].has_any(trace) else Mask()
    else:
        mask = union(trace, shape, masks, shrinks=True)
    if (domain := _domain_of(ufunc)) is None:
        return data, mask
    outside, fill = Mask(applied(domain, *arrays)), ma().core.ufunc_fills[ufunc]
    if len(masks) == 1:  # the test is itself masked, which counts as outside
        outside = union(trace, shape, [outside, mask_of(operands[0])], shrinks=False)
    data = chosen(outside.items, data.dtype.type(fill if len(masks) == 1 else fill[-1]), data)
    is_shared = any(mask is own for own in masks)
    if is_shared and not outside.has_any(trace):
        return data, mask
    return data, union(trace, shape, [mask, outside], shrinks=len(masks) > 1)


@formula
def _is_invalid(result: Any, domain: Any, *arrays: Any) -> Any:
    return ~np.isfinite(result) if domain is None else ~np.isfinite(result) | domain(*arrays)


def _unary(trace: Trace, ufunc: np.ufunc, shape: Any, a: Any) -> tuple[Any, Mask]:
    array, mask = strong(a), mask_of(a)
    data = applied(ufunc, array)
    if (domain := _domain_of(ufunc)) is not None:
        mask = union(trace, shape, [Mask(_is_invalid(data, domain, array)), mask], shrinks=False)
    if mask.items is not None and np.can_cast(array.dtype, data.dtype, "same_kind"):
        data = chosen(mask.items, cast(array, data.dtype), data)
    return data, mask


@formula
def _with_dividend(result: Any, mask: Any, dividend: Any) -> Any:
    result, hidden = np.where(mask, result.dtype.type(0), result), np.multiply(mask, dividend)
    return result + hidden if np.can_cast(hidden.dtype, result.dtype) else result


def _binary(trace: Trace, ufunc: np.ufunc, shape: Any, a: Any, b: Any) -> tuple[Any, Mask]:
    left, right, masks = strong(a), strong(b), [mask_of(a), mask_of(b)]
    data = applied(ufunc, left, right)
    if (domain := _domain_of(ufunc)) is not None:
        invalid = Mask(_is_invalid(data, domain, left, right))
        mask = union(trace, shape, [invalid, *masks], shrinks=False)
        return _with_dividend(data, mask.items, left), mask
    mask = union(trace, shape, masks, shrinks=False)
    return data if mask.items is None else chosen(mask.items, cast(left, data.dtype), data), mask


def _comparison(trace: Trace, compare: Function, shape: Any, a: Any, b: Any) -> tuple[Any, Mask]:
    data, masks = applied(compare, strong(a), strong(b)), [mask_of(a), mask_of(b)]
    mask = union(trace, shape, masks, shrinks=True)
    if mask.items is not None and compare in (operator.eq, operator.ne):
        sides = [np.False_ if side.items is None else side.items for side in masks]
        data = chosen(mask.items, applied(compare, *sides), data)
    return data, mask


def _power(trace: Trace, example: Any, shape: Any, a: Any, b: Any) -> tuple[Any, Mask]:
    base, mask = strong(a), union(trace, shape, [mask_of(a), mask_of(b)], shrinks=True)
    data = applied(np.power, base, strong(b))
    data = data if mask.items is None else chosen(mask.items, base, data)
    if data.dtype.kind != "f":
        return data, mask
    invalid = _is_invalid(data, None)
    if not is_masked(a) or a._fill_value is None:  # it gets the default only by using that
        example._fill_value = None
        if not has_any(trace, "a power's fill value", invalid):
            return data, mask
    data = chosen(invalid, data.dtype.type(example.fill_value), data)
    return data, union(trace, shape, [mask, Mask(invalid)], shrinks=True)


# Functions and methods


def on_data(trace: Trace, function: Any, condition: Any, x: Any, y: Any, /) -> Any:
    """The rule of `np.where`, which sees only the data."""
    return applied(function, *map(data_of, (condition, x, y)))


def where(trace: Trace, function: Any, condition: Any, x: Any, y: Any, /) -> Any:
    shape = check_operands(condition, x, y)
    if type(condition) in SCALARS or condition.dtype.kind != "b":
        raise Declined("its condition is not an array of bools")
    example = result_on_examples(trace, function, (condition, x, y), {})
    test, unknown = data_of(condition), mask_of(condition)
    if unknown.items is not None:
        test = chosen(unknown.items, False, test)
    sides = [mask_of(x).items, mask_of(y).items]
    taken = Mask()
    if any(side is not None for side in sides):
        taken = Mask(chosen(test, *(False if side is None else side for side in sides)))
    mask = union(trace, shape, [unknown, taken], shrinks=True)
    return masked_like(trace, example, chosen(test, strong(x), strong(y)), mask)


def _masking(trace: Trace, example: Any, a: Any, *conditions: Mask, keeps: bool = False) -> Any:
    """Return a copy that is also masked there. Unless it `keeps` a new mask, that may shrink."""
    own = mask_of(a)
    shrinks = not keeps and (own.items is None or own.may_shrink)
    mask = union(trace, a.shape, [own, *conditions], shrinks)
    mask.may_shrink &= shrinks
    return masked_like(trace, example, applied(np.copy, data_of(a)), mask)


def _checked_example(trace: Trace, function: Any, a: Any, *numbers: Any) -> Any:
    check_operands(a)
    if type(a) in SCALARS or not all(type(number) in SCALARS for number in numbers):
        raise Declined("it compares with something other than a number")
    return result_on_examples(trace, function, (a, *numbers), {})


def masked_where(trace: Trace, function: Any, condition: Any, a: Any, /) -> Any:
    check_operands(condition, a)
    if type(a) in SCALARS or type(condition) in SCALARS or condition.dtype.kind != "b":
        raise Declined("its condition is not an array of bools")
    if condition.shape != a.shape:
        raise Declined("")
    example = result_on_examples(trace, function, (condition, a), {})
    return _masking(trace, example, a, Mask(data_of(condition)), mask_of(condition))


def masked_invalid(trace: Trace, function: Any, a: Any, /) -> Any:
    example = _checked_example(trace, function, a)
    return _masking(trace, example, a, Mask(_is_invalid(data_of(a), None)), keeps=True)


def masked_by_comparison(trace: Trace, function: Any, x: Any, value: Any, /) -> Any:
    """The rule of `masked_equal`, `masked_less` and their like."""
    example = _checked_example(trace, function, x, value)
    compare = getattr(np, function.__name__.removeprefix("masked_"))
    return _masking(trace, example, x, Mask(applied(compare, data_of(x), strong(value))))


@formula
def _is_inside(data: Any, low: Any, high: Any) -> Any:
    return (data >= low) & (data <= high)


@formula
def _is_outside(data: Any, low: Any, high: Any) -> Any:
    return (data < low) | (data > high)


def masked_by_interval(trace: Trace, function: Any, x: Any, v1: Any, v2: Any, /) -> Any:
    """The rule of `masked_inside` and `masked_outside`."""
    example = _checked_example(trace, function, x, v1, v2)
    if is_masked(x) and not _can_be_filled(x):
        raise Declined("its fill value does not fit")
    test = _is_inside if function.__name__ == "masked_inside" else _is_outside
    return _masking(trace, example, x, Mask(test(data_of(x), *((v2, v1) if v2 < v1 else (v1, v2)))))


def _can_be_filled(a: Any) -> bool:
    """Return whether the fill value fits the dtype.

    Otherwise `filled` makes an array of objects.
    """
    return a._fill_value is None or np.can_cast(
        np.asarray(a._fill_value).dtype, a.dtype, "same_kind"
    )


@formula
def _is_near(data: Any, value: Any) -> Any:
    return np.isclose(data, value) if data.dtype.kind == "f" else np.equal(data, value)


def masked_values(trace: Trace, function: Any, x: Any, value: Any, /) -> Any:
    example, data, hidden = (
        _checked_example(trace, function, x, value),
        data_of(x),
        mask_of(x).items,
    )
    data = applied(np.copy, data) if hidden is None else chosen(hidden, example.data[0], data)
    return masked_like(trace, example, data, Mask(_is_near(data, value), may_shrink=True))


def filled(trace: Trace, function: Any, a: Any, /, fill_value: Any = None) -> Any:
    if not is_masked(a) or not (fill_value is None or type(fill_value) in SCALARS):
        raise Declined("")
    check_operands(a)
    example, mask = result_on_examples(trace, function, (a, fill_value), {}), mask_of(a)
    if example.dtype != a.dtype or not mask.has_any(trace):
        raise Declined("with nothing masked, it gives the array's own memory")
    return chosen(mask.items, example[0], data_of(a))


def astype(trace: Trace, function: Any, a: Any, /, dtype: Any) -> Any:
    shape, example = check_operands(a), result_on_examples(trace, function, (a, dtype), {})
    if example.dtype.kind not in "biuf":
        raise Declined("")
    mask = union(trace, shape, [mask_of(a)], shrinks=False)
    return masked_like(trace, example, cast(data_of(a), example.dtype), mask)


def array(trace: Trace, function: Any, data: Any, /, mask: Any = None, **settings: Any) -> Any:
    """The rule of `np.ma.array`, which shares its operands' memory. So they are computed."""
    raise Declined("it takes its operands' memory")


METHODS: dict[str, Function] = {"filled": filled, "astype": astype}
FUNCTIONS: dict[str, Function] = {"where": where, "power": power, "filled": filled}
FUNCTIONS |= {"masked_where": masked_where, "masked_invalid": masked_invalid}
FUNCTIONS |= {"masked_inside": masked_by_interval, "masked_outside": masked_by_interval}
FUNCTIONS |= {"masked_values": masked_values, "array": array, "MaskedArray": array}
for _name in "equal not_equal less less_equal greater greater_equal".split():
    FUNCTIONS[f"masked_{_name}"] = masked_by_comparison
