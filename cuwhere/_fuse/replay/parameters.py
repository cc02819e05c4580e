"""When a step holds for other numbers than those that it was learnt with."""

from __future__ import annotations

import functools
import struct
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ..._plan.dtypes import spelling

INTEGERS = frozenset({int, *(np.dtype(code).type for code in "bhilqBHILQ")})
COMPLEX = frozenset({complex, np.complex64, np.complex128})
NUMBERS = INTEGERS | COMPLEX | {float, np.float16, np.float32, np.float64}
SPECIAL_EXPONENTS = (-1, 0, 0.5, 1, 2)  # `**` calls another ufunc for each


def exact_key(value: Any) -> Hashable:
    """Return a key that is equal only for inert values that no operation tells apart."""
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


class Use(NamedTuple):
    """A use of a number as a parameter of a formula."""

    register: int
    dtype: np.dtype
    is_exponent: bool

    def takes(self, number: Any) -> bool:
        """Return whether a rule would only convert this number, with no warning or error."""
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
