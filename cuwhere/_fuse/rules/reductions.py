"""Sums, extremes and counts. Each is deferred, and shares the pass that makes its operand.

NumPy builds its other statistics from these, in Python. `averages` has rules for the commonest.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..._adapters.operations import Function, defers, writes_nothing, writes_out
from ..._graph.node import Node, in_order
from ..._graph.operations import assigned, cast, new_array_type
from ..._graph.reductions import ABSENT, FUNCTIONS, reduction
from ..._plan.access import CUDA
from ..._plan.costs import LONG_SELECTION
from ..._plan.dtypes import BOOL, COUNT_TYPE, is_number
from ..._plan.folds import neutral
from ..._plan.shapes import memory_order
from ..ir.draft import Declined, Draft, Ref, dtype_of, type_behind
from ..ir.versions import Reduction
from .buffers import has_memory, mask_of, ndim_of, shape_of
from .conversions import is_contiguous
from .elementwise import elementwise
from .gather import array_of, gather, is_number_object
from .options import check_options
from .selections import USE, charge_selections, is_selection

INTP = np.dtype(np.intp)


def reduce(
    function: np.ufunc,
    log: Draft,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: None = None,
    keepdims: Any = False,
    initial: Any = ABSENT,
    where: Any = True,
) -> Any:
    check_options(dtype=dtype, keepdims=keepdims)
    if type(axis) is bool:
        raise Declined("")
    if out is not None or not (where is True or isinstance(where, Ref)):
        raise Declined("it has out, or a mask that is no array")
    if not (initial is ABSENT or is_number_object(initial)):
        raise Declined("its initial value is no number")
    if isinstance(array, Ref) and type_behind(array).home is CUDA:
        _check_as_cupy(array, dtype, initial, where)
    axes = axis if axis is None or type(axis) is tuple else (axis,)
    is_whole = axes is None or (ndim_of(array_of(array)) == 1 and axes in ((0,), (-1,)))
    if is_selection(array) and is_whole and not keepdims and initial is ABSENT and where is True:  # noqa: SIM102
        if (result := _of_selection(function, log, array, dtype)) is not None:
            return result
    operands = [array] if where is True else [array, where]
    for operand in operands:
        shape_of(array_of(operand), "a reduction of a selection")
    node, *mask = gather(log, operands)
    return pending(log, function, node, axes, keepdims, dtype, initial, *mask)


def _check_as_cupy(array: Ref, dtype: Any, initial: object, where: object) -> None:
    if initial is not ABSENT or where is not True:
        raise Declined("CuPy takes neither initial nor where")
    if dtype is not None and np.dtype(dtype).kind in "iu" and dtype_of(array).kind not in "biu":
        raise Declined("it casts floats to integers")


def pending(log: Draft, function: np.ufunc, node: Node, *form: Any) -> Ref:
    planned = reduction(function, node, *form)
    if planned and node.rule and node.type.home is CUDA:
        along_memory = reduction(function, _as_its_leaves_lie(node), *form)
        planned = (
            along_memory if along_memory and is_contiguous(along_memory.type, "C") else planned
        )
    if planned is None:
        raise Declined("only NumPy has its order" if node.rule else "")
    if planned.type.home is CUDA and not is_contiguous(planned.type, "C"):
        raise Declined("the order of its result depends on CuPy's accelerators")
    result = log.new(Reduction(planned.node, planned.type, planned.kind))
    result.is_scalar = not planned.type.shape and planned.type.home is not CUDA
    return result


def _as_its_leaves_lie(node: Node) -> Node:
    """Return the same value in its leaves' memory order. CuPy would have made it in C order."""
    kind, nodes = node.type, in_order([node])
    leaves = [n.type.access for n in nodes if n.rule is None and n.type.shape == kind.shape]
    axes = memory_order("K", len(kind.shape), leaves)
    return assigned(node, new_array_type(kind.access, kind.dtype, axes, kind.uniform))


