"""The shape and memory order of each value, as NumPy would have made it."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Sequence

from .access import Access, Ints, dense_strides


def broadcast_shape(shapes: Sequence[Ints], names: Iterable[str] = ()) -> Ints:
    """Like `np.broadcast_shapes`, but to 64 dimensions and naming the operands."""
    result: Ints = ()
    for shape in shapes:
        if shape and shape != result:
            result = _broadcast_pair(result, shape, shapes, names) if result else shape
    return result


def _broadcast_pair(a: Ints, b: Ints, shapes: Sequence[Ints], names: Iterable[str]) -> Ints:
    a, b = (1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b
    if any([m != n and m != 1 and n != 1 for m, n in zip(a, b)]):
        named = [f"{name} {shape}" for name, shape in zip(names, shapes)] or map(str, shapes)
        raise ValueError(f"operands could not be broadcast together: {', '.join(named)}")
    result = tuple([n if m == 1 else m for m, n in zip(a, b)])
    if math.prod(result) > sys.maxsize:
        raise ValueError(f"the broadcast shape {result} has too many elements")
    return result


def memory_order(order: str, ndim: int, operands: Sequence[Access]) -> Ints:
    """The axes of a new result, slowest first.

    "K" is `np.nditer`'s rule: an insertion sort in which an axis passes another only if
    every operand that moves along both agrees.
    """
    if order != "K" or ndim < 2:
        return tuple(range(ndim))[:: -1 if order == "F" else 1]
    voters = [as_array(operand).broadcast(ndim).strides for operand in operands]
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


def stride_order(array: Access) -> Ints:
    """An array's own axes, slowest first."""
    strides = as_array(array).strides
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))


def as_array(access: Access) -> Access:
    """Bits and projections count as the C-ordered arrays that they stand for."""
    return access._replace(strides=dense_strides(access.shape, 1)) if access.virtual else access


def check_out_shape(shape: Ints, out: Ints) -> None:
    if out != shape and broadcast_shape([shape, out], ["the result", "out"]) != out:
        raise ValueError(f"out has shape {out}, but the operands broadcast to {shape}")
