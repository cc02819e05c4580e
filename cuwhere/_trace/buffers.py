"""Reading and writing a buffer through a view."""

from __future__ import annotations

import functools
import weakref

import numpy as np

from .._graph.node import Node, Type, in_order
from .._graph.operations import assigned_where, complex_part
from .._graph.ufuncs import cost, weight
from .._graph.views import View, viewed, whole
from .._plan.access import CUDA, Array, Ints
from .._plan.outputs import STORE
from .._plan.overlap import overlaps_itself
from .cones import STORING
from .cutting import joined
from .masked import is_masked, masked_write, value_of
from .observer import Blank, Cause
from .prices import write_price
from .selections import trailing_shape
from .settle import extract, settle, writers_meeting
from .state import ARRAY_WORK, Buffer, Handle, Maker, Trace, array_or_none, type_behind

# A view of a formula computes it again, so beyond these costs it is stored first. Without a limit,
# repeated stencils would grow exponentially.
SLICED, TURNED = 32, 400
MOST_PATCHES = 16
HUGE = 1 << 27  # items, for which there may be no memory


def read(handle: Handle) -> Node:
    """Its present value. That of a selection has the full size."""
    buffer, view, trace = handle._buffer, handle._view, handle._trace
    if buffer.kind is not STORE or buffer.index_axis is not None:
        settle(trace, "a use of its result", [buffer])
    if trace.writers and buffer.leaf:
        _wait_for_writers(handle)
    node = value_of(buffer.node)
    if buffer.patches:
        if view in buffer.patches:
            node, view = value_of(buffer.patches[view]), None
        elif _meets_patch(buffer, view):
            node = _through_patches(trace, buffer)
    if view is not None:
        node = trace.views.get((node, view)) or _viewed(trace, buffer, node, view)
    return complex_part(node, handle._part) if handle._part else node


def _through_patches(trace: Trace, buffer: Buffer) -> Node:
    patches = {view: value_of(node) for view, node in (buffer.patches or {}).items()}
    if buffer.blank and (whole_value := joined(buffer.node, patches, trace.views)):
        trace.has_pieces = True
        trace.work += ARRAY_WORK // 4
        return whole_value
    settle(trace, "reading a region that was written", [buffer])
    return buffer.node


def _viewed(trace: Trace, buffer: Buffer, node: Node, view: View) -> Node:
    if node.rule is None:
        return viewed(node, view, trace.views)
    limit = TURNED if view.size == buffer.type.size else SLICED
    slow = 0 if trace.is_recording else _slow_additions(node)
    buffer.spent += slow * view.size // max(buffer.type.size, 1)
    overlaps_others = slow and buffer.spent > slow + STORING  # as in a stencil
    if overlaps_others or cost(node, limit) > limit:
        node = _stored_for_views(trace, buffer, node)
    return viewed(node, view, trace.views)


def _slow_additions(root: Node) -> int:
    """Return the weight of its steps that are too slow to repeat."""
    steps = [node for node in in_order([root]) if not node.type.uniform]
    weights = [weight(step.rule.op, step.type.home is CUDA) for step in steps if step.rule]
    return sum([additions for additions in weights if additions > 1])


def _stored_for_views(trace: Trace, buffer: Buffer, formula: Node) -> Node:
    """Its leaf. The views that have been taken of the formula then read that too."""
    earlier = {view: node for (source, view), node in trace.views.items() if source is formula}
    settle(trace, "a slice of a costly value", [buffer])
    for view, node in earlier.items():
        if node.rule:
            node.become(viewed(buffer.node, view))
    return buffer.node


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
    buffer, view, trace = handle._buffer, handle._view, handle._trace
    is_shared = buffer.origin or buffer.new_shapes()
    if is_shared or buffer.kind is not STORE or buffer.index_axis is not None:
        settle(trace, "a write to it", [buffer])
    if buffer.leaf:
        _wait_for_writers(handle)
    if view is not None and view not in (patches := buffer.patches or {}):
        has_base = buffer.blank or buffer.node is buffer.leaf
        if not has_base or len(patches) >= MOST_PATCHES or _meets_patch(buffer, view):
            settle(trace, "a write to a region", [buffer])


def write(handle: Handle, node: Node) -> None:
    """Make `node`, which has the handle's type, the pending value of its items."""
    handle._trace.count(write_price(node), handle._buffer)
    _pend(handle, node)


def write_where(handle: Handle, mask: Node, node: Node, old: Node) -> None:
    """Write `node` to the items that the mask selects. `old` is what `read` gave for the handle."""
    buffer, view = handle._buffer, handle._view
    value = assigned_where(mask, node, old, type_behind(handle))
    handle._trace.count(write_price(value), buffer)
    # Any other array may be written whole, as nothing else has seen it.
    if buffer.leaf or buffer.blank is Blank.UNTOUCHED or is_masked(buffer.node):
        is_unwritten = buffer.blank or buffer.node is buffer.leaf
        if view:
            value = masked_write(mask, value, (buffer.patches or {}).get(view))
        else:
            value = masked_write(mask, value, None if is_unwritten else buffer.node)
    _pend(handle, value)


def _pend(handle: Handle, node: Node) -> None:
    buffer, view, trace = handle._buffer, handle._view, handle._trace
    if not buffer.is_pending:
        buffer.slot = 0
        trace.pending.append(weakref.ref(buffer))
        trace.writers.append(buffer)
    if view is None:
        buffer.node, buffer.patches, buffer.blank = node, None, None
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


def view_of(parent: Handle, view: View, make: Maker, part: str = "") -> Handle:
    """`make` gives the real view from the parent's array. So its flags and base are NumPy's."""
    buffer, trace = parent._buffer, parent._trace
    is_whole = view == whole(buffer.type.shape)
    handle = trace.stand_in(trace, buffer, None if is_whole else view, part or parent._part or "")
    handle._is_frozen = parent._is_frozen
    derive(handle, parent, make)
    return handle


def derive(handle: Handle, parent: Handle, make: Maker) -> None:
    """The view gets its array now, or else with its buffer's memory."""
    buffer, handle._recipe = parent._buffer, (make, parent)
    if buffer.array is not None:
        handle._array = parent._trace.view(make, array_or_none(parent))
    else:
        buffer.unmade = buffer.unmade or []
        buffer.unmade.append(weakref.ref(handle))


def under_new_shape(parent: Handle, node: Node, make: Maker) -> Handle:
    """A view that no `View` can spell, of a value that has no memory yet. It is a formula of its
    own for as long as neither is written."""
    buffer, trace = Buffer(node), parent._trace
    buffer.origin = make, parent
    parent._buffer.unmade = [*(parent._buffer.unmade or ()), weakref.ref(buffer)]
    handle = trace.stand_in(trace, buffer)
    handle._is_frozen = parent._is_frozen
    return handle
