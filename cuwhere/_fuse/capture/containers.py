"""Lists, tuples and dicts. Those that an inlined frame has made may hold proxies."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import operator
import sys
from collections.abc import Iterable
from types import WrapperDescriptorType
from typing import Any

import numpy as np

from ..._adapters.nests import MAPPINGS, TUPLES, can_be_rebuilt, is_named_tuple, items_in
from ..._adapters.operations import Args, Keywords, Prepared
from ..ir.program import Request, Scope
from ..replay.barrier import METHODS, barrier, real
from ..replay.calls import giving
from ..replay.programs import compute
from ..replay.proxy import Proxy, buffer_of, dtype_of, is_on_device
from ..replay.trace import Trace, current
from ..replay.values import ARRAYS, DEEPEST, INERT, LONG_CONTAINER, arrays_in, is_inert
from ..wrappers.protocol import may_hold_proxies
from .classes import looked_up
from .readings import hook

_MOVING = {"get", "pop", "popitem", "items", "keys", "values", "clear", "reverse"}
_MOVING |= {"__getitem__", "__delitem__"}
_BY_MEMBER = {"add", "discard", "remove"}  # the other methods of a set loop over their arguments
_STORING = {"append": 0, "insert": 1, "setdefault": 1, "__setitem__": 1}  # and where the value is
_DISPLACING = {"pop", "popitem", "clear", "update", "__ior__", "__setitem__", "__delitem__"}
_SIMPLY_COMPARED = (object, int, float, str)


def example_of(trace: Trace, value: Any) -> Any:
    """Return a proxy's array, or an empty one of the same type, dtype and number of axes."""
    if type(value) is not trace.proxy_type:
        return value
    if value._form.is_scalar:
        return np.zeros((), dtype_of(value))[()]
    if (array := value._array) is not None:
        return array
    return _empty(is_on_device(value), value._form.ndim, dtype_of(value))


@functools.lru_cache(maxsize=128)
def _empty(on_device: bool, ndim: int, dtype: np.dtype) -> Any:
    return (sys.modules["cupy"] if on_device else np).empty((0,) * ndim, dtype)


def is_container(value: object) -> bool:
    kind = type(value)
    return kind in (list, tuple, set, frozenset) or kind in MAPPINGS or is_named_tuple(kind)


def is_key(value: Any, depth: int = 0) -> bool:
    """Return whether hashing and comparing it run none of the program's code."""
    kind = type(value)
    if kind in INERT or is_inert(value):
        return True
    if kind is tuple or kind is frozenset:
        return depth < DEEPEST and all(is_key(item, depth + 1) for item in value)
    equal, hashed = looked_up(kind, "__eq__"), looked_up(kind, "__hash__")
    is_simple = type(equal) is WrapperDescriptorType and equal.__objclass__ in _SIMPLY_COMPARED
    return is_simple and (type(hashed) is WrapperDescriptorType or hashed is enum.Enum.__hash__)


def is_long(value: Any) -> bool:
    """Return whether it is a sequence that would take too long to scan at each use."""
    return type(value) in (list, tuple) and len(value) > LONG_CONTAINER


@hook
def made(container: Any) -> Any:
    return current.get().note(container)


@hook
def escaping(value: Any) -> Any:
    """Return the value as it must be where opaque code or another thread may find it."""
    if type(value) in INERT or type(value) in ARRAYS:
        return value
    trace, items = current.get(), items_in([value], TUPLES)
    if any(_may_hold_proxies(trace, item) for item in items):
        barrier(trace, "a store")
    proxies = [item for item in items if isinstance(item, Proxy)]
    if proxies and trace.observer:
        trace.observer.needs_values("a store")
    for owner in {proxy._trace for proxy in proxies if proxy._array is None}:
        wanted = [buffer_of(p) for p in proxies if p._array is None and p._trace is owner]
        compute(owner, "a store", Request(tuple(wanted), (), Scope.ALIKE))
    return real(value)


def with_escaping(function: Any, args: Args, kwargs: Keywords) -> Prepared:
    """Prepare the call of a function that only keeps its arguments."""
    values = escaping((*args, *kwargs.values()))
    keywords = dict(zip(kwargs, values[len(args) :]))
    return functools.partial(operator.call, function, *values[: len(args)], **keywords)


def _may_hold_proxies(trace: Trace, value: Any) -> bool:
    if type(value) in METHODS:
        owners = items_in([value.__self__], TUPLES)
        return trace.proxy_type in map(type, owners) or any(map(may_hold_proxies, owners))
    return id(value) in trace.holders or may_hold_proxies(value)


