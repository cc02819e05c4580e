"""The pattern of an operand: its signature without the numbers that no plan depends on.

Operands of one pattern order and merge their axes alike and take the same readers, so they share
a structure. Long extents keep only their magnitude; long strides only their sign, their rank and
which axis they continue.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from .access import CUDA, Access, Ints

SHORT = 64  # extents below this stay exact
VECTOR = 16  # on a device, only those below this, and the rest are all alike
LONG = 8192  # extents from this on are all alike


def roomy(extent: int) -> int:
    """One extent for all that share a pattern, which none of those below LONG exceeds."""
    return extent if extent < SHORT else 2 * LONG if extent >= LONG else 1 << extent.bit_length()


def shape_pattern(shape: Ints, on_device: bool) -> Ints:
    return tuple([n if n < VECTOR else VECTOR for n in shape] if on_device else map(roomy, shape))


def patterns(signatures: Sequence[Access]) -> list[Hashable]:
    """Every new shape comes through here, so it is written for speed."""
    found: list[Hashable] = []
    previous = None
    for signature in signatures:
        if signature == previous:
            found.append(found[-1])
            continue
        previous = signature
        home, dtype, spelling, shape, strides, *rest = signature
        if not shape or signature.terms:
            found.append(signature)
            continue
        parts = [home, dtype, spelling, len(shape), *rest]
        for extent in shape:
            parts.append((extent if extent < VECTOR else VECTOR) if home is CUDA else roomy(extent))
        if len(shape) == 1:
            found.append((*parts, strides))
            continue
        width = dtype.itemsize or 1
        near, ranked = SHORT + 4 * width, sorted(map(abs, strides))
        for extent, stride in zip(shape, strides):
            parts += (
                stride if -near < stride < near else (stride > 0, stride % width),
                ranked.index(abs(stride)),
                strides.index(stride * extent) if stride * extent in strides else None,
            )
        found.append(tuple(parts))
    return found
