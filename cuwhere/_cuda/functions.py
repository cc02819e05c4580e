"""The operations that a kernel can hold, and how each is spelt in CUDA."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._plan.costs import COSTLY_ON_DEVICE, TRANSCENDENTAL
from .._plan.cupy_ufuncs import CupyUfunc, has_cupy_kernel
from .._plan.dtypes import is_number, is_short_float, name_of
from .._plan.special import SPECIAL_ON_DEVICE
from .._plan.tape import CAST, LOOK_UP, Op, Step, Ufunc

# The functions of `kernels/functions.cuh` and `kernels/transcendental.cuh`, by ufunc name.
OF_ANY_NUMBER = """add subtract multiply divide negative positive conjugate absolute square maximum
    minimum fmax fmin clip less less_equal greater greater_equal equal not_equal isnan isinf
    isfinite logical_and logical_or logical_xor logical_not _ones_like""".split()
OF_REALS = TRANSCENDENTAL.union(
    """fabs sign signbit copysign rint floor ceil trunc deg2rad radians rad2deg degrees heaviside
    bitwise_and bitwise_or bitwise_xor invert left_shift right_shift bitwise_count nextafter spacing
    reciprocal sqrt floor_divide remainder fmod gcd lcm ldexp frexp modf""".split()
)
# These take 16-bit floats as they are. All others widen them, and round the result.
ON_BITS = "negative positive conjugate absolute fabs copysign signbit nextafter spacing".split()
# Those of `kernels/bytes.cuh`.
BY_WORDS = """add subtract less less_equal greater greater_equal equal not_equal maximum minimum
    bitwise_and bitwise_or bitwise_xor invert logical_and logical_or logical_xor
    logical_not""".split()
OF_BOOLS = {"add": "bitwise_or", "invert": "logical_not"}
PARTS = {Op.REAL: "re", Op.IMAG: "im"}

TYPES = {
    "bool": "Bool",
    "float16": "Half",
    "bfloat16": "BFloat",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
}


class Argument(NamedTuple):
    pack: str
    dtype: np.dtype
    is_one_or_zero: bool  # a computed bool; one from memory may be any byte
    is_lone: bool  # one item stands for all of it


def has_function(function: np.ufunc, dtypes: Sequence[np.dtype]) -> bool:
    name = function.__name__
    if _is_cupys(function):
        return has_cupy_kernel(name, dtypes[0])
    real = all(dtype.kind != "c" for dtype in dtypes)
    known = name in OF_ANY_NUMBER or (real and (name in OF_REALS or name in SPECIAL_ON_DEVICE))
    return known and all(map(is_number, dtypes))


def _is_cupys(function: object) -> bool:
    """Return whether CuPy's own definition is meant, where NumPy has another."""
    return type(function) is CupyUfunc and function.__name__ not in SPECIAL_ON_DEVICE


def type_name(dtype: np.dtype) -> str:
    return TYPES.get(name_of(dtype)) or f"{dtype.kind}{8 * dtype.itemsize}"


def is_costly(step: Step) -> bool:
    """Whether it pays to test that a pack needs this step."""
    return isinstance(step.op, Ufunc) and step.op.function.__name__ in COSTLY_ON_DEVICE


def pack_of(step: Step, arguments: Sequence[Argument], by_words: bool) -> str:
    """The step as an expression over packs. With `by_words`, bytes may go four at a time."""
    result, first = type_name(step.dtype), arguments[0].dtype
    items = [f"{argument.pack}.get(i)" for argument in arguments]
    if step.op is CAST:
        return _of_items(result, f"cast<{result}>({items[0]})")
    if step.op is LOOK_UP:
        return _of_items(result, f"look_up<{result}>({arguments[0].pack}, {', '.join(items[1:])})")
    if isinstance(step.op, Op):
        return _of_items(result, f"{items[0]}.{PARTS[step.op]}")

    function = step.op.function
    name = function.__name__ + f"{step.op.result}" * (function.nout > 1)
    is_scalar_power = name in ("power", "float_power") and arguments[1].is_lone
    is_scalar_power &= first.kind not in "iu"
    if _is_cupys(function):
        call = f"cupy_ufunc::{'power_by_scalar' if is_scalar_power else name}<{result}>"
        widened = ", ".join(f"widened({item})" for item in items)
        return _of_items(result, f"narrowed<{result}>({call}({widened}))")
    if first.kind == "b":
        name = OF_BOOLS.get(name, name)
    if is_scalar_power:
        name = f"power_by_scalar<{int(_root_keeps_sign(function, first))}>"
    if by_words and name in BY_WORDS and first.itemsize == 1:
        call = f"bytes::{name}<{type_name(first)}>({', '.join(map(_word, arguments))})"
        return f"of_words<{result}, N>([&](int w) {{ return {call}; }})"
    on_bits = name in ON_BITS or (name, name_of(first)) == ("sign", "bfloat16")
    if not (on_bits and is_short_float(first)):
        items = [f"widened({item})" for item in items]
    return _of_items(result, f"narrowed<{result}>(ufunc::{name}({', '.join(items)}))")


def _root_keeps_sign(power: np.ufunc, dtype: np.dtype) -> bool:
    """Whether NumPy takes `sqrt` for a scalar exponent of 0.5. It varies by version and dtype."""
    return bool(np.signbit(power(np.full(2, -0.0, dtype), np.array(0.5, dtype))[0]))


def _of_items(kind: str, item: str) -> str:
    return f"Pack<{kind}, N>::of([&](int i) {{ return {item}; }})"


def _word(argument: Argument) -> str:
    word = f"{argument.pack}.word[w]"
    is_ready = argument.dtype.kind != "b" or argument.is_one_or_zero
    return word if is_ready else f"bytes::truths({word})"
