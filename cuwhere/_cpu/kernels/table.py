"""A function from one byte to another as a table, built and read by loops like NumPy's."""

from __future__ import annotations

from collections.abc import Callable

from numba import int64

from .native import load, store, word
from .simd import look_up_bytes


def every_byte() -> Callable[..., None]:
    def run(_context: int, arguments: int, count: int, _strides: int, _auxdata: int) -> None:
        out = word(arguments, 0)
        for i in range(word(count, 0)):
            store("u1", out, i, i)

    return run


def look_up(permutes: bool) -> Callable[..., None]:
    """A loop over (keys, table, out)."""

    def run(_context: int, arguments: int, count: int, _strides: int, _auxdata: int) -> None:
        keys, table, out = word(arguments, 0), word(arguments, 1), word(arguments, 2)
        done, length = 0, word(count, 0)
        while permutes and done + 64 <= length:
            look_up_bytes((64,), (out + done, keys + done, table))
            done += 64
        for i in range(done, length):
            store("u1", out, i, load("u1", table, int64(load("u1", keys, i))))

    return run
