"""How an operand's items are addressed: the one formula that every reader evaluates."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from enum import StrEnum
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

import numpy as np

Ints = tuple[int, ...]
# A call's operands. Each is an `Array`, but for bits and projections, which hold one.
Data = list[Any]


class Array(Protocol):
    """What NumPy's and CuPy's arrays share. CuPy ships no types."""

    @property
    def shape(self) -> Ints: ...
    @property
    def strides(self) -> Ints: ...
    @property
    def dtype(self) -> np.dtype: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def T(self) -> Array: ...

    # Each library has its own types for these.
    @property
    def data(self) -> Any: ...
    @property
    def device(self) -> Any: ...
    @property
    def flags(self) -> Any: ...

    def __iter__(self) -> Iterator[Any]: ...
    def __getitem__(self, index: Any, /) -> Any: ...
    def __setitem__(self, index: Any, value: Any, /) -> None: ...
    def astype(self, dtype: Any, /) -> Array: ...
    def copy(self) -> Array: ...
    def reshape(self, shape: Sequence[int], /) -> Array: ...
    def transpose(self, axes: Sequence[int], /) -> Array: ...
    def view(self) -> Array: ...


class Term(NamedTuple):
    """`stride * ((sum(scales * index) + residue) // divisor)`; the dividend is never negative."""

    stride: int
    scales: Ints
    residue: int
    divisor: int


class Rolling(Hashable, Protocol):
    """What plans need to know of an array that is read with its addresses wrapping around."""

    @property
    def bounds(self) -> tuple[int, int]: ...
    def of(self, array: Array) -> Array: ...


class Home(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"
    SCALAR = "scalar"  # one typed item on the host; it mixes with device arrays
    WEAK = "weak"  # a Python number
    CONSTANT = "constant"  # a scalar once it is converted: an item that nobody else can reach
    DASK = "dask"
    FOREIGN = "foreign"  # of a type with its own `__array_function__`


CPU, CUDA, SCALAR, WEAK, CONSTANT, DASK, FOREIGN = Home
SCALARS = (SCALAR, WEAK, CONSTANT)


class Access(NamedTuple):
    """An operand without its data: `address = start + sum(strides * index) + sum(terms)`.

    That of a call's operand is its signature: all that a plan may depend on, and no pointer.
    """

    home: Home
    dtype: np.dtype
    spelling: Hashable = None  # tells apart dtypes that compare equal
    shape: Ints = ()
    strides: Ints = ()
    device: int = -1  # also for an empty export, which is on no device in particular
    misalignment: int = 0  # a device pointer modulo 16; on the host, 1 unless items are aligned
    exported: bool = False  # another library's device array, with a stream of its own
    start: int = 0
    terms: tuple[Term, ...] = ()
    bitorder: str = ""  # if set, addresses count bits, not bytes
    virtual: bool = False  # no such array exists: bits, a projection, or an output yet to be made
    roll: Rolling | None = None  # of a virtual operand whose data is the array itself, not rolled

    @property
    def width(self) -> int:
        """The size of an item, in units of address."""
        return 1 if self.bitorder else self.dtype.itemsize

    def take_axes(self, axes: Sequence[int | None]) -> Access:
        """The same items over other axes; None is a new axis that moves nothing."""

        def take(values: Ints, new: int = 0) -> Ints:
            return tuple([new if axis is None else values[axis] for axis in axes])

        terms = self.terms and tuple(t._replace(scales=take(t.scales)) for t in self.terms)
        return self._replace(shape=take(self.shape, 1), strides=take(self.strides), terms=terms)

    def broadcast(self, ndim: int) -> Access:
        if len(self.shape) == ndim and 1 not in self.shape:
            return self
        kept = [axis if extent != 1 else None for axis, extent in enumerate(self.shape)]
        return self.take_axes([None] * (ndim - len(kept)) + kept)

    def span(self) -> tuple[int, int]:
        """Bounds on the addresses: exact without terms, else possibly too wide."""
        if self.roll:
            return self.roll.bounds
        low, high = reach(self.strides, self.shape)
        for term in self.terms:
            ends = reach(term.scales, self.shape)
            moved = [term.stride * ((end + term.residue) // term.divisor) for end in ends]
            low, high = low + min(moved), high + max(moved)
        return self.start + low, self.start + high + self.width

    def joins(self, outer: int, inner: int, extent: int) -> bool:
        """Whether `extent` steps along axis `inner` make one step along axis `outer`."""
        steps = (self.strides, *(term.scales for term in self.terms))
        return all(step[outer] == step[inner] * extent for step in steps)

    def plus_floor(self, term: Term) -> Access:
        """Add a term, folding what needs no division into `start` and `strides`."""
        stride, divisor = term.stride, term.divisor
        scales = [scale if extent > 1 else 0 for scale, extent in zip(term.scales, self.shape)]
        strides = tuple(
            old + (0 if scale % divisor else stride * (scale // divisor))
            for old, scale in zip(self.strides, scales)
        )
        divided = tuple(scale if scale % divisor else 0 for scale in scales)
        low, high = (end + term.residue for end in reach(divided, self.shape))
        whole = low // divisor
        rest = Term(stride, divided, term.residue - whole * divisor, divisor)
        terms = (*self.terms, rest) if stride and high // divisor > whole else self.terms
        return self._replace(start=self.start + stride * whole, strides=strides, terms=terms)


def reach(steps: Sequence[int], shape: Sequence[int]) -> tuple[int, int]:
    """The least and greatest `sum(steps * index)` over a shape."""
    low = high = 0
    for step, extent in zip(steps, shape):
        if extent and step < 0:
            low += step * (extent - 1)
        elif extent:
            high += step * (extent - 1)
    return low, high


def dense_strides(shape: Ints, width: int, axes: Sequence[int] | None = None) -> Ints:
    """Strides of a new array; `axes` runs from slowest to fastest and defaults to C order."""
    strides = [0] * len(shape)
    for axis in reversed(range(len(shape)) if axes is None else axes):
        strides[axis] = width
        width *= shape[axis] or 1
    return tuple(strides)


def array_at(
    address: int, shape: Ints, strides: Ints, typestr: str, owner: object = None
) -> np.ndarray:
    """A NumPy array over the memory at an address, which keeps `owner` alive."""
    layout = {"shape": shape, "strides": strides, "typestr": typestr}
    interface = {"data": (address, False), "version": 3, **layout}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
