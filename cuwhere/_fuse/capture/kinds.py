"""What kind each callee is. One that no table has, and that has no source, is opaque."""

from __future__ import annotations

import enum
import sys
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from ..._adapters.operations import OPERATIONS
from ..._adapters.routing import module_of
from . import contained_names, versions

DISPATCHER = type(np.sum)  # of a function of NumPy's that other types may take over
KNOWN_PACKAGES = ("numpy", "cupy", "cuwhere")  # their functions are not simply inlined
_OF_CORE = {"numpy", "numpy._core", "numpy.lib", "numpy.linalg", "numpy.fft"}
_OF_UFUNCS = "numpy", "numpy._core.umath", "numpy.linalg._umath_linalg", "scipy.special._ufuncs"


class Kind(enum.Enum):
    OPERATION = "it is in the table of operations, which has its rule or says what it writes"
    UFUNC = "it is NumPy's or SciPy's, and writes only to `out`"
    CUPYS = "it may have the rule of NumPy's function of its name"
    CONTAINED = "it touches only its arguments"
    INLINED = "it is Python, whose rewritten copy is given proxies"
    METHOD = "its owner decides"
    OPAQUE = "it may touch anything, and so runs behind a barrier"


def classify(callee: Any) -> Kind:
    kind = type(callee)
    if kind is FunctionType:
        return _of_python(callee)
    if kind is np.ufunc:
        return Kind.UFUNC if is_known_ufunc(callee) else Kind.OPAQUE
    if kind is MethodType or kind is MethodWrapperType:
        return Kind.METHOD
    if kind is BuiltinFunctionType and not _is_module(callee.__self__):
        return Kind.METHOD
    if kind is DISPATCHER or kind is BuiltinFunctionType:
        return Kind.OPERATION if callee in OPERATIONS else _of_compiled(callee)
    if kind.__name__ == "cython_function_or_method":
        return _of_compiled(callee)
    is_cupys_ufunc = kind.__name__ == "ufunc" and module_of(kind).startswith("cupy")
    return Kind.CUPYS if is_cupys_ufunc else Kind.OPAQUE


def _is_module(owner: object) -> bool:
    return owner is None or type(owner) is ModuleType


def _of_python(function: FunctionType) -> Kind:
    if function in OPERATIONS and OPERATIONS[function].rule:
        return Kind.OPERATION
    package = package_of(function)
    if package not in KNOWN_PACKAGES or function.__module__ == versions.__name__:
        return Kind.INLINED
    if package != "numpy":  # after `install`, some of ours are CuPy's
        return Kind.CUPYS
    if not _is_of_core(function):
        return Kind.INLINED
    # Only the listed functions are inlined, so only they lead to NumPy's private ones.
    is_private = function.__name__.startswith("_") or "._" in function.__module__
    is_listed = function.__name__ in contained_names.FUNCTIONS
    return Kind.CONTAINED if is_listed or is_private else Kind.OPAQUE


def _of_compiled(function: Any) -> Kind:
    module = str(function.__module__)
    is_listed = _is_of_core(function) and function.__name__ in contained_names.FUNCTIONS
    is_contained = is_listed or module in ("math", "cmath") or module.startswith("cupy._core")
    return Kind.CONTAINED if is_contained else Kind.OPAQUE


def _is_of_core(function: Any) -> bool:
    return ".".join(str(function.__module__).split(".")[:2]) in _OF_CORE


def is_known_ufunc(function: np.ufunc) -> bool:
    """Return whether it is NumPy's or SciPy's. Any other may write to an input, or run Python."""
    name = function.__name__
    return any(getattr(sys.modules.get(module), name, None) is function for module in _OF_UFUNCS)


def package_of(function: FunctionType) -> str:
    return str(function.__globals__.get("__name__")).partition(".")[0]


def is_array_like(value: object) -> bool:
    """Return whether it is a column, a quantity or the like, whose own code is never inlined."""
    return hasattr(type(value), "__array_ufunc__") or hasattr(type(value), "__array_function__")
