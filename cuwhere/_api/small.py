"""Short paths to NumPy. A small host call costs it less than it costs to plan."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _numpy
from .._adapters.wrap import HOST_ARRAYS
from .._plan.access import CPU
from .._plan.dtypes import PYTHON_NUMBERS, casts_safely, numpy_where, silent_cast
from .._plan.tape import PROMOTE, Ufunc
from .._settings import settings
from .lazy import Lazy
from .node import Leaf, Node

SCALARS = frozenset({bool, *PYTHON_NUMBERS, str, *np.sctypeDict.values()})
PLAIN = SCALARS | HOST_ARRAYS
LIGHT = 64  # nodes in a tree that is evaluated by recursion
SHAPES_KEPT = 512

_shapes_met: set[tuple[int, ...]] = set()


def is_new(shape: tuple[int, ...]) -> bool:
    """Just over min_size, the kernels repay the planning of a shape only if it comes again."""
    if shape in _shapes_met:
        return False
    if len(_shapes_met) >= SHAPES_KEPT:
        _shapes_met.clear()
    _shapes_met.add(shape)
    return True


def broadcast_size(condition: np.ndarray, x: Any, y: Any) -> int | None:
    """At least the result's size, and exact unless that is small. None if it takes planning."""
    if type(x) not in PLAIN or type(y) not in PLAIN:
        return None
    size = condition.size * getattr(x, "size", 1) * getattr(y, "size", 1)
    try:
        return size if size < settings.min_size else np.broadcast(condition, x, y).size
    except (ValueError, RuntimeError):  # the latter for more than 32 axes
        return None


def where_as(condition: np.ndarray, x: Any, y: Any, out: Any, dtype: Any) -> np.ndarray | None:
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
    except (TypeError, ValueError, OverflowError):
        return None
    if result.dtype is not dtype or (out is not None and result.shape != out.shape):
        return None
    if out is None:
        return result
    out[...] = result
    return out


def _cast(branch: Any, dtype: np.dtype) -> np.ndarray:
    kind: Any = type(branch)
    if kind in PYTHON_NUMBERS:
        if casts_safely(kind, dtype):
            return np.asarray(branch, dtype)
    elif kind is np.ndarray:
        if branch.dtype is dtype:
            return branch
        # A copy of a strided array would have another say in the memory order.
        if branch.flags.forc and casts_safely(branch.dtype, dtype):
            return silent_cast(branch, dtype)
    raise TypeError


def computed(operands: Sequence[Any]) -> list[Any] | None:
    """The operands with each lazy one as NumPy computes it, if there are some and all are small."""
    nodes = {}
    for at, operand in enumerate(operands):
        if isinstance(operand, Lazy):
            nodes[at] = node = operand._node
            light = node.home is CPU and node.weight <= LIGHT
            if not (light and math.prod(node.shape) < settings.min_size):
                return None
    return _computed([*operands], nodes) if nodes else None


@np.errstate(all="ignore")
def _computed(operands: list[Any], nodes: dict[int, Node | Leaf]) -> list[Any]:
    for at, node in nodes.items():
        operands[at] = _value(node)
    return operands


def _value(node: Node | Leaf) -> Any:
    if isinstance(node, Leaf):
        return node.data if type(node.data) is np.ndarray else node.data.expand()
    op, arguments = node.op, [*map(_value, node.operands)]
    if op is PROMOTE:  # the ufunc will
        return arguments[0]
    if type(op) is Ufunc and node.shape and op.function.nout == 1:
        return op.function(*arguments)
    return _numpy.apply(op, arguments, node.dtype)
