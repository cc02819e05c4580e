"""Barriers: before opaque code runs, they compute all that is pending and replace each proxy."""

from __future__ import annotations

import contextlib
import gc
import operator
from collections.abc import Callable
from types import BuiltinFunctionType, CellType, MethodType, MethodWrapperType
from typing import Any

from ..._adapters.nests import MAPPINGS, TUPLES, can_be_rebuilt, items_in
from ..ir.program import EVERYTHING, Request, Scope
from .dropped import DUE
from .observer import Cause
from .programs import compute
from .proxy import Proxy, array_behind
from .trace import Trace, current
from .values import INERT, LONG_CONTAINER

METHODS = frozenset({MethodType, BuiltinFunctionType, MethodWrapperType})
MOST_DROPPED = 64  # that are still held elsewhere, or by a cycle
# For holders of other types than Python's own: what defers their last writes, and what then swaps
# real arrays in, given the function that finds them.
LAST_WRITES: dict[type, Callable[[Any], None]] = {}
RELEASES: dict[type, Callable[[Any, Callable[[Any], Any]], None]] = {}


def barrier(trace: Trace, cause: Cause) -> None:
    """Finish before opaque code runs, unless it is a recording, which gives such code no array."""
    if not trace.is_recording:
        finish(trace, cause)


def finish(trace: Trace, cause: Cause, has_failed: bool = False) -> None:
    """Compute all that is pending, and put real arrays in every holder.

    The trace then knows of no array. If the function has failed, its exception is the one to raise.
    """
    with trace.lock:
        if has_failed:
            _salvage(trace, cause)
        elif trace.pending or trace.holders:
            try:
                _complete(trace, cause)
            except BaseException:  # such as Ctrl-C, which must not cost the other writes
                _salvage(trace, cause)
                raise
        trace.barriers += 1
        trace.is_paused = True
        if trace.dropped:
            trace.dropped.sift(trace.holders)
            trace.dropped.pop(DUE, None)


def finalize(trace: Trace) -> None:
    """Run the finalizers of what the function has dropped, before more array work."""
    dropped = trace.dropped
    dropped.sift(trace.holders)
    is_full = len(dropped) > MOST_DROPPED
    if (is_full or DUE in dropped) and not (trace.is_recording or trace.is_filling):
        finish(trace, "a finalizer" if DUE in dropped else "the number of objects that it drops")
        if is_full:
            dropped.clear()


def _complete(trace: Trace, cause: Cause) -> None:
    if trace.pending and trace.holders:
        _defer_last_writes(trace)
    if trace.pending:
        if trace.observer and any(proxy._form.is_masked for proxy in trace.live().values()):
            trace.observer.needs_values(cause)
        compute(trace, cause, EVERYTHING)
    if trace.is_recording or not trace.holders:
        return
    for holder in trace.holders.values():
        _replace_in(holder)
    # The frame that owns a cell may assign to it at any time.
    trace.holders = {key: cell for key, cell in trace.holders.items() if type(cell) is CellType}


def _defer_last_writes(trace: Trace) -> None:
    """Let each holder record its last writes.

    This has a frame of its own, as a holder that a variable keeps is computed for nothing.
    """
    if LAST_WRITES.keys().isdisjoint(map(type, trace.holders.values())):
        return
    trace.live()  # which frees what the function has let go of
    for holder in [holder for holder in trace.holders.values() if type(holder) in LAST_WRITES]:
        LAST_WRITES[type(holder)](holder)


def _salvage(trace: Trace, cause: Cause) -> None:
    """Complete the writes, giving up any value for which there is no memory."""
    if trace.is_recording:
        _give_up(trace, cause, [p for p in trace.live().values() if p._form.is_masked])
    with contextlib.suppress(MemoryError):
        return _complete(trace, cause)
    for proxy in trace.live().values():
        try:
            compute(trace, cause, Request((proxy._number,), (), Scope.ALONE))
        except MemoryError:
            _give_up(trace, cause, [proxy])
    _complete(trace, cause)


def _give_up(trace: Trace, cause: Cause, proxies: list[Proxy]) -> None:
    compute(trace, cause, Request(tuple([proxy._number for proxy in proxies]), (), Scope.DISCARD))


def _replace_in(holder: Any) -> None:
    kind = type(holder)
    if kind is CellType:
        with contextlib.suppress(ValueError):  # it is empty
            if (new := _kept(old := holder.cell_contents)) is not old:
                holder.cell_contents = new
    elif kind is list or kind in MAPPINGS:
        _swap_items(holder, _kept)
    else:
        RELEASES[kind](holder, _kept)


def _kept(value: Any) -> Any:
    """Return the real value. One that was given up stays a proxy, which says so when it is used."""
    try:
        return real(value)
    except MemoryError:
        return value


def real(value: Any) -> Any:
    """Return the value with each computed proxy's array in its place. A tuple is built anew."""
    if not issubclass(type(value), tuple):
        return real_item(value)
    if not gc.is_tracked(value):  # the collector has found nothing in it that holds other objects
        return value
    if type(value) is tuple and len(value) > LONG_CONTAINER and INERT.issuperset(map(type, value)):
        return value
    for item in items_in(value if type(value) is tuple else [value], TUPLES):
        if real_item(item) is not item:
            return _rebuilt(value, real)
    return value


def swapped(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Replace each item of plain data. Lists and mappings change in place, to stay themselves."""
    kind = type(value)
    if issubclass(kind, tuple) and (kind is tuple or can_be_rebuilt(kind)):
        return _rebuilt(value, lambda item: swapped(item, replace))
    if kind is not list and kind not in MAPPINGS:
        return replace(value)
    _swap_items(value, lambda item: swapped(item, replace))
    return value


def _swap_items(container: Any, replace: Callable[[Any], Any]) -> None:
    for key, item in [*(enumerate(container) if type(container) is list else container.items())]:
        if (new := replace(item)) is not item:
            container[key] = new


def _rebuilt(old: tuple[Any, ...], replace: Callable[[Any], Any]) -> Any:
    items = [*map(replace, old)]
    if all(map(operator.is_, items, old)):
        return old
    new, trace = tuple.__new__(type(old), items), current.get(None)
    # One that still holds a proxy will be built again.
    is_final = not any(map(_is_proxy, items_in(items, TUPLES)))
    return trace.real_tuple(old, new) if trace and is_final else new


def real_item(value: Any) -> Any:
    kind = type(value)
    if issubclass(kind, Proxy):
        return array_behind(value)
    if kind in METHODS and (owner := real(value.__self__)) is not value.__self__:
        is_of_tuple = kind is MethodType and isinstance(owner, tuple)
        return MethodType(value.__func__, owner) if is_of_tuple else getattr(owner, value.__name__)
    if kind is slice and any(map(_is_proxy, parts := (value.start, value.stop, value.step))):
        return slice(*map(real_item, parts))
    return value


def _is_proxy(value: object) -> bool:
    return issubclass(type(value), Proxy)


def handed_out(proxy: Proxy, cause: Cause) -> Any:
    """Return its array, for opaque code that has got hold of the proxy."""
    trace = proxy._trace
    if trace.observer:
        trace.observer.needs_values(cause)
    if not trace.is_paused:
        finish(trace, cause)
    return array_behind(proxy)
