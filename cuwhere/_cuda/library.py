"""The tape evaluated by CuPy: for ufuncs and dtypes that no kernel takes, and on ROCm."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

import cupy
import numpy as np

from .. import _numpy
from .._plan.access import Array, Data, Ints
from .._plan.outputs import Allocation
from .._plan.tape import CAST, CHOOSE, LOOK_UP, Op, Statement, Ufunc
from .private import own_where
from .streams import ordered


@contextlib.contextmanager
def borrowed(device: int, data: Data) -> Iterator[None]:
    """On the operands' device, and in order with their exporters."""
    arrays: Data = [getattr(leaf, "array", leaf) for leaf in data]
    with cupy.cuda.Device(device if device >= 0 else None), ordered(arrays):
        yield


def apply(op: Op | Ufunc, arguments: Sequence[Array], dtype: np.dtype) -> Array:
    if op is LOOK_UP or not any(isinstance(argument, cupy.ndarray) for argument in arguments):
        return _numpy.apply(op, arguments, dtype)
    arguments = [a if isinstance(a, cupy.ndarray) else np.asarray(a)[()] for a in arguments]
    if op is CHOOSE:
        return own_where(cupy.asarray(arguments[0]), *arguments[1:])
    if isinstance(op, Op):
        return (arguments[0] if op is CAST else getattr(arguments[0], op)).astype(dtype)
    if op.function is np.power and dtype.kind == "i" and (arguments[1] < 0).any():
        raise ValueError("Integers to negative integer powers are not allowed.")
    result = (
        op.function(*arguments) if op.dtype is None else op.function(*arguments, dtype=op.dtype)
    )
    return (result[op.result] if op.function.nout > 1 else result).astype(dtype, copy=False)


def run(
    statement: Statement,
    data: list[Array],
    shape: Ints,
    allocations: Sequence[Allocation | None],
    results: list[Array] | None,
) -> list[Array]:
    return _numpy.run(statement, data, shape, allocations, results, cupy, apply)