def _stored(trace: Trace, container: object, values: Args) -> Args:
    return values if id(container) in trace.holders else escaping(tuple(values))


def method(
    trace: Trace, container: Any, name: str, args: Args, kwargs: Keywords
) -> Prepared | None:
    """Prepare the call of a container's method."""
    kind, function = type(container), getattr(container, name, None)
    if function is None:
        return None
    takes_key = name != "append" and bool(args)
    if name in _DISPLACING and (trace.pending or trace.holders):
        if (displaced := _displaced(container, name, args)) is None:
            return None
        trace.dropped.keep(displaced)
    if kind in (set, frozenset):
        is_plain = all(map(is_key, args)) if name in _BY_MEMBER else arrays_in(trace, args) == []
        return functools.partial(function, *args, **kwargs) if is_plain else None
    if name in ("extend", "__iadd__", "update", "__ior__"):
        return _merging(trace, container, function, args, kwargs)
    if takes_key and not (is_key if kind in MAPPINGS else is_inert)(args[0]):
        return None
    if name == "copy" or (name == "__getitem__" and kind is list and type(args[0]) is slice):
        return giving(trace.note(function(*args, **kwargs)))
    if kind is collections.defaultdict and name == "__getitem__" and args[0] not in container:
        return None  # which runs its factory
    if name in _MOVING or (name == "__contains__" and kind in MAPPINGS):
        return functools.partial(function, *args, **kwargs)
    if name in _STORING and not kwargs and not (takes_key and type(args[0]) is slice):
        at = _STORING[name]
        return functools.partial(function, *args[:at], *_stored(trace, container, args[at:]))
    if is_long(container):
        return None
    holds_no_array = arrays_in(trace, (container, *args, *kwargs.values())) == []
    return functools.partial(function, *args, **kwargs) if holds_no_array else None


def _displaced(container: Any, name: str, args: Args) -> Iterable[Any] | None:
    """Return the items that a method may take out of a container, or a few more.

    None if that would take a scan of a long one.
    """
    is_mapping = type(container) in MAPPINGS
    if name in ("pop", "__setitem__", "__delitem__") and args and is_key(args[0]):
        if is_mapping:
            return [container.get(args[0])]
        with contextlib.suppress(IndexError, TypeError):
            return container[args[0]] if type(args[0]) is slice else [container[args[0]]]
    if name == "pop" and type(container) is list:
        return container[-1:]
    if name == "popitem" and type(container) is dict:
        return next(reversed(container.items()), ())
    if len(container) > LONG_CONTAINER:
        return None
    return [*container, *container.values()] if is_mapping else container


def _merging(
    trace: Trace, container: Any, merge: Any, args: Args, kwargs: Keywords
) -> Prepared | None:
    kinds = [*map(type, args)]
    if type(container) is list and kinds in ([list], [tuple]) and not kwargs:
        return functools.partial(merge, _stored(trace, container, args[0]))
    if type(container) is dict and kinds in ([], [dict]):
        entries = dict(*args, **kwargs)
        values = _stored(trace, container, [*entries.values()])
        return functools.partial(merge, dict(zip(entries, values)))
    return None


def joined(trace: Trace, function: Any, a: Any, b: Any) -> Prepared | None:
    """Prepare `a + b`, `a * b` or `a | b` of containers, which only copies references."""
    name, kinds = function.__name__, {type(a), type(b)}
    if name in ("iadd", "ior") and type(a) in (list, dict):
        return method(trace, a, f"__{name}__", [b], {})
    is_join = (name in ("add", "iadd") and kinds in ({list}, {tuple})) or (name, kinds) == (
        "or_",
        {dict},
    )
    if not (is_join or (name == "mul" and kinds in ({list, int}, {tuple, int}))):
        return None
    result = function(a, b)
    return giving(result if type(result) is tuple else trace.note(result))


def construction(trace: Trace, kind: type, args: Args, kwargs: Keywords) -> Prepared | None:
    """Prepare the making of a named tuple, or of a mapping from others."""
    if can_be_rebuilt(kind):
        is_generated = str(kind.__new__.__module__).startswith("namedtuple_")
        if is_generated and looked_up(kind, "__init__") is object.__init__:
            return functools.partial(kind, *args, **kwargs)
    elif kind in MAPPINGS:
        given = args[1:] if kind is collections.defaultdict else args
        adds = kind is collections.Counter and args and kwargs
        if all(type(other) in MAPPINGS for other in given) and not adds:
            return giving(trace.note(kind(*args, **kwargs)))
    return None
