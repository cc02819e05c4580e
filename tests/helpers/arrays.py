"""Awkward values and awkward layouts."""

import math
import os
import random

import numpy as np

try:
    from ml_dtypes import bfloat16, finfo
except ImportError:  # `make gpu` installs nothing
    bfloat16, finfo = None, np.finfo

BFLOATS = [np.dtype(bfloat16)] if bfloat16 else []
DTYPES = [*map(np.dtype, "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16".split()), *BFLOATS]
WIDTHS = [*map(np.dtype, ["u1", "f2", "f4", "i8", "c16"])]


def with_effort(count):
    """Of random examples. CUWHERE_TEST_EFFORT=20 makes a test a long hunt."""
    return math.ceil(count * float(os.environ.get("CUWHERE_TEST_EFFORT", 1)))


def examples(backend, host, device):
    """Decorates a property."""
    return Examples(with_effort(host if backend.name == "cpu" else device))


class Examples:
    """Makes `check(rng)` a function that tries it with one seeded `random.Random` after another."""

    def __init__(self, max_examples):
        self.max_examples = max_examples

    def __call__(self, check):
        return lambda: self._run(check)

    def _run(self, check):
        only = os.environ.get("CUWHERE_TEST_SEED")
        for seed in [only] if only else range(self.max_examples):
            try:
                check(random.Random(f"{check.__qualname__} {seed}"))
            except BaseException as error:  # pytest's own failures are no Exception
                error.add_note(f"CUWHERE_TEST_SEED={seed} runs this example alone")
                raise


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([0, 1, 2, 128, 255], np.uint8).view(bool)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        # Sums of two powers, give or take one, sit on the ties of every float format.
        ties = [2**a + 2 ** (a - b) + c for a in (14, 30, 62) for b in (8, 11) for c in (-1, 0, 1)]
        values = [0, 1, -1, 256, 65519, 65520, 2**62 + 2**38 + 1, limits.min, limits.max]
        values += [*ties, *(-tie for tie in ties)]
        return np.array([v for v in values if limits.min <= v <= limits.max], dtype)
    if dtype.kind == "c":
        parts = edge_values(np.dtype(dtype.char.lower()))[:9]
        return np.stack(np.meshgrid(parts, parts), -1).view(dtype).ravel()
    tiny = float(finfo(dtype).smallest_subnormal)
    values = [0.0, -0.0, 1.0, -1.0, np.nan, np.inf, -np.inf, tiny, -tiny, 65519.99, 65520, 1e-40]
    values += [1 + 2.0**-b + c for b in (8, 11, 24) for c in (-(2.0**-40), 0, 2.0**-40)]
    values += [2.0**-25, 2.0**-25 + 2.0**-60, 3 * 2.0**-25, 2.0**-14 - 2.0**-26, 3.4e38, 1e300]
    with np.errstate(all="ignore"):
        return np.array(values).astype(dtype)


def values(shape, dtype, seed=0):
    """Random bits, half of them replaced by edge values."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    size = int(np.prod(shape))
    array = rng.integers(0, 256, size * dtype.itemsize, np.uint8).view(dtype)
    chosen = rng.random(size) < 0.5
    array[chosen] = rng.choice(edge_values(dtype), chosen.sum())
    return array.reshape(shape)


def mask(shape, seed=0, run=1):
    size = int(np.prod(shape))
    coarse = np.random.default_rng(seed).random(size // run + 1) < 0.5
    return coarse.repeat(run)[:size].reshape(shape)


def shuffled(rng, items):
    return rng.sample(items, len(items))


def axis_order(rng, ndim):
    """C order half of the time, and else any."""
    return rng.choice([range(ndim), shuffled(rng, range(ndim))])


def any_shape(rng):
    """Mostly large enough for vectors, tiles and several blocks; sometimes degenerate."""
    extents = [1, 2, 3, 4, 5, 12, 16, 17, 33, 64, 70, 130, 257, 1500, 5000]
    chosen = []
    for _ in range(rng.choice([1, 2, 2, 2, 3, 3, 4])):
        room = [n for n in extents if n * math.prod(chosen) <= 40_000]
        chosen.append(rng.choice(room))
    return tuple(shuffled(rng, chosen))


def relaid(rng, array, unaligned=True):
    """The same values in a view of any axis order, steps, padding and offset."""
    ndim = array.ndim
    if not ndim or rng.random() < 1 / 4:
        return array
    axes = axis_order(rng, ndim)
    steps = rng.choices([1, 1, 1, 1, 1, -1, 2, -2], k=ndim - 1)
    steps.append(rng.choice([1, 1, 1, 1, -1, 2, 3, 4, 5]))
    pads = rng.choices([0, 0, 1, 16], k=ndim)
    extents = [array.shape[axis] for axis in axes]
    padded = [n * abs(step) + min(pad, 4 * n) for n, step, pad in zip(extents, steps, pads)]
    skew = rng.choice([0, 0, 1, 3]) * array.itemsize
    skew += unaligned and rng.random() < 1 / 16
    memory = np.full(skew + math.prod(padded) * array.itemsize, 0xA5, np.uint8)
    view = np.ndarray(padded, array.dtype, memory, skew)
    view = view[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, extents))]
    view = view.transpose(np.argsort(axes))
    view[...] = array
    return view


def broadcastable(rng, shape):
    if rng.random() < 1 / 2:
        return shape
    return tuple(rng.choice([n, n, 1]) for n in shape)[rng.randint(0, 1) :]


def operand(rng, shape, dtype):
    return relaid(rng, values(broadcastable(rng, shape), dtype, rng.randint(0, 99)))


def condition(rng, shape):
    truth = mask(broadcastable(rng, shape), rng.randint(0, 99), rng.choice([1, 1, 20, 6000]))
    dtype = rng.choice(["?", "?", "?", "u1", "i2", "f4"])
    return relaid(rng, np.asarray(truth).astype(dtype))
