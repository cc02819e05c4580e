"""The reducing methods of arrays, computed from a node without storing it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._plan.access import CPU, CUDA, Ints
from .._plan.shapes import memory_order
from .._run import run
from .._settings import settings
from .evaluate import stored
from .lazy import Lazy
from .lowering import Result, lower
from .node import Node, constant
from .operands import node_of
from .operations import assigned, cast, new_array_type
from .reductions import ABSENT, reduction
from .ufuncs import applied

# Each method's ufunc, and its parameters in order.
_FORMS = {
    "sum": (np.add, "axis dtype out keepdims initial where"),
    "mean": (np.add, "axis dtype out keepdims"),
    "var": (np.add, "axis dtype out ddof keepdims"),
    "std": (np.add, "axis dtype out ddof keepdims"),
    "min": (np.minimum, "axis out keepdims initial where"),
    "max": (np.maximum, "axis out keepdims initial where"),
    "any": (np.logical_or, "axis out keepdims where"),
    "all": (np.logical_and, "axis out keepdims where"),
}
METHODS: dict[Callable[..., Any], str] = {getattr(np, name): name for name in _FORMS}
METHODS |= {np.amin: "min", np.amax: "max"}


def statistic(name: str, node: Node, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """What that method of the node's value returns; None if the array must be asked."""
    function, parameters = _FORMS[name][0], _FORMS[name][1].split()
    given = dict(zip(parameters[:3], args), **kwargs)
    if len(given) < len(args) + len(kwargs) or not given.keys() <= {*parameters}:
        return None
    if node.type.home is not CUDA and (
        node.type.home is not CPU or node.type.size < settings.min_size
    ):
        return None
    axis, dtype, where = given.get("axis"), given.get("dtype"), given.get("where")
    keepdims, initial = given.get("keepdims", False), given.get("initial", ABSENT)
    is_mask = type(where) is np.ndarray or isinstance(where, Lazy)
    if given.get("out") is not None or type(keepdims) is not bool or is_mask != ("where" in given):
        return None
    # Its value is a new array, whatever layout a leaf or a view has.
    access = node.type.access
    order = memory_order("K", len(access.shape), [access])
    value = assigned(node, new_array_type(access, access.dtype, order, False))
    axes = axis if axis is None or type(axis) is tuple else (axis,)
    if name == "mean":
        result = _mean(value, axes, keepdims, dtype)
    elif name in ("var", "std"):
        result = _variance(value, axes, keepdims, dtype, given.get("ddof", 0))
        result = applied(np.sqrt, [result]) if result and name == "std" else result
    else:
        mask = node_of(where) if is_mask else None
        result = _reduced(function, value, axes, keepdims, dtype, initial, mask)
    if result is None:
        return None
    array = stored(result) if result.rule else result.source
    return array[()] if node.type.home is CPU and not array.ndim else array  # type: ignore[index,attr-defined]


def _reduced(function: np.ufunc, value: Node, *form: Any) -> Node | None:
    """A leaf over the result."""
    found = reduction(function, value, *form)
    return found and node_of(run(*lower([Result(found.node, found.kind)]))[0])


def _mean(value: Node, axes: Ints | None, keepdims: bool, dtype: Any, ddof: int = 0) -> Node | None:
    if dtype is None and value.type.dtype.kind in "biu":
        dtype = np.float64
    if np.dtype(value.type.dtype if dtype is None else dtype).char not in "fd":
        return None
    total = _reduced(np.add, value, axes, keepdims, dtype)
    if total is None or (count := np.intp(value.type.size // total.type.size - ddof)) <= 0:
        return None  # NumPy warns of too few items
    return cast(applied(np.divide, [total, constant(np.array(count), count)]), total.type.dtype)


def _variance(value: Node, axes: Ints | None, keepdims: bool, dtype: Any, ddof: Any) -> Node | None:
    mean = _mean(value, axes, True, dtype) if type(ddof) is int else None
    if mean is None:
        return None
    deviation = applied(np.subtract, [value, node_of(stored(mean))])
    return _mean(applied(np.square, [deviation]), axes, keepdims, dtype, ddof)
