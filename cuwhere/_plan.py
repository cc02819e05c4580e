"""Shapes and strides to a plan, by integer work alone. Both back ends run the same plan.

Take `where(mask, image, 0)` with a (480, 640, 1) mask and a (480, 640, 3) uint8 image:

    broadcast    mask (640, 1, 0)   image (1920, 3, 1)   scalar (0, 0, 0)
    order axes   by the output's strides: unchanged here
    merge axes   shape (307200, 3): mask (1, 0)   image (3, 1)   scalar (0, 0)
    layout       nothing is transposed: "rows"
"""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ._access import Access, Ints, dense_strides

CACHE_LINE = 64
SMALLEST_TILE = 16


class Plan(NamedTuple):
    shape: Ints  # the loop nest, slowest axis first; every access below runs over it
    test: str  # how `inputs[:2]` become the mask: "nonzero", or a ufunc's name
    inputs: tuple[Access, ...]  # the test's two operands, then x and y
    read_as: tuple[np.dtype, ...]  # what each input is cast to
    out: Access
    kernel: str
    kernels: tuple[str, ...]  # all that could serve, the best first
    across: int  # for "tiles": the axis along which the transposed inputs are dense
    boxed: bool  # `shape` will vary from call to call, so compile nothing for its sake

    def in_place(self, access: Access) -> bool:
        """Whether an input that starts where `out` does meets it item for item."""
        plain = not (access.terms or access.bitorder) and access.start == self.out.start
        same = (access.strides, access.width) == (self.out.strides, self.out.width)
        return plain and same and not self.out.virtual


def broadcast_shape(shapes: Mapping[str, Ints]) -> Ints:
    """Like `np.broadcast_shapes`, but to 64 dimensions and naming the operands."""
    result = []
    for axis in range(-max(map(len, shapes.values())), 0):
        extents = {shape[axis] for shape in shapes.values() if len(shape) >= -axis} - {1}
        if len(extents) > 1:
            named = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
            raise ValueError(f"operands could not be broadcast together: {named}")
        result.append(extents.pop() if extents else 1)
    if math.prod(result) > sys.maxsize:
        raise ValueError(f"the broadcast shape {tuple(result)} has too many elements")
    return tuple(result)


def memory_order(order: str, ndim: int, operands: Sequence[Access]) -> Ints:
    """The axes of a new result, slowest first.

    "K" is `np.nditer`'s rule: an insertion sort in which an axis passes another only if
    every operand that moves along both agrees.
    """
    if order != "K":
        return tuple(range(ndim))[:: 1 if order == "C" else -1]
    voters = [
        (a._replace(strides=dense_strides(a.shape, 1)) if a.virtual else a).broadcast(ndim).strides
        for a in operands
    ]
    axes: list[int] = []
    for axis in reversed(range(ndim)):
        position = 0
        for behind, other in enumerate(axes, start=1):
            votes = [abs(s[axis]) < abs(s[other]) for s in voters if s[axis] and s[other]]
            if not all(votes):
                break
            if votes:
                position = behind
        axes.insert(position, axis)
    return tuple(axes)


def make_plan(
    test: str,
    inputs: Sequence[Access],
    read_as: Sequence[np.dtype],
    out: Access,
    axes: Ints,
    box: Ints | None = None,
    kernel: str | None = None,
) -> Plan:
    """Plan a pass over `out`, or over its leading `box`, visiting `axes` slowest first."""
    accesses = [*(access.broadcast(len(axes)) for access in inputs), out]
    # Packed output starts a byte on each row, so even a row of one bit stays a row.
    axes = tuple(a for a in axes if out.shape[a] != 1 or (out.bitorder and a == axes[-1]))
    groups = [[axis] for axis in axes] if box else _merge_axes(accesses, axes, out.shape)
    shape = tuple(math.prod(out.shape[axis] for axis in group) for group in groups) or (1,)
    innermost: list[int | None] = [group[-1] for group in groups]
    accesses = [access.take_axes(innermost or [None]) for access in accesses]

    across = _transposed_axis(accesses, shape)
    kernels = _kernels(accesses, shape, across)
    if kernel is not None and kernel not in kernels:
        raise ValueError(f"kernel {kernel!r} cannot serve these operands; these can: {kernels}")
    if box:
        shape = tuple(box[axis] for axis in axes) or (1,)
    *inputs, out = (access._replace(shape=shape) for access in accesses)
    kernel = kernel or kernels[0]
    return Plan(shape, test, tuple(inputs), tuple(read_as), out, kernel, kernels, across, bool(box))


def _merge_axes(accesses: Sequence[Access], axes: Ints, shape: Ints) -> list[list[int]]:
    """Group neighbouring axes that every operand walks as one."""
    groups: list[list[int]] = []
    for axis in axes:
        if groups and all(a.joins(groups[-1][-1], axis, shape[axis]) for a in accesses):
            groups[-1].append(axis)
        else:
            groups.append([axis])
    return groups


def is_transposed(access: Access, axis: int) -> bool:
    """Whether each step along a row costs a cache line that steps along `axis` would use up."""
    plain = not (access.terms or access.bitorder)
    return plain and 0 < abs(access.strides[axis]) <= 16 and abs(access.strides[-1]) >= CACHE_LINE


def _transposed_axis(accesses: Sequence[Access], shape: Ints) -> int:
    axes = [k for a in accesses for k in range(len(shape) - 1) if is_transposed(a, k)]
    return max(axes, key=shape.__getitem__, default=-1)


def _kernels(accesses: Sequence[Access], shape: Ints, across: int) -> tuple[str, ...]:
    out = accesses[-1]
    planned: tuple[str, ...] = ("rows",)
    if across >= 0 and not out.bitorder:
        worthwhile = min(shape[across], shape[-1]) >= SMALLEST_TILE
        planned = ("tiles", "rows") if worthwhile else ("rows", "tiles")
    if out.home != "cuda":
        return planned
    # A GPU faults on an item that is not at a multiple of its size.
    aligned = all(
        step % a.width == 0
        for a in accesses
        for step in (a.misalignment + a.start, *a.strides, *(term.stride for term in a.terms))
    )
    return (*planned, "general") if aligned else ("general",)
