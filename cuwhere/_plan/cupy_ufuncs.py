"""CuPy's ufuncs as steps of a tape, for those that NumPy lacks or defines in another way."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np

from .dtypes import name_of
from .special import SPECIAL_ON_DEVICE

_INTEGERS = frozenset(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
_LONG = frozenset({"int64", "uint64"})
_FLOATS = frozenset({"float16", "bfloat16", "float32", "float64"})
_COMPLEX = frozenset({"complex64", "complex128"})

# The operands' dtypes for which CuPy's answer is not NumPy's. `kernels/cupy.cuh` has these.
_IN_KERNELS = {
    "copy": _FLOATS,  # to integers: it is how CuPy casts
    "clip": _FLOATS | _INTEGERS | {"bool"},
    "power": _FLOATS | _INTEGERS,
    "multiply_add": _FLOATS,
    **dict.fromkeys(["floor_divide", "remainder"], _FLOATS),
    **dict.fromkeys(["deg2rad", "radians", "rad2deg", "degrees"], _FLOATS),
    **dict.fromkeys(["left_shift", "right_shift", "fmod"], _LONG),
    "reciprocal": _INTEGERS,
}
# CuPy computes these itself.
_LEFT_TO_CUPY = {
    **dict.fromkeys(["gcd", "lcm"], _INTEGERS),
    **dict.fromkeys(["maximum", "minimum", "fmax", "fmin", "power"], _COMPLEX),
    **dict.fromkeys(["less", "less_equal", "greater", "greater_equal"], _COMPLEX),
    "sign": frozenset({"bfloat16"}),
    "nextafter": _FLOATS,
}


class CupyUfunc:
    """What a step needs of a ufunc."""

    nin = nout = 1

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *arrays: Any) -> Any:
        if self.__name__ == "multiply_add":
            return arrays[0] * arrays[1] + arrays[2]
        module = "cupyx.scipy.special" if self.__name__ in SPECIAL_ON_DEVICE else "cupy"
        return getattr(importlib.import_module(module), self.__name__)(*arrays)


@functools.cache
def cupy_ufunc(name: str) -> Any:
    """Return the one object for this name, so that equal steps are equal."""
    return CupyUfunc(name)


def has_cupy_kernel(name: str, dtype: np.dtype) -> bool:
    """Return whether `kernels/cupy.cuh` has this ufunc, for operands of this dtype."""
    return name_of(dtype) in _IN_KERNELS.get(name, ())


def differs_from_numpy(name: str, dtype: np.dtype) -> bool:
    """Return whether CuPy defines this ufunc in its own way, for operands of this dtype."""
    return any(name_of(dtype) in table.get(name, ()) for table in (_IN_KERNELS, _LEFT_TO_CUPY))
