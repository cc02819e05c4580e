"""The records through which Python describes a pass to the kernels. Every field is an int64."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping

import numpy as np


def _record(*names: str) -> np.dtype:
    return np.dtype([(name, np.int64) for name in names], align=True)


# What one call shares among threads. A walk's numbers follow it: the extent of each loop, then
# each moving operand's strides.
TASK = _record(
    "get_mode",  # C's fegetenv and fesetenv
    "set_mode",
    "function",  # kernel(job, scratch, first, count), which does that many tiles
    "tiles",
    "scratch",  # bytes for each thread
    "program",
    "ahead",  # how far ahead of a run the select prefetches; 0 if all fits the cache
    "bypasses",  # whether results are too large for the cache, and so best written past it
)

PROGRAM = _record(
    "ndim",
    "steps",  # -> int64[ndim]: a tile's extents
    "row_axis",
    "column_axis",  # a tile spans these two, and all of each axis after them
    "flat",  # whether every tile is one unbroken run once it has been read
    "by_rows",  # whether to prefetch the next row instead of further along this one
    "operands",  # -> OPERAND[operand_count]: those that move, outputs first; then counts; the rest
    "operand_count",
    "written_count",
    "moving_count",
    "tally_count",
    "buffers",  # -> int64[buffer_count]: scratch offsets of the registers after the operands'
    "buffer_count",
    "instructions",  # -> INSTRUCTION[instruction_count]
    "instruction_count",
    "evaluate",  # kernel that runs them over one tile
    "cursors",  # scratch offsets: a copy of the operands,
    "registers",  # REGISTER[operand_count + buffer_count],
    "arguments",  # and room for those of one instruction
)

OPERAND = _record(
    "slot",  # in the tuple of arrays
    "unit",  # units of address in a byte: 8 for bits, else 1
    "start",
    "width",
    "terms",  # -> TERM[term_count]
    "term_count",
    "ndim",
    "move",  # kernel that copies a tile to or from scratch, or 0 to use it where it lies
    "tile",  # scratch offset of that copy
    "pitch",  # from one row of the tile to the next, wherever it lies
    "flags",  # for a masked store: from that copy to a byte for each of its items,
    "flag_pitch",  # and from one row of those to the next
    "may_bypass",  # whether it is written once, where it lies, by a loop that can bypass the cache
    "tabulate",  # kernel that prepares what `move` needs on each thread, or 0
    "offsets",  # scratch offset for a table of addresses
    "windows",  # and for WINDOW[window_count]
    # The rest is filled in on each thread's copy.
    "base",
    "row_stride",
    "column_stride",
    "block",  # items in a column
    "reach",  # from a block's first item to the end of its highest
    "lowest",  # the operand's span
    "highest",
    "group",  # columns that the windows cover
    "window_count",
    "origin",  # of the current tile
    "held",  # the origin and size of the tile that scratch holds
    "held_rows",
    "held_columns",
    "fetched",  # what is left to prefetch
    "wanted",
    "tally",  # what this thread has yet to add to a count
)

TERM = _record("stride", "scales", "row_scale", "column_scale", "residue", "divisor")

# A load of WINDOW_BYTES, and which of them goes to each byte of a vector: none, if negative.
WINDOW = _record("source", "target", "first", "picks0", "picks1")
WINDOW_BYTES = 16
SHUFFLES = {"ssse3": "llvm.x86.ssse3.pshuf.b.128", "neon": "llvm.aarch64.neon.tbl1.v16i8"}
GROUP_BYTES = 64  # short blocks are read in groups of up to this size

REGISTER = _record("run", "ahead")
BYPASS = 1  # as `ahead`: do not fetch this result's lines, but write them with non-temporal stores

# A call gets each value's run, and after those how far ahead to prefetch each.
INSTRUCTION = _record(
    "code",
    "function",  # these three as NumPy's inner loops take them
    "context",
    "auxdata",
    "length",  # of its run, if that is fixed: 1 for an item that stands for all
    "among",  # the register of the positions whose count is its length; 0 if none
    "fetches",  # how many 256ths of each operand's next run to prefetch first
    "target",  # of a jump
    "values",
    "first",  # the register of the first
    "registers",  # -> int64[values]
    "strides",  # -> int64[values]
)
CODES = "call read survey skip_if_none skip_if_all once".split()
CALL, READ, SURVEY, SKIP_IF_NONE, SKIP_IF_ALL, ONCE = range(len(CODES))
NONE, ALL, SOME = range(3)  # what a survey finds of a mask

# The reductions of a pass. Its address follows the task's numbers.
FOLDING = _record(
    "sheets",  # these four as in `_plan.folds`
    "rounds",
    "width",
    "line",
    "unit",  # kernel that does one unit of the work
    "fill",  # kernel that evaluates a stretch of the nest
    "sheet_step",  # what a unit of whole lines evaluates at once
    "round_step",
    "width_step",
    "chunk",  # a long line is cut into chunks, and each is halved `depth` times
    "depth",
    "folds",  # -> FOLD[fold_count]
    "fold_count",
    "joins",  # -> FOLD[fold_count], which take the parts that pieces leave; 0 if there are none
    "ties",  # the slot of an array with a flag for each fold, set if it meets a negative zero
)
FOLD = _record(
    "function",  # NumPy's loop
    "context",
    "auxdata",
    "goes_down",  # whether a call takes the rounds of one result, and not a round of all
    "slot",  # of its results, or of the parts that pieces leave
    "operand",  # that writes its window
    "size",  # of a result
    "step",  # and of an item
    "window",  # scratch offsets of the items,
    "totals",  # and of the results that a unit takes through its rounds
    "leaf",  # the slot of a leaf that is reduced where it lies; else 0
    "start",  # copies of the item that a result starts as
    "is_ordered",
    "may_tie",
)

# Its values are the inputs, then what it leaves in scratch, then its outputs.
STRETCH = _record("function", "lanes", "inputs", "outputs", "values")
WIDEST_VECTOR = 128  # bytes
# Scratch for each value of a call: its run and how far ahead, and for a stretch a padded vector.
ARGUMENT_BYTES = 24 + WIDEST_VECTOR
AHEAD = 2048  # bytes that a stream is prefetched by; the hardware stops at every page

# One call's memory: this header, then each thread's scratch.
JOB = _record(
    "task",
    "arrays",  # -> the array objects
    "threads",
    "share",  # tiles for each seat
    "chunk",  # tiles claimed at a time
    "done",  # tiles, if the last of them leaves more to do
)
MODE, MODE_BYTES = 64, 64  # where the caller's floating-point mode follows it
JOB_BYTES = MODE + MODE_BYTES

# Scratch starts with a cache line that counts the seat's claimed tiles, and says whether the rest
# is set up. The index of the current tile's first item follows.
CLAIMED, IS_SET_UP = range(2)
INDEX = 64
SLACK = 64  # bytes that a kernel may write past a run in scratch

RANK_BITS = 4096  # marks between two entries of a table of ranks

# CPython's and NumPy's C layouts: from an object's address to its items, or to its data pointer.
TUPLE_ITEMS, ARRAY_DATA = tuple.__basicsize__, object.__basicsize__


class Memory:
    """Words that stay where they are for as long as this lives."""

    def __init__(self) -> None:
        self._blocks: list[array[int]] = []

    def put(self, words: Iterable[int]) -> int:
        self._blocks.append(array("q", words))
        return self._blocks[-1].buffer_info()[0]

    def put_records(self, dtype: np.dtype, rows: Iterable[Mapping[str, int]]) -> int:
        return self.put([row.get(name, 0) for row in rows for name in dtype.names or ()])
