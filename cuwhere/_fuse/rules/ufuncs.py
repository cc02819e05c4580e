"""Ufuncs, and the operators that call them."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from ..._adapters.operations import Function, Operation, writes_first, writes_nothing, writes_out
from ..._graph.node import Node
from ..._graph.operations import Operand
from ..._graph.reductions import ABSENT
from ..._graph.ufuncs import OPERATORS, applied, raised
from ..._plan.special import SPECIAL, is_special, reports_errors
from ..ir.draft import Declined, Draft, Ref
from .buffers import is_on_device
from .cupy_nodes import are_on_device, by_operator, by_ufunc
from .elementwise import Build, elementwise, into
from .options import check_options


def ufunc_operation(function: np.ufunc) -> Operation:
    operation = _operation(function)
    if operation.name in SPECIAL and is_special(function) and reports_errors():
        return Operation(operation.name, None, operation.written)
    return operation


@functools.lru_cache(maxsize=512)
def _operation(function: np.ufunc) -> Operation:
    rule = functools.partial(_ufunc, function)
    return Operation(function.__name__, rule, writes_out(function.nin))


def _ufunc(
    function: np.ufunc,
    log: Draft,
    *operands: object,
    where: object = True,
    dtype: Any = None,
    casting: str = "same_kind",
    subok: bool = True,
    **others: Any,
) -> Any:
    check_options(dtype=dtype, subok=subok)
    inputs, outs = operands[: function.nin], operands[function.nin :]
    most_outs, out = "out" not in others, others.pop("out", None)
    if others or len(inputs) < function.nin or len(outs) > most_outs:
        raise Declined("it has other arguments than out, where and dtype")
    if outs and function in (np.maximum, np.minimum):
        raise Declined("NumPy may warn of an out that is given by position")
    if casting != "same_kind" and (casting != "unsafe" or dtype is not None):
        raise Declined("its casting is unusual")
    if type(out) is tuple and len(out) != 1:
        raise Declined("no pass holds it")
    if out is Ellipsis:
        np.positive(0, out=out)  # for its check, as it is new in NumPy 2.3
    (out,) = outs or (out if type(out) is tuple else (None if out is Ellipsis else out,))
    if where is not True and any(map(is_on_device, (*operands, out))):
        raise Declined("CuPy's ufuncs take no where")
    where = True if where is ABSENT else where
    asked = None if dtype is None else np.dtype(dtype)
    is_divmod = function is np.divmod and out is None and where is True
    if function.signature or (function.nout > 1 and not is_divmod):
        raise Declined("no pass holds it")
    builds = [functools.partial(_applied, function, asked, at) for at in range(function.nout)]
    if out is not None:
        return into(log, out, where, builds[0], *inputs, casting=casting)
    if where is not True:
        raise Declined("it has where= without out=")
    results = [elementwise(log, build, *inputs) for build in builds]
    return tuple(results) if is_divmod else results[0]


def _applied(function: np.ufunc, dtype: np.dtype | None, at: int, *operands: Operand) -> Node:
    return (by_ufunc if are_on_device(operands) else applied)(function, operands, dtype, at)


def _builder(function: Function, is_in_place: bool = False) -> Build:
    ufunc = OPERATORS[function]

    def build(*operands: Operand) -> Node:
        if are_on_device(operands):
            return by_ufunc(ufunc, operands) if is_in_place else by_operator(function, operands)
        if ufunc is np.power and isinstance(operands[0], Node) and operands[0].type.shape:
            return raised(operands[0], operands[1])
        return applied(ufunc, operands)

    return build


def _operator(function: Function) -> Operation:
    if function is divmod:
        return Operation("divmod", ufunc_operation(np.divmod).rule, writes_nothing)
    if function not in OPERATORS:
        return Operation(function.__name__, None, writes_nothing)
    build = _builder(function)

    def rule(log: Draft, *values: object) -> Ref:
        return elementwise(log, build, *values)

    return Operation(function.__name__, rule, writes_nothing)


def _in_place(function: Function, in_place: Function) -> Operation:
    if function not in OPERATORS:
        return Operation(in_place.__name__, None, writes_first)
    build = _builder(function, is_in_place=True)

    def rule(log: Draft, target: object, other: object) -> Ref:
        return into(log, target, True, build, target, other)

    return Operation(in_place.__name__, rule, writes_first)


_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()
IN_PLACE: dict[Function, Function] = {
    getattr(operator, f"__{name}__"): getattr(operator, f"__i{name}__") for name in _ARITHMETIC
}
OPERATOR_OPERATIONS = {function: _operator(function) for function in (*OPERATORS, *IN_PLACE)}
OPERATOR_OPERATIONS |= {own: _in_place(function, own) for function, own in IN_PLACE.items()}
