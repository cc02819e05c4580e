"""The one driver: step through tiles, and run a program's instructions over each.

It is compiled once. All that depends on a dtype or a layout is a small kernel that it calls
by address, so kernels add up across operands instead of multiplying.
"""

from __future__ import annotations

from collections.abc import Callable

from .. import records
from ..records import (
    ALL,
    ARRAY_DATA,
    BYPASS,
    CALL,
    INDEX,
    IS_SET_UP,
    NONE,
    ONCE,
    READ,
    SKIP_IF_NONE,
    SOME,
    SURVEY,
)
from .jit import helper
from .native import (
    call,
    fetch_add,
    instruction_at,
    job_at,
    least,
    load,
    operand_at,
    prefetch,
    program_at,
    register_at,
    store,
    task_at,
    word,
)
from .simd import mask_bits, pick

TASK_BYTES, OPERAND_BYTES = records.TASK.itemsize, records.OPERAND.itemsize
TALLY = 8 * (records.OPERAND.names or ()).index("tally")


def walk() -> Callable[..., None]:
    def run(address: int, scratch: int, tile: int, count: int) -> None:
        job = job_at(address, 0)
        task = task_at(job.task, 0)
        program = program_at(task.program, 0)
        ndim, row_axis, steps = program.ndim, program.row_axis, program.steps
        extents, index = job.task + TASK_BYTES, scratch + INDEX
        column_axis, block = program.column_axis, set_up(address, scratch)
        for axis in range(ndim - 1, -1, -1):
            along = -(-word(extents, axis) // word(steps, axis))
            store("i8", index, axis, tile % along * word(steps, axis))
            tile //= along

        for _ in range(count):
            find_origins(task.program, scratch, extents)
            rows = least(word(steps, row_axis), word(extents, row_axis) - word(index, row_axis))
            left = word(extents, column_axis) - word(index, column_axis)
            columns = least(word(steps, column_axis), left)
            length = columns * (rows if program.flat else block)
            call(program.evaluate, (task.program, scratch, rows, columns, length))
            for axis in range(ndim - 1, -1, -1):
                position = word(index, axis) + word(steps, axis)
                store("i8", index, axis, position if position < word(extents, axis) else 0)
                if position < word(extents, axis):
                    break
        add_tallies(address, scratch)

    return run


@helper
def set_up(address: int, scratch: int) -> int:
    """Prepare a seat's scratch, the first time that it works on a job. Returns a block's items."""
    job = job_at(address, 0)
    task = task_at(job.task, 0)
    program = program_at(task.program, 0)
    ndim, row_axis, extents = program.ndim, program.row_axis, job.task + TASK_BYTES
    cursors, registers = scratch + program.cursors, scratch + program.registers
    column_axis, block, is_new = program.column_axis, 1, 1 - word(scratch, IS_SET_UP)
    tallies_end = program.moving_count + program.tally_count

    store("i8", scratch, IS_SET_UP, 1)
    for axis in range(column_axis + 1, ndim):
        block *= word(extents, axis)
    for at in range(program.operand_count * is_new):
        offset = at * OPERAND_BYTES
        pick((1, OPERAND_BYTES, 1), (cursors + offset, program.operands + offset))
        cursor, register = operand_at(cursors, at), register_at(registers, at)
        data = word(word(job.arrays, cursor.slot) + ARRAY_DATA, 0)
        cursor.base = register.run = data * cursor.unit + cursor.start
        register.ahead = 0
        if at < program.moving_count:
            strides = extents + 8 * ndim * (at + 1)
            cursor.row_stride = word(strides, row_axis)
            cursor.column_stride = word(strides, column_axis)
            cursor.block = block
            if cursor.tabulate:
                call(cursor.tabulate, (cursors + offset, scratch, extents, strides, column_axis))
            if not cursor.move:
                cursor.pitch = cursor.row_stride
                register.ahead = cursor.pitch if program.by_rows and task.ahead else task.ahead
        elif at < tallies_end:
            register.run = cursors + offset + TALLY
    for at in range(program.written_count * is_new * task.bypasses):
        if operand_at(cursors, at).may_bypass and not _is_also_read(task.program, cursors, at):
            register_at(registers, at).ahead = BYPASS
    for at in range(program.buffer_count * is_new):
        register = register_at(registers, program.operand_count + at)
        register.run, register.ahead = scratch + word(program.buffers, at), 0
    return block


@helper
def _is_also_read(address: int, cursors: int, written: int) -> bool:
    program = program_at(address, 0)
    for at in range(program.written_count, program.moving_count):
        if operand_at(cursors, at).base == operand_at(cursors, written).base:
            return True
    return False


@helper
def find_origins(address: int, scratch: int, extents: int) -> None:
    """Of each operand's tile, from the index in scratch."""
    program = program_at(address, 0)
    ndim, cursors, index = program.ndim, scratch + program.cursors, scratch + INDEX
    for at in range(program.moving_count):
        cursor, strides = operand_at(cursors, at), extents + 8 * ndim * (at + 1)
        origin = cursor.base
        for axis in range(ndim):
            origin += word(strides, axis) * word(index, axis)
        cursor.origin = origin
        if cursor.term_count:  # its origin does not tell one tile from another
            cursor.held_rows = 0


@helper
def add_tallies(address: int, scratch: int) -> None:
    program = program_at(task_at(job_at(address, 0).task, 0).program, 0)
    cursors, tallies_end = scratch + program.cursors, program.moving_count + program.tally_count
    for at in range(program.moving_count, tallies_end):
        cursor = operand_at(cursors, at)
        fetch_add(cursor.base, cursor.tally)
        cursor.tally = 0


def evaluate() -> Callable[..., None]:
    def run(address: int, scratch: int, rows: int, columns: int, length: int) -> None:
        program = program_at(address, 0)
        cursors, registers = scratch + program.cursors, scratch + program.registers
        count = scratch + program.arguments  # a call's length, and then its arguments
        for row in range(1 if program.flat else rows):
            for k in range(program.written_count):
                out, register = operand_at(cursors, k), register_at(registers, k)
                register.run = (scratch + out.tile if out.move else out.origin) + row * out.pitch
                _aim(cursors + k * OPERAND_BYTES, register.run, register.ahead, length)
            counter = 0
            while counter < program.instruction_count:
                instruction = instruction_at(program.instructions, counter)
                first = register_at(registers, instruction.first)
                items = instruction.length if instruction.length else length
                if instruction.among:
                    items = word(register_at(registers, instruction.among).run, 0)
                counter += 1
                if instruction.code == CALL:
                    for k in range(program.moving_count if instruction.fetches else 0):
                        _fetch(cursors + k * OPERAND_BYTES, instruction.fetches, length)
                    k, values, numbers = 0, instruction.values, instruction.registers
                    while k < values:
                        register = register_at(registers, word(numbers, k))
                        store("i8", count + 8, k, register.run)
                        store("i8", count + 8, values + k, register.ahead)
                        k += 1
                    store("i8", count, 0, items)
                    context, auxdata = instruction.context, instruction.auxdata
                    if items:
                        call(
                            instruction.function,
                            (context, count + 8, count, instruction.strides, auxdata),
                        )
                elif instruction.code == READ:
                    record = cursors + instruction.first * OPERAND_BYTES
                    first.run = _read(record, scratch, rows, columns, row)
                    _aim(record, first.run, first.ahead, length)
                elif instruction.code == ONCE:  # on each thread
                    counter = instruction.target if first.ahead else counter
                    first.ahead = 1
                elif instruction.code == SURVEY:
                    state = register_at(registers, word(instruction.registers, 1)).run
                    store("u1", state, 0, _survey(first.run, items))
                elif load("u1", first.run, 0) == (
                    NONE if instruction.code == SKIP_IF_NONE else ALL
                ):
                    counter = instruction.target
        for k in range(program.written_count):
            out = operand_at(cursors, k)
            if out.move:
                call(out.move, (cursors + k * OPERAND_BYTES, scratch, out.origin, rows, columns))

    return run


@helper
def _read(record: int, scratch: int, rows: int, columns: int, row: int) -> int:
    """The address of one run of an operand, dense."""
    cursor = operand_at(record, 0)
    run = cursor.origin
    if cursor.move:
        # A broadcast operand's tile is often the one that scratch holds already.
        if (cursor.held != run) | (cursor.held_rows < rows) | (cursor.held_columns < columns):
            call(cursor.move, (record, scratch, run, rows, columns))
            cursor.held, cursor.held_rows, cursor.held_columns = run, rows, columns
        run = scratch + cursor.tile
    return run + row * cursor.pitch


@helper
def _aim(record: int, run: int, ahead: int, length: int) -> None:
    """NumPy's loops do not prefetch, so the next run is fetched a part before each of them."""
    cursor = operand_at(record, 0)
    size = length * cursor.width
    cursor.fetched = run + size
    cursor.wanted = run + size + (size if ahead and ahead != BYPASS else 0)


@helper
def _fetch(record: int, share: int, length: int) -> None:
    cursor = operand_at(record, 0)
    at, end = (
        cursor.fetched,
        least(cursor.wanted, cursor.fetched + (length * cursor.width * share >> 8)),
    )
    while at < end:
        prefetch(at)
        at += 64
    cursor.fetched = at


@helper
def _survey(mask: int, length: int) -> int:
    """Whether NONE, ALL or SOME of a mask is set. A random mask answers in its first vector."""
    if length < 32:
        return SOME if length > 1 else ALL if load("u1", mask, 0) else NONE
    first = mask_bits((32,), (mask,))
    if first != 0 and first != 0xFFFFFFFF:
        return SOME
    start = 32
    while start < length:
        if mask_bits((32,), (mask + least(start, length - 32),)) != first:
            return SOME
        start += 32
    return ALL if first else NONE
