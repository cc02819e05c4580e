"""The shape and strides of `torch.where`'s result, for real and for symbolic sizes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch

from .._plan.access import Ints

_CHANNELS_LAST = (1, 3, 2, 0)


# PyTorch's private and experimental interfaces: these three functions hold every use.


def is_transformed() -> bool:
    """Whether forward-mode AD or a `torch.func` transform is at work."""
    return (
        torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0
    )


def holds(claim: bool) -> bool:
    """A claim about sizes. A graph is guarded on it; it is false if it depends on data."""
    if type(claim) is bool and not torch.compiler.is_dynamo_compiling():
        return claim
    from torch.fx.experimental.symbolic_shapes import guard_or_false  # loads SymPy

    return guard_or_false(claim)


def always_holds(claim: bool) -> bool:
    """A claim about sizes, false unless true at every size that a graph may be given."""
    if type(claim) is bool and not torch.compiler.is_dynamo_compiling():
        return claim
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(claim)


# The result's strides, by TensorIterator's rules. PyTorch's meta kernel only approximates them.


class Layout(NamedTuple):
    shape: Ints
    strides: Ints


def broadcast_shape(*shapes: Sequence[int]) -> Ints:
    """The shape of the result, if the shapes agree; this does not check that."""
    result = [1] * max([len(shape) for shape in shapes])
    for shape in shapes:
        for axis in range(-len(shape), 0):
            if not always_holds(shape[axis] == 1):
                result[axis] = shape[axis]
    return tuple(result)


def _packed(shape: Sequence[int], axes: Sequence[int]) -> Ints:
    """Strides that leave no gaps. Here and below, `axes` runs from fastest to slowest."""
    strides, step = [0] * len(shape), 1
    for axis in axes:
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


def _nonempty(shape: Ints) -> Ints:
    return tuple(torch.sym_max(extent, 1) for extent in shape)


def _equal(first: Ints, second: Ints) -> bool:
    return len(first) == len(second) and all(holds(a == b) for a, b in zip(first, second))


def _is_packed(layout: Layout, axes: Sequence[int]) -> bool:
    steps = zip(layout.shape, layout.strides, _packed(layout.shape, axes))
    return all(holds(extent == 1) or holds(stride == step) for extent, stride, step in steps)


def _is_empty(shape: Ints) -> bool:
    return any(holds(extent == 0) for extent in shape)


def is_dense(layout: Layout) -> bool:
    moving = tuple(1 if holds(n == 1) else stride for n, stride in zip(*layout))
    return _is_empty(layout.shape) or _is_packed(layout, _sorted_axes(layout.shape, [moving]))


def _sorted_axes(shape: Ints, operands: Sequence[Ints]) -> list[int]:
    """The first operand that moves along both of two axes decides their order."""

    def is_slower(first: int, second: int) -> bool | None:
        for strides in operands:
            a, b = strides[first], strides[second]
            if holds(a == 0) or holds(b == 0):
                continue
            if not holds(a == b):
                # Sizes that depend on data can be ordered only by one dividing the other.
                return holds(a >= b) or (not holds(b >= a) and holds(a % b == 0))
            if holds(shape[first] > shape[second]):
                return True
        return None

    # The order is not transitive, so only this insertion sort gives torch's answer.
    axes = list(reversed(range(len(shape))))
    for start in range(1, len(axes)):
        at = start
        for before in reversed(range(start)):
            slower = is_slower(axes[before], axes[at])
            if slower:
                axes[before], axes[at], at = axes[at], axes[before], before
            elif slower is not None:
                break
    return axes


def _after_cast(layout: Layout) -> Layout:
    if is_dense(layout):
        return layout
    axes = _sorted_axes(layout.shape, [layout.strides])
    return Layout(layout.shape, _packed(layout.shape, axes))


def result_layout(*operands: tuple[Layout, bool]) -> Layout:
    """From each operand's layout and whether torch would cast it, which makes a dense copy."""
    layouts = [_after_cast(layout) if cast else layout for layout, cast in operands]
    item = torch.empty((), device="cpu")  # torch.broadcast_shapes words its errors differently
    shape = torch.broadcast_tensors(*(item.expand(layout.shape) for layout in layouts))[0].shape
    c_order = list(reversed(range(len(shape))))
    contiguous = Layout(shape, _packed(_nonempty(shape), c_order))
    if all(_equal(layout.shape, shape) for layout in layouts):
        if _is_empty(shape) or all(_is_packed(layout, c_order) for layout in layouts):
            return contiguous
        if len(shape) == 4 and all(_is_packed(layout, _CHANNELS_LAST) for layout in layouts):
            return Layout(shape, _packed(shape, _CHANNELS_LAST))
        first = layouts[0]
        if is_dense(first) and all(_equal(layout.strides, first.strides) for layout in layouts):
            return first
    axes = _sorted_axes(shape, [_broadcast_strides(layout, shape) for layout in layouts])
    return contiguous if axes == c_order else Layout(shape, _packed(shape, axes))


def _broadcast_strides(layout: Layout, shape: Ints) -> Ints:
    new = len(shape) - len(layout.shape)
    kept = zip(*layout, shape[new:])
    return (0,) * new + tuple(0 if holds(n == 1) and not holds(m == 1) else s for n, s, m in kept)


cached_layout = functools.lru_cache(maxsize=512)(result_layout)
