"""NumPy's reuse of a large operand that has no name, as in `a.T * 2 + b`, for the result.

The result then has that operand's memory order and byte order. If it was the right operand, the two
also change places, which changes the last bits of a complex product.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._adapters.operations import Function
from ..._graph.formula import SYMBOLS
from ..._graph.node import CACHED, Type
from ..._graph.ufuncs import OPERATORS
from ..._plan.access import CPU, CUDA, Ints, dense_strides
from ..._plan.interrupts import silent
from ..replay.barrier import barrier
from ..replay.parameters import SPECIAL_EXPONENTS
from ..replay.proxy import dtype_of
from ..replay.trace import Trace
from ..replay.values import NUMBERS

SMALLEST = 256 << 10  # bytes that NumPy reuses
_CAUSE = "NumPy's reuse of an operand"


class _Form(NamedTuple):
    """What decides whether the reuse of an operand shows."""

    dtype: np.dtype
    shape: Ints = ()
    strides: Ints = ()


def _references(operand: object) -> int:
    return sys.getrefcount(operand)


ALONE = _references([])  # what a function counts of an argument that nothing else holds


def may_show(trace: Trace, operand: Any) -> bool:
    """Return, quickly, whether reusing this operand could change any result."""
    if type(operand) is trace.proxy_type:
        return operand._form.part is None and _type_may_show(operand._form.type)
    if type(operand) is not np.ndarray or operand.nbytes < SMALLEST:
        return False
    return not (operand.flags.c_contiguous and _is_usual(operand.dtype))


@functools.lru_cache(maxsize=CACHED)
def _type_may_show(kind: Type) -> bool:
    is_in_order = kind.access.strides == dense_strides(kind.shape, kind.dtype.itemsize)
    is_large = kind.home is CPU and kind.size * kind.dtype.itemsize >= SMALLEST
    return is_large and not (is_in_order and _is_usual(kind.dtype))


def _is_usual(dtype: np.dtype) -> bool:
    return dtype.isnative and dtype.kind != "c"


def reused(
    trace: Trace,
    function: Function,
    operands: Sequence[Any],
    alone: Sequence[bool],
    from_calls: Sequence[bool],
) -> int | None:
    """Return the position of the operand that NumPy would reuse, if that would show.

    An operand is `alone` if nothing else holds it. One that a call has returned may be so too, but
    for what the trace holds.
    """
    forms = [_form(trace, value) for value in operands]
    showing = [at for at in _showing(function, *forms) if alone[at] or from_calls[at]]
    if not showing or len({getattr(value, "shape", ()) for value in operands} - {()}) > 1:
        return None
    sides = range(len(operands))
    nameless = tuple([_is_nameless(trace, operands, at, alone[at], from_calls[at]) for at in sides])
    at = _asked(function, nameless, *map(_outline, operands)) if any(nameless) else None
    return at if at in showing else None


def _form(trace: Trace, value: Any) -> _Form | None:
    """Return None for an operand beside which NumPy reuses nothing."""
    if type(value) is np.ndarray:
        return _Form(value.dtype, value.shape, value.strides)
    if type(value) is not trace.proxy_type:
        return _Form(np.result_type(value)) if type(value) in NUMBERS else None
    kind, is_selection = value._form.type, value._form.is_masked
    if kind.home is CUDA or (is_selection and trace.is_recording):
        return None
    if is_selection:
        return _Form(kind.dtype, (kind.size,), (kind.dtype.itemsize,))
    return _Form(dtype_of(value), kind.shape, kind.access.strides)


@functools.lru_cache(maxsize=CACHED)
def _showing(function: Function, *forms: _Form) -> Ints:
    """Return the positions of the operands whose reuse would change the result."""
    if function not in OPERATORS or None in forms:
        return ()
    are_complex = all(form.dtype.kind == "c" for form in forms)
    is_mixed = forms[0].shape == forms[-1].shape and len({*map(_fastest_first, forms)}) > 1
    return tuple(
        at
        for at, form in enumerate(forms)
        if not form.dtype.isnative
        or (at and are_complex and function is operator.mul)
        or (is_mixed and form.strides != dense_strides(form.shape, form.dtype.itemsize))
    )


def _fastest_first(form: _Form) -> Ints:
    long = [axis for axis, extent in enumerate(form.shape) if extent > 1]
    return tuple(sorted(long, key=lambda axis: abs(form.strides[axis])))


def _is_nameless(
    trace: Trace, operands: Sequence[Any], at: int, is_alone: bool, is_from_call: bool
) -> bool:
    """Return whether NumPy would find it large, owning its memory, and held by nothing else."""
    if type(operands[at]) is trace.proxy_type:
        proxy = operands[at]
        if not is_alone or proxy._form.part is not None or proxy._recipe:
            return False
        if proxy._array is None or trace.is_recording:
            return bool(proxy.nbytes >= SMALLEST)
        barrier(trace, _CAUSE)
        is_alone = _references(proxy._array) == ALONE + 1
        return is_alone and _can_be_reused(proxy._array)
    if type(operands[at]) is not np.ndarray or not _can_be_reused(operands[at]):
        return False
    if is_from_call and not is_alone:
        barrier(trace, _CAUSE)
        return _references(operands[at]) == ALONE + 2  # the hook's variable, and `operands`
    return is_alone


def _can_be_reused(array: np.ndarray) -> bool:
    return array.nbytes >= SMALLEST and array.flags.owndata and array.flags.writeable


def _outline(value: Any) -> tuple[Any, Any]:
    """Return its dtype or its Python type, and for a scalar an item that NumPy treats alike."""
    if type(value) in NUMBERS:
        return type(value), value if value in SPECIAL_EXPONENTS else 3
    return value.dtype, None if value.ndim else 3


@functools.lru_cache(maxsize=256)
@silent
def _asked(function: Function, nameless: tuple[bool, ...], *outlines: tuple[Any, Any]) -> Any:
    """Return which operand NumPy reuses in an example. That varies by platform and by version."""
    addresses: list[int | None] = [None] * len(outlines)

    def example(at: int) -> Any:
        kind, item = outlines[at]
        if item is not None:
            return np.full((), item, kind) if isinstance(kind, np.dtype) else kind(item)
        array = np.ones(SMALLEST, kind)
        addresses[at] = array.ctypes.data
        return array

    # Only Python's own syntax shows an operand to NumPy as a temporary.
    *left, right = [f"example({at})" if n else f"named[{at}]" for at, n in enumerate(nameless)]
    text = f"{''.join(left)} {SYMBOLS[OPERATORS[function].__name__]} {right}"
    try:
        named = [None if is_nameless else example(at) for at, is_nameless in enumerate(nameless)]
        result = eval(text, {"named": named, "example": example})
    except (TypeError, ValueError, OverflowError):
        return None
    return addresses.index(result.ctypes.data) if result.ctypes.data in addresses else None


@functools.cache
def sum_reuses() -> bool:
    """Return whether Python's `sum` shows its total so far as a temporary."""
    square = np.ones((SMALLEST // 64, 64), np.uint8)
    return bool(sum([square.T, square.T.copy()]).flags.f_contiguous)  # type: ignore[union-attr]
