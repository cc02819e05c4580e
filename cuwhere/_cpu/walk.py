"""The one driver: claim a chunk of tiles, read each operand's tile, select.

It is compiled once. All that depends on a dtype or a layout is a small kernel that it calls
through the program, so kernels add up across operands instead of multiplying.
"""

from __future__ import annotations

from collections.abc import Callable

from numba import int64

from .jit import helper, kernel
from .native import call, fetch_add, least, store, word
from .records import (
    CURSORS,
    INDEX,
    JOB_BYTES,
    LEFT,
    OPERAND,
    OUT,
    RIGHT,
    X,
    Y,
    axis_at,
    cursor_at,
    job_at,
    operand_at,
    program_at,
)
from .simd import mask_bits

OPERAND_BYTES = OPERAND.itemsize
NONE, ALL, SOME = range(3)


@kernel
def walk() -> Callable[..., None]:
    def run(address: int, seat: int) -> None:
        job = job_at(address, 0)
        program = program_at(job.program, 0)
        scratch = address + JOB_BYTES + seat * program.scratch
        index, ndim = scratch + INDEX, program.ndim
        down, along = axis_at(program.axes, program.row_axis), axis_at(program.axes, ndim - 1)
        for slot in range(5):
            cursor_at(scratch + CURSORS, slot).held_rows = 0

        turn, remaining = 0, 0
        while turn < job.threads:
            if remaining <= 0:
                owner = (seat + turn) % job.threads
                taken = fetch_add(address + JOB_BYTES + owner * program.scratch, job.chunk)
                tile = owner * job.share + taken
                remaining = least(job.chunk, least(job.share - taken, program.tiles - tile))
                if remaining <= 0:
                    turn += 1
                    continue
                for axis in range(ndim - 1, -1, -1):
                    span = axis_at(program.axes, axis)
                    store("i8", index, axis, tile % span.steps * span.step)
                    tile //= span.steps

            for slot in range(5):
                operand = operand_at(program.operands, slot)
                cursor = cursor_at(scratch + CURSORS, slot)
                origin = word(address, slot) * operand.unit + operand.start
                for axis in range(ndim):
                    origin += word(operand.strides, axis) * word(index, axis)
                cursor.origin = origin
                if operand.term_count:  # its origin does not tell one tile from another
                    cursor.held_rows = 0
            rows = least(down.step, down.extent - word(index, program.row_axis))
            columns = least(along.step, along.extent - word(index, ndim - 1))
            call(program.tile, (job.program, scratch, rows, columns))

            remaining -= 1
            for axis in range(ndim - 1, -1, -1):
                span = axis_at(program.axes, axis)
                position = word(index, axis) + span.step
                store("i8", index, axis, position if position < span.extent else 0)
                if position < span.extent:
                    break

    return run


@kernel
def select_tile() -> Callable[..., None]:
    def run(address: int, scratch: int, rows: int, columns: int) -> None:
        program = program_at(address, 0)
        operands = program.operands
        out, origin = operand_at(operands, OUT), cursor_at(scratch + CURSORS, OUT).origin
        tile = scratch + out.tile if out.move else origin
        length = rows * columns if program.flat else columns
        for row in range(1 if program.flat else rows):
            place = operands, scratch, rows, columns, row, length
            mask = _read(int64(LEFT), place)
            if program.test:
                right = _read(int64(RIGHT), place)
                call(program.test, (scratch + program.mask, mask, right, length))
                mask = scratch + program.mask
            # A branch that nothing selects is not read; in place, nor is the run written.
            selected = _survey(mask, length)
            x = _read(int64(Y if selected == NONE else X), place)
            y = _read(int64(Y), place) if selected == SOME else x
            target = tile + row * out.pitch
            if x != target or y != target:
                call(program.select, (target, mask, x, y, length, operands))
        if out.move:
            call(out.move, (operands + OUT * OPERAND_BYTES, scratch, origin, rows, columns))

    return run


@helper
def _read(slot: int, place: tuple[int, int, int, int, int, int]) -> int:
    """The address of one run of an operand, dense and in the dtype that it is used as."""
    operands, scratch, rows, columns, row, length = place
    operand, cursor = operand_at(operands, slot), cursor_at(scratch + CURSORS, slot)
    run = cursor.origin
    if operand.move:
        # A broadcast operand's tile is often the one that scratch holds already.
        if (cursor.held != run) | (cursor.held_rows < rows) | (cursor.held_columns < columns):
            call(operand.move, (operands + slot * OPERAND_BYTES, scratch, run, rows, columns))
            cursor.held, cursor.held_rows, cursor.held_columns = run, rows, columns
        run = scratch + operand.tile
    run += row * operand.pitch
    if operand.swap:
        call(operand.swap, (scratch + operand.swapped, run, length))
        run = scratch + operand.swapped
    if operand.cast:
        call(operand.cast, (scratch + operand.converted, run, length))
        run = scratch + operand.converted
    return run


@helper
def _survey(mask: int, length: int) -> int:
    """Whether NONE, ALL or SOME of a mask is set. A random mask answers in its first vector."""
    if length < 32:
        return SOME
    first = mask_bits((32,), (mask,))
    if first != 0 and first != 0xFFFFFFFF:
        return SOME
    for start in range(32, length, 32):
        if mask_bits((32,), (mask + least(start, length - 32),)) != first:
            return SOME
    return ALL if first else NONE
