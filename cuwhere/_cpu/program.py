"""Turns a plan into the records that the driver walks, choosing each operand's reader."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from .._access import Access
from .._dtypes import name_of
from .._plan import CACHE_LINE, Plan
from . import convert, move, records, select, team, walk
from .jit import Kernel
from .native import AHEAD
from .predicate import predicate
from .projected import projected
from .tiling import choose_tile, is_dense, moves

CACHED_BYTES = 3 << 20  # up to this much traffic, prefetching only gets in the way

Record = dict[str, int]


class Program:
    def __init__(self, plan: Plan) -> None:
        accesses = [*plan.inputs, plan.out]
        if len(plan.shape) == 1:
            accesses = [access.take_axes([None, 0]) for access in accesses]
        shape, dtypes = accesses[-1].shape, (*plan.read_as, plan.out.dtype)
        self._plan, self._tile = plan, choose_tile(plan, accesses)
        self._scratch = records.INDEX + 8 * len(shape)
        self.traffic = math.prod(shape) * sum(a.width for a in accesses if moves(a))

        # An operand or a term takes one record and one word for each axis.
        parts = 8 + sum(len(access.terms) for access in accesses)
        self._memory = np.empty(parts * (records.OPERAND.itemsize // 8 + len(shape)), np.int64)
        self._base, self._words = self._memory.ctypes.data, list[int]()

        steps = [1] * len(shape)
        steps[self._tile.row_axis], steps[-1] = self._tile.rows, self._tile.columns
        counts = [-(-extent // step) for extent, step in zip(shape, steps)]
        operands = [self._operand(slot, *pair) for slot, pair in enumerate(zip(accesses, dtypes))]
        tested = plan.test != "nonzero"
        finish = select.pack() if plan.out.bitorder else select.select(plan.out.width)
        program = {
            "ndim": len(shape),
            "axes": self._put(word for axis in zip(shape, steps, counts) for word in axis),
            "row_axis": self._tile.row_axis,
            "tiles": math.prod(counts),
            "flat": self._tile.flat,
            "operands": self._put_records(records.OPERAND, operands),
            "test": tested and predicate(plan.test, *map(name_of, dtypes[:2])).address,
            "mask": self._reserve(self._tile.run * tested),
            "walk": walk.walk().address,
            "tile": walk.select_tile().address,
            "select": finish.address,
            "scratch": self._reserve(0),
        }
        self.address = self._put_records(records.PROGRAM, [program])
        self._memory[: len(self._words)] = self._words
        self.lead = team.lead().call

    def job_words(self, threads: int) -> int:
        return (records.JOB_BYTES + CACHE_LINE + threads * self._scratch) // 8

    def _operand(self, slot: int, access: Access, dtype: np.dtype) -> Record:
        row_axis = self._tile.row_axis
        terms = [
            term._asdict()
            | {
                "scales": self._put(term.scales),
                "row_scale": term.scales[row_axis],
                "column_scale": term.scales[-1],
            }
            for term in access.terms
        ]
        record = {
            "unit": 8 if access.bitorder else 1,
            "start": access.start,
            "strides": self._put(access.strides),
            "row_stride": access.strides[row_axis],
            "column_stride": access.strides[-1],
            "terms": self._put_records(records.TERM, terms),
            "term_count": len(terms),
            "ndim": len(access.strides),
            "pitch": access.strides[row_axis],
        }
        if access.home == "absent" or (slot == records.OUT and access.bitorder):
            return record
        record |= self._movement(slot, access) | self._conversion(slot, access.dtype, dtype)
        if self.traffic > CACHED_BYTES:
            by_rows = self._plan.kernel == "tiles" and not self._tile.flat
            record["ahead"] = record["pitch"] if by_rows else AHEAD
        return record

    def _movement(self, slot: int, access: Access) -> Record:
        row_axis, rows, columns, flat = self._tile
        pitch = row_bytes = columns * access.width
        if is_dense(access) and (not flat or rows == 1 or access.strides[row_axis] == pitch):
            if self._plan.boxed:  # another box may need it
                self._mover(slot, access)
            return {}
        if not flat:
            # Rows a power of two apart would evict each other; equal rows need only one copy.
            pitch = pitch + CACHE_LINE if access.strides[row_axis] or access.terms else 0
        return {
            "move": self._mover(slot, access).address,
            "tile": self._reserve((rows - 1) * pitch + row_bytes + move.SLACK),
            "pitch": pitch,
            "offsets": self._reserve(
                8 * max(rows, columns) * bool(access.terms or access.bitorder)
            ),
        }

    def _mover(self, slot: int, access: Access) -> Kernel:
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
        if self._plan.kernel == "tiles" and access.strides[self._tile.row_axis] == width:
            return move.transposed(width)
        return move.strided(width, False)

    def _conversion(self, slot: int, source: np.dtype, target: np.dtype) -> Record:
        record = {}
        if not source.isnative:
            parts = 2 if source.kind == "c" else 1
            record["swap"] = convert.swap(source.itemsize // parts, parts).address
            record["swapped"] = self._reserve(self._tile.run * source.itemsize)
        is_mask = slot == records.LEFT and self._plan.test == "nonzero" and source.itemsize == 1
        if name_of(source) != name_of(target) and not is_mask:
            record["cast"] = convert.cast(name_of(source), name_of(target)).address
            record["converted"] = self._reserve(self._tile.run * target.itemsize)
        return record

    def _reserve(self, size: int) -> int:
        """Take `size` bytes of each thread's scratch; returns their offset."""
        offset = -(-self._scratch // CACHE_LINE) * CACHE_LINE
        self._scratch = offset + size
        return offset

    def _put(self, words: Iterable[int]) -> int:
        """Add words to the program; returns their address."""
        address = self._base + 8 * len(self._words)
        self._words += words
        return address

    def _put_records(self, dtype: np.dtype, rows: list[Record]) -> int:
        return self._put([row.get(name, 0) for row in rows for name in dtype.names or ()])
