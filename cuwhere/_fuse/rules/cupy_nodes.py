"""Operations on device arrays, as nodes that give CuPy's answers.

CuPy is asked for each dtype and each error, on empty examples, for which it launches nothing. The
results of its ufuncs are in C order.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._graph.node import CACHED, Node, Rule, Type, constant
from ..._graph.operations import Operand, OperandType, cast, new_array_type, result_type, types_of
from ..._graph.slots import Slot
from ..._graph.ufuncs import COMPARISONS, OPERATORS, applied
from ..._plan.access import CUDA
from ..._plan.cupy_ufuncs import cupy_ufunc, differs_from_numpy
from ..._plan.dtypes import is_number, silent_cast
from ..._plan.tape import Ufunc
from ..ir.draft import Declined
from .gather import check_not_complex

_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor)
_OTHER_DTYPES = "CuPy computes it in other dtypes than NumPy"


def are_on_device(operands: Sequence[object]) -> bool:
    return any([type(operand) is Node and operand.type.home is CUDA for operand in operands])


def example_of(operand: Operand) -> Any:
    """Return an empty array of a device value's dtype, or a host value as it was given."""
    if not isinstance(operand, Node):
        return operand
    if operand.type.home is CUDA:
        return sys.modules["cupy"].empty(0, operand.type.dtype)
    if operand.rule or type(operand.data) is Slot:
        return np.zeros((1,) * len(operand.type.shape), operand.type.dtype)
    return operand.source if isinstance(operand.source, bool | np.generic) else operand.data


def by_ufunc(
    function: np.ufunc, operands: Sequence[Operand], dtype: np.dtype | None = None, at: int = 0
) -> Node:
    """Return one of the results of the CuPy ufunc that `function` dispatches to."""
    if function in COMPARISONS:  # CuPy takes a host array of no axes for a Python number
        operands = [_as_number(o) if _is_host(o, np.ndarray) else o for o in operands]
    examples = [*map(example_of, operands)]
    made = function(*examples, dtype=dtype)
    result = (made[at] if function.nout > 1 else made).dtype
    if _takes_another_loop(function, operands, dtype, result):
        raise Declined(_OTHER_DTYPES)
    read = np.result_type(*examples) if function in COMPARISONS else result
    name = ("floor_divide", "remainder")[at] if function is np.divmod else function.__name__
    if differs_from_numpy(name, read) and getattr(np, function.__name__, None) is function:
        return as_cupy_defines(name, operands, read, result)
    node = applied(function, operands, dtype, at)
    if node.type.dtype != result:
        raise Declined(_OTHER_DTYPES)
    return in_c_order(node)


def _takes_another_loop(
    function: np.ufunc, operands: Sequence[Operand], asked: np.dtype | None, result: np.dtype
) -> bool:
    """Return whether CuPy computes it in other dtypes, though the result's may agree."""
    dtypes = [o.type.dtype for o in operands if isinstance(o, Node)]
    if function in _LOGICAL:
        are_mixed = {dtype.kind for dtype in dtypes} == {"i", "u"} and np.uint64 in dtypes
        if are_mixed or len(dtypes) < len(operands):
            return True
    if function is np.ldexp:  # it wraps the exponent to 32 bits
        exponent = operands[1]
        return isinstance(exponent, Node) and not np.can_cast(exponent.type.dtype, np.int32)
    if (function, result.char) in ((np.divmod, "e"), (np.float_power, "D")):
        return True
    return asked is not None and result.kind == "b"


def by_operator(function: Callable[..., Any], operands: Sequence[Operand]) -> Node:
    ufunc, (first, *rest) = OPERATORS[function], operands
    if ufunc in COMPARISONS and _is_host(first, np.generic):  # NumPy hands it over as an array
        first = _as_number(first)
    if function is operator.pow and (quick := _quick_power(*rest)):
        dtype = function(example_of(first), *rest).dtype
        return by_ufunc(quick, [cast(first, dtype)])  # type: ignore[arg-type]
    return by_ufunc(ufunc, [first, *rest])


def _quick_power(exponent: Any) -> np.ufunc | None:
    """Return the ufunc that CuPy's `**` calls for this exponent, if that is not `power`."""
    if type(exponent) is float:
        return {0.5: np.sqrt, 2.0: np.square, -1.0: np.reciprocal}.get(exponent)
    return np.square if type(exponent) is int and exponent == 2 else None


def _is_host(operand: Operand, kind: type) -> bool:
    is_host_value = isinstance(operand, Node) and operand.type.home is not CUDA
    return is_host_value and isinstance(example_of(operand), kind)


def _as_number(operand: Any) -> Operand:
    number = operand.data.item()
    return operand if type(number) is bool else number


def as_cupy_defines(
    name: str, operands: Sequence[Operand], dtype: np.dtype, result: np.dtype | None = None
) -> Node:
    """Return the result of a CuPy ufunc that casts all its operands to `dtype`."""
    rule = _cupy_rule(name, dtype, dtype if result is None else result, *types_of(operands))
    nodes = [
        saturated(o, dtype) if isinstance(o, Node) else constant(silent_cast(o, dtype), o)
        for o in operands
    ]
    return Node(rule.type, rule, nodes)


@functools.lru_cache(maxsize=CACHED)
def _cupy_rule(name: str, read: np.dtype, dtype: np.dtype, *kinds: OperandType) -> Rule:
    result = result_type(kinds, "abc"[: len(kinds)], dtype, "C")
    return Rule(Ufunc(cupy_ufunc(name)), [read] * len(kinds), result)


def saturated(node: Node, dtype: np.dtype) -> Node:
    """Return a value to be cast to `dtype`. Device floats become integers here, as CuPy's do."""
    source = node.type
    if not (source.home is CUDA and dtype.kind in "iu" and source.dtype.kind in "fV"):
        return node
    if not is_number(source.dtype):
        raise Declined(f"no kernel casts {source.dtype}")
    rule = _saturating_rule(cast(node, dtype).type)
    return Node(rule.type, rule, (node,))


@functools.lru_cache(maxsize=CACHED)
def _saturating_rule(result: Type) -> Rule:
    return Rule(Ufunc(cupy_ufunc("copy")), (None,), result)


def check_number_fits(number: object, like: Type) -> None:
    """Decline a number that loses its imaginary part, or that a kernel of CuPy's would saturate."""
    check_not_complex(number, like.dtype)
    if like.home is CUDA and like.dtype.kind in "iu" and np.result_type(number).kind not in "biu":  # type: ignore[arg-type]
        limits = np.iinfo(like.dtype)
        if not limits.min <= np.real(number) < limits.max:  # type: ignore[call-overload]
            raise Declined("its value does not fit its dtype")


def in_c_order(node: Node) -> Node:
    assert node.rule
    rule = _c_ordered_rule(node.rule)
    return node if rule is node.rule else Node(rule.type, rule, node.operands)


@functools.lru_cache(maxsize=CACHED)
def _c_ordered_rule(rule: Rule) -> Rule:
    old = rule.type
    new = new_array_type(old.access, old.dtype, tuple(range(len(old.shape))), old.uniform)
    return rule if new is old else Rule(rule.op, rule.reads, new, rule.weak, rule.order)
