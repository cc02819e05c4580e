"""The shape and memory order of each value, as NumPy would have made it."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Sequence

from .access import CPU, Access, Ints, dense_strides
from .tape import PROMOTE, Op, Tape, with_leaves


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
    voters = [_as_array(operand).broadcast(ndim).strides for operand in operands]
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
    strides = _as_array(array).strides
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))


def _as_array(access: Access) -> Access:
    return access._replace(strides=dense_strides(access.shape, 1)) if access.virtual else access


def describe_values(tape: Tape, leaves: Sequence[Access]) -> list[Access]:
    """Every value as the array that NumPy would make for it, indexed by its number."""
    values = with_leaves([leaves[0]] * len(tape), leaves)
    for at, (op, arguments, dtype) in enumerate(tape):
        operands = [values[value] for value in arguments]
        shape = broadcast_shape([operand.shape for operand in operands])
        if op is PROMOTE:  # done in the ufunc's buffers, so the operand itself has the vote
            strides = _as_array(operands[0]).strides
        elif op is Op.ASTYPE_K:
            strides = dense_strides(shape, 1, stride_order(operands[0]))
        else:
            order = op.value if op in (Op.ASTYPE_C, Op.ASTYPE_F) else "K"
            strides = dense_strides(shape, 1, memory_order(order, len(shape), operands))
        values[at] = Access(CPU, dtype, None, shape, strides)
    return values
