"""The records through which Python describes a pass to the kernels. Every field is an int64."""

from __future__ import annotations

import numpy as np

from .native import record_at


def _record(*names: str) -> np.dtype:
    return np.dtype([(name, np.int64) for name in names], align=True)


PROGRAM = _record(
    "ndim",
    "axes",  # -> AXIS[ndim]
    "row_axis",  # a tile spans this axis and the last
    "tiles",
    "flat",  # whether every tile is one unbroken run once it has been read
    "operands",  # -> OPERAND[5], in the order below
    "test",  # kernel, or 0 if the first operand is the mask already
    "mask",  # scratch offset for the test's result
    "walk",  # kernel
    "tile",  # kernel
    "select",  # kernel
    "scratch",  # bytes for each thread
)
LEFT, RIGHT, X, Y, OUT = range(5)

AXIS = _record("extent", "step", "steps")

OPERAND = _record(
    "unit",  # units of address in a byte: 8 for bits, else 1
    "start",
    "strides",  # -> int64[ndim]
    "row_stride",
    "column_stride",
    "terms",  # -> TERM[term_count]
    "term_count",
    "ndim",
    "move",  # kernel that copies a tile to or from scratch, or 0 to use it where it lies
    "tile",  # scratch offset of that copy
    "pitch",  # from one row of the tile to the next, wherever it lies
    "ahead",  # how far ahead of a run the select prefetches; 0 if all fits the cache
    "swap",  # kernel that swaps a run's bytes, or 0
    "swapped",  # its scratch offset
    "cast",  # kernel that casts a run, or 0
    "converted",  # its scratch offset
    "offsets",  # scratch offset for a projection's addresses
)

TERM = _record("stride", "scales", "row_scale", "column_scale", "residue", "divisor")

# One call's memory: this header, then each thread's scratch.
JOB = _record(
    *("left", "right", "x", "y", "out"),  # the operands' data
    "program",
    "threads",
    "share",  # tiles for each seat
    "chunk",  # tiles claimed at a time
)
JOB_BYTES = 128

# Scratch starts with a cache line that counts the seat's claimed tiles, then CURSOR[5], then
# the index of the current tile's first item.
CURSOR = _record("origin", "held", "held_rows", "held_columns")
CURSORS = 64
INDEX = CURSORS + 5 * CURSOR.itemsize

program_at = record_at(PROGRAM)
axis_at = record_at(AXIS)
operand_at = record_at(OPERAND)
term_at = record_at(TERM)
cursor_at = record_at(CURSOR)
job_at = record_at(JOB)
