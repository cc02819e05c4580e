"""Kernels that take some items out of a run and put them back, called as NumPy's loops are.

Positions are two int64, their count and the length of the run, and then a bit for each item.
"""

from __future__ import annotations

from collections.abc import Callable

from numba import int64

from .native import fill, load, lowest_bit, popcount, store, word
from .simd import mask_bits, move_item, permute_items

COUNT, LENGTH, BITS = range(3)


def positions() -> Callable[..., None]:
    """A loop over (mask, positions)."""

    def run(_context: int, arguments: int, count: int, _strides: int, _auxdata: int) -> None:
        mask, out, length = word(arguments, 0), word(arguments, 1), word(count, 0)
        done, found, bits = 0, 0, 0
        while done + 64 <= length:
            whole = mask_bits((64,), (mask + done,))
            store("i8", out, BITS + (done >> 6), whole)
            found += popcount(whole)
            done += 64
        for i in range(length - done):
            bits |= int64(load("u1", mask + done, i) != 0) << i
        store("i8", out, BITS + (done >> 6), bits)
        store("i8", out, COUNT, found + popcount(bits))
        store("i8", out, LENGTH, length)

    return run


def move(piece: int, scatters: bool, register: int) -> Callable[..., None]:
    """A loop over (all items, positions, some items), or if it `scatters`, the reverse. That zeroes
    the rest: what scratch held could be a subnormal, and slow down the steps that follow.

    `register` is the processor's, in bytes. Only those of AVX2 and AVX-512 are permuted.
    """
    permutes = register >= 32 and piece in (4, 8)
    lanes, full = register // piece if permutes else 1, 2 * scatters
    sparse = 2 * lanes**2  # under one item in this many, it is faster to find each

    def run(width: int, arguments: int, _count: int, _strides: int, _auxdata: int) -> None:
        items, positions, some = (
            word(arguments, full),
            word(arguments, 1),
            word(arguments, 2 - full),
        )
        size, length = piece if piece > 0 else width, word(positions, LENGTH)
        dense = 0  # words of bits that are served by permutes, which touch every item
        if permutes and word(positions, COUNT) * sparse >= length:
            dense = length >> 6
            for k in range(dense):
                bits = word(positions, BITS + k)
                for start in range(0, 64, lanes):
                    chosen, vector = (
                        bits >> start & (1 << lanes) - 1,
                        items + (64 * k + start) * size,
                    )
                    ends = (vector, some, chosen) if scatters else (some, vector, chosen)
                    permute_items((piece, lanes, scatters), ends)
                    some += popcount(chosen) * size
        if scatters:
            fill(items + 64 * dense * size, (length - 64 * dense) * size)
        for k in range(dense, (length + 63) >> 6):
            bits = word(positions, BITS + k)
            while bits:
                item = items + (64 * k + lowest_bit(bits)) * size
                move_item((piece,), (item, some, size) if scatters else (some, item, size))
                bits &= bits - 1
                some += size

    return run
