"""The operands of a step, as a key: all that a rule can learn of them, and no more."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .._plan import signature
from .._plan.dtypes import spelling
from .._plan.overlap import bounds_meet, owner_id
from .parameters import NUMBERS, exact_key
from .recording import Registers
from .state import Trace, array_or_none
from .steps import Key, Subjects
from .values import ARRAYS, HOST_ARRAYS, is_inert

LONGEST_LIST = 256
_BOUNDS = frozenset({int, type(None)})


class NoKey(Exception):
    """A value may differ from call to call in a way that no key would show."""


def keyed(
    trace: Trace, registers: Registers, values: Sequence[Any], keywords: Key
) -> tuple[Key, Subjects]:
    """Their key, and the subjects of a step on them. An array that is new gets a register."""
    subjects = [*values]
    keys = [key_of(trace, registers, subjects, at) for at in range(len(values))]
    return (*keywords, *keys), subjects


def key_of(trace: Trace, registers: Registers, subjects: Subjects, at: int) -> Hashable:
    """Of one subject. A stand-in that is as good as its array gives way to that."""
    value = subjects[at]
    kind: type = type(value)
    if kind is trace.stand_in and value._trace is trace:
        buffer = value._buffer
        if buffer.array is None and value._part is None:
            return buffer.slot
        if buffer.is_scalar:
            raise NoKey
        if buffer.array is None:
            return buffer.slot, value._view, value._part, value._is_frozen
        if buffer.node is not None and value._part is not None:
            whole = registers.numbers.get(id(buffer.array)) or _of_newcomer(registers, buffer.array)
            return whole, value._view, value._part, value._is_frozen
        value = subjects[at] = array_or_none(value)
    elif kind in NUMBERS:
        return kind
    elif (kind is tuple or kind is list) and len(value) <= LONGEST_LIST:
        return _of_nest(trace, registers, subjects, value)
    elif kind is slice and are_usual_bounds(value):
        return slice, value.start, value.stop, value.step
    elif kind not in ARRAYS:
        if is_inert(value):
            return exact_key(value)
        raise NoKey
    if not value.ndim and type(value) in HOST_ARRAYS:  # a rule reads it, like a number
        if trace.writers or value.dtype.hasobject:
            raise NoKey
        return exact_key(value)
    return registers.numbers.get(id(value)) or _of_newcomer(registers, value)


def _of_nest(trace: Trace, registers: Registers, subjects: Subjects, nest: Sequence[Any]) -> Key:
    """The numbers of a tuple are a shape or an index, and so no parameters."""
    key: Key = (type(nest),)
    for item in nest:
        if type(item) is slice and are_usual_bounds(item):
            key += ((slice, item.start, item.stop, item.step),)
        elif type(item) in NUMBERS and type(nest) is tuple:
            key += (exact_key(item),)
        else:
            subjects.append(item)
            key += (key_of(trace, registers, subjects, len(subjects) - 1),)
    return key


def are_usual_bounds(span: slice) -> bool:
    return type(span.start) in _BOUNDS and type(span.stop) in _BOUNDS and type(span.step) in _BOUNDS


def _of_newcomer(registers: Registers, array: Any) -> Hashable:
    """With the registers that it overlaps. Arrays that each own their memory need no comparing."""
    key: tuple[object, ...]
    if isinstance(array, np.ndarray):
        dtype = array.dtype
        # A conversion tells an unpickled dtype from the builtin one.
        spelt = dtype.num if dtype.isbuiltin else (spelling(dtype),)
        key = type(array), dtype, spelt, array.shape, array.strides, array.flags.num
    else:
        key = (signature.device_fields(array),)
    owner, owners = owner_id(array), registers.owners
    if owner is None or owner in owners or None in owners:
        key += tuple([n for n in registers.numbers.values() if bounds_meet(registers[n], array)])
    owners.add(owner)
    registers.add(array)
    return key
