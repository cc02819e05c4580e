"""One call of a function under a trace."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any, TypeVar

from .._adapters.nests import NESTS, replaced
from .._rules.calls import Args, Function, Keywords
from .._rules.values import is_array
from .._trace.barrier import finish, real, real_item
from .._trace.observer import Observer
from .._trace.remembered import RememberingTrace
from .._trace.state import Trace, current
from . import builtins, sourceless  # noqa: F401  # the first brings in every hook
from .callees import KNOWN_PACKAGES, package_of, prepared
from .readings import reading_of
from .standin import FusedArray
from .worth import sizes_of

F = TypeVar("F", bound=Function)


def unseen(function: F) -> F:
    """`warnings` does not count its frame for `stacklevel`, as it counts none of the import system's.
    It tells those by two words in the name of their file."""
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


@unseen
def traced_call(function: Function, args: Args, kwargs: Keywords, observer: Observer | None) -> Any:
    """Unless there is a reason `why_plain`."""
    trace = Trace(FusedArray, observer) if observer else RememberingTrace(FusedArray)
    outer = current.get(None)
    try:
        current.set(trace)
        run, is_hooked = _started(trace, function, args, kwargs)
        result = run()
        del run
        finish(trace, "the return")
    except BaseException as error:
        finish(trace, "an exception", has_failed=True)
        if type(error).__module__ == "builtins":  # a function with no source may have made it
            error.args = real(error.args)
        raise
    finally:
        current.set(outer)  # type: ignore[arg-type]
    if observer:
        observer.returning(result)
    return real(result) if is_hooked else replaced(result, real_item, NESTS, {})


def _started(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> tuple[Any, bool]:
    """The call to make, and whether the trace will know of each container that holds a stand-in."""
    reading = reading_of(function) if type(function) is FunctionType else None
    has_no_source = reading is not None and reading.code is None
    if trace.is_recording or has_no_source:
        args, kwargs = _with_stand_ins(trace, args, kwargs)
    if has_no_source:
        return functools.partial(function, *args, **kwargs), False
    if reading and package_of(function) not in KNOWN_PACKAGES:
        trace.entering = sizes_of((*args, *kwargs.values()))
        return functools.partial(reading.copy_of(function), *args, **kwargs), not trace.is_recording
    return prepared(trace, function, args, kwargs), not trace.is_recording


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
