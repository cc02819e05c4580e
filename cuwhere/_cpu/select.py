"""The kernels that finish a run: select by item width, or pack the mask into bits."""

from __future__ import annotations

from collections.abc import Callable

from .jit import kernel
from .native import load, prefetch, store
from .records import LEFT, OUT, X, Y, operand_at
from .simd import blend, mask_bits


@kernel
def select(width: int) -> Callable[..., None]:
    # 32-byte vectors: wider ones straddle cache lines, as NumPy aligns to 16 bytes.
    lanes, few = 32 // width, max(8 // width, 1)

    def run(out: int, mask: int, x: int, y: int, length: int, operands: int) -> None:
        next_mask, next_out = (
            mask + operand_at(operands, LEFT).ahead,
            out + operand_at(operands, OUT).ahead,
        )
        next_x, next_y = x + operand_at(operands, X).ahead, y + operand_at(operands, Y).ahead
        i = 0
        while i + 2 * lanes <= length:
            at = i * width
            if next_out != out:
                prefetch(next_mask + i)
                prefetch(next_x + at)
                prefetch(next_y + at)
                prefetch(next_out + at)
            blend((width, lanes), (out + at, mask + i, x + at, y + at))
            blend((width, lanes), (out + at + 32, mask + i + lanes, x + at + 32, y + at + 32))
            i += 2 * lanes
        while i + few <= length:
            blend((width, few), (out + i * width, mask + i, x + i * width, y + i * width))
            i += few
        while i < length:
            blend((width, 1), (out + i * width, mask + i, x + i * width, y + i * width))
            i += 1

    return run


@kernel
def pack() -> Callable[..., None]:
    def run(out_bit: int, mask: int, _x: int, _y: int, length: int, _operands: int) -> None:
        out, whole = out_bit >> 3, length >> 5
        for i in range(whole):
            store("u4", out, i, mask_bits((32,), (mask + 32 * i,)))
        for start in range(32 * whole, length, 8):
            byte = 0
            for bit in range(min(8, length - start)):
                byte |= (load("u1", mask, start + bit) != 0) << bit
            store("u1", out, start >> 3, byte)

    return run
