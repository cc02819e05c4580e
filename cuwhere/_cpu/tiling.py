"""The size of the tiles that the driver cuts a plan into."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._access import Access
from .._plan import Plan, is_transposed

RUN_BYTES = 8192  # of the widest operand: the runs in scratch stay in the first-level cache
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


def choose_tile(plan: Plan, accesses: Sequence[Access]) -> Tile:
    """`accesses` are the plan's, with at least two axes."""
    shape = accesses[-1].shape
    widest = max(dtype.itemsize for dtype in (*plan.read_as, *(a.dtype for a in accesses)))
    run, columns = RUN_BYTES // widest, shape[-1]
    flat = columns < SHORT_ROW and not plan.out.bitorder
    row_axis, rows = len(shape) - 2, max(run // columns, 1)
    if plan.kernel == "tiles":
        row_axis = plan.across
        if not flat:
            rows = TRANSPOSED_PIECE // max(a.width for a in accesses if is_transposed(a, row_axis))
            copied = sum(a.width for a in accesses if moves(a) and not is_dense(a))
            run = min(run, TRANSPOSED_BYTES // (copied * rows))
    elif shape[-2] * columns < SHORT_ROW:  # too little to pay for a tile: take a longer axis
        row_axis = max(range(len(shape) - 1), key=shape.__getitem__)
    return Tile(row_axis, min(rows, shape[row_axis]), min(columns, run), flat)
