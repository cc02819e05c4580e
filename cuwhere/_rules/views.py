"""Transposes, new axes, broadcasts and the parts of complex items, as views."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._adapters.operations import Operation, defers, writes_nothing
from .._graph.node import Node
from .._graph.slicing import NEW_AXIS, Axis, View
from .._graph.views import reshaped
from .._plan.access import CUDA, Ints
from .._trace.buffers import current_view, ndim_of, shape_of, under_new_shape, view_of
from .._trace.state import Handle, Trace, array_or_none, dtype_of
from .calls import Function
from .conversions import asarray, copy, is_contiguous
from .gather import Declined, array_of, gather, shaped_type

# NumPy 2.0 makes a view even of an array that has the whole shape.
_KEEPS_WHOLE = np.broadcast_arrays(_whole := np.empty(2), 0)[0] is _whole


def _in_order(a: Handle, order: Sequence[int]) -> Handle:
    view = current_view(a, "transposing a selection")
    if len(order) != len(view.axes):
        raise ValueError("axes don't match array")
    return view_of(a, view.transposed(order), operator.methodcaller("transpose", order))


@defers(np.ndarray.transpose, written=writes_nothing)
def transposed(trace: Trace, a: Any, *axes: Any) -> Handle:
    given = axes[0] if len(axes) == 1 and not isinstance(axes[0], int | np.integer) else axes
    count = ndim_of(array_of(a))
    if not axes or given is None:
        return _in_order(a, tuple(range(count))[::-1])
    np.empty((0,) * count).transpose(*axes)  # for its checks
    return _in_order(a, normalize_axis_tuple(given, count))


@defers(np.ndarray.swapaxes, written=writes_nothing)
def swapped(trace: Trace, a: Any, axis1: int, axis2: int, /) -> Handle:
    order = [*range(ndim_of(array_of(a)))]
    first, second = normalize_axis_tuple((axis1, axis2), len(order), allow_duplicate=True)
    order[first], order[second] = second, first
    return _in_order(a, order)


@defers(np.moveaxis, written=writes_nothing)
def moveaxis(trace: Trace, a: Any, source: Any, destination: Any) -> Handle:
    count = ndim_of(array_of(a))
    numbered = np.lib.stride_tricks.as_strided(np.empty(0), (0,) * count, range(count))
    return _in_order(a, np.moveaxis(numbered, source, destination).strides)


def _shape_after(a: Any, make: Function) -> Ints:
    """NumPy checks the arguments, on an array whose items take no memory."""
    return make(np.empty(shape_of(array_of(a), "reshaping a selection"), np.dtype([]))).shape


@defers(np.ndarray.reshape, written=writes_nothing)
def reshape(trace: Trace, a: Any, *shape: Any, order: str = "C") -> Handle:
    if order != "C":
        raise Declined("its order is not C")
    shape = _shape_after(a, operator.methodcaller("reshape", *shape))
    view, make = current_view(a, "reshaping a selection"), operator.methodcaller("reshape", shape)
    long = [axis for axis in view.axes if axis.extent != 1]
    if [axis.extent for axis in long] == [extent for extent in shape if extent != 1]:
        axes = tuple(NEW_AXIS if extent == 1 else long.pop(0) for extent in shape)
        return view_of(a, view if shape == view.shape else View(view.starts, axes), make)
    if array_or_none(a) is not None:
        raise Declined("")
    return under_new_shape(a, _reshaped(trace, a, shape), make)


def _reshaped(trace: Trace, a: Handle, shape: Ints) -> Node:
    """Of an array in C order, which NumPy never copies for a new shape."""
    if trace.is_recording or a._part or not is_contiguous(shaped_type(a, "reshape"), "C"):
        raise Declined("its items are not in C order")
    (node,) = gather(trace, [a])
    result = None if array_or_none(a) is not None else reshaped(node, shape)
    if result is None:
        raise Declined("its formula broadcasts, or reads an array that is not in C order")
    return result


@defers(np.ravel, np.ndarray.ravel, written=writes_nothing)
def ravel(trace: Trace, a: Any, order: str = "C") -> Handle:
    if order != "C" or array_or_none(array_of(a)) is not None:
        raise Declined("")
    shape = (shaped_type(a, "ravel").size,)
    return under_new_shape(a, _reshaped(trace, a, shape), operator.methodcaller("ravel"))


@defers(np.ndarray.flatten, written=writes_nothing)
def flatten(trace: Trace, a: Any, order: str = "C") -> Handle:
    return copy(trace, ravel(trace, a, order))


@defers(np.expand_dims, written=writes_nothing)
def expand_dims(trace: Trace, a: Any, axis: Any) -> Handle:
    return reshape(trace, a, _shape_after(a, lambda array: np.expand_dims(array, axis)))


@defers(np.ndarray.squeeze, written=writes_nothing)
def squeeze(trace: Trace, a: Any, axis: Any = None) -> Handle:
    shape = _shape_after(a, operator.methodcaller("squeeze", axis))
    return a if len(shape) == ndim_of(a) else reshape(trace, a, shape)


def _broadcast(a: Handle, shape: Ints, make: Function) -> Handle:
    view = current_view(a, "broadcasting a selection")
    if np.broadcast_shapes(view.shape, shape) != shape or not all(shape):
        raise Declined("")
    padded = (NEW_AXIS,) * (len(shape) - len(view.axes)) + view.axes
    axes = [own if own.extent == n else Axis(None, 0, n) for own, n in zip(padded, shape)]
    result = view_of(a, View(view.starts, tuple(axes)), make)
    result._is_frozen = True
    return result


@defers(np.broadcast_to, written=writes_nothing)
def broadcast_to(trace: Trace, array: object, shape: Any, **subok: bool) -> Handle:
    if shape is None:  # of which NumPy 2.0 would warn here
        raise Declined("")
    shape = np.broadcast_shapes(shape)
    np.broadcast_to(0, (), **subok)  # for its check of the keyword
    return _broadcast(array_of(array), shape, lambda real: np.broadcast_to(real, shape, **subok))


@defers(np.broadcast_arrays, written=writes_nothing)
def broadcast_arrays(trace: Trace, *values: Any) -> tuple[Any, ...]:
    handles = [value for value in values if isinstance(value, Handle)]
    if any(type(value) in (list, tuple) for value in values):
        raise Declined("an operand is a list")
    shapes = [shape_of(v, "broadcast_arrays") if isinstance(v, Handle) else () for v in values]
    shape, on_device = np.broadcast_shapes(*shapes), handles[0]._buffer.type.home is CUDA
    if on_device and (len(handles) < len(values) or len({*shapes}) > 1):
        raise Declined("its arrays have different shapes")

    def spread(array: Any) -> Any:
        return np.broadcast_arrays(array, np.broadcast_to(0, shape), 0)[0]

    def result(value: Any, own: Ints) -> Any:
        if not isinstance(value, Handle):
            return spread(value)
        if own == shape and (_KEEPS_WHOLE or len({*shapes}) == 1):
            return value if on_device else asarray(trace, value)
        return _broadcast(value, shape, spread)

    return tuple(map(result, values, shapes))


def _part(name: str, trace: Trace, a: Any) -> Handle:
    if dtype_of(array_of(a)).kind == "c":
        view = current_view(a, f"the {name} part of a selection")
        return view_of(a, view, operator.attrgetter(name), name)
    if name == "imag":
        raise Declined("it is a read-only array of zeros")
    return a


def _matrix_transposed(trace: Trace, a: Any) -> Handle:
    if ndim_of(array_of(a)) < 2:
        raise ValueError("a matrix transpose needs at least two axes")
    return swapped(trace, a, -1, -2)


_ATTRIBUTES: dict[str, Function] = {"T": transposed, "mT": _matrix_transposed}
_ATTRIBUTES |= {name: functools.partial(_part, name) for name in ("real", "imag")}
VIEW_ATTRIBUTES = {
    name: Operation(f".{name}", rule, writes_nothing) for name, rule in _ATTRIBUTES.items()
}
