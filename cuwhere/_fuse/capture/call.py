"""One call of a function under a trace."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from ..._adapters.nests import NESTS, replaced
from ..._adapters.operations import Args, Function, Keywords, Prepared
from ..._adapters.routing import module_of
from ..._settings import settings
from ..ir.log import Mode
from ..replay.barrier import finish, real, real_item
from ..replay.calls import then
from ..replay.observed import ObservedTrace
from ..replay.observer import Observer
from ..replay.proxy import adopt
from ..replay.trace import Trace, current
from ..replay.values import is_array
from ..wrappers import libraries  # noqa: F401  # it only registers
from ..wrappers.protocol import author_of
from . import builtins, choices, cupy_calls, sourceless  # noqa: F401  # three only register
from .array_proxy import ArrayProxy
from .backoff import TRACED, Backoff, Verdict
from .callees import prepared
from .contents import unbound
from .frames import is_deep
from .helpers import DeviceWatch, is_opaque_on_device
from .kinds import KNOWN_PACKAGES, package_of
from .readings import reading_of
from .sizes import sizes_of

F = TypeVar("F", bound=Function)
Start = Callable[[Function, Args, Keywords, Verdict], Prepared]
_OF_COMPILED = Backoff()  # of all the callables that have no code, each under its own id


def unseen(function: F) -> F:
    """Hide the function's frame from the `stacklevel` of a warning.

    `warnings` skips the import system's frames, which it tells by two words in their file's name.
    """
    code = function.__code__
    function.__code__ = code.replace(co_filename="<cuwhere.fuse, unseen like importlib._bootstrap>")
    return function


def why_plain(function: Function, values: Args) -> str | None:
    """Return why the function itself is called, if it is."""
    if type(function) is not FunctionType or reading_of(function).code:
        return None
    reading = reading_of(function)
    if reading.has_source:
        return reading.why_not
    obstacle = sourceless.obstacle(function, values)
    return obstacle and f"{reading.why_not}, and {obstacle}"


def has_lost(function: Function, values: Args) -> bool:
    """Return whether calls with such arguments have backed off."""
    function, values, _ = unbound(function, values, {})
    return _backoff_of(function).is_plain(sizes_of(function, values))


def _backoff_of(function: Function) -> Backoff:
    return reading_of(function).backoff if type(function) is FunctionType else _OF_COMPILED


def traced(function: Function, args: Args, kwargs: Keywords, verdict: Verdict) -> Prepared:
    """Prepare the call under a new trace."""
    trace = Trace(ArrayProxy, Mode(settings.min_size))
    return functools.partial(traced_call, trace, function, args, kwargs, prepared, verdict)


def started(function: Function, args: Args, kwargs: Keywords, start: Start = traced) -> Prepared:
    """Prepare the call with `start`, or else the plain call if that is as good."""
    inner, values = function, (*args, *kwargs.values()) if kwargs else args
    if type(function) is FunctionType:
        reading = reading_of(function)
        if reading.code is None and why_plain(function, values):
            return functools.partial(function, *args, **kwargs)
        backoff = reading.backoff
    else:
        inner, values, _ = unbound(function, values, {})
        backoff = _backoff_of(inner)
    if not settings.min_size or is_deep():
        return start(function, args, kwargs, TRACED)
    if (sizes := sizes_of(inner, values)) is None:
        return _on_device(function, args, kwargs, start)
    verdict = backoff.verdict(sizes)
    is_plain, timer = verdict.next_call()
    if is_plain:
        call: Prepared = functools.partial(function, *args, **kwargs)
    else:
        call = start(function, args, kwargs, verdict)
    return then(call, timer.stop) if timer else call


def _on_device(function: Function, args: Args, kwargs: Keywords, start: Start) -> Prepared:
    reading = reading_of(function) if type(function) is FunctionType else None
    if not (reading and reading.code) or reading.has_branches or reading.is_promising:
        return start(function, args, kwargs, TRACED)
    if is_opaque_on_device(reading, args, kwargs):
        return functools.partial(function, *args, **kwargs)
    trace, watch = Trace(ArrayProxy, Mode(settings.min_size)), DeviceWatch(reading, args, kwargs)

    def after(result: Any) -> Any:
        if not (trace.operations or trace.epoch):
            watch.deferred_nothing()
        return result

    return then(functools.partial(traced_call, trace, function, args, kwargs), after)


@unseen
def observed_call(function: Function, args: Args, kwargs: Keywords, observer: Observer) -> Any:
    """Make the call under an observer. There must be no reason `why_plain`."""
    mode = Mode(0 if observer.takes_any_size else settings.min_size, False, observer.leaves_casts)
    return traced_call(ObservedTrace(ArrayProxy, mode, observer), function, args, kwargs)


@unseen
def traced_call(
    trace: Trace,
    function: Any,
    args: Args,
    kwargs: Keywords,
    prepare: Function = prepared,
    verdict: Verdict = TRACED,
) -> Any:
    """Make the call under the trace. `prepare` serves a callee that is not simply inlined."""
    reading = reading_of(function) if type(function) is FunctionType else None
    has_no_source = reading is not None and reading.code is None
    is_hooked = not (has_no_source or trace.is_recording)  # so that every holder is noted
    outer = current.get(None)
    try:
        current.set(trace)
        if not is_hooked:
            args, kwargs = _with_proxies(trace, args, kwargs)
        if has_no_source:
            result = function(*args, **kwargs)
        elif reading and package_of(function) not in KNOWN_PACKAGES and not author_of(function):
            copy = trace.copy_to_inline(reading, function) or reading.copy_of(function)
            result = copy(*args, **kwargs)
        else:
            result = prepare(trace, function, args, kwargs)()
        trace.temporaries.clear()
        finish(trace, "the return")
        trace.returning(result)
        result = real(result) if is_hooked else replaced(result, real_item, NESTS, {})
    except BaseException as error:
        finish(trace, "an exception", has_failed=True)
        if module_of(type(error)) == "builtins":  # a function with no source may have made it
            error.args = real(error.args)
        raise
    finally:
        current.set(outer)  # type: ignore[arg-type]
        trace.real_tuples.clear()  # their proxies hold the trace, so results would wait for `gc`
        trace.dropped.clear()
    if reading and not trace.observer:
        reading.is_promising = bool(reading.code and trace.epoch)
    verdict.hear_of(trace)
    return result


def _with_proxies(trace: Trace, args: Args, kwargs: Keywords) -> tuple[Args, Keywords]:
    made: dict[int, Any] = {}

    def proxy(value: Any) -> Any:
        if not is_array(value):
            return value
        if id(value) not in made:
            made[id(value)] = adopt(trace, value)
        return made[id(value)]

    args, kwargs = replaced((tuple(args), dict(kwargs)), proxy, NESTS)
    trace.started([*made.values()])
    return args, kwargs
