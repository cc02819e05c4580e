"""Turns a plan into the records that the driver walks: a tile size and each operand's reader."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._access import Access
from .._plan import CACHE_LINE, Plan, is_transposed
from . import convert, move, records, select, walk
from .predicate import predicate
from .projected import projected

RUN_BYTES = 4096  # of the widest operand: several such runs stay in the first-level cache
SHORT_ROW = 64  # shorter rows are gathered, so that a whole tile is one run
# A transposed tile reads pieces of this many bytes, and all of them share the second-level cache.
TRANSPOSED_PIECE = 512
TRANSPOSED_BYTES = 512 << 10


class Program:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._kept: list[np.ndarray] = []
        axes = [None] * (2 - len(plan.shape)) + [*range(len(plan.shape))]
        accesses = [access.take_axes(axes) for access in (*plan.inputs, plan.out)]
        shape = accesses[-1].shape
        dtypes = (*plan.read_as, plan.out.dtype)
        self._scratch = records.INDEX + 8 * len(shape)
        self._choose_tile(
            shape, accesses, max(d.itemsize for d in (*dtypes, *(a.dtype for a in accesses)))
        )

        steps = [1] * len(shape)
        steps[self._row_axis], steps[-1] = self._rows, self._columns
        operands = [self._operand(slot, *pair) for slot, pair in enumerate(zip(accesses, dtypes))]
        tested = plan.test != "nonzero"
        finish = select.pack() if plan.out.bitorder else select.select(plan.out.width)
        program = {
            "ndim": len(shape),
            "axes": self._keep(np.array([*zip(shape, steps)], records.AXIS)),
            "row_axis": self._row_axis,
            "tiles": math.prod(-(-extent // step) for extent, step in zip(shape, steps)),
            "flat": self._flat,
            "operands": self._keep_records(records.OPERAND, operands),
            "test": tested and predicate(plan.test, dtypes[0].name, dtypes[1].name).address,
            "mask": self._reserve(self._run * tested),
            "select": finish.address,
            "scratch": self._reserve(0),
        }
        self.address = self._keep_records(records.PROGRAM, [program])
        self.work = walk.work().ctypes
        self.traffic = math.prod(shape) * sum(
            a.width for a in accesses if any(a.strides) or a.terms
        )

    def job_words(self, threads: int) -> int:
        return (records.HEADER + CACHE_LINE + threads * self._scratch) // 8

    def _choose_tile(self, shape: tuple[int, ...], accesses: list[Access], widest: int) -> None:
        run, columns = RUN_BYTES // widest, max(shape[-1], 1)
        self._flat = columns < SHORT_ROW and not self._plan.out.bitorder
        self._row_axis = len(shape) - 2
        rows = max(run // columns, 1)
        if self._plan.kernel == "tiles":
            self._row_axis = self._plan.across
            if not self._flat:
                # Any operand may need a copy of its tile; all of them must fit.
                copied = sum(
                    a.dtype.itemsize
                    for a in accesses
                    if a.strides[-1] != a.width and (any(a.strides) or a.terms)
                )
                rows = TRANSPOSED_PIECE // max(
                    a.width for a in accesses if is_transposed(a, self._row_axis)
                )
                run = min(run, TRANSPOSED_BYTES // (copied * rows))
        elif shape[-2] * columns < SHORT_ROW:
            self._row_axis = max(range(len(shape) - 1), key=shape.__getitem__)
        self._rows, self._columns = max(min(rows, shape[self._row_axis]), 1), min(columns, run)
        self._run = self._columns * (self._rows if self._flat else 1)

    def _operand(self, slot: int, access: Access, dtype: np.dtype) -> dict[str, int]:
        row_stride, column_stride = access.strides[self._row_axis], access.strides[-1]
        terms = [
            term._asdict()
            | {
                "scales": self._keep(np.array(term.scales, np.int64)),
                "row_scale": term.scales[self._row_axis],
                "column_scale": term.scales[-1],
            }
            for term in access.terms
        ]
        record = {
            "unit": 8 if access.bitorder else 1,
            "start": access.start,
            "strides": self._keep(np.array(access.strides, np.int64)),
            "row_stride": row_stride,
            "column_stride": column_stride,
            "terms": self._keep_records(records.TERM, terms),
            "term_count": len(terms),
            "ndim": len(access.strides),
            "pitch": row_stride,
        }
        if access.home == "absent" or (slot == records.OUT and access.bitorder):
            return record
        return record | self._movement(slot, access) | self._conversion(slot, access.dtype, dtype)

    def _movement(self, slot: int, access: Access) -> dict[str, int]:
        width, pitch = access.width, self._columns * access.width
        dense = access.strides[-1] == width and not (access.terms or access.bitorder)
        unbroken = not self._flat or self._rows == 1 or access.strides[self._row_axis] == pitch
        if dense and unbroken:
            if self._plan.boxed:  # another box may need it
                self._mover(slot, access)
            return {}
        if not self._flat:
            # Rows a power of two apart would evict each other; equal rows need only one copy.
            same = not (access.strides[self._row_axis] or access.terms)
            pitch = 0 if same else pitch + CACHE_LINE
        return {
            "move": self._mover(slot, access).address,
            "tile": self._reserve((self._rows - 1) * pitch + self._columns * width + move.SLACK),
            "pitch": pitch,
            "offsets": self._reserve(
                8 * max(self._rows, self._columns) * bool(access.terms or access.bitorder)
            ),
        }

    def _mover(self, slot: int, access: Access) -> Any:
        width, step = access.width, access.strides[-1] / access.width
        if slot == records.OUT:
            return move.strided(width, True)
        if access.terms or (access.bitorder and step != 1):
            return projected(width, access.bitorder)
        if access.bitorder:
            return move.bits(access.bitorder)
        if step == 0:
            return move.repeated(width)
        if step in (-1, 2, 3, 4):
            return move.stepped(width, int(step))
        if self._plan.kernel == "tiles" and access.strides[self._row_axis] == width:
            return move.transposed(width)
        return move.strided(width, False)

    def _conversion(self, slot: int, source: np.dtype, target: np.dtype) -> dict[str, int]:
        record = {}
        if not source.isnative:
            parts = 2 if source.kind == "c" else 1
            record["swap"] = convert.swap(source.itemsize // parts, parts).address
            record["swapped"] = self._reserve(self._run * source.itemsize)
        is_mask = slot == records.LEFT and self._plan.test == "nonzero" and source.itemsize == 1
        if source.name != target.name and not is_mask:
            record["cast"] = convert.cast(source.name, target.name).address
            record["converted"] = self._reserve(self._run * target.itemsize)
        return record

    def _reserve(self, size: int) -> int:
        """Take `size` bytes of each thread's scratch; returns their offset."""
        offset = -(-self._scratch // CACHE_LINE) * CACHE_LINE
        self._scratch = offset + size
        return offset

    def _keep(self, array: np.ndarray) -> int:
        self._kept.append(array)
        return array.ctypes.data

    def _keep_records(self, dtype: Any, rows: list[dict[str, int]]) -> int:
        values = [tuple(row.get(name, 0) for name in dtype.names) for row in rows]
        return self._keep(np.array(values, dtype))
