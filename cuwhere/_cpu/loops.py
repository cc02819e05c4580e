"""NumPy's own inner loops, by address. They give its exact bytes, with nothing to compile.

The interface is experimental (see `np.add._get_strided_loop.__doc__`). Where it is missing, no
pass holds a ufunc, and NumPy computes each first.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any, NamedTuple

import numpy as np

from .._plan.dtypes import is_movable, name_of
from .._plan.interrupts import is_interruption

CAPSULE = b"numpy_1.24_ufunc_call_info"

# NumPy's loops over 16-bit floats go item by item. These give the same bytes through float32.
_TESTS = "less less_equal greater greater_equal equal not_equal isnan isinf isfinite"
_WIDENED = f"{_TESTS} add subtract multiply divide sqrt square".split()


class _CallInfo(ctypes.Structure):
    _fields_ = [
        ("function", ctypes.c_void_p),
        ("context", ctypes.c_void_p),
        ("auxdata", ctypes.c_void_p),
        ("requires_pyapi", ctypes.c_bool),
    ]


class Loop(NamedTuple):
    """Called as `function(context, pointers, &length, strides, auxdata)`."""

    name: str
    function: int
    context: int = 0
    auxdata: int = 0
    owner: object = None
    can_bypass: bool = False  # whether it writes past the cache when a result's register asks


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.lru_cache(maxsize=1024)
def loop(function: Any, dtypes: tuple[np.dtype, ...]) -> Loop | None:
    """The loop that takes exactly these arguments, if it runs without the interpreter."""
    try:
        resolved, capsule = function._resolve_dtypes_and_context((*dtypes, None))
        function._get_strided_loop(capsule)
        info = _CallInfo.from_address(_capsule_pointer(capsule, CAPSULE))
    except (AttributeError, TypeError, ValueError) as error:
        if is_interruption(error):
            raise
        return None
    if info.requires_pyapi or resolved[:-1] != dtypes or not all(map(is_movable, resolved)):
        return None
    return Loop(function.__name__, info.function, info.context or 0, info.auxdata or 0, capsule)


def is_widened(function: np.ufunc, dtype: str) -> bool:
    return dtype.endswith("float16") and function.__name__ in _WIDENED


def holds(function: np.ufunc, dtypes: tuple[np.dtype, ...]) -> bool:
    if is_widened(function, name_of(dtypes[0])) and len(set(dtypes)) == 1:
        dtypes = (np.dtype("f4"),) * len(dtypes)
    return function.nout == 1 and loop(function, dtypes) is not None
