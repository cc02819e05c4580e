"""Prepares the call of a Python function in a trace: inlined, or opaque once it has backed off."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any

from ..._adapters.operations import Args, Keywords, Prepared
from ..replay.calls import contained, opaque, then
from ..replay.trace import Trace
from .backoff import MOST_VERDICTS, Counts, HelperVerdict, events
from .frames import is_deep, without_c_frame
from .readings import Reading, reading_of
from .sizes import sizes_of, types_of

BACKED_OFF = "inlining it has cost more than it saved"
UNWATCHED = 16  # calls of a helper that has deferred something, which are simply inlined


def helper_call(
    trace: Trace, function: Any, args: Args, kwargs: Keywords, arrays: Args | None = None
) -> Prepared:
    """Prepare the call of a helper. `arrays` are its arguments', if it touches no others."""
    reading = reading_of(function)
    events.branching_calls += reading.has_branches
    if reading.code is None:
        return _not_inlined(trace, function, args, kwargs, arrays, reading.why_not)
    if is_deep():
        # Run plainly, it would recurse in C only through a fused function.
        direct = trace.has_fused_calls and without_c_frame(reading.copy_of(function), args, kwargs)
        return direct or _not_inlined(
            trace, function, args, kwargs, arrays, "the recursion is deep"
        )
    if trace.notes and (copy := trace.copy_to_inline(reading, function)):
        return functools.partial(copy, *args, **kwargs)
    if reading.backoff.unwatched > 0:
        reading.backoff.unwatched -= 1
    elif trace.min_size:
        sizes = None if trace.has_device_arrays else sizes_of(function, (*args, *kwargs.values()))
        if sizes is None:
            return _on_device(trace, reading, function, args, kwargs, arrays)
        return _on_host(trace, reading, function, args, kwargs, arrays, sizes)
    return _inlined(reading, function, args, kwargs)


def _inlined(reading: Reading, function: FunctionType, args: Args, kwargs: Keywords) -> Prepared:
    return functools.partial(reading.copy_of(function), *args, **kwargs)


def _not_inlined(
    trace: Trace, function: Any, args: Args, kwargs: Keywords, arrays: Args | None, why: str
) -> Prepared:
    if arrays is None:
        return opaque(trace, function, args, kwargs, why)
    if trace.observer:
        trace.observer.left(function, why)
    return contained(trace, function, args, kwargs, arrays, arrays)


def _on_host(
    trace: Trace,
    reading: Reading,
    function: FunctionType,
    args: Args,
    kwargs: Keywords,
    arrays: Args | None,
    sizes: object,
) -> Prepared:
    backoff, key = reading.backoff, (sizes, bool(trace.pending))
    if trace.observer:  # which makes it slower than other calls
        is_plain, timer = backoff.is_plain(key), None
    else:
        verdict = backoff.verdict(key, HelperVerdict)
        is_plain, timer = verdict.next_call()
    if is_plain:
        call = _not_inlined(trace, function, args, kwargs, arrays, BACKED_OFF)
        return then(call, timer.stop) if timer else call
    call = _inlined(reading, function, args, kwargs)
    if timer is None:
        if not any([verdict.is_plain for verdict in backoff.verdicts.values()]):
            backoff.unwatched = UNWATCHED
        return call
    start = Counts.of(trace)

    def stop(result: Any) -> Any:
        # Its own verdict does not wait for what its callers' passes learn.
        verdict.counts = Counts.of(trace).since(start)._replace(misses=0)
        if trace.has_device_arrays:
            verdict.pin()
        return timer.stop(result)

    return then(call, stop)


def _on_device(
    trace: Trace,
    reading: Reading,
    function: FunctionType,
    args: Args,
    kwargs: Keywords,
    arrays: Args | None,
) -> Prepared:
    if is_opaque_on_device(reading, args, kwargs):
        return _not_inlined(trace, function, args, kwargs, arrays, BACKED_OFF)
    call = _inlined(reading, function, args, kwargs)
    if reading.has_branches or trace.observer:
        return call
    watch = DeviceWatch(reading, args, kwargs)
    operations, barriers = trace.operations, trace.barriers

    def after(result: Any) -> Any:
        if trace.operations == operations and trace.barriers > barriers:
            watch.deferred_nothing()
        elif not reading.backoff.opaque_on_device:
            reading.backoff.unwatched = UNWATCHED
        return result

    return then(call, after)


def is_opaque_on_device(reading: Reading, args: Args, kwargs: Keywords) -> bool:
    known = reading.backoff.opaque_on_device
    return bool(known) and (types_of((*args, *kwargs.values())), *kwargs) in known


class DeviceWatch:
    """Finds whether a function of device arrays can back off without changing a byte.

    CuPy's last bits are not ours, so no operation may ever go from one to the other. That is sure
    if a call has deferred nothing, and later calls can only do the same: their arguments have the
    same types, and no code that it has inlined has a branch.
    """

    def __init__(self, reading: Reading, args: Args, kwargs: Keywords) -> None:
        self._reading, self._branching_calls = reading, events.branching_calls
        self._key = types_of((*args, *kwargs.values())), *kwargs

    def deferred_nothing(self) -> None:
        has_branched = self._reading.has_branches or events.branching_calls > self._branching_calls
        backoff = self._reading.backoff
        if not (has_branched or self._key[0] is None):
            if len(backoff.opaque_on_device) >= MOST_VERDICTS:
                backoff.opaque_on_device.clear()
            backoff.opaque_on_device.add(self._key)
            backoff.unwatched = 0
