"""Masked assignment in place, beside NumPy's three spellings of it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import cuwhere

from ..harness.contenders import check, load_kernels
from ..harness.table import Figures, Table
from ..harness.timing import race
from ..harness.workloads import HOST_SIZE, Maker

MASKS: dict[str, Callable[[Maker], np.ndarray]] = {
    "Random, half true": lambda m: m.coin(m.size),
    "7% true, in runs of 16": lambda m: m.runs(m.size, 16, 0.07),
    "Half true, in runs of 8,192": lambda m: m.runs(m.size, 8192),
    "0.01% true": lambda m: m.coin(m.size, 1e-4),
}
WAYS: dict[str, Callable[[np.ndarray, np.ndarray], Any]] = {
    "cuwhere": lambda a, mask: cuwhere.where(mask, 0, a, out=a),
    "a[mask] = 0": lambda a, mask: a.__setitem__(mask, 0),
    "np.putmask": lambda a, mask: np.putmask(a, mask, 0),
    "np.copyto": lambda a, mask: np.copyto(a, 0, where=mask),
}


def _measure(row: str) -> Figures:
    load_kernels()
    m = Maker(HOST_SIZE)
    mask, x = MASKS[row](m), m.data(m.size)
    for way in WAYS.values():
        way(a := x.copy(), mask)
        check(a, np.where(mask, 0, x))
    return race({name: functools.partial(way, x, mask) for name, way in WAYS.items()})


TABLE = Table("mask", [*MASKS], [*WAYS], _measure)
