"""Seeded random layouts, which find what a chosen table hides."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

import cuwhere

from ..harness.contenders import checked, load_kernels
from ..harness.table import Figures, Table
from ..harness.timing import TURN, nothing, race
from ..harness.workloads import HOST_SIZE, TINY, Maker, Operands

COUNT, SIZE = 8 if TINY else 150, HOST_SIZE * 3 // 16
KINDS = ["plain", "broadcast", "permuted", "cropped", "stepped", "flipped"]
SHORT = [2, 3, 4, 5, 7, 8, 12, 16, 31]
DTYPES = ["uint8", "int16", "float32", "float64"]


class View(NamedTuple):
    kind: str
    axes: tuple[int, ...]  # those it acts on; if permuted, all of them, slowest first

    def make(self, m: Maker, shape: tuple[int, ...], dtype: str) -> np.ndarray:
        fill = m.coin if dtype == "bool" else functools.partial(m.data, dtype=dtype)
        if self.kind == "permuted":
            return fill([shape[axis] for axis in self.axes]).transpose(np.argsort(self.axes))
        stored, cuts = [*shape], [slice(None)] * len(shape)
        for axis in self.axes:
            n = shape[axis]
            stored[axis], cuts[axis] = {
                "broadcast": (1, slice(None)),
                "cropped": (n + 2, slice(1, -1)),
                "stepped": (2 * n, slice(None, None, 2)),
                "flipped": (n, slice(None, None, -1)),
            }[self.kind]
        return fill(stored)[tuple(cuts)]

    def __str__(self) -> str:
        if self.kind == "permuted":
            return f"stored in axis order {self.axes}"
        return " on axis ".join([self.kind, *map(str, self.axes)])


class Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    views: tuple[View, ...]

    def operands(self) -> Operands:
        m, dtypes = Maker(0), ("bool", self.dtype, self.dtype)
        c, x, y = (view.make(m, self.shape, dtype) for view, dtype in zip(self.views, dtypes))
        return c, x, y

    def __str__(self) -> str:
        views = (f"{name} {view}" for name, view in zip(("mask", "x", "y"), self.views))
        return f"{self.dtype} {self.shape}: {'; '.join(views)}"


def layout(seed: int, size: int = SIZE) -> Layout:
    rng = np.random.default_rng(seed)
    ndim = int(rng.integers(1, 5))
    short = [int(rng.choice(SHORT)) for _ in range(ndim - 1) if rng.random() < 0.6]
    weights = rng.uniform(1, 2, ndim - len(short))
    long = (size / math.prod(short)) ** (weights / weights.sum())
    shape = tuple(max(round(n), 2) for n in rng.permutation([*short, *long]).tolist())

    def view(kind: str) -> View:
        if kind == "permuted":
            order = tuple(rng.permutation(ndim).tolist())
            return View(kind, order) if order != tuple(range(ndim)) else View("plain", ())
        return View(kind, () if kind == "plain" else (int(rng.integers(ndim)),))

    kinds = [str(kind) for kind in rng.choice(KINDS, 3)]
    if set(kinds) == {"broadcast"}:  # which could shrink the result
        kinds[1] = "plain"
    return Layout(shape, str(rng.choice(DTYPES)), tuple(map(view, kinds)))


def _measure(row: str) -> Figures:
    load_kernels()
    chosen = layout(int(row))
    operands = chosen.operands()
    dense = Layout((math.prod(chosen.shape),), chosen.dtype, (View("plain", ()),) * 3).operands()
    calls = {
        name: checked(functools.partial(cuwhere.where, *given), np.where(*given))
        for name, given in (("cuwhere", operands), ("dense", dense))
    }
    # No rival has workers to wait for, and 150 rows cannot afford long turns.
    return race(calls | {"numpy": functools.partial(np.where, *operands)}, TURN / 4, nothing)


TABLE = Table("seed", [*map(str, range(COUNT))], ["cuwhere", "dense", "numpy"], _measure)
