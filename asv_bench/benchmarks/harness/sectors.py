"""The bytes that a GPU must read for some views: their distinct 32-byte sectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

SECTOR = 32


def sector_bytes(views: Sequence[Any], wanted: Sequence[Any] = ()) -> int:
    """Stepped views pay for their gaps, and overlapping ones pay once.

    `wanted` has a mask for each view, which it may broadcast to, of the items that are read.
    """
    touched: dict[int, np.ndarray] = {}  # for each base, a flag for each item, a row a sector
    for view, mask in zip(views, wanted or [True] * len(views)):
        if not np.ndim(view):
            continue
        base, width = view if view.base is None else view.base, view.itemsize
        empty = np.zeros((-(-base.nbytes // SECTOR), SECTOR // width), bool)
        offset = (view.ctypes.data - base.ctypes.data) // width
        strides = [stride // width for stride in view.strides]
        flags = np.ndarray(view.shape, bool, touched.setdefault(id(base), empty), offset, strides)
        shape = np.broadcast_shapes(view.shape, np.shape(mask))
        own = (1,) * (len(shape) - view.ndim) + view.shape
        shared = tuple(axis for axis, n in enumerate(own) if n < shape[axis])
        flags |= np.broadcast_to(mask, shape).any(shared).reshape(view.shape)
    return SECTOR * sum(int(flags.any(1).sum()) for flags in touched.values())
