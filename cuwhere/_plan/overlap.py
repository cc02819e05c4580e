"""Whether `out` shares memory with itself or with an input, on either back end."""

from __future__ import annotations

import numpy as np

from .access import Access, Array, Ints, array_at, reach
from .maps import may_be_twins

# The exact answer can take exponential time. Past this effort an input counts as overlapping.
EFFORT = 10_000


def overlaps_itself(shape: Ints, strides: Ints, width: int) -> bool:
    covered = width
    for stride, extent in sorted(zip(map(abs, strides), shape)):
        if extent > 1 and stride < covered:
            break
        covered += stride * (extent - 1)
    else:  # each axis steps over all the faster ones, as in any view made by slicing
        return False
    ghost = _ghost(1 << 60, shape, strides, width)
    # Two colliding indices can be shifted to 0 before the axis where they first differ.
    while ghost.ndim and ghost.size:
        if np.shares_memory(ghost[:1], ghost[1:]):
            return True
        ghost = ghost[0, ...]
    return False


def in_step(source: Access, out: Access) -> bool:
    """Whether an input that starts where `out` does meets it item for item."""
    steps = source.broadcast(len(out.shape)).strides
    moving = zip(steps, out.strides, out.shape)
    same = all([ours == theirs or extent == 1 for ours, theirs, extent in moving])
    return same and source.width == out.width and not source.virtual


def clobbers_host(out: np.ndarray, source: np.ndarray, in_step: bool) -> bool:
    """Whether writing `out` could change an item of `source` that is yet to be read."""
    if source is out:
        return not in_step
    if out.base is not None and may_be_twins(out, source):
        return True
    if not np.may_share_memory(out, source) or (in_step and out.ctypes.data == source.ctypes.data):
        return False
    return np.may_share_memory(out, source, max_work=EFFORT)  # type: ignore[arg-type]


def clobbers_device(out: Array, source: Array, in_step: bool) -> bool:
    """The same by pointer, shape and strides alone: an imported array misstates its memory."""
    if in_step and out.data.ptr == source.data.ptr:
        return False
    out, source = (_ghost(a.data.ptr, a.shape, a.strides, a.itemsize) for a in (out, source))
    return clobbers_host(out, source, False)


def bounds_meet(a: Array, b: Array) -> bool:
    """Whether two arrays, each on the host or on a device, may share memory."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        are_views = a.base is not None and b.base is not None
        return np.may_share_memory(a, b) or (are_views and may_be_twins(a, b))
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return False
    first, second = a.data.mem, b.data.mem
    if first is not second and type(first).__name__ == type(second).__name__ == "PooledMemory":
        return False  # the usual case: two blocks of CuPy's own pool
    return bool(a.size and b.size) and a.data.ptr - b.data.ptr in danger_zone(a, b)


def owner_id(array: Array) -> int | None:
    """Arrays with different ones share no memory. None if that cannot be told so quickly."""
    if isinstance(array, np.ndarray):
        return id(array) if array.flags.owndata else None
    memory = array.data.mem
    return id(memory) if type(memory).__name__ == "PooledMemory" else None


def danger_zone(source: Array, out: Array) -> range:
    """The distances from `out`'s pointer to `source`'s at which two such arrays could meet."""
    (low, high), (out_low, out_high) = (reach(a.strides, a.shape) for a in (source, out))
    return range(out_low - high - source.itemsize + 1, out_high + out.itemsize - low)


def _ghost(address: int, shape: Ints, strides: Ints, width: int) -> np.ndarray:
    """An array for NumPy's overlap solver, which looks at addresses and never reads them."""
    return array_at(address, shape, strides, f"|V{width}")
