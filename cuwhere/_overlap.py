"""Whether `out` shares memory with itself or with an input, on either back end."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._access import Access, Ints, array_at

# The exact answer can take exponential time. Past this effort an input counts as overlapping.
EFFORT = 10_000


def overlaps_itself(out: Access) -> bool:
    ghost = _ghost(1 << 60, out.shape, out.strides, out.width)
    # Two colliding indices can be shifted to 0 before the axis where they first differ.
    while ghost.ndim and ghost.size:
        if np.shares_memory(ghost[:1], ghost[1:]):
            return True
        ghost = ghost[0, ...]
    return False


def clobbers(out: Any, source: Any, in_place: bool) -> bool:
    """Whether writing `out` could change an item of `source` that is yet to be read."""
    if source is out:
        return not in_place
    if not isinstance(out, np.ndarray):
        ours, theirs = out.data.mem, source.data.mem
        apart = ours.ptr + ours.size <= theirs.ptr or theirs.ptr + theirs.size <= ours.ptr
        if apart and ours.size and theirs.size:  # memory that CuPy does not own may claim no size
            return False
        out, source = (_ghost(a.data.ptr, a.shape, a.strides, a.itemsize) for a in (out, source))
    if not np.may_share_memory(out, source) or (in_place and out.ctypes.data == source.ctypes.data):
        return False
    return np.may_share_memory(out, source, max_work=EFFORT)  # type: ignore[arg-type]


def _ghost(address: int, shape: Ints, strides: Ints, width: int) -> np.ndarray:
    """An array for NumPy's overlap solver, which looks at addresses and never reads them."""
    return array_at(address, shape, strides, f"|V{width}")
