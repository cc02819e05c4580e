"""Basic indices as views, and masks as selections and choices."""

from __future__ import annotations

import operator
import sys
from typing import Any

import numpy as np

from .._adapters.operations import Operation, Role, writes_first, writes_nothing
from .._plan.access import CUDA
from .._trace.buffers import current_view, shape_of, view_of, write_where
from .._trace.prices import INDEX_NS, MASKED_NS, SCAN_NS
from .._trace.selections import LONG, trailing_shape, with_trailing_axis
from .._trace.settle import extract, items_of
from .._trace.state import Buffer, Handle, Trace, dtype_of, type_behind
from .assignment import assign, check_apart, converted
from .cupy_nodes import saturated
from .elementwise import check_cast, check_shape_and_place, check_target
from .gather import Declined, are_equal, array_of, gather, is_selection
from .lookups import is_codes, look_up
from .reductions import INTP, MOST_USES, pending

SPARSE = 256  # items for each one selected, from which indexing is faster than a pass over them all
_ONE_TRUE = np.ones(1, bool)
_NOT_A_MASK = "its index is neither basic nor one mask"


def _sliced(handle: Handle, index: Any) -> Handle | None:
    """None unless the index is basic."""
    if handle._buffer.is_scalar:
        raise Declined("it indexes a scalar")
    view = current_view(handle, "indexing a selection").indexed(index)
    if view is None:
        return None
    on_host = handle._buffer.type.home is not CUDA  # CuPy's single item is a view
    has_dots = index is Ellipsis or (type(index) is tuple and Ellipsis in index)
    if on_host and not (view.axes or has_dots):
        raise Declined("it takes a single item")
    if on_host and not (view.size or handle._trace.is_recording):
        raise Declined("")
    return view_of(handle, view, operator.itemgetter(index))


def _split_mask(handle: Handle, index: Any) -> tuple[Handle, Handle]:
    """`x[m, 0]` is `x[..., 0][m]`. Returns that view, and the mask."""
    mask, *rest = index if type(index) is tuple and index else (index,)
    if not (isinstance(mask, Handle) and dtype_of(mask).kind == "b"):
        raise Declined(_NOT_A_MASK)
    own = shape_of(mask, "a selection as an index")
    source = _sliced(handle, (*[slice(None)] * len(own), *rest)) if rest else handle
    if source is None or not own:
        raise Declined(_NOT_A_MASK)
    shape = shape_of(source, "indexing a selection")
    if shape[: len(own)] != own:
        raise IndexError(f"boolean index of shape {own} did not match the shape {shape}")
    if (type_behind(mask).home is CUDA) != (type_behind(source).home is CUDA):
        raise Declined("its mask is in another place")
    return source, mask


def _as_mask(trace: Trace, array: Handle, index: Any) -> object:
    """The tuple that `np.where` or `np.nonzero` gave acts as its mask did. Other indices stay."""
    parts = index if type(index) is tuple else (index,)
    if not (parts and all(isinstance(part, Handle) for part in parts)):
        return index
    first = parts[0]._buffer
    are_its_own = [(part._buffer.node, part._buffer.index_axis) for part in parts]
    if first.mask is None or are_its_own != [
        (first.node, at) for at in range(len(first.type.shape))
    ]:
        return index
    is_alike = array._buffer.mask is None and type_behind(array).shape == first.type.shape
    if not is_alike:
        return index
    trace.live()  # so that a remembered step records the count of uses
    first.spent += LONG // MOST_USES
    if first.spent >= LONG and not trace.is_recording:
        _extract_if_sparse(trace, first)
    return index if first.mask is None else trace.pend(first.mask)


def _extract_if_sparse(trace: Trace, indices: Buffer) -> None:
    cause, size = "indices that are much used", indices.type.size
    count = pending(trace, np.add, indices.mask, None, False, INTP)  # type: ignore[arg-type]
    indices.spent = -sys.maxsize  # so that they are counted once
    if int(items_of(count, cause)) * SPARSE < size:
        # The earlier uses were credited as if NumPy had gone through every item.
        trace.saved -= (INDEX_NS + 2 * MOST_USES * MASKED_NS) * size
        extract(trace, indices, cause)


def get_item(trace: Trace, array: object, index: object) -> Handle:
    handle = array_of(array)
    index = _as_mask(trace, handle, index)
    if (result := _sliced(handle, index)) is not None:
        return result
    if is_codes(codes := index[0] if type(index) is tuple and len(index) == 1 else index):
        return look_up(trace, handle, array_of(codes))
    node, truth = gather(trace, _split_mask(handle, index))
    trailing = node.type.shape[len(truth.type.shape) :]
    if len(trailing) > 1 or trailing in ((0,), (1,)):
        raise Declined("its mask leaves several axes whole")
    trace.saved += SCAN_NS * truth.type.size
    return trace.pend(node, with_trailing_axis(truth) if trailing else truth)


def set_item(trace: Trace, array: object, index: object, value: Any) -> None:
    index = _as_mask(trace, array_of(array), index)
    if (region := _sliced(array_of(array), index)) is not None:
        assign(trace, region, value)
        return
    target, mask = _split_mask(array_of(array), index)
    check_target(target)
    check_apart(target, mask)
    like = type_behind(target)
    old, truth, node = gather(
        trace, (target, mask, converted(trace, value, like, _ONE_TRUE)), target
    )
    trailing = like.shape[len(truth.type.shape) :]
    for _ in trailing:
        truth = with_trailing_axis(truth)
    if is_selection(value):
        is_alike = node.type.shape == like.shape and trailing_shape(value._buffer) == trailing
        if not (is_alike and are_equal(value._buffer.mask, truth)):
            raise Declined("its value was selected by another mask")
    elif len(node.type.shape) > len(trailing) and node.type.shape != (1,):
        raise Declined("its value has an item for each hit")
    check_cast(node.type.dtype, like.dtype)
    check_shape_and_place(node.type, like)
    write_where(target, truth, saturated(node, like.dtype), old)


GET_ITEM = Operation("indexing", get_item, writes_nothing, Role.SHIFT)
SET_ITEM = Operation("assignment", set_item, writes_first)
