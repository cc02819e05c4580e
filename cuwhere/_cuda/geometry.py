"""How a plan is cut into packs and blocks, and its numbers as `kernels/address.cuh` reads them."""

from __future__ import annotations

import math
from typing import NamedTuple

from .._access import Access, Term, dense_strides, reach
from .._plan import Plan

WARP = 32
VECTOR_BYTES = 16
TILE_BYTES = 8192
TILE_THREADS = 256


class Tuning(NamedTuple):
    threads: int = 256  # in a block
    packs: int = 2  # for each thread
    skips: bool = True  # whether to test the mask before loading a branch


class Geometry:
    def __init__(self, plan: Plan, tuning: Tuning) -> None:
        self.plan, self.tuning = plan, tuning
        self.family = "pack" if plan.out.bitorder else plan.kernel
        self.accesses = [_steady_terms_first(access) for access in (*plan.inputs, plan.out)]
        self.max_terms = max(1, *(len(access.terms) for access in self.accesses))
        out, size, columns = plan.out, math.prod(plan.shape), plan.shape[-1]
        widest = max(access.dtype.itemsize for access in self.accesses)

        # A dense output is one run of packs, which start where its stores are aligned.
        self.dense_out = self.family == "rows" and not plan.boxed
        self.dense_out &= out.strides == dense_strides(plan.shape, out.width)
        self.lanes = self._lanes(widest)
        self.packs = tuning.packs if self.family == "rows" else 1
        self.head = self.edges = 0
        grid = [*plan.shape[:-1], -(-columns // self.lanes) * self.lanes]
        self.count = math.prod(grid) // self.lanes
        if self.dense_out:
            self.head = min(-out.misalignment // out.width % self.lanes, size)
            per_warp = WARP * self.packs
            self.count = (size - self.head) // (self.lanes * per_warp) * per_warp
            self.edges, grid[-1] = size - self.count * self.lanes, columns
        self.straddles = (
            self.dense_out and len(grid) > 1 and bool(self.head or columns % self.lanes)
        )

        self.threads = TILE_THREADS if self.family == "tiles" else tuning.threads
        self.tile_columns = max(32, 8 * self.lanes)
        self.tile_rows = min(64, TILE_BYTES // (self.tile_columns * widest))
        workers = -(-self.count // (WARP * self.packs)) * WARP + self.edges
        if self.family == "tiles":
            grid[plan.across] = -(-plan.shape[plan.across] // self.tile_rows)
            grid[-1] = -(-columns // self.tile_columns)
            workers = math.prod(grid) * self.threads
        self.grid = grid
        self.blocks = -(-workers // self.threads)

        dividends = [
            term.divisor + term.residue + reach(term.scales, plan.shape)[1]
            for access in self.accesses
            for term in access.terms
        ]
        spans = [abs(end) for access in self.accesses for end in _span(access)]
        # The margin is for the idle threads of the last block, and for loads around a pack.
        self.wide = max(size, math.prod(grid), *spans, *dividends) >= 2**31 - 2**20

    def _lanes(self, widest: int) -> int:
        """Items in a pack: one vector of the widest operand, if stores can be that wide."""
        if self.family in ("general", "pack"):
            return 1 if self.family == "general" else 8
        out, lanes = self.plan.out, VECTOR_BYTES // widest
        if out.strides[-1] != out.width:
            return 1
        if not (self.dense_out or self.plan.boxed):
            while any(s % (lanes * out.width) for s in (out.misalignment, *out.strides[:-1])):
                lanes //= 2
        return lanes

    def words(self) -> list[int]:
        """`struct Geometry`, as unsigned 64-bit words."""
        shape = self.plan.shape
        rows = shape[self.plan.across] if self.family == "tiles" else (1, *shape)[-2]
        words = [self.count, self.head, self.edges, rows, shape[-1]]
        for extent in self.grid:
            words += self._divisor(max(extent, 1))
        unused = Term(0, (0,) * len(shape), 0, 1)
        for access in self.accesses:
            words += access.start, *_span(access), *access.strides
            for term in (*access.terms, *[unused] * self.max_terms)[: self.max_terms]:
                words += term.stride, *term.scales, term.residue, *self._divisor(term.divisor)
        return [word % 2**64 for word in words]

    def _divisor(self, value: int) -> tuple[int, int, int]:
        """Granlund and Montgomery's method: n // value = (mulhi(n, magic) + n) >> shift."""
        shift = (value - 1).bit_length()
        return value, ((2**shift - value) << (64 if self.wide else 32)) // value + 1, shift


def _steady_terms_first(access: Access) -> Access:
    return access._replace(terms=tuple(sorted(access.terms, key=lambda t: t.scales[-1] != 0)))


def _span(access: Access) -> tuple[int, int]:
    """Bounds on an operand's addresses: exact without terms, else possibly too wide."""
    low, high = reach(access.strides, access.shape)
    for term in access.terms:
        ends = [(end + term.residue) // term.divisor for end in reach(term.scales, access.shape)]
        low, high = (
            low + min(term.stride * e for e in ends),
            high + max(term.stride * e for e in ends),
        )
    return access.start + low, access.start + high + access.width
