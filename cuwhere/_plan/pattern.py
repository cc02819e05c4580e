"""The pattern of an operand: its signature without the numbers that no plan depends on.

Operands of one pattern order and merge their axes alike and take the same readers, so they share
a structure. Long extents keep only their magnitude; long strides only their sign, their rank and
which axis they continue.
"""

from __future__ import annotations

from collections.abc import Hashable

from .access import CUDA, DEVICE, DTYPE, HOME, SHAPE, STRIDES, TERMS, Signature

SHORT = 64  # extents below this stay exact
VECTOR = 16  # on a device, only those below this, and the rest are all alike
LONG = 8192  # extents from this on are all alike


def roomy(extent: int) -> int:
    """One extent for all that share a pattern, which none of those below LONG exceeds."""
    return extent if extent < SHORT else 2 * LONG if extent >= LONG else 1 << extent.bit_length()


def _on_device(extent: int) -> int:
    return extent if extent < VECTOR else VECTOR


def pattern(signature: Signature) -> Hashable:
    shape, kind = signature[SHAPE], _on_device if signature[HOME] is CUDA else roomy
    if not shape or (len(signature) > TERMS and signature[TERMS]):
        return signature
    if len(shape) == 1:
        return signature[:SHAPE], kind(shape[0]), signature[STRIDES:]
    strides, width = signature[STRIDES], signature[DTYPE].itemsize or 1
    near, ranked = SHORT + 4 * width, sorted(map(abs, strides))
    axes = [
        (
            kind(extent),
            stride if -near < stride < near else (stride > 0, stride % width),
            ranked.index(abs(stride)),
            strides.index(stride * extent) if stride * extent in strides else None,
        )
        for extent, stride in zip(shape, strides)
    ]
    return signature[:SHAPE], *axes, signature[DEVICE:]
