"""Basic indices as views, and masks as selections and choices."""

from __future__ import annotations

import operator
import sys
from typing import Any

import numpy as np

from ..._adapters.operations import Operation, writes_first, writes_nothing
from ..._graph.node import Node
from ..._plan.access import CUDA
from ..._plan.costs import LONG_SELECTION
from ..ir.draft import Declined, Draft, Ref, dtype_of, type_behind
from ..ir.versions import Indices, Selection, trailing_shape
from .assignment import assign, check_apart, converted
from .buffers import current_view, end_time_step, extract, mask_of, shape_of, view_of, write_where
from .cupy_nodes import saturated
from .elementwise import check_cast, check_shape_and_place, check_target
from .gather import array_of, gather
from .lookups import is_codes, look_up
from .reductions import INTP, pending
from .selections import USE, are_equal, is_selection, with_trailing_axis

SPARSE = 256  # items for each one selected, from which indexing is faster than a pass over them all
_ONE_TRUE = np.ones(1, bool)
_NOT_A_MASK = "its index is neither basic nor one mask"


def _sliced(ref: Ref, index: Any) -> Ref | None:
    """Return the view, or None unless the index is basic."""
    if ref.is_scalar:
        raise Declined("it indexes a scalar")
    view = current_view(ref, "indexing a selection").indexed(index)
    if view is None:
        return None
    on_host = ref.version.type.home is not CUDA  # CuPy's single item is a view
    has_dots = index is Ellipsis or (type(index) is tuple and Ellipsis in index)
    if on_host and not (view.axes or has_dots):
        raise Declined("it takes a single item")
    if on_host and not (view.size or ref.log.mode.is_static):
        raise Declined("")
    return view_of(ref, view, operator.itemgetter(index))


def _split_mask(ref: Ref, index: Any) -> tuple[Ref, Ref]:
    """Return a view and a mask for it, as `x[m, 0]` is `x[..., 0][m]`."""
    mask, *rest = index if type(index) is tuple and index else (index,)
    if not (isinstance(mask, Ref) and dtype_of(mask).kind == "b"):
        raise Declined(_NOT_A_MASK)
    own = shape_of(mask, "a selection as an index")
    source = _sliced(ref, (*[slice(None)] * len(own), *rest)) if rest else ref
    if source is None or not own:
        raise Declined(_NOT_A_MASK)
    shape = shape_of(source, "indexing a selection")
    if shape[: len(own)] != own:
        raise IndexError(f"boolean index of shape {own} did not match the shape {shape}")
    if (type_behind(mask).home is CUDA) != (type_behind(source).home is CUDA):
        raise Declined("its mask is in another place")
    return source, mask


def _as_mask(log: Draft, array: Ref, index: Any) -> object:
    """Return the mask behind a tuple that `np.nonzero` gave, and any other index as it is."""
    parts = index if type(index) is tuple else (index,)
    if not (parts and all(isinstance(part, Ref) for part in parts)):
        return index
    first = parts[0].version
    if type(first) is not Indices or mask_of(array) or type_behind(array).shape != first.type.shape:
        return index
    given = [(part.version.node, getattr(part.version, "axis", None)) for part in parts]
    if given != [(first.node, axis) for axis in range(len(first.type.shape))]:
        return index
    if log.spend(parts[0].buffer, USE) >= LONG_SELECTION and not log.mode.is_static:
        _extract_if_sparse(log, parts[0], first.mask)
    return log.pend(first.mask)


def _extract_if_sparse(log: Draft, indices: Ref, mask: Node) -> None:
    cause, size = "indices that are much used", mask.type.size
    count = pending(log, np.add, mask, None, False, INTP)
    if log.look(cause, count, lambda count: int(count) * SPARSE < size):
        extract(indices, cause)
    log.spend(indices.buffer, -sys.maxsize)  # so that they are counted once


def get_item(log: Draft, array: object, index: object) -> Ref:
    ref = array_of(array)
    end_time_step(ref)
    index = _as_mask(log, ref, index)
    if (result := _sliced(ref, index)) is not None:
        return result
    if is_codes(codes := index[0] if type(index) is tuple and len(index) == 1 else index):
        return look_up(log, ref, array_of(codes))
    node, truth = gather(log, _split_mask(ref, index))
    trailing = node.type.shape[len(truth.type.shape) :]
    if len(trailing) > 1 or trailing in ((0,), (1,)):
        raise Declined("its mask leaves several axes whole")
    return log.new(Selection(node, node.type, with_trailing_axis(truth) if trailing else truth))


def set_item(log: Draft, array: object, index: object, value: Any) -> None:
    index = _as_mask(log, array_of(array), index)
    if (region := _sliced(array_of(array), index)) is not None:
        assign(log, region, value)
        return
    target, mask = _split_mask(array_of(array), index)
    check_target(target)
    check_apart(target, mask)
    like = type_behind(target)
    old, truth, node = gather(log, (target, mask, converted(value, like, _ONE_TRUE)), target)
    trailing = like.shape[len(truth.type.shape) :]
    for _ in trailing:
        truth = with_trailing_axis(truth)
    if is_selection(value):
        is_alike = node.type.shape == like.shape and trailing_shape(value.version) == trailing
        if not (is_alike and are_equal(log, value.version.mask, truth)):
            raise Declined("its value was selected by another mask")
    elif len(node.type.shape) > len(trailing) and node.type.shape != (1,):
        raise Declined("its value has an item for each hit")
    check_cast(log, node.type.dtype, like.dtype)
    check_shape_and_place(node.type, like)
    write_where(target, truth, saturated(node, like.dtype), old)


GET_ITEM = Operation("indexing", get_item, writes_nothing)
SET_ITEM = Operation("assignment", set_item, writes_first)
