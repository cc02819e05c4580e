"""Kernels that swap the bytes of a dense run, or cast it as NumPy does, called as its loops are.

Numba has no 16-bit floats and LLVM's conversions of them crash on some processors, so they
are done on the bits.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .jit import helper
from .native import load, store, word
from .simd import pick, swap_bytes

STORAGE = {"bool": "uint8", "float16": "uint16", "bfloat16": "uint16"}
U4 = np.uint32
Number: TypeAlias = Any  # a scalar of whichever dtype the variant has; Numba infers it


def swap(width: int, parts: int) -> Callable[..., None]:
    """`parts` is 2 for a complex item, whose halves are swapped one by one."""
    lanes = 32 // width

    def run(_context: int, arguments: int, count: int, _strides: int, _auxdata: int) -> None:
        source, out = word(arguments, 0), word(arguments, 1)
        done, size = 0, word(count, 0) * parts * width
        while done + 32 <= size:
            swap_bytes((width, lanes), (out + done, source + done))
            done += 32
        while done < size:
            pick((1, width, -1), (out + done, source + done))
            done += width

    return run


def part(width: int, imaginary: bool) -> Callable[..., None]:
    """One half of each complex item; `width` is that half's."""
    bits = f"u{width}"

    def run(_context: int, arguments: int, count: int, _strides: int, _auxdata: int) -> None:
        halves, out = word(arguments, 0) + width * imaginary, word(arguments, 1)
        for i in range(word(count, 0)):
            store(bits, out, i, load(bits, halves, 2 * i))

    return run


def cast(source: str, target: str) -> Callable[..., None]:
    read, written = STORAGE.get(source, source), STORAGE.get(target, target)
    decode = {"bool": _truth, "float16": _from_half, "bfloat16": _from_bfloat}.get(source, _same)
    encode = {"bool": _truth, "float16": _to_half, "bfloat16": _to_bfloat}.get(target, _same)
    if target == "bool" and source.endswith("float16"):
        decode = _magnitude
    narrow = _same
    if target.endswith("float16"):
        wide = {"float64": _odd_float, "int32": _odd_float, "uint32": _odd_float}
        narrow = (wide | {"int64": _odd_signed, "uint64": _odd_unsigned}).get(source, _float)
    if "float" in source and "int" in target:
        # As x86 compilers convert, which NumPy leaves it to: -1.0 and 300.0 wrap to uint8.
        narrow = {"uint64": _to_uint64, "uint32": _int64, "int64": _int64}.get(target, _int32)

    def run(_context: int, arguments: int, count: int, _strides: int, _auxdata: int) -> None:
        items, out = word(arguments, 0), word(arguments, 1)
        for i in range(word(count, 0)):
            store(written, out, i, encode(narrow(decode(load(read, items, i)))))

    return run


@helper
def _same(value: Number) -> Number:
    return value


@helper
def _truth(value: Number) -> Number:
    return value != 0


@helper
def _magnitude(bits: Number) -> Number:
    return np.uint16(bits & 0x7FFF)


@helper
def _float(value: Number) -> Number:
    return np.float32(value)


@helper
def _int32(value: Number) -> Number:
    return np.int32(value)


@helper
def _int64(value: Number) -> Number:
    return np.int64(value)


@helper
def _to_uint64(value: Number) -> Number:
    return np.uint64(np.int64(value)) if value < 0 else np.uint64(value)


@helper
def _odd_float(value: Number) -> Number:
    """To float32, making inexact results odd, so that rounding again is rounding once."""
    exact, near = np.float64(value), np.float32(value)
    bits = U4(near.view(U4) - U4(abs(np.float64(near)) > abs(exact)))
    return U4(bits | U4(np.float64(near) != exact)).view(np.float32)


@helper
def _odd_signed(value: Number) -> Number:
    sticky = (value & ~0x7FF) | (0x800 if value & 0x7FF else 0)
    return _odd_float(value if -(2**53) < value < 2**53 else sticky)


@helper
def _odd_unsigned(value: Number) -> Number:
    low = value & np.uint64(0x7FF)
    sticky = (value ^ low) | np.uint64(0x800 if low else 0)
    return _odd_float(value if value < np.uint64(2**53) else sticky)


@helper
def _from_bfloat(bits: Number) -> Number:
    return U4(U4(bits) << 16).view(np.float32)


@helper
def _to_bfloat(value: Number) -> Number:
    bits = np.float32(value).view(U4)
    rounded = U4(bits + U4(0x7FFF) + U4(bits >> 16 & 1))
    return U4(rounded if value == value else U4(bits & 0x80000000 | 0x7FC00000)) >> 16


@helper
def _from_half(bits: Number) -> Number:
    size = U4(bits & 0x7FFF)
    normal = U4(U4(size << 13) + U4(0x70000000 if size >= U4(0x7C00) else 0x38000000))
    subnormal = np.float32(np.float32(np.int32(size)) * np.float32(2.0**-24)).view(U4)
    sign = U4(U4(bits & 0x8000) << 16)
    return U4(sign | (subnormal if size < U4(0x400) else normal)).view(np.float32)


@helper
def _to_half(value: Number) -> Number:
    bits = np.float32(value).view(U4)
    size = U4(bits & 0x7FFFFFFF)
    normal = U4(size - U4(0x38000000) + U4(0xFFF) + U4(size >> 13 & 1)) >> 13
    # Floats just above 0.5 are spaced as subnormal halves are, so the addition rounds.
    subnormal = U4(np.float32(abs(value) + np.float32(0.5)).view(U4) & 0xFFFF)
    half = subnormal if size < U4(0x38800000) else min(U4(normal), U4(0x7C00))
    return U4(bits >> 16 & 0x8000) | (U4(0x7E00) if size > U4(0x7F800000) else half)
