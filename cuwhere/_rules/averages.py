"""`mean`, `var`, `std` and their `nan` twins on the host, in their usual forms.

They take NumPy's steps, and so give its bytes. Following its code, as other forms do, takes a
hundred hooks, and stores each full-size value that it keeps in a variable.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from .._adapters.errstate import ignores_errors
from .._adapters.operations import Operation, writes_nothing
from .._graph.node import Node, constant
from .._graph.operations import assigned_where, cast
from .._graph.ufuncs import applied
from .._plan.access import Ints
from .._trace.barrier import real
from .._trace.prices import write_price
from .._trace.settle import settle
from .._trace.state import Handle, Trace
from .attempt import attempt
from .calls import (
    Args,
    Function,
    Keywords,
    Prepared,
    giving,
    is_large,
    shows_warnings_as_usual,
)
from .elementwise import elementwise
from .gather import gather
from .reductions import INTP, pending
from .ufuncs import ufunc_operation

NAMES = ("mean", "var", "std", "nanmean", "nanvar", "nanstd")
_FLOATS, _DOUBLE = (np.dtype(np.float32), np.dtype(np.float64)), np.dtype(np.float64)


class Form(NamedTuple):
    skips_nan: bool
    axes: Ints
    keepdims: bool
    ddof: int
    dtype: np.dtype  # of the sums
    items: int  # in each slice


def average(trace: Trace, name: str, args: Args, kwargs: Keywords) -> Prepared | None:
    """The first argument is an `ndarray` or its stand-in. None leaves the call to NumPy's code."""
    is_quiet = ignores_errors() and shows_warnings_as_usual()
    form = _form(name, args, kwargs) if is_quiet and not trace.is_recording else None
    if form is None or not is_large(trace, array := args[0]):
        return None
    is_mean = name.endswith("mean")
    sums = _total_and_count(trace, array, form, form.keepdims or not is_mean)
    if sums is None:
        return None
    total, count = sums
    has_too_few = form.skips_nan and count.min() <= form.ddof
    result = _divided(trace, total, count)
    if not is_mean:
        given = array, result, form.skips_nan, form.axes, form.keepdims
        squares = real(attempt(trace, _SQUARES, _declined, given)())
        if squares is None:
            return None
        freedom = count - form.ddof if form.ddof else count
        if has_too_few:
            freedom = np.where(freedom > 0, freedom, np.nan)
        if form.skips_nan and not form.keepdims:
            freedom = freedom.squeeze(form.axes)
        result = _divided(trace, squares, freedom)
    if name.endswith("std"):
        result = attempt(trace, ufunc_operation(np.sqrt), np.sqrt, [result])()
    return _after_warning(getattr(np, name), result) if has_too_few else giving(result)


def _form(name: str, args: Args, kwargs: Keywords) -> Form | None:
    """None unless it is sure that NumPy would not raise."""
    array, given = args[0], dict(zip(["axis"], args[1:]), **kwargs)
    if len(given) < len(args) - 1 + len(kwargs):
        return None
    given = {key: v for key, v in given.items() if v is not None or key not in ("dtype", "out")}
    axis, keepdims = given.pop("axis", None), given.pop("keepdims", False)
    ddof = 0 if name.endswith("mean") else given.pop("ddof", 0)
    skips_nan, dtype = name.startswith("nan"), array.dtype
    if dtype.kind in "biu" and not skips_nan:
        dtype = _DOUBLE
    if given or type(keepdims) is not bool or type(ddof) is not int or dtype not in _FLOATS:
        return None
    shape = array.shape
    named = range(len(shape)) if axis is None else axis if type(axis) is tuple else [axis]
    axes = {at % len(shape) for at in named if type(at) is int and -len(shape) <= at < len(shape)}
    items = math.prod([shape[at] for at in axes])
    if not (axes and len(axes) == len(named) and all(shape) and 0 <= ddof < items):
        return None
    return Form(skips_nan, tuple(axes), keepdims, ddof, dtype, items)


