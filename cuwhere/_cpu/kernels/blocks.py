"""Readers that follow a table of where a row's items lie, so that a column can be a block.

They take the arguments of those in `move`. The tables depend on every stride, so each thread
writes its own before its first tile.
"""

from __future__ import annotations

from collections.abc import Callable

from ..records import GROUP_BYTES, WINDOW, WINDOW_BYTES
from .jit import helper
from .native import least, load, most, operand_at, prefetch, stack, store, window_at
from .simd import move_item, shuffle_in, transpose

WINDOW_SIZE, PICKS = WINDOW.itemsize, WINDOW.fields["picks0"][1]  # type: ignore[index]
COLUMNS_AHEAD = 32  # the hardware does not prefetch across such strides
UNSET = 1 << 62


def tabulate() -> Callable[..., None]:
    """The offsets of a block's items and of GROUP_BYTES more, and the operand's span."""

    def run(record: int, scratch: int, extents: int, strides: int, column_axis: int) -> None:
        operand = operand_at(record, 0)
        offsets, listed, low, high = scratch + operand.offsets, 1, 0, operand.width
        store("i8", offsets, 0, 0)
        for axis in range(operand.ndim - 1, -1, -1):
            extent, stride = load("i8", extents, axis), load("i8", strides, axis)
            if axis >= column_axis:  # each axis repeats what the faster ones have listed
                end = listed * extent if axis > column_axis else listed + GROUP_BYTES
                for i in range(listed, end):
                    store("i8", offsets, i, load("i8", offsets, i - listed) + stride)
                listed, operand.reach = end, high
            moved = (extent - 1) * stride
            low, high = low + least(moved, 0), high + most(moved, 0)
        operand.lowest, operand.highest = operand.base + low, operand.base + high
        if operand.windows:
            if high - low < WINDOW_BYTES:  # too small to load from, so a copy stands in
                copy = scratch + operand.windows - WINDOW_BYTES
                for i in range(high - low):
                    store("u1", copy, i, load("u1", operand.lowest, i))
                operand.base, operand.lowest, operand.highest = copy - low, copy, copy + 16
            _plan_windows(record, scratch)

    return run


