"""Kernels that turn one or two dense runs into a mask, with the truth of NumPy's ufuncs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .jit import helper, kernel
from .native import load, store

# Whether a comparison holds for operands that are (less, equal, neither).
TRUTH = {
    "less": (True, False, False),
    "less_equal": (True, True, False),
    "equal": (False, True, False),
    "not_equal": (True, False, True),
}


@kernel
def predicate(name: str, left: str, right: str) -> Callable[..., None]:
    if name not in TRUTH:
        holds = getattr(np, name)

        def classify(mask: int, a: int, _b: int, length: int) -> None:
            for i in range(length):
                store("u1", mask, i, holds(load(left, a, i)))

        return classify

    if_less, if_equal, otherwise = TRUTH[name]
    order = _complex if left.startswith("complex") else _real if left == right else _mixed_signs

    def compare(mask: int, a: int, b: int, length: int) -> None:
        for i in range(length):
            less, equal = order(load(left, a, i), load(right, b, i))
            store("u1", mask, i, if_equal if equal else if_less if less else otherwise)

    return compare


@helper
def _real(a: Any, b: Any) -> tuple[bool, bool]:
    return a < b, a == b


@helper
def _mixed_signs(a: Any, b: Any) -> tuple[bool, bool]:
    """int64 against uint64, either way round; Numba would round both to float64."""
    unsigned = (a >= 0) & (b >= 0)
    less, equal = _real(np.uint64(a), np.uint64(b))
    return (a < 0) | (unsigned & less), unsigned & equal


@helper
def _complex(a: Any, b: Any) -> tuple[bool, bool]:
    ordered = (a.imag == a.imag) & (b.imag == b.imag)
    return ((a.real < b.real) & ordered) | ((a.real == b.real) & (a.imag < b.imag)), a == b
