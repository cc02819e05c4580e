"""The driver of a pass with reductions.

It evaluates a stretch of the nest, in which each reduced value goes to a window of scratch as a
store would, and then calls NumPy's loop on the window. Its tiles are units of that work.
"""

from __future__ import annotations

from collections.abc import Callable

from ..records import ARRAY_DATA, INDEX
from .jit import helper
from .native import (
    call,
    fold_at,
    folding_at,
    job_at,
    least,
    load,
    operand_at,
    program_at,
    stack,
    store,
    task_at,
    word,
)
from .walk import TASK_BYTES, add_tallies, find_origins, set_up

UNSPLIT = 128  # a pairwise sum of up to this many items has no halves
SHORT_LINE = 16  # items; where order is free, it is faster to go across shorter lines


def walk() -> Callable[..., None]:
    def run(address: int, scratch: int, first: int, count: int) -> None:
        job = job_at(address, 0)
        program = program_at(task_at(job.task, 0).program, 0)
        record = word(job.task + TASK_BYTES, program.ndim * (program.moving_count + 1))
        set_up(address, scratch)
        for unit in range(first, first + count):
            call(folding_at(record, 0).unit, (address, scratch, record, unit))
        add_tallies(address, scratch)

    return run


def whole_lines() -> Callable[..., None]:
    """A unit finishes some results: it takes all their rounds, in order."""

    def run(job: int, scratch: int, record: int, unit: int) -> None:
        nest, room = folding_at(record, 0), stack(64)
        rounds, width, line = nest.rounds, nest.width, nest.line
        strips = -(-width // nest.width_step)
        sheet, column = unit // strips * nest.sheet_step, unit % strips * nest.width_step
        sheets = least(nest.sheet_step, nest.sheets - sheet)
        columns = least(nest.width_step, width - column)
        done = 0
        while done < rounds:
            taken = least(nest.round_step, rounds - done)
            start = ((sheet * rounds + done) * width + column) * line
            call(nest.fill, (job, scratch, record, start, sheets * taken * columns * line))
            for k in range(nest.fold_count):
                fold = fold_at(nest.folds, k)
                size, items = fold.size, scratch + fold.window
                results = _array(job, fold.slot) + (sheet * width + column) * size
                if not done:
                    _repeat(results, fold.start, size, sheets * columns)
                for at in range(sheets):
                    for _ in range(taken):
                        to = results + at * width * size
                        _fold_lines(nest.folds, k, room, to, items, columns, line)
                        items += columns * line * size
            done += taken

    return run


def piece() -> Callable[..., None]:
    """A unit reduces one piece of a long line, cut where NumPy's pairwise sum splits."""

    def run(job: int, scratch: int, record: int, unit: int) -> None:
        nest, room = folding_at(record, 0), stack(64)
        chunks, chunk = -(-nest.line // nest.chunk), unit >> nest.depth
        offset = chunk % chunks * nest.chunk
        start, length = chunk // chunks * nest.line + offset, least(nest.chunk, nest.line - offset)
        for level in range(nest.depth - 1, -1, -1):
            half = length >> 4 << 3 if length > UNSPLIT else length
            if unit >> level & 1:
                start, length = start + half, length - half
            else:
                length = half
        call(nest.fill, (job, scratch, record, start, length))
        for k in range(nest.fold_count):
            fold = fold_at(nest.folds, k)
            part = _array(job, fold.slot) + unit * fold.size
            _repeat(part, fold.start, fold.size, 1)
            if length:
                _loop(nest.folds, k, room, part, 0, scratch + fold.window, fold.size, length)

    return run


def fill() -> Callable[..., None]:
    """Evaluates `count` items of the nest, from the one numbered `start`."""

    def run(address: int, scratch: int, record: int, start: int, count: int) -> None:
        job, nest = job_at(address, 0), folding_at(record, 0)
        task = task_at(job.task, 0)
        program = program_at(task.program, 0)
        extents, index, last = job.task + TASK_BYTES, scratch + INDEX, program.ndim - 1
        done = 0
        while done < count:
            number = start + done
            for axis in range(last, 0, -1):
                store("i8", index, axis, number % word(extents, axis))
                number //= word(extents, axis)
            store("i8", index, 0, 0)
            rows, left = 1, word(extents, last) - word(index, last)
            columns = least(least(word(program.steps, last), left), count - done)
            if columns == word(extents, last):
                left = word(extents, last - 1) - word(index, last - 1)
                rows = least(least(word(program.steps, last - 1), left), (count - done) // columns)
            find_origins(task.program, scratch, extents)
            for k in range(nest.fold_count):
                fold = fold_at(nest.folds, k)
                cursor = operand_at(scratch + program.cursors, fold.operand)
                cursor.origin = scratch + fold.window + done * fold.size
            length = columns * (rows if program.flat else 1)
            call(program.evaluate, (task.program, scratch, rows, columns, length))
            done += rows * columns
        for k in range(nest.fold_count):
            fold = fold_at(nest.folds, k)
            if fold.may_tie and _has_negative_zero(scratch + fold.window, fold.size, count):
                store("u1", _array(address, nest.ties), k, 1)

    return run


@helper
def _array(job: int, slot: int) -> int:
    return word(word(job_at(job, 0).arrays, slot) + ARRAY_DATA, 0)


@helper
def _fold_lines(folds: int, k: int, room: int, to: int, items: int, count: int, line: int) -> None:
    """Fold `count` lines, each into its own result."""
    fold = fold_at(folds, k)
    size = fold.size
    if line == 1 or (line < least(SHORT_LINE, count) and not fold.is_ordered):
        for at in range(line):
            _loop(folds, k, room, to, size, items + at * size, line * size, count)
    else:
        for at in range(count):
            _loop(folds, k, room, to + at * size, 0, items + at * line * size, size, line)


@helper
def _loop(
    folds: int, k: int, room: int, to: int, to_step: int, items: int, step: int, count: int
) -> None:
    """`to = function(to, items)`. With a `to_step` of 0, NumPy's loop reduces."""
    fold = fold_at(folds, k)
    store("i8", room, 0, to)
    store("i8", room, 1, items)
    store("i8", room, 2, to)
    store("i8", room, 3, count)
    store("i8", room, 4, to_step)
    store("i8", room, 5, step)
    store("i8", room, 6, to_step)
    call(fold.function, (fold.context, room, room + 24, room + 32, fold.auxdata))


@helper
def _repeat(to: int, bits: int, size: int, count: int) -> None:
    """`bits` is eight bytes of copies of the item."""
    whole = count * size >> 3
    for i in range(whole):
        store("i8", to, i, bits)
    for i in range(count * size & 7):
        store("u1", to + 8 * whole, i, bits >> 8 * i)


@helper
def _has_negative_zero(items: int, size: int, count: int) -> bool:
    found = False
    if size == 4:
        for i in range(count):
            found |= load("i4", items, i) == -(1 << 31)
    else:
        for i in range(count):
            found |= load("i8", items, i) == -(1 << 63)
    return found
