"""How a pass with reductions is shared out among teams of threads; see `kernels/reduce.cu`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._plan.access import Ints
from .._plan.folds import Nest, nest_of, neutral
from .._plan.structure import Pass
from .functions import type_name
from .geometry import PACKS_AT_ONCE, VECTOR_BYTES, WARP, Course, Geometry, Variant, Walk, divisor

SHARE = 8  # packs that repay a thread
CACHE_LINE = 8  # packs
LONG = 4  # packs in a line, or turns in a sheet, from which its edges are few
SHORT_LINE = 8  # items, up to which a thread takes several whole lines
TOTAL_BYTES = 8  # at most, of one reduction's running value
MOST_TOTALS = 16  # that a thread keeps in registers
MOST_PARTS = 1 << 18  # that may be left only for the sake of whole packs


class Launch(NamedTuple):
    blocks: int
    words: list[int]  # `struct Nest`


class _Work(NamedTuple):
    """What a walk makes of a nest, before the size of the device is known."""

    units: int
    units_in_sheet: int
    packs_in_line: int
    turns: int
    edges: int
    rounds_in_turn: int = 1


def nest_for(one_pass: Pass, shape: Ints) -> Nest:
    first, *_ = one_pass.folds.values()
    nest = nest_of(shape, first.axes, first.order)
    assert nest
    return nest


def course_through(nest: Nest, geometry: Geometry, folds: int) -> Course:
    """Return the walk and the packs that suit this nest: the widest whose edges are few."""
    lanes, packs = geometry.lanes, geometry.packs
    if nest.line == 1:
        walk, is_long = Walk.ACROSS_COLUMNS, nest.rounds >= LONG * lanes
        may_straddle = is_long and nest.sheets * nest.width * lanes <= MOST_PARTS
        lanes = min(lanes, _power_over(MOST_TOTALS // folds + 1) // 2)
        lanes = lanes if may_straddle else math.gcd(lanes, nest.width)
    elif nest.rounds == 1 and nest.line <= SHORT_LINE and packs > 1:
        is_roomy = nest.line <= 2 * packs and nest.line <= PACKS_AT_ONCE
        return Course(Walk.SHORT_LINES, lanes if is_roomy else max(lanes // 2, 1), nest.line)
    else:
        walk = Walk.ALONG_LINES if nest.rounds > 1 else Walk.ALONG_A_LINE
        while nest.line % lanes and nest.line < LONG * lanes:
            lanes //= 2
    return Course(walk, lanes, PACKS_AT_ONCE if packs > 1 and lanes < geometry.lanes else packs)


def _work(nest: Nest, variant: Variant) -> _Work:
    (sheets, rounds, width, line), lanes = nest, variant.lanes
    if variant.walk is Walk.SHORT_LINES:
        return _Work(width // lanes, 1, 1, 0, 0)
    if line > 1:
        edges = 2 * lanes * rounds * bool(line % lanes)
        return _Work(sheets * width, width, line // lanes, rounds * (line // lanes), edges)
    period = math.lcm(width, lanes)
    straddles, units = period > width, period // lanes
    turns = -(-(rounds * width + straddles * (lanes - 1)) // period)
    return _Work(sheets * units, units, 1, turns, 2 * lanes * straddles, period // width)


def launches(
    one_pass: Pass, nest: Nest, variant: Variant, threads: int, resident: int
) -> tuple[list[Launch], int]:
    """Return one launch, or two and the bytes of the parts between them.

    `resident` is the number of blocks that the device runs at once.
    """
    work, folds, results = _work(nest, variant), one_pass.folds, nest.sheets * nest.width
    starts = [_bits(folds[at].start) if at in folds else 0 for at in range(len(one_pass.outputs))]

    def launch(blocks: int, units: int, team: int, teams: int, parts: int, joins: bool) -> Launch:
        divisors = nest.width, work.units_in_sheet, work.packs_in_line, teams
        words = [word for value in divisors for word in divisor(value, variant.wide)]
        words += nest.line, nest.rounds, units, work.turns, work.edges, parts, team, joins
        return Launch(blocks, words + starts)

    if variant.walk is Walk.SHORT_LINES:
        blocks = -(-(work.units + results % variant.lanes) // threads)
        return [launch(blocks, work.units, 1, 1, 1, False)], 0
    wanted = max(min(work.turns // SHARE, resident * threads // work.units), 1)  # for each unit
    if nest.line > 1:  # neighbours read a cache line together
        least = min(work.packs_in_line // 2, CACHE_LINE if variant.lanes > 1 else WARP)
        team = min(_power_over(max(wanted, least)), threads)
    else:
        team = min(_power_over(wanted), threads // min(_power_over(work.units_in_sheet), WARP))
    groups = -(-work.units * team // threads)
    teams = max(min(wanted // team, resident // groups), 1)
    parts = teams * work.rounds_in_turn
    first = launch(groups * teams, work.units, team, teams, parts, False)
    if parts == 1:
        return [first], 0
    team = min(_power_over(max(parts // PACKS_AT_ONCE, 1)), threads)
    joining = launch(-(-results * team // threads), results, team, 1, parts, True)
    size = TOTAL_BYTES * len(folds) * results * parts
    return [first, joining], size + -size % VECTOR_BYTES


def declarations(one_pass: Pass) -> Iterator[str]:
    for at, fold in one_pass.folds.items():
        name = fold.function.__name__
        adds, skipped = name == "add", _bits(neutral(fold.function, fold.dtype))
        yield f"#define FOLD{at} {'logical_or' if adds and fold.dtype.kind == 'b' else name}"
        yield f"using Reduced{at} = {type_name(fold.dtype)};"
        yield f"constexpr bool ADDS{at} = {adds:d};"
        yield f"constexpr u64 NEUTRAL{at} = {skipped % 2**64}ull;"


def _power_over(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _bits(item: np.generic) -> int:
    return int.from_bytes(item.tobytes(), "little", signed=True)
