"""Two maps of one file are the same memory at different addresses."""

from __future__ import annotations

import mmap
import weakref
from typing import NamedTuple

import numpy as np

from .interrupts import is_interruption

LISTING = "/proc/self/maps"  # Linux's. Without it, any two maps may be of one file.


class _Map(NamedTuple):
    # Its device and inode, if known. A name would not do: files are linked and renamed.
    file: tuple[bytes, bytes] | None
    writes_through: bool  # as a read-only or a copy-on-write map does not


_maps: weakref.WeakKeyDictionary[mmap.mmap, _Map] = weakref.WeakKeyDictionary()


def may_be_twins(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether they lie in two different maps, and writing to one could change the other."""
    if (first := _map_under(a)) is None or (second := _map_under(b)) is None:
        return False
    if first is second or not (a.size and b.size):
        return False
    one, other = _described(first, a), _described(second, b)
    may_be_one_file = one.file == other.file or None in (one.file, other.file)
    return may_be_one_file and (one.writes_through or other.writes_through)


def _map_under(array: np.ndarray) -> mmap.mmap | None:
    owner: object = array.base
    while owner is not None:
        if isinstance(owner, np.ndarray):
            owner = owner.base
        elif isinstance(owner, mmap.mmap):
            return owner
        elif isinstance(owner, memoryview):
            owner = owner.obj
        else:  # `as_strided` puts an object of its own between two arrays
            inner = getattr(owner, "base", None)
            owner = inner if isinstance(inner, np.ndarray) else None
    return None


def _described(memory: mmap.mmap, array: np.ndarray) -> _Map:
    if memory not in _maps:
        file, is_shared = _listed(array.ctypes.data)
        _maps[memory] = _Map(file, is_shared and not memoryview(memory).readonly)
    return _maps[memory]


def _listed(address: int) -> tuple[tuple[bytes, bytes] | None, bool]:
    """The file that is mapped at this address, and whether the map may be a shared one."""
    try:
        with open(LISTING, "rb") as listing:
            lines = listing.readlines()
    except OSError as error:
        if is_interruption(error):
            raise
        lines = []
    for line in lines:
        span, permissions, _offset, device, inode, *_name = line.split()
        low, high = (int(end, 16) for end in span.split(b"-"))
        if low <= address < high:
            return (device, inode), permissions.endswith(b"s")
    return None, True
