"""From marks, one bit an item, to their count and their indices."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np

from .._plan.access import Ints, dense_strides
from . import spare
from .cache import kernel
from .records import ARRAY_DATA, RANK_BITS
from .team import Task

SCRATCH = 64 + 8 * 64 + 2 * RANK_BITS + 192  # the seat's count, an index, a block's positions


@functools.cache
def _scan() -> Any:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(kernel("marks.scan"))


def scan(marks: np.ndarray) -> tuple[np.ndarray, int]:
    """How many are set before each block of RANK_BITS, and how many in all."""
    ranks = spare.maker((-(-64 * marks.size // RANK_BITS) + 1,), np.dtype(np.int64))()
    _scan()(id(marks) + ARRAY_DATA, marks.size, id(ranks) + ARRAY_DATA)
    return ranks, ranks.item(-1)


def empty(marks: np.ndarray, shape: Ints, dtype: np.dtype, order: str = "C") -> np.ndarray:
    axes = tuple(range(len(shape)))[:: -1 if order == "F" else 1]
    return spare.maker(shape, dtype, dense_strides(shape, dtype.itemsize, axes))()


def emit(marks: np.ndarray, ranks: np.ndarray, shape: Ints, out: np.ndarray) -> None:
    """Fill `out`, a row for each mark and a column for each axis."""
    words = [kernel("marks.emit"), ranks.size - 1, SCRATCH, 0, 0, 0]
    words += marks.size, len(shape), *out.strides, *shape
    Task(words, SCRATCH, out.nbytes + 4 * marks.nbytes).run((out, marks, ranks), None)
