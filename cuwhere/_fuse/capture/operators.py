"""Operators, subscripts, truth tests and formatting, which run their operands' own code."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Sequence
from types import EllipsisType, FunctionType, NoneType, UnionType
from typing import Any

import numpy as np

from ..._adapters.nests import MAPPINGS
from ..._adapters.operations import Args, Function, Keywords, Prepared
from ..._graph.ufuncs import OPERATORS
from ..._plan.interrupts import is_interruption
from ..replay.attempt import attempt
from ..replay.barrier import real
from ..replay.calls import (
    are_small,
    computed,
    contained,
    handed_to,
    is_large,
    needs_no_wait,
    opaque,
    why_not_plain,
)
from ..replay.deferring import recall
from ..replay.parameters import INTEGERS
from ..replay.proxy import dtype_of
from ..replay.trace import Trace, current
from ..replay.values import ARRAYS, INERT, arrays_in, is_array, is_inert
from ..rules.indexing import GET_ITEM, SET_ITEM
from ..rules.ufuncs import IN_PLACE, OPERATOR_OPERATIONS
from ..wrappers import protocol as wrappers
from . import containers
from .callees import if_plain, prepared, understands
from .classes import MISSING, looked_up
from .containers import is_container, is_key
from .kinds import is_array_like
from .nameless import ALONE, may_show, reused, sum_reuses
from .readings import hook
from .syntax import CALL, NAME, OTHER, Origin

# By the names of their nodes in the syntax tree.
OPERATOR_NODES: dict[str, Function] = {
    **{"Add": operator.add, "Sub": operator.sub, "Mult": operator.mul, "Div": operator.truediv},
    **{"FloorDiv": operator.floordiv, "Mod": operator.mod, "Pow": operator.pow},
    **{"MatMult": operator.matmul, "LShift": operator.lshift, "RShift": operator.rshift},
    **{"BitAnd": operator.and_, "BitOr": operator.or_, "BitXor": operator.xor},
    **{"Eq": operator.eq, "NotEq": operator.ne, "Lt": operator.lt, "LtE": operator.le},
    **{"Gt": operator.gt, "GtE": operator.ge},
    "USub": operator.neg,
    "UAdd": operator.pos,
    "Invert": operator.invert,
}
MOST_REGIONS = 8  # with which a call's logs start, beyond which they are a loop's frames or tiles
_WRITING = set(IN_PLACE.values())
_BASIC = {*INTEGERS, NoneType, EllipsisType}


@hook
def binary(a: Any, b: Any, name: str, origins: tuple[Origin, Origin] | None = None) -> Prepared:
    """Prepare a binary operator. `origins` are given if an operand may have no name."""
    trace, function = current.get(), OPERATOR_NODES[name]
    if type(a) in INERT and type(b) in INERT:
        return functools.partial(function, a, b)
    if origins and ((origins[0] and may_show(trace, a)) or (origins[1] and may_show(trace, b))):
        counts = sys.getrefcount(a), sys.getrefcount(b)
        return reusing(trace, function, (a, b), counts, origins)
    if trace.proxy_type is type(a) or trace.proxy_type is type(b):
        return recall(trace, function, (a, b)) or _not_recalled(trace, function, (a, b))
    return operate(trace, function, (a, b))


def reusing(
    trace: Trace, function: Function, args: Args, counts: Sequence[int], origins: Sequence[Origin]
) -> Prepared:
    """Prepare an operator, in place on a copy of any operand that NumPy would reuse."""
    alone = [origin != NAME and count == ALONE for origin, count in zip(origins, counts)]
    at = reused(trace, function, args, alone, [origin == CALL for origin in origins])
    if at is None:
        return operate(trace, function, args)
    copy = prepared(trace, np.copy, [args[at]], {})()
    if len(args) == 1:
        return prepared(trace, OPERATORS[function], (copy, copy), {})
    return operate(trace, IN_PLACE[function], (copy, args[1 - at]))


def added_to_total(total: Any, item: Any) -> Prepared:
    """Prepare a step of Python's `sum`, whose total is a result of its own."""
    trace = current.get()
    if may_show(trace, total) and sum_reuses():
        return reusing(trace, operator.add, (total, item), (ALONE, 0), (OTHER, NAME))
    return binary(total, item, "Add")


