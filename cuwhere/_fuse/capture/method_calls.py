"""Calls of bound methods: of arrays, ufuncs, containers and other objects."""

from __future__ import annotations

import functools
import operator
from types import BuiltinFunctionType, MethodType
from typing import Any

import numpy as np

from ..._adapters.operations import (
    OPERATIONS,
    Args,
    Keywords,
    Operation,
    Prepared,
    writes_any,
    writes_out,
)
from ..replay.attempt import attempt
from ..replay.calls import is_large, opaque
from ..replay.deferring import recall
from ..replay.trace import Trace
from ..replay.values import arrays_in, is_array, is_device_array, is_inert
from ..rules.ufuncs import OPERATOR_OPERATIONS
from . import contained_names, containers, versions
from .callees import calls, if_plain, prepared
from .helpers import helper_call
from .kinds import Kind, is_array_like, is_known_ufunc
from .numpy_calls import average

# By the name of the method that each calls.
_OPERATORS = {
    f"__{function.__name__.rstrip('_')}__": function
    for function in (*OPERATOR_OPERATIONS, operator.getitem, operator.setitem)
}
DEFERRED_METHODS = {
    method.__name__: operation
    for method, operation in OPERATIONS.items()
    if operation.rule and method is getattr(np.ndarray, method.__name__, None)
}


@calls(Kind.METHOD)
def _method(trace: Trace, method: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    owner = method.__self__
    if type(owner) is trace.proxy_type or is_array(owner):
        return _of_array(trace, method, args, kwargs)
    if type(method) is MethodType and not is_array_like(owner):
        return prepared(trace, method.__func__, (owner, *args), kwargs)
    if type(method) is not BuiltinFunctionType:
        return None
    name = method.__name__
    if type(owner) is np.ufunc:
        return _of_ufunc(trace, method, args, kwargs) if is_known_ufunc(owner) else None
    if containers.is_container(owner):
        return containers.method(trace, owner, name, args, kwargs)
    is_unlisted = isinstance(owner, np.generic) and name not in contained_names.METHODS
    if (is_inert(owner) and not is_unlisted) or (owner is dict and name == "fromkeys"):
        return if_plain(trace, method, args, kwargs)
    return None


def _of_ufunc(trace: Trace, method: Any, args: Args, kwargs: Keywords) -> Prepared:
    written = writes_any if method.__name__ == "at" else writes_out(1)
    name = f"{method.__self__.__name__}.{method.__name__}"
    operation = OPERATIONS.get(method) or Operation(name, None, written)
    return attempt(trace, operation, method, args, kwargs)


def _of_array(trace: Trace, method: Any, args: Args, kwargs: Keywords) -> Prepared:
    array, name = method.__self__, method.__name__
    given = (array, *args)
    if name in DEFERRED_METHODS:
        rule = DEFERRED_METHODS[name].rule
        if recalled := recall(trace, rule, (*given, *kwargs.values()), (*kwargs,)):
            return recalled
    if name == "__array_namespace__":
        example = containers.example_of(trace, array)
        return functools.partial(example.__array_namespace__, *args, **kwargs)
    if name in _OPERATORS and not kwargs and arrays_in(trace, args) is not None:
        return prepared(trace, _OPERATORS[name], given, kwargs)
    if name not in contained_names.METHODS:
        return opaque(trace, method, args, kwargs)
    python = versions.behind_method(name, is_device_array(array), given, kwargs)
    is_scalar = type(array) is trace.proxy_type and array._form.is_scalar
    if python and is_large(trace, array) and not is_scalar:
        return average(trace, name, given, kwargs) or helper_call(trace, python, given, kwargs)
    operation = OPERATIONS.get(getattr(np.ndarray, name, None))  # type: ignore[arg-type]
    if operation is None:
        operation = Operation(name, None, writes_out(1) if name == "get" else writes_any)
    kind = type(containers.example_of(trace, array))
    return attempt(trace, operation, getattr(kind, name), given, kwargs)
