"""The public calls, given the stand-ins of a fused function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from .._plan.access import Array
from .._trace.standin import NO_KEYWORDS, Rule, attempt
from .._trace.state import Handle


def in_trace(
    function: Callable[..., Array],
    rule: Rule | None,
    args: Sequence[object],
    kwargs: Mapping[str, object] = NO_KEYWORDS,
) -> Array:
    """The call's result; None if no argument is a stand-in."""
    out = kwargs.get("out")
    for value in (*args, out):
        if isinstance(value, Handle):
            cause = f"cuwhere.{function.__name__.strip('_')}"
            return attempt(value._buffer.trace, cause, rule, function, args, kwargs, [out])
    return None
