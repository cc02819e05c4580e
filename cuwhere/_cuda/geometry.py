"""How a plan is cut into packs and blocks, and its numbers as `kernels/address.cuh` reads them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from enum import IntEnum, StrEnum
from typing import NamedTuple

from .._plan.access import CUDA, Access, Term, dense_strides, reach
from .._plan.layout import Kernel, is_transposed
from .._plan.outputs import COUNT, SPAN, STORE
from .._plan.structure import Pass

WARP = 32
VECTOR_BYTES = 16
VECTOR_STEPS = (0, 1, -1, 2, 3, 4)
TILE_THREADS = 256
TILE_SHARE = 8  # threads that share one of a tile's 32 rows
MOST_STAGED = 4  # operands in shared memory
MARGIN = 16  # packs at each end of a dense output that go item by item; see `kernels/rows.cu`
LONG_ROW = 8  # packs in a row, from which so few straddle its ends that it pays to peel those
OVERREACH = 32  # more bytes than any vector reads beyond its own items
# Beyond either of these a thread takes one pack, or its registers would keep other threads out.
MOST_LOADED, MOST_STEPS = 64, 24  # bytes for a pack, and steps on the tape
PACKS_AT_ONCE = 4  # for each thread of `extract` and `reduce`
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
    REDUCE = "reduce"


class Walk(IntEnum):
    """How the threads of `kernels/reduce.cu` go through the items."""

    ALONG_A_LINE = 0
    ALONG_LINES = 1
    ACROSS_COLUMNS = 2
    SHORT_LINES = 3


class Course(NamedTuple):
    """What the extents of a reduction decide about its kernel."""

    walk: Walk
    lanes: int
    packs: int


class Variant(NamedTuple):
    """What a kernel is compiled for beyond the pattern of its operands."""

    wide: bool  # 64-bit offsets
    lanes: int  # items in a pack
    packs: int  # for each thread
    ragged: bool  # whether a row may start in the middle of an aligned pack
    peels: bool  # whether packs that vectors cannot move are set aside; see `kernels/rows.cu`
    aligned: tuple[bool, ...]  # for each array: whether every pack starts a vector
    walk: Walk | None  # of a reduction


class Cut(NamedTuple):
    """How one nest is shared out among threads."""

    lanes: int
    packs: int
    ragged: bool
    drifts: list[int]  # for each outer axis, the items by which a step along it shortens the head
    total: int  # the `count` of `struct Geometry`
    edges: int
    grid: Sequence[int]
    blocks: int


class Layout(NamedTuple):
    """What decides an array's span and alignment, in every call of a pattern."""

    access: Access
    start: int
    width: int
    linear: bool
    step: int  # 0 if no vector can be aligned
    skews: int  # the offsets that must be aligned whatever the outer strides, or-ed together


