"""Which calls of a function are alike, so that one verdict on backing off serves them all."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from itertools import islice
from types import CellType, FunctionType
from typing import Any

from ..._plan.access import CUDA
from ..ir.log import bytes_of
from ..replay.proxy import Proxy
from ..replay.values import HOST_ARRAYS, INERT, is_array
from ..wrappers.protocol import arrays_for_size
from .classes import own_attributes

# The bit lengths of the bytes of the largest array at hand, and of the largest integer. Then a hash
# of the code that the call may reach through its arguments and cells, since one decorator's wrapper
# serves functions that gain and functions that lose.
Sizes = tuple[int, int, int]
LOOKED_AT = 24  # items of each argument
_ON_DEVICE = 1 << 70  # bytes


def sizes_of(function: Any, arguments: Iterable[Any]) -> Sizes | None:
    """Return what calls that take about as long have in common, or None for device arrays."""
    most = count = 0
    if type(function) is not FunctionType:
        reached = id(function)
    else:
        reached = _code_in_cells(function.__closure__) if function.__closure__ else 0
    for argument in arguments:
        kind = type(argument)
        if kind is int:
            count = max(count, argument)
        elif kind in HOST_ARRAYS:
            most = max(most, argument.nbytes)
        elif kind is FunctionType:
            reached += id(argument.__code__)
        elif issubclass(kind, Proxy):
            most = max(most, _bytes_of(argument))
        elif kind in INERT:
            continue
        elif is_array(argument):
            return None
        else:
            reached += id(kind)
            for value in (*arrays_for_size(argument), *islice(_held_by(argument), LOOKED_AT)):
                if type(value) not in INERT:
                    most = max(most, _bytes_of(value))
    return None if most == _ON_DEVICE else (most.bit_length(), count.bit_length(), reached)


def types_of(arguments: Iterable[Any]) -> tuple[Hashable, ...] | None:
    """Return the types, dtypes and shapes of arrays and the values of the rest, floats aside.

    It is None if an argument holds other objects.
    """
    types: list[Any] = []
    for argument in arguments:
        kind = type(argument)
        if kind in INERT:
            types.append((kind, None if kind is float else repr(argument)))
        elif (issubclass(kind, Proxy) and not argument._form.is_masked) or is_array(argument):
            types.append((argument.device == "cpu", argument.dtype, argument.shape))
        else:
            return None
    return tuple(types)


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
    if issubclass(type(value), Proxy):
        kind = value._form.type
        return _ON_DEVICE if kind.home is CUDA else bytes_of(kind)
    return _ON_DEVICE if is_array(value) else 0