@hook
def in_place(a: Any, b: Any, name: str) -> Prepared:
    trace, function = current.get(), IN_PLACE[OPERATOR_NODES[name]]
    if type(a) in INERT and type(b) in INERT:
        return functools.partial(function, a, b)
    if type(a) in INERT or (type(a) is trace.proxy_type and a._form.is_scalar):
        function = OPERATOR_NODES[name]  # a scalar never changes
    return operate(trace, function, (a, b))


@hook
def unary(a: Any, name: str, origin: Origin) -> Prepared:
    trace, function = current.get(), OPERATOR_NODES[name]
    if type(a) in INERT:
        return functools.partial(function, a)
    if origin and may_show(trace, a):
        count = sys.getrefcount(a)
        return reusing(trace, function, (a,), [count], [origin])
    return operate(trace, function, (a,))


def operate(trace: Trace, function: Function, args: Args) -> Prepared:
    if are_small(trace, args) and needs_no_wait(trace, writes=function in _WRITING):
        return trace.prepare_call(function, *args)
    return recall(trace, function, args) or _not_recalled(trace, function, args)


def _not_recalled(trace: Trace, function: Function, args: Args) -> Prepared:
    for value in args:
        kind = type(value)
        is_usual = kind is trace.proxy_type or kind in INERT or kind in ARRAYS
        if not is_usual and (special := _of_other_types(trace, function, args)):
            return special
    return attempt(trace, OPERATOR_OPERATIONS[function], function, args)


def _of_other_types(trace: Trace, function: Function, args: Args) -> Prepared | None:
    if len(args) == 2 and (joined := containers.joined(trace, function, *args)):
        return joined
    if function in _WRITING and type(args[0]) in (list, dict):
        return opaque(trace, function, args, why=why_not_plain(trace, args))
    is_union = function is operator.or_ and {*map(type, args)} <= {type, UnionType, NoneType}
    if is_union or (function in (operator.eq, operator.ne) and all(map(is_key, args))):
        return functools.partial(function, *args)
    return wrappers.operation(trace, function, args, {})


