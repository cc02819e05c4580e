"""The few calls through which the libraries' modules reach the trace."""

from __future__ import annotations

import functools
import importlib.util
import operator
import sys
import weakref
from typing import Any

import numpy as np

from ..._adapters.errstate import ignores_errors
from ..._adapters.operations import Args, Function
from ..._plan.special import is_special, reports_errors
from ..capture.readings import reading_of
from ..ir.draft import Declined
from ..replay.barrier import real_item
from ..replay.calls import computed, shows_warnings_as_usual
from ..replay.proxy import Proxy
from ..replay.trace import Trace

COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
SCALARS = {bool, int, float} | {np.dtype(code).type for code in "?bhilqBHILQfd"}
VIEWS_KEPT = 256
_views: dict[object, weakref.ref[np.ndarray]] = {}  # a callback would count as a finalizer


def is_quiet() -> bool:
    """Return whether arithmetic runs no handler of the program's, for an error or a warning."""
    return ignores_errors() and shows_warnings_as_usual()


@functools.cache
def is_installed(module: str) -> bool:
    return module in sys.modules or importlib.util.find_spec(module) is not None


def is_real_number(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.char in "?bhilqBHILQfd" and dtype.isnative


def formula(function: Any) -> Function:
    """Decorate plain NumPy that is to be inlined, as a helper of the fused function would be."""

    @functools.wraps(function)
    def inlined(*args: Any) -> Any:
        return reading_of(function).copy_of(function)(*args)

    return inlined


@formula
def applied(function: Function, *operands: Any) -> Any:
    return function(*operands)


@formula
def chosen(condition: Any, x: Any, y: Any) -> Any:
    return np.where(condition, x, y)


@formula
def cast(values: Any, dtype: np.dtype) -> Any:
    return values.astype(dtype)


def can_inline_formulas() -> bool:
    """Return whether they have source, which a frozen program may lack."""
    return reading_of(applied.__wrapped__).code is not None  # type: ignore[attr-defined]


def is_plain_ufunc(function: Any, args: Args) -> bool:
    """Return whether it is NumPy's or SciPy's, and only makes one new array of these arguments."""
    if type(function) is not np.ufunc or function.nout > 1 or function.signature:
        return False
    is_numpys = vars(np).get(function.__name__) is function
    return len(args) == function.nin and (
        is_numpys or (is_special(function) and not reports_errors())
    )


def is_bare(value: Any) -> bool:
    """Return whether it is an array of NumPy's or a proxy, in no wrapper."""
    return type(value) is np.ndarray or isinstance(value, Proxy)


def is_pending(value: Any) -> bool:
    """Return whether it is a proxy that has no memory yet."""
    return isinstance(value, Proxy) and value._array is None


def real_now(trace: Trace, cause: object, *values: Any) -> list[Any]:
    """Return the values as real arrays and scalars, which one pass computes if it can."""
    computed(trace, cause, [v for v in values if isinstance(v, Proxy | np.ndarray)])
    return [*map(real_item, values)]


def has_any(trace: Trace, cause: object, mask: Any) -> bool:
    """Return whether an item is true. NumPy stops at the first, if they are in memory."""
    (found,) = real_now(trace, cause, applied(np.any, mask) if is_pending(mask) else mask)
    return bool(found.any())


def finish_writes(trace: Trace, cause: object) -> None:
    """Make the pending writes, before a library reads arrays that are not known."""
    if trace.writers:
        computed(trace, cause, [trace.registers[number] for number in trace.writers])


def usual_view(view: np.ndarray) -> np.ndarray:
    """Return one object for all views of the same items, so that a pass reads them once."""
    key = view.__array_interface__["data"], view.shape, view.strides, view.dtype.char
    if (known := _views.get(key)) and (earlier := known()) is not None:
        return earlier
    if len(_views) >= VIEWS_KEPT:
        _views.clear()
    _views[key] = weakref.ref(view)
    return view


def on_example(function: Function, args: Args, kwargs: Any) -> Any:
    """Return the library's own result for tiny operands. It words its errors on the real ones."""
    try:
        return function(*args, **kwargs)
    except (TypeError, ValueError, ArithmeticError, NotImplementedError, LookupError):
        raise Declined("") from None
