"""`where`, `explain` and `pack`."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from . import _cpu
from ._access import ABSENT, Access, Ints, dense_strides
from ._call import NO_DATA, bind, deferral, select, unread
from ._dtypes import is_number
from ._operands import describe
from ._options import settings
from ._plan import broadcast_shape, make_plan
from ._recipe import launcher
from ._routing import HOST_ARRAYS, materialized


class _Missing:
    def __repr__(self) -> str:
        return "<missing>"


_MISSING: Any = _Missing()  # None is a value that `where` can select
_SCALARS = {bool, int, float, complex, *np.sctypeDict.values()}
_numpy_where = np.where.__wrapped__  # type: ignore[attr-defined]  # skips a needless dispatch


@functools.lru_cache(maxsize=512)
def _result_size(*operands: Ints | type) -> float:
    """From each host array's shape and anything else's type; infinite unless that is a scalar."""
    if any(isinstance(kind, type) and kind not in _SCALARS for kind in operands):
        return math.inf
    shapes = (() if isinstance(shape, type) else shape for shape in operands)
    return math.prod(broadcast_shape(dict(zip(("condition", "x", "y"), shapes))))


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
    if type(condition) in HOST_ARRAYS and out is None and dtype is None and order == "K":
        # A small host call costs NumPy less than it costs to plan.
        size = _result_size(
            condition.shape,
            x.shape if type(x) in HOST_ARRAYS else type(x),  # type: ignore[arg-type]
            y.shape if type(y) in HOST_ARRAYS else type(y),  # type: ignore[arg-type]
        )
        if size < settings.min_size:
            return _numpy_where(condition, x, y)
    if y is not _MISSING:
        return select((condition, x, y), out, dtype, order)
    if x is not _MISSING:
        raise ValueError("either both or neither of x and y should be given")
    if out is not None or dtype is not None or order != "K":
        raise TypeError("out, dtype and order need x and y")
    data, signature = describe(materialized(condition))
    if signature[0] != "cuda":
        return np.where(data)
    with data.device:
        return data.nonzero()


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
    condition: Any, x: Any, y: Any, /, *, out: Any = None, dtype: Any = None, order: str = "K"
) -> Explanation:
    """What `where` would do with these arguments, without doing it."""
    operands = condition, x, y
    recipe, _, _, dtype = bind(unread(*operands), out, dtype, order)
    backend, reason = deferral(recipe, settings.min_size)
    if reason is None:
        return Explanation(backend, recipe.plan.kernel, recipe.shape, recipe.dtype)
    if backend == "dask":
        graph = select(operands, out, dtype, order)
        return Explanation(backend, None, graph.shape, graph.dtype, reason)
    return Explanation(backend, None, recipe.shape, recipe.dtype, reason)


def pack(mask: Any, /) -> Any:
    """Pack the truth of `mask` along its last axis into uint8, least significant bit first."""
    mask = materialized(mask)
    data, signature = describe(mask)
    if signature[0] == "dask":
        raise TypeError("pack takes a host or device array, not a Dask array")
    if signature[0] != "cuda":
        data = np.asarray(mask)
        data = data if is_number(data.dtype) else data.astype(bool)
        signature = "cpu", data.dtype, data.shape, data.strides
    if not data.ndim:
        raise ValueError("mask must have at least one axis")
    if signature[0] == "cpu" and (data.size < settings.min_size or _cpu.jit_disabled()):
        return np.ascontiguousarray(np.packbits(data != 0, axis=-1, bitorder="little"))
    return _packer(signature)([data, NO_DATA, NO_DATA, NO_DATA], None, None)


@functools.lru_cache(maxsize=64)
def _packer(signature: Any) -> Any:
    mask = Access(*signature)
    shape = (*mask.shape[:-1], (mask.shape[-1] + 7) // 8)
    bit_strides = (*dense_strides(shape, 8)[:-1], 1)
    out = Access(mask.home, ABSENT.dtype, mask.shape, bit_strides, mask.device, bitorder="little")
    read_as = [np.dtype(bool), *[ABSENT.dtype] * 3]
    plan = make_plan("nonzero", [mask, *[ABSENT] * 3], read_as, out, tuple(range(len(shape))))
    return launcher(plan, shape, dense_strides(shape, 1))
