"""Decides what kind each callee is, and prepares its call.

Understood  It has a rule, or only moves references or asks a type. It gets stand-ins.
Followed    Python with source. Its rewritten copy gets stand-ins.
Contained   It is known to touch only its arguments. It gets those as real arrays.
Unread      Anything else. It runs behind a barrier.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType
from typing import Any, TypeVar

import numpy as np

from .._adapters.cupy import numpy_function
from .._adapters.operations import OPERATIONS, Operation, writes_any, writes_out
from .._adapters.routing import module_of
from .._rules import averages
from .._rules.attempt import are_large, attempt
from .._rules.calls import (
    Args,
    Function,
    Keywords,
    Prepared,
    contained,
    handed_to,
    is_large,
    unread,
)
from .._rules.special import KERNELS
from .._rules.ufuncs import OPERATOR_OPERATIONS, ufunc_operation
from .._trace.state import Trace, current
from .._trace.values import ARRAYS, HOST_ARRAYS, arrays_in, is_array, is_inert
from .._wrappers import protocol as wrappers
from . import containers, versions
from .classes import looked_up
from .helpers import followed
from .readings import hook

# Prepares a call. None leaves it unread.
Handler = Callable[[Trace, Any, Args, Keywords], Prepared | None]
H = TypeVar("H", bound=Handler)

UNDERSTOOD: dict[int, Handler] = {}  # by the id of a function that lasts as long as its module
BY_TYPE: dict[type, Handler] = {}

DISPATCHER = type(np.sum)
# Whatever else of NumPy's is given plain data touches nothing but that.
_NUMPYS_UNREAD = ("load", "save", "from", "genfrom", "open_", "tofile", "dump", "set", "resize")
_NUMPYS_UNREAD += ("__set", "__reduce", "__dlpack", "__buffer", "nested_iters", "bmat")  # type: ignore[assignment]
_NUMPYS_PLAIN = ("numpy", "numpy._core", "numpy.lib", "numpy.linalg", "numpy.fft")
_OF_UFUNCS = "numpy", "numpy._core.umath", "numpy.linalg._umath_linalg", "scipy.special._ufuncs"
_TAKING_LIKE: set[object] = {np.zeros, np.ones, np.full, np.empty}
_TAKING_LIKE |= {np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray}
# By the name of the method that each calls.
_OPERATORS = {
    f"__{function.__name__.rstrip('_')}__": function
    for function in (*OPERATOR_OPERATIONS, operator.getitem, operator.setitem)
}
_AVERAGES = {getattr(np, name) for name in averages.NAMES}
KNOWN_PACKAGES = ("numpy", "cupy", "cuwhere")  # their functions are not simply followed
_PLACEHOLDER: Any = type(vars(functools)["Placeholder"]) if sys.version_info >= (3, 14) else None
DEFERRED_METHODS = {
    method.__name__: operation
    for method, operation in OPERATIONS.items()
    if operation.rule and method is getattr(np.ndarray, method.__name__, None)
}


def understands(*functions: object) -> Callable[[H], H]:
    def register(handler: H) -> H:
        UNDERSTOOD.update(dict.fromkeys(map(id, functions), handler))
        return handler

    return register


def calls(*kinds: type) -> Callable[[H], H]:
    def register(handler: H) -> H:
        BY_TYPE.update(dict.fromkeys(kinds, handler))
        return handler

    return register


@hook
def call(function: Any, /, *args: Any, **kwargs: Any) -> Prepared:
    trace = current.get()
    if kwargs:
        recalled = trace.recall(function, (*args, *kwargs.values()), (*kwargs,))
    else:
        recalled = trace.recall(function, args)
    return recalled or prepared(trace, function, args, kwargs)


def prepared(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared:
    if _PLACEHOLDER and _PLACEHOLDER in map(type, (*args, *kwargs.values())):
        return _with_placeholder(trace, function, args, kwargs)
    if found := wrappers.call(trace, function, args, kwargs):
        return found
    handler = UNDERSTOOD.get(id(function)) or BY_TYPE.get(type(function)) or _other
    return handler(trace, function, args, kwargs) or unread(trace, function, args, kwargs)


def _with_placeholder(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared:
    """Prepare an unread call with no `partial`, which would take its `Placeholder` for a gap."""
    args, values = handed_to(trace, function, (tuple(args), tuple(kwargs.values())))
    return lambda: function(*args, **dict(zip(kwargs, values)))


def if_plain(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared | None:
    """Contained, and writing nothing, if it is given plain data."""
    arrays = arrays_in(trace, (*args, *kwargs.values()))
    return None if arrays is None else contained(trace, function, args, kwargs, arrays)


def is_array_like(value: object) -> bool:
    """Such as a column or a quantity, whose own code is never followed."""
    return hasattr(type(value), "__array_ufunc__") or hasattr(type(value), "__array_function__")


def package_of(function: FunctionType) -> str:
    return str(function.__globals__.get("__name__")).partition(".")[0]


@calls(FunctionType)
def _function(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    package = package_of(function)
    if function in OPERATIONS and OPERATIONS[function].rule:
        return attempt(trace, OPERATIONS[function], function, args, kwargs)
    if function.__module__ == versions.__name__:
        return followed(trace, function, args, kwargs)
    if package == "cuwhere":  # after `install`, some are CuPy's
        return _twin_call(trace, function, args, kwargs) if "cupy" in sys.modules else None
    if package == "cupy" and (twin := _twin_call(trace, function, args, kwargs)):
        return twin
    if package == "numpy" and _is_numpys_plain(function):
        arrays = arrays_in(trace, (*args, *kwargs.values()))
        if arrays is not None and not are_large(trace, arrays):
            return attempt(trace, Operation(function.__name__), function, args, kwargs)
        return followed(trace, function, args, kwargs, arrays)
    return followed(trace, function, args, kwargs)


def _is_numpys_plain(function: Any) -> bool:
    module = ".".join(str(function.__module__).split(".")[:2])
    return module in _NUMPYS_PLAIN and not function.__name__.startswith(_NUMPYS_UNREAD)


@calls(DISPATCHER)
def _dispatcher(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    """A function of NumPy's that other types may take over."""
    if function in OPERATIONS:
        return attempt(trace, OPERATIONS[function], function, args, kwargs)
    if version := _our_version(trace, function.__name__, args, kwargs):
        return followed(trace, version, args, kwargs)
    arrays = arrays_in(trace, (*args, *kwargs.values()))
    if arrays is None or function.__name__.startswith(("save", "load")):
        return None
    if are_large(trace, arrays):
        if function in _AVERAGES and (average := _average(trace, function.__name__, args, kwargs)):
            return average
        python = function.__wrapped__
        if trace.has_device_arrays or any(map(_is_cupys, arrays)):
            python = _cupys_version(function, arrays)
        if type(python) is FunctionType and not _only_dispatches(python):
            return followed(trace, python, args, kwargs, arrays)
    return attempt(trace, Operation(function.__name__), function, args, kwargs)


