"""The one driver: threads claim chunks of tiles, read each operand's tile and select.

It is compiled once. All that depends on a dtype or a layout is a small kernel that it calls
through the program, so kernels add up across operands instead of multiplying.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from numba import prange

from .jit import helper, kernel
from .native import ARRAY_DATA, call, fetch_add, load, store, yield_processor
from .records import (
    BASES,
    CHUNK,
    DONE,
    HEADER,
    INDEX,
    JOB_PROGRAM,
    LEFT,
    NEXT,
    OPEN,
    OPERAND,
    OUT,
    RIGHT,
    SEATS,
    TILES,
    X,
    Y,
    axis_at,
    cursor_at,
    operand_at,
    program_at,
)
from .simd import mask_bits

OPERAND_BYTES = OPERAND.itemsize
CHUNKS_PER_THREAD = 8
PATIENCE = 2000  # how often a helper yields while it waits for a job to open
NONE, ALL, SOME = range(3)


@kernel
def work() -> Callable[..., None]:
    """The caller passes everything; a helper passes the job alone.

    Arrays come as their `id`, so that one signature serves every dtype and shape.

    Helpers write only between the caller's opening of the job and its return, both in native
    code. So no exception can reach the caller while they write, and they need hold no operand.
    """

    def run(
        job_id: int, program: int, threads: int, a: int, b: int, x: int, y: int, out: int
    ) -> None:
        job = load("i8", job_id + ARRAY_DATA, 0)
        if program:
            tiles = program_at(program, 0).tiles
            for slot, array in enumerate((a, b, x, y, out)):
                store("i8", job + BASES, slot, load("i8", array + ARRAY_DATA, 0))
            store("i8", job + JOB_PROGRAM, 0, program)
            store("i8", job + TILES, 0, tiles)
            store("i8", job + CHUNK, 0, tiles // (threads * CHUNKS_PER_THREAD) + 1)
            for counter in (SEATS, NEXT, DONE):
                store("i8", job + counter, 0, 0)
            fetch_add(job + OPEN, 1)
        waited = 0
        while not fetch_add(job + OPEN, 0):
            waited += 1
            if waited > PATIENCE:
                return
            yield_processor()

        tiles, chunk = load("i8", job + TILES, 0), load("i8", job + CHUNK, 0)
        seat = fetch_add(job + SEATS, 1)
        while True:
            first = fetch_add(job + NEXT, chunk)
            if first >= tiles:
                break
            count = min(chunk, tiles - first)
            _walk(job, seat, first, count)
            fetch_add(job + DONE, count)
        while program and fetch_add(job + DONE, 0) < tiles:
            yield_processor()

    return run


@functools.partial(kernel, parallel=True, _nrt=True)
def _spread() -> Callable[..., None]:
    def run(
        work: int, job: int, program: int, threads: int, a: int, b: int, x: int, y: int, out: int
    ) -> None:
        for seat in prange(threads):
            call(work, (job, program * (seat == 0), threads, a, b, x, y, out))

    return run


def prange_driver() -> Callable[..., None]:
    return functools.partial(_spread().ctypes, work().address)


@helper
def _walk(job: int, seat: int, first: int, count: int) -> None:
    program = program_at(load("i8", job + JOB_PROGRAM, 0), 0)
    scratch = ((job + HEADER + 63) & -64) + seat * program.scratch
    index, ndim = scratch + INDEX, program.ndim
    for axis in range(ndim - 1, -1, -1):
        span = axis_at(program.axes, axis)
        steps = (span.extent + span.step - 1) // span.step
        store("i8", index, axis, first % steps * span.step)
        first //= steps
    for slot in range(5):
        operand, cursor = operand_at(program.operands, slot), cursor_at(scratch, slot)
        cursor.base = load("i8", job + BASES, slot) * operand.unit + operand.start
        cursor.held_rows = 0

    down, along = axis_at(program.axes, program.row_axis), axis_at(program.axes, ndim - 1)
    for _ in range(count):
        for slot in range(5):
            operand, cursor = operand_at(program.operands, slot), cursor_at(scratch, slot)
            origin = cursor.base
            for axis in range(ndim):
                origin += load("i8", operand.strides, axis) * load("i8", index, axis)
            cursor.origin = origin
            if operand.term_count:  # its origin does not tell one tile from another
                cursor.held_rows = 0
        rows = min(down.step, down.extent - load("i8", index, program.row_axis))
        columns = min(along.step, along.extent - load("i8", index, ndim - 1))
        _select_tile(program, scratch, rows, columns)
        for axis in range(ndim - 1, -1, -1):
            span = axis_at(program.axes, axis)
            position = load("i8", index, axis) + span.step
            store("i8", index, axis, position if position < span.extent else 0)
            if position < span.extent:
                break


@helper
def _select_tile(program: Any, scratch: int, rows: int, columns: int) -> None:
    out, origin = operand_at(program.operands, OUT), cursor_at(scratch, OUT).origin
    tile = scratch + out.tile if out.move else origin
    length = rows * columns if program.flat else columns
    for row in range(1 if program.flat else rows):
        place = program.operands, scratch, rows, columns, row, length
        mask = _read(LEFT, place)
        if program.test:
            call(program.test, (scratch + program.mask, mask, _read(RIGHT, place), length))
            mask = scratch + program.mask
        # A branch that nothing selects is not read; in place, nor is the run written.
        selected = _survey(mask, length)
        x = _read(Y if selected == NONE else X, place)
        y = _read(Y, place) if selected == SOME else x
        target = tile + row * out.pitch
        if x != target or y != target:
            call(program.select, (target, mask, x, y, length))
    if out.move:
        call(out.move, (program.operands + OUT * OPERAND_BYTES, scratch, origin, rows, columns))


@helper
def _read(slot: int, place: tuple[int, int, int, int, int, int]) -> int:
    """The address of one run of an operand, dense and in the dtype that it is used as."""
    operands, scratch, rows, columns, row, length = place
    operand, cursor = operand_at(operands, slot), cursor_at(scratch, slot)
    run = cursor.origin
    if operand.move:
        # A broadcast operand's tile is often the one that scratch holds already.
        if cursor.held != run or cursor.held_rows < rows or cursor.held_columns < columns:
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
        if mask_bits((32,), (mask + min(start, length - 32),)) != first:
            return SOME
    return ALL if first else NONE
