"""Assignment to a whole array or a view, and NumPy's other spellings of it."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._adapters.operations import defers, writes_first
from .._graph.node import Type, constant
from .._graph.operations import assigned, assigned_where
from .._plan.access import CUDA
from .._plan.overlap import bounds_meet
from .._trace.buffers import shape_of, write
from .._trace.state import Handle, Trace, array_or_none, dtype_of, type_behind
from .conversions import check_cast
from .elementwise import check_shape_and_place, check_target, checked_mask
from .gather import Declined, array_of, gather, is_number_object


def assign(trace: Trace, target: Any, value: Any, where: object = True) -> None:
    """`target[...] = value`, where the mask is true."""
    check_target(target)
    check_apart(target, where)
    for handle in (target, value, where):
        if isinstance(handle, Handle):
            shape_of(handle, "assigning a selection")
    if isinstance(value, Handle) and _are_one(target, value):  # the end of `a[1:] += 1`
        return
    like = type_behind(target)
    is_at_hand = not isinstance(value, Handle) or array_or_none(value) is not None
    if like.size < trace.min_size and like.home is not CUDA and is_at_hand:
        raise Declined("")
    masked = () if where is True else (where, target)
    node, *rest = gather(trace, (converted(value, like, ...), *masked), target)
    check_cast(node.type.dtype, like.dtype)
    if len(node.type.shape) > len(like.shape):
        raise Declined("its value has more axes than its target")
    check_shape_and_place(node.type, like)
    if masked:
        write(target, assigned_where(checked_mask(rest[0], like), node, rest[1], like))
    else:
        write(target, assigned(node, like))


def check_apart(target: Handle, mask: object) -> None:
    """NumPy's assignment may change a mask that is another view of its target while reading it."""
    if isinstance(mask, Handle) and not _are_one(target, mask):
        ours, theirs = target._buffer, mask._buffer
        if ours is theirs or (ours.leaf and theirs.leaf and bounds_meet(ours.array, theirs.array)):
            raise Declined("its mask may overlap its target")


def _are_one(a: Handle, b: Handle) -> bool:
    return (a._buffer, a._view, a._part or "") == (b._buffer, b._view, b._part or "")


def converted(value: Any, like: Type, index: Any) -> object:
    """A scalar or a list as NumPy's assignment through such an index would convert it."""
    if isinstance(value, Handle | np.ndarray):
        return value
    if type(value) in (list, tuple) and like.home is not CUDA:
        if not all(map(is_number_object, value)):
            raise Declined("its value is a nested list")
        items = np.empty((1, len(value)), like.dtype)
        items[index] = value
        return items[0]
    if not is_number_object(value):
        raise Declined(f"its value is a {type(value).__name__}")
    items = np.empty(1, like.dtype)
    items[index] = value
    return constant(items.reshape(()), value)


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
        np.copyto(item := np.empty((), dtype), src, casting)
        src = item
    else:
        raise Declined(f"its source is a {type(src).__name__}")
    assign(trace, dst, src, where)


@defers(np.putmask)
def putmask(trace: Trace, a: object, /, mask: object, values: Any) -> None:
    """Values of another shape than the array's would repeat instead of broadcasting."""
    shape, dtype = shape_of(array_of(a), "putmask"), dtype_of(array_of(a))
    if shape_of(array_of(mask), "putmask") != shape:
        raise Declined("its mask has another shape")
    if is_number_object(values):
        np.putmask(item := np.empty(1, dtype), [True], values)
        values = item.reshape(())
    elif shape_of(array_of(values), "putmask") not in ((), shape):
        raise Declined("its values have another shape")
    elif not np.can_cast(dtype_of(values), dtype):
        raise Declined("its values cannot be cast safely")
    assign(trace, a, values, mask)
