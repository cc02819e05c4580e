"""A reduction as a pass sees it.

In the order of the operand's memory, its axes make four extents, of which any may be 1:

    (kept, reduced, kept, reduced) = (sheets, rounds, width, line)

NumPy reduces each line by one call of its loop, and takes the rounds one after another.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from .access import Ints, dense_strides

CHUNK = 8192  # items in NumPy's buffer
NARROW = 16  # results; with fewer, a round is too short to repay a call


class Tied(Exception):
    """An extreme is zero, and both zeros may have been met. Only NumPy knows which it picks."""


class Nest(NamedTuple):
    sheets: int
    rounds: int
    width: int
    line: int

    @property
    def is_narrow(self) -> bool:
        """Whether it is better taken result by result than round by round."""
        return self.line == 1 and self.width < min(NARROW, self.rounds)


class Fold(NamedTuple):
    function: np.ufunc
    dtype: np.dtype  # of its result, and of its items unless it counts bools
    axes: Ints  # those that it reduces
    order: Ints  # all axes, slowest first
    keepdims: bool
    initial: bytes | None
    # For a float sum of lines: whether they go in chunks, or each as one tree. Else None.
    chunked: bool | None = None
    may_tie: bool = False
    # To settle a tie, NumPy needs the operand's strides if it is not dense, and its `where`: the
    # value is then a choice, with that mask.
    strides: Ints | None = None
    masked: bool = False

    @property
    def start(self) -> np.generic:
        """The result before its first item."""
        if self.initial is not None:
            return np.frombuffer(self.initial, self.dtype)[0]
        return self.dtype.type(0) if self.function is np.add else neutral(self.function, self.dtype)

    def result(self, shape: Ints) -> tuple[Ints, np.dtype, Ints]:
        """Its shape, dtype and strides."""
        ones = tuple([1 if axis in self.axes else extent for axis, extent in enumerate(shape)])
        strides = dense_strides(ones, self.dtype.itemsize, self.order)
        kept = [axis for axis in range(len(shape)) if self.keepdims or axis not in self.axes]
        return tuple([ones[a] for a in kept]), self.dtype, tuple([strides[a] for a in kept])


def nest_of(shape: Ints, axes: Ints, order: Ints) -> Nest | None:
    """None if kept and reduced axes take turns more often than that."""
    extents, at = [1, 1, 1, 1], 3
    for axis in reversed(order):
        if shape[axis] > 1:
            at -= (axis in axes) != at % 2
            if at < 0:
                return None
            extents[at] *= shape[axis]
    return Nest(*extents)


@functools.cache
def neutral(function: np.ufunc, dtype: np.dtype) -> np.generic:
    """The item that changes no other, not even the sign of a zero."""
    name = function.__name__
    if name in ("add", "logical_or", "logical_and"):
        return dtype.type(-0.0 if name != "logical_and" else 1)
    if dtype.kind in "fV":  # bfloat16 is of that second kind
        return dtype.type({"minimum": np.inf, "maximum": -np.inf}.get(name, np.nan))
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return dtype.type(high if "min" in name else low)
