"""Prepares a call, with the handler for its callee, for the callee's type, or for its kind."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from ..._adapters.operations import Args, Function, Keywords, Prepared
from ..replay.calls import contained, handed_to, opaque
from ..replay.deferring import recall
from ..replay.trace import Trace, current
from ..replay.values import arrays_in
from ..wrappers import protocol as wrappers
from .classes import looked_up
from .helpers import helper_call
from .kinds import Kind, classify, is_array_like
from .readings import hook

# Prepares a call. None leaves it opaque.
Handler = Callable[[Trace, Any, Args, Keywords], Prepared | None]
H = TypeVar("H", bound=Handler)

UNDERSTOOD: dict[int, Handler] = {}  # by the id of a function that lasts as long as its module
HANDLERS: dict[type | Kind, Handler] = {Kind.INLINED: helper_call}
_PLACEHOLDER: Any = type(vars(functools)["Placeholder"]) if sys.version_info >= (3, 14) else None


def understands(*functions: object) -> Callable[[H], H]:
    """Register the handler of functions that only move references or ask a type, such as `len`."""

    def register(handler: H) -> H:
        UNDERSTOOD.update(dict.fromkeys(map(id, functions), handler))
        return handler

    return register


def calls(*kinds: type | Kind) -> Callable[[H], H]:
    """Register the handler of all callees of these types or kinds."""

    def register(handler: H) -> H:
        HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


@hook
def call(function: Any, /, *args: Any, **kwargs: Any) -> Prepared:
    trace = current.get()
    if kwargs:
        recalled = recall(trace, function, (*args, *kwargs.values()), (*kwargs,))
    else:
        recalled = recall(trace, function, args)
    return recalled or prepared(trace, function, args, kwargs)


def prepared(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared:
    if _PLACEHOLDER and _PLACEHOLDER in map(type, (*args, *kwargs.values())):
        return _with_placeholder(trace, function, args, kwargs)
    if found := wrappers.call(trace, function, args, kwargs):
        return found
    special = UNDERSTOOD.get(id(function)) or HANDLERS.get(type(function))
    handler = special or HANDLERS[classify(function)]
    return handler(trace, function, args, kwargs) or opaque(trace, function, args, kwargs)


def _with_placeholder(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared:
    """Prepare an opaque call with no `partial`, which would take its `Placeholder` for a gap."""
    args, values = handed_to(trace, function, (tuple(args), tuple(kwargs.values())))
    return lambda: function(*args, **dict(zip(kwargs, values)))


def if_plain(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared | None:
    """Prepare a contained call that writes nothing, if it is given plain data."""
    arrays = arrays_in(trace, (*args, *kwargs.values()))
    return None if arrays is None else contained(trace, function, args, kwargs, arrays)


def has_gaps(function: functools.partial[Any]) -> bool:
    return _PLACEHOLDER in map(type, function.args)


@calls(functools.partial)
def _partial(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    if has_gaps(function):
        return None
    return prepared(trace, function.func, (*function.args, *args), {**function.keywords, **kwargs})


@calls(Kind.OPAQUE)
def _object(trace: Trace, callee: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    """Prepare the call of its `__call__`, if that is Python."""
    method = looked_up(type(callee), "__call__")
    if type(method) is FunctionType and not is_array_like(callee):
        return prepared(trace, method, (callee, *args), kwargs)
    return None
