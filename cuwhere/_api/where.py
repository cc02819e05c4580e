"""`where` and `explain`."""

from __future__ import annotations

from typing import Any, NamedTuple, overload

import numpy as np

from .._adapters.routing import routes
from .._adapters.wrap import HOST_ARRAYS, rewrapped
from .._plan.dtypes import numpy_where
from .._plan.placement import Backend
from .._plan.structure import Request
from .._plan.tape import Sink, Statement
from .._run import bind
from .._settings import settings
from . import small
from .execute import execute, plan, run
from .indices import nonzero
from .lazy import Lazy
from .operands import SIGNATURES
from .small import SCALARS
from .types import Array, DeviceArray, DTypeLike, HostOperand, Order


class _Missing:
    def __repr__(self) -> str:
        return "<missing>"


_MISSING: Any = _Missing()  # None is a value that `where` can select
_PLAIN_WHERE = Statement((), Sink.WHERE, (~0, ~1, ~2))
_ORDERS = {order: Request(order=order) for order in "KCF"}


@overload
def where(condition: HostOperand, /) -> tuple[np.ndarray[tuple[int], np.dtype[np.intp]], ...]: ...
@overload
def where(condition: DeviceArray, /) -> tuple[Any, ...]: ...
@overload
def where(
    condition: Any, x: Any, y: Any, /, *, out: Array, dtype: DTypeLike = None, order: Order = "K"
) -> Array: ...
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
    dtype: Any = None,
    order: str = "K",
) -> Any:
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

    if kind in SIGNATURES and x_kind in SIGNATURES and y_kind in SIGNATURES:
        if out is None and dtype is None and type(order) is str and order in _ORDERS:
            fields = SIGNATURES[kind](condition), SIGNATURES[x_kind](x), SIGNATURES[y_kind](y)
            return bind(_PLAIN_WHERE, fields, None, _ORDERS[order]).run([condition, x, y])
    elif isinstance(condition, Lazy) and (mask := condition._if_small()) is not None:
        return where(mask, x, y, out=out, dtype=dtype, order=order)  # type: ignore[call-overload]
    elif arrays := small.computed((condition, x, y)):
        return where(*arrays, out=out, dtype=dtype, order=order)  # type: ignore[call-overload]
    return execute(Sink.WHERE, (condition, x, y), out, dtype, order)


@routes(np.where)
def _np_where(*operands: Any) -> Any:
    return rewrapped(where(*operands), operands)


class Explanation(NamedTuple):
    backend: str
    kernel: str | None
    shape: tuple[int, ...] | None
    dtype: np.dtype | None
    reason: str | None = None

    def __repr__(self) -> str:
        result = "" if self.shape is None else f" -> {self.dtype} {self.shape}"
        how = f"deferred because {self.reason}" if self.reason else f"kernel {self.kernel!r}"
        return f"<{self.backend}: {how}{result}>"


def explain(
    condition: object,
    x: object,
    y: object,
    /,
    *,
    out: object = None,
    dtype: DTypeLike = None,
    order: Order = "K",
) -> Explanation:
    """What `where` would do with these arguments once the kernels are loaded, without doing it."""
    call, data, target = plan(Sink.WHERE, (condition, x, y), out, dtype, order)
    structure = call.structure
    if structure.backend is Backend.DASK:
        graph = run(call, data, target)
        return Explanation("dask", None, graph.shape, graph.dtype, structure.reason)
    if structure.is_opaque:
        return Explanation("numpy", None, None, None, structure.reason)
    backend, reason = call.deferral(settings.min_size)
    kernel = None if reason else call.plan().kernel.value
    return Explanation(backend.value, kernel, call.shape, structure.dtype, reason)
