"""Formulas whose time goes into arithmetic, not memory: a long one, and costly branches."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np

import cuwhere

from ..harness.contenders import Call, load_kernels, parallel_loop
from ..harness.outcomes import agreement, demand, quietly
from ..harness.table import Figures, Table
from ..harness.timing import race, warm
from ..harness.workloads import HOST_SIZE, Maker

POLYNOMIAL_SIZE, BRANCH_SIZE = HOST_SIZE // 16, HOST_SIZE // 8
COEFFICIENTS = tuple(np.float32(1 / n) for n in range(2, 14))
COSTLY: dict[str, Callable[[Any], Any]] = {
    "log": np.log,
    "sin": np.sin,
    "arctan": np.arctan,
    "** 2.4": lambda x: x**2.4,
}
LIMITS = {"50%": 0.0, "5%": 1.645}  # that so many of a normal distribution's items exceed
BRANCHES = {f"{name}, {share} selected": (name, share) for name in COSTLY for share in LIMITS}
LAZY, PARTS = "with lazy", "its parts"


def polynomial(x: Any) -> Any:
    """Twelve multiplications and twelve additions."""
    value = np.float32(1)
    for coefficient in COEFFICIENTS:
        value = value * x + coefficient
    return np.where(x > 0, value, 0)


@parallel_loop
def _polynomial_loop(x: np.ndarray) -> np.ndarray:
    out = np.empty_like(x)
    for k in numba.prange(x.size):
        value = np.float32(1)
        for coefficient in COEFFICIENTS:
            value = value * x[k] + coefficient
        out[k] = value if x[k] > 0 else np.float32(0)
    return out


def _race(function: Callable[[Any], Any], x: np.ndarray, others: Mapping[str, Call]) -> Figures:
    load_kernels()
    plain = functools.partial(quietly(function), x)
    ours: dict[str, Call] = {
        "cuwhere": functools.partial(cuwhere.fuse(function), x),
        LAZY: lambda: function(cuwhere.lazy(x)),
    }
    for call in ours.values():
        warm(call)
        demand(agreement(call(), plain()), exact=True)
    return race({**ours, "numpy": plain, **others})


def _polynomial(_: str) -> Figures:
    x = Maker(POLYNOMIAL_SIZE).signed(POLYNOMIAL_SIZE)
    demand(agreement(_polynomial_loop(x), polynomial(x)), exact=False)
    return _race(polynomial, x, {"numba": functools.partial(_polynomial_loop, x)})


def _branch(row: str) -> Figures:
    name, share = BRANCHES[row]
    costly, limit = COSTLY[name], LIMITS[share]
    x = Maker(BRANCH_SIZE).rng.normal(size=BRANCH_SIZE)
    mask = x > limit
    selected = x[mask]
    parts = {PARTS: lambda: (costly(selected), cuwhere.where(mask, x, 0))}
    return _race(lambda x: np.where(x > limit, costly(x), 0), x, parts)


POLYNOMIAL = Table("formula", ["polynomial"], ["cuwhere", LAZY, "numpy", "numba"], _polynomial)
COSTLY_BRANCHES = Table("branch", [*BRANCHES], ["cuwhere", LAZY, "numpy", PARTS], _branch)
