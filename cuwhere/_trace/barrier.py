"""Before unread code runs, all that is pending is computed, and no stand-in is left in reach."""

from __future__ import annotations

import contextlib
import gc
import operator
from collections.abc import Callable
from types import BuiltinFunctionType, CellType, MethodType, MethodWrapperType
from typing import Any

from .._adapters.nests import MAPPINGS, TUPLES, can_be_rebuilt, items_in
from .dropped import DUE
from .observer import Cause
from .prices import SCANNED_PER_HOOK
from .settle import settle, settle_all
from .state import Handle, Trace, array_behind, current
from .values import INERT, LONG_CONTAINER

METHODS = frozenset({MethodType, BuiltinFunctionType, MethodWrapperType})
MOST_DROPPED = 64  # that are still held elsewhere, or by a cycle
# For holders of other types than Python's own: what defers their last writes, and what then swaps
# real arrays in, given the function that finds them.
LAST_WRITES: dict[type, Callable[[Any], None]] = {}
RELEASES: dict[type, Callable[[Any, Callable[[Any], Any]], None]] = {}


def barrier(trace: Trace, cause: Cause) -> None:
    """A recording has none: unread code is given no array then, and is not replayed."""
    if not trace.is_recording:
        finish(trace, cause)


def finish(trace: Trace, cause: Cause, has_failed: bool = False) -> None:
    """From here on the trace knows of no array, until it adopts one anew. If the function has
    failed, its exception is the one to raise."""
    with trace.lock:
        if has_failed:
            _salvage(trace, cause)
        elif trace.pending or trace.memories or trace.holders:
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
    if (is_full or DUE in dropped) and not (trace.is_recording or trace.is_in_rule):
        finish(trace, "a finalizer" if DUE in dropped else "the number of objects that it drops")
        if is_full:
            dropped.clear()


def _complete(trace: Trace, cause: Cause) -> None:
    if trace.pending and trace.holders:
        _defer_last_writes(trace)
    if trace.pending:
        trace.schedule(settle_all, cause)
    if trace.memories:
        trace.close()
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
    """A value for which there is no memory is given up, so that the writes can be made."""
    trace.depart()
    if trace.is_recording:
        for selection in [buffer for buffer in trace.live() if buffer.mask is not None]:
            selection.close()
    with contextlib.suppress(MemoryError):
        return _complete(trace, cause)
    for buffer in trace.live():
        if buffer.leaf is None:
            try:
                settle(trace, cause, [buffer], alone=True)
            except MemoryError:
                buffer.close()
    _complete(trace, cause)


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
    """A value that was given up stays a stand-in, which says so when it is used."""
    try:
        return real(value)
    except MemoryError:
        return value


def real(value: Any) -> Any:
    """With each stand-in's array in its place, once those are computed. A tuple is built anew."""
    if not issubclass(type(value), tuple):
        return real_item(value)
    if not gc.is_tracked(value):  # the collector has found nothing in it that holds other objects
        return value
    if type(value) is tuple and len(value) > LONG_CONTAINER and (trace := current.get(None)):
        trace.hooks += len(value) // SCANNED_PER_HOOK
        if INERT.issuperset(map(type, value)):
            return value
    for item in items_in(value if type(value) is tuple else [value], TUPLES):
        if real_item(item) is not item:
            return _rebuilt(value, real)
    return value


def swapped(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Throughout plain data. Lists and mappings change in place, so that they stay themselves."""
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
    # One that still holds a stand-in will be built again.
    is_final = not any(map(_is_stand_in, items_in(items, TUPLES)))
    return trace.twin_of(old, new) if trace and is_final else new


def real_item(value: Any) -> Any:
    kind = type(value)
    if issubclass(kind, Handle):
        return array_behind(value)
    if kind in METHODS and (owner := real(value.__self__)) is not value.__self__:
        is_of_tuple = kind is MethodType and isinstance(owner, tuple)
        return MethodType(value.__func__, owner) if is_of_tuple else getattr(owner, value.__name__)
    if kind is slice and any(map(_is_stand_in, parts := (value.start, value.stop, value.step))):
        return slice(*map(real_item, parts))
    return value


def _is_stand_in(value: object) -> bool:
    return issubclass(type(value), Handle)


def handed_out(handle: Handle, cause: Cause) -> Any:
    """Its array, for unread code that has got hold of the stand-in."""
    trace = handle._trace
    if trace.observer:
        trace.observer.needs_values(cause)
    if not trace.is_paused:
        finish(trace, cause)
    return array_behind(handle)
