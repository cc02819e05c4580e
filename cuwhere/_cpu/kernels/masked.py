"""Stores of just the items that a mask selects. Other threads may be writing the rest."""

from __future__ import annotations

from collections.abc import Callable

from numba import int64

from ..records import AHEAD
from .native import copy, load, lowest_bit, operand_at, prefetch, stack, word
from .simd import mask_bits, move_item, pick, repeat, store_where

MASK, ITEMS, OUT = range(3)
GROUP = 64  # items, whose flags make one word


def put(piece: int, has_masked_stores: bool) -> Callable[..., None]:
    """A loop over (mask, items, out), where `items` may be one item.

    If `out` is a tile in scratch, the auxdata is the distance from it to the flags for `scatter`.
    """
    size = max(piece, 1)
    lanes = 64 // size

    def run(width: int, arguments: int, count: int, strides: int, flags: int) -> None:
        mask, items, out = word(arguments, MASK), word(arguments, ITEMS), word(arguments, OUT)
        length, moves = word(count, 0), -int64(word(strides, ITEMS) != 0)
        if flags:
            copy(out + flags, mask, length)
        if piece > 0 and not moves:
            spare = stack(64)
            repeat((size, 1, lanes), (spare, items))
            items = spare
        prefetches, whole = word(arguments, OUT + 1 + OUT), length & -GROUP
        for first in range(0, whole, GROUP):
            prefetch(mask + first + AHEAD)
            bits = mask_bits((GROUP,), (mask + first,))
            if piece > 0 and bits and (has_masked_stores or bits == -1):
                for i in range(first, first + GROUP, lanes):
                    to, source = out + i * size, items + (i * size & moves)
                    if prefetches:
                        prefetch(to + AHEAD)
                    if has_masked_stores and bits != -1:
                        store_where((size, lanes), (to, mask + i, source))
                    else:
                        pick((size, lanes, 1), (to, source))
            else:
                while bits:
                    at = (first + lowest_bit(bits)) * (piece if piece > 0 else width)
                    move_item((piece,), (out + at, items + (at & moves), width))
                    bits &= bits - 1
        unused = stack(16)
        for i in range(whole, length):
            chosen = -int64(load("u1", mask, i) != 0)  # no branch to mispredict
            if piece > 0 or chosen:
                to = (out + i * width) & chosen | unused & ~chosen
                move_item((piece,), (to, items + (i * width & moves), width))

    return run


def scatter(piece: int) -> Callable[..., None]:
    """The writer of a strided target: it copies the flagged items of a tile out of scratch."""

    def run(record: int, scratch: int, origin: int, rows: int, columns: int) -> None:
        operand = operand_at(record, 0)
        width, tile = piece if piece > 0 else operand.width, scratch + operand.tile
        # Of the target, the tile and the flags. The longer side goes in the inner loop.
        down = operand.row_stride, operand.pitch, operand.flag_pitch
        across = operand.column_stride, width, 1
        outer, inner = (across, down) if rows > columns else (down, across)
        for line in range(min(rows, columns)):
            start, items = origin + line * outer[0], tile + line * outer[1]
            flags = tile + operand.flags + line * outer[2]
            for i in range(max(rows, columns)):
                chosen, item = -int64(load("u1", flags, i * inner[2]) != 0), items + i * inner[1]
                to = (start + i * inner[0]) & chosen | item & ~chosen  # else onto itself
                move_item((piece,), (to, item, width))

    return run
