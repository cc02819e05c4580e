"""Basic indices as views, and masks as selections and choices. Each may raise `Declined`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._adapters.routing import items_in
from .._graph.node import Node
from .._graph.operations import assigned_where
from .._graph.views import View, whole
from .._plan.access import CUDA, Array
from .buffers import extract, trailing_shape, with_trailing_axis
from .gather import (
    Declined,
    are_equal,
    gather,
    is_own,
    is_plain_array,
    mask_of,
)
from .rules import (
    assign,
    check_apart,
    check_assignment,
    check_shape_and_place,
    check_target,
    converted,
    defer_write,
)
from .state import Handle, Trace, type_behind

_ONE_TRUE = np.ones(1, bool)


def view_of(handle: Handle, view: View) -> Handle:
    buffer = handle._buffer
    is_whole = view == whole(buffer.node.type.shape)
    return buffer.trace.stand_in(buffer, None if is_whole else view, handle._part or "")


def current_view(handle: Handle, cause: str) -> View:
    buffer = handle._buffer
    if not is_own(buffer.trace, handle):
        raise Declined("its memory is plain")
    if buffer.mask is not None:
        extract(buffer, cause)
    return handle._view or whole(buffer.node.type.shape)


def _sliced(handle: Handle, index: object) -> Handle | None:
    """None unless the index is basic."""
    view = current_view(handle, "indexing a selection").indexed(index)
    if view is None:
        return None
    if not view.axes and not any(part is Ellipsis for part in items_in([index])):
        raise Declined("it takes a single item")
    trace = handle._buffer.trace
    if not (view.size or trace.place or trace.is_recording):
        raise Declined("it is empty")  # as an index, NumPy would take a stand-in's for integers
    return view_of(handle, view)


def _split_mask(trace: Trace, handle: Handle, index: Array) -> tuple[Handle, object]:
    """`x[m, 0]` is `x[..., 0][m]`. Returns that view, and the mask."""
    mask, *rest = index if type(index) is tuple and index else (index,)
    is_array = isinstance(mask, Handle) or is_plain_array(mask)
    if not (is_array and mask.dtype.kind == "b" and mask.ndim):
        raise Declined("its index is neither basic nor one mask")
    mask, count = mask_of(trace, mask), mask.ndim
    source = _sliced(handle, (*[slice(None)] * count, *rest)) if rest else handle
    if source is None:
        raise Declined("its index is neither basic nor one mask")
    current_view(source, "indexing a selection")
    shape = type_behind(source).shape
    own = mask.type if isinstance(mask, Node) else type_behind(mask)
    if shape[:count] != own.shape:
        raise IndexError(f"boolean index of shape {own.shape} did not match the shape {shape}")
    if (own.home is CUDA) != (type_behind(source).home is CUDA):
        raise Declined("its mask is in another place")
    return source, mask


def get_item(trace: Trace, handle: Handle, index: object) -> Handle:
    if (result := _sliced(handle, index)) is not None:
        return result
    source, mask = _split_mask(trace, handle, index)
    node, truth = _nodes(trace, (source, mask))
    trailing = node.type.shape[len(truth.type.shape) :]
    if len(trailing) > 1 or trailing in ((0,), (1,)):
        raise Declined("its mask leaves several axes whole")
    return trace.pend(node, with_trailing_axis(truth) if trailing else truth)


def set_item(trace: Trace, handle: Handle, index: object, value: Array) -> None:
    if (region := _sliced(handle, index)) is not None:
        assign(trace, region, value)
        return
    target, mask = _split_mask(trace, handle, index)
    check_target(trace, target)
    check_apart(target, mask)
    like, selection = type_behind(target), isinstance(value, Handle) and value._buffer.mask
    if selection and value._buffer.trace is not trace:
        raise Declined("its value belongs to another fused function")
    (old, truth, node), at_once = gather(
        trace, (target, mask, converted(value, like, _ONE_TRUE)), target
    )
    assert isinstance(old, Node) and isinstance(truth, Node) and isinstance(node, Node)
    trailing = like.shape[len(truth.type.shape) :]
    for _ in trailing:
        truth = with_trailing_axis(truth)
    if selection:
        is_alike = node.type.shape == like.shape and trailing_shape(value._buffer) == trailing
        if not (is_alike and are_equal(value._buffer.mask, truth)):
            raise Declined("its value was selected by another mask")
    elif len(node.type.shape) > len(trailing) and node.type.shape != (1,):
        raise Declined("its value has an item for each hit")
    check_assignment(node.type, like)
    check_shape_and_place(node.type, like)
    defer_write(trace, target, assigned_where(truth, node, old, like), at_once)


def _nodes(trace: Trace, values: Sequence[object]) -> list[Node]:
    return gather(trace, values).operands  # type: ignore[return-value]
