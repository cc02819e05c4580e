"""`python -m cuwhere --precompile`: fills the disk cache by making the calls that people make."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

import cuwhere

from ._cpu import cache, spare

COMMON = "bool uint8 uint16 int16 int32 int64 float16 float32 float64".split()
CODES = "uint8 uint16 int32 int64".split()
CAST_TARGETS = "uint8 int16 int32 int64 float32 float64".split()


def _use(dtype: np.dtype) -> None:
    x = np.ones((600, 600), dtype)
    mask = x.astype(bool)
    for view in (x, x.T, x[:, :1], x[:, ::-1], x.repeat(2, 1)[:, ::2], x.repeat(5, 1)[:, ::5]):
        cuwhere.where(mask, view, x)
    cuwhere.where(x, x, x, out=x.repeat(2, 1)[:, ::2])
    image = np.dstack([x, x, x])
    for view in (x[..., None], image[..., ::-1], np.stack([x, x, x]).transpose(1, 2, 0)):
        cuwhere.where(mask[..., None], view, image)
        cuwhere.where(mask[..., None], view, image[0, 0])
    cuwhere.where(cuwhere.Bits(cuwhere.pack(mask)), x, x)
    cuwhere.where(mask)
    cuwhere.select([cuwhere.lazy(x) > n for n in range(9)], [x] * 9, x)
    cuwhere.extract(mask, x)
    lazy = cuwhere.lazy(x)
    for angles in (lazy, lazy.astype("f8")):  # a costly step, on some items
        cuwhere.where(lazy == 1, np.sin(angles), 0)
    for out in (x.copy(), x.repeat(2, 1)[:, ::2]):
        cuwhere.fuse(np.copyto)(out, x, where=mask)
    for name in ("marks.count", "select.commit"):  # what a pass with several outputs adds
        cache.kernel(name)
    for target in ("int64", "float32", "float64"):
        if np.can_cast(dtype, target, "same_kind"):
            cuwhere.where(mask, x, x, dtype=target)
    if dtype.kind == "f":
        cuwhere.lazy(mask.astype("f4")).astype(dtype).materialize()


def _use_in_functions(dtype: np.dtype) -> None:
    """Make the reductions, lookups, casts and channel reads of fused functions."""
    x = np.ones((1500, 1500), dtype)
    image = np.dstack([x, x, x])
    for array, axis in ((x, None), (x, 0), (x, 1), (image, (0, 1)), (image, 2)):
        value = np.maximum(cuwhere.lazy(array), array)
        value.sum(axis), value.max(axis), (value > 0).sum(axis)
    take, search = (cuwhere.fuse(cast(Any, function)) for function in (np.take, np.searchsorted))
    for name in CODES:
        take(x[0, :256], x.astype(name))
    search(np.ones(99, dtype), x)
    for target in CAST_TARGETS:
        cuwhere.lazy(x).astype(target).materialize()
    for view in (image[..., 0], image.reshape(-1, 50)[:, 0]):
        cuwhere.where(view > 0, view, view)


def precompile(dtypes: Sequence[np.dtype]) -> int:
    """Returns an exit status."""
    spare.load()
    for done, dtype in enumerate(dtypes, start=1):
        print(f"[{done}/{len(dtypes)}] {dtype}", end="", flush=True)
        start = time.perf_counter()
        _use(dtype)
        # No function is to be left to NumPy, and a sum of float16 overflows.
        with cuwhere.options(min_size=0), np.errstate(all="ignore"):
            _use_in_functions(dtype)
        print(f": {time.perf_counter() - start:.1f} s")
        if cache.unsaved():
            places = " or ".join(map(str, cache.directories()))
            print(f"cannot write to {places}; set NUMBA_CACHE_DIR", file=sys.stderr)
            return 1
    return 0
