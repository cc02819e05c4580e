"""Which kernel copies an operand's tile to or from scratch."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._plan.access import Access
from .assemble import piece_of
from .cache import has_feature
from .records import SHUFFLES, WINDOW_BYTES
from .tiling import Tile

FEW = 4  # up to this many interleaved rows or planes, shuffles beat a transpose
WIDEST_SQUARE = 16


def reader(access: Access, tile: Tile, writes: bool, boxed: bool) -> tuple[Any, ...]:
    """Its name and variant. If `boxed`, those must not depend on the tile's size."""
    width, strides = piece_of(access.dtype), access.strides
    step = strides[tile.column_axis] / access.width
    if access.terms or (access.bitorder and step != 1):
        return "projected.projected", width, access.bitorder
    if access.bitorder:
        return "move.bits", access.bitorder
    if tile.block == 1:
        if writes or width < 0 or step == 1:
            return "move.strided", width, writes
        if step == 0:
            return "move.repeated", width
        if step in (-1, 2, 3, 4):
            return "move.stepped", width, int(step)
    turns = tile.across and strides[tile.row_axis] == width > 0
    if boxed or tile.flat:
        return _turned(width, WIDEST_SQUARE, False) if turns else ("move.strided", width, False)
    windows = _windows(access, tile)
    if width > 0 and (windows > FEW or windows * width == WINDOW_BYTES):
        if turns:
            return _turned(width, tile.rows, False)
        if step == 1:
            return _turned(width, tile.block, True)
    if 2 * windows * access.width <= WINDOW_BYTES or windows == 1 < tile.block:
        for family, feature in enumerate(SHUFFLES):
            if has_feature(feature):
                return "blocks.shuffled", family
    return ("blocks.gathered", width) if tile.block > 1 else ("move.strided", width, False)


def _turned(width: int, side: int, planar: bool) -> tuple[Any, ...]:
    lanes = min(32 // width, WIDEST_SQUARE, 1 << (side - 1).bit_length())
    return "blocks.turned", width, lanes, planar


def _windows(access: Access, tile: Tile) -> int:
    """How many loads it takes to find the first vector's worth of a row."""
    count, axis = math.ceil(WINDOW_BYTES / access.width), tile.column_axis
    index = np.unravel_index(range(count), (count, *access.shape[axis + 1 :]))
    windows, end = 0, -math.inf
    for offset in sorted(np.dot(access.strides[axis:], index).tolist()):
        if offset + access.width > end:
            windows, end = windows + 1, offset + WINDOW_BYTES
    return windows
