"""The workloads: layouts and masks as real call sites have them, built for a given output size."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

Operands = tuple[Any, Any, Any]

# CUWHERE_BENCH_SIZE shrinks every benchmark, to check that they run.
FULL_SIZE = 16_000_000
HOST_SIZE = int(os.environ.get("CUWHERE_BENCH_SIZE", FULL_SIZE))
DEVICE_SIZE = 8 * HOST_SIZE
TINY = HOST_SIZE < 100_000  # then nothing is repeated, and no figure means anything


class Maker:
    """Seeded data for about `size` output elements. An odd size gives odd extents."""

    def __init__(self, size: int, seed: int = 0) -> None:
        self.size, self.rng = size, np.random.default_rng(seed)

    def _bits(self, shape: Any, dtype: str) -> np.ndarray:
        """Integers of the dtype's whole range, which come many times faster than bounded ones."""
        count = int(np.prod(shape))
        words = self.rng.bit_generator.random_raw(-(-count * np.dtype(dtype).itemsize // 8))
        return words.view(dtype)[:count].reshape(shape)

    def data(self, shape: Any, dtype: str = "f4") -> np.ndarray:
        return np.maximum(self._bits(shape, "u1"), 1).astype(dtype, copy=False)

    def signed(self, shape: Any) -> np.ndarray:
        return self.rng.random(shape, np.float32) * 4 - 2

    def field(self, low: float, high: float, dtype: str = "f4") -> np.ndarray:
        """A smooth plane, with hills a few hundred items wide."""
        down, across = (
            np.sin(np.arange(n, dtype="f4") / self.rng.uniform(40, 80)) for n in self.plane()
        )
        return ((down[:, None] + across + 2) * ((high - low) / 4) + low).astype(dtype, copy=False)

    def causal(self) -> np.ndarray:
        """The mask of 24 attention heads."""
        tokens = max(math.isqrt(self.size // 24) // 16 * 16, 2) | self.size % 2
        return np.tri(tokens, dtype=bool)[None, None]

    def coin(self, shape: Any, share: float = 0.5) -> np.ndarray:
        return self._bits(shape, "u2") < round(share * 2**16)

    def runs(self, shape: Any, mean: float, share: float = 0.5) -> np.ndarray:
        """True and false runs in turn, of geometric lengths that average `mean`."""
        size = int(np.prod(shape))
        pairs = int(size / mean) + 16
        chances = [min(1 / (2 * mean * part), 1) for part in (share, 1 - share)]
        lengths = self.rng.geometric(chances, (pairs, 2)).ravel()
        return np.resize(np.tile([True, False], pairs).repeat(lengths), size).reshape(shape)

    def plane(self, depth: int = 1) -> tuple[int, int]:
        """Rows and columns, about 3:4, of `depth` planes that together hold `size` elements."""
        rows = max(math.isqrt(self.size * 3 // (4 * depth)), 1)
        return rows | self.size % 2, max(self.size // (depth * rows), 1) | self.size % 2


def _dense(dtype: str, size: int | None = None) -> Callable[[Maker], Operands]:
    def make(m: Maker) -> Operands:
        n = min(size or m.size, m.size) | m.size % 2
        return m.coin(n), m.data(n, dtype), m.data(n, dtype)

    return make


def _land_sea(m: Maker) -> Operands:
    return m.runs(m.plane(16), 88, 0.67), m.data((16, *m.plane(16))), np.nan


def _rgb_key(m: Maker) -> Operands:
    plane = m.plane(3)
    return m.runs((*plane, 1), 22), m.data((*plane, 3), "u1"), m.data((*plane, 3), "u1")


def _row_reset(m: Maker) -> Operands:
    rows = max(m.size // 12, 1)
    return m.coin((rows, 1), 0.02), m.data(12), m.data((rows, 12))


def _attention(m: Maker) -> Operands:
    causal = m.causal()
    return causal, m.data((2, 12, *causal.shape[2:]), "f2"), -np.inf


def _fortran(m: Maker) -> Operands:
    shape = (*m.plane(155), 155)
    return m.runs(shape, 186).T, m.data(shape).T, 0


def _transposed(m: Maker) -> Operands:
    return m.coin(m.plane()), m.data(m.plane()[::-1]).T, m.data(m.plane())


def _shifted(m: Maker) -> Operands:
    a = m.data(m.size + 1)
    return m.coin(m.size), a[1:], a[:-1]


WORKLOADS: dict[str, Callable[[Maker], Operands]] = {
    "dense_u8": _dense("u1"),
    "dense_f16": _dense("f2"),
    "dense_f32": _dense("f4"),
    "dense_f64": _dense("f8"),
    "in_cache": _dense("f4", 2**17),
    "long_runs": lambda m: (m.runs(m.size, 8192), m.data(m.size), m.data(m.size)),
    "nodata_fill": lambda m: (m.runs(m.plane(), 16, 0.07), 0.0, m.data(m.plane())),
    "land_sea": _land_sea,
    "rgb_key": _rgb_key,
    "row_reset": _row_reset,
    "attention": _attention,
    "fortran": _fortran,
    "transposed": _transposed,
    "shifted": _shifted,
    "every_other": lambda m: (m.coin(m.size), m.data(2 * m.size)[::2], m.data(m.size)),
    "mixed": lambda m: (m.coin(m.size), m.data(m.size, "i2"), m.data(m.size)),
    "flag_word": lambda m: (m.data(m.size, "u2") * m.coin(m.size), m.data(m.size), 0.0),
}


def build(name: str, size: int = HOST_SIZE, seed: int = 0) -> Operands:
    return WORKLOADS[name](Maker(size, seed))


def input_bytes(operands: Iterable[Any]) -> int:
    return sum(getattr(operand, "nbytes", 0) for operand in operands)
