"""The reader for the whole address formula, floor terms and bits included."""

from __future__ import annotations

from collections.abc import Callable

from ..records import INDEX
from .jit import helper
from .native import Record, load, operand_at, store, term_at
from .simd import move_item, repeat


def projected(piece: int, bitorder: str) -> Callable[..., None]:
    """Locate each line of the tile once, then step along it without dividing."""
    vector = max(piece, 1)
    lanes, packed, flip = 32 // vector, bool(bitorder), 7 if bitorder == "big" else 0

    def run(record: int, scratch: int, origin: int, rows: int, columns: int) -> None:
        operand = operand_at(record, 0)
        width = piece if piece > 0 else operand.width
        tile, offsets, index = scratch + operand.tile, scratch + operand.offsets, scratch + INDEX
        down = rows > columns  # lines run along the longer side
        length = rows if down else columns
        stride = operand.row_stride if down else operand.column_stride
        for line in range(columns if down else rows):
            row, column = (0, line) if down else (line, 0)
            to = tile + row * operand.pitch + column * width
            start = origin + row * operand.row_stride + column * operand.column_stride
            moving, last, phase = 0, 0, 0
            for k in range(operand.term_count):
                term = term_at(operand.terms, k)
                dividend = _dividend(term, index, operand.ndim, row, column)
                start += term.stride * (dividend // term.divisor)
                if term.row_scale if down else term.column_scale:
                    moving, last, phase = moving + 1, k, dividend % term.divisor

            term = term_at(operand.terms, last)
            along = piece > 0 and not (packed or down or stride)
            if along and moving == 1 and abs(term.column_scale) == 1:
                # Runs of one item each, as in `j // 4`.
                size, step = term.divisor, term.stride * term.column_scale
                i, end = 0, size - phase if term.column_scale > 0 else phase + 1
                while i < length:
                    if step == width and end - i == size and i + lanes * size <= length:
                        if size == 2:
                            repeat((vector, lanes, 2), (to + i * width, start))
                        elif size == 4:
                            repeat((vector, lanes, 4), (to + i * width, start))
                        if size == 2 or size == 4:
                            i, end, start = i + lanes * size, end + lanes * size, start + 32
                            continue
                    while i < min(end, length):
                        repeat((vector, 1, lanes), (to + i * width, start))
                        i += lanes
                    i, end, start = end, end + size, start + step
                continue

            for i in range(length):
                store("i8", offsets, i, i * stride)
            for k in range(operand.term_count if moving else 0):
                term = term_at(operand.terms, k)
                phase = _dividend(term, index, operand.ndim, row, column) % term.divisor
                _step_term(
                    term, term.row_scale if down else term.column_scale, phase, offsets, length
                )
            step = operand.pitch if down else width
            for i in range(length):
                address = start + load("i8", offsets, i)
                if packed:
                    store(
                        "u1",
                        to + i * step,
                        0,
                        load("u1", address >> 3, 0) >> (address & 7 ^ flip) & 1,
                    )
                else:
                    move_item((piece,), (to + i * step, address, width))

    return run


@helper
def _dividend(term: Record, index: int, ndim: int, row: int, column: int) -> int:
    total = term.residue + row * term.row_scale + column * term.column_scale
    for axis in range(ndim):
        total += load("i8", term.scales, axis) * load("i8", index, axis)
    return total


@helper
def _step_term(term: Record, scale: int, phase: int, offsets: int, length: int) -> None:
    """Add to each offset how far the term has moved since the line's start."""
    divisor, stride = term.divisor, term.stride
    whole, part = scale // divisor * stride, scale % divisor
    moved = 0
    for i in range(length if scale else 0):
        store("i8", offsets, i, load("i8", offsets, i) + moved)
        phase += part
        carry = phase >= divisor
        phase -= divisor if carry else 0
        moved += whole + stride if carry else whole
