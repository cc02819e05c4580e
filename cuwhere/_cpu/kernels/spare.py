"""A NumPy allocator (NEP 49) that keeps freed blocks for reuse, in front of NumPy's default one.

It is native, because an array may be freed in any thread, and after the last module has gone. Its
callers hold the GIL, or without one are attached to the interpreter, so no fork finds it locked.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .jit import helper
from .native import (
    Record,
    call,
    exchange,
    fill,
    least,
    most,
    move,
    record_at,
    result_of,
    store,
    word,
)

AGES = 4  # a block is given back by the fourth sweep that finds it kept
LINE = 64  # bytes: the alignment of the data, and the room for a header before it
EXTRA = 2 * LINE


def _records(*names: str) -> Callable[[int, int], Record]:
    return record_at(np.dtype([(name, np.int64) for name in names], align=True))


# Python fills in the first two fields. The rest start as zeros.
pool_at = _records(
    "yields",  # the function that offers the processor to another thread
    "upstream",  # -> NumPy's default allocator
    "limit",
    "live",  # bytes that arrays hold
    "kept",
    "newest",  # -> the headers of the kept blocks, or 0
    "oldest",
    "sweeps",
)
LOCK, PEAKS = 64, 72  # follow it: a word, and the most that was live between each two sweeps
header_at = _records(
    "start",  # as the upstream allocator gave it
    "capacity",
    "size",  # the most that an array has had of it, and so what is resident
    "newer",
    "older",
    "freed_at",  # in sweeps
    "patience",  # bytes of other blocks that may yet be turned away for its sake
)
allocator_at = _records("context", "malloc", "calloc", "realloc", "free")


def malloc() -> Callable[..., int]:
    def run(address: int, size: int) -> int:
        return _allocate(address, size, False)

    return run


def calloc() -> Callable[..., int]:
    def run(address: int, count: int, width: int) -> int:
        return _allocate(address, count * width, True)

    return run


def realloc() -> Callable[..., int]:
    def run(address: int, data: int, size: int) -> int:
        if not data:
            return _allocate(address, size, False)
        upstream, old = allocator_at(pool_at(address, 0).upstream, 0), header_at(data - LINE, 0)
        offset, old_size = data - old.start, old.size
        arguments = upstream.context, old.start, size + EXTRA
        start = result_of(upstream.realloc, arguments)
        if not start:
            _lock(address)
            _trim(address, 0)
            _unlock(address)
            start = result_of(upstream.realloc, arguments)
        if not start:
            return 0
        data = _data_at(start)
        if data != start + offset:
            move(data, start + offset, least(size, old_size))
        block = header_at(data - LINE, 0)
        block.start, block.capacity, block.size = start, size, size
        _count(address, size - old_size)
        return data

    return run


def free() -> Callable[..., None]:
    """Build the handler's `free`.

    The size that NumPy passes is only its best guess, so the header's is used.
    """

    def run(address: int, data: int, _size: int) -> None:
        if not data:
            return
        pool, header = pool_at(address, 0), data - LINE
        block = header_at(header, 0)
        _lock(address)
        pool.live -= block.size
        if block.capacity == _capacity(block.size) and _make_room(address, block.size):
            _link(address, header)
        else:
            _release(address, header)
        _unlock(address)

    return run


def sweep() -> Callable[..., int]:
    """Set the limit, age the kept blocks by `count` sweeps, and return the bytes still kept."""

    def run(address: int, limit: int, count: int) -> int:
        pool = pool_at(address, 0)
        _lock(address)
        pool.limit = limit
        for _ in range(count):
            pool.sweeps += 1
            store("i8", address + PEAKS, pool.sweeps % AGES, pool.live)
        while pool.oldest and pool.sweeps - header_at(pool.oldest, 0).freed_at >= AGES:
            _drop_oldest(address)
        _trim(address, _room(address))
        kept = pool.kept
        _unlock(address)
        return kept

    return run


@helper
def _allocate(address: int, size: int, zeroed: bool) -> int:
    capacity = _capacity(size)
    if not 0 <= size <= capacity < capacity + EXTRA:  # it overflows
        return 0
    header = _take(address, capacity)
    if not header:
        header = _new(address, capacity, zeroed)
    elif zeroed:
        fill(header + LINE, size)
    if not header:
        return 0
    block = header_at(header, 0)
    block.size = most(block.size, size)
    _count(address, block.size)
    return header + LINE


@helper
def _capacity(size: int) -> int:
    """Round up to one of eight sizes in each doubling, so that arrays of like sizes share."""
    step = 1
    while step <= size >> 4:
        step <<= 1
    return (size + step - 1) & -step


@helper
def _data_at(start: int) -> int:
    return (start + EXTRA - 1) & -LINE


@helper
def _new(address: int, capacity: int, zeroed: bool) -> int:
    upstream = allocator_at(pool_at(address, 0).upstream, 0)
    if zeroed:
        start = result_of(upstream.calloc, (upstream.context, capacity + EXTRA, 1))
    else:
        start = result_of(upstream.malloc, (upstream.context, capacity + EXTRA))
    if not start:
        return 0
    header = _data_at(start) - LINE
    block = header_at(header, 0)
    block.start, block.capacity, block.size = start, capacity, 0
    return header


@helper
def _release(address: int, header: int) -> None:
    upstream, block = allocator_at(pool_at(address, 0).upstream, 0), header_at(header, 0)
    call(upstream.free, (upstream.context, block.start, block.capacity + EXTRA))


@helper
def _take(address: int, capacity: int) -> int:
    """Return the newest kept block of this capacity, the likeliest to be in the cache, or 0."""
    _lock(address)
    header = pool_at(address, 0).newest
    while header and header_at(header, 0).capacity != capacity:
        header = header_at(header, 0).older
    if header:
        _unlink(address, header)
    _unlock(address)
    return header


@helper
def _count(address: int, size: int) -> None:
    pool = pool_at(address, 0)
    _lock(address)
    pool.live += size
    age = pool.sweeps % AGES
    store("i8", address + PEAKS, age, most(word(address + PEAKS, age), pool.live))
    _unlock(address)


@helper
def _room(address: int) -> int:
    """Return how many bytes may be kept."""
    peak = 0
    for age in range(AGES):
        peak = most(peak, word(address + PEAKS, age))
    return least(peak, pool_at(address, 0).limit)


@helper
def _make_room(address: int, size: int) -> bool:
    """Make room for a freed block, or return False. An older block stays until as many bytes as
    its own have been turned away, or two sizes that take turns would evict each other."""
    pool, room = pool_at(address, 0), _room(address)
    while size <= room < pool.kept + size:
        oldest = header_at(pool.oldest, 0)
        oldest.patience -= size
        if oldest.patience > 0:
            return False
        _drop_oldest(address)
    return size <= room


@helper
def _trim(address: int, room: int) -> None:
    while pool_at(address, 0).oldest and pool_at(address, 0).kept > room:
        _drop_oldest(address)


@helper
def _drop_oldest(address: int) -> None:
    header = pool_at(address, 0).oldest
    _unlink(address, header)
    _release(address, header)


@helper
def _link(address: int, header: int) -> None:
    pool, block = pool_at(address, 0), header_at(header, 0)
    block.newer, block.older = 0, pool.newest
    block.freed_at, block.patience = pool.sweeps, block.size
    if pool.newest:
        header_at(pool.newest, 0).newer = header
    else:
        pool.oldest = header
    pool.newest = header
    pool.kept += block.size


@helper
def _unlink(address: int, header: int) -> None:
    pool, block = pool_at(address, 0), header_at(header, 0)
    if block.newer:
        header_at(block.newer, 0).older = block.older
    else:
        pool.newest = block.older
    if block.older:
        header_at(block.older, 0).newer = block.newer
    else:
        pool.oldest = block.newer
    pool.kept -= block.size


@helper
def _lock(address: int) -> None:
    while exchange(address + LOCK, 1):
        call(pool_at(address, 0).yields, (0,))


@helper
def _unlock(address: int) -> None:
    exchange(address + LOCK, 0)
