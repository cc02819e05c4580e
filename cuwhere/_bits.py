"""`Bits`: a condition that takes one bit an element."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import cuwhere

from ._access import Access, Term
from ._operands import Mapped, is_instance, private_view
from ._options import checked_integer


class Bits(Mapped):
    """A condition packed along the last axis of the integer array `words`.

    It holds `length` bits (default: all that remain) from bit `offset`, least significant
    first. `bitorder="big"` reads what `np.packbits` writes.
    """

    dtype = np.dtype(bool)

    def __init__(
        self, words: Any, length: int | None = None, *, offset: int = 0, bitorder: str = "little"
    ) -> None:
        words, access = private_view("words", words)
        if words.dtype.kind not in "iu":
            raise TypeError(f"words must have an integer dtype, not {words.dtype}")
        if not words.ndim:
            raise ValueError("words must have at least one axis")
        if bitorder not in ("little", "big"):
            raise ValueError(f"bitorder must be 'little' or 'big', not {bitorder!r}")
        if bitorder == "big" and words.dtype != np.uint8:
            raise ValueError(f"bitorder='big' needs uint8 words, not {words.dtype}")
        capacity = 8 * words.itemsize * words.shape[-1]
        offset = checked_integer("offset", offset, least=0)
        length = max(capacity - offset, 0) if length is None else length
        length = checked_integer("length", length, least=0)
        if offset + length > capacity:
            raise ValueError(
                f"offset {offset} plus length {length} exceeds the {capacity} bits "
                f"in each row of words {words.shape}"
            )
        self.shape = (*words.shape[:-1], length)
        self._offset = offset
        self._source = words, _bit_access(access, length, offset, bitorder)

    @classmethod
    def from_arrow(cls, array: Any) -> Bits:
        """View a pyarrow array's validity bitmap: true where a value is present."""
        if not is_instance(array, "pyarrow", "Array"):
            raise TypeError(
                f"from_arrow takes a pyarrow.Array, not {type(array).__name__} "
                "(of a ChunkedArray, take each chunk)"
            )
        arrow = sys.modules["pyarrow"]
        if arrow.types.is_union(array.type) or arrow.types.is_run_end_encoded(array.type):
            raise TypeError(f"{array.type} arrays keep their nulls outside a validity bitmap")
        bitmap = array.buffers()[0]
        if bitmap is not None:
            return cls(np.frombuffer(bitmap, np.uint8), len(array), offset=array.offset)
        byte = np.uint8(0 if array.null_count else 255)
        return cls(np.broadcast_to(byte, (len(array) + 7) // 8), len(array))

    def materialize(self) -> Any:
        words, access = self._source
        if access.home == "cuda":
            return cuwhere.where(self, True, False)
        octets = np.ascontiguousarray(words, words.dtype.newbyteorder("<")).view(np.uint8)
        bits = np.unpackbits(octets, axis=-1, bitorder=access.bitorder)  # type: ignore[call-overload]
        return np.ascontiguousarray(bits[..., self._offset :][..., : self.shape[-1]]).view(bool)

    def _window(self, spans: Sequence[range]) -> Bits:
        words, access = self._source
        *outer, bits = spans
        size = 8 * words.itemsize
        first, offset = divmod(self._offset + bits.start, size)
        last = -(-(self._offset + bits.stop) // size)
        rows = words[(*(slice(span.start, span.stop) for span in outer), slice(first, last))]
        return Bits(rows, len(bits), offset=offset, bitorder=access.bitorder)

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, because the words come back with other strides.
        words, access = self._source
        rebuild = functools.partial(type(self), offset=self._offset, bitorder=access.bitorder)
        return rebuild, (words, self.shape[-1])

    def __repr__(self) -> str:
        words, access = self._source
        return (
            f"Bits(<{words.dtype} {words.shape}>, length={self.shape[-1]}, "
            f"offset={self._offset}, bitorder={access.bitorder!r})"
        )


def _bit_access(words: Access, length: int, offset: int, bitorder: str) -> Access:
    """Bit `b` of a row is at address `b`, plus floor terms for gaps and swapped bytes."""
    *outer, step = (8 * stride for stride in words.strides)
    word_bits, swapped = 8 * words.dtype.itemsize, not words.dtype.isnative
    access = words._replace(
        dtype=Bits.dtype,
        shape=(*words.shape[:-1], length),
        strides=(*outer, 1),
        start=offset + (word_bits - 8 if swapped else 0),
        bitorder=bitorder,
        virtual=True,
    )
    along = (*[0] * len(outer), 1)
    if swapped:
        access = access.plus_floor(Term(-16, along, offset, 8))
    gap = step + (word_bits if swapped else -word_bits)
    return access.plus_floor(Term(gap, along, offset, word_bits))
