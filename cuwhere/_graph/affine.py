"""The symbolic indices that `project` hands to its index function."""

from __future__ import annotations

import operator
from typing import NoReturn

FORM = "(sum of integer * index + integer) // positive integer"


class Index:
    """`(sum(scales * index) + offset) // divisor`, where None means not yet divided."""

    __array_ufunc__ = None  # so that `np.int64(2) * i` comes to __rmul__

    def __init__(self, scales: tuple[int, ...], offset: int, divisor: int | None = None) -> None:
        self.scales, self.offset, self.divisor = scales, offset, divisor

    def __add__(self, other: object) -> Index:
        other = as_index(other, len(self.scales))._undivided()
        scales = tuple(map(operator.add, self._undivided().scales, other.scales))
        return Index(scales, self.offset + other.offset)

    def __mul__(self, other: object) -> Index:
        factor = _integer(other)
        scales = tuple(scale * factor for scale in self._undivided().scales)
        return Index(scales, self.offset * factor)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __pos__(self) -> Index:
        return self

    def __sub__(self, other: object) -> Index:
        return self + -as_index(other, len(self.scales))

    def __rsub__(self, other: object) -> Index:
        return -self + other

    def __floordiv__(self, other: object) -> Index:
        divisor = _integer(other)
        if divisor <= 0:
            raise TypeError(f"an index must have the form {FORM}, not // {divisor}")
        return Index(self._undivided().scales, self.offset, divisor)

    def _undivided(self) -> Index:
        if self.divisor is not None:
            raise TypeError(f"an index must have the form {FORM}: divide once, and last")
        return self

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError(f"an index must have the form {FORM}: it has no value to test")

    __bool__ = __eq__ = __ne__ = _refuse

    def __repr__(self) -> str:
        parts = [f"{scale}*i{axis}" for axis, scale in enumerate(self.scales) if scale]
        total = " + ".join([*parts, str(self.offset)] if self.offset or not parts else parts)
        return total if self.divisor is None else f"({total}) // {self.divisor}"


def symbols(ndim: int) -> list[Index]:
    return [Index(tuple(int(a == axis) for a in range(ndim)), 0) for axis in range(ndim)]


def as_index(value: object, ndim: int) -> Index:
    if isinstance(value, Index) and len(value.scales) == ndim:
        return value
    return Index((0,) * ndim, _integer(value))


def _integer(value: object) -> int:
    try:
        return operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"an index must have the form {FORM}: {value!r} is no integer") from None
