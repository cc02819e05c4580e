"""The pattern of an operand: its signature without the numbers that no plan depends on.

Operands of one pattern order and merge their axes alike and take the same readers, so they share
a structure. Long extents keep only their magnitude; long strides only their sign, their rank and
which axis they continue.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Hashable, Sequence

import numpy as np

from .access import CUDA, Access, Ints

SHORT = 64  # extents below this stay exact
VECTOR = 16  # on a device, only those below this, and the rest are all alike
LONG = 8192  # extents from this on are all alike
_ALL_BUT_SHAPE = operator.itemgetter(1, 4, 0, 2, *range(5, len(Access._fields)))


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
        shape, strides = signature.shape, signature.strides
        if not shape or signature.terms or signature.roll:
            found.append(signature)
            continue
        parts = [_layout(*_ALL_BUT_SHAPE(signature))]
        for extent, stride in zip(shape, strides):
            size = (
                (extent if extent < VECTOR else VECTOR) if signature.home is CUDA else roomy(extent)
            )
            parts += size, strides.index(stride * extent) if stride * extent in strides else None
        found.append(tuple(parts))
    return found


@functools.lru_cache(maxsize=1024)
def _layout(dtype: np.dtype, strides: Ints, *rest: Hashable) -> Hashable:
    """What the crops of one array share."""
    width = dtype.itemsize or 1
    near, ranked = SHORT + 4 * width, sorted(map(abs, strides))
    steps = [s if -near < s < near or len(strides) == 1 else (s > 0, s % width) for s in strides]
    return dtype, *rest, *steps, *[ranked.index(abs(stride)) for stride in strides]
