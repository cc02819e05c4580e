"""Assignment to a whole array or a view, and NumPy's other spellings of it."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._adapters.operations import defers, writes_first
from ..._graph.boxes import Pieces, view_of_box
from ..._graph.node import Node, Rule, Type, constant
from ..._graph.operations import assigned, new_array_type
from ..._graph.views import viewed_type
from ..._plan.access import CUDA
from ..ir.draft import Declined, Draft, Ref, dtype_of, type_behind
from ..ir.versions import may_share_memory, owner_of
from .buffers import MOST_PATCHES, blank_of, has_memory, shape_of, write, write_where
from .cupy_nodes import check_number_fits, saturated
from .elementwise import check_cast, check_shape_and_place, check_target, checked_mask
from .gather import array_of, check_not_complex, gather, is_number_object


def assign(log: Draft, target: Any, value: Any, where: object = True) -> None:
    """Append `target[...] = value`, where the mask is true."""
    check_target(target)
    check_apart(target, where)
    for ref in (target, value, where):
        if isinstance(ref, Ref):
            shape_of(ref, "assigning a selection")
    if where is True and isinstance(value, Ref) and _are_one(target, value):
        return  # the end of `a[1:] += 1`
    if isinstance(value, Ref):
        _check_in_step(target, value)
    like = type_behind(target)
    is_at_hand = not isinstance(value, Ref) or has_memory(value)
    is_small = like.size < log.mode.min_size and like.home is not CUDA
    if is_small and is_at_hand and not blank_of(target):
        raise Declined("")
    masked = () if where is True else (where, target)
    node, *rest = gather(log, (converted(value, like, ...), *masked), target)
    check_cast(log, node.type.dtype, like.dtype)
    if len(node.type.shape) > len(like.shape):
        raise Declined("its value has more axes than its target")
    check_shape_and_place(node.type, like)
    node = saturated(node, like.dtype)
    if masked:
        write_where(target, checked_mask(rest[0], like), node, rest[1])
    else:
        write(target, assigned(node, like))


def check_apart(target: Ref, mask: object) -> None:
    """Decline a mask that is another view of the target, which NumPy changes while reading it."""
    if isinstance(mask, Ref) and not _are_one(target, mask) and _may_overlap(target, mask):
        raise Declined("its mask may overlap its target")


def _check_in_step(target: Ref, value: Ref) -> None:
    """Decline an overlap along one axis, where NumPy may read items that it has written."""
    ours, theirs = type_behind(target), type_behind(value)
    if len(ours.shape) == 1 and theirs.size > 1 and ours.home is not CUDA:
        (step,), other = ours.access.strides, theirs.access.strides[-1]
        is_alike = step == other and ours.dtype.itemsize == theirs.dtype.itemsize
        if not is_alike and step * other > 0 and _may_overlap(target, value):
            raise Declined("its value may overlap its target, with another step")


def _may_overlap(a: Ref, b: Ref) -> bool:
    versions = a.log.versions
    return may_share_memory(versions, owner_of(versions, a.buffer), owner_of(versions, b.buffer))


def _are_one(a: Ref, b: Ref) -> bool:
    return (a.buffer, a.view, a.part or "") == (b.buffer, b.view, b.part or "")


def converted(value: Any, like: Type, index: Any) -> object:
    """Return a scalar or a list as NumPy's assignment through such an index would convert it."""
    if isinstance(value, Ref | np.ndarray):
        return value
    if type(value) in (list, tuple):
        if not all(map(is_number_object, value)):
            raise Declined("its value is a nested list")
        if like.home is CUDA and index is Ellipsis:
            raise Declined("CuPy assigns a list only through a mask")
        check_not_complex(value, like.dtype)
        items = np.empty((1, len(value)), like.dtype)
        items[index] = value
        if like.home is not CUDA:
            return items[0]
        return _by_channel(items[0], like)
    if not is_number_object(value):
        raise Declined(f"its value is a {type(value).__name__}")
    check_not_complex(value, like.dtype)
    items = np.empty(1, like.dtype)
    items[index] = value
    return constant(items.reshape(()), value)


def _by_channel(items: np.ndarray, like: Type) -> Node:
    """Return a few numbers along the last axis as a formula, which needs no copy to a device."""
    if not 0 < len(items) <= MOST_PATCHES:
        raise Declined("its value is a long list")
    row = new_array_type(like.access._replace(shape=items.shape), like.dtype, (0,), False)
    boxes = [(range(at, at + 1),) for at in range(len(items))]
    one = viewed_type(row, view_of_box(boxes[0]))
    operands = [assigned(constant(np.array(item), item), one) for item in items]
    return Node(row, Rule(Pieces(tuple(boxes)), [None] * len(items), row), operands)  # type: ignore[arg-type]


@defers(np.ndarray.fill, written=writes_first)
def fill(log: Draft, a: object, value: object, /) -> None:
    if not is_number_object(value):
        raise Declined("it fills with an array")
    item = np.empty((), dtype_of(array_of(a)))
    check_not_complex(value, item.dtype)
    item.fill(value)
    assign(log, a, item)


@defers(np.copyto)
def copyto(
    log: Draft, dst: object, src: Any, casting: Any = "same_kind", where: object = True
) -> None:
    dtype = dtype_of(array_of(dst))
    if isinstance(src, Ref | np.ndarray):
        source = dtype_of(src) if isinstance(src, Ref) else src.dtype
        check_cast(log, source, dtype)
        np.copyto(np.empty(0, dtype), np.empty(0, source), casting)  # for its check
    elif is_number_object(src):
        check_number_fits(src, type_behind(array_of(dst)))
        np.copyto(item := np.empty((), dtype), src, casting)
        src = item
    else:
        raise Declined(f"its source is a {type(src).__name__}")
    assign(log, dst, src, where)