def _total_and_count(trace: Trace, array: Any, form: Form, keepdims: bool) -> Any:
    if form.skips_nan:
        return real(attempt(trace, _NAN_SUMS, _declined, (array, form.axes, keepdims))())
    total = attempt(trace, _TOTAL, np.add.reduce, (array, form.axes, form.dtype, None, keepdims))()
    return real(total), np.intp(form.items)


def _divided(trace: Trace, total: Any, count: Any) -> Any:
    return attempt(trace, _QUOTIENT, _quotient_of_arrays, (total, count))()


def _quotient_of_arrays(total: Any, count: Any) -> Any:
    return (total / count).astype(total.dtype)


def _declined(*_: object) -> None:
    """In place of a rule that declines. NumPy's code then starts from the beginning."""


def _after_warning(function: Function, result: Any) -> Prepared:
    """It is NumPy's own, for an array of one NaN. All in C, so that it names the caller's line."""
    warning = map(operator.call, [functools.partial(function, np.full(1, np.nan))])
    return map(operator.itemgetter(1), zip(warning, [result])).__next__


# Each rule is one remembered step, its pass included.


def _computed(trace: Trace, *reductions: Handle) -> Any:
    settle(trace, "an average", [reduction._buffer for reduction in reductions])
    return reductions if len(reductions) > 1 else reductions[0]


def _counted(trace: Trace, node: Node) -> Node:
    trace.count(write_price(node))
    return node


def _copy_and_gaps(trace: Trace, node: Node) -> tuple[Node, Node]:
    copy = _counted(trace, cast(node, node.type.dtype, "K"))
    return copy, _counted(trace, applied(np.isnan, [copy]))


def _zeroed(trace: Trace, node: Node, gaps: Node, like: Node) -> Node:
    zero = constant(np.zeros((), like.type.dtype), None)
    return _counted(trace, assigned_where(gaps, zero, node, like.type))


def _total(trace: Trace, a: Handle, axes: Ints, dtype: np.dtype, _: None, keepdims: bool) -> Any:
    (node,) = gather(trace, [a])
    return _computed(trace, pending(trace, np.add, node, axes, keepdims, dtype))


def _nan_sums(trace: Trace, a: Handle, axes: Ints, keepdims: bool) -> Any:
    copy, gaps = _copy_and_gaps(trace, *gather(trace, [a]))
    total = pending(trace, np.add, _zeroed(trace, copy, gaps, copy), axes, keepdims)
    count = pending(trace, np.add, applied(np.invert, [gaps]), axes, keepdims, INTP)
    return _computed(trace, total, count)


def _squares(
    trace: Trace, a: Handle, mean: Any, skips_nan: bool, axes: Ints, keepdims: bool
) -> Any:
    if mean._buffer.is_pending:  # or each slice's would be computed for every item of it
        settle(trace, "an average", [mean._buffer])
    node, center = gather(trace, [a, mean])
    if skips_nan:
        copy, gaps = _copy_and_gaps(trace, node)
        deviation = _zeroed(trace, applied(np.subtract, [copy, center]), gaps, copy)
    else:
        deviation = applied(np.subtract, [node, center])
    squares = _counted(trace, applied(np.square, [_counted(trace, deviation)]))
    return _computed(trace, pending(trace, np.add, squares, axes, keepdims))


def _quotient(trace: Trace, total: Handle, count: object) -> Handle:
    def build(dividend: Node, divisor: Node) -> Node:
        return cast(applied(np.divide, [dividend, divisor]), dividend.type.dtype)

    return elementwise(trace, build, total, count)


_TOTAL, _NAN_SUMS, _SQUARES, _QUOTIENT = (
    Operation("an average", rule, writes_nothing)
    for rule in (_total, _nan_sums, _squares, _quotient)
)
