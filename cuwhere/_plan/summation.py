"""The order in which the installed NumPy sums a line of floats, found by trial."""

from __future__ import annotations

import functools

import numpy as np

from .folds import CHUNK
from .interrupts import silent


@functools.cache
@silent
def is_chunked(casts: bool) -> bool | None:
    """Whether it adds up chunks in turn, each a pairwise tree, or the line is one tree.
    None if it does neither."""
    lines = np.tan(np.arange(6 * (2 * CHUNK + 1237), dtype="f4")).reshape(6, -1)
    operand = lines.astype("f8") if casts else lines
    for chunked in (False, True):
        by_lines = np.add.reduce(operand, 1, "f4") == _summed(lines, chunked)
        whole = np.add.reduce(operand, None, "f4") == _summed(lines.ravel(), chunked)
        if by_lines.all() and whole:
            return chunked
    return None


def _summed(lines: np.ndarray, chunked: bool) -> np.ndarray:
    chunks = np.split(lines, range(CHUNK, lines.shape[-1], CHUNK), -1) if chunked else [lines]
    return functools.reduce(np.add, map(_tree, chunks))


def _tree(lines: np.ndarray) -> np.ndarray:
    """Short pieces are NumPy's own work in a pass too."""
    if lines.shape[-1] <= CHUNK // 8:
        return np.add.reduce(lines, -1)
    half = lines.shape[-1] // 16 * 8
    return _tree(lines[..., :half]) + _tree(lines[..., half:])
