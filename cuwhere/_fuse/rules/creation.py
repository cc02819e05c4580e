"""New arrays of one value, or of none."""

from __future__ import annotations

import functools
import math
import sys
from types import ModuleType
from typing import Any

import numpy as np

from ..._adapters.operations import defers, writes_nothing
from ..._graph.node import Type, constant
from ..._graph.operations import assigned, axes_of_copy, new_array_type
from ..._plan.access import CPU, CUDA, Access
from ..._plan.shapes import memory_order
from ..ir.draft import Declined, Draft, Ref, dtype_of
from ..ir.log import SLACK, bytes_of
from ..ir.versions import Array, Blank
from .cupy_nodes import check_number_fits
from .gather import array_of, is_number_object, is_traced, shaped_type
from .options import check_options

UNSET = object()  # the value of `empty`


def place_of(like: Any) -> tuple[bool, int]:
    """Return whether a function with this `like` makes device arrays, and where.

    `cupy` stands for its own functions, which use the current device.
    """
    if isinstance(like, Ref) and like.version.type.home is CUDA:
        like = sys.modules["cupy"]
    return (True, like.cuda.runtime.getDevice()) if isinstance(like, ModuleType) else (False, -1)


def filled(log: Draft, kind: Type, value: Any, blank: Blank | None = None) -> Ref:
    """Append a new array of one value. `blank` is how it gets that, if that is known."""
    if not is_traced(kind.dtype):
        raise Declined(f"its result has the dtype {kind.dtype}")
    if not (value is UNSET or is_number_object(value)):
        raise Declined("it fills with an array")
    if value is not UNSET:
        check_number_fits(value, kind)
    item = np.zeros((), kind.dtype) if value is UNSET else np.full((), value, kind.dtype)
    blank = blank or (Blank.UNSET if value is UNSET else _filling(kind, item))
    return log.new(Array(assigned(constant(item, value), kind), kind, blank=blank))


def to_be_covered(log: Draft, kind: Type) -> Ref:
    """Append a new array, of which every item is about to be assigned."""
    return filled(log, kind, UNSET, Blank.COVERED)


def _filling(kind: Type, item: np.ndarray) -> Blank:
    if kind.home is not CUDA and not any(item.tobytes()):
        for order in "CF":
            if kind is new_array_type(kind.access, kind.dtype, axes_of_copy(kind, order), False):
                return Blank.ZEROS
    return Blank.FILLED


def _of_shape(log: Draft, shape: Any, dtype: Any, order: str, like: object) -> Type:
    check_options(dtype=dtype, order=order, like=like)
    extents = shape if type(shape) in (tuple, list) else (shape,)
    if not all(type(n) is not bool and isinstance(n, int | np.integer) and n > 0 for n in extents):
        raise Declined("")
    shape, (on_device, device) = tuple(map(int, extents)), place_of(like)
    if log.mode.is_static:  # an array that is not like an argument is a constant
        is_large = isinstance(like, Ref) or shape in log.mode.shapes
    else:
        is_large = on_device or math.prod(shape) >= log.mode.min_size
    if not (shape and is_large and order in ("C", "F") and len(shape) <= 64):
        raise Declined("")
    access = Access(CUDA if on_device else CPU, dtype := np.dtype(dtype), None, shape, (), device)
    return new_array_type(access, dtype, memory_order(order, len(shape), ()), False)


def type_like(a: object, dtype: Any = None, order: str = "K", shape: object = None) -> Type:
    source = shaped_type(a, "a new array like a selection")
    if shape is not None or order not in ("K", "C", "F") or not source.size:
        raise Declined("its shape or its order is unusual")
    dtype = dtype_of(array_of(a)) if dtype is None else np.dtype(dtype)
    return new_array_type(source.access, dtype, axes_of_copy(source, order), False)


@defers(np.full, written=writes_nothing, makes=True)
def full(
    log: Draft,
    shape: object,
    fill_value: Any,
    dtype: object = None,
    order: str = "C",
    *,
    like: object = None,
) -> Ref:
    if not is_number_object(fill_value):
        raise Declined("it fills with an array")
    if dtype is None:
        dtype = np.array(fill_value).dtype
        if type(fill_value) is int and dtype.kind != "i":  # it would pass for any other number
            raise Declined("its value decides its dtype")
    return filled(log, _of_shape(log, shape, dtype, order, like), fill_value)


@defers(np.full_like, written=writes_nothing)
def full_like(
    log: Draft,
    a: object,
    fill_value: object,
    dtype: object = None,
    order: str = "K",
    subok: bool = True,
    shape: object = None,
) -> Ref:
    check_options(dtype=dtype, order=order, subok=subok)
    return filled(log, type_like(a, dtype, order, shape), fill_value)


def _new(
    value: object,
    log: Draft,
    shape: object,
    dtype: object = None,
    order: str = "C",
    *,
    like: object = None,
) -> Ref:
    kind = _of_shape(log, shape, dtype, order, like)
    # Unlike `zeros_like` and `full`, `zeros` writes no page.
    is_untouched = value == 0 and kind.home is not CUDA and bytes_of(kind) > SLACK
    return filled(log, kind, value, Blank.UNTOUCHED if is_untouched else None)


def _new_like(value: object, log: Draft, a: object, *args: Any, **kwargs: Any) -> Ref:
    return full_like(log, a, value, *args, **kwargs)


for _name, _value in (("zeros", 0), ("ones", 1), ("empty", UNSET)):
    _rules = functools.partial(_new, _value), functools.partial(_new_like, _value)
    defers(getattr(np, _name), written=writes_nothing, makes=True)(_rules[0])
    defers(getattr(np, f"{_name}_like"), written=writes_nothing)(_rules[1])
