"""How a pass with reductions is shared out among teams of threads; see `kernels/reduce.cu`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._plan.access import Ints
from .._plan.folds import nest_of, neutral
from .._plan.structure import Pass
from .functions import type_name
from .geometry import WARP, divisor

BUSY = 1 << 18  # threads that fill a large device
SHARE = 8  # items that repay a thread


class Launch(NamedTuple):
    blocks: int
    words: list[int]  # `struct Nest`


def launches(one_pass: Pass, shape: Ints, threads: int, wide: bool) -> tuple[list[Launch], int]:
    """One or two, and the bytes that each reduction takes with its parts; 0 if it has none."""
    first, *_ = (folds := one_pass.folds).values()
    nest = nest_of(shape, first.axes, first.order)
    assert nest
    results, items = nest.sheets * nest.width, nest.rounds * nest.line
    wanted = max(min(items // SHARE, BUSY // results), 1)  # threads for each result
    if nest.line > 1:  # a warp reads along the line
        team = min(_power_over(max(wanted, min(nest.line // 2, WARP))), threads)
    else:  # or across the results
        team = min(_power_over(wanted), threads // min(_power_over(nest.width), WARP))
    parts = max(wanted // team, 1)
    starts = [_bits(folds[at].start) if at in folds else 0 for at in range(len(one_pass.outputs))]
    common = [*divisor(nest.width, wide), *divisor(nest.line, wide), nest.rounds, results, items]

    def launch(team: int, joins: bool) -> Launch:
        blocks = -(-results * team // threads) * (1 if joins else parts)
        return Launch(blocks, [*common, team, parts, joins, *starts])

    if parts == 1:
        return [launch(team, False)], 0
    joining = launch(min(_power_over(parts), threads), True)
    return [launch(team, False), joining], 8 * results * (parts + 1)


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
