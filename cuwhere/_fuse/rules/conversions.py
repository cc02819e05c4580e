"""Casts, copies, and conversions that copy only if they must."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from ..._adapters.operations import Operation, defers, writes_nothing
from ..._graph.node import Node, Type
from ..._graph.operations import axes_of_copy, cast, new_array_type
from ..._plan.access import CUDA
from ..ir.draft import Declined, Draft, Ref, dtype_of
from .buffers import current_view, ndim_of, view_of
from .creation import place_of
from .cupy_nodes import saturated
from .elementwise import check_cast, elementwise
from .gather import array_of, shaped_type
from .options import check_options
from .selections import is_selection


@defers(np.ndarray.astype, written=writes_nothing)
def astype(
    log: Draft,
    a: Any,
    dtype: Any,
    order: str = "K",
    casting: str = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Ref:
    check_options(dtype=dtype, order=order, subok=subok, copy=copy)
    source, dtype = dtype_of(array_of(a)), np.dtype(dtype)
    if order not in ("K", "C", "F") or casting == "same_value" or not subok:
        raise Declined("its order or its casting is unusual")
    if not copy and source == dtype and _has_order(a, order):
        return a
    check_cast(log, source, dtype)
    if order == "F" and ndim_of(a) > 1:
        shaped_type(a, "astype")  # a selection is extracted in C order

    def build(node: Node) -> Node:
        return cast(saturated(node, dtype), dtype, order, casting)

    return like_scalar(a, elementwise(log, build, a))


def like_scalar(a: Ref, result: Ref) -> Ref:
    """Return the result as a scalar if `a` is one, which it is only in a static log."""
    result.is_scalar = a.is_scalar
    return result


def _as_array(new: Ref) -> Ref:
    new.is_scalar = False
    return new


def _has_order(a: Ref, order: str) -> bool:
    if order == "K" or (order == "C" and is_selection(a)):
        return True
    return not a.part and is_contiguous(shaped_type(a, "a conversion"), order)


def is_contiguous(kind: Type, order: str) -> bool:
    dense = new_array_type(kind.access, kind.dtype, axes_of_copy(kind, order), False).access
    steps = zip(kind.shape, kind.access.strides, dense.strides)
    return not kind.size or all(extent == 1 or ours == theirs for extent, ours, theirs in steps)


@defers(np.astype, written=writes_nothing)
def _astype(log: Draft, x: object, dtype: object, /, *, copy: bool = True) -> Ref:
    return astype(log, x, dtype, copy=copy)


@defers(np.copy, written=writes_nothing)
def copy(log: Draft, a: object, order: str = "K", subok: bool = False) -> Ref:
    check_options(subok=subok)
    return _as_array(_copy(log, a, order))


@defers(np.ndarray.__copy__, written=writes_nothing)
def _shallow_copy(log: Draft, a: object, /) -> Ref:
    return copy(log, a)


@defers(np.ndarray.copy, written=writes_nothing)
def _copy(log: Draft, a: object, order: str = "C") -> Ref:
    return astype(log, a, dtype_of(array_of(a)), order)


@defers(np.array, written=writes_nothing)
def array(
    log: Draft,
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: Any = None,
) -> Ref:
    check_options(dtype=dtype, copy=copy, order=order, subok=subok, ndmin=ndmin, like=like)
    a, order = array_of(object), order or "K"
    source, own = dtype_of(a), a.version.type.access
    if (own.home is CUDA, own.device) != place_of(like):
        raise Declined("it moves the array")
    if ndim_of(a) < ndmin:
        whole = array(log, a, dtype, copy=copy, order=order, subok=subok, like=like)
        return _with_axes(whole, ndmin)
    target = source if dtype is None else np.dtype(dtype)
    if copy or source != target or order == "A" or a.is_scalar or not _has_order(a, order):
        if copy is False:
            raise Declined("")
        return _as_array(astype(log, a, target, order))
    if source.num != target.num:
        raise Declined("it gives the dtype another name")
    if own.home is CUDA:
        return a

    def convert(array: Any) -> Any:
        return np.array(array, dtype, copy=None, subok=subok)

    sample = _example_of(a)
    return a if convert(sample) is sample else view_of(a, current_view(a, "a conversion"), convert)


def _example_of(a: Ref) -> Any:
    """Return an empty host array of its class and dtype."""
    example = getattr(getattr(a.version, "memory", None), "example", None)
    return example if example is not None and not a.part else np.empty(0, dtype_of(a))


def _with_axes(a: Ref, count: int) -> Ref:
    if not 0 < ndim_of(a) < count <= 32:
        raise Declined("")
    index = (None,) * (count - ndim_of(a))
    view = current_view(a, "a conversion").indexed(index)
    assert view is not None
    if a.version.type.home is CUDA:
        return view_of(a, view, operator.itemgetter(index))
    return view_of(a, view, functools.partial(np.array, copy=None, subok=True, ndmin=count))


@defers(np.asarray, written=writes_nothing)
def asarray(log: Draft, a: object, dtype: object = None, order: Any = None, **keywords: Any) -> Ref:
    if not keywords.keys() <= {"copy", "like"}:
        raise Declined("it has other keywords than copy and like")
    return array(log, a, dtype, order=order, copy=keywords.get("copy"), like=keywords.get("like"))


def _to_type(kind: type, log: Draft, a: Any) -> Ref:
    """Convert as `np.uint8(image)` does.

    That is `asarray`, but for a single item, a memory map, or a dtype that only equals its own.
    """
    size, own = shaped_type(a, "a conversion").size, _example_of(a)
    dtype = own.dtype
    if size < 2 or type(own) is np.memmap or (dtype == kind and not dtype.isbuiltin):
        raise Declined("")
    return asarray(log, a, kind)


SCALAR_TYPES = {
    kind: Operation(kind.__name__, functools.partial(_to_type, kind), writes_nothing)
    for kind in (np.dtype(code).type for code in "?bhilqBHILQefdFD")
}


@defers(np.asanyarray, written=writes_nothing)
def asanyarray(
    log: Draft, a: object, dtype: object = None, order: Any = None, *, like: object = None
) -> Ref:
    return array(log, a, dtype, copy=None, order=order, subok=True, like=like)


@defers(np.ascontiguousarray, written=writes_nothing)
def ascontiguousarray(log: Draft, a: object, dtype: object = None, *, like: object = None) -> Ref:
    return array(log, a, dtype, copy=None, order="C", ndmin=1, like=like)


@defers(np.asfortranarray, written=writes_nothing)
def asfortranarray(log: Draft, a: object, dtype: object = None, *, like: object = None) -> Ref:
    return array(log, a, dtype, copy=None, order="F", ndmin=1, like=like)
