"""Loops and unpacking, which run an iterator's code, or read an array, at every step."""

from __future__ import annotations

import collections
import functools
import gc
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from ..._adapters.nests import TUPLES, items_in
from ..replay.barrier import real_item
from ..replay.calls import computed, handed_to
from ..replay.trace import Trace, current
from ..replay.values import INERT, is_array
from .containers import is_container
from .operators import get_item
from .readings import hook
from .syntax import Pattern

_MAPPINGS = {}, collections.OrderedDict()  # type: ignore[var-annotated]
_VIEWS = [view for m in _MAPPINGS for view in (m.keys(), m.values(), m.items())]
_ITERABLES: list[Any] = [[], (), set(), "", "é", b"", range(0), range(1 << 70), *_VIEWS]
_REVERSED = [reversed([0]), reversed(range(0)), *map(reversed, _VIEWS)]
# Taking their next item only moves a reference.
_INERT = {*map(type, (*_ITERABLES, *map(iter, _ITERABLES), *_REVERSED)), int}
_INERT |= {itertools.product, itertools.combinations, itertools.repeat}
_WRAPPING = {zip, enumerate, reversed, type(iter(np.empty(1)))}


def arrays_iterated(value: Any) -> list[Any] | None:
    """Return the real arrays whose items a loop over it reads; None if that may run other code."""
    kind = type(value)
    if kind in _INERT or (is_container(value) and type(kind.__iter__) is not FunctionType):
        return []
    if is_array(value):
        return [value] if value.ndim < 2 else []
    if kind is itertools.count:  # which adds, and does not say to what
        return [] if all(type(n) in INERT or n is kind for n in gc.get_referents(value)) else None
    if kind is np.broadcast:
        return [items.base for items in value.iters]
    if kind not in _WRAPPING:
        return None
    inner = [*map(arrays_iterated, value.__reduce__()[1])]
    return None if None in inner else [array for arrays in inner if arrays for array in arrays]


@hook
def lent(value: Any) -> Any:
    """Return the value as an iterator may keep it, where no barrier could replace a proxy."""
    trace = current.get()
    if type(value) is trace.proxy_type:
        computed(trace, "a loop over its items", [value])
        return real_item(value)
    if isinstance(value, tuple) and trace.proxy_type in map(type, items_in([value], TUPLES)):
        return trace.note([*value])
    return value if arrays_iterated(value) is not None else handed_to(trace, type(value), value)


@hook
def iterated(value: Any, pattern: Pattern | None) -> Iterable[Any]:
    """Return what a loop is to go over. Its target unpacks each item by the pattern, if any."""
    items = _guarded(current.get(), value)
    wrap = _Opaque if type(items) is _Opaque else map
    return items if pattern is None else wrap(unpacked, items, itertools.repeat(pattern))


class _Opaque(map):  # type: ignore[type-arg]
    """The items of an iterator that runs other code."""


@hook
def ending(items: Iterable[Any]) -> None:
    """Prepare for a generator's `finally`, which runs when a loop leaves it early."""
    trace = current.get()
    if type(items) is _Opaque:
        handed_to(trace, "the end of a loop", None)
    elif trace.pending or trace.holders:
        trace.dropped.keep([items])


def _guarded(trace: Trace, value: Any) -> Iterable[Any]:
    if type(value) is trace.proxy_type:
        array: Any = value
        if array.ndim > 1:
            return (get_item(array, at)() for at in range(len(array)))
        value = lent(value)
    arrays = arrays_iterated(value)
    if arrays is None:
        guard: Callable[[], object] = functools.partial(handed_to, trace, type(value), None)
        value = handed_to(trace, type(value), value)
    elif arrays:
        guard = functools.partial(computed, trace, "a loop over its items", arrays)
    else:
        return value
    # All in C, so that the iterator's caller is the function's own frame.
    return (map if arrays else _Opaque)(operator.itemgetter(1), zip(iter(guard, object()), value))


@hook
def unpacked(value: Any, pattern: Pattern) -> Any:
    """Return the value, ready for Python to take all of its items."""
    if not pattern:
        if type(value) is tuple or type(value) is list:
            return value
        return _ready(current.get(), value)
    items = [*itertools.islice(_guarded(current.get(), value), len(pattern) + 1)]
    if len(items) != len(pattern):
        return items
    return [item if part is None else unpacked(item, part) for item, part in zip(items, pattern)]


def _ready(trace: Trace, value: Any) -> Any:
    if type(value) is trace.proxy_type:
        return [*_guarded(trace, value)]
    arrays = arrays_iterated(value)
    if arrays is None:
        return handed_to(trace, type(value), value)
    computed(trace, "a loop over its items", arrays)
    return value


@hook
def drained(items: Iterator[Any]) -> list[Any]:
    return [*items]