def _average(trace: Trace, name: str, args: Args, kwargs: Keywords) -> Prepared | None:
    is_ndarray = bool(args) and type(containers.example_of(trace, args[0])) is np.ndarray
    return averages.average(trace, name, args, kwargs) if is_ndarray else None


def _our_version(trace: Trace, name: str, args: Args, kwargs: Keywords) -> Any:
    def is_traced(value: Any) -> bool:
        return (type(value) is trace.stand_in or is_array(value)) and is_large(trace, value)

    if not (args and is_traced(args[0])):
        return None
    if _is_cupys(args[0]):
        return versions.on_device(name, args, kwargs)
    return versions.on_host(name, args, kwargs, is_traced)


def _only_dispatches(python: FunctionType) -> bool:
    return python.__globals__["__name__"].endswith("multiarray")


def _is_cupys(array: Any) -> bool:
    if type(array) in ARRAYS:
        return type(array) not in HOST_ARRAYS
    return array.device != "cpu"


def _cupys_version(function: Any, arrays: Args) -> object:
    if not any(map(_is_cupys, arrays)):
        return function.__wrapped__
    is_usual = function.__module__ == "numpy" and all(map(_is_cupys, arrays))
    return getattr(sys.modules["cupy"], function.__name__, None) if is_usual else None