@helper
def _plan_windows(record: int, scratch: int) -> None:
    """Cover each vector of a group of columns with the fewest windows, the last vector first."""
    operand, wanted = operand_at(record, 0), stack(128)
    width, offsets = operand.width, scratch + operand.offsets
    operand.group = most(GROUP_BYTES // (operand.block * width), 1)
    size = operand.group * operand.block * width
    for target in range((size - 1) & -WINDOW_BYTES, -1, -WINDOW_BYTES):
        item, part, lowest, first = target // width, target % width, UNSET, 1
        for lane in range(WINDOW_BYTES):
            offset = load("i8", offsets, item) + part if target + lane < size else UNSET
            store("i8", wanted, lane, offset)
            lowest = least(lowest, offset)
            item, part = (item + 1, 0) if part + 1 == width else (item, part + 1)
        while lowest != UNSET:
            address = scratch + operand.windows + operand.window_count * WINDOW_SIZE
            window = window_at(address, 0)
            window.source, window.target, window.first = lowest, target, first
            operand.window_count += 1
            lowest, first = UNSET, 0
            for lane in range(WINDOW_BYTES):
                pick = load("i8", wanted, lane) - window.source
                store("i1", address + PICKS, lane, pick if pick < WINDOW_BYTES else -64)
                if pick < WINDOW_BYTES:
                    store("i8", wanted, lane, UNSET)
                lowest = least(lowest, load("i8", wanted, lane))


@helper
def _loops(record: int, rows: int, count: int, stride: int, size: int) -> tuple[int, ...]:
    """Count, source step and target step of the outer loop, then of the inner, longer one."""
    operand = operand_at(record, 0)
    down = rows if operand.pitch else 1, operand.row_stride, operand.pitch
    along = count, stride, size
    return along + down if down[0] > count else down + along


def shuffled(family: int) -> Callable[..., None]:
    """Items that lie close together in any order: a load and a shuffle for each window.

    Rows are read in whole groups. A vector's first window also fills what follows the group,
    which the next group's windows then put right.
    """

    def run(record: int, scratch: int, origin: int, rows: int, columns: int) -> None:
        operand = operand_at(record, 0)
        group, stride = operand.group, operand.column_stride
        size, ahead = group * operand.block * operand.width, columns * stride
        lines, line_step, line_pitch, count, step, pitch = _loops(
            record, rows, -(-columns // group), group * stride, size
        )
        lowest, highest = operand.lowest, operand.highest - WINDOW_BYTES
        for at in range(operand.window_count):
            address = scratch + operand.windows + at * WINDOW_SIZE
            window = window_at(address, 0)
            picks = load("i8", address + PICKS, 0), load("i8", address + PICKS, 1)
            for line in range(lines):
                source = origin + window.source + line * line_step
                to = scratch + operand.tile + window.target + line * line_pitch
                last, end = source + (count - 1) * step, to + count * pitch
                if least(source, last) < lowest or most(source, last) > highest:
                    for i in range(count):  # slide the window back into the operand
                        here = source + i * step
                        inside = most(least(here, highest), lowest)
                        ends = (to + i * pitch, inside, most(least(here - inside, 16), -16), *picks)
                        if window.first:
                            shuffle_in((family, 0), ends)
                        else:
                            shuffle_in((family, 1), ends)
                elif window.first:
                    while to < end:
                        prefetch(source + ahead)
                        shuffle_in((family, 0), (to, source, 0, *picks))
                        to, source = to + pitch, source + step
                else:
                    while to < end:
                        prefetch(source + ahead)
                        shuffle_in((family, 1), (to, source, 0, *picks))
                        to, source = to + pitch, source + step

    return run


def gathered(piece: int) -> Callable[..., None]:
    """Item by item."""

    def run(record: int, scratch: int, origin: int, rows: int, columns: int) -> None:
        operand = operand_at(record, 0)
        width, stride = operand.width, operand.column_stride
        lines, line_step, line_pitch, count, step, pitch = _loops(
            record, rows, columns, stride, operand.block * width
        )
        for line in range(lines):
            for item in range(operand.block):
                source = origin + load("i8", scratch + operand.offsets, item) + line * line_step
                to = scratch + operand.tile + item * width + line * line_pitch
                for i in range(count):
                    prefetch(source + i * step + columns * stride)
                    move_item((piece,), (to + i * pitch, source + i * step, width))

    return run


def turned(width: int, lanes: int, planar: bool) -> Callable[..., None]:
    """Items that are dense from row to row or, if `planar`, from block to block: transpose
    squares in registers. A square that is too large writes spare rows, or spills into the next."""
    gather = helper(gathered(width))

    def run(record: int, scratch: int, origin: int, rows: int, columns: int) -> None:
        operand = operand_at(record, 0)
        block, stride, table = operand.block, operand.column_stride, scratch + operand.offsets
        depth, items = (columns, block) if planar else (rows, columns * block)
        pitch = block * width if planar else operand.pitch
        furthest = origin + operand.reach + most((columns - 1) * stride, 0) + (lanes - 1) * width
        overruns = depth < lanes and (planar or furthest > operand.highest)
        if overruns or (items < lanes and not planar):
            gather(record, scratch, origin, rows, columns)
            return
        if items < lanes:
            for i in range(items, lanes):
                store("i8", table, i, 0)
        last_item, last_top = most(items - lanes, 0), most(depth - lanes, 0)
        for row in range(rows if planar and operand.pitch else 1):
            column, within, done = 0, 0, 0
            while done < items:
                if done > last_item:  # the last square of each side steps back to fit
                    done, column, within = last_item, last_item // block, last_item % block
                start = origin + row * operand.row_stride + column * stride
                to = scratch + operand.tile + row * operand.pitch + done * width
                offsets = table + 8 * within
                for i in range(0 if planar else lanes):  # below, only the lines after the first
                    prefetch(start + load("i8", offsets, i + COLUMNS_AHEAD))
                for planned in range(0, depth, lanes):
                    top = least(planned, last_top)
                    if planned * width & 63 == 0:
                        ahead = start + top * width + (depth * width if planar else 64)
                        for i in range(lanes):
                            prefetch(ahead + load("i8", offsets, i + COLUMNS_AHEAD * (not planar)))
                    transpose(
                        (width, lanes), (to + top * pitch, pitch, start + top * width, offsets)
                    )
                done += lanes
                column, within = column + lanes // block, within + lanes % block
                if within >= block:
                    column, within = column + 1, within - block

    return run
