"""Passes that a GPU has little time for: reductions of narrow items, and steps that are slow there.

`CASES[name](side)` gives a function and its arguments, for about side² items.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from ..harness.table import Case


def _uniform(shape: tuple[int, ...] | int, dtype: str, high: float = 99) -> np.ndarray:
    return np.random.default_rng(0).uniform(0, high, shape).astype(dtype)


def inverted_with_peak(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    y = 99 - x
    return y, y.max()


def half_attention(scores: np.ndarray, keep: np.ndarray) -> np.ndarray:
    s = np.where(keep, scores * 0.125, scores.dtype.type(-1e4))
    e = np.exp(s - s.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def channel_sums(image: np.ndarray) -> np.ndarray:
    return (image >> 1).sum(axis=(0, 1))


def brightest_channel(image: np.ndarray) -> np.ndarray:
    return (255 - image).max(axis=-1)


def outer_product(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.exp(-x * x)[:, None] * np.cos(y)


def wrapped(x: np.ndarray) -> np.ndarray:
    return x % 8 + np.fmod(x, 3)


def magnitude(z: np.ndarray) -> np.ndarray:
    return abs(z) * 2


def _inverted(dtype: str, side: int) -> Case:
    return inverted_with_peak, _uniform((side, side), dtype)


def _image(side: int) -> np.ndarray:
    return _uniform((side, side // 3, 3), "u1", 256)


CASES: dict[str, Callable[[int], Case]] = {
    **{
        f"inverted_with_peak, {dtype}": functools.partial(_inverted, dtype)
        for dtype in ("uint8", "float16", "float32")
    },
    "half_attention": lambda side: (
        half_attention,
        _uniform((4, side // 2, side // 2), "f2", 4),
        np.tri(side // 2, dtype=bool),
    ),
    "channel_sums": lambda side: (channel_sums, _image(side)),
    "brightest_channel": lambda side: (brightest_channel, _image(side)),
    "outer_product": lambda side: (outer_product, _uniform(side, "f4", 2), _uniform(side, "f4")),
    "wrapped": lambda side: (wrapped, _uniform(side * side, "f4")),
    "magnitude": lambda side: (magnitude, _uniform(2 * side * side, "f4").view("c8")),
}
