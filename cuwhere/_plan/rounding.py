"""Ufuncs whose last bits depend on strides, as NumPy leaves its vector loops for some of those."""

from __future__ import annotations

import functools

import numpy as np

from .access import Ints
from .costs import TRANSCENDENTAL
from .interrupts import silent

SAMPLES = 4096


def odd_steps(shape: Ints, strides: Ints, width: int, axis: int | None = None) -> set[int]:
    """Return the kinds of step other than one item that a loop may take: -1, or 2 for any longer.

    The loop runs along the array's own fastest axis, or along `axis`, which counts from the end.
    """
    moving = [stride for stride, extent in zip(strides, shape) if stride and extent > 1]
    steps = {min(moving, key=abs, default=0)}
    if axis is not None and -axis <= len(shape) and shape[axis] > 1:
        steps.add(strides[axis])
    return {-1 if step < 0 else 2 for step in steps - {0, width}}


@functools.lru_cache(maxsize=512)
def may_depend_on_steps(function: np.ufunc, dtypes: tuple[np.dtype, ...]) -> bool:
    """Return whether NumPy may have loops for these inputs that round in different ways."""
    if function.nout > 1 or len({*dtypes}) > 1:  # a cast goes through a dense buffer
        return False
    return dtypes[0].kind == "c" or (dtypes[0].kind == "f" and function.__name__ in TRANSCENDENTAL)


@functools.lru_cache(maxsize=512)
@silent
def depends_on_step(function: np.ufunc, dtypes: tuple[np.dtype, ...], at: int, step: int) -> bool:
    """Return whether such a step through one input, or after those the result, changes a bit."""
    if not may_depend_on_steps(function, dtypes):
        return False
    arrays = [_samples(dtype, seed) for seed, dtype in enumerate(dtypes, 1)]
    usual = function(*arrays)
    arrays.append(np.empty_like(usual))
    stepped = np.empty(2 * usual.size, arrays[at].dtype)[::step][: usual.size]
    stepped[...], arrays[at] = arrays[at], stepped
    return not np.array_equal(function(*arrays), usual, equal_nan=True)


def _samples(dtype: np.dtype, seed: int) -> np.ndarray:
    if dtype == np.float16:  # every one, as few differ once they are rounded to so few bits
        return (np.arange(1 << 16) * (2 * seed - 1)).astype(np.uint16).view(dtype)
    spiral = np.exp(1j * seed * np.arange(SAMPLES)) * np.linspace(0.1, 9, SAMPLES)
    return (spiral if dtype.kind == "c" else spiral.real).astype(dtype)