def _of_selection(function: np.ufunc, log: Draft, selection: Ref, dtype: Any) -> Any:
    """Return the reduction at full size, or None if the items have to be extracted.

    The order of a float sum depends on their number.
    """
    source = dtype_of(selection)
    if not is_number(source) or source.kind in "cV":
        return None
    is_integer_sum = source.kind in "biu" and (dtype is None or np.dtype(dtype).kind in "iu")
    if function is np.add and not is_integer_sum:
        return None
    if selection.version.spent >= LONG_SELECTION and not log.mode.is_static:
        return None
    (node,), mask = gather(log, [selection]), mask_of(selection)
    assert mask is not None
    # An extreme takes a pass at once, while the others may share one.
    charge_selections(log, mask, USE * (2 if function.identity is None else 1))
    if function.identity is not None:
        return pending(log, function, node, None, False, dtype, ABSENT, mask)
    if dtype is not None or log.mode.is_static:
        return None
    # An extreme of nothing is an error, which must come at this line.
    result = pending(log, function, node, None, False, None, neutral(function, source), mask)
    has_items = pending(log, np.logical_or, mask, None)
    return result if log.look(function.__name__, has_items, result=result) else None


for _function in FUNCTIONS:
    defers(_function.reduce, written=writes_out(3))(functools.partial(reduce, _function))


def _sum(log: Draft, a: object, axis: object = None, *args: Any, **kwargs: Any) -> Any:
    return reduce(np.add, log, a, axis, *args, **kwargs)


def _extreme(
    function: np.ufunc, log: Draft, a: object, axis: object = None, *args: Any, **kwargs: Any
) -> Any:
    return reduce(function, log, a, axis, None, *args, **kwargs)


def _test(
    function: np.ufunc,
    log: Draft,
    a: object,
    axis: object = None,
    *,
    out: None = None,
    keepdims: object = False,
    where: object = True,
) -> Any:
    """Defer `any` or `all`.

    The method and the function take different arguments by position, after the axis.
    """
    return reduce(function, log, a, axis, bool, out, keepdims, where=where)


def _without_absent(rule: Function, log: Draft, *args: Any, **kwargs: Any) -> Any:
    """Call the rule without the keywords that hold NumPy's marker for an absent one."""
    absent = [name for name in ("keepdims", "initial", "where") if kwargs.get(name) is ABSENT]
    return rule(log, *args, **{name: kwargs[name] for name in kwargs if name not in absent})


for _rule, _method, *_functions in (
    (_sum, np.ndarray.sum, np.sum),
    (functools.partial(_extreme, np.maximum), np.ndarray.max, np.max, np.amax),
    (functools.partial(_extreme, np.minimum), np.ndarray.min, np.min, np.amin),
    (functools.partial(_test, np.logical_or), np.ndarray.any, np.any),
    (functools.partial(_test, np.logical_and), np.ndarray.all, np.all),
):
    _written = writes_out(3 if _rule is _sum else 2)
    defers(_method, written=_written)(_rule)
    defers(*_functions, written=_written)(functools.partial(_without_absent, _rule))


@defers(np.count_nonzero, written=writes_nothing)
def count_nonzero(log: Draft, a: Any, axis: object = None, *, keepdims: bool = False) -> Any:
    dtype, is_whole = dtype_of(array_of(a)), axis is None and not keepdims
    on_host = a.version.type.home is not CUDA
    is_stored = has_memory(a) and not (log.base.writers or log.mode.is_static)
    if not is_number(dtype) or (is_whole and on_host and (is_stored or COUNT_TYPE is int)):
        raise Declined("")  # NumPy is as fast, or gives a Python number
    if dtype.kind != "b":  # as NumPy's does: a cast and a comparison order a broadcast differently
        a = elementwise(log, lambda node: cast(node, BOOL), a)
    return reduce(np.add, log, a, axis, INTP, keepdims=keepdims)
