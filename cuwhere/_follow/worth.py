"""A function that has lost by being followed runs plainly for a while.

The verdict comes from counts of operations and bytes, so the clock's noise cannot change it. A
function of device arrays is never judged, as its last bits would then change between calls.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from types import CellType, FunctionType
from typing import Any

from .._trace.prices import bytes_of
from .._trace.state import Handle
from .._trace.values import ARRAYS, HOST_ARRAYS, INERT, is_array
from .._wrappers.protocol import arrays_for_size
from .classes import own_attributes

# The bit lengths of the bytes of the largest array at hand, and of the largest integer. Then a hash
# of the code that the call may reach through its arguments and cells, since one decorator's wrapper
# serves functions that gain and functions that lose.
Sizes = tuple[int, int, int]
ON_DEVICE = 1 << 70  # bytes
LOOKED_AT = 24  # items of each argument
SHORTEST_REST, LONGEST_REST = 32, 1 << 16  # calls
RETRY_NS = 10_000  # what trying again may add to each call, on average
LESSONS = 8  # calls
MOST_RESTS = 256


def sizes_of(function: Any, arguments: Iterable[Any]) -> Sizes:
    most = count = 0
    reached = _code_in_cells(function.__closure__) if function.__closure__ else 0
    for argument in arguments:
        kind = type(argument)
        if kind is int:
            count = max(count, argument)
        elif kind in HOST_ARRAYS:
            most = max(most, argument.nbytes)
        elif kind in ARRAYS:
            most = ON_DEVICE
        elif kind is FunctionType:
            reached += id(argument.__code__)
        elif issubclass(kind, Handle):
            most = max(most, _bytes_of(argument))
        elif kind not in INERT:
            reached += id(kind)
            for value in (*arrays_for_size(argument), *islice(_held_by(argument), LOOKED_AT)):
                if type(value) not in INERT:
                    most = max(most, _bytes_of(value))
    return most.bit_length(), count.bit_length(), reached


def _code_in_cells(cells: Iterable[CellType], depth: int = 3) -> int:
    reached = 0
    for cell in cells:
        try:
            value = cell.cell_contents
        except ValueError:  # it is empty
            continue
        if type(value) is FunctionType:
            reached += id(value.__code__)
            reached += _code_in_cells(value.__closure__ or (), depth - 1) if depth else 0
    return reached


def _held_by(value: Any) -> Iterable[Any]:
    kind = type(value)
    if kind is list or kind is tuple:
        return value
    if kind is dict:
        return value.values()
    return own_attributes(value).values()


def _bytes_of(value: Any) -> int:
    if type(value) in HOST_ARRAYS:
        return value.nbytes
    if issubclass(type(value), Handle):
        return bytes_of(value._buffer.type)
    return ON_DEVICE if is_array(value) else 0


class Rest:
    __slots__ = ("calls", "left", "loss")

    def __init__(self, calls: int, loss: float) -> None:
        self.calls, self.left, self.loss = calls, calls, loss


class Worth:
    """Of following one function, by the sizes of its arguments."""

    def __init__(self) -> None:
        self.rests: dict[Sizes, Rest] = {}
        self._lessons = 0  # how many more calls have had something to learn than have not
        self.is_sure = False  # that it gains, so that nobody need look at its arguments

    def note(self, sizes: Sizes, saved: float, invested: float) -> None:
        """After a call that was followed. Learning is a loss only if there is no end to it."""
        self._lessons = (
            min(self._lessons + 1, 2 * LESSONS) if invested else max(self._lessons - 1, 0)
        )
        if self._lessons > LESSONS:
            saved -= invested
        if saved >= 0:
            self.rests.pop(sizes, None)
            self.is_sure = not (self.rests or self._lessons)
            return
        self.is_sure = False
        last, calls = self.rests.get(sizes), max(SHORTEST_REST, int(-saved / RETRY_NS))
        if last:
            calls = max(calls, 4 * last.calls if last.left <= 0 else last.calls)
        if len(self.rests) >= MOST_RESTS:
            self.rests.clear()
        self.rests[sizes] = Rest(min(calls, LONGEST_REST), -saved)

    def rests_now(self, sizes: Sizes, at_stake: float = 0) -> bool:
        """`at_stake` is what a barrier would cost now. A call that is left plain is counted."""
        rest = self.rests.get(sizes)
        if rest is None or rest.left <= 0 or rest.loss <= at_stake:
            return False
        rest.left -= 1
        return True
