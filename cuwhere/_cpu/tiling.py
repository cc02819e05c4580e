"""The size of the tiles that the driver cuts a plan into."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._plan.access import Access, Ints
from .._plan.layout import Kernel, Plan, is_transposed

RUN_BYTES = 8192  # of the widest value: the runs in scratch stay in the first-level cache
SCRATCH_BYTES = 384 << 10  # for all runs together, where a pass has very many
SHORT_ROW = 64  # shorter rows are gathered, so that a whole tile is one run
# A transposed operand is read in pieces of this many bytes, and the copies of one tile share
# the second-level cache.
TRANSPOSED_PIECE = 512
TRANSPOSED_BYTES = 512 << 10


class Tile(NamedTuple):
    row_axis: int  # a tile spans this axis and the last
    rows: int
    columns: int
    flat: bool  # whether it is selected as one run, or row by row

    @property
    def run(self) -> int:
        return self.columns * (self.rows if self.flat else 1)


def is_dense(access: Access) -> bool:
    return access.strides[-1] == access.width and not (access.terms or access.bitorder)


def moves(access: Access) -> bool:
    return any(access.strides) or bool(access.terms)


def choose_tile(
    plan: Plan, accesses: Sequence[Access], shape: Ints, widest: int, runs: int
) -> Tile:
    """For a nest of at most this shape, and this many runs in scratch. `accesses` are the
    plan's, with at least two axes."""
    run, columns = max(min(RUN_BYTES, SCRATCH_BYTES // runs) // widest, 1), shape[-1]
    flat = columns < SHORT_ROW and columns <= run
    row_axis, rows = len(shape) - 2, max(run // columns, 1)
    out = accesses[-1]
    if plan.kernel is Kernel.TILES:
        row_axis = plan.across
    elif shape[-2] * columns < SHORT_ROW and not out.bitorder:
        # Too little to pay for a tile: take a longer axis.
        row_axis = max(range(len(shape) - 1), key=shape.__getitem__)
    if out.bitorder:  # bits are written in place, so only unbroken ones make one run
        flat = flat and out.strides[row_axis] == columns
    if plan.kernel is Kernel.TILES and not flat:
        rows = TRANSPOSED_PIECE // max(a.width for a in accesses if is_transposed(a, row_axis))
        copied = sum(a.width for a in accesses if moves(a) and not is_dense(a))
        rows = max(rows, 1)
        run = min(run, max(TRANSPOSED_BYTES // (copied * rows), 1))
    return Tile(row_axis, min(rows, shape[row_axis]), min(columns, run), flat)
