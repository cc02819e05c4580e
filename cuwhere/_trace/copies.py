"""Copies, casts and new arrays like another, deferred."""

from __future__ import annotations

import numpy as np

from .._adapters.cupy import empty
from .._graph.node import Type, constant
from .._graph.operations import assigned, axes_of_copy, cast, new_array_type
from .._plan.access import Array
from .functions import RULES, defers, shaped_type
from .gather import Declined, is_number_object, is_own, is_traced
from .rules import elementwise
from .state import ARRAY_WORK, Handle, Memory, Trace


def astype(
    trace: Trace,
    a: Array,
    dtype: Array,
    order: str = "K",
    casting: str = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Handle:
    source, dtype = a.dtype, np.dtype(dtype)
    if order not in ("K", "C", "F") or casting == "same_value" or not is_own(trace, a):
        raise Declined("its order or its casting is unusual, or its memory is plain")
    if not copy and source == dtype:
        if order != "K" and not _is_contiguous(shaped_type(trace, a, "astype"), order):
            return astype(trace, a, dtype, order)
        return a
    loses_imaginary = source.kind == "c" and dtype.kind not in "cb"
    if loses_imaginary or (source != dtype and {source.kind, dtype.kind} & set("mM")):
        raise Declined("the cast can warn or raise")
    if order == "F" and a.ndim > 1:
        shaped_type(trace, a, "astype")  # a selection is extracted in C order
    return elementwise(trace, lambda node: cast(node, dtype, order, casting), a)


def _is_contiguous(kind: Type, order: str) -> bool:
    dense = new_array_type(kind.access, kind.dtype, axes_of_copy(kind, order), False).access
    steps = zip(kind.shape, kind.access.strides, dense.strides)
    return not kind.size or all(extent == 1 or ours == theirs for extent, ours, theirs in steps)


@defers(np.copy)
def copy(trace: Trace, a: Array, order: str = "K", subok: bool = False) -> Handle:
    return astype(trace, a, a.dtype, order)


@defers(np.array)
def array(
    trace: Trace, a: Array, dtype: Array = None, *, copy: bool = True, order: str = "K"
) -> Handle:
    """Reached through `like=`, as are its kin."""
    if not is_own(trace, a) or copy is False:
        raise Declined("it makes an array of something else")
    return astype(trace, a, a.dtype if dtype is None else dtype, order or "K", copy=bool(copy))


@defers(np.asarray, np.asanyarray)
def asarray(trace: Trace, a: Array, dtype: Array = None, order: str = "K") -> Handle:
    return array(trace, a, dtype, copy=None, order=order)  # type: ignore[arg-type]


@defers(np.atleast_1d)
def atleast_1d(trace: Trace, a: Array, /) -> Handle:
    if not a.ndim:
        raise Declined("it adds an axis")
    return a


@defers(np.broadcast_arrays)
def broadcast_arrays(trace: Trace, *arrays: Array, subok: bool = False) -> tuple[Handle, ...]:
    if len({shaped_type(trace, a, "broadcast_arrays").shape for a in arrays}) > 1:
        raise Declined("its arrays have different shapes")
    return arrays


RULES[np.astype] = lambda trace, x, dtype, /, *, copy=True: astype(trace, x, dtype, copy=copy)


def _like(trace: Trace, a: Array, dtype: Array, order: str, shape: object) -> Type:
    source, dtype = (
        shaped_type(trace, a, "a new array like a selection"),
        a.dtype if dtype is None else np.dtype(dtype),
    )
    if shape is not None or order not in ("K", "C", "F") or not is_traced(dtype):
        raise Declined("its shape, order or dtype is unusual")
    return new_array_type(source.access, dtype, axes_of_copy(source, order), False)


@defers(np.full_like)
def full_like(
    trace: Trace,
    a: Array,
    fill_value: Array,
    dtype: Array = None,
    order: str = "K",
    subok: bool = True,
    shape: object = None,
) -> Handle:
    if not is_number_object(fill_value):
        raise Declined("it fills with an array")
    like = _like(trace, a, dtype, order, shape)
    item = np.full_like(np.empty((), like.dtype), fill_value)
    return trace.pend(assigned(constant(item, fill_value), like))


RULES[np.zeros_like] = lambda trace, a, *args, **kwargs: full_like(trace, a, 0, *args, **kwargs)
RULES[np.ones_like] = lambda trace, a, *args, **kwargs: full_like(trace, a, 1, *args, **kwargs)


@defers(np.empty_like)
def empty_like(
    trace: Trace,
    a: Array,
    /,
    dtype: Array = None,
    order: str = "K",
    subok: bool = True,
    shape: object = None,
) -> Handle:
    access = _like(trace, a, dtype, order, shape).access
    new = empty(access)
    if trace.observer:
        trace.observer.allocated(new, access)
    trace.work += ARRAY_WORK // 4
    return trace.adopt(new, Memory())
