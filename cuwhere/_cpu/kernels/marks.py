"""Kernels over marks, one bit an item: write them, count them, and emit what they select.

The count and the results both come from the marks, which are the call's own. So a thread that
rewrites the mask meanwhile cannot make a write go astray.
"""

from __future__ import annotations

from collections.abc import Callable

from numba import int64

from ..records import ARRAY_DATA, INDEX, NONE, RANK_BITS, SOME, TASK
from .jit import helper
from .native import job_at, least, load, lowest_bit, or_byte, popcount, stack, store, word
from .simd import mask_bits, move_item, positions_of_byte

RANK_WORDS = RANK_BITS // 64
TASK_BYTES = TASK.itemsize
GATHERED = 1024  # marks that are decoded at a time
GATHERED_BYTES = 2 * GATHERED + 64


def deposit() -> Callable[..., None]:
    """A loop over (mask, address of a bit). The bits start as zero, and the byte at either end of
    a run may be another thread's too."""

    def run(_context: int, arguments: int, count: int, _strides: int, _auxdata: int) -> None:
        mask, bit, length = word(arguments, 0), word(arguments, 1), word(count, 0)
        i = 0
        while i < length:
            skew, out = (bit + i) & 7, (bit + i) >> 3
            if skew == 0 and i + 64 <= length:
                whole = (length - i) >> 6
                for k in range(whole):
                    store("i8", out, k, mask_bits((64,), (mask + i + 64 * k,)))
                i += 64 * whole
            elif skew == 0 and i + 8 <= length:
                store("u1", out, 0, mask_bits((8,), (mask + i,)))
                i += 8
            else:
                taken, byte = least(8 - skew, length - i), 0
                for k in range(taken):
                    byte |= int64(load("u1", mask, i + k) != 0) << (skew + k)
                if byte:
                    or_byte(out, byte)
                i += taken

    return run


def scan() -> Callable[..., None]:
    """The arrays come as the addresses of their data pointers."""

    def run(marks_field: int, words: int, ranks_field: int) -> None:
        marks, ranks, total, block = word(marks_field, 0), word(ranks_field, 0), 0, 0
        while block * RANK_WORDS < words:
            store("i8", ranks, block, total)
            first = marks + 8 * block * RANK_WORDS
            for k in range(least(RANK_WORDS, words - block * RANK_WORDS)):
                total += popcount(load("i8", first, k))
            block += 1
        store("i8", ranks, block, total)

    return run


@helper
def _bits_within(words: int, k: int, start: int, stop: int) -> int:
    """Word `k`, without its bits outside [start, stop)."""
    bits = load("i8", words, k)
    if 64 * k < start:
        bits &= -1 << (start & 63)
    if 64 * k + 64 > stop:
        bits &= ~(-1 << (stop & 63))
    return bits


@helper
def _decode(words: int, start: int, stop: int, positions: int) -> int:
    """List the set bits of [start, stop) as uint16, counted from `start`; returns how many.

    It writes a few too many, as that is cheaper than a mispredicted end of a loop.
    """
    found = 0
    for k in range(start >> 6, (stop + 63) >> 6):
        bits, base = _bits_within(words, k, start, stop), 64 * k - start
        if not bits:
            continue
        count, to = popcount(bits), positions + 2 * found
        if count <= 4:
            for n in range(4):
                store("u2", to, n, base + lowest_bit(bits))
                bits &= bits - 1
        else:
            for n in range(8):
                byte = bits >> 8 * n & 255
                positions_of_byte((8,), (to, byte, base + 8 * n))
                to += 2 * popcount(byte)
        found += count
    return found


def count() -> Callable[..., None]:
    """A loop over (mask, this thread's tally)."""

    def run(_context: int, arguments: int, count: int, _strides: int, _auxdata: int) -> None:
        mask, tally, length = word(arguments, 0), word(arguments, 1), word(count, 0)
        done, found = 0, word(tally, 0)
        while done + 64 <= length:
            found += popcount(mask_bits((64,), (mask + done,)))
            done += 64
        while done < length:
            found += int64(load("u1", mask, done) != 0)
            done += 1
        store("i8", tally, 0, found)

    return run


