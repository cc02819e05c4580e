"""What the kernels take, and result dtypes. NumPy is asked for those, as they vary by version."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .access import WEAK, Access
from .interrupts import silent

BOOL, OBJECT = np.dtype(bool), np.dtype(object)
PYTHON_NUMBERS: tuple[type, ...] = (int, float, complex)  # the weak types; a bool is not one
COUNT_TYPE = type(np.count_nonzero(np.empty(0)))  # it varies by version

_NUMBERS = {
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
}
_REAL = {bool, int, float, *(np.dtype(code).type for code in "?bhilqBHILQefd")}
_NONE = np.empty(0, bool)

numpy_where = np.where.__wrapped__  # type: ignore[attr-defined]  # never dispatches back to us


def spelling(dtype: np.dtype) -> Hashable:
    """What a cache key needs beside the dtype: long equals long long, M8[1000ms] equals M8[s],
    and metadata is not compared."""
    if dtype.isbuiltin or (dtype.metadata is None and dtype.kind in "biufc"):
        return dtype.num
    return (dtype.num, dtype.str) if dtype.metadata is None and dtype.names is None else id(dtype)


@functools.lru_cache(maxsize=128)
def name_of(dtype: np.dtype) -> str:
    return dtype.name  # NumPy works it out anew each time, in Python


def is_number(dtype: np.dtype) -> bool:
    """Whether the kernels can cast and test this dtype."""
    return name_of(dtype) in _NUMBERS


def is_short_float(dtype: np.dtype) -> bool:
    return name_of(dtype) in ("float16", "bfloat16")


def is_movable(dtype: np.dtype) -> bool:
    """Whether the host kernels can select this dtype as raw bytes."""
    if dtype.kind in "SU":
        return dtype.isnative and dtype.itemsize > 0
    # isbuiltin is 2 for dtypes of other libraries, such as float8.
    number_or_time = dtype.kind in "biufcmM" or (dtype.isbuiltin == 2 and not dtype.hasobject)
    return number_or_time and dtype.isnative and dtype.itemsize in (1, 2, 4, 8, 16)


def is_castable(source: np.dtype, target: np.dtype) -> bool:
    """Whether the kernels make this cast. One that drops imaginary parts must warn."""
    if not (is_number(source) and is_number(target)):
        return source == target and is_movable(target)
    return target.isnative and (source.kind != "c" or target.kind in "cb")


def sample(branch: Access) -> np.ndarray | complex:
    """Promotes as `branch` does, and has no item that a cast could refuse."""
    return branch.dtype.type(0).item() if branch.home is WEAK else np.empty(0, branch.dtype)


def where_dtype(x: Access, y: Access) -> np.dtype:
    try:
        return numpy_where(_NONE, sample(x), sample(y)).dtype
    except np.exceptions.DTypePromotionError as error:
        raise type(error)(f"x ({x.dtype}) and y ({y.dtype}) have no common dtype") from error


def select_dtype(conditions: Sequence[Access], branches: Sequence[Access]) -> np.dtype:
    """Whether `np.select` can cast a Python number depends on its value, so that is left until
    the number is converted."""
    samples = [*map(sample, branches)]
    try:
        common = np.empty(0, np.result_type(*samples))
    except np.exceptions.DTypePromotionError as error:  # `np.select` raises no subclass
        raise TypeError(f"the choices and the default have no common dtype: {error}") from None
    *choices, default = (common if b.home is WEAK else s for b, s in zip(branches, samples))
    return np.select([np.empty(0, c.dtype) for c in conditions], choices, default).dtype


@functools.lru_cache(maxsize=128)
def casts_safely(source: np.dtype | type, target: np.dtype) -> bool:
    """Under the rule "same_kind". A Python integer's value decides, when it is converted."""
    return (source is int and target.kind in "iu") or np.can_cast(source, target, "same_kind")


def check_cast(name: str, branch: Access, dtype: np.dtype) -> None:
    weak_integer = branch.home is WEAK and branch.dtype.kind == "i"
    if not casts_safely(int if weak_integer else branch.dtype, dtype):
        raise TypeError(
            f"cannot cast {name} from {branch.dtype} to {dtype} under the rule 'same_kind'"
        )


def is_modest(number: Any) -> bool:
    """Whether this is a real number that every float takes without a warning."""
    if type(number) not in _REAL:
        return False
    size = abs(float(number)) if type(number) is not int else abs(number)
    return 1e-4 < size < 6e4 or size in (0, math.inf) or size != size


@silent
def silent_cast(value: object, dtype: np.dtype) -> np.ndarray:
    return np.asarray(value, dtype)


def is_flexible(dtype: np.dtype) -> bool:
    """Whether NumPy would complete it from what is cast, as it does a bare "U" or "M8"."""
    return not dtype.itemsize or (dtype.kind in "mM" and np.datetime_data(dtype)[0] == "generic")


def cast(name: str, branch: object, dtype: np.dtype) -> np.ndarray:
    """A host branch as a requested dtype: Python numbers must fit, elements overflow silently."""
    if type(branch) not in (*PYTHON_NUMBERS, list, tuple):
        return silent_cast(np.asarray(branch), dtype)
    try:
        return np.asarray(branch, dtype)
    except OverflowError as error:
        raise OverflowError(f"{name} is {branch}, which does not fit {dtype}") from error
