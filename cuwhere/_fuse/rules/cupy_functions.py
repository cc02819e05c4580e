"""The rules for device arrays, where CuPy's function is not NumPy's."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from ..._adapters.operations import (
    OPERATIONS,
    Args,
    Function,
    Keywords,
    defers,
    route_of,
    writes_nothing,
)
from ..._graph.node import Node
from ..._graph.operations import Operand, cast, chosen
from ..._graph.reductions import FUNCTIONS
from ..._graph.ufuncs import applied
from ..ir.draft import Declined, Draft, Ref, dtype_of, type_behind
from . import choices, conversions, lookups
from .cupy_nodes import as_cupy_defines, example_of
from .elementwise import elementwise, into
from .gather import array_of
from .indices import by_kernels, nonzero

DOUBLE = np.dtype(np.float64)
_DISPATCHER = type(np.clip)
_DEVICE_RULES: dict[Function | None, Function] = {}  # by the host's rule
_signature_of = functools.cache(inspect.signature)


def rule_on_device(rule: Function, function: Function, args: Args, kwargs: Keywords) -> Function:
    """Return the rule to apply in place of `rule`. Raise if CuPy's function refuses the arguments.

    `function` is the one that the program calls.
    """
    if type(function) is _DISPATCHER:
        function = getattr(sys.modules["cupy"], function.__name__, None)  # type: ignore[assignment]
        if function is None:
            raise Declined("CuPy lacks it")
    if type(function) is FunctionType and function.__module__.startswith("cupy"):
        _signature_of(function).bind(*args, **kwargs)
    if kwargs.get("subok") is not None:
        raise Declined("CuPy takes no subok")
    return _DEVICE_RULES.get(rule, rule)


def _replaces(*functions: Function) -> Callable[[Function], Function]:
    def register(rule: Function) -> Function:
        _DEVICE_RULES.update({OPERATIONS[function].rule: rule for function in functions})
        return rule

    return register


@_replaces(np.isin, np.choose, *(ufunc.reduce for ufunc in FUNCTIONS if ufunc is not np.add))
def _refused(log: Draft, *args: object, **kwargs: object) -> None:
    """Decline a function whose arguments are not NumPy's.

    CuPy takes no lists for `isin` and `choose`, and only its `add` has `reduce`.
    """
    raise Declined("CuPy's takes other arguments than NumPy's")


@_replaces(np.where)
def _where(log: Draft, condition: object, /, *branches: object) -> Any:
    if not branches:
        return nonzero(log, condition)

    def build(*operands: Operand) -> Node:
        usual, examples = chosen(operands, order="C"), [*map(example_of, operands)]
        has_host_array = np.isscalar(examples[0]) or np.ndarray in map(type, examples)
        if has_host_array or usual.type.dtype.kind == "V":
            log.ask(_cupys_where)  # the answer then depends on whether `install` is in force
        dtype = sys.modules["cupy"].where(*examples).dtype
        return usual if dtype == usual.type.dtype else chosen(operands, False, dtype, "C")

    if len(branches) != 2:
        raise Declined("")
    return elementwise(log, build, condition, *branches)


def _cupys_where() -> object:
    return sys.modules["cupy"].where


def argwhere(a: Any) -> Any:
    """Return the rows in C order, as CuPy's are. NumPy's are in Fortran order."""
    rows = route_of(np.argwhere)(a)  # type: ignore[misc]
    with rows.device:
        return rows.copy("C")


_replaces(np.argwhere)(functools.partial(by_kernels, argwhere))


@_replaces(np.select)
def _select(log: Draft, condlist: Any, choicelist: Any, default: object = 0) -> Ref:
    if not {type(condlist), type(choicelist)} <= {list, tuple}:
        raise Declined("its conditions and choices are not two lists")
    count = len(condlist)

    def build(*operands: Operand) -> Node:
        *examples, last = map(example_of, operands)
        dtype = sys.modules["cupy"].select(examples[:count], examples[count:], last).dtype
        return chosen(operands, True, dtype)

    return elementwise(log, build, *map(array_of, (*condlist, *choicelist)), default)


@_replaces(np.clip)
def _clip(log: Draft, a: Any, a_min: object, a_max: object, out: object = None) -> Ref:
    return _clip_method(log, a, a_min, a_max, out)


@_replaces(np.ndarray.clip)
def _clip_method(
    log: Draft, a: Any, /, min: object = None, max: object = None, out: object = None
) -> Ref:
    dtype = dtype_of(array_of(a))
    if dtype.kind not in "iuf":
        raise Declined("it clips other items than integers and floats")
    ends = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    least, most = map(dtype.type, ends) if dtype.kind == "f" else ends

    def build(*operands: Operand) -> Node:
        array, *limits = map(example_of, operands)
        return as_cupy_defines("clip", operands, array.clip(*limits).dtype)

    values = a, least if min is None else min, most if max is None else max
    if out is None:
        return elementwise(log, build, *values)
    return into(log, out, True, build, *values)


@_replaces(np.round)
def _round(log: Draft, a: Any, decimals: object = 0, out: None = None) -> Ref:
    """Round as CuPy does, which scales in float64 whatever the dtype."""
    decimals = choices.checked_decimals(a, decimals, out)

    def build(node: Node) -> Node:
        scaled = choices.rounded(cast(node, DOUBLE), decimals) if decimals else None
        return cast(scaled or applied(np.rint, [node]), node.type.dtype, "C")

    return elementwise(log, build, a)


@_replaces(np.ndarray.astype)
def _astype(
    log: Draft,
    a: Any,
    /,
    dtype: Any,
    order: str = "K",
    casting: None = None,
    subok: None = None,
    copy: bool = True,
) -> Ref:
    if casting is not None or subok is not None:
        raise Declined("CuPy takes neither casting nor subok")
    return conversions.astype(log, a, dtype, order, copy=copy)


@_replaces(np.take)
def _take(log: Draft, a: Any, /, indices: Any, axis: Any = None, out: None = None) -> Ref:
    return lookups.take(log, a, indices, axis, out)


@_replaces(np.searchsorted)
def _searchsorted(log: Draft, a: Any, /, v: Any, *args: Any, **kwargs: Any) -> Ref:
    return lookups.searchsorted(log, _beside(a, v), v, *args, **kwargs)


@_replaces(np.digitize)
def _digitize(log: Draft, x: Any, bins: Any, right: bool = False) -> Ref:
    return lookups.digitize(log, x, _beside(bins, x), right)


def _beside(edges: object, values: object) -> object:
    if type_behind(array_of(edges)).home is not type_behind(array_of(values)).home:
        raise Declined("its edges and its values are in different places")
    return edges


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c`, which a pass rounds as it would be within one kernel of CuPy's."""
    return a * b + c


@defers(multiply_add, written=writes_nothing)
def _multiply_add(log: Draft, a: Any, b: Any, c: Any) -> Ref:
    dtype = dtype_of(array_of(a))
    return elementwise(log, lambda *nodes: as_cupy_defines("multiply_add", nodes, dtype), a, b, c)
