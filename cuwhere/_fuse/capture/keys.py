"""What tells two calls of a `trace_once` function apart. Nothing else may change their passes."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from ..._adapters.nests import is_named_tuple
from ..._adapters.operations import Args, Keywords
from ..._plan import signature
from ..._plan.access import Array
from ..._plan.overlap import bounds_meet, owner_id
from ..replay.operands import NoKey
from ..replay.parameters import exact_key
from ..replay.values import ARRAYS, HOST_ARRAYS, is_array, is_inert, takes_writes
from ..rules.gather import is_traced


def key_and_arrays(args: Args, kwargs: Keywords) -> tuple[Hashable, list[Array]]:
    """Return the key of a call of a `trace_once` function, and each of its arrays once."""
    arrays: dict[int, Array] = {}
    key = [_key(value, arrays) for value in ((*args, *kwargs.values()) if kwargs else args)]
    each = [*arrays.values()]
    return (*kwargs, *key, *overlaps(each)), each


def _key(value: Any, arrays: dict[int, Array]) -> Hashable:
    kind: type = type(value)
    if kind in ARRAYS or is_array(value):
        if id(value) in arrays:
            return [*arrays].index(id(value))
        arrays[id(value)] = value
        if kind not in HOST_ARRAYS:
            return signature.device_fields(value)
        if is_traced(value.dtype):
            return kind, signature.host_fields(value), takes_writes(value)
    elif kind is tuple or is_named_tuple(kind):
        return kind, *[_key(item, arrays) for item in value]
    elif is_inert(value) or isinstance(value, enum.Enum):
        return exact_key(value)
    raise NoKey


def overlaps(arrays: Sequence[Array]) -> list[int]:
    """Return for each array the first that it may share memory with, even through others."""
    groups, owners = [*range(len(arrays))], {*map(owner_id, arrays)}
    if len(owners) == len(arrays) and None not in owners:
        return groups
    for earlier, at in itertools.combinations(groups, 2):
        if bounds_meet(arrays[at], arrays[earlier]):
            kept, merged = sorted((groups[at], groups[earlier]))
            groups = [kept if group == merged else group for group in groups]
    return groups
