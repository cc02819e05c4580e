"""Programs that are called again and again: loops through time, and short GPU programs.

`CASES[name](side)` gives a function and its arguments, for about side² items.
"""

from __future__ import annotations

from typing import Any

import numpy as np

ndtr: Any = None  # CuPy's, once a device runs these


def _normal(*shape: int, dtype: str = "f4", seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def _uniform(low: float, high: float, *shape: int, dtype: str = "f4", seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)