def survey() -> Callable[..., None]:
    """A loop over (address of a bit, survey): whether NONE or SOME of a run is marked."""

    def run(_context: int, arguments: int, count: int, _strides: int, _auxdata: int) -> None:
        bit, seen = word(arguments, 0), 0
        words, start = bit >> 6 << 3, bit & 63
        for k in range((start + word(count, 0) + 63) >> 6):
            seen |= load("i8", words, k)
        store("u1", word(arguments, 1), 0, SOME if seen else NONE)

    return run


def gather(piece: int) -> Callable[..., None]:
    """A loop over (items, marks, ranks, result, address of a bit). Tiles come in any order, so
    each run looks up where its items go."""

    def run(width: int, arguments: int, count: int, strides: int, _auxdata: int) -> None:
        items, marks, length = word(arguments, 0), word(arguments, 1), word(count, 0)
        step, start = word(strides, 0), word(arguments, 4) - 8 * marks
        size = piece if piece > 0 else width
        block = start // RANK_BITS
        rank = load("i8", word(arguments, 2), block)
        for k in range(block * RANK_WORDS, (start + 63) >> 6):
            rank += popcount(_bits_within(marks, k, 0, start))
        out, positions, done = word(arguments, 3) + rank * size, stack(GATHERED_BYTES), 0
        while done < length:
            stop = least(done + GATHERED, length)
            found = _decode(marks, start + done, start + stop, positions)
            source = items + done * step
            for n in range(found):
                item = source + int64(load("u2", positions, n)) * step
                move_item((piece,), (out + n * size, item, size))
            out, done = out + found * size, stop

    return run


def emit() -> Callable[..., None]:
    """A task over blocks of marks, for the arrays (result, marks, ranks). Its numbers are the
    marks' words, the number of axes, the result's two strides, and the shape."""

    def run(address: int, scratch: int, first: int, count: int) -> None:
        job = job_at(address, 0)
        numbers, index = job.task + TASK_BYTES, scratch + INDEX
        result, marks = _data(job.arrays, 0), _data(job.arrays, 1)
        ranks, words, last = _data(job.arrays, 2), word(numbers, 0), word(numbers, 1) - 1
        step, axis_step, shape = word(numbers, 2), word(numbers, 3), numbers + 32
        positions, columns = index + 8 * 64, word(shape, last)
        row = -2 * columns  # where the row in `index` starts; at first, far from any
        for block in range(first, first + count):
            rank = load("i8", ranks, block)
            if rank == load("i8", ranks, block + 1):
                continue
            start = block * RANK_BITS
            found = _decode(marks, start, least(start + RANK_BITS, 64 * words), positions)
            n, out = 0, result + rank * step
            while n < found:
                flat = start + int64(load("u2", positions, n))
                if flat >= row + columns:
                    row = _advance(index, shape, last, row, flat)
                # All the marks of this row.
                shift, end = start - row, least(row + columns - start, RANK_BITS)
                stop = found if end == RANK_BITS else n + 1
                while stop < found and load("u2", positions, stop) < end:
                    stop += 1
                if last == 0:
                    for k in range(n, stop):
                        store("i8", out, k, shift + int64(load("u2", positions, k)))
                elif last == 1 and step == 16:
                    outer = load("i8", index, 0)
                    for k in range(n, stop):
                        store("i8", out, 2 * k, outer)
                        store("i8", out, 2 * k + 1, shift + int64(load("u2", positions, k)))
                else:
                    for axis in range(last):
                        outer, to = load("i8", index, axis), out + axis * axis_step
                        for k in range(n, stop):
                            store("i8", to + k * step, 0, outer)
                    to = out + last * axis_step
                    for k in range(n, stop):
                        store("i8", to + k * step, 0, shift + int64(load("u2", positions, k)))
                n = stop

    return run


@helper
def _data(arrays: int, slot: int) -> int:
    return word(word(arrays, slot) + ARRAY_DATA, 0)


@helper
def _advance(index: int, shape: int, last: int, row: int, flat: int) -> int:
    """Move `index` on to the row of item `flat`; returns where that row starts. The next row is
    one step, and only a longer jump divides."""
    columns = word(shape, last)
    if flat < row + 2 * columns:
        for axis in range(last - 1, -1, -1):
            position = load("i8", index, axis) + 1
            store("i8", index, axis, position if position < word(shape, axis) else 0)
            if position < word(shape, axis):
                break
        return row + columns
    rest = number = flat // columns
    for axis in range(last - 1, -1, -1):
        store("i8", index, axis, rest % word(shape, axis) if axis else rest)
        rest = rest // word(shape, axis) if axis else 0
    return number * columns
