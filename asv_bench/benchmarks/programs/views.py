"""Statements on channels, crops and shifted neighbours, whose rows are not aligned for a GPU."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..harness.workloads import Maker
from .formulas import Leaves, Library, Statement

COLUMNS = 1026
INSIDE = np.s_[1:-1, 1:-1]
CROSS = [(1, 1), (0, 1), (2, 1), (1, 0), (1, 2)]
SQUARE = [*np.ndindex(3, 3)]


def _plane(m: Maker) -> tuple[int, int]:
    return max(m.size // COLUMNS, 1) + 2, COLUMNS


def _channel(m: Maker) -> Leaves:
    return m.coin(_plane(m)), m.data((*_plane(m), 3))[..., 1]


def _crop(m: Maker) -> Leaves:
    return m.coin(_plane(m))[INSIDE], m.data(_plane(m))[INSIDE]


def _neighbours(offsets: Sequence[tuple[int, ...]], dtype: str, m: Maker) -> Leaves:
    rows, columns = _plane(m)
    image = m.data((rows, columns), dtype)
    return tuple(image[i : rows - 2 + i, j : columns - 2 + j] for i, j in offsets)


def _region(dtype: str, m: Maker) -> Leaves:
    region = m.data(_plane(m), dtype)[INSIDE]
    return m.coin(region.shape), region


def _keep(xp: Library, mask: Any, values: Any) -> Any:
    return xp.where(mask, values, 0)


def _sum(_: Library, *terms: Any) -> Any:
    return functools.reduce(operator.add, terms)


def _classes(xp: Library, image: Any) -> Any:
    below = [image < 12 * n for n in range(1, 21)]
    return xp.select(below, [np.uint8(n) for n in range(1, 21)], np.uint8(0))


STATEMENTS = {
    "channel": Statement(_channel, _keep),
    "crop": Statement(_crop, _keep),
    "stencil": Statement(functools.partial(_neighbours, CROSS, "f4"), _sum),
    "window": Statement(functools.partial(_neighbours, SQUARE, "u1"), _sum),
    "classes": Statement(lambda m: (m.data(_plane(m), "u1"),), _classes),
}
# A mask and a crop, for `where(mask, 0, crop, out=crop)`.
REGIONS = {
    "region_u8": functools.partial(_region, "u1"),
    "region_f32": functools.partial(_region, "f4"),
}
ROWS = [*STATEMENTS, *REGIONS]
