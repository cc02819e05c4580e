"""The driver of a pass with reductions.

It evaluates a stretch of the nest, in which each reduced value goes to a window of scratch as a
store would, and then calls NumPy's loop on the window. Its tiles are units of that work.
"""

from __future__ import annotations

from collections.abc import Callable

from numba import int32

from ..records import ARRAY_DATA, INDEX, JOB
from .jit import helper
from .native import (
    call,
    copy,
    fetch_add,
    fold_at,
    folding_at,
    job_at,
    least,
    load,
    operand_at,
    popcount,
    program_at,
    stack,
    store,
    task_at,
    word,
)
from .simd import mask_bits
from .walk import TASK_BYTES, add_tallies, find_origins, set_up

DONE = 8 * (JOB.names or ()).index("done")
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
        units = task_at(job.task, 0).tiles
        if folding_at(record, 0).joins and fetch_add(address + DONE, count) + count == units:
            _join(address, record, units)

    return run


@helper
def _join(job: int, record: int, units: int) -> None:
    """Pieces by their tree, and then each result's chunks and rounds in turn."""
    nest, room = folding_at(record, 0), stack(64)
    chunks = -(-nest.line // nest.chunk)
    for k in range(nest.fold_count):
        join = fold_at(nest.joins, k)
        size, parts = join.size, _array(job, fold_at(nest.folds, k).slot)
        for level in range(nest.depth):
            half = size << level
            _loop(nest.joins, k, room, parts, 2 * half, parts + half, 2 * half, units >> level + 1)
        results = _array(job, join.slot)
        _repeat(results, join.start, size, nest.sheets * nest.width)
        for turn in range(units >> nest.depth):
            line = turn // chunks
            at = line // (nest.rounds * nest.width) * nest.width + line % nest.width
            part = parts + (turn * size << nest.depth)
            _loop(nest.joins, k, room, results + at * size, size, part, size, 1)


def whole_lines() -> Callable[..., None]:
    """A unit finishes some results: it takes all their rounds, in order."""

    def run(job: int, scratch: int, record: int, unit: int) -> None:
        nest, room = folding_at(record, 0), stack(64)
        rounds, width, line = nest.rounds, nest.width, nest.line
        strips = -(-width // nest.width_step)
        sheet, column = unit // strips * nest.sheet_step, unit % strips * nest.width_step
        sheets = least(nest.sheet_step, nest.sheets - sheet)
        columns = least(nest.width_step, width - column)
        done, count = 0, sheets * columns
        while done < rounds:
            taken = least(nest.round_step, rounds - done)
            start = ((sheet * rounds + done) * width + column) * line
            call(nest.fill, (job, scratch, record, start, taken * count * line))
            for k in range(nest.fold_count):
                fold = fold_at(nest.folds, k)
                size, items = fold.size, _items(job, scratch, nest.folds, k, start)
                results = _array(job, fold.slot) + (sheet * width + column) * size
                # Or two threads would write one cache line in every round.
                totals = scratch + fold.totals if taken < rounds else results
                if not done:
                    _repeat(totals, fold.start, size, count)
                rest = items
                for at in range(sheets):
                    to = totals + at * width * size
                    _fold_rounds(nest.folds, k, room, to, rest, taken, columns, line)
                    rest += taken * columns * line * fold.step
                if fold.may_tie and _may_have_tied(totals, count, items, rest, size):
                    store("u1", _array(job, nest.ties), k, 1)
                if taken < rounds == done + taken:
                    copy(results, totals, count * size)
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
            items = _items(job, scratch, nest.folds, k, start)
            _repeat(part, fold.start, fold.size, 1)
            if length:
                _loop(nest.folds, k, room, part, 0, items, fold.step, length)
            end = items + length * fold.step
            if fold.may_tie and _may_have_tied(part, 1, items, end, fold.size):
                store("u1", _array(job, nest.ties), k, 1)

    return run


def fill() -> Callable[..., None]:
    """Evaluates `count` items of the nest, from the one numbered `start`."""

    def run(address: int, scratch: int, record: int, start: int, count: int) -> None:
        job, nest = job_at(address, 0), folding_at(record, 0)
        task = task_at(job.task, 0)
        program = program_at(task.program, 0)
        extents, index, last = job.task + TASK_BYTES, scratch + INDEX, program.ndim - 1
        done = 0 if program.instruction_count else count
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
                cursor.origin = scratch + fold.window + done * fold.step
            length = columns * (rows if program.flat else 1)
            call(program.evaluate, (task.program, scratch, rows, columns, length))
            done += rows * columns

    return run


def count() -> Callable[..., None]:
    """A loop like NumPy's over (totals, bools, totals), without widening the bools first."""

    def run(_context: int, arguments: int, count: int, strides: int, _auxdata: int) -> None:
        totals, mask, length = word(arguments, 0), word(arguments, 1), word(count, 0)
        step = word(strides, 1)
        if not word(strides, 0):
            found, whole = load("i8", totals, 0), length & -64 if step == 1 else 0
            for done in range(0, whole, 64):
                found += popcount(mask_bits((64,), (mask + done,)))
            for i in range(whole, length):
                found += load("u1", mask, i * step) != 0
            store("i8", totals, 0, found)
        elif step == 1:  # apart, so that it is vectorised
            for i in range(length):
                store("i8", totals, i, load("i8", totals, i) + (load("u1", mask, i) != 0))
        else:
            for i in range(length):
                store("i8", totals, i, load("i8", totals, i) + (load("u1", mask, i * step) != 0))

    return run


def add_in_turn(dtype: str) -> Callable[..., None]:
    """A loop over (total, floats, total). NumPy's would add them pairwise."""

    def run(_context: int, arguments: int, count: int, strides: int, _auxdata: int) -> None:
        to, items, step = word(arguments, 0), word(arguments, 1), word(strides, 1)
        total = load(dtype, to, 0)
        for i in range(word(count, 0)):
            total += load(dtype, items + i * step, 0)
        store(dtype, to, 0, total)

    return run


@helper
def _items(job: int, scratch: int, folds: int, k: int, start: int) -> int:
    """The address of what was last evaluated, from item `start` on."""
    fold = fold_at(folds, k)
    return _array(job, fold.leaf) + start * fold.step if fold.leaf else scratch + fold.window


@helper
def _array(job: int, slot: int) -> int:
    return word(word(job_at(job, 0).arrays, slot) + ARRAY_DATA, 0)


@helper
def _fold_rounds(
    folds: int, k: int, room: int, to: int, items: int, rounds: int, count: int, line: int
) -> None:
    """Each round is `count` lines."""
    fold = fold_at(folds, k)
    size, step = fold.size, fold.step
    if fold.goes_down:
        for at in range(count):
            _loop(folds, k, room, to + at * size, 0, items + at * step, count * step, rounds)
    else:
        for at in range(rounds):
            _fold_lines(folds, k, room, to, items + at * count * line * step, count, line)


@helper
def _fold_lines(folds: int, k: int, room: int, to: int, items: int, count: int, line: int) -> None:
    """Fold `count` lines, each into its own result."""
    fold = fold_at(folds, k)
    size, step = fold.size, fold.step
    if line == 1 or (line < least(SHORT_LINE, count) and not fold.is_ordered):
        for at in range(line):
            _loop(folds, k, room, to, size, items + at * step, line * step, count)
    else:
        for at in range(count):
            _loop(folds, k, room, to + at * size, 0, items + at * line * step, step, line)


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
def _may_have_tied(results: int, count: int, items: int, end: int, size: int) -> bool:
    """Whether a result is zero, and an item is a negative zero."""
    sign = -1 << 8 * size - 1
    return _has(results, count, size, ~sign, 0) and _has(
        items, (end - items) // size, size, -1, sign
    )


@helper
def _has(items: int, count: int, size: int, mask: int, bits: int) -> bool:
    found = False
    if size == 4:
        for i in range(count):
            found |= int32(load("i4", items, i) & mask) == int32(bits)
    else:
        for i in range(count):
            found |= load("i8", items, i) & mask == bits
    return found
