"""Readers that copy one tile of a strided operand into scratch, and the writer that undoes it.

Each takes the operand's record, the thread's scratch, the tile's origin and its size. None
reads past the operand's ends; any may write up to SLACK bytes past a row of scratch.
"""

from __future__ import annotations

from collections.abc import Callable

from numba import int64

from ..records import AHEAD
from .native import load, operand_at, prefetch
from .simd import move_item, pick, repeat, spread_bits


def strided(piece: int, writes: bool) -> Callable[..., None]:
    """Any strides. The longer side of the tile goes in the inner loop."""

    def run(record: int, scratch: int, origin: int, rows: int, columns: int) -> None:
        operand = operand_at(record, 0)
        width = piece if piece > 0 else operand.width
        source = origin, operand.row_stride, operand.column_stride
        target = scratch + operand.tile, operand.pitch, width
        if writes:
            source, target = target, source
        if operand.column_stride == width and columns * width >= 16:
            for row in range(rows):
                to, start = target[0] + row * target[1], source[0] + row * source[1]
                for done in range(0, columns * width, 16):
                    offset = min(done, columns * width - 16)
                    pick((1, 16, 1), (to + offset, start + offset))
            return
        outer, inner = (2, 1) if rows > columns else (1, 2)
        target_step, source_step = target[inner], source[inner]
        for line in range(min(rows, columns)):
            to, start = target[0] + line * target[outer], source[0] + line * source[outer]
            for i in range(max(rows, columns)):
                move_item((piece,), (to + i * target_step, start + i * source_step, width))

    return run


def stepped(width: int, step: int) -> Callable[..., None]:
    """Every 2nd, 3rd or 4th item, or all in reverse: load whole vectors and shuffle."""
    lanes = 32 // width
    lowest, ahead = min(0, (lanes - 1) * step * width), AHEAD if step > 0 else -AHEAD

    def run(record: int, scratch: int, origin: int, rows: int, columns: int) -> None:
        operand = operand_at(record, 0)
        for row in range(rows):
            to, start = (
                scratch + operand.tile + row * operand.pitch,
                origin + row * operand.row_stride,
            )
            i = 0
            while i + lanes < columns:  # a vector reaches almost to the item after its last
                for line in range(0, 32 * abs(step), 64):
                    prefetch(start + i * step * width + line + ahead)
                pick((width, lanes, step), (to + i * width, start + i * step * width + lowest))
                i += lanes
            while i < columns:
                pick((width, 1, 1), (to + i * width, start + i * step * width))
                i += 1

    return run


def repeated(width: int) -> Callable[..., None]:
    """One item for each row: a scalar, or a mask over channels."""
    lanes, group = 32 // width, 16 // width  # shuffles are cheap within 16 bytes

    def run(record: int, scratch: int, origin: int, rows: int, columns: int) -> None:
        operand = operand_at(record, 0)
        to, pitch, stride = scratch + operand.tile, operand.pitch, operand.row_stride
        row = 0
        if stride == width and pitch == columns * width and 2 <= columns <= 4:
            while row + group <= rows:
                prefetch(origin + row * width + AHEAD)
                ends = to + row * pitch, origin + row * width
                if columns == 2:
                    repeat((width, group, 2), ends)
                elif columns == 3:
                    repeat((width, group, 3), ends)
                else:
                    repeat((width, group, 4), ends)
                row += group
        while row < rows:
            target, item = to + row * pitch, origin + row * stride
            repeat((width, 1, lanes), (target, item))
            done = lanes
            while done < columns:
                repeat((width, 1, lanes), (target + done * width, item))
                done += lanes
            row += 1

    return run


def bits(bitorder: str) -> Callable[..., None]:
    """Bits that are dense along the row, a byte for each."""
    flip = 7 if bitorder == "big" else 0

    def run(record: int, scratch: int, origin: int, rows: int, columns: int) -> None:
        operand = operand_at(record, 0)
        for row in range(rows):
            to, start = (
                scratch + operand.tile + row * operand.pitch,
                origin + row * operand.row_stride,
            )
            i = 0
            while i < columns:
                bit = start + i
                if bit & 7 == 0 and i + 32 <= columns:
                    words = (columns - i) >> 5
                    for word in range(words):
                        spread_bits(
                            (32, flip), (to + i + 32 * word, int64(load("i4", bit >> 3, word)))
                        )
                    i += 32 * words
                else:
                    # The rest of this byte, moved to where a byte's first bit lies.
                    byte = int64(load("u1", bit >> 3, 0))
                    spread_bits(
                        (8, flip), (to + i, byte << (bit & 7) if flip else byte >> (bit & 7))
                    )
                    i += 8 - (bit & 7)

    return run
