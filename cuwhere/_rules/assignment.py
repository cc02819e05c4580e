"""Assignment to a whole array or a view, and NumPy's other spellings of it."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._adapters.operations import defers, writes_first
from .._graph.boxes import Pieces, view_of_box
from .._graph.node import Node, Rule, Type, constant
from .._graph.operations import assigned, new_array_type
from .._graph.views import viewed_type
from .._plan.access import CUDA
from .._plan.overlap import bounds_meet
from .._trace.buffers import MOST_PATCHES, shape_of, write, write_where
from .._trace.settle import owner_of
from .._trace.state import Handle, Trace, array_or_none, dtype_of, type_behind
from .cupy_nodes import check_number_fits, saturated
from .elementwise import check_cast, check_shape_and_place, check_target, checked_mask
from .gather import Declined, array_of, gather, is_number_object


def assign(trace: Trace, target: Any, value: Any, where: object = True) -> None:
    """`target[...] = value`, where the mask is true."""
    check_target(target)
    check_apart(target, where)
    for handle in (target, value, where):
        if isinstance(handle, Handle):
            shape_of(handle, "assigning a selection")
    if where is True and isinstance(value, Handle) and _are_one(target, value):
        return  # the end of `a[1:] += 1`
    if isinstance(value, Handle):
        _check_in_step(target, value)
    like = type_behind(target)
    is_at_hand = not isinstance(value, Handle) or array_or_none(value) is not None
    is_small = like.size < trace.min_size and like.home is not CUDA
    if is_small and is_at_hand and not target._buffer.blank:
        raise Declined("")
    masked = () if where is True else (where, target)
    node, *rest = gather(trace, (converted(trace, value, like, ...), *masked), target)
    check_cast(node.type.dtype, like.dtype)
    if len(node.type.shape) > len(like.shape):
        raise Declined("its value has more axes than its target")
    check_shape_and_place(node.type, like)
    node = saturated(node, like.dtype)
    if masked:
        write_where(target, checked_mask(rest[0], like), node, rest[1])
    else:
        write(target, assigned(node, like))


def check_apart(target: Handle, mask: object) -> None:
    """NumPy's assignment may change a mask that is another view of its target while reading it."""
    if isinstance(mask, Handle) and not _are_one(target, mask) and _may_overlap(target, mask):
        raise Declined("its mask may overlap its target")


def _check_in_step(target: Handle, value: Handle) -> None:
    """Along one axis NumPy copies nothing first, and so may read items that it has written."""
    ours, theirs = type_behind(target), type_behind(value)
    if len(ours.shape) == 1 and theirs.size > 1 and ours.home is not CUDA:
        (step,), other = ours.access.strides, theirs.access.strides[-1]
        is_alike = step == other and ours.dtype.itemsize == theirs.dtype.itemsize
        if not is_alike and step * other > 0 and _may_overlap(target, value):
            raise Declined("its value may overlap its target, with another step")


def _may_overlap(a: Handle, b: Handle) -> bool:
    ours, theirs = a._buffer, b._buffer
    if ours.leaf and theirs.leaf:
        return ours is theirs or bounds_meet(ours.array, theirs.array)
    return owner_of(ours) is owner_of(theirs)


def _are_one(a: Handle, b: Handle) -> bool:
    return (a._buffer, a._view, a._part or "") == (b._buffer, b._view, b._part or "")


def converted(trace: Trace, value: Any, like: Type, index: Any) -> object:
    """A scalar or a list as NumPy's assignment through such an index would convert it."""
    if isinstance(value, Handle | np.ndarray):
        return value
    if type(value) in (list, tuple):
        if not all(map(is_number_object, value)):
            raise Declined("its value is a nested list")
        if like.home is CUDA and index is Ellipsis:
            raise Declined("CuPy assigns a list only through a mask")
        items = np.empty((1, len(value)), like.dtype)
        items[index] = value
        if like.home is not CUDA:
            return items[0]
        trace.has_pieces = True
        return _by_channel(items[0], like)
    if not is_number_object(value):
        raise Declined(f"its value is a {type(value).__name__}")
    items = np.empty(1, like.dtype)
    items[index] = value
    return constant(items.reshape(()), value)


def _by_channel(items: np.ndarray, like: Type) -> Node:
    """A few numbers along the last axis, as a formula. Nothing is copied to the device for it."""
    if not 0 < len(items) <= MOST_PATCHES:
        raise Declined("its value is a long list")
    row = new_array_type(like.access._replace(shape=items.shape), like.dtype, (0,), False)
    boxes = [(range(at, at + 1),) for at in range(len(items))]
    one = viewed_type(row, view_of_box(boxes[0]))
    operands = [assigned(constant(np.array(item), item), one) for item in items]
    return Node(row, Rule(Pieces(tuple(boxes)), [None] * len(items), row), operands)  # type: ignore[arg-type]


@defers(np.ndarray.fill, written=writes_first)
def fill(trace: Trace, a: object, value: object) -> None:
    if not is_number_object(value):
        raise Declined("it fills with an array")
    item = np.empty((), dtype_of(array_of(a)))
    item.fill(value)
    assign(trace, a, item)


@defers(np.copyto)
def copyto(
    trace: Trace, dst: object, src: Any, casting: Any = "same_kind", where: object = True
) -> None:
    dtype = dtype_of(array_of(dst))
    if isinstance(src, Handle | np.ndarray):
        source = dtype_of(src) if isinstance(src, Handle) else src.dtype
        np.copyto(np.empty(0, dtype), np.empty(0, source), casting)  # for its check
    elif is_number_object(src):
        check_number_fits(src, type_behind(array_of(dst)))
        np.copyto(item := np.empty((), dtype), src, casting)
        src = item
    else:
        raise Declined(f"its source is a {type(src).__name__}")
    assign(trace, dst, src, where)