@understands(*OPERATOR_OPERATIONS, abs)
def _operator(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared | None:
    function = operator.abs if function is abs else function
    count = 1 if function.__name__ in ("abs", "neg", "pos", "invert") else 2
    return operate(trace, function, args) if len(args) == count and not kwargs else None


@hook
def same(a: Any, b: Any) -> bool:
    """Return `a is b`, where a proxy is its array."""
    return a is b or _identity(a) is _identity(b)


def _identity(value: Any) -> object:
    trace = current.get()
    if type(value) is not trace.proxy_type:
        return trace.real_tuples[id(value)][1] if id(value) in trace.real_tuples else value
    if value._form.is_scalar and dtype_of(value).kind == "b":  # NumPy has but one of each
        return shown(value)
    if value._array is not None:
        return real(value)
    return value


@hook
def contains(item: Any, container: Any) -> Prepared:
    trace, kind = current.get(), type(container)
    if containers.is_long(container):
        return opaque(trace, operator.contains, (container, item), why="it searches a long list")
    is_hashed = kind in MAPPINGS or kind is set or kind is frozenset
    is_simple = is_hashed or (kind in (list, tuple) and all(map(is_key, container)))
    if is_simple and is_key(item):
        return functools.partial(operator.contains, container, item)
    args = container, item
    return if_plain(trace, operator.contains, args, {}) or opaque(trace, operator.contains, args)


@hook
def get_item(owner: Any, index: Any) -> Prepared:
    trace, kind = current.get(), type(owner)
    if kind is trace.proxy_type or kind in ARRAYS:
        args = owner, index
        if not trace.pending and kind in ARRAYS and _is_one_of_many(trace, owner, index):
            return trace.prepare_call(operator.getitem, *args)
        return (
            recall(trace, operator.getitem, args)
            or _of_small_region(trace, operator.getitem, args)
            or attempt(trace, GET_ITEM, operator.getitem, args)
        )
    if (kind is tuple or kind is list or kind is dict) and type(index) in INERT:
        return functools.partial(operator.getitem, owner, index)
    return _subscript(trace, operator.getitem, (owner, index))


@hook
def set_item(value: Any, owner: Any, index: Any) -> Prepared:
    trace = current.get()
    args = owner, index, value
    return (
        recall(trace, operator.setitem, args)
        or _of_small_region(trace, operator.setitem, args)
        or _subscript(trace, operator.setitem, args)
    )


def _is_one_of_many(trace: Trace, array: Any, index: Any) -> bool:
    """Return whether a loop goes through the array's frames or tiles, starting a log with each.

    As real views they all have one type, and so share their steps and their programs.
    """
    if not (_is_basic(index) and is_large(trace, array)) or array.dtype.hasobject:
        return False
    if len(trace.regions) < MOST_REGIONS:
        trace.regions.add(repr(index))
        return False
    return repr(index) not in trace.regions and needs_no_wait(trace, writes=False)


def _is_basic(index: Any) -> bool:
    for part in index if type(index) is tuple else (index,):
        if type(part) not in _BASIC and not (type(part) is slice and is_inert(part)):
            return False
    return True


def _of_small_region(trace: Trace, function: Function, args: Args) -> Prepared | None:
    """Prepare NumPy's own access to an item, a row or a rim of a real array."""
    owner, index, *value = args
    if type(owner) is trace.proxy_type and not (owner._form.is_scalar or trace.is_recording):
        owner = owner._array
    if type(owner) is not np.ndarray or not all(map(_is_at_hand, (owner, *value))):
        return None
    if not _is_basic(index):
        return None
    parts = index if type(index) is tuple else (index,)
    try:
        region = owner[parts if Ellipsis in parts else (*parts, ...)]
    except (IndexError, TypeError, ValueError) as error:
        if is_interruption(error):
            raise
        return None
    if region.size >= trace.min_size:
        return None
    if (value or not region.ndim) and not needs_no_wait(trace, writes=bool(value)):
        arrays = [region, *filter(is_array, value)]
        return contained(trace, function, (owner, index, *value), {}, arrays, arrays[: len(value)])
    return trace.prepare_call(function, owner, index, *value)


def _is_at_hand(value: Any) -> bool:
    return type(value) in INERT or (type(value) is np.ndarray and not value.dtype.hasobject)


@hook
def delete_item(owner: Any, index: Any) -> Prepared:
    return _subscript(current.get(), operator.delitem, (owner, index))


def _subscript(trace: Trace, function: Function, args: Args) -> Prepared:
    owner, name = args[0], f"__{function.__name__}__"
    found = None
    if type(owner) is trace.proxy_type or is_array(owner):
        if function is not operator.delitem:
            operation = GET_ITEM if function is operator.getitem else SET_ITEM
            found = attempt(trace, operation, function, args)
    elif is_container(owner) and type(looked_up(type(owner), name)) is not FunctionType:
        found = containers.method(trace, owner, name, args[1:], {})
    elif type(owner) in INERT:
        found = if_plain(trace, function, args, {})
    elif is_array_like(owner) or wrappers.library_of(owner):
        found = wrappers.operation(trace, function, args, {})
    elif type(method := looked_up(type(owner), name)) is FunctionType:
        found = prepared(trace, method, args, {})
    return found or opaque(trace, function, args, why=why_not_plain(trace, args))


@understands(operator.getitem, operator.setitem)
def _spelt_out(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared | None:
    count = 2 if function is operator.getitem else 3
    return _subscript(trace, function, args) if len(args) == count and not kwargs else None


@hook
def tested(value: Any) -> Any:
    """Return the value, ready for Python to ask for its truth."""
    kind = type(value)
    if kind in INERT or is_container(value):
        return value
    methods = looked_up(kind, "__bool__"), looked_up(kind, "__len__")
    is_always_true = all(method is MISSING for method in methods)
    return value if is_always_true else shown(value)


@hook
def shown(value: Any) -> Any:
    """Return the value, ready for Python to look at it, as when formatting it."""
    if type(value) in INERT:
        return value
    trace = current.get()
    arrays = arrays_in(trace, [value])
    if arrays is None or (arrays and type(value) in (list, dict)):
        return lent_to_opaque(value)
    computed(trace, "a look at its items", arrays)
    return real(value)


@hook
def key(value: Any) -> Any:
    return value if is_key(value) else shown(value)


@hook
def mapping(value: Any) -> Any:
    """Return the value, ready for Python to copy its entries."""
    return value if type(value) is dict else lent_to_opaque(value)


@hook
def importing() -> None:
    handed_to(current.get(), "import", None)


@hook
def lent_to_opaque(value: Any) -> Any:
    """Return the value, ready for Python to run its code."""
    return handed_to(current.get(), type(value), value)


@hook
def is_an_array(value: Any) -> bool:
    return type(value) is current.get().proxy_type or is_array(value)
