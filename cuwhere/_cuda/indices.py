"""From marks, one bit an item, to their count and their indices."""

from __future__ import annotations

import functools
import math
from array import array

import cupy
import numpy as np

from .._plan.access import Array, Ints
from .._plan.outputs import SPAN
from .geometry import NARROW, WARP, divisor
from .launch import raw_kernel
from .private import Kernel, by_value
from .source import SCAN_THREADS, THREADS, indices_source


@functools.cache
def _kernel(name: str, device: int, ndim: int = 1, wide: bool = False) -> Kernel:
    return raw_kernel(indices_source(ndim, wide), f"cuwhere_{name}", device)


def _grid(spans: int) -> Ints:
    return (-(-spans * WARP // THREADS),)


def scan(marks: Array) -> tuple[Array, int]:
    """How many are set before each span, and how many in all. Waits for that."""
    spans, device = marks.size * 64 // SPAN, marks.device.id
    with marks.device:
        ranks = cupy.empty(spans + 1, np.int64)
        if not spans:
            return ranks, 0
        _kernel("count", device)(_grid(spans), (THREADS,), (marks, ranks, spans))
        _kernel("scan", device)((1,), (SCAN_THREADS,), (ranks, spans))
        return ranks, int(ranks[spans].get())


def empty(marks: Array, shape: Ints, dtype: np.dtype, order: str = "C") -> Array:
    with marks.device:
        return cupy.empty(shape, dtype, order)


def emit(marks: Array, ranks: Array, shape: Ints, out: Array) -> None:
    """Fill `out`, a row for each mark and a column for each axis."""
    spans, wide = ranks.size - 1, math.prod(shape) >= NARROW
    divisors = by_value(array("q", [word for extent in shape for word in divisor(extent, wide)]))
    steps = (stride // out.itemsize for stride in out.strides)
    with marks.device:
        kernel = _kernel("indices", marks.device.id, len(shape), wide)
        kernel(_grid(spans), (THREADS,), (divisors, marks, ranks, spans, out, *steps))
