"""Reading and writing a buffer through a view."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable

import numpy as np

from .._graph.node import Node, Type
from .._graph.operations import complex_part
from .._graph.ufuncs import cost
from .._graph.views import View, viewed, whole
from .._plan.access import Array, Ints
from .._plan.overlap import overlaps_itself
from .observer import Cause
from .selections import trailing_shape
from .settle import extract, settle, writers_meeting
from .state import Buffer, Handle, array_or_none, type_behind

# A view of a formula computes it again, so beyond these costs it is stored first. Without a limit,
# repeated stencils would grow exponentially.
SLICED, TURNED = 32, 400
MOST_PATCHES = 8


def read(handle: Handle) -> Node:
    """Its present value. That of a selection has the full size."""
    buffer, view, trace = handle._buffer, handle._view, handle._trace
    if trace.writers and buffer.leaf:
        _wait_for_writers(handle)
        if buffer.patches and view not in buffer.patches and _meets_patch(buffer, view):
            settle(trace, "reading a region that was written", [buffer])
    if view is None:
        node = buffer.node
    elif buffer.patches and view in buffer.patches:
        node = buffer.patches[view]
    else:
        node = trace.views.get((buffer.node, view)) or _viewed(handle, view)
    return complex_part(node, handle._part) if handle._part else node


def _viewed(handle: Handle, view: View) -> Node:
    buffer, trace = handle._buffer, handle._trace
    if buffer.node.rule is not None:
        limit = TURNED if view.size == buffer.type.size else SLICED
        if cost(buffer.node, limit) > limit:
            settle(trace, "a slice of a costly value", [buffer])
    trace.views[buffer.node, view] = result = viewed(buffer.node, view)
    return result


def _meets_patch(buffer: Buffer, view: View | None) -> bool:
    others = [patch for patch in buffer.patches or () if patch != view]
    return view is None or not all([view.misses(patch) for patch in others])


def _wait_for_writers(handle: Handle) -> None:
    """Of the arrays that overlap its own."""
    buffer, trace = handle._buffer, handle._trace
    if not buffer.is_pending and (others := writers_meeting(trace, [buffer.array])):
        settle(trace, "a write to an array that overlaps this one", others)


def takes_writes(array: Array) -> bool:
    """By the bits, as asking `np.broadcast_arrays`'s result whether it is writeable warns."""
    aligned_and_writeable, warns = 0x500, 0x80000000
    if not isinstance(array, np.ndarray):
        return True
    return array.flags.num & (aligned_and_writeable | warns) == aligned_and_writeable


def is_writable(handle: Handle) -> bool:
    """Whether a write to it can wait, as NumPy would make it without a word."""
    buffer = handle._buffer
    if handle._is_frozen or buffer.is_scalar:
        return False
    if buffer.leaf is None:
        return True
    return takes_writes(array_or_none(handle)) and not _overlaps_itself(buffer.type)


@functools.lru_cache(maxsize=256)
def _overlaps_itself(kind: Type) -> bool:
    return overlaps_itself(kind.shape, kind.access.strides, kind.dtype.itemsize)


def make_writable(handle: Handle) -> None:
    """Before the value of a `write` is read, since this may compute others."""
    buffer, view = handle._buffer, handle._view
    if buffer.leaf:
        _wait_for_writers(handle)
    if view is not None:
        patches = buffer.patches or {}
        is_crowded = len(patches) >= MOST_PATCHES and view not in patches
        is_met = view not in patches and _meets_patch(buffer, view)
        if buffer.node is not buffer.leaf or is_crowded or is_met:
            settle(handle._trace, "a write to a region", [buffer])


def write(handle: Handle, node: Node) -> None:
    """`node` has the handle's type."""
    buffer, view, trace = handle._buffer, handle._view, handle._trace
    if not buffer.is_pending:
        trace.pending.append(weakref.ref(buffer))
        trace.writers.append(buffer)
    trace.count(node)
    if view is None:
        buffer.node, buffer.patches = node, None
    else:
        buffer.patches = (buffer.patches or {}) | {view: node}


def shape_of(handle: Handle, cause: Cause) -> Ints:
    """A selection has to be extracted for it."""
    if handle._buffer.mask is not None:
        extract(handle._trace, handle._buffer, cause)
    return type_behind(handle).shape


def ndim_of(handle: Handle) -> int:
    buffer = handle._buffer
    return (
        len(type_behind(handle).shape) if buffer.mask is None else 1 + len(trailing_shape(buffer))
    )


def current_view(handle: Handle, cause: Cause) -> View:
    shape = shape_of(handle, cause)
    return handle._view or whole(shape)


def view_of(parent: Handle, view: View, make: Callable[[Array], Array], part: str = "") -> Handle:
    """`make` gives the real view from the parent's array. Its flags and its base are then NumPy's."""
    buffer, trace = parent._buffer, parent._trace
    is_whole = view == whole(buffer.type.shape)
    handle = trace.stand_in(trace, buffer, None if is_whole else view, part or parent._part or "")
    handle._is_frozen = parent._is_frozen
    if buffer.leaf:
        handle._array = make(array_or_none(parent))
    else:
        handle._recipe = make, parent
        buffer.unmade = buffer.unmade or []
        buffer.unmade.append(weakref.ref(handle))
    return handle