Strides = Sequence[Sequence[int]]  # of each array, along the nest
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
        kinds = [output.kind for output in one_pass.outputs]
        name = plan.kernel if kinds[0] in (STORE, COUNT) else kinds[0].name
        self.family = Family.REDUCE if one_pass.folds else Family(name)
        # Operands with a map, by their place in the plan: the device arrays, then the outputs.
        self.mapped = [at for at, access in enumerate(plan.accesses) if access.home is CUDA]
        self.arrays = [_steady_terms_first(plan.accesses[at]) for at in self.mapped]
        self.terms = [term for access in self.arrays for term in access.terms]
        self._leader = len(self.arrays) - len(kinds)  # the output whose stores the packs follow
        out, only_counts = plan.out, kinds[0] is COUNT

        # A dense output is one run of packs. So is a pass that stores nothing.
        dense = not plan.boxed and (
            only_counts or out.strides == dense_strides(plan.shape, out.width)
        )
        is_run = self.family is Family.ROWS and dense
        self.dense_out = is_run or self.family in (Family.MARK, Family.EXTRACT, Family.REDUCE)
        self.linear = [
            self.dense_out and not a.terms and a.strides == dense_strides(plan.shape, a.strides[-1])
            for a in self.arrays
        ]
        written = [out for out, kind in zip(plan.outs, kinds) if not (kind is COUNT or kind.fold)]
        moved = *plan.inputs, *written
        widest = max(access.dtype.itemsize for access in moved)
        self.lanes = {Family.PACK: 8, Family.MARK: 16 if widest == 1 else 8}.get(self.family, 1)
        has_vectors = self.family in (Family.ROWS, Family.TILES)
        if has_vectors and (only_counts or out.strides[-1] == out.width):
            self.lanes = VECTOR_BYTES // widest
        elif self.family is Family.REDUCE and plan.kernel is not Kernel.GENERAL:
            arrays = (access for access in moved if access.home is CUDA and any(access.strides))
            self.lanes = VECTOR_BYTES // max((a.dtype.itemsize for a in arrays), default=widest)

        self.staged: list[int] = []
        if self.family is Family.TILES:
            turned = (at for at, a in enumerate(plan.inputs) if is_transposed(a, plan.across))
            self.staged = [*turned][:MOST_STAGED]
        self.threads = TILE_THREADS if self.family is Family.TILES else tuning.threads
        self.packs = self._packs_for_a_thread(len(one_pass.tape))

        # Packs start where the leader's stores are aligned: in a run once, else in each row afresh.
        is_led = has_vectors and self.lanes > 1 and not (plan.boxed or only_counts)
        self._row_heads = is_led and not is_run
        self._head = -out.misalignment // out.width % self.lanes if is_led else 0
        self.margin = MARGIN * self.lanes if is_run else 0
        self._reserved = self._head + 2 * self.margin
        # Rows shorter than a pack are part of the pattern, and all others give the same stairs.
        self._stairs = sum(
            (k // max(plan.shape[-1], 2) + 1) << 4 * k for k in range(self.lanes - 1)
        )
        self._layouts = [*map(self._layout, range(len(self.arrays)))]

    def step(self, access: Access) -> int | None:
        """The stride along a row in items, if vector loads can serve it."""
        step, remainder = divmod(access.strides[-1], access.width)
        usable = step in VECTOR_STEPS and not (remainder or self.plan.kernel is Kernel.GENERAL)
        return step if usable else None

    def _packs_for_a_thread(self, steps: int) -> int:
        if self.family is Family.TILES:
            # Short packs need more of them to repay a thread's addressing, if there is room.
            roomy = len(self.staged) <= MOST_STAGED // 2 and len(self.arrays) <= 4
            return 1 if steps > MOST_STEPS else 4 if roomy and self.lanes <= 4 else 2
        loaded = 0
        for access, linear in zip(self.arrays[: self._leader], self.linear):
            may_be_skewed = not linear or access.misalignment != 0
            vectors = abs(self.step(access) or 1) + may_be_skewed if access.strides[-1] else 0
            loaded += vectors * self.lanes * access.dtype.itemsize
        if steps > MOST_STEPS or loaded > MOST_LOADED:
            return 1
        if self.family is Family.EXTRACT:
            return PACKS_AT_ONCE
        if self.family is Family.REDUCE:
            return PACKS_AT_ONCE if loaded < MOST_LOADED // 2 else 2
        return self.tuning.packs if self.family is Family.ROWS else 1

    def _layout(self, slot: int) -> Layout:
        access = self.arrays[slot]
        step, stride = self.step(access) or 0, access.strides[-1]
        # A reversed pack ends just after its first item.
        skews = access.misalignment + access.start + stride * (self._head - (step == -1))
        for term in access.terms:
            skews |= term.stride
        if access.bitorder or (self.plan.boxed and slot >= self._leader):
            step = 0
        return Layout(access, access.start, access.width, self.linear[slot], step, skews)

    def rows_in_a_pack(self) -> int:
        """For a dense output: a power of two that bounds them, the same for most short rows."""
        columns, lanes = self.plan.shape[-1], self.lanes
        if columns >= lanes:
            return 2
        return lanes if columns < 2 + self._head % 2 else lanes // 2

    def run_of_packs(self, size: int) -> tuple[int, int, int]:
        """For a dense output: the packs that whole warps take, the items left, and the blocks."""
        lanes, per_warp = self.lanes, WARP * self.packs
        count = max(size - self._reserved, 0) // (lanes * per_warp) * per_warp
        edges = size - count * lanes
        return count, edges, -(-(count // self.packs + edges) // self.threads)

    def numbers(
        self, shape: Sequence[int], strides: Strides, course: Course | None = None
    ) -> Numbers:
        """For a nest of this shape, and these strides of each array along it."""
        cut, columns = self._cut(shape, strides, course), shape[-1]
        lanes, packs, ragged, _, count, edges, grid, blocks = cut
        aligned = self._alignments(cut, strides)
        maps, largest = self._maps(shape, strides)
        wide = max(largest, math.prod(shape), count * (1 if self.dense_out else lanes)) >= NARROW
        peels = self._peels(lanes, columns, aligned)
        across = self.plan.across if self.family is Family.TILES else -2
        rows = shape[across] if len(shape) > 1 else 1
        inner_rows = rows - 2 if peels and rows > 2 and self._are_apart(strides, aligned) else 0

        words: list[int] = []
        for term in self.terms:
            words += term.stride, *term.scales, term.residue, *divisor(term.divisor, wide)
        words += count, self.margin + self._head, edges, rows, columns, inner_rows, self._stairs
        for extent in grid:
            words += divisor(extent, wide)
        variant = Variant(wide, lanes, packs, ragged, peels, aligned, course and course.walk)
        return variant, blocks, words + maps

    def _cut(self, shape: Sequence[int], strides: Strides, course: Course | None) -> Cut:
        lanes, columns = self.lanes, shape[-1]
        if course:  # `folding` counts its blocks
            ragged = len(shape) > 1 and bool(columns % course.lanes)
            return Cut(course.lanes, course.packs, ragged, [], math.prod(shape), 0, shape, 0)
        if self.dense_out:
            size, ragged = math.prod(shape), len(shape) > 1 and bool(self._head or columns % lanes)
            if self.margin:
                count, edges, blocks = self.run_of_packs(size)
                return Cut(lanes, self.packs, ragged, [], count, edges, shape, blocks)
            spans = -(-size // SPAN)  # marks come in whole ones
            workers = spans * (SPAN // lanes if self.family is Family.MARK else WARP)
            return Cut(lanes, self.packs, ragged, [], size, 0, shape, -(-workers // self.threads))

        *outer, width = strides[self._leader]
        drifts = [stride // width % lanes for stride in outer] if self._row_heads else []
        common = math.gcd(self._head, *drifts)  # every row's head is a multiple of this
        if self.family is Family.TILES:
            return self._tiles(shape, common % lanes != 0, drifts)
        # In short rows too many packs would stick out, unless they are short too.
        while (
            self._row_heads and 2 * columns < LONG_ROW * lanes and math.gcd(common, columns) % lanes
        ):
            lanes //= 2
        ragged = common % lanes != 0
        in_a_row = -(-(columns + ragged * (lanes - 1)) // lanes)
        count = math.prod(shape[:-1]) * in_a_row
        warps = -(-count // (WARP * self.packs))
        grid, blocks = [*shape[:-1], in_a_row * lanes], -(-warps * WARP // self.threads)
        return Cut(lanes, self.packs, ragged, drifts, count, 0, grid, blocks)

    def _tiles(self, shape: Sequence[int], ragged: bool, drifts: list[int]) -> Cut:
        lanes, packs, across, grid = self.lanes, self.packs, self.plan.across, [*shape]
        count = max(shape[-1] // lanes - ragged, 0)
        if 4 * count < 3 * TILE_SHARE * packs and not self.plan.boxed:
            packs = 1  # short rows would leave a wide tile idle
        grid[across], grid[-1] = -(-shape[across] // WARP), -(-count // (TILE_SHARE * packs)) or 1
        edges = shape[-1] - count * lanes
        return Cut(lanes, packs, ragged, drifts, count, edges, grid, math.prod(grid))

    def _alignments(self, cut: Cut, strides: Strides) -> tuple[bool, ...]:
        aligned, straddles = [], cut.ragged and self.dense_out
        for (_, _, width, linear, step, skews), steps in zip(self._layouts, strides):
            if not step or (straddles and not linear):
                aligned.append(False)
                continue
            if cut.drifts:
                for stride, drift in zip(steps, cut.drifts):
                    skews |= stride - drift * steps[-1]
            elif not linear:
                for stride in steps[:-1]:
                    skews |= stride
            aligned.append(not skews % min(cut.lanes * width, VECTOR_BYTES))
        return tuple(aligned)

    def _maps(self, shape: Sequence[int], strides: Strides) -> tuple[list[int], int]:
        """Each array's `struct Map`, and the largest number that addressing them comes to."""
        words: list[int] = []
        largest, lasts = 0, [extent - 1 for extent in shape]
        for (access, start, width, _, _, _), steps in zip(self._layouts, strides):
            if access.terms:
                low, high = access._replace(shape=tuple(shape), strides=tuple(steps)).span()
                largest = max(largest, *(_largest_dividend(term, shape) for term in access.terms))
            else:
                low, high = start, start + width
                for step, last in zip(steps, lasts):
                    if step < 0:
                        low += step * last
                    else:
                        high += step * last
            if high > largest or -low > largest:
                largest = max(high, -low)
            words += start, low, high, *steps
        return words, largest

    def _peels(self, lanes: int, columns: int, aligned: Sequence[bool]) -> bool:
        if self.family is not Family.ROWS or lanes == 1:
            return False
        if not self.dense_out:
            return True
        if columns >= LONG_ROW * lanes:
            for layout, is_aligned in zip(self._layouts, aligned):
                if not (is_aligned or layout.linear) and layout.access.strides[-1]:
                    return True
        return False

    def _are_apart(self, strides: Strides, aligned: Sequence[bool]) -> bool:
        """Whether the rows next to a row cover all that its vectors may read beyond it."""
        for layout, steps, is_aligned in zip(self._layouts, strides, aligned):
            reads_beyond = layout.step > 1 or (layout.step and not is_aligned)
            if reads_beyond and not layout.linear and abs(steps[-2]) < OVERREACH:
                return False
        return True

    def serves_any_length(self, variant: Variant) -> bool:
        """Whether another length, if narrow, would change only `run_of_packs`."""
        plain = (ok and self.step(a) == 1 for a, ok in zip(self.arrays, variant.aligned))
        one_run = self.family is Family.ROWS and self.dense_out and len(self.plan.shape) == 1
        return one_run and all(plain) and not (variant.wide or self.terms)


def _steady_terms_first(access: Access) -> Access:
    return access._replace(terms=tuple(sorted(access.terms, key=lambda t: t.scales[-1] != 0)))


def _largest_dividend(term: Term, shape: Sequence[int]) -> int:
    return term.divisor + term.residue + reach(term.scales, shape)[1]