def _twin_call(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    """A function of CuPy's has the rule of NumPy's of that name, for device arrays."""
    cupy, name = sys.modules["cupy"], function.__name__
    if name == "get_array_module":
        return UNDERSTOOD[id(np.result_type)](trace, function, args, kwargs)
    if getattr(cupy, name, None) is function and args and _is_device_array(trace, args[0]):  # noqa: SIM102
        if version := versions.on_device(name, args, kwargs):
            return followed(trace, version, args, kwargs)
    twin = getattr(np, name, None)
    operation = OPERATIONS.get(twin) if getattr(cupy, name, None) is function else None  # type: ignore[arg-type]
    if operation is None or operation.rule is None:
        return None
    if twin in _TAKING_LIKE:
        operation = _like_cupy(operation, cupy.cuda.runtime.getDevice())
    return _on_device(trace, operation, function, args, kwargs)


@functools.cache
def _like_cupy(operation: Operation, device: int) -> Operation:
    """One for each current device, since a remembered step is known by its rule."""
    assert operation.rule
    rule = functools.partial(operation.rule, like=sys.modules["cupy"])
    own = Operation(operation.name, rule, operation.written, operation.role)
    own.makes = operation.makes
    return own


def _is_device_array(trace: Trace, value: Any) -> bool:
    return (type(value) is trace.stand_in or is_array(value)) and _is_cupys(value)


def _on_device(
    trace: Trace, operation: Operation, function: Any, args: Args, kwargs: Keywords
) -> Prepared:
    arrays = arrays_in(trace, (*args, *kwargs.values()))
    if arrays and not all(map(_is_cupys, arrays)):
        operation = Operation(operation.name, None, operation.written)
    return attempt(trace, operation, function, args, kwargs)


@calls(np.ufunc)
def _ufunc(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    if not _is_known(function):
        return None
    return attempt(trace, ufunc_operation(function), function, args, kwargs)


def _is_known(function: np.ufunc) -> bool:
    """Return whether it is NumPy's or SciPy's. Any other may write to an input, or run Python."""
    name = function.__name__
    return any(getattr(sys.modules.get(module), name, None) is function for module in _OF_UFUNCS)


@calls(MethodType)
def _method(trace: Trace, method: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    owner, function = method.__self__, method.__func__
    if type(owner) is trace.stand_in or is_array(owner):
        return array_method(trace, owner, method.__name__, args, kwargs)
    if is_array_like(owner):
        return None
    return prepared(trace, function, (owner, *args), kwargs)


def array_method(trace: Trace, array: Any, name: str, args: Args, kwargs: Keywords) -> Prepared:
    if name in DEFERRED_METHODS:
        rule, values = DEFERRED_METHODS[name].rule, (array, *args, *kwargs.values())
        if recalled := trace.recall(rule, values, (*kwargs,)):
            return recalled
    if name == "__array_namespace__":
        example = containers.example_of(trace, array)
        return functools.partial(example.__array_namespace__, *args, **kwargs)
    if name in _OPERATORS and not kwargs and arrays_in(trace, args) is not None:
        return prepared(trace, _OPERATORS[name], (array, *args), kwargs)
    python = versions.behind_method(name, _is_cupys(array), (array, *args), kwargs)
    if (
        python
        and is_large(trace, array)
        and not (type(array) is trace.stand_in and array._buffer.is_scalar)
    ):
        given = (array, *args)
        return _average(trace, name, given, kwargs) or followed(trace, python, given, kwargs)
    operation = OPERATIONS.get(getattr(np.ndarray, name, None))  # type: ignore[arg-type]
    if operation is None:
        operation = Operation(name, None, writes_out(1) if name == "get" else writes_any)
    if name.startswith(_NUMPYS_UNREAD):
        method = getattr(array, name) if is_array(array) else array._method(name)
        return unread(trace, method, args, kwargs)
    kind = type(containers.example_of(trace, array))
    return attempt(trace, operation, getattr(kind, name), (array, *args), kwargs)


@calls(MethodWrapperType)
def _special_method(trace: Trace, method: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    is_operator = is_array(method.__self__) and method.__name__ in _OPERATORS
    return (
        array_method(trace, method.__self__, method.__name__, args, kwargs) if is_operator else None
    )


@calls(BuiltinFunctionType)
def _compiled(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    owner, name = function.__self__, function.__name__
    if is_array(owner):
        return array_method(trace, owner, name, args, kwargs)
    if type(owner) is np.ufunc:
        if not _is_known(owner):
            return None
        if function in OPERATIONS:
            return attempt(trace, OPERATIONS[function], function, args, kwargs)
        written = writes_any if name == "at" else writes_out(1)
        return attempt(
            trace, Operation(f"{owner.__name__}.{name}", None, written), function, args, kwargs
        )
    if containers.is_container(owner):
        return containers.method(trace, owner, name, args, kwargs)
    if owner is not None and is_inert(owner) and not name.startswith(_NUMPYS_UNREAD):
        return if_plain(trace, function, args, kwargs)
    if function.__module__ in ("math", "cmath") or (owner is dict and name == "fromkeys"):
        return if_plain(trace, function, args, kwargs)
    if _is_numpys_plain(function) or str(function.__module__).startswith("cupy._core"):
        return attempt(trace, OPERATIONS.get(function) or Operation(name), function, args, kwargs)
    return None


def has_gaps(function: functools.partial[Any]) -> bool:
    return _PLACEHOLDER in map(type, function.args)


@calls(functools.partial)
def _partial(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    if has_gaps(function):
        return None
    return prepared(trace, function.func, (*function.args, *args), {**function.keywords, **kwargs})


def _other(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    kind = type(function)
    if kind.__name__ == "ufunc" and module_of(kind).startswith("cupy"):
        return _cupys_ufunc(trace, function, args, kwargs)
    if kind.__name__ == "cython_function_or_method":
        if str(function.__module__).startswith("cupy._core"):
            return attempt(trace, Operation(function.__name__), function, args, kwargs)
        return None
    method = looked_up(kind, "__call__")
    if type(method) is FunctionType and not is_array_like(function):
        return prepared(trace, method, (function, *args), kwargs)
    return None


def _cupys_ufunc(trace: Trace, kernel: Any, args: Args, kwargs: Keywords) -> Prepared:
    twin = numpy_function(kernel)
    if twin is np.where and len(args) == 3 and not kwargs:
        operation = OPERATIONS[np.where]
    elif isinstance(twin, np.ufunc):
        operation = ufunc_operation(twin)
    else:
        operation = KERNELS.get(kernel.name) or Operation(kernel.name, None, writes_out(kernel.nin))
    return _on_device(trace, operation, kernel, args, kwargs)
