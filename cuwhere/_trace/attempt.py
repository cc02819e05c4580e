"""The one way in: defer an operation if its rule allows, else let the library run it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from .._plan.access import Array
from .gather import Declined
from .plainly import as_arrays, plainly
from .settle import relieve
from .state import BUDGET, Trace

Rule = Callable[..., Array]
NO_KEYWORDS: Mapping[str, object] = {}


def attempt(
    trace: Trace,
    cause: str,
    rule: Rule | None,
    function: Callable[..., Array],
    args: Sequence[object],
    kwargs: Mapping[str, object] = NO_KEYWORDS,
    written: Sequence[object] | None = (),
) -> Array:
    """`rule(trace, *args, **kwargs)` if it can be deferred, else `function` on real arrays."""
    if trace.is_over:  # any other stand-in then has its turn
        keywords = {name: as_arrays(value, trace) for name, value in kwargs.items()}
        return function(*as_arrays(args, trace), **keywords)
    why = "it cannot be deferred"
    if rule is not None:
        with trace.lock:
            try:
                if not trace.defers():
                    raise Declined("the error state, the stream or the device has changed")
                if trace.work > BUDGET:
                    relieve(trace)
                return rule(trace, *args, **kwargs)
            except Declined as declined:
                why = str(declined)
            except (TypeError, ValueError, IndexError, OverflowError, AttributeError) as error:
                # NumPy words its own errors best, but CuPy would not raise them at all.
                is_within_rule = error.__traceback__ and error.__traceback__.tb_next
                if is_within_rule and (trace.place or trace.is_recording):
                    raise
                why = "it cannot be deferred with these arguments"
    return plainly(trace, function, args, kwargs, cause, why, written)
