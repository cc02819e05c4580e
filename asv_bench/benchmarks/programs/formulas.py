"""Ten whole statements. Each is written once, over `xp`, a library's few functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..harness.workloads import Maker

Leaves = tuple[np.ndarray, ...]


class Library(NamedTuple):
    where: Callable[..., Any]
    log: Callable[..., Any]
    own_select: Callable[..., Any] | None = None
    abs: Callable[..., Any] = abs  # `cupy.fuse` cannot trace Python's

    def select(self, conditions: Sequence[Any], choices: Sequence[Any], default: Any) -> Any:
        if self.own_select:
            return self.own_select(conditions, choices, default)
        for condition, choice in zip(conditions[::-1], choices[::-1]):
            default = self.where(condition, choice, default)
        return default


class Statement(NamedTuple):
    leaves: Callable[[Maker], Leaves]
    formula: Callable[..., Any]  # of a Library and the leaves
    numexpr: str = ""  # of the leaves as a, b and c
    exact_on_gpu: bool = True


def _divisor(m: Maker) -> np.ndarray:
    return m.signed(m.size) * m.coin(m.size, 0.99)


def _bands(m: Maker) -> Leaves:
    quality = m.runs(m.plane(), 64, 0.2) * np.uint16(8) + np.uint16(64)
    return m.field(500, 6000, "u2"), m.field(200, 3000, "u2"), quality


def _raw(m: Maker) -> Leaves:
    return (m.field(7000, 40_000, "u2") * m.runs(m.plane(), 64, 0.93),)


def _ndvi(xp: Library, nir: Any, red: Any, qa: Any) -> Any:
    n, r = nir.astype(np.float32), red.astype(np.float32)
    return xp.where((qa & 24) == 0, (n - r) / (n + r), np.nan)


def _huber(xp: Library, x: Any, y: Any) -> Any:
    d = x - y
    return xp.where(xp.abs(d) <= 1, 0.5 * d * d, xp.abs(d) - 0.5)


_CLASSES = [np.uint8(n) for n in range(5)]


def _reclassify(xp: Library, c: Any) -> Any:
    ranges = [(c >= low) & (c < high) for low, high in ((10, 30), (30, 50), (50, 60), (70, 90))]
    return xp.select(ranges, _CLASSES[1:], _CLASSES[0])


def _trapezoid(xp: Library, t: Any) -> Any:
    return xp.select([t < 0, t < 10, t < 25, t < 35], [0, t / 10, 1, (35 - t) / 10], 0)


STATEMENTS = {
    "valid_range": Statement(
        lambda m: (m.field(-200, 2000),),
        lambda xp, dem: xp.where((dem > 200) & (dem < 1500), dem, np.nan),
        "where((a > 200) & (a < 1500), a, nan)",
    ),
    "leaky_relu": Statement(
        lambda m: (m.signed(m.size),),
        lambda xp, x: xp.where(x > 0, x, 0.125 * x),
        "where(a > 0, a, 0.125 * a)",
    ),
    "safe_divide": Statement(
        lambda m: (m.signed(m.size), _divisor(m)),
        lambda xp, x, y: xp.where(y != 0, x / y, 0),
        "where(b != 0, a / b, 0)",
    ),
    "ndvi": Statement(_bands, _ndvi, "where((c & 24) == 0, (a * 1.0 - b) / (a * 1.0 + b), nan)"),
    "scale_nodata": Statement(
        _raw,
        lambda xp, raw: xp.where(raw == 0, np.nan, raw.astype(np.float32) * 2.75e-5 - 0.2),
        "where(a == 0, nan, a * 0.0000275 - 0.2)",
    ),
    "huber": Statement(
        lambda m: (m.signed(m.size), m.signed(m.size)),
        _huber,
        "where(abs(a - b) <= 1, 0.5 * (a - b) * (a - b), abs(a - b) - 0.5)",
    ),
    "log_positive": Statement(
        lambda m: (m.signed(m.size),),
        lambda xp, x: xp.where(x > 0, xp.log(x), 0),
        "where(a > 0, log(a), 0)",
        exact_on_gpu=False,
    ),
    "reclassify": Statement(
        lambda m: (m.field(0, 100, "u1"),),
        _reclassify,
        "where((a >= 10) & (a < 30), 1, where((a >= 30) & (a < 50), 2,"
        " where((a >= 50) & (a < 60), 3, where((a >= 70) & (a < 90), 4, 0))))",
    ),
    "trapezoid": Statement(
        lambda m: (m.field(-10, 45),),
        _trapezoid,
        "where(a < 0, 0, where(a < 10, a / 10.0,"
        " where(a < 25, 1, where(a < 35, (35 - a) / 10.0, 0))))",
    ),
    "scaled_attention": Statement(
        lambda m: (m.causal(), m.signed((2, 12, *m.causal().shape[2:]))),
        lambda xp, causal, scores: xp.where(causal, scores * 0.125, -np.inf),
        "where(a, b * 0.125, -inf)",
    ),
}
