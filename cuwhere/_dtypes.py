"""Result dtypes and scalar values. NumPy is asked for both, as its answers vary by version."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._access import Access

_NUMBERS = {
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
}
_BOTH = np.array([True, False])


@functools.lru_cache(maxsize=128)
def name_of(dtype: np.dtype) -> str:
    return dtype.name  # NumPy works it out anew each time, in Python


def is_number(dtype: np.dtype) -> bool:
    """Whether the kernels can cast and test this dtype."""
    return name_of(dtype) in _NUMBERS


def is_movable(dtype: np.dtype) -> bool:
    """Whether the kernels can select this dtype as raw bytes."""
    # isbuiltin is 2 for dtypes of other libraries, such as float8.
    number_or_time = dtype.kind in "biufcmM" or (dtype.isbuiltin == 2 and not dtype.hasobject)
    return number_or_time and dtype.isnative and dtype.itemsize in (1, 2, 4, 8, 16)


def stand_in(branch: Access) -> Any:
    """One element that promotes as `branch` does."""
    zero = np.zeros((), branch.dtype)
    return zero.item() if branch.home == "weak" else zero


def result_dtype(x: Access, y: Access, requested: np.dtype | None) -> np.dtype:
    if requested is not None:
        check_cast("x", stand_in(x), requested)
        check_cast("y", stand_in(y), requested)
        return requested
    try:
        return np.where(_BOTH, stand_in(x), stand_in(y)).dtype
    except np.exceptions.DTypePromotionError as error:
        raise type(error)(f"x ({x.dtype}) and y ({y.dtype}) have no common dtype") from error


def check_cast(name: str, branch: Any, dtype: np.dtype) -> None:
    source = np.dtype(int) if type(branch) is int else np.asarray(branch).dtype
    weak = type(branch) is int and dtype.kind in "iu"  # its value decides, in `cast`
    if not weak and not np.can_cast(source, dtype, "same_kind"):
        raise TypeError(f"cannot cast {name} from {source} to {dtype} under the rule 'same_kind'")


def cast(name: str, branch: Any, dtype: np.dtype) -> np.ndarray:
    """A host branch as a requested dtype: Python numbers must fit, elements overflow silently."""
    if type(branch) not in (int, float, complex):
        with np.errstate(all="ignore"):
            return np.asarray(branch).astype(dtype, copy=False)
    try:
        return np.asarray(branch, dtype)
    except OverflowError as error:
        raise OverflowError(f"{name} is {branch}, which does not fit {dtype}") from error


def promoted_pair(branches: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Two scalar branches as `np.where` converts them, with its warnings and errors."""
    pair = np.where(_BOTH, *branches)
    return pair[:1], pair[1:]
