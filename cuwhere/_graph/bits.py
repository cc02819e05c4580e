"""`Bits`: a condition that takes one bit an element."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, Literal

import numpy as np

from .._adapters.routing import is_instance
from .._plan.access import CPU, Access, Array, Term
from .._plan.checks import checked_integer
from .._plan.dtypes import BOOL
from .mapped import Mapped, namespace, private_view


class Bits(Mapped):
    """A condition packed along the last axis of the integer array `words`.

    It holds `length` bits (default: all that remain) from bit `offset`, least significant
    first. `bitorder="big"` reads what `np.packbits` writes.
    """

    __module__ = "cuwhere"

    def __init__(
        self,
        words: Any,
        length: int | None = None,
        *,
        offset: int = 0,
        bitorder: Literal["little", "big"] = "little",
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
        self._words, self._offset, self._bitorder = words, offset, bitorder
        # Only the words that hold its bits, so that neither cost nor plan depends on the rest.
        size = 8 * words.itemsize
        words, access = private_view(
            "words", words[..., offset // size : -(-(offset + length) // size)]
        )
        super().__init__(words, _bit_access(access, length, offset % size, bitorder))

    @classmethod
    def from_arrow(cls, array: Any) -> Bits:
        """View a pyarrow array's validity bitmap: true where a value is present."""
        if not is_instance(array, "pyarrow", "Array"):
            raise TypeError(
                f"from_arrow takes a pyarrow.Array, not {type(array).__name__} "
                "(of a ChunkedArray, take each chunk)"
            )
        arrow = sys.modules["pyarrow"]
        if not _nulls_are_in_bitmap(arrow, array):
            raise TypeError(f"this {array.type} array keeps nulls outside its validity bitmap")
        bitmap = array.buffers()[0]
        if bitmap is not None:
            return cls(np.frombuffer(bitmap, np.uint8), len(array), offset=array.offset)
        byte = np.uint8(0 if array.null_count else 255)
        return cls(np.broadcast_to(byte, (len(array) + 7) // 8), len(array))

    def materialize(self) -> Any:
        return self.expand() if self._access.home is CPU else super().materialize()

    def expand(self) -> Array:
        words, (*outer, length) = self.array, self.shape
        xp, skipped = namespace(words), self._offset % (8 * words.itemsize)
        octets = xp.ascontiguousarray(words, words.dtype.newbyteorder("<")).ravel().view(np.uint8)
        bits = xp.unpackbits(octets, bitorder=self._bitorder)  # flat: it takes at most 32 axes
        rows = bits.reshape(*outer, 8 * words.itemsize * words.shape[-1])
        return xp.ascontiguousarray(rows[..., skipped : skipped + length]).view(bool)

    def _window(self, spans: Sequence[range]) -> Bits:
        *outer, bits = spans
        rows = self._words[tuple(slice(span.start, span.stop) for span in outer)]
        return Bits(rows, len(bits), offset=self._offset + bits.start, bitorder=self._bitorder)

    def __reduce__(self) -> tuple[object, ...]:
        # Through the constructor, because the words come back with other strides.
        rebuild = functools.partial(type(self), offset=self._offset, bitorder=self._bitorder)
        return rebuild, (self._words, self.shape[-1])

    def __repr__(self) -> str:
        return (
            f"Bits(<{self._words.dtype} {self._words.shape}>, length={self.shape[-1]}, "
            f"offset={self._offset}, bitorder={self._bitorder!r})"
        )


def _nulls_are_in_bitmap(arrow: ModuleType, array: Any) -> bool:
    """A dictionary's entries may be null themselves."""
    if isinstance(array, arrow.ExtensionArray):
        return _nulls_are_in_bitmap(arrow, array.storage)
    if arrow.types.is_dictionary(array.type):
        return _nulls_are_in_bitmap(arrow, array.dictionary) and not array.dictionary.null_count
    return not (arrow.types.is_union(array.type) or arrow.types.is_run_end_encoded(array.type))


def _bit_access(words: Access, length: int, offset: int, bitorder: str) -> Access:
    """Bit `b` of a row is at address `b`, plus floor terms for gaps and swapped bytes."""
    *outer, step = (8 * stride for stride in words.strides)
    word_bits, swapped = 8 * words.dtype.itemsize, not words.dtype.isnative
    access = words._replace(
        dtype=BOOL,
        spelling=BOOL.num,
        misalignment=0 if words.home is CPU else words.misalignment,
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
