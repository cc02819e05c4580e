"""What a pass does with a value: the kinds of output, and what each allocates and writes."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .access import Ints, dense_strides
from .folds import Fold

MOST_OUTPUTS = 16  # of one pass
SPAN = 4096  # marks come in whole spans of this many, which are counted together


class Allocation(NamedTuple):
    """A new array."""

    shape: Ints
    dtype: np.dtype
    strides: Ints | None = None  # C order if None


class Kind(NamedTuple):
    """Stores, counts and reductions may share a pass. Each other kind has one to itself."""

    name: str
    tests: bool  # whether it takes the value's truth, and not its items
    in_bits: bool  # whether its addresses count bits
    # The steps that the pass takes through it, from the pass's shape, the dtype and the axes.
    strides: Callable[[Ints, np.dtype, Ints], Ints]
    # The array that it returns, from the pass's shape, the dtype and those strides.
    allocation: Callable[[Ints, np.dtype, Ints], Allocation] | None
    fold: Fold | None = None  # of a reduction, which says what it returns

    def __reduce__(self) -> str | tuple[object, ...]:
        return (reducing, (self.fold,)) if self.fold else self.name.upper()

    def __repr__(self) -> str:
        return self.name


def _whole(extent: int, unit: int) -> int:
    return -(-extent // unit) * unit


def _item_strides(shape: Ints, dtype: np.dtype, axes: Ints) -> Ints:
    return (dtype.itemsize,) if len(shape) == 1 else dense_strides(shape, dtype.itemsize, axes)


def _padded_bit_strides(shape: Ints, *_: object) -> Ints:
    return dense_strides((*shape[:-1], _whole(shape[-1], 8)), 1)


def _bit_strides(shape: Ints, *_: object) -> Ints:
    return dense_strides(shape, 1)


def _no_strides(shape: Ints, *_: object) -> Ints:
    return (0,) * len(shape)


def _packed_rows(shape: Ints, *_: object) -> Allocation:
    return Allocation((*shape[:-1], _whole(shape[-1], 8) // 8), np.dtype(np.uint8))


def _marks(shape: Ints, *_: object) -> Allocation:
    return Allocation((_whole(math.prod(shape), SPAN) // 64,), np.dtype(np.uint64))


def _total(*_: object) -> Allocation:
    return Allocation((), np.dtype(np.int64))


# Its items, in a new array or in a target.
STORE = Kind("store", False, False, _item_strides, Allocation)
# How many of its items are not zero.
COUNT = Kind("count", True, False, _no_strides, _total)
# Its truth as bits, each row starting a byte.
PACK = Kind("pack", True, True, _padded_bit_strides, _packed_rows)
# Its truth as one run of bits, in C order.
MARK = Kind("mark", True, True, _bit_strides, _marks)
# Its items where such bits are set. The marks, their ranks and the result follow the call's data.
EXTRACT = Kind("extract", False, True, _bit_strides, None)


def reducing(fold: Fold) -> Kind:
    """The pass steps through it as through a new array, which is never made."""
    return Kind(f"{fold.function.__name__}.reduce", False, False, _item_strides, None, fold)


class Output(NamedTuple):
    value: int  # its number on the tape
    kind: Kind
    dtype: np.dtype  # of that value
    spelling: Hashable = None
    order: str | Ints = "K"  # of a new array: a letter, or the axes themselves, slowest first
    target: int | None = None  # where the array to write is among the call's data; None if new
    mask: int | None = None  # the bool value that says which items of a target to write

    def allocation(self, shape: Ints, axes: Ints) -> Allocation | None:
        """The new array that it takes in a pass of this shape, if any."""
        kind, dtype = self.kind, self.dtype
        if kind.fold:
            return Allocation(*kind.fold.result(shape))
        if self.target is not None or kind.allocation is None:
            return None
        return kind.allocation(shape, dtype, kind.strides(shape, dtype, axes))


def roots_of(outputs: Sequence[Output]) -> Ints:
    """Return the values that the outputs need: each one's own, and then their masks."""
    masks = [output.mask for output in outputs if output.mask is not None]
    return *(output.value for output in outputs), *masks


def with_roots(outputs: Sequence[Output], roots: Ints) -> tuple[Output, ...]:
    """Return the outputs of a renumbered tape, given the new numbers of `roots_of(outputs)`."""
    masks = iter(roots[len(outputs) :])
    return tuple(
        output._replace(value=root, mask=None if output.mask is None else next(masks))
        for output, root in zip(outputs, roots)
    )
