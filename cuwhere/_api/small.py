"""Short paths to NumPy and CuPy. A small call costs them less than it costs to plan."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._adapters.wrap import HOST_ARRAYS
from .._graph.annotations import DTypeLike
from .._graph.expression import Expression
from .._graph.node import Node
from .._plan.access import CPU
from .._plan.dtypes import PYTHON_NUMBERS, casts_safely, numpy_where, silent_cast
from .._plan.interrupts import is_interruption, silent
from .._plan.tape import Ufunc
from .._settings import settings

SCALARS = frozenset({bool, *PYTHON_NUMBERS, str, *np.sctypeDict.values()})
PLAIN = SCALARS | HOST_ARRAYS
DEEPEST = 5  # levels of a formula that is evaluated as a tree
SHAPES_KEPT, FEW_SHAPES = 512, 16
DEVICE_FACTOR = 64  # times min_size; beyond that, a device takes longer than planning does

_shapes_met: set[tuple[int, ...]] = set()
_new_shapes = itertools.count()  # on a device


def is_new(shape: tuple[int, ...]) -> bool:
    """Note a shape, and return whether it is new.

    On a small call, the kernels repay the planning of a shape only if it comes again.
    """
    if shape in _shapes_met:
        return False
    if len(_shapes_met) >= SHAPES_KEPT:
        _shapes_met.clear()
    _shapes_met.add(shape)
    return True


def on_device(condition: Any, x: Any, y: Any, order: str) -> Any:
    """Return CuPy's result for a new shape, or None. A program of a few shapes plans them all, and
    so never compiles CuPy's kernel as well as ours."""
    if 0 < condition.size < DEVICE_FACTOR * settings.min_size and next(_new_shapes) >= FEW_SHAPES:
        return _by_cupy()(condition, x, y, order)
    return None


@functools.cache
def _by_cupy() -> Callable[..., Any]:
    from .._cuda.small import where

    return where


def broadcast_size(condition: np.ndarray, x: Any, y: Any) -> int | None:
    """At least the result's size, and exact unless that is small. None if it takes planning."""
    if type(x) not in PLAIN or type(y) not in PLAIN:
        return None
    size = condition.size * getattr(x, "size", 1) * getattr(y, "size", 1)
    try:
        return size if size < settings.min_size else np.broadcast(condition, x, y).size
    except (ValueError, RuntimeError) as error:  # the latter for more than 32 axes
        if is_interruption(error):
            raise
        return None


def where_as(
    condition: np.ndarray, x: object, y: object, out: object, dtype: DTypeLike
) -> np.ndarray | None:
    """With `out` or `dtype`, in their usual forms. None leaves any doubt to the executor."""
    if out is None:
        dtype = np.dtype(dtype)
    elif type(out) is np.ndarray and dtype is None and out.size < settings.min_size:
        dtype, flags = out.dtype, out.flags
        if not (flags.forc and flags.writeable):
            return None
    else:
        return None
    try:
        result = numpy_where(condition, _cast(x, dtype), _cast(y, dtype))
    except (TypeError, ValueError, OverflowError) as error:
        if is_interruption(error):
            raise
        return None
    if result.dtype is not dtype or (out is not None and result.shape != out.shape):
        return None
    if out is None:
        return result
    out[...] = result
    return out


def _cast(branch: Any, dtype: np.dtype) -> np.ndarray:
    kind = type(branch)
    if kind in PYTHON_NUMBERS:
        if casts_safely(kind, dtype):  # type: ignore[arg-type]
            return np.asarray(branch, dtype)
    elif kind is np.ndarray:
        if branch.dtype is dtype:
            return branch
        # A copy of a strided array would have another say in the memory order.
        if branch.flags.forc and casts_safely(branch.dtype, dtype):
            return silent_cast(branch, dtype)
    raise TypeError


class _TooMuch(Exception):
    """The formula is left to the executor."""


def computed(operands: Sequence[object]) -> list[Any] | None:
    """The operands with each expression as NumPy computes it, if all are small and short."""
    for operand in operands:
        if type(operand) is Expression:
            kind = operand._node.type
            if kind.size >= settings.min_size or kind.home is not CPU:
                return None
        elif type(operand) not in PLAIN:
            return None
    try:
        return _computed(operands)
    except _TooMuch:
        return None


@silent
def _computed(operands: Sequence[object]) -> list[Any]:
    return [_value(o._node, DEEPEST) if type(o) is Expression else o for o in operands]


def _value(node: Node, depth: int) -> np.ndarray:
    rule = node.rule
    if rule is None:
        return node.data.expand() if node.type.access.virtual else node.data
    op = rule.op
    if not depth or not isinstance(op, Ufunc) or op.opaque or op.dtype is not None:
        raise _TooMuch
    value = op.function(*[_value(operand, depth - 1) for operand in node.operands])
    if value.strides != node.type.access.strides:  # as under a view
        raise _TooMuch
    return value
