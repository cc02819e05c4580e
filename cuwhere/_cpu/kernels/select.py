"""The select, by item width, called as a NumPy loop over (mask, x, y, survey, out).

A branch with stride 0 is one item. If the survey found the mask uniform, the other branch was
never computed, and in place the run is not written. With `copies`, `x` is taken throughout.
"""

from __future__ import annotations

from collections.abc import Callable

from numba import int64

from ..records import ALL, BYPASS, NONE
from .jit import helper
from .native import copy, load, prefetch, stack, word
from .simd import blend, blend_past_cache, differs, move_item, repeat

MASK, X, Y, SURVEY, OUT = range(5)


@helper
def _sides(arguments: int, copies: int) -> tuple[int, int]:
    """Which arguments to take where the mask is set, and where it is not."""
    state = ALL if copies else load("u1", word(arguments, SURVEY), 0)
    return Y if state == NONE else X, X if state == ALL else Y


def select(width: int) -> Callable[..., None]:
    lanes, few = 64 // width, max(8 // width, 1)

    def run(_width: int, arguments: int, count: int, strides: int, copies: int) -> None:
        first, second = _sides(arguments, copies)
        mask, out, length = word(arguments, MASK), word(arguments, OUT), word(count, 0)
        x, y = word(arguments, first), word(arguments, second)
        if x == out and y == out:
            return
        # A lone item is repeated on the stack, and all its offsets are masked to zero.
        spare, mask_moves, x_moves, y_moves = stack(192), -1, -1, -1
        if first == second:
            mask, mask_moves = spare, 0
        if not word(strides, first):
            repeat((width, 1, lanes), (spare, x))
            x, x_moves = spare, 0
        if not word(strides, second):
            repeat((width, 1, lanes), (spare + 64, y))
            y, y_moves = spare + 64, 0
        ahead = arguments + 8 * (OUT + 1)
        next_mask, next_out = mask + word(ahead, MASK), out + word(ahead, OUT)
        next_x, next_y = x + word(ahead, first), y + word(ahead, second)
        prefetches = word(ahead, OUT) | word(ahead, first) | word(ahead, second)

        if word(ahead, OUT) == BYPASS and length >= 4 * lanes and out % width == 0:
            # The lines at each end are only partly ours, so their items are copied from the stack.
            edge, i = spare + 128, (-out & 63) // width
            blend((width, lanes), (edge, mask, x, y))
            copy(out, edge, i * width)
            while i + lanes <= length:
                at, m = i * width, i & mask_moves
                a, b = at & x_moves, at & y_moves
                prefetch(next_mask + m)
                prefetch(next_x + a)
                prefetch(next_y + b)
                blend_past_cache((width, lanes), (out + at, mask + m, x + a, y + b))
                i += lanes
            last, size = length - lanes, (length - i) * width
            at, m = last * width, last & mask_moves
            blend((width, lanes), (edge, mask + m, x + (at & x_moves), y + (at & y_moves)))
            copy(out + i * width, edge + 64 - size, size)
            return

        i = 0
        while i + lanes <= length:
            at, m = i * width, i & mask_moves
            a, b = at & x_moves, at & y_moves
            if prefetches:
                prefetch(next_mask + m)
                prefetch(next_x + a)
                prefetch(next_y + b)
                prefetch(next_out + at)
            blend((width, lanes), (out + at, mask + m, x + a, y + b))
            i += lanes
        while i < length:
            at = i * width
            ends = out + at, mask + (i & mask_moves), x + (at & x_moves), y + (at & y_moves)
            if i + few <= length:
                blend((width, few), ends)
                i += few
            else:
                blend((width, 1), ends)
                i += 1

    return run


def select_wide(piece: int) -> Callable[..., None]:
    """For strings, of any width; `piece` is negative."""

    def run(width: int, arguments: int, count: int, strides: int, copies: int) -> None:
        first, second = _sides(arguments, copies)
        mask, out, mask_step = word(arguments, MASK), word(arguments, OUT), int64(first != second)
        x, x_step = word(arguments, first), word(strides, first)
        y, y_step = word(arguments, second), word(strides, second)
        for i in range(word(count, 0)):
            chosen = -int64(load("u1", mask, i * mask_step) != 0)  # no branch to mispredict
            source = (x + i * x_step) & chosen | (y + i * y_step) & ~chosen
            move_item((piece,), (out + i * width, source, width))

    return run


def commit() -> Callable[..., None]:
    """A loop over (items, target), which does not write a run that is unchanged."""

    def run(_context: int, arguments: int, count: int, strides: int, _auxdata: int) -> None:
        write_changes(word(arguments, 1), word(arguments, 0), word(count, 0) * word(strides, 0))

    return run


@helper
def write_changes(out: int, source: int, size: int) -> None:
    """Copy from the first byte that differs."""
    same = 0
    while same + 32 <= size and not differs((32,), (out + same, source + same)):
        same += 32
    while same < size and load("u1", out, same) == load("u1", source, same):
        same += 1
    copy(out + same, source + same, size - same)
