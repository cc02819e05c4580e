"""The public calls, given the stand-ins of a fused function."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .._adapters.routing import is_stand_in
from .._plan.access import Array


def in_trace(
    name: str, function: Callable[..., Array], args: Sequence[Array], **keywords: Array
) -> Array:
    """The call's result; None if no argument is a stand-in. `where` and `select` are deferred."""
    out = keywords.get("out")
    handle = next(filter(is_stand_in, (*args, out)), None)
    if handle is None:
        return None
    from .._trace.attempt import attempt  # loaded by whoever made the stand-in
    from .._trace.functions import choose
    from .._trace.state import Trace

    def rule(trace: Trace, *operands: object, **keywords: Array) -> Array:
        return choose(trace, operands, name == "select", **keywords)

    deferred = rule if keywords else None
    trace = handle._buffer.trace
    return attempt(trace, f"cuwhere.{name}", deferred, function, args, keywords, [out])
