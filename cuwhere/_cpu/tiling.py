"""The size of the tiles that the driver cuts a plan into."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._plan.access import Access, Ints
from .._plan.layout import CACHE_LINE, Kernel, Plan
from .cache import has_feature

# Of the widest value. An interpreted formula has more runs to keep in the first-level cache.
RUN_BYTES, FORMULA_RUN_BYTES = 8192, 4096
SCRATCH_BYTES = 384 << 10  # for all runs together, where a pass has very many
SHORT_ROW = 64  # items; a shorter row does not repay the driver's work
BLOCK_BYTES = 512
# A transposed operand is read in pieces of this many bytes, and the copies of one tile share
# the second-level cache; or the first, if it has few rows.
TRANSPOSED_PIECE, TRANSPOSED_BYTES = 512, 384 << 10
TRANSPOSED_ROWS = 48  # more would leave the other operands with short rows
# So a pass with few runs takes longer ones, and more of the cache where that has 1 MiB.
FEW_RUNS, LONG_RUN_BYTES, LARGER_TRANSPOSED_BYTES = 4, 32 << 10, 920 << 10
FEW_ROWS, FEW_ROWS_BYTES = 16, 16 << 10


class Tile(NamedTuple):
    """Rows of columns. A column is one item, or a block: all of the short axes after its own."""

    row_axis: int
    rows: int
    column_axis: int
    columns: int
    block: int
    flat: bool  # whether it is selected as one run, or row by row
    across: bool  # whether its rows share an operand's cache lines

    @property
    def run(self) -> int:
        return self.columns * self.block * (self.rows if self.flat else 1)


def is_dense(access: Access, start: int) -> bool:
    """Whether the items along this axis and those after it are one unbroken run."""
    axes = range(start + 1, len(access.shape))
    unbroken = all(access.joins(axis - 1, axis, access.shape[axis]) for axis in axes)
    return unbroken and access.strides[-1] == access.width and not access.terms


def moves(access: Access) -> bool:
    return any(access.strides) or bool(access.terms)


def choose_tile(
    plan: Plan,
    accesses: Sequence[Access],
    shape: Ints,
    widest: int,
    runs: int,
    interprets: bool,
    in_order: bool,
) -> Tile:
    """For a nest of at most this shape, and this many runs in scratch. `accesses` are the
    plan's, after a first axis of one item. A tile that is `in_order` is a stretch of the nest,
    and may start at any item."""
    run = max(
        min(FORMULA_RUN_BYTES if interprets else RUN_BYTES, SCRATCH_BYTES // runs) // widest, 1
    )
    if in_order:
        axis, row = len(shape) - 1, shape[-1]
        rows, flat = min(max(run // row, 1), shape[-2]), row < SHORT_ROW and row <= run
        return Tile(axis - 1, rows, axis, min(row, run), 1, flat, False)
    longest = min(max(BLOCK_BYTES // widest, SHORT_ROW - 1), run)
    axis, block = _fold(plan, accesses, shape, longest)
    row = shape[axis] * block
    flat = block == 1 and row < SHORT_ROW and row <= run
    row_axis, rows, out = axis - 1, max(run // row, 1), accesses[plan.input_count]
    copied = [a for a in accesses if moves(a) and (a.bitorder or not is_dense(a, axis))]
    across = _across(plan, copied, axis)
    if across:
        row_axis, stride = across
    elif flat and shape[row_axis] * row < SHORT_ROW and not out.bitorder:
        # Too little to pay for a tile: take a longer axis.
        row_axis = max(range(axis), key=shape.__getitem__)
    if out.bitorder:  # bits are written in place, so only unbroken ones make one run
        flat = flat and out.strides[row_axis] == row
    if across and not flat:
        room = FEW_ROWS_BYTES if shape[row_axis] <= FEW_ROWS else TRANSPOSED_BYTES
        if runs <= FEW_RUNS and room == TRANSPOSED_BYTES:
            run = LONG_RUN_BYTES // widest or 1
            room = LARGER_TRANSPOSED_BYTES if has_feature("avx512bw") else room
        room //= sum(a.width for a in copied)
        rows = min(
            TRANSPOSED_PIECE // stride,
            TRANSPOSED_ROWS,
            shape[row_axis],
            room // (block + CACHE_LINE) or 1,
        )
        run = min(run, max(room // rows, 4 * SHORT_ROW))
    rows, columns = min(rows, shape[row_axis]), min(shape[axis], run // block or 1)
    return Tile(row_axis, rows, axis, columns, block, flat, bool(across))


def _fold(plan: Plan, accesses: Sequence[Access], shape: Ints, longest: int) -> tuple[int, int]:
    """The column axis and the block after it. Only plain strides can be read in blocks."""
    inputs, outs = accesses[: plan.input_count], [*filter(moves, accesses[plan.input_count :])]
    axis, block = unfolded = len(shape) - 1, 1
    if plan.boxed or any(out.misalignment for out in outs):
        return unfolded
    if any(a.terms or a.bitorder for a in inputs):
        return unfolded
    if any(
        out.bitorder for out in outs
    ):  # whether long rows end on a byte differs within a pattern
        longest = min(longest, SHORT_ROW - 1)
    while axis > 1 and block * shape[axis] <= longest and all(is_dense(o, axis - 1) for o in outs):
        axis, block = axis - 1, block * shape[axis]
    return (axis, block) if axis == 1 or block * shape[axis] >= SHORT_ROW else unfolded


def _across(plan: Plan, copied: Sequence[Access], column_axis: int) -> tuple[int, int] | None:
    """The slower axis along which most is left of the cache lines that a row loads, and the
    stride there. No box has a say in it."""
    if plan.kernel is Kernel.ROWS and (plan.boxed or plan.kernels[0] is Kernel.TILES):
        return None
    candidates = [
        ((plan.boxed or min(a.shape[axis], CACHE_LINE // stride)) * a.width, axis, stride)
        for a in copied
        if not (a.terms or a.bitorder)
        for axis in range(column_axis)
        if 0 < (stride := abs(a.strides[axis])) <= CACHE_LINE // 2
        and stride < abs(a.strides[column_axis])
    ]
    return max(candidates)[1:] if candidates else None
