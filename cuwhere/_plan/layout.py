"""Shapes and strides to a plan, by integer work alone. Both back ends run the same plan.

Take `where(mask, image, 0)` with a (480, 640, 1) mask and a (480, 640, 3) uint8 image:

    broadcast    mask (640, 1, 0)   image (1920, 3, 1)   scalar (0, 0, 0)
    order axes   by the output's strides: unchanged here
    merge axes   shape (307200, 3): mask (1, 0)   image (3, 1)   scalar (0, 0)
    layout       nothing is transposed: "rows"
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from .access import CUDA, Access, Ints
from .pattern import VECTOR

CACHE_LINE = 64
SMALLEST_TILE = 16


class Kernel(StrEnum):
    ROWS = "rows"
    TILES = "tiles"  # for transposed operands
    GENERAL = "general"  # on a device, for items at any address


class Plan(NamedTuple):
    """A loop nest for every call of one pattern. Its numbers are those of the first such call."""

    loops: tuple[Ints, ...]  # the result's axes that each loop merges, slowest loop first
    shape: Ints  # of the nest; every access below runs over it
    accesses: tuple[Access, ...]  # the inputs, then the outputs
    input_count: int
    sources: tuple[tuple[int | None, ...], ...]  # for each, its own axis that a loop steps along
    kernel: Kernel
    kernels: tuple[Kernel, ...]  # all that could serve, the best first
    across: int  # for TILES: the loop along which the transposed inputs are dense
    boxed: bool  # `shape` is a box within the operands, so compile nothing for its sake

    @property
    def inputs(self) -> tuple[Access, ...]:
        return self.accesses[: self.input_count]

    @property
    def outs(self) -> tuple[Access, ...]:
        return self.accesses[self.input_count :]

    @property
    def out(self) -> Access:
        """The output that the nest follows."""
        return self.accesses[self.input_count]

    def extents(self, shape: Ints) -> list[int]:
        """The nest for a result of another shape."""
        return [
            shape[loop[0]] if len(loop) == 1 else math.prod([shape[axis] for axis in loop])
            for loop in self.loops
        ]

    def strides(self, operand: int, own: Ints) -> list[int]:
        """An operand's steps along the nest, from other strides of its own."""
        return [0 if axis is None else own[axis] for axis in self.sources[operand]]


def make_plan(
    inputs: Sequence[Access],
    outs: Sequence[Access],
    axes: Ints,
    pads_rows: bool,
    box: Ints | None,
    kernel: str | None,
) -> Plan:
    """Plan a pass over `outs`, or over their leading `box`, visiting `axes` slowest first."""
    accesses, out = [*(access.broadcast(len(axes)) for access in inputs), *outs], outs[0]
    # An axis of one item needs no loop, unless the box leaves it empty or it is a packed row,
    # which starts a byte.
    kept = {a for a in axes if (box and not box[a]) or (pads_rows and a == axes[-1])}
    axes = tuple(a for a in axes if out.shape[a] != 1 or a in kept)
    loops: list[Ints] = [(a,) for a in axes] if box else _merge_axes(accesses, axes, out.shape)
    loops = loops or [()]
    if pads_rows and out.shape[-1] >= VECTOR and len(loops[-1]) > 1:
        loops[-1:] = loops[-1][:-1], loops[-1][-1:]  # rows of another length would be padded
    shape = tuple(math.prod(out.shape[axis] for axis in loop) for loop in loops)
    innermost = [loop[-1] if loop else None for loop in loops]
    sources = tuple(_own_axes(access.shape, innermost, out.shape) for access in (*inputs, *outs))
    accesses = [access.take_axes(innermost) for access in accesses]

    across = _transposed_axis(accesses, shape)
    kernels = _kernels(accesses, out, shape, across)
    if kernel is not None and kernel not in kernels:
        names = tuple(map(str, kernels))
        raise ValueError(f"kernel {kernel!r} cannot serve these operands; these can: {names}")
    if box:
        shape = tuple(box[axis] for axis in axes) or (1,)
    nested = tuple(access._replace(shape=shape) for access in accesses)
    chosen = Kernel(kernel or kernels[0])
    return Plan(
        tuple(loops), shape, nested, len(inputs), sources, chosen, kernels, across, bool(box)
    )


def _own_axes(own: Ints, axes: Sequence[int | None], shape: Ints) -> tuple[int | None, ...]:
    shifted = (-1 if axis is None else axis + len(own) - len(shape) for axis in axes)
    return tuple(axis if axis >= 0 and own[axis] != 1 else None for axis in shifted)


def _merge_axes(accesses: Sequence[Access], axes: Ints, shape: Ints) -> list[Ints]:
    """Group neighbouring axes that every operand walks as one."""
    groups: list[Ints] = []
    for axis in axes:
        if groups and all(a.joins(groups[-1][-1], axis, shape[axis]) for a in accesses):
            groups[-1] += (axis,)
        else:
            groups.append((axis,))
    return groups


def is_transposed(access: Access, axis: int) -> bool:
    """Whether each step along a row costs a cache line that steps along `axis` would use up."""
    plain = not (access.terms or access.bitorder)
    return plain and 0 < abs(access.strides[axis]) <= 16 and abs(access.strides[-1]) >= CACHE_LINE


def _transposed_axis(accesses: Sequence[Access], shape: Ints) -> int:
    axes = [k for a in accesses for k in range(len(shape) - 1) if is_transposed(a, k)]
    return max(axes, key=shape.__getitem__, default=-1)


def _kernels(
    accesses: Sequence[Access], out: Access, shape: Ints, across: int
) -> tuple[Kernel, ...]:
    planned: tuple[Kernel, ...] = (Kernel.ROWS,)
    if across >= 0 and not (out.bitorder and out.home is CUDA):
        worthwhile = min(shape[across], shape[-1]) >= SMALLEST_TILE
        planned = (Kernel.TILES, Kernel.ROWS)[:: 1 if worthwhile else -1]
    if out.home is not CUDA:
        return planned
    # A GPU faults on an item that is not at a multiple of its size.
    aligned = all(
        step % a.width == 0
        for a in accesses
        for step in (a.misalignment + a.start, *a.strides, *(term.stride for term in a.terms))
    )
    return (*planned, Kernel.GENERAL) if aligned else (Kernel.GENERAL,)
