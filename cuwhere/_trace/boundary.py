"""A function's arguments as stand-ins, and its results as arrays again."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from .._adapters import xarray
from .._adapters.cupy import Place
from .._adapters.routing import is_instance
from .._graph.lazy import Lazy
from .._graph.node import in_order
from .._plan.access import CPU, CUDA, SCALAR, Array
from .._plan.overlap import bounds_meet
from .buffers import extract
from .plainly import INERT, is_standable, rebuilt
from .settle import settle
from .state import Handle, Memory, Trace, array_behind


def arrays_to_trace(values: Sequence[Array], min_size: int) -> list[Array] | str:
    """The arrays that get stand-ins, each once; or why the plain function is called."""
    arrays: dict[int, Array] = {}
    others = []
    for value in values:
        if is_standable(value, min_size):
            arrays[id(value)] = value
        elif isinstance(value, Handle):
            return "it is called with the stand-ins of another fused function"
        elif is_standable(array := xarray.data_of(value), min_size):
            arrays[id(array)] = array
        elif not isinstance(value, INERT):
            others.append(array)
    if not arrays:
        kinds = sorted({type(other).__name__ for other in others} - {"ndarray"})
        untouched = f" (it leaves a {' or a '.join(kinds)} untouched)" if kinds else ""
        return (
            f"no argument is a CuPy array, or a NumPy array of {min_size} items or more{untouched}"
        )
    for other in others:
        for held in _arrays_in(other):
            if held is None or any(bounds_meet(held, array) for array in arrays.values()):
                return f"a {type(other).__name__} among its arguments may overlap another"
    return [*arrays.values()]


def without_finished(
    args: Sequence[Array], kwargs: Mapping[str, Array]
) -> tuple[Sequence[Array], Mapping[str, Array]]:
    """A stand-in that an earlier call has left behind counts as its array."""

    def current(value: Array) -> Array:
        is_finished = isinstance(value, Handle) and value._buffer.trace.is_over
        return array_behind(value) if is_finished else value

    return [*map(current, args)], {name: current(value) for name, value in kwargs.items()}


def _arrays_in(value: Array) -> Iterator[Array]:
    """None for an array whose memory we cannot see."""
    if isinstance(value, np.ndarray) or is_instance(value, "cupy", "ndarray"):
        yield value
        if is_instance(value, "numpy.ma", "MaskedArray"):
            yield np.asarray(value.mask)
    elif isinstance(value, Lazy):
        for node in in_order([value._node]):
            if node.rule is None and node.type.home in (CPU, CUDA, SCALAR):
                yield node.data.array if node.type.access.virtual else node.data
    elif isinstance(value, memoryview):
        yield np.asarray(value)
    elif _lends_memory(type(value)):  # type: ignore[arg-type]
        yield None


@functools.lru_cache(maxsize=256)
def _lends_memory(kind: type) -> bool:
    return hasattr(kind, "__dlpack__") or hasattr(kind, "__cuda_array_interface__")


def overlaps(arrays: Sequence[Array]) -> list[int]:
    """For each array, the first of those that it may share memory with, even through others."""
    groups = [*range(len(arrays))]
    for earlier, at in itertools.combinations(groups, 2):
        if bounds_meet(arrays[at], arrays[earlier]):
            kept, merged = sorted((groups[at], groups[earlier]))
            groups = [kept if group == merged else group for group in groups]
    return groups


def stand_ins(trace: Trace, arrays: Sequence[Array]) -> dict[int, Handle]:
    """By the id of each array."""
    trace.argument_count, handles = len(arrays), {}
    memories: dict[int, Memory] = {}
    groups = overlaps(arrays)
    for array, group in zip(arrays, groups):
        memory = memories.get(group) or memories.setdefault(group, Memory())
        memory.shared = groups.count(group) > 1
        handles[id(array)] = trace.adopt(array, memory)
        if trace.place is None and not isinstance(array, np.ndarray):
            trace.place = Place()
    return handles


def finish(trace: Trace, cause: str) -> None:
    """Computes every value that can still be reached. Then stand-ins act as their arrays."""
    with trace.lock:
        try:
            if live := trace.live():
                for buffer in live:
                    if buffer.mask is not None:
                        extract(buffer, cause)
                settle(trace, cause, live)
        finally:
            trace.abandon()
            trace.masks.clear()


def with_arrays(value: Array, trace: Trace, known: dict[int, object]) -> Array:
    """`known` has what has become of each object so far. A list or a dict is changed in place."""
    if isinstance(value, Handle):
        if value._buffer.trace is not trace:
            return value
        return array_behind(value)[()] if value._buffer in trace.scalars else array_behind(value)
    if isinstance(value, INERT):
        return value
    if id(value) in known:
        return known[id(value)]
    known[id(value)] = value
    if isinstance(value, tuple):
        items = [with_arrays(item, trace, known) for item in value]
        is_changed = any([new is not old for new, old in zip(items, value)])
        if is_changed and (type(value) is tuple or hasattr(value, "_make")):
            known[id(value)] = rebuilt(type(value), items)
    elif isinstance(value, list | dict):
        for key, item in [*(value.items() if isinstance(value, dict) else enumerate(value))]:
            if (new := with_arrays(item, trace, known)) is not item:
                value[key] = new
    else:
        xarray.replace_data(value, lambda data: with_arrays(data, trace, known))
    return known[id(value)]
