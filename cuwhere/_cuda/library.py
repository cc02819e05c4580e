"""The tape evaluated by CuPy: for ufuncs and dtypes that no kernel takes, and on ROCm."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import cupy
import numpy as np

from .. import _numpy
from .._plan.access import Ints
from .._plan.structure import Structure
from .._plan.tape import CHOOSE, Op, Sink, Ufunc
from .private import own_where
from .streams import ordered


@contextlib.contextmanager
def borrowed(structure: Structure, data: Sequence[Any], out: Any) -> Iterator[None]:
    """On the operands' device, and in order with their exporters."""
    arrays = [getattr(leaf, "array", leaf) for leaf in (*data, out)]
    with cupy.cuda.Device(structure.device if structure.device >= 0 else None), ordered(arrays):
        yield


def apply(op: Op | Ufunc, arguments: Sequence[Any], dtype: np.dtype) -> Any:
    if not any(isinstance(argument, cupy.ndarray) for argument in arguments):
        return _numpy.apply(op, arguments, dtype)
    arguments = [a if isinstance(a, cupy.ndarray) else np.asarray(a)[()] for a in arguments]
    if op is CHOOSE:
        return own_where(cupy.asarray(arguments[0]), *arguments[1:])
    if isinstance(op, Op):
        return arguments[0].astype(dtype)
    if op.function is np.power and dtype.kind == "i" and (arguments[1] < 0).any():
        raise ValueError("Integers to negative integer powers are not allowed.")
    result = op.function(*arguments)
    return (result[op.result] if op.function.nout > 1 else result).astype(dtype, copy=False)


def run(structure: Structure, leaves: list[Any], out: Any, shape: Ints) -> Any:
    if structure.choice:
        structure.choice.convert_scalars(leaves)
    (result,) = _numpy.evaluate(structure.tape, (structure.root,), leaves, apply)
    if structure.sink is Sink.PACK:
        return _numpy.pack(result, cupy)
    if out is None:
        out = cupy.ndarray(shape, structure.dtype, None, structure.out_strides(shape))
    out[...] = result if isinstance(result, cupy.ndarray) else result[()]
    return out
