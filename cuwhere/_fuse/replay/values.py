"""Plain data: arrays, values that hold no array and run no code, and builtin nests of these."""

from __future__ import annotations

from collections.abc import Iterable
from types import EllipsisType, NoneType, NotImplementedType
from typing import Any

import numpy as np

from ..._adapters.nests import is_named_tuple
from ..._adapters.routing import is_instance, module_of
from ..._plan.dtypes import is_number
from .proxy import Proxy, is_on_device
from .trace import Trace

DEEPEST = 8  # a nest may hold itself
LONG_CONTAINER = 256  # items, beyond which a barrier is preferred to a scan at each use
HOST_ARRAYS = frozenset({np.ndarray, np.memmap})
ARRAYS: set[type] = {*HOST_ARRAYS}  # and `cupy.ndarray`, once one is met
NUMBERS: set[type] = {bool, int, float, complex}
NUMBERS |= {np.dtype(code).type for code in "?bhilqpBHILQPefdgFDGmM"}
INERT: set[type] = NUMBERS | {str, bytes, np.str_, np.bytes_, range}
INERT |= {NoneType, EllipsisType, NotImplementedType, type(np._NoValue)}  # type: ignore[attr-defined]
_SCALAR_TYPES = (np.generic, bool, int, float, complex, str, bytes)
_COLLECTIONS = frozenset({tuple, list, set, frozenset})


def is_array(value: object) -> bool:
    """Return whether it is a real one, whose type adds nothing to NumPy's or CuPy's."""
    kind = type(value)
    if kind not in ARRAYS and kind.__name__ == "ndarray" and module_of(kind) == "cupy":
        ARRAYS.update([kind] * is_instance(value, "cupy", "ndarray"))
    return kind in ARRAYS


def is_device_array(value: object) -> bool:
    """Return whether it is an array on a device, or the proxy of one."""
    if isinstance(value, Proxy):
        return is_on_device(value)
    return type(value) not in HOST_ARRAYS and is_array(value)


def takes_writes(array: Any) -> bool:
    """Return whether it is aligned and writeable.

    This reads the bits, as asking that of `np.broadcast_arrays`'s result warns.
    """
    aligned_and_writeable, warns = 0x500, 0x80000000
    if not isinstance(array, np.ndarray):
        return True
    return array.flags.num & (aligned_and_writeable | warns) == aligned_and_writeable


def is_inert(value: Any) -> bool:
    kind = type(value)
    if kind in INERT:
        return True
    if kind is type:
        return value in _SCALAR_TYPES or issubclass(value, np.generic) or value is object
    if kind is slice:
        return (
            type(value.start) in INERT and type(value.stop) in INERT and type(value.step) in INERT
        )
    is_others_number = kind.__base__ is np.generic and is_number(value.dtype)  # such as bfloat16
    if is_others_number or issubclass(kind, np.dtype):
        INERT.add(kind)
    return kind in INERT


def arrays_in(trace: Trace, values: Iterable[Any], depth: int = 0) -> list[Any] | None:
    """Return the arrays and this trace's proxies among plain data; None if it is anything else."""
    arrays = []
    for value in values:
        kind = type(value)
        if kind in INERT:
            continue
        if kind is trace.proxy_type:
            if value._trace is not trace:
                return None
            arrays.append(value)
        elif kind in ARRAYS or is_array(value):
            if value.dtype.hasobject:
                return None
            arrays.append(value)
        elif not is_inert(value):
            parts = _parts(value)
            if parts is None or depth > DEEPEST:
                return None
            if not INERT.issuperset(map(type, parts)):
                if (inner := arrays_in(trace, parts, depth + 1)) is None:
                    return None
                arrays += inner
    return arrays


def _parts(value: Any) -> Any:
    kind = type(value)
    if kind in _COLLECTIONS or is_named_tuple(kind):
        return value
    if kind is slice:
        return value.start, value.stop, value.step
    return [*value, *value.values()] if kind is dict else None
