"""How a plan is cut into packs and blocks, and its numbers as `kernels/address.cuh` reads them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from .._plan.access import CUDA, Access, Term, dense_strides, reach
from .._plan.layout import Kernel, is_transposed
from .._plan.outputs import SPAN, STORE
from .._plan.structure import Pass

WARP = 32
VECTOR_BYTES = 16
VECTOR_STEPS = (0, 1, -1, 2, 3, 4)
TILE_THREADS = 256
TILE_SHARE = 8  # threads that share one of a tile's 32 rows
MOST_STAGED = 4  # operands in shared memory
MARGIN = 16  # packs at each end of a dense output that go item by item; see `kernels/rows.cu`
# Offsets are 32 bits below this. The margin is for the idle threads of the last block, and for
# loads around a pack.
NARROW = 2**31 - 2**20


class Tuning(NamedTuple):
    threads: int = 256  # in a block
    packs: int = 2  # for each thread
    skips: bool = True  # whether to test the mask before loading a branch


class Family(StrEnum):
    """Each is a file of `kernels/`."""

    ROWS = "rows"
    TILES = "tiles"
    GENERAL = "general"
    PACK = "pack"
    MARK = "mark"
    EXTRACT = "extract"


class Variant(NamedTuple):
    """What a kernel is compiled for beyond the pattern of its operands."""

    wide: bool  # 64-bit offsets
    lanes: int  # items in a pack
    packs: int  # for each thread
    ragged: bool  # whether a row may start in the middle of an aligned pack
    aligned: tuple[bool, ...]  # for each array: whether every pack starts a vector


Numbers = tuple[Variant, int, list[int]]  # with the count of blocks, and `struct Geometry`


@functools.lru_cache(maxsize=1024)
def divisor(value: int, wide: bool) -> tuple[int, int, int]:
    """Granlund and Montgomery's method: n // value = (mulhi(n, magic) + n) >> shift."""
    shift = (value - 1).bit_length()
    magic = (((1 << shift) - value) << (64 if wide else 32)) // value + 1
    return value, magic - (magic >> 63 << 64), shift


