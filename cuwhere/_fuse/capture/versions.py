"""Plain NumPy, to be inlined in place of a library's function whose own code cannot be fused.

CuPy's statistics and `isclose` are compiled, and NumPy's would wait for a device. `np.piecewise`
counts each selection by extracting it, and `np.pad` asks for the flags of an array that may not
exist yet.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._adapters.methods import BEHIND_METHODS
from ..._adapters.operations import Args, Function, Keywords
from ..._plan.dtypes import is_short_float
from ..replay.proxy import Proxy
from ..replay.values import is_array
from ..rules.cupy_functions import multiply_add


def mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    is_short = a.dtype.kind not in "biu" and a.dtype.itemsize == 2
    dtype = float if a.dtype.kind in "biu" else np.float32 if is_short else None
    total = np.sum(a, axis, dtype, keepdims=keepdims)
    average = total / (a.size // total.size)
    return average.astype(a.dtype) if is_short else average


def var(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    total = np.sum(np.square(a - mean(a, axis, keepdims=True)), axis, keepdims=keepdims)
    freedom = a.size // total.size - ddof
    return total / (freedom if freedom > 0 else np.nan)


def std(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return np.sqrt(var(a, axis, ddof=ddof, keepdims=keepdims))


def nansum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.where(np.isnan(a), 0, a), axis, keepdims=keepdims)


def _present(a: Any, axis: Any, keepdims: bool) -> Any:
    return np.sum(~np.isnan(a), axis, keepdims=keepdims)


def nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total, count = nansum(a, axis, keepdims=keepdims), _present(a, axis, keepdims)
    return (total / count).astype(a.dtype)


def nanvar(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    squares = np.square(a - nanmean(a, axis, keepdims=True))
    total = np.sum(np.where(np.isnan(a), 0, squares), axis, keepdims=keepdims)
    count = _present(a, axis, keepdims)
    return np.where(count > ddof, total / (count - ddof), np.nan).astype(a.dtype)


def nanstd(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return np.sqrt(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


def nanmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    most = np.max(np.where(np.isnan(a), -np.inf, a), axis, keepdims=keepdims)
    return _unless_absent(most, np.all(np.isnan(a), axis, keepdims=keepdims))


def nanmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    least = np.min(np.where(np.isnan(a), np.inf, a), axis, keepdims=keepdims)
    return _unless_absent(least, np.all(np.isnan(a), axis, keepdims=keepdims))


def _unless_absent(extreme: Any, is_absent: Any) -> Any:
    if not is_absent.any():  # CuPy waits for this too
        return extreme
    warnings.warn("All-NaN slice encountered", RuntimeWarning, stacklevel=3)
    return np.where(is_absent, np.nan, extreme)


def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


def isclose(a: Any, b: Any, *, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    if type(b) in (int, float):  # CuPy makes an array of it
        b = np.full_like(a, b, float)
    dtype = np.result_type(a, b)
    tolerance = multiply_add(abs(b.astype(dtype)), rtol, atol)
    is_close = (abs(a - b) <= tolerance) & np.isfinite(a) & np.isfinite(b) | (a == b)
    return is_close | (np.isnan(a) & np.isnan(b)) if equal_nan else is_close


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Any:
    conditions = [condition.astype(bool) for condition in condlist]
    if len(funclist) > len(conditions):
        is_taken = conditions[0]
        for condition in conditions[1:]:
            is_taken = is_taken | condition
        conditions.append(~is_taken)
    y = np.zeros_like(x)
    is_used = [callable(piece) and mask.any() for mask, piece in zip(conditions, funclist)]
    for mask, piece, has_items in zip(conditions, funclist, is_used):
        if not callable(piece):
            y[mask] = piece
        elif has_items:
            y[mask] = piece(x[mask], *args, **kwargs)
    return y


def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    item = np.empty(1, array.dtype)
    item[:] = np.asarray(constant_values)[()]
    widths = np.broadcast_to(pad_width, (array.ndim, 2)).tolist()
    shape, inner, step, is_fortran = [], [], array.itemsize, True
    for extent, stride, (before, after) in zip(array.shape, array.strides, widths):
        shape.append(before + extent + after)
        inner.append(slice(before, before + extent))
        is_fortran, step = is_fortran and (extent == 1 or stride == step), step * extent
    is_fortran = is_fortran and array.size > max(array.shape)  # or it is in C order too
    padded = np.full(tuple(shape), item[0], array.dtype, "F" if is_fortran else "C", like=array)
    padded[tuple(inner)] = array
    return padded


def _is_constant_pad(args: Args, kwargs: Keywords) -> bool:
    mode = args[2] if len(args) == 3 else kwargs.get("mode", "constant")
    if len(args) not in (2, 3) or not kwargs.keys() <= {"mode", "constant_values"}:
        return False
    array, widths, value = *args[:2], kwargs.get("constant_values", 0)
    is_each = type(widths) in (tuple, list) and len(widths) == array.ndim
    is_plain = _is_width(widths) or _is_pair(widths) or (is_each and all(map(_is_pair, widths)))
    is_filled = type(mode) is str and mode == "constant" and type(value) in (int, float, bool)
    return is_plain and is_filled and array.ndim and array.size and array.dtype.kind in "biufc"


def _fits(number: float, dtype: np.dtype) -> bool:
    return dtype.kind not in "iu" or np.iinfo(dtype).min <= number <= np.iinfo(dtype).max


def _are_floats_and_tolerances(args: Args, kwargs: Keywords) -> bool:
    if len(args) != 2 or not kwargs.keys() <= {"rtol", "atol", "equal_nan"}:
        return False
    is_second = type(args[1]) in (int, float) or isinstance(args[1], Proxy) or is_array(args[1])
    if not (is_second and {*map(type, kwargs.values())} <= {float, int, bool}):
        return False
    return all(type(value) in (int, float) or value.dtype.char in "fd" for value in args)


def _is_width(value: object) -> bool:
    return type(value) is int and 0 <= value < 1 << 31


def _is_pair(value: Any) -> bool:
    return type(value) in (tuple, list) and len(value) == 2 and all(map(_is_width, value))


_OF_REALS: list[Function] = [mean, var, std]
_OF_FLOATS: list[Function] = [nansum, nanmean, nanvar, nanstd, nanmax, nanmin, ptp]
_STATISTICS = {function.__name__: function for function in _OF_REALS + _OF_FLOATS}


def on_device(name: str, args: Args, kwargs: Keywords) -> Callable[..., Any] | None:
    """Return our version of a function, whose first argument is a device array or its proxy."""
    if name == "pad":
        is_served = _is_constant_pad(args, kwargs)
        return pad if is_served and _fits(kwargs.get("constant_values", 0), args[0].dtype) else None
    if name == "isclose":
        return isclose if _are_floats_and_tolerances(args, kwargs) else None
    function = _STATISTICS.get(name)
    if function is None or len(args) > 2 or not args[0].size:
        return None
    dtype, keywords = args[0].dtype, {"axis", *(function.__kwdefaults__ or ())}
    is_served = dtype.char in "fd" or (dtype.kind in "biu" and function in _OF_REALS)
    is_served |= function is mean and is_short_float(dtype)
    return function if is_served and kwargs.keys() <= keywords else None


def on_host(name: str, args: Args, kwargs: Keywords, is_large: Callable[[Any], bool]) -> Any:
    """Return our version of a function, whose first argument is a large host array or its proxy."""
    if name == "pad":
        return pad if _is_constant_pad(args, kwargs) else None
    return piecewise if name == "piecewise" and is_piecewise_of_arrays(args, is_large) else None


def behind_method(name: str, is_cupys: bool, args: Args, kwargs: Keywords) -> Any:
    return on_device(name, args, kwargs) if is_cupys else BEHIND_METHODS.get(name)


def is_piecewise_of_arrays(args: Args, is_large: Callable[[Any], bool]) -> bool:
    if len(args) < 3 or not {type(args[1]), type(args[2])} <= {list, tuple}:
        return False
    x, conditions, pieces = args[:3]
    is_each = len(conditions) > 0 and len(pieces) - len(conditions) in (0, 1)
    return is_each and all(is_large(a) and a.ndim and a.shape == x.shape for a in (x, *conditions))
