"""What is not deferred: the library's call on real arrays, and its results as stand-ins."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from types import EllipsisType, NoneType

import numpy as np

from .._adapters.routing import items_in
from .._plan.access import Array
from .._plan.overlap import bounds_meet
from .._settings import settings
from .buffers import expose, realize
from .gather import is_plain_array, is_traced
from .state import ARRAY_WORK, Handle, Memory, Trace, array_behind, is_exposed

# Values that neither are nor keep an array.
INERT = (int, float, complex, str, bytes, NoneType, EllipsisType, slice, range, type, np.dtype)
INERT += (np.number, np.bool_, np.datetime64, np.timedelta64)  # type: ignore[assignment]


def plainly(
    trace: Trace,
    function: Callable[..., Array],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    cause: str,
    why: str,
    written: Sequence[object] | None = None,
) -> Array:
    """`function` may write to the arrays within `written`; to any, if that is None."""
    given = [*items_in([*args, *kwargs.values()])]
    handles = [value for value in given if isinstance(value, Handle)]
    others = [value for value in given if not isinstance(value, (Handle, *INERT))]
    is_opaque = not all(map(is_plain_array, others))
    own = []
    for handle in handles:
        buffer = handle._buffer
        if is_opaque or buffer.trace is not trace or is_exposed(buffer):
            others.append(expose(handle, cause))  # a callback, for one, may keep it
        else:
            own.append(handle)
    if own:
        targets = own if written is None else [*items_in(written)]
        writes = [h._buffer for h in own if any(h is target for target in targets)]
        with trace.lock:
            if trace.observer:
                trace.observer.needs_values(cause)
            realize(cause, [handle._buffer for handle in own], writes)
    if trace.observer:
        trace.observer.needs_values(cause)
        trace.observer.left(cause, why)
    result = function(
        *as_arrays(args), **{name: as_arrays(value) for name, value in kwargs.items()}
    )
    if isinstance(result, INERT) or cause == "tolist":
        return result
    with trace.lock:
        adopter = _Adopter(trace, cause, handles, own, None if is_opaque else others, result)
        return adopter.adopted(result)


def as_arrays(value: Array, trace: Trace | None = None) -> Array:
    """With each stand-in's array in its place; given a trace, only for the stand-ins of that."""
    if isinstance(value, Handle):
        return array_behind(value) if trace in (None, value._buffer.trace) else value
    if not isinstance(value, list | tuple):
        return value
    items = [as_arrays(item, trace) for item in value]
    return value if all(map(operator.is_, items, value)) else rebuilt(type(value), items)


def rebuilt(kind: Array, items: list[object]) -> Array:
    """A list, a tuple or a named tuple of these items."""
    return kind._make(items) if hasattr(kind, "_make") else kind(items)


def is_standable(value: Array, min_size: int) -> bool:
    """Whether a stand-in takes its place."""
    if not (is_plain_array(value) and is_traced(value.dtype)):
        return False
    return (
        value.size >= max(min_size, 1) and value.ndim > 0 if isinstance(value, np.ndarray) else True
    )


class _Adopter:
    """`others` are the plain arrays that the function saw; None if it saw more than we can tell."""

    def __init__(
        self,
        trace: Trace,
        cause: str,
        handles: Sequence[Handle],
        own: Sequence[Handle],
        others: Sequence[Array] | None,
        result: object,
    ) -> None:
        self._trace, self._cause, self._own, self._others = trace, cause, own, others
        self._given = {id(array_behind(handle)): handle for handle in handles}
        self._results = [item for item in items_in([result]) if is_plain_array(item)]
        self._defers = trace.defers()

    def adopted(self, value: Array) -> Array:
        if isinstance(value, INERT):
            return value
        if isinstance(value, list | tuple):
            return rebuilt(type(value), [*map(self.adopted, value)])
        if id(value) in self._given:
            return self._given[id(value)]
        if not (is_plain_array(value) and value.dtype.kind != "O"):
            sources = self._own  # such as an iterator or a masked array, which may hold a view
        else:
            sources = [h for h in self._own if bounds_meet(value, h._buffer.leaf.data)]  # type: ignore[union-attr]
            if self._defers and is_standable(value, settings.min_size) and value.ndim:
                if sources and not is_exposed(sources[0]._buffer):
                    return self._alias(value, sources[0])
                if not sources and self._is_new(value):
                    self._trace.work += ARRAY_WORK
                    return self._trace.adopt(value, Memory())
        for handle in sources:
            expose(handle, self._cause)
        return value

    def _alias(self, array: Array, source: Handle) -> Handle:
        memory = source._buffer.memory
        assert memory is not None
        memory.shared, source._buffer.simple = True, False
        return self._trace.adopt(array, memory)

    def _is_new(self, array: Array) -> bool:
        if self._others is None or len(self._results) > 16:
            return False
        meeting = [other for other in (*self._others, *self._results) if bounds_meet(array, other)]
        return len(meeting) <= 1 and not any(array is other for other in self._others)