class Geometry:
    """The part that every call of one pattern shares; `numbers` gives the rest."""

    def __init__(self, one_pass: Pass, tuning: Tuning) -> None:
        self.plan = plan = one_pass.plan
        self.tuning = tuning
        kind = one_pass.outputs[0].kind
        self.family = Family(plan.kernel if kind is STORE else kind.name)
        # Operands with a map, by their place in the plan: the device arrays, then the output.
        self.mapped = [at for at, access in enumerate(plan.accesses) if access.home is CUDA]
        self.arrays = [_steady_terms_first(plan.accesses[at]) for at in self.mapped]
        self.max_terms = max(len(access.terms) for access in self.arrays)
        out, widest = plan.out, max(access.dtype.itemsize for access in plan.accesses)

        # A dense output is one run of packs, which start where its stores are aligned.
        dense = not plan.boxed and out.strides == dense_strides(plan.shape, out.width)
        self.dense_out = self.family in (Family.MARK, Family.EXTRACT)
        self.dense_out |= self.family is Family.ROWS and dense
        self.linear = [
            self.dense_out and not a.terms and a.strides == dense_strides(plan.shape, a.strides[-1])
            for a in self.arrays
        ]
        self._lanes = {Family.PACK: 8, Family.MARK: 16 if widest == 1 else 8}.get(self.family, 1)
        if self.family in (Family.ROWS, Family.TILES) and out.strides[-1] == out.width:
            self._lanes = VECTOR_BYTES // widest
        self.threads, self.packs = tuning.threads, tuning.packs if self.family is Family.ROWS else 1
        self.staged: list[int] = []
        if self.family is Family.TILES:
            turned = (
                at for at, a in enumerate(plan.accesses[:-1]) if is_transposed(a, plan.across)
            )
            self.staged = [*turned][:MOST_STAGED]
            # Short packs need more of them to repay a thread's addressing, if there is room.
            roomy = len(self.staged) <= MOST_STAGED // 2 and len(self.arrays) <= 4
            self.threads, self.packs = TILE_THREADS, 4 if roomy and self._lanes <= 4 else 2
        # The packs of a tile start where its stores are aligned too, but afresh in each row.
        self._row_heads = self.family is Family.TILES and not plan.boxed and self._lanes > 1
        has_head = self.dense_out or self._row_heads
        self._head = -out.misalignment // out.width % self._lanes if has_head else 0
        self.margin = MARGIN * self._lanes if self.family is Family.ROWS and dense else 0
        self._reserved = self._head + 2 * self.margin
        # Rows shorter than a pack are part of the pattern, and all others give the same stairs.
        self._stairs = sum(
            (k // max(plan.shape[-1], 2) + 1) << 4 * k for k in range(self._lanes - 1)
        )
        self._parts = [*map(self._part, self.arrays, self.linear)]

    def step(self, access: Access) -> int | None:
        """The stride along a row in items, if vector loads can serve it."""
        step, remainder = divmod(access.strides[-1], access.width)
        usable = step in VECTOR_STEPS and not (remainder or self.plan.kernel is Kernel.GENERAL)
        return step if usable else None

    def _part(self, access: Access, linear: bool) -> tuple[Access, int, int, bool, int, bool]:
        """An array, its start and width, whether its outer strides matter to its alignment, the
        offsets that do in any case, or-ed together, and whether a vector can be aligned at all."""
        step, stride = self.step(access), access.strides[-1]
        # A reversed pack ends just after its first item.
        skews = access.misalignment + access.start + stride * (self._head - (step == -1))
        for term in access.terms:
            skews |= term.stride
        boxed_out = self.plan.boxed and access is self.arrays[-1]
        possible = bool(step) and not (access.bitorder or boxed_out)
        return access, access.start, access.width, not linear, skews, possible

    def rows_in_a_pack(self) -> int:
        """For a dense output: a power of two that bounds them, the same for most short rows."""
        columns, lanes = self.plan.shape[-1], self._lanes
        if columns >= lanes:
            return 2
        return lanes if columns < 2 + self._head % 2 else lanes // 2

    def run_of_packs(self, size: int) -> tuple[int, int, int]:
        """For a dense output: the packs that whole warps take, the items left, and the blocks."""
        lanes, per_warp = self._lanes, WARP * self.packs
        count = max(size - self._reserved, 0) // (lanes * per_warp) * per_warp
        edges = size - count * lanes
        return count, edges, -(-(count // self.packs + edges) // self.threads)

    def numbers(self, shape: Sequence[int], strides: Sequence[Sequence[int]]) -> Numbers:
        """For a nest of this shape, and these strides of each array along it."""
        lanes, packs, size, columns = self._lanes, self.packs, math.prod(shape), shape[-1]
        grid, rows, edges = [*shape], shape[-2] if len(shape) > 1 else 1, 0
        ragged = straddles = (
            self.dense_out and len(shape) > 1 and bool(self._head or columns % lanes)
        )
        drifts = None  # for each outer axis, the items by which a step along it shortens the head
        if self.margin:
            count, edges, blocks = self.run_of_packs(size)
        elif self.family is Family.TILES:
            if self._row_heads:
                drifts = [stride // strides[-1][-1] % lanes for stride in strides[-1][:-1]]
                ragged = bool(self._head) or any(drifts)
            rows, across = shape[self.plan.across], self.plan.across
            count = max(columns // lanes - ragged, 0)
            if 4 * count < 3 * TILE_SHARE * packs and not self.plan.boxed:
                packs = 1  # short rows would leave a wide tile idle
            grid[across], grid[-1] = -(-rows // WARP), -(-count // (TILE_SHARE * packs)) or 1
            edges, blocks = columns - count * lanes, math.prod(grid)
        elif self.dense_out:  # marks come in whole spans
            count, spans = size, -(-size // SPAN)
            workers = spans * (SPAN // lanes if self.family is Family.MARK else WARP)
            blocks = -(-workers // self.threads)
        else:
            if self.family is Family.ROWS and not self.plan.boxed:
                starts = self.plan.out.misalignment, *strides[-1][:-1]
                while any([start % (lanes * self.plan.out.width) for start in starts]):
                    lanes //= 2
            grid[-1] = -(-columns // lanes) * lanes
            count = math.prod(grid) // lanes
            size = count * lanes
            blocks = -(-(-(-count // (WARP * packs)) * WARP) // self.threads)

        largest, aligned, maps = size, [], []
        for (access, start, width, by_rows, skews, possible), steps in zip(self._parts, strides):
            if access.terms:
                low, high = access._replace(shape=tuple(shape), strides=tuple(steps)).span()
                largest = max(largest, *(_largest_dividend(term, shape) for term in access.terms))
            else:
                low, high = reach(steps, shape)
                low, high = low + start, high + start + width
            if high > largest or -low > largest:
                largest = max(high, -low)
            maps.append((start, low, high, *steps))
            if not possible or (by_rows and straddles):
                aligned.append(False)
                continue
            if drifts:
                for stride, drift in zip(steps, drifts):
                    skews |= stride - drift * steps[-1]
            elif by_rows:
                for stride in steps[:-1]:
                    skews |= stride
            aligned.append(not skews % min(lanes * width, VECTOR_BYTES))
        wide = largest >= NARROW

        words = [count, self.margin + self._head, edges, rows, columns, self._stairs]
        for extent in grid:
            words += divisor(extent, wide)
        for access, numbers in zip(self.arrays, maps):
            if self.max_terms:
                words += self._terms(access, wide)
            words += numbers
        return Variant(wide, lanes, packs, ragged, tuple(aligned)), blocks, words

    def _terms(self, access: Access, wide: bool) -> list[int]:
        unused, words = Term(0, (0,) * len(access.shape), 0, 1), list[int]()
        for term in (*access.terms, *[unused] * self.max_terms)[: self.max_terms]:
            words += term.stride, *term.scales, term.residue, *divisor(term.divisor, wide)
        return words

    def serves_any_length(self, variant: Variant) -> bool:
        """Whether another length, if narrow, would change only `run_of_packs`."""
        plain = (ok and self.step(a) == 1 for a, ok in zip(self.arrays, variant.aligned))
        one_run = self.family is Family.ROWS and self.dense_out and len(self.plan.shape) == 1
        return one_run and all(plain) and not (variant.wide or self.max_terms)


def _steady_terms_first(access: Access) -> Access:
    return access._replace(terms=tuple(sorted(access.terms, key=lambda t: t.scales[-1] != 0)))


def _largest_dividend(term: Term, shape: Sequence[int]) -> int:
    return term.divisor + term.residue + reach(term.scales, shape)[1]
