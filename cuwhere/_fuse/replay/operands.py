"""The operands of an operation as a key: all that a rule can learn of them, and no more."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, cast

import numpy as np

from ..._graph.node import Type
from ..._plan import signature
from ..._plan.access import Ints
from ..._plan.dtypes import spelling
from ..._plan.overlap import bounds_meet, owner_id
from .parameters import NUMBERS, exact_key
from .proxy import Proxy
from .trace import Trace
from .values import ARRAYS, HOST_ARRAYS, is_inert

LONGEST_LIST = 256
_BOUNDS = frozenset({int, type(None)})

Key = tuple[Hashable, ...]
# What differs between calls with one key: the arrays, proxies and numbers, depth first.
Subjects = list[Any]
# By id, the arrays that the log does not have yet. They take its next registers, in this order.
Newcomers = dict[int, Any]


class NoKey(Exception):
    """A value may differ from call to call in a way that no key would show."""


def keyed(trace: Trace, values: Sequence[Any], key: Key) -> tuple[Key, Subjects, Newcomers]:
    """Return the key with one more item for each value."""
    subjects, newcomers = Subjects(), Newcomers()
    for value in values:
        kind: type = type(value)
        if kind in NUMBERS:  # the commonest operands need no call
            key += (kind,)
            subjects.append(value)
        elif kind is trace.proxy_type and value._number and not value._form.key:
            key += (value._number if value._trace is trace else None,)
            subjects.append(value)
        else:
            key += (_key_of(trace, value, subjects, newcomers),)
    return key, subjects, newcomers


def is_subject(value: Any, is_in_tuple: bool) -> bool:
    """Return whether it may differ between calls with one key.

    The numbers of a tuple are a shape or an index, and so are part of the key.
    """
    kind = type(value)
    return kind in ARRAYS or issubclass(kind, Proxy) or (kind in NUMBERS and not is_in_tuple)


def is_literal(subject: Any) -> bool:
    """Return whether it is an array whose one item a rule reads, as it does a number."""
    return type(subject) in HOST_ARRAYS and not subject.ndim


def _key_of(trace: Trace, value: Any, subjects: Subjects, newcomers: Newcomers) -> Hashable:
    kind: type = type(value)
    if kind is trace.proxy_type and value._trace is trace:
        form = value._form
        is_stale = form.part is not None and value._barriers != trace.barriers
        if not (is_stale or form.key is None) or value._array is None:
            subjects.append(value)
            return _of_proxy(trace, value, newcomers)
        if trace.is_recording:
            subjects.append(value)
            return _of_array(trace, value._array, newcomers)
        value = value._array
    if type(value) in ARRAYS:
        subjects.append(value)
        is_read = not value.ndim and is_literal(value)
        return _of_literal(trace, value) if is_read else _of_array(trace, value, newcomers)
    if kind is slice and are_usual_bounds(value):
        return slice, value.start, value.stop, value.step
    if (kind is tuple or kind is list) and len(value) <= LONGEST_LIST:
        return _of_nest(trace, value, subjects, newcomers)
    if kind is Type or is_inert(value):
        return exact_key(value)
    raise NoKey


def _of_nest(trace: Trace, nest: Sequence[Any], subjects: Subjects, newcomers: Newcomers) -> Key:
    key: Key = (type(nest),)
    for item in nest:
        if type(item) is slice and are_usual_bounds(item):
            key += ((slice, item.start, item.stop, item.step),)
        elif type(item) not in NUMBERS:
            key += (_key_of(trace, item, subjects, newcomers),)
        elif type(nest) is tuple:
            key += (exact_key(item),)
        else:
            key += (cast(Hashable, type(item)),)
            subjects.append(item)
    return key


def are_usual_bounds(span: slice) -> bool:
    return type(span.start) in _BOUNDS and type(span.stop) in _BOUNDS and type(span.step) in _BOUNDS


def own_of(subject: Any) -> Any:
    """Return the array of the subject's buffer, or its proxy if that has no memory."""
    if isinstance(subject, Proxy) and subject._form.part is not None:
        subject = subject._base
    return subject._array if isinstance(subject, Proxy) and subject._array is not None else subject


def _of_proxy(trace: Trace, proxy: Proxy, newcomers: Newcomers) -> Hashable:
    own = own_of(proxy)
    if not isinstance(own, Proxy):
        if is_literal(own) and not trace.is_recording:
            raise NoKey
        return _of_array(trace, own, newcomers), proxy._form.key
    if not own._number:  # there was no memory for it
        raise NoKey
    return own._number, proxy._form.key


def _of_literal(trace: Trace, array: Any) -> Hashable:
    written = map(trace.registers.__getitem__, trace.writers)
    if array.dtype.hasobject or any(bounds_meet(array, other) for other in written):
        raise NoKey
    return exact_key(array)


def _of_array(trace: Trace, array: Any, newcomers: Newcomers) -> Hashable:
    if id(array) in trace.numbers or id(array) in newcomers:
        return register_of(trace, array, newcomers)
    key: tuple[object, ...]
    if isinstance(array, np.ndarray):
        dtype = array.dtype
        # A conversion tells an unpickled dtype from the builtin one.
        spelt = dtype.num if dtype.isbuiltin else (spelling(dtype),)
        key = type(array), dtype, spelt, array.shape, array.strides, array.flags.num
    else:
        key = (signature.device_fields(array),)
    # Arrays that each own their memory need no comparing.
    owner, owners = owner_id(array), trace.owners
    if owner is None or owner in owners or None in owners:
        key += overlapping(trace, array, newcomers)
    owners.add(owner)
    newcomers[id(array)] = array
    return key


def register_of(trace: Trace, array: Any, newcomers: Newcomers) -> int:
    return trace.numbers.get(id(array)) or trace.place.log.count + 1 + [*newcomers].index(id(array))


def overlapping(trace: Trace, array: Any, newcomers: Newcomers) -> Ints:
    """Return the registers of the arrays that may share memory with this one."""
    known = [(number, trace.registers[number]) for number in trace.numbers.values()]
    known += enumerate(newcomers.values(), trace.place.log.count + 1)
    return tuple(sorted([number for number, other in known if bounds_meet(other, array)]))
