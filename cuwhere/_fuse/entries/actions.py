"""Notes on the calls that NumPy or CuPy make on real arrays, and on stores, as actions."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._adapters.nests import items_in
from ..._adapters.operations import Args, Function, Keywords
from ..._plan.dtypes import is_number
from ..._plan.interrupts import delivering
from ..replay.actions import Action
from ..replay.calls import NO_KEYWORDS
from ..replay.parameters import NUMBERS
from ..replay.values import is_array
from ..rules.ufuncs import OPERATOR_OPERATIONS
from .notes import Notes, variables_in
from .reasons import DEPENDS_ON_ITEMS, NoEntry
from .values import fix, read

# The shapes of these functions' results follow from their arguments' shapes, and they neither
# raise nor warn on an array's items. Each takes that many arrays, before any other argument.
ARRAYS_TAKEN = {
    **dict.fromkeys("zeros ones empty full eye arange linspace fftfreq rfftfreq".split(), 0),
    **dict.fromkeys(
        """sum prod min max amin amax any all mean std var ptp argmin argmax cumsum cumprod norm
        trace sort argsort copy astype array asarray asanyarray ascontiguousarray fill round around
        real imag zeros_like ones_like empty_like full_like reshape ravel flatten squeeze transpose
        swapaxes moveaxis expand_dims broadcast_to flip roll diff concatenate stack nan_to_num conj
        fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftn ifftn fftshift ifftshift reduce
        accumulate""".split(),
        1,
    ),
    **dict.fromkeys("dot outer inner tensordot cross convolve copyto".split(), 2),
    **dict.fromkeys("clip einsum _quotient_of_arrays".split(), 64),
}
OF_NUMBERS = {int, float, complex, bool, abs, min, max, round, pow, divmod, range}
OF_NUMBERS |= {value for value in vars(math).values() if callable(value)}
_CASTING = ("setitem", "astype", "copyto", "array", "asarray", "asanyarray", "ascontiguousarray")
_POWERS = ("pow", "ipow", "power", "cupy_power")


def is_elementwise(function: Any) -> bool:
    """Return whether it is an operator or a ufunc, of NumPy's or CuPy's."""
    return type(function).__name__ == "ufunc" or function in OPERATOR_OPERATIONS


def is_pure(function: Any) -> bool:
    """Return whether it makes a number of numbers, with no effects."""
    return is_elementwise(function) or function in NUMBERS


def compute(notes: Notes, function: Function, args: Args, kwargs: Keywords, result: Any) -> Any:
    """Note a function of numbers that has no effects. Return the result for the body to use."""
    source = _call(notes, function, args, kwargs)
    if not notes.from_work.isdisjoint(variables_in(source)):
        is_noted = notes.variable_of(result) and not any(result is value for value in args)
        return result if is_noted else library_call(notes, function, args, kwargs, result)
    return read(notes, source, result) if variables_in(source) else result


def library_call(
    notes: Notes, function: Function, args: Args, kwargs: Keywords, result: Any
) -> Any:
    """Note a call on real arrays or on NumPy's scalars, which has just been made."""
    given = items_in([*args, *kwargs.values()])
    has_arrays = any(is_array(v) or notes.variable_of(v) in notes.from_work for v in given)
    if not (has_arrays or any(map(is_array, items_in([result])))):
        if is_pure(function):
            return compute(notes, function, args, kwargs, result)
        fix(notes, [] if function in OF_NUMBERS else given)
        return result
    _check_repeatable(notes, function, args, kwargs, result)
    results = items_in([result])
    if result is None or any(notes.variable_of(value) for value in results):
        if _name_of(function) not in ("asarray", "asanyarray", "ascontiguousarray", "astype"):
            add_write(notes, function, args, kwargs)
        return result
    if not all(is_array(value) or _is_scalar(value) for value in results):
        raise NoEntry(DEPENDS_ON_ITEMS)
    source = _call(notes, function, args, kwargs)
    add_values(notes, source if type(result) in (tuple, list) else f"[{source}]", results)
    return result


def _is_scalar(value: object) -> bool:
    """Return whether it is a NumPy number that a variable can stand for.

    NumPy has but one of each bool.
    """
    return isinstance(value, np.generic) and type(value) in NUMBERS


