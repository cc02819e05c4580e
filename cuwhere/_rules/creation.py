"""New arrays of one value, or of none."""

from __future__ import annotations

import functools
import math
import sys
from types import ModuleType
from typing import Any

import numpy as np

from .._adapters.operations import defers, writes_nothing
from .._graph.node import Type, constant
from .._graph.operations import assigned, axes_of_copy, new_array_type
from .._plan.access import CPU, CUDA, Access
from .._plan.shapes import memory_order
from .._trace.footprint import SLACK
from .._trace.observer import Blank
from .._trace.prices import bytes_of, plain_price
from .._trace.state import Handle, Trace, dtype_of
from .._trace.values import is_traced
from .cupy_nodes import check_number_fits
from .elementwise import check_memory
from .gather import Declined, array_of, is_number_object, shaped_type
from .options import check_options

UNSET = object()  # the value of `empty`


def place_of(like: Any) -> tuple[bool, int]:
    """Whether a function with this `like` makes device arrays, and where. `cupy` stands for its own
    functions, which use the current device."""
    if isinstance(like, Handle) and like._buffer.type.home is CUDA:
        like = sys.modules["cupy"]
    return (True, like.cuda.runtime.getDevice()) if isinstance(like, ModuleType) else (False, -1)


def filled(trace: Trace, kind: Type, value: Any) -> Handle:
    if not is_traced(kind.dtype):
        raise Declined(f"its result has the dtype {kind.dtype}")
    if not (value is UNSET or is_number_object(value)):
        raise Declined("it fills with an array")
    check_memory(kind)
    if value is not UNSET:
        check_number_fits(value, kind)
    item = np.zeros((), kind.dtype) if value is UNSET else np.full((), value, kind.dtype)
    result = trace.pend(assigned(constant(item, value), kind))
    result._buffer.blank = Blank.UNSET if value is UNSET else _filling(kind, item)
    if value is UNSET:  # NumPy writes nothing either
        trace.saved -= plain_price(result._buffer.node)
    for observer in trace.observers if result._buffer.blank is Blank.FILLED else ():
        observer.took_operand(value)
    return result


def to_be_covered(unset: Handle) -> Handle:
    """Note that every item of a new, unset array is about to be assigned, and return it."""
    unset._buffer.blank = Blank.COVERED
    return unset


def _filling(kind: Type, item: np.ndarray) -> Blank:
    if kind.home is not CUDA and not any(item.tobytes()):
        for order in "CF":
            if kind is new_array_type(kind.access, kind.dtype, axes_of_copy(kind, order), False):
                return Blank.ZEROS
    return Blank.FILLED


def _of_shape(trace: Trace, shape: Any, dtype: Any, order: str, like: object) -> Type:
    check_options(dtype=dtype, order=order, like=like)
    extents = shape if type(shape) in (tuple, list) else (shape,)
    if not all(type(n) is not bool and isinstance(n, int | np.integer) and n > 0 for n in extents):
        raise Declined("")
    shape, (on_device, device) = tuple(map(int, extents)), place_of(like)
    if trace.is_recording:  # an array that is not like an argument is a constant
        is_large = isinstance(like, Handle) or shape in trace.observer.shapes  # type: ignore[union-attr]
    else:
        is_large = on_device or math.prod(shape) >= trace.min_size
    if not (shape and is_large and order in ("C", "F") and len(shape) <= 64):
        raise Declined("")
    trace.has_device_arrays |= on_device
    access = Access(CUDA if on_device else CPU, dtype := np.dtype(dtype), None, shape, (), device)
    return new_array_type(access, dtype, memory_order(order, len(shape), ()), False)


def _like(a: object, dtype: Any, order: str, shape: object) -> Type:
    source = shaped_type(a, "a new array like a selection")
    if shape is not None or order not in ("K", "C", "F") or not source.size:
        raise Declined("its shape or its order is unusual")
    dtype = dtype_of(array_of(a)) if dtype is None else np.dtype(dtype)
    return new_array_type(source.access, dtype, axes_of_copy(source, order), False)


@defers(np.full, written=writes_nothing, makes=True)
def full(
    trace: Trace,
    shape: object,
    fill_value: Any,
    dtype: object = None,
    order: str = "C",
    *,
    like: object = None,
) -> Handle:
    if not is_number_object(fill_value):
        raise Declined("it fills with an array")
    if dtype is None:
        dtype = np.array(fill_value).dtype
        if type(fill_value) is int and dtype.kind != "i":  # it would pass for any other number
            raise Declined("its value decides its dtype")
    return filled(trace, _of_shape(trace, shape, dtype, order, like), fill_value)


@defers(np.full_like, written=writes_nothing)
def full_like(
    trace: Trace,
    a: object,
    fill_value: object,
    dtype: object = None,
    order: str = "K",
    subok: bool = True,
    shape: object = None,
) -> Handle:
    check_options(dtype=dtype, order=order, subok=subok)
    return filled(trace, _like(a, dtype, order, shape), fill_value)


def _new(
    value: object,
    trace: Trace,
    shape: object,
    dtype: object = None,
    order: str = "C",
    *,
    like: object = None,
) -> Handle:
    result = filled(trace, _of_shape(trace, shape, dtype, order, like), value)
    if result._buffer.blank is Blank.ZEROS and bytes_of(result._buffer.type) > SLACK:
        result._buffer.blank = Blank.UNTOUCHED  # unlike `zeros_like` and `full`, which write
    return result


def _new_like(value: object, trace: Trace, a: object, *args: Any, **kwargs: Any) -> Handle:
    return full_like(trace, a, value, *args, **kwargs)


for _name, _value in (("zeros", 0), ("ones", 1), ("empty", UNSET)):
    _rules = functools.partial(_new, _value), functools.partial(_new_like, _value)
    defers(getattr(np, _name), written=writes_nothing, makes=True)(_rules[0])
    defers(getattr(np, f"{_name}_like"), written=writes_nothing)(_rules[1])
