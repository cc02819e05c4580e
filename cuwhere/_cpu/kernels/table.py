"""Loops like NumPy's that read a table: a user's, or a function from one byte to another."""

from __future__ import annotations

from collections.abc import Callable

from numba import int64, uint64

from ..records import AHEAD
from .jit import helper
from .native import call, fill, least, load, prefetch, stack, store, word
from .simd import look_up_bytes, permute_bytes, pick

LANES = 128


def take(width: int, index: str) -> Callable[..., None]:
    """A loop over (table, length, stride, indices, out). No index leads outside the table.
    For bytes, its context is the kernel `look_up`."""
    is_signed, of_bytes = index.startswith("i"), (width, index) == (1, "u1")

    def run(look_up: int, arguments: int, count: int, _strides: int, _auxdata: int) -> None:
        table, indices, out = word(arguments, 0), word(arguments, 3), word(arguments, 4)
        length, stride = load("i8", word(arguments, 1), 0), load("i8", word(arguments, 2), 0)
        last = uint64(length - 1)
        if of_bytes and word(count, 0) >= 1024:
            padded, words = stack(256), stack(64)
            fill(padded, 256)
            for at in range(least(length, 256)):
                store("u1", padded, at, load("u1", table, at * stride))
            for at, address in enumerate((indices, padded, out)):
                store("i8", words, at, address)
            call(look_up, (0, words, count, 0, 0))
            return
        for i in range(word(count, 0)):
            at = int64(load(index, indices, i))
            if is_signed:
                at += at >> 63 & length
            at = int64(last if uint64(at) > last else uint64(at))
            pick((width, 1, 1), (out + i * width, table + at * stride))

    return run


def every_byte() -> Callable[..., None]:
    def run(_context: int, arguments: int, count: int, _strides: int, _auxdata: int) -> None:
        out = word(arguments, 0)
        for i in range(word(count, 0)):
            store("u1", out, i, i)

    return run


def look_up(shuffles: bool, permutes: bool) -> Callable[..., None]:
    """A loop over (keys, table, out), with AVX2's shuffles, VBMI's permutes or neither."""

    def run(_context: int, arguments: int, count: int, _strides: int, _auxdata: int) -> None:
        keys, table, out = word(arguments, 0), word(arguments, 1), word(arguments, 2)
        done, length = 0, word(count, 0)
        if permutes:
            while done + 64 <= length:
                prefetch(keys + done + AHEAD)
                permute_bytes((64,), (out + done, keys + done, table))
                done += 64
        elif shuffles and length >= LANES:
            steps = stack(512)
            found = _list_steps(table, steps)
            while done + LANES <= length:
                prefetch(keys + done + AHEAD)
                prefetch(keys + done + AHEAD + 64)
                look_up_bytes((LANES,), (out + done, keys + done, steps, found))
                done += LANES
        for i in range(done, length):
            store("u1", out, i, load("u1", table, int64(load("u1", keys, i))))

    return run


@helper
def _list_steps(table: int, steps: int) -> int:
    """How each row of 16 differs from the one before. Tables of ranges repeat most of theirs."""
    found = 0
    for first in range(0, 256, 16):
        low, high = load("i8", table + first, 0), load("i8", table + first, 1)
        if first & 127:
            low, high = low ^ load("i8", table + first, -2), high ^ load("i8", table + first, -1)
        if low | high:
            store("i8", steps, 4 * found, low)
            store("i8", steps, 4 * found + 1, high)
            store("i8", steps, 4 * found + 2, first)
            found += 1
    return found
