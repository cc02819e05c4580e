"""Transposes, new axes, broadcasts and the parts of complex items, as views."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..._adapters.operations import Function, Operation, defers, writes_nothing
from ..._graph.node import Node
from ..._graph.slicing import NEW_AXIS, Axis, View
from ..._graph.views import reshaped
from ..._plan.access import CUDA, Ints
from ..ir.draft import Declined, Draft, Ref, dtype_of
from .buffers import current_view, has_memory, ndim_of, shape_of, under_new_shape, view_of
from .conversions import asarray, copy, is_contiguous
from .gather import array_of, gather, is_number_object, shaped_type

# NumPy 2.0 makes a view even of an array that has the whole shape.
_KEEPS_WHOLE = np.broadcast_arrays(_whole := np.empty(2), 0)[0] is _whole


def _in_order(a: Ref, order: Sequence[int]) -> Ref:
    view = current_view(a, "transposing a selection")
    if len(order) != len(view.axes):
        raise ValueError("axes don't match array")
    return view_of(a, view.transposed(order), operator.methodcaller("transpose", order))


@defers(np.ndarray.transpose, written=writes_nothing)
def transposed(log: Draft, a: Any, *axes: Any) -> Ref:
    given = axes[0] if len(axes) == 1 and not isinstance(axes[0], int | np.integer) else axes
    count = ndim_of(array_of(a))
    if not axes or given is None:
        return _in_order(a, tuple(range(count))[::-1])
    np.empty((0,) * count).transpose(*axes)  # for its checks
    return _in_order(a, normalize_axis_tuple(given, count))


@defers(np.ndarray.swapaxes, written=writes_nothing)
def swapped(log: Draft, a: Any, axis1: int, axis2: int, /) -> Ref:
    order = [*range(ndim_of(array_of(a)))]
    first, second = normalize_axis_tuple((axis1, axis2), len(order), allow_duplicate=True)
    order[first], order[second] = second, first
    return _in_order(a, order)


@defers(np.moveaxis, written=writes_nothing)
def moveaxis(log: Draft, a: Any, source: Any, destination: Any) -> Ref:
    count = ndim_of(array_of(a))
    numbered = np.lib.stride_tricks.as_strided(np.empty(0), (0,) * count, range(count))
    return _in_order(a, np.moveaxis(numbered, source, destination).strides)


def _shape_after(a: Any, make: Function) -> Ints:
    """Return the new shape. NumPy checks the arguments, on an array that takes no memory."""
    return make(np.empty(shape_of(array_of(a), "reshaping a selection"), np.dtype([]))).shape


@defers(np.ndarray.reshape, written=writes_nothing)
def reshape(log: Draft, a: Any, *shape: Any, order: str = "C") -> Ref:
    if order != "C":
        raise Declined("its order is not C")
    shape = _shape_after(a, operator.methodcaller("reshape", *shape))
    view, make = current_view(a, "reshaping a selection"), operator.methodcaller("reshape", shape)
    long = [axis for axis in view.axes if axis.extent != 1]
    if [axis.extent for axis in long] == [extent for extent in shape if extent != 1]:
        axes = tuple(NEW_AXIS if extent == 1 else long.pop(0) for extent in shape)
        return view_of(a, view if shape == view.shape else View(view.starts, axes), make)
    if has_memory(a):
        raise Declined("")
    return under_new_shape(a, _reshaped(log, a, shape), make)


def _reshaped(log: Draft, a: Ref, shape: Ints) -> Node:
    """Return the formula of an array in C order, which NumPy never copies for a new shape."""
    if log.mode.is_static or a.part or not is_contiguous(shaped_type(a, "reshape"), "C"):
        raise Declined("its items are not in C order")
    (node,) = gather(log, [a])
    result = reshaped(node, shape)
    if result is None:
        raise Declined("its formula broadcasts, or reads an array that is not in C order")
    return result


@defers(np.ravel, np.ndarray.ravel, written=writes_nothing)
def ravel(log: Draft, a: Any, order: str = "C") -> Ref:
    if order != "C" or has_memory(array_of(a)):
        raise Declined("")
    shape = (shaped_type(a, "ravel").size,)
    return under_new_shape(a, _reshaped(log, a, shape), operator.methodcaller("ravel"))


@defers(np.ndarray.flatten, written=writes_nothing)
def flatten(log: Draft, a: Any, order: str = "C") -> Ref:
    return copy(log, ravel(log, a, order))


@defers(np.expand_dims, written=writes_nothing)
def expand_dims(log: Draft, a: Any, axis: Any) -> Ref:
    return reshape(log, a, _shape_after(a, lambda array: np.expand_dims(array, axis)))


@defers(np.ndarray.squeeze, written=writes_nothing)
def squeeze(log: Draft, a: Any, axis: Any = None) -> Ref:
    shape = _shape_after(a, operator.methodcaller("squeeze", axis))
    return a if len(shape) == ndim_of(a) else reshape(log, a, shape)


def _broadcast(a: Ref, shape: Ints, make: Function) -> Ref:
    view = current_view(a, "broadcasting a selection")
    if np.broadcast_shapes(view.shape, shape) != shape or not all(shape):
        raise Declined("")
    padded = (NEW_AXIS,) * (len(shape) - len(view.axes)) + view.axes
    axes = [own if own.extent == n else Axis(None, 0, n) for own, n in zip(padded, shape)]
    result = view_of(a, View(view.starts, tuple(axes)), make)
    result.is_frozen = True
    return result


@defers(np.broadcast_to, written=writes_nothing)
def broadcast_to(log: Draft, array: object, shape: Any, **subok: bool) -> Ref:
    if shape is None:  # of which NumPy 2.0 would warn here
        raise Declined("")
    shape = np.broadcast_shapes(shape)
    np.broadcast_to(0, (), **subok)  # for its check of the keyword
    return _broadcast(array_of(array), shape, lambda real: np.broadcast_to(real, shape, **subok))


@defers(np.broadcast_arrays, written=writes_nothing)
def broadcast_arrays(log: Draft, *values: Any) -> tuple[Any, ...]:
    refs = [value for value in values if isinstance(value, Ref)]
    if not all(isinstance(value, Ref) or is_number_object(value) for value in values):
        raise Declined("an operand is neither an array nor a number")
    shapes = [shape_of(v, "broadcast_arrays") if isinstance(v, Ref) else () for v in values]
    shape, on_device = np.broadcast_shapes(*shapes), refs[0].version.type.home is CUDA
    if on_device and (len(refs) < len(values) or len({*shapes}) > 1):
        raise Declined("its arrays have different shapes")

    def spread(array: Any) -> Any:
        return np.broadcast_arrays(array, np.broadcast_to(0, shape), 0)[0]

    def result(value: Any, own: Ints) -> Any:
        if not isinstance(value, Ref):
            return functools.partial(spread, value)
        if own == shape and (_KEEPS_WHOLE or len({*shapes}) == 1):
            return value if on_device else asarray(log, value)
        return _broadcast(value, shape, spread)

    return tuple(map(result, values, shapes))


def _part(name: str, log: Draft, a: Any) -> Ref:
    if dtype_of(array_of(a)).kind == "c":
        view = current_view(a, f"the {name} part of a selection")
        return view_of(a, view, operator.attrgetter(name), name)
    if name == "imag":
        raise Declined("it is a read-only array of zeros")
    return a


def _matrix_transposed(log: Draft, a: Any) -> Ref:
    if ndim_of(array_of(a)) < 2:
        raise ValueError("a matrix transpose needs at least two axes")
    return swapped(log, a, -1, -2)


_ATTRIBUTES: dict[str, Function] = {"T": transposed, "mT": _matrix_transposed}
_ATTRIBUTES |= {name: functools.partial(_part, name) for name in ("real", "imag")}
VIEW_ATTRIBUTES = {
    name: Operation(f".{name}", rule, writes_nothing) for name, rule in _ATTRIBUTES.items()
}
