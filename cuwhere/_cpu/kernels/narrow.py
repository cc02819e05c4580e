"""Kernels that take some items out of a run and put them back, called as NumPy's loops are.

A list of positions is an int64 count, and then that many uint16.
"""

from __future__ import annotations

from collections.abc import Callable

from numba import int64

from .jit import helper
from .marks import list_bits
from .native import fill, load, store, word
from .simd import mask_bits, move_item


def positions() -> Callable[..., None]:
    """A loop over (mask, positions)."""

    def run(_context: int, arguments: int, count: int, _strides: int, _auxdata: int) -> None:
        mask, out, length = word(arguments, 0), word(arguments, 1), word(count, 0)
        done, found = 0, 0
        while done + 64 <= length:
            found += list_bits(mask_bits((64,), (mask + done,)), done, out + 8 + 2 * found)
            done += 64
        while done < length:
            store("u2", out + 8, found, done)
            found += int64(load("u1", mask, done) != 0)
            done += 1
        store("i8", out, 0, found)

    return run


@helper
def _position(positions: int, n: int) -> int:
    return int64(load("u2", positions + 8, n))


def gather(piece: int) -> Callable[..., None]:
    """A loop over (all items, positions, those items), as long as the last."""

    def run(width: int, arguments: int, count: int, _strides: int, _auxdata: int) -> None:
        items, positions, out = word(arguments, 0), word(arguments, 1), word(arguments, 2)
        size = piece if piece > 0 else width
        for n in range(word(count, 0)):
            move_item((piece,), (out + n * size, items + _position(positions, n) * size, size))

    return run


def scatter(piece: int) -> Callable[..., None]:
    """A loop over (some items, positions, all items). The rest are zeroed, as what scratch held
    could be a subnormal, and slow down the steps that follow."""

    def run(width: int, arguments: int, count: int, _strides: int, _auxdata: int) -> None:
        items, positions, out = word(arguments, 0), word(arguments, 1), word(arguments, 2)
        size = piece if piece > 0 else width
        fill(out, word(count, 0) * size)
        for n in range(word(positions, 0)):
            move_item((piece,), (out + _position(positions, n) * size, items + n * size, size))

    return run