def _check_repeatable(
    notes: Notes, function: Function, args: Args, kwargs: Keywords, result: Any
) -> None:
    """Refuse a call that could raise, warn or give another shape. Fix what must not vary."""
    name, arrays = _name_of(function), [*filter(is_array, items_in([*args, *kwargs.values()]))]
    made = [*filter(is_array, items_in(args[:1] if result is None else [result]))]
    is_complex = any(array.dtype.kind == "c" for array in arrays)
    is_cast = name in _CASTING or "dtype" in kwargs or "casting" in kwargs
    loses_imaginary = is_complex and is_cast and any(array.dtype.kind != "c" for array in made)
    if loses_imaginary or not all(array.size for array in arrays):
        raise NoEntry(f"its {name} may warn")
    may_not_convert = kwargs.get("casting") == "same_value" or not all(map(_has_numbers, arrays))
    if may_not_convert or _may_raise_on_items(function, args, kwargs, result):
        raise NoEntry(f"its {name} may raise")
    if name == "nan_to_num" and not is_array(result) and any(map(is_array, args)):
        raise NoEntry("its nan_to_num may write to an array of no axes")
    if function in (operator.getitem, operator.setitem):
        _check_index(notes, *args)
    elif is_elementwise(function) or (name in ("where", "cupy_where") and len(args) == 3):
        is_power = name in _POWERS
        for at, value in enumerate((*args, *kwargs.values())):
            # An exponent chooses the function, and an integer of Python's may not fit.
            if type(value) not in NUMBERS or type(value) is int or (is_power and at):
                fix(notes, value, takes_arrays=True)
    elif name in ARRAYS_TAKEN or type(function) is operator.attrgetter:
        count = ARRAYS_TAKEN.get(name, 1)
        others = [value for key, value in kwargs.items() if key not in ("out", "where", "like")]
        fix(notes, [*args[count:], *others])
        fix(notes, [value for value in args[:count] if count < 2 or not _is_scalar(value)], True)
    else:
        raise NoEntry(f"it calls {name}")


def _has_numbers(array: Any) -> bool:
    return is_number(array.dtype)


def _may_raise_on_items(function: Function, args: Args, kwargs: Keywords, result: Any) -> bool:
    """Return whether the call could raise on other items.

    An integer has no negative powers, and a matrix with a NaN has no singular values.
    """
    name = _name_of(function)
    second: Any = args[1] if len(args) > 1 else kwargs.get("ord")
    if name == "norm":
        return np.ndim(args[0]) > 1 and second in (2, -2, "nuc")
    if name in _POWERS and is_array(second):
        is_cast = len(args) > 2 or bool(kwargs)
        return np.result_type(result).kind == "i" or (is_cast and second.dtype.kind == "i")
    return getattr(function, "__self__", None) is np.power


def _check_index(notes: Notes, array: Any, index: Any, *values: Any) -> None:
    arrays = [*filter(is_array, items_in([index]))]
    is_filling = bool(values) and not is_array(values[0])
    for part in arrays:
        wraps = part.dtype.kind in "iu" and not isinstance(array, np.ndarray)
        if not (wraps or (part.dtype.kind == "b" and is_filling)):
            raise NoEntry("an index may raise, or select another number of items")
    fix(notes, index, takes_arrays=True)
    for value in values:
        is_float = isinstance(value, float | np.floating) and array.dtype.kind in "fc"
        fix(notes, None if is_float else value, takes_arrays=True)


def _name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def _call(notes: Notes, function: Function, args: Args, kwargs: Keywords) -> str:
    keywords = [f"**{notes.expression(dict(kwargs))}"] if kwargs else []
    return f"{notes.constant(function)}({', '.join([*map(notes.expression, args), *keywords])})"


def add_values(notes: Notes, source: str, values: Sequence[Any]) -> None:
    """Add the action whose source gives a sequence of these new values."""
    evaluate, inputs = notes.function_of(source)
    results = [*map(notes.new_register, values)]
    notes.add(Action(lambda data, *_: evaluate(*data), inputs, results), False)


def add_write(notes: Notes, function: Function, args: Args, kwargs: Keywords = NO_KEYWORDS) -> None:
    """Add a call that the caller could tell has been made."""
    binding = functools.partial(functools.partial, function)
    bind, inputs = notes.function_of(_call(notes, binding, args, kwargs))
    notes.add(Action(functools.partial(_write, bind), inputs, [0]), True)


def _write(bind: Callable[..., Any], data: list[Any], _: None, made: list[Any]) -> list[Any]:
    delivering([None], made)(bind(*data))
    return [None]
