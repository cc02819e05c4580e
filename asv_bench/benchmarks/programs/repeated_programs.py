"""Programs that are called again and again: loops through time, and short ones for a GPU.

`CASES[name](side)` gives a function and its arguments, for about side² items.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ..harness.table import Case
from . import device_passes

with contextlib.suppress(ImportError):  # the row that needs it is then skipped
    from scipy.special import ndtr


def _normal(*shape: int, dtype: str = "f4", seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def _uniform(high: float, *shape: int, low: float = 0, dtype: str = "f4", seed: int = 0) -> Any:
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def heat(u, steps, alpha=0.2):
    for _ in range(steps):
        u[1:-1, 1:-1] += alpha * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
        u[0, :] = 1.0
        u[-1, :] = u[-2, :]
        u[:, 0] = u[:, 1]
        u[:, -1] = u[:, -2]
    return u


def laplacian(a):
    return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1) - 4 * a


def gray_scott(u, v, steps, feed=0.04, kill=0.06):
    for _ in range(steps):
        uvv = u * v * v
        u = u + 0.16 * laplacian(u) - uvv + feed * (1 - u)
        v = v + 0.08 * laplacian(v) + uvv - (feed + kill) * v
    return u, v


def masked_statistics(x, quality):
    good = (quality < 3) & np.isfinite(x)
    n = good.sum()
    mean = np.where(good, x, 0).sum() / n
    variance = np.where(good, (x - mean) ** 2, 0).sum() / n
    return mean, np.sqrt(variance), np.where(good, x, -np.inf).max()


def black_scholes(s, k, t, r=0.02, v=0.3):
    d1 = (np.log(s / k) + (r + 0.5 * v**2) * t) / (v * np.sqrt(t))
    d2 = d1 - v * np.sqrt(t)
    call = s * ndtr(d1) - k * np.exp(-r * t) * ndtr(d2)
    return call, call - s + k * np.exp(-r * t)


def threshold(rgb):
    gray = 0.299 * rgb[..., 0].astype(np.float32) + 0.587 * rgb[..., 1].astype(np.float32)
    gray += 0.114 * rgb[..., 2].astype(np.float32)
    mask = gray > gray.mean()
    return np.where(mask[..., None], rgb, 0), mask.sum()


def particles(pos, vel, dt=0.01, box=10.0):
    r2 = (pos * pos).sum(axis=1, keepdims=True) + 0.1
    vel -= dt * pos / r2**1.5
    pos += dt * vel
    pos %= box
    return 0.5 * (vel**2).sum()


def reaction(u, v, steps):
    for _ in range(steps):
        uvv = u * v * v
        u += 0.16 * laplacian(u) - uvv + 0.035 * (1 - u)
        v += 0.08 * laplacian(v) + uvv - (0.035 + 0.065) * v
    return u, v


def pressure(p, source, dx, dy, rounds):
    scale = 2 * (dx**2 + dy**2)
    for _ in range(rounds):
        old = p.copy()
        across, along = old[1:-1, 2:] + old[1:-1, :-2], old[2:, 1:-1] + old[:-2, 1:-1]
        p[1:-1, 1:-1] = (across * dy**2 + along * dx**2) / scale - dx**2 * dy**2 / scale * source[
            1:-1, 1:-1
        ]
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[:, 0] = p[:, 1]
        p[-1, :] = 0
    return p


def _chemicals(side: int) -> Case:
    rng = np.random.default_rng(7)
    return reaction, 1 - 0.1 * rng.random((side, side)), 0.2 * rng.random((side, side)), 50


def _cavity(side: int) -> Case:
    source = np.random.default_rng(8).normal(size=(side, side))
    return pressure, np.zeros((side, side)), source, 2 / (side - 1), 3 / (side - 1), 50


LOOPS: dict[str, Callable[[int], Case]] = {"reaction": _chemicals, "pressure": _cavity}
CASES: dict[str, Callable[[int], Case]] = {
    "heat": lambda n: (heat, _uniform(1, n, n), 10),
    "gray_scott": lambda n: (gray_scott, _uniform(1, n, n), _uniform(0.3, n, n, seed=1), 4),
    "masked_statistics": lambda n: (
        masked_statistics,
        _normal(n, n),
        _uniform(4, n, n, dtype="u1", seed=1),
    ),
    "black_scholes": lambda n: (
        black_scholes,
        *(_uniform(9, n * n, low=1, seed=seed) for seed in range(3)),
    ),
    "half_attention": device_passes.CASES["half_attention"],
    "threshold": lambda n: (threshold, _uniform(255, n, n, 3, dtype="u1")),
    "particles": lambda n: (particles, _uniform(10, n * n, 3), _normal(n * n, 3)),
}
