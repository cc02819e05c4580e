"""The tape evaluated by NumPy: for small calls, and for dtypes and ufuncs that no kernel takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._plan import dtypes
from ._plan.access import Ints, dense_strides
from ._plan.choice import root_names
from ._plan.dtypes import numpy_where
from ._plan.structure import Structure
from ._plan.tape import CHOOSE, PROMOTE, Op, Sink, Tape, Ufunc, with_leaves

Apply = Callable[[Op | Ufunc, Sequence[Any], np.dtype], Any]


def apply(op: Op | Ufunc, arguments: Sequence[Any], dtype: np.dtype) -> np.ndarray:
    if type(op) is Ufunc:
        result = op.function(*arguments)
        result = result[op.result] if op.function.nout > 1 else result
        if hasattr(result, "__array_function__"):
            return result
        boxed = np.empty((), dtype)  # a ufunc unwraps a 0-d result
        boxed[()] = result
        return boxed
    if op is CHOOSE:
        return numpy_where(*arguments)
    return np.asarray(arguments[0]).astype(dtype, "K" if op is PROMOTE else op)  # type: ignore[call-overload]


@np.errstate(all="ignore")
def evaluate(tape: Tape, roots: Ints, leaves: Sequence[Any], apply: Apply = apply) -> list[Any]:
    """The roots' values. Each other value is dropped after its last use."""
    values = with_leaves([None] * len(tape), leaves)
    last_use = {value: at for at, step in enumerate(tape) for value in step.arguments}
    for at, (op, arguments, dtype) in enumerate(tape):
        values[at] = apply(op, [values[value] for value in arguments], dtype)
        for value in arguments:
            if last_use[value] == at and value not in roots:
                values[value] = None
    return [values[value] for value in roots]


def cropped(leaves: Sequence[Any], shape: Ints, box: Ints) -> list[Any]:
    corner = tuple(map(slice, box))
    return [np.broadcast_to(a, shape)[corner] if getattr(a, "ndim", 0) else a for a in leaves]


def run(structure: Structure, leaves: Sequence[Any], out: Any, shape: Ints) -> np.ndarray:
    statement, dtype = structure.statement, structure.request.dtype
    roots = evaluate(statement.tape, statement.roots, leaves)
    if statement.sink is Sink.PACK:
        return pack(roots[0] if dtypes.is_number(roots[0].dtype) else roots[0].astype(bool))
    count = len(roots) // 2
    if statement.sink is Sink.STORE:
        result = roots[0] if statement.tape else np.array(roots[0])
    elif dtype is not None:
        branches = zip(root_names(statement.sink, len(roots))[count:], roots[count:])
        *choices, result = (dtypes.cast(name, branch, dtype) for name, branch in branches)
        for condition, choice in zip(roots[count - 1 :: -1], choices[::-1]):
            result = numpy_where(condition, choice, result)
    elif statement.sink is Sink.WHERE:
        result = numpy_where(*roots)
    else:
        result = np.select(roots[:count], roots[count:-1], roots[-1])

    if out is None:
        if dtype is None:
            dtype = result.dtype
        elif dtype != result.dtype:  # NumPy completes a bare "U" or "M8"
            dtype = result.dtype.newbyteorder(dtype.byteorder)
        strides = dense_strides(shape, dtype.itemsize, structure.axes)
        if (result.shape, result.strides) == (shape, strides) and result.dtype is dtype:
            return result
        out = np.empty([shape[axis] for axis in structure.axes], dtype)
        out = out.transpose(np.argsort(structure.axes)) if shape else out
    out[...] = result
    return out


def pack(mask: Any, xp: Any = np) -> Any:
    """Flat, as `packbits` takes at most 32 axes."""
    *outer, length = mask.shape
    padded = xp.zeros((*outer, -(-length // 8) * 8), bool)
    padded[..., :length] = mask != 0
    return xp.packbits(padded.ravel(), bitorder="little").reshape(*outer, -(-length // 8))
