"""Reading and writing a buffer through a view, and handing its memory to others."""

from __future__ import annotations

import functools
import weakref

import numpy as np

from .._graph.evaluate import extracted, gathered
from .._graph.expression import as_array
from .._graph.node import Node, Type
from .._graph.operations import complex_part
from .._graph.ufuncs import cost
from .._graph.views import View, viewed, whole
from .._plan.access import Array
from .._plan.overlap import overlaps_itself
from .settle import settle
from .state import ARRAY_WORK, Buffer, Handle, Memory, array_behind, is_exposed

# A view of a formula computes it again, so beyond these costs it is stored first. Without a limit,
# repeated stencils would grow exponentially.
SLICED, TURNED = 32, 400
MOST_PATCHES = 8


def read(handle: Handle) -> Node:
    """Its present value. That of a selection has the full size."""
    buffer, view = handle._buffer, handle._view
    if not buffer.simple:
        _wait_for_writer(buffer)
        if buffer.patches and view not in buffer.patches and _meets_patch(buffer, view):
            settle(buffer.trace, "reading a region that was written", [buffer])
    if view is None:
        node = buffer.node
    elif buffer.patches and view in buffer.patches:
        node = buffer.patches[view]
    else:
        node = buffer.trace.views.get((buffer.node, view)) or _viewed(buffer, view)
    return complex_part(node, handle._part) if handle._part else node


def _viewed(buffer: Buffer, view: View) -> Node:
    node = buffer.node
    if node.rule is not None:
        limit = TURNED if view.size == node.type.size else SLICED
        if cost(node, limit) > limit:
            settle(buffer.trace, "a slice of a costly value", [buffer])
    buffer.trace.views[buffer.node, view] = result = viewed(buffer.node, view)
    return result


def _meets_patch(buffer: Buffer, view: View | None) -> bool:
    others = [patch for patch in buffer.patches or () if patch != view]
    return view is None or not all([view.misses(patch) for patch in others])


def _wait_for_writer(buffer: Buffer) -> None:
    writer = buffer.memory and buffer.memory.writer
    if writer and writer is not buffer:
        settle(buffer.trace, "a write to an array that overlaps this one", [writer])


def takes_writes(array: Array) -> bool:
    """By the bits, as asking `np.broadcast_arrays`'s result whether it is writeable warns."""
    aligned_and_writeable, warns = 0x500, 0x80000000
    if not isinstance(array, np.ndarray):
        return True
    return array.flags.num & (aligned_and_writeable | warns) == aligned_and_writeable


def is_writable(handle: Handle) -> bool:
    """Whether a write to it can wait, as NumPy would make it without a word."""
    buffer = handle._buffer
    if buffer.leaf is None:
        return True
    array = buffer.array if handle._kept is None else handle._kept
    return takes_writes(array) and not _overlaps_itself(buffer.leaf.type)


@functools.lru_cache(maxsize=256)
def _overlaps_itself(kind: Type) -> bool:
    return overlaps_itself(kind.shape, kind.access.strides, kind.dtype.itemsize)


def make_writable(handle: Handle) -> None:
    """Before the value of a `write` is read, since this may compute others."""
    buffer, view = handle._buffer, handle._view
    _wait_for_writer(buffer)
    if view is not None:
        is_crowded = len(buffer.patches or ()) >= MOST_PATCHES and view not in buffer.patches  # type: ignore[operator]
        if buffer.node is not buffer.leaf or is_crowded or _meets_patch(buffer, view):
            settle(buffer.trace, "a write to a region", [buffer])


def write(handle: Handle, node: Node) -> None:
    """`node` has the handle's type."""
    buffer, view, trace = handle._buffer, handle._view, handle._buffer.trace
    if not buffer.is_pending:
        trace.pending.append(weakref.ref(buffer))
    trace.work += 1
    memory = buffer.memory
    is_shared = memory is not None and memory.shared
    if view is None:
        buffer.node, buffer.patches = node, None
        buffer.simple = not is_shared
    else:
        buffer.patches, buffer.simple = (buffer.patches or {}) | {view: node}, False
    if memory and is_shared:
        memory.writer = buffer


def extract(buffer: Buffer, cause: str) -> None:
    """Make a selection an array like any other."""
    trace = buffer.trace
    if trace.observer:
        trace.observer.needs_values(cause)
        trace.observer.extracted(cause)
    settle(trace, cause, needed=buffer.values())
    node, mask = buffer.values()
    trailing = trailing_shape(buffer)
    if not trailing and cost(node, SLICED) > SLICED // 2 and (compact := gathered(mask, node)):
        buffer.node, buffer.mask = compact, None
    else:
        items = extracted(mask, node)
        if items is None:
            items = as_array(node)[as_array(mask)[..., 0] if trailing else as_array(mask)]
        buffer.hold(items.reshape(-1, *trailing) if trailing else items, Memory())
    trace.epoch += 1
    trace.work += ARRAY_WORK


def trailing_shape(selection: Buffer) -> tuple[int, ...]:
    """The last axis, if the mask leaves it whole. Only then do their shapes differ."""
    assert selection.mask is not None
    shape = selection.node.type.shape
    return shape[-1:] if selection.mask.type.shape != shape else ()


def with_trailing_axis(mask: Node) -> Node:
    return viewed(mask, whole(mask.type.shape).indexed((..., None)))  # type: ignore[arg-type]


def realize(cause: str, reads: list[Buffer], writes: list[Buffer]) -> None:
    """Put these buffers of one trace in memory, and free those to be written of their readers."""
    trace = (reads or writes)[0].trace
    if not trace.pending:
        return
    buffers = [*reads, *writes]
    for buffer in buffers:
        if buffer.mask is not None:
            extract(buffer, cause)
    writers = [writer for b in buffers if (writer := b.memory and b.memory.writer)]
    was_pending = any([buffer.is_pending for buffer in writes])
    settle(trace, cause, [*buffers, *writers], _memories(writes))
    if was_pending:  # what read its node now reads its memory
        settle(trace, cause, (), _memories(writes))


def _memories(buffers: list[Buffer]) -> list[Memory]:
    return [memory for buffer in buffers if (memory := buffer.memory)]


def expose(handle: Handle, cause: str) -> Array:
    """Its array, for code that may keep it and write to it at any time."""
    buffer, trace = handle._buffer, handle._buffer.trace
    with trace.lock:
        if not is_exposed(buffer):
            if trace.observer:
                trace.observer.needs_values(cause)
            realize(cause, [], [buffer])
            buffer.memory.exposed, buffer.simple = True, False  # type: ignore[union-attr]
            if trace.observer:
                trace.observer.exposed(cause)
    return array_behind(handle)
