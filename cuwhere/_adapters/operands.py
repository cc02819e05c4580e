"""Splits each argument into its data and a hashable, pointer-free signature."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._plan import dtypes, signature
from .._plan.access import CUDA, DASK, FOREIGN, SCALAR, WEAK, Access, Array
from .._plan.dtypes import OBJECT, PYTHON_NUMBERS, numpy_where, spelling
from .routing import follows_numpy, is_instance, module_of, own_array
from .wrap import HOST_ARRAYS, Wrapped

Described = tuple[Any, Access]

_WEAK = {kind: Access(WEAK, np.dtype(kind)) for kind in (bool, *PYTHON_NUMBERS)}
_NUMBERS = _WEAK | {d.type: Access(SCALAR, d, d.num) for d in map(np.dtype, "?bhilqBHILQefdFD")}

# For the types met so far whose every instance is used as it is.
SIGNATURES: dict[type, Callable[[Any], signature.Fields]] = {
    np.ndarray: signature.host_fields,
    **{kind: lambda number: _NUMBERS[type(number)] for kind in _NUMBERS},
}


def describe(operand: Any) -> Described:
    """Whatever `np.where` would just convert to an array is converted here, once."""
    kind: Any = type(operand)
    if kind in SIGNATURES:
        return operand, signature.named(SIGNATURES[kind](operand))
    if (array := own_array(operand)) is not operand:
        return describe(array)
    if _has_only_array_method(kind):
        return describe(np.asarray(operand.__array__()))
    if is_instance(operand, "cupy", "ndarray"):
        if hasattr(operand, "exporter") and module_of(kind).startswith("cuwhere"):
            from .interface import describe_view

            return describe_view(operand)
        SIGNATURES[kind] = signature.device_fields
        return describe(operand)
    if is_instance(operand, "dask.array", "Array"):
        return operand, Access(DASK, operand.dtype, spelling(operand.dtype), operand.shape)
    if not isinstance(operand, np.ndarray | np.generic) and _exports(operand):
        from .interface import describe_view, view

        return describe_view(view(operand))
    if kind is not Wrapped and not follows_numpy(kind):
        return operand, Access(FOREIGN, OBJECT)
    return describe(_weakened(operand) if _is_weak_subclass(operand) else np.asarray(operand))


@functools.lru_cache(maxsize=256)
def _has_only_array_method(kind: type) -> bool:
    """Such as a pandas column. Asking it for other interfaces, as `np.asarray` does, would go
    through its `__getattr__` and take ten times as long."""
    others = "__array_function__", "__array_interface__", "__cuda_array_interface__"
    asks = hasattr(kind, "__array__") and hasattr(kind, "__getattr__")
    return asks and not any(hasattr(kind, name) for name in others)


def _exports(operand: object) -> bool:
    """A wrapper, such as a quantity, may pass on the interface of the array inside it."""
    declared = hasattr(type(operand), "__cuda_array_interface__") or follows_numpy(type(operand))
    return (declared or "__cuda_array_interface__" in getattr(operand, "__dict__", ())) and hasattr(
        operand, "__cuda_array_interface__"
    )


def _is_weak_subclass(operand: object) -> bool:
    is_number = isinstance(operand, PYTHON_NUMBERS) and not isinstance(operand, np.generic)
    return is_number and _subclasses_are_weak()


@functools.cache
def _subclasses_are_weak() -> bool:
    """NumPy 2.0 promotes an IntEnum member as a Python integer; later versions as an int64."""
    return numpy_where(True, np.uint8(0), type("Member", (int,), {})()).dtype == np.uint8


def _weakened(number: object) -> complex:
    return next(kind(number) for kind in PYTHON_NUMBERS if isinstance(number, kind))


def describe_out(out: Any, dtype: np.dtype | None) -> tuple[Array, Access]:
    out = own_array(out)
    if type(out) in HOST_ARRAYS:
        target, fields, writeable = out, signature.of_host(out), out.flags.writeable
    else:
        target, fields = describe(out)
        if fields.home is not CUDA:
            raise TypeError(f"out must be a plain NumPy or device array, not {type(out).__name__}")
        writeable = target is out or not out.__cuda_array_interface__["data"][1]
    if not writeable:
        raise ValueError(f"out is read-only (shape {target.shape}, dtype {target.dtype})")
    if dtype is not None and dtype != target.dtype:
        raise TypeError(f"dtype is {dtype}, but out has dtype {target.dtype}")
    return target, fields


def as_weak_list(name: str, branch: Any, dtype: np.dtype) -> object:
    """A list of Python numbers takes a requested dtype as one of them would."""
    kinds = _kinds_in(branch)
    if not kinds <= _WEAK.keys():
        return branch
    for kind in kinds:
        dtypes.check_cast(name, _WEAK[kind], dtype)
    return dtypes.cast(name, branch, dtype)


def _kinds_in(items: Sequence[Any]) -> set[type]:
    kinds = set(map(type, items))
    if kinds.isdisjoint((list, tuple)):
        return kinds
    inner = (_kinds_in(item) for item in items if type(item) in (list, tuple))
    return (kinds - {list, tuple}).union(*inner)
