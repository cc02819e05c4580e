"""One call of a function under a trace."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any, TypeVar

from .._adapters.nests import NESTS, replaced
from .._adapters.routing import module_of
from .._rules.calls import Args, Function, Keywords, Prepared
from .._settings import settings
from .._trace.barrier import finish, real, real_item
from .._trace.observer import Observer
from .._trace.remembered import RememberingTrace
from .._trace.state import Trace, current
from .._trace.values import is_array
from .._wrappers import libraries  # noqa: F401  # it only registers
from .._wrappers.protocol import author_of
from . import builtins, choices, sourceless  # noqa: F401  # the first two bring in every hook
from .callees import KNOWN_PACKAGES, package_of, prepared
from .frames import is_deep
from .readings import reading_of
from .standin import FusedArray
from .worth import sizes_of

F = TypeVar("F", bound=Function)
MOST_HOOKS = 200_000  # of a call that may be short enough for an entry


def unseen(function: F) -> F:
    """`warnings` does not count its frame for `stacklevel`, as it counts none of the import
    system's. It tells those by two words in the name of their file."""
    code = function.__code__
    function.__code__ = code.replace(co_filename="<cuwhere.fuse, unseen like importlib._bootstrap>")
    return function


def why_plain(function: Function, values: Args) -> str | None:
    """Why the function itself is called, if it is."""
    if type(function) is not FunctionType or reading_of(function).code:
        return None
    reading = reading_of(function)
    if reading.has_source:
        return reading.why_not
    obstacle = sourceless.obstacle(function, values)
    return obstacle and f"{reading.why_not}, and {obstacle}"


def has_lost(function: Function, values: Args) -> bool:
    """Whether calls with such arguments rest."""
    if type(function) is not FunctionType:
        return False
    return sizes_of(function, values) in reading_of(function).worth.rests


def started(function: Function, args: Args, kwargs: Keywords) -> Prepared:
    """The call under a trace that remembers, or the plain call if that is as good."""
    if type(function) is FunctionType:
        reading, values = reading_of(function), (*args, *kwargs.values()) if kwargs else args
        may_rest = reading.worth.rests and settings.min_size
        rests = may_rest and reading.worth.rests_now(sizes_of(function, values)) and not is_deep()
        if rests or (reading.code is None and why_plain(function, values)):
            return functools.partial(function, *args, **kwargs)
    return functools.partial(traced_call, RememberingTrace(FusedArray), function, args, kwargs)


@unseen
def observed_call(function: Function, args: Args, kwargs: Keywords, observer: Observer) -> Any:
    """Unless there is a reason `why_plain`."""
    return traced_call(Trace(FusedArray, observer), function, args, kwargs)


@unseen
def traced_call(
    trace: Trace, function: Any, args: Args, kwargs: Keywords, prepare: Function = prepared
) -> Any:
    """Make the call under the trace. `prepare` serves a callee that is not simply followed."""
    reading = reading_of(function) if type(function) is FunctionType else None
    has_no_source = reading is not None and reading.code is None
    is_hooked = not (has_no_source or trace.is_recording)  # so that every holder is noted
    outer = current.get(None)
    try:
        current.set(trace)
        if not is_hooked:
            args, kwargs = _with_stand_ins(trace, args, kwargs)
        if has_no_source:
            result = function(*args, **kwargs)
        elif reading and package_of(function) not in KNOWN_PACKAGES and not author_of(function):
            copy = trace.copy_to_follow(reading, function) or reading.copy_of(function)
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
        trace.twins.clear()  # their stand-ins hold the trace, so the results would wait for `gc`
        trace.dropped.clear()
    if reading and not trace.observer:
        reading.is_promising = bool(reading.code and trace.epoch) and trace.hooks < MOST_HOOKS
    if reading and trace.min_size and not (trace.has_device_arrays or trace.observer):
        worth, gain = reading.worth, trace.gain()  # with its last passes
        if gain < 0 or trace.invested or not worth.is_sure:
            worth.note(sizes_of(function, (*args, *kwargs.values())), gain, trace.invested)
    return result


def _with_stand_ins(trace: Trace, args: Args, kwargs: Keywords) -> tuple[Args, Keywords]:
    made: dict[int, Any] = {}

    def stand_in(value: Any) -> Any:
        if not is_array(value):
            return value
        if id(value) not in made:
            made[id(value)] = trace.adopt(value)
        return made[id(value)]

    args, kwargs = replaced((tuple(args), dict(kwargs)), stand_in, NESTS)
    if trace.observer:
        trace.observer.started([*made.values()])
    return args, kwargs
