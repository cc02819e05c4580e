"""From the arguments of one call to its recipe and its result."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _cpu, _defer
from ._access import ABSENT, Ints
from ._compare import Comparison
from ._operands import Signature, describe
from ._options import settings
from ._recipe import Recipe, recipe_for
from ._routing import HOST_ARRAYS, Lazy

NO_DATA = np.zeros((), ABSENT.dtype)
NO_SIGNATURE = ABSENT[:2]
_AS_BOOL = (np.dtype(bool),)


def describe_condition(condition: Any) -> tuple[str, Any, list[Any], tuple[Signature, ...]]:
    """The test, the dtypes that it reads, and its two operands' data and signatures."""
    if type(condition) is not Comparison:
        data, signature = describe(condition)
        return "nonzero", _AS_BOOL, [data, NO_DATA], (signature, NO_SIGNATURE)
    test, operands, dtypes = condition._lowered
    (a, a_signature), (b, b_signature), *_ = *map(describe, operands), (NO_DATA, NO_SIGNATURE)
    return test, dtypes, [a, b], (a_signature, b_signature)


def describe_out(out: Any, dtype: np.dtype | None) -> tuple[Any, Signature]:
    if type(out) in HOST_ARRAYS:
        target, signature = out, ("cpu", out.dtype, out.shape, out.strides)
        writeable = out.flags.writeable
    else:
        target, signature = describe(out)
        if signature[0] != "cuda" or isinstance(out, Lazy):
            raise TypeError(f"out must be a plain NumPy or device array, not {type(out).__name__}")
        writeable = target is out or not out.__cuda_array_interface__["data"][1]
    if not writeable:
        raise ValueError(f"out is read-only (shape {target.shape}, dtype {target.dtype})")
    if dtype is not None and dtype != target.dtype:
        raise TypeError(f"dtype is {dtype}, but out has dtype {target.dtype}")
    return target, signature


def bind(
    operands: tuple[Any, Any, Any],
    out: Any,
    dtype: Any,
    order: str,
    box: Ints | None = None,
    kernel: str | None = None,
) -> tuple[Recipe, list[Any], Any, np.dtype | None]:
    """The recipe, the inputs' data, the array behind `out` and the dtype asked for."""
    if order not in ("K", "C", "F"):
        raise ValueError(f"order must be 'K', 'C' or 'F', not {order!r}")
    condition, x, y = operands
    test, test_dtypes, data, signatures = describe_condition(condition)
    x, x_signature = describe(x.materialize() if type(x) is Comparison else x)
    y, y_signature = describe(y.materialize() if type(y) is Comparison else y)
    data += x, y
    signatures += x_signature, y_signature
    dtype = None if dtype is None else np.dtype(dtype)
    out_signature = None
    if out is not None:
        out, out_signature = describe_out(out, dtype)
        dtype = out.dtype
    arguments = test, test_dtypes, signatures, out_signature, dtype, order, box, kernel
    if dtype is not None and dtype.metadata:  # which the cache cannot see
        return Recipe(*arguments), data, out, dtype
    return recipe_for(x_signature[1], y_signature[1], dtype, *arguments), data, out, dtype


def unread(condition: Any, *branches: Any) -> tuple[Any, Any, Any]:
    """Operands to `bind` for a recipe alone, without computing a comparison that is a branch."""
    x, y = (b._unfilled() if type(b) is Comparison else b for b in branches)
    return condition, x, y


def deferral(recipe: Recipe, min_size: int) -> tuple[str, str | None]:
    """The back end that serves a recipe now, and the reason if that is another library."""
    if recipe.backend == "cpu":
        if recipe.size < min_size:
            return "numpy", f"{recipe.size} elements are under min_size={min_size}"
        if _cpu.jit_disabled():
            return "numpy", "NUMBA_DISABLE_JIT is set"
    return recipe.backend, recipe.reason


def select(
    operands: tuple[Any, Any, Any], out: Any, dtype: Any, order: str, threads: int | None = None
) -> Any:
    recipe, data, target, dtype = bind(operands, out, dtype, order)
    backend, reason = deferral(recipe, settings.min_size)
    if reason is None:
        if out is None:
            return recipe.run(data, None, threads)
        if recipe.clobbers(data, target):
            overwrite(target, select(operands, None, dtype, order, threads))
        else:
            recipe.run(data, target, threads)
        return out
    if backend == "dask":
        from ._dask import lazy_where

        return lazy_where(select, operands, out, dtype, order)
    return (_defer.to_numpy if backend == "numpy" else _defer.to_cupy)(operands, out, dtype, order)


def overwrite(out: Any, result: Any) -> None:
    """Finish a call whose `out` overlaps an input, and so was computed aside."""
    select((True, result, result), out, None, "K")
