"""The operands of a step, as a key: all that a rule can learn of them, and no more."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from .._plan import signature
from .._plan.overlap import bounds_meet
from .buffers import takes_writes
from .parameters import NUMBERS, exact_key
from .recording import Registers
from .state import Handle, Trace, array_or_none
from .steps import Subjects
from .values import ARRAYS, HOST_ARRAYS, is_inert

LONGEST_LIST = 256


class NoKey(Exception):
    pass


def keys_of(
    trace: Trace,
    registers: Registers,
    values: Iterable[Any],
    subjects: Subjects,
    numbers: list[Any],
) -> list[Hashable]:
    """Adds their arrays to `subjects`, and what may be parameters to `numbers`. An array that the
    trace has not met gets a register."""
    keys: list[Hashable] = []
    for value in values:
        kind: type = type(value)
        if kind is trace.stand_in and value._trace is trace:
            if value._part is None and value._buffer.array is None:
                subjects.append(value)
                keys.append(value._buffer.slot)
            else:
                keys.append(_of_stand_in(trace, registers, value, subjects))
        elif kind in NUMBERS:
            numbers.append(value)
            keys.append(kind)
        elif kind in ARRAYS:
            keys.append(_of_array(trace, registers, value, subjects))
        elif (kind is tuple or kind is list) and len(value) <= LONGEST_LIST:
            exact: list[Any] = []  # the numbers of a shape or an index
            inner = keys_of(trace, registers, value, subjects, exact if kind is tuple else numbers)
            keys.append((kind, *inner, *map(exact_key, exact)))
        elif is_inert(value):
            keys.append(exact_key(value))
        else:
            raise NoKey
    return keys


def _of_stand_in(
    trace: Trace, registers: Registers, handle: Handle, subjects: Subjects
) -> Hashable:
    buffer, array = handle._buffer, array_or_none(handle)
    if buffer.is_scalar:
        raise NoKey
    if array is not None and (buffer.node is None or handle._part is None):
        return _of_array(trace, registers, array, subjects)
    subjects.append(handle)
    form = handle._view, handle._part, handle._is_frozen
    if array is None:
        return buffer.slot, *form
    return _of_array(trace, registers, buffer.array, []), *form, takes_writes(array)


def _of_array(trace: Trace, registers: Registers, array: Any, subjects: Subjects) -> Hashable:
    if not array.ndim and type(array) in HOST_ARRAYS:  # a rule reads it, like a number
        if trace.writers or array.dtype.hasobject:
            raise NoKey
        return exact_key(array)
    subjects.append(array)
    return registers.numbers.get(id(array)) or _of_newcomer(registers, array)


def _of_newcomer(registers: Registers, array: Any) -> Hashable:
    """With the registers that it overlaps. Arrays that each own their memory need no comparing."""
    key: tuple[object, ...]
    if isinstance(array, np.ndarray):
        flags = array.flags
        key = type(array), signature.host_fields(array), flags.num
        owner = id(array) if flags.owndata else None
    else:
        key, memory = (signature.device_fields(array),), array.data.mem
        owner = id(memory) if type(memory).__name__ == "PooledMemory" else None
    owners = registers.owners
    if owner is None or owner in owners or None in owners:
        key += tuple([n for n in registers.numbers.values() if bounds_meet(registers[n], array)])
    owners.add(owner)
    registers.add(array)
    return key
