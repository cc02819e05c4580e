"""What a trace knows: its buffers, their memory, and the views that the function holds."""

from __future__ import annotations

import operator
import threading
import weakref
from typing import TYPE_CHECKING

import numpy as np

from .._adapters.errstate import error_state
from .._adapters.routing import StandIn
from .._graph.node import Node, Type, leaf, type_of
from .._graph.views import View, viewed_type
from .._plan import signature
from .._plan.access import Array

if TYPE_CHECKING:
    from .._adapters.cupy import Place
    from .observer import Observer

# Pending work is computed once it amounts to this many operations. An array that only a formula
# may keep alive counts as many.
BUDGET, ARRAY_WORK = 512, 64


class Memory:
    """An allocation, or several that may overlap."""

    __slots__ = ("exposed", "shared", "writer")

    def __init__(self) -> None:
        self.exposed = False  # whether code that we do not see can reach it
        self.shared = False  # whether several buffers lie in it
        self.writer: Buffer | None = None  # if shared, the one buffer that may have pending writes


class Buffer:
    """What NumPy would hold in one array. A pending buffer has a value that is not in memory yet.

    That value is `node` as a whole, or else what is in memory but for `patches`. A selection,
    `x[m]`, is the full-size node with its `mask` beside it.
    """

    __slots__ = ("__weakref__", "array", "leaf", "mask", "node", "patches", "simple", "trace")

    array: Array  # once it has a leaf

    def __init__(self, trace: Trace, node: Node, mask: Node | None = None) -> None:
        self.trace, self.node, self.mask = trace, node, mask
        self.leaf: Node | None = None  # over its memory; the leaf's source is the `Memory`
        self.patches: dict[View, Node] | None = None  # regions that share no item
        self.simple = True  # whether its value is `node`: no patch, and nobody else can write it

    @property
    def memory(self) -> Memory | None:
        return self.leaf and self.leaf.source  # type: ignore[return-value]

    @property
    def is_pending(self) -> bool:
        return self.node is not self.leaf or bool(self.patches)

    def values(self) -> list[Node]:
        """The nodes that it waits for."""
        if self.patches:
            return [*self.patches.values()]
        return [self.node] if self.mask is None else [self.node, self.mask]

    def hold(self, array: Array, memory: Memory) -> None:
        """From now on its value is in this array."""
        self.array, self.mask, self.simple = array, None, not memory.shared
        self.leaf = self.node = leaf_over(array, memory)


def leaf_over(array: Array, memory: Memory | None = None) -> Node:
    """Over a view of its own, whose shape stays. With no memory, it is never written."""
    if isinstance(array, np.ndarray):
        data = array.view(np.ndarray)
        return leaf(type_of(signature.of_host(data), False), data, memory, id(data))
    return leaf(type_of(signature.of_device(array), False), array, memory, id(array))


class Handle(StandIn):
    """A buffer's own array, or a view of it. `view` is None if it has every item in its place.

    `part` is None for the own array. For a view it is "", or "real" or "imag" of complex items.
    """

    __slots__ = ("__weakref__", "_buffer", "_kept", "_part", "_view")
    _is_array = True

    def __init__(self, buffer: Buffer, view: View | None = None, part: str | None = None) -> None:
        self._buffer, self._view, self._part = buffer, view, part
        self._kept: Array = None


def type_behind(handle: Handle) -> Type:
    """Of its items, whichever part it takes. That of a selection has the full size."""
    whole = handle._buffer.node.type
    return whole if handle._view is None else viewed_type(whole, handle._view)


def array_behind(handle: Handle) -> Array:
    """Once its buffer has memory. It is the same object each time."""
    buffer, view, part = handle._buffer, handle._view, handle._part
    if buffer.leaf is None:
        raise RuntimeError("this array was never computed, as its fused function was interrupted")
    if view is None and part is None:
        return buffer.array
    if handle._kept is None:
        is_reshaped = buffer.array.shape != buffer.leaf.type.shape
        array = buffer.leaf.data if is_reshaped else buffer.array
        array = array[...] if view is None else view.of(array)
        handle._kept = getattr(array, part) if part else array
    return handle._kept


def is_exposed(buffer: Buffer) -> bool:
    return buffer.trace.is_over or (buffer.leaf is not None and buffer.memory.exposed)  # type: ignore[union-attr]


class Trace:
    """One call of a fused function. It starts with every floating-point error ignored."""

    def __init__(self, stand_in: type[Handle], observer: Observer | None) -> None:
        self.stand_in, self.observer = stand_in, observer
        self.is_recording = observer is not None and observer.is_recording
        self.pending: list[weakref.ref[Buffer]] = []  # weak, as a dead value is never computed
        self.views: dict[tuple[Node, View], Node] = {}
        self.masks: dict[int, Node] = {}  # the latest copy of each plain mask, by its id
        self.scalars: set[Buffer] = set()  # what NumPy would have returned as a scalar
        self.argument_count = 0
        self.work = 0  # since nothing was pending
        self.epoch = 0  # grows whenever memory may have changed
        self.is_over = False
        self.errors: object = error_state()
        self.place: Place | None = None  # the device and stream, if it has device arrays
        self.lock = threading.RLock()  # the function may hand its stand-ins to other threads

    def defers(self) -> bool:
        """False if the function has changed the error state, the stream or the device."""
        if error_state() is not self.errors:
            if self.is_over or {*np.geterr().values()} != {"ignore"}:
                return False
            self.errors = error_state()
        return self.place is None or self.place.is_current()

    def pend(self, node: Node, mask: Node | None = None) -> Handle:
        """A new array of this value."""
        buffer = Buffer(self, node, mask)
        self.pending.append(weakref.ref(buffer))
        self.work += 1
        return self.stand_in(buffer)

    def adopt(self, array: Array, memory: Memory) -> Handle:
        buffer = Buffer(self, None)  # type: ignore[arg-type]
        buffer.hold(array, memory)
        return self.stand_in(buffer)

    def abandon(self) -> None:
        """Pending values are dropped, and stand-ins act as whatever their memory holds."""
        self.is_over, self.errors, self.observer, self.pending = True, None, None, []

    def live(self) -> list[Buffer]:
        """The pending buffers that can still be reached."""
        buffers = dict.fromkeys(filter(None, map(operator.call, self.pending)))
        return [buffer for buffer in buffers if buffer.node is not buffer.leaf or buffer.patches]
