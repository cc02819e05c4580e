"""Jobs for the operands that are never expanded. Each builds its operands for about a size."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import cuwhere

from ..harness.contenders import checked, load_kernels
from ..harness.table import Figures, Table
from ..harness.timing import race
from ..harness.workloads import HOST_SIZE, Maker, Operands


def _relu(m: Maker) -> Operands:
    x = m.data(m.size) - 128
    return cuwhere.compare(x, ">", 0), x, 0


def _fill_nan(m: Maker) -> Operands:
    x = np.where(m.runs(m.size, 16, 0.07), np.nan, m.data(m.size))
    return cuwhere.isnan(x), 0, x


def _arrow_nulls(m: Maker) -> Operands:
    """A column sliced at row 5, so its bitmap starts inside a byte."""
    bitmap = cuwhere.pack(m.coin(m.size + 5, 0.9))
    return cuwhere.Bits(bitmap, m.size, offset=5), m.data(m.size + 5, "f8")[5:], 0


def _token_mask(m: Maker) -> Operands:
    vocabulary = min(50_257, m.size)
    batch = m.size // vocabulary
    words = m.rng.integers(-(2**31), 2**31, (batch, -(-vocabulary // 32)), np.int32)
    return cuwhere.Bits(words, vocabulary), m.data((batch, vocabulary)), -np.inf


def _coarse_land(m: Maker) -> Operands:
    rows, columns = (n | 1 for n in m.plane(16))
    land = m.runs((rows // 4 + 1, columns // 4 + 1), 22, 0.67)
    fine = cuwhere.project(land, (rows, columns), lambda i, j: (i // 4, j // 4))
    return fine, m.data((16, rows, columns)), np.nan


def _block_sparse(m: Maker) -> Operands:
    n = math.isqrt(m.size)
    blocks = m.coin((n // 64 + 1,) * 2, 0.25)
    return cuwhere.project(blocks, (n, n), lambda q, k: (q // 64, k // 64)), *_scores(m, n)


def _banded(m: Maker) -> Operands:
    n = math.isqrt(m.size)
    window = abs(np.arange(n // 16 + 1) - n // 32) < n // 256 + 1
    return cuwhere.project(window, (n, n), lambda q, k: (k - q + n - 1) // 32), *_scores(m, n)


def _scores(m: Maker, n: int) -> tuple[np.ndarray, float]:
    return m.data((n, n), "f2"), -np.inf


JOBS: dict[str, Callable[[Maker], Operands]] = {
    "relu": _relu,
    "fill_nan": _fill_nan,
    "arrow_nulls": _arrow_nulls,
    "token_mask": _token_mask,
    "coarse_land": _coarse_land,
    "block_sparse": _block_sparse,
    "banded": _banded,
}

WAYS: dict[str, Callable[..., Any]] = {
    "cuwhere": cuwhere.where,
    "materialize + cuwhere": lambda c, x, y: cuwhere.where(c.materialize(), x, y),
    "materialize + numpy": lambda c, x, y: np.where(c.materialize(), x, y),
}


def _measure(row: str) -> Figures:
    load_kernels()
    operands = JOBS[row](Maker(HOST_SIZE))
    expected = WAYS["materialize + numpy"](*operands)
    return race({n: checked(functools.partial(w, *operands), expected) for n, w in WAYS.items()})


TABLE = Table("job", [*JOBS], [*WAYS], _measure)
