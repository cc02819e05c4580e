"""When a remembered step holds for other numbers than those that it was recorded with."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._plan.dtypes import spelling

INTEGERS = frozenset({int, *(np.dtype(code).type for code in "bhilqBHILQ")})
COMPLEX = frozenset({complex, np.complex64, np.complex128})
NUMBERS = INTEGERS | COMPLEX | {float, np.float16, np.float32, np.float64}
SPECIAL_EXPONENTS = (-1, 0, 0.5, 1, 2)  # `**` calls another ufunc for each


def exact_key(value: Any) -> Hashable:
    """Equal only for values that no operation tells apart. They hold no array and run no code."""
    kind: type = type(value)
    if kind is int or kind is bool or kind is str or kind is type or value is None:
        return kind, value
    if kind is float or kind is complex:
        return kind, struct.pack("dd", value.real, value.imag)
    if kind is slice or kind is range:
        return kind, *map(exact_key, (value.start, value.stop, value.step))
    if isinstance(value, np.generic | np.ndarray):
        return kind, value.dtype, value.tobytes()
    return kind, value, isinstance(value, np.dtype) and (spelling(value), value.isbuiltin)


def may_be_shared(number: Any) -> bool:
    """Whether a rule may have this very object as a constant of its own."""
    if type(number) is float and not math.isfinite(number):
        return True
    return type(number) in (int, float) and -5 <= number <= 1024 and 2 * number % 1 == 0


class Use(NamedTuple):
    """Of a number, as a constant of a formula."""

    register: int
    dtype: np.dtype
    is_exponent: bool

    def takes(self, number: Any) -> bool:
        """Whether a rule would do no more with this number than convert it, without a word."""
        kind = self.dtype.kind
        if self.is_exponent and (number in SPECIAL_EXPONENTS or (kind == "i" and number < 0)):
            return False
        if type(number) in INTEGERS:
            low, high = _integers_of(self.dtype)
            return bool(low <= int(number) <= high)
        return kind == "c" or (kind == "f" and type(number) not in COMPLEX)


@functools.lru_cache(maxsize=32)
def _integers_of(dtype: np.dtype) -> tuple[int, int]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (-(2**53), 2**53) if dtype.kind in "fc" else (1, 0)  # so that they are rounded once
