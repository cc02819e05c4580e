"""What the thread count, the scheduler and `out=` change."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import cuwhere

from .contenders import checked, load_kernels
from .table import Figures, Table
from .timing import race
from .workloads import build

OPTIONS: dict[str, dict[str, Any]] = {
    "pool, all threads": {"scheduler": "pool"},
    "prange, all threads": {"scheduler": "prange"},
    "one thread": {"threads": 1},
}


def _threads(row: str) -> Figures:
    load_kernels()
    operands = build(row)

    def under(options: dict[str, Any]) -> np.ndarray:
        with cuwhere.options(**options):
            return cuwhere.where(*operands)

    expected = np.where(*operands)
    return race({n: checked(functools.partial(under, o), expected) for n, o in OPTIONS.items()})


def _output(row: str) -> Figures:
    load_kernels()
    c, x, y = build(row)
    expected, outs = np.where(c, x, y), zip(OUTPUT.contenders, (None, np.ones_like(x), x))
    where = functools.partial(cuwhere.where, c, x, y)
    return race({name: checked(functools.partial(where, out=out), expected) for name, out in outs})


THREADS = Table("layout", ["in_cache", "dense_f32", "transposed"], [*OPTIONS], _threads)
OUTPUT = Table(
    "layout", ["dense_f32", "long_runs", "rgb_key"], ["new array", "out=", "in place"], _output
)
