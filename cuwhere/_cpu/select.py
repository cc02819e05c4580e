"""The kernels that finish a run: select by item width, or pack the mask into bits."""

from __future__ import annotations

from collections.abc import Callable

from .jit import kernel
from .native import load, store
from .simd import blend, mask_bits


@kernel
def select(width: int) -> Callable[..., None]:
    many, few = max(64 // width, 16), 8

    def run(out: int, mask: int, x: int, y: int, length: int) -> None:
        i = 0
        while i + many <= length:
            blend((width, many), (out + i * width, mask + i, x + i * width, y + i * width))
            i += many
        while i + few <= length:
            blend((width, few), (out + i * width, mask + i, x + i * width, y + i * width))
            i += few
        while i < length:
            blend((width, 1), (out + i * width, mask + i, x + i * width, y + i * width))
            i += 1

    return run


@kernel
def pack() -> Callable[..., None]:
    def run(out_bit: int, mask: int, _x: int, _y: int, length: int) -> None:
        out, whole = out_bit >> 3, length >> 5
        for i in range(whole):
            store("u4", out, i, mask_bits((32,), (mask + 32 * i,)))
        for start in range(32 * whole, length, 8):
            byte = 0
            for bit in range(min(8, length - start)):
                byte |= (load("u1", mask, start + bit) != 0) << bit
            store("u1", out, start >> 3, byte)

    return run
