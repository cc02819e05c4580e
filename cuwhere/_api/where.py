"""`where`."""

from __future__ import annotations

from typing import Any, overload

import numpy as np

from .._adapters.operands import SIGNATURES, describe_out
from .._adapters.operations import routes
from .._adapters.routing import plain
from .._adapters.wrap import HOST_ARRAYS, Wrapped, rewrapped
from .._graph.annotations import DeviceArray, DTypeLike, HostOperand, Order, Out
from .._graph.comparison import Comparison
from .._graph.expression import Expression
from .._plan.dtypes import is_flexible, numpy_where, spelling
from .._plan.signature import device_fields
from .._settings import settings
from . import small
from .choosing import choosing
from .indices import nonzero
from .plain import plain_where
from .small import SCALARS


class _Missing:
    def __repr__(self) -> str:
        return "<missing>"


_MISSING = _Missing()  # None is a value that `where` can select
_ORDERS = ("K", "C", "F")


@overload
def where(condition: HostOperand, /) -> tuple[np.ndarray[tuple[int], np.dtype[np.intp]], ...]: ...
@overload
def where(condition: DeviceArray, /) -> tuple[Any, ...]: ...
@overload
def where(
    condition: object,
    x: object,
    y: object,
    /,
    *,
    out: Out,
    dtype: DTypeLike = None,
    order: Order = "K",
) -> Out: ...
@overload
def where(
    condition: HostOperand,
    x: HostOperand,
    y: HostOperand,
    /,
    *,
    out: None = None,
    dtype: DTypeLike = None,
    order: Order = "K",
) -> np.ndarray: ...
@overload
def where(
    condition: object,
    x: object,
    y: object,
    /,
    *,
    out: None = None,
    dtype: DTypeLike = None,
    order: Order = "K",
) -> Any: ...
def where(
    condition: Any,
    x: Any = _MISSING,
    y: Any = _MISSING,
    /,
    *,
    out: Any = None,
    dtype: DTypeLike = None,
    order: Order = "K",
) -> object:
    """Elements of `x` where `condition` is true and of `y` elsewhere, exactly as `np.where`.

    out: the array to fill and return. It may be one of the operands.
    dtype: the result's dtype; each branch is cast to it under the rule "same_kind".
    order: the memory order of a new result: "K" (follow the operands), "C" or "F".

    With `condition` alone, returns the indices of its non-zero elements.
    """
    if y is _MISSING:
        if x is not _MISSING:
            raise ValueError("either both or neither of x and y should be given")
        if out is not None or dtype is not None or order != "K":
            raise TypeError("out, dtype and order need x and y")
        return nonzero(condition)

    kind, x_kind, y_kind = type(condition), type(x), type(y)
    if kind in HOST_ARRAYS and order == "K":
        shape = condition.shape
        if (x_kind in SCALARS or (x_kind is kind and x.shape == shape)) and (
            y_kind in SCALARS or (y_kind is kind and y.shape == shape)
        ):
            size = condition.size
        else:
            size = small.broadcast_size(condition, x, y)
        if size is None:
            pass
        elif out is None and dtype is None:
            if (
                size < settings.min_size
                or (size < 2 * settings.min_size and small.is_new(shape))
                or (settings.allowance and settings.leaves_to_numpy(size))
            ):
                return numpy_where(condition, x, y)
        elif size < settings.min_size:
            result = small.where_as(condition, x, y, out, dtype)
            if result is not None:
                return result

    are_plain = kind in SIGNATURES and x_kind in SIGNATURES and y_kind in SIGNATURES
    if are_plain and order in _ORDERS:
        fields_of = SIGNATURES[kind]
        is_on_device = fields_of is device_fields and out is None and dtype is None
        if is_on_device and small.is_new(condition.shape):
            result = small.on_device(condition, x, y, order)
            if result is not None:
                return result
        a, b, c = fields_of(condition), SIGNATURES[x_kind](x), SIGNATURES[y_kind](y)
        if out is None and dtype is None:
            return plain_where(order, None, None, a, b, c).run([condition, x, y])
        dtype = None if dtype is None else np.dtype(dtype)
        if out is not None:
            target, d = describe_out(out, dtype)
            plain_where(order, d.dtype, d.spelling, a, b, c, d).run([condition, x, y, target])
            return out
        if dtype is not None and not is_flexible(dtype):
            return plain_where(order, dtype, spelling(dtype), a, b, c).run([condition, x, y])
    elif kind is Comparison and (mask := condition._if_under(settings.min_size)) is not None:
        return where(mask, x, y, out=out, dtype=dtype, order=order)
    elif Expression in (kind, x_kind, y_kind) and (arrays := small.computed((condition, x, y))):
        mask, x, y = arrays
        return where(mask, x, y, out=out, dtype=dtype, order=order)
    result = choosing((condition, x, y), False, out, dtype, order).result()
    return result if out is None else out


@routes(np.where)
def _np_where(*operands: Any) -> object:
    unwrapped = [plain(o) if type(o) is Wrapped else o for o in operands]
    return rewrapped(where(*unwrapped), operands)
