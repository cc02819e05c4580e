"""What a trace knows: its buffers, their memory, and the views that the function holds."""

from __future__ import annotations

import operator
import sys
import threading
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from .._adapters.routing import StandIn
from .._graph.node import Node, Type, leaf, type_of
from .._graph.views import Made, View, viewed_type
from .._plan import signature
from .._plan.access import Array
from .._plan.outputs import STORE
from .._settings import settings
from .observer import Blank, Observer

# Pending work is computed once it amounts to this many operations. An array that only a formula
# may keep alive counts as many.
BUDGET, ARRAY_WORK = 512, 64
HOLDERS_KEPT = 64  # before those that the function has let go of are looked for
# Rough costs, from which `saved` is estimated: of a hook, of deferring an operation, of
# starting a pass, and of each byte that an operation of NumPy's or a pass writes.
HOOK_NS, RULE_NS, PASS_NS, BYTE_NS = 300, 5_000, 50_000, 0.1


Recipe = tuple[Callable[[Array], Array], "Handle"]  # for an array, from that of its parent


class Memory:
    """A real array that the trace reads or writes. Two may overlap."""

    __slots__ = ("__weakref__", "array", "buffer")

    def __init__(self, array: Array) -> None:
        self.array = array
        self.buffer: weakref.ref[Buffer] | None = None


class Buffer:
    """What NumPy would hold in one array. A pending buffer has a value that is not in memory yet.

    That value is `node`, but for any `patches`. A selection, `x[m]`, is the full-size node with its
    `mask` beside it, and a reduction is the node with its `kind`. After a barrier only `array` is
    left.
    """

    __slots__ = (
        *("__weakref__", "array", "blank", "index_axis", "is_scalar", "kind", "leaf", "mask"),
        *("node", "origin", "patches", "slot", "spent", "type", "unmade"),
    )
    slot: int  # its number in a remembered trace

    def __init__(self, node: Node, mask: Node | None = None) -> None:
        self.node, self.mask, self.type, self.kind = node, mask, node.type, STORE
        self.array: Any = None  # once it has memory
        self.leaf: Node | None = None  # over that memory
        self.patches: dict[View, Node] | None = None  # regions that share no item
        self.blank: Blank | None = None  # until it has memory, or is written as a whole
        self.is_scalar = False  # whether NumPy would have returned a scalar
        self.index_axis: int | None = None  # if it is a selection's indices along that axis
        self.origin: Recipe | None = None  # if it is another array under a new shape
        # Its views and its new shapes, which wait for its memory.
        self.unmade: list[weakref.ref[Handle] | weakref.ref[Buffer]] | None = None
        self.spent = 0  # on computing it for others without storing it

    @property
    def is_pending(self) -> bool:
        return self.node is not self.leaf or bool(self.patches)

    def values(self) -> list[Node]:
        """The nodes that it waits for."""
        if self.patches:
            return [*self.patches.values()]
        return [self.node] if self.mask is None else [self.node, self.mask]

    def close(self) -> None:
        """Unread code may change its array in any way, even its shape."""
        self.node = self.leaf = self.mask = self.patches = self.blank = None  # type: ignore[assignment]


def leaf_over(array: Array, memory: Memory | None = None) -> Node:
    """With no memory, the array is never written."""
    if isinstance(array, np.ndarray):
        data = array if type(array) is np.ndarray else array.view(np.ndarray)
        return leaf(type_of(signature.of_host(data), False), data, id(array), memory=memory)
    return leaf(type_of(signature.of_device(array), False), array, id(array), memory=memory)


class Handle(StandIn):
    """A buffer's own array, or a view of it. `view` is None if it has every item in its place.

    `part` is None for the own array. For a view it is "", or "real" or "imag" of complex items.
    """

    __slots__ = (
        *("__weakref__", "_array", "_buffer", "_is_frozen", "_part", "_recipe", "_trace", "_view"),
    )
    _is_array = True
    _recipe: Recipe | None  # of a view

    def __init__(
        self, trace: Trace, buffer: Buffer, view: View | None = None, part: str | None = None
    ) -> None:
        self._trace, self._buffer, self._view, self._part = trace, buffer, view, part
        self._array: Any = None  # of a view, once the buffer has memory
        self._is_frozen = False  # whether a write to it is not the trace's to make


def type_behind(handle: Handle) -> Type:
    """Of its items, whichever part it takes. That of a selection has the full size."""
    whole = handle._buffer.type
    return whole if handle._view is None else viewed_type(whole, handle._view)


def dtype_of(handle: Handle) -> np.dtype:
    dtype = handle._buffer.type.dtype
    return np.empty(0, dtype).real.dtype if handle._part else dtype


def array_or_none(handle: Handle) -> Any:
    return handle._buffer.array if handle._part is None else handle._array


def array_behind(handle: Handle) -> Any:
    """Once its buffer has memory. An array is the same object each time."""
    array = array_or_none(handle)
    if array is None:
        raise MemoryError("there was no memory for this array when it had to be computed")
    return array[()] if handle._buffer.is_scalar else array


def _references(holders: dict[int, Any], key: int) -> int:
    return sys.getrefcount(holders[key])


_UNREACHABLE = _references({0: []}, 0)


class Trace:
    """One call of a fused function."""

    def __init__(self, stand_in: type[Handle], observer: Observer | None) -> None:
        self.stand_in, self.observer = stand_in, observer
        self.observers = [observer] if observer else []  # all that hear of passes
        self.is_recording = observer is not None and observer.is_recording
        self.min_size = 0 if observer and observer.takes_any_size else settings.min_size
        self.pending: list[weakref.ref[Buffer]] = []  # weak, as a dead value is never computed
        self.writers: list[Buffer] = []  # the pending ones that have memory; no two overlap
        self.memories: dict[int, weakref.ref[Memory]] = {}  # by the id of each array
        self.views: Made = {}
        self.has_pieces = False  # whether a pending formula may: see `cutting`
        # Where a stand-in may lie outside a followed frame, by id: lists, dicts, cells, variables.
        self.holders: dict[int, Any] = {}
        self._most_holders = HOLDERS_KEPT
        self.work = 0  # since nothing was pending
        self.arrays_made = 0  # meanwhile, which a formula may be the last to hold
        self.epoch = 0  # grows whenever memory may have changed
        self.barriers = 0
        self.is_paused = False  # whether unread code may be running, so that nothing can wait
        self.has_device_arrays = False
        self.saved = 0.0  # nanoseconds, against plain NumPy
        self.entering: Any = None  # the sizes of the arguments of the function about to be followed
        self.lock = threading.RLock()  # a closure may show a stand-in to another thread

    def pend(self, node: Node, mask: Node | None = None) -> Handle:
        """A new array of this value."""
        buffer = Buffer(node, mask)
        self.pending.append(weakref.ref(buffer))
        self.count(node)
        return self.stand_in(self, buffer)

    def count(self, node: Node) -> None:
        """One more operation is deferred."""
        self.work += 1
        self.saved += BYTE_NS * node.type.size * max(node.type.dtype.itemsize, 2)

    def adopt(self, array: Array) -> Handle:
        """The stand-in of a real array, however it was reached."""
        known = self.memories.get(id(array))
        memory = known() if known else None
        buffer = memory.buffer() if memory and memory.buffer else None
        if buffer is None:
            memory = memory or Memory(array)
            buffer = Buffer(leaf_over(array, memory))
            self.settle_in(buffer, buffer.node, memory)
        return self.stand_in(self, buffer)

    def hold(self, buffer: Buffer, array: Array) -> None:
        """From now on the buffer's value is in this array, but for its patches."""
        memory = Memory(array)
        self.settle_in(buffer, leaf_over(array, memory), memory)
        self.make_views(buffer)

    def make_views(self, buffer: Buffer) -> None:
        for waiting in map(operator.call, buffer.unmade or ()):  # type: ignore[arg-type]
            if type(waiting) is Buffer and waiting.origin:
                make, parent = waiting.origin
                self.hold(waiting, make(array_or_none(parent)))
            elif isinstance(waiting, Handle) and waiting._recipe:
                make, parent = waiting._recipe
                waiting._array, waiting._recipe = make(array_or_none(parent)), None
        buffer.unmade = buffer.origin = None

    def settle_in(self, buffer: Buffer, over: Node, memory: Memory) -> None:
        memory.buffer = weakref.ref(buffer)
        self.memories[id(memory.array)] = weakref.ref(memory)
        buffer.array, buffer.type, buffer.kind = memory.array, over.type, STORE
        buffer.mask = buffer.blank = buffer.index_axis = None
        buffer.leaf = buffer.node = over

    def note(self, holder: Any) -> Any:
        """It may be given stand-ins, which the next barrier replaces."""
        if len(self.holders) > self._most_holders:
            self._drop_holders()
            self._most_holders = HOLDERS_KEPT + 2 * len(self.holders)
        self.holders[id(holder)] = holder
        return holder

    def _drop_holders(self) -> None:
        """Lists and cells take no weak reference, so we look for those that only we still hold."""
        holders, count = self.holders, -1
        while count != len(holders):
            count = len(holders)
            for key in reversed([*holders]):
                if _references(holders, key) <= _UNREACHABLE:
                    del holders[key]

    def live(self) -> list[Buffer]:
        """The pending buffers that can still be reached."""
        if self.holders:
            self._drop_holders()
        buffers = dict.fromkeys(filter(None, map(operator.call, self.pending)))
        return [buffer for buffer in buffers if buffer.node is not buffer.leaf or buffer.patches]

    def tidy(self, live: list[Buffer]) -> None:
        """Forget what is computed or gone."""
        waiting = [buffer for buffer in live if buffer.is_pending]
        self.pending = [*map(weakref.ref, waiting)]
        self.writers = [buffer for buffer in waiting if buffer.leaf]
        self.views.clear()
        if len(self.memories) > HOLDERS_KEPT:
            self.memories = {key: memory for key, memory in self.memories.items() if memory()}
        if not waiting:
            self.work = self.arrays_made = 0
            self.has_pieces = False


current: ContextVar[Trace] = ContextVar("the trace of the fused call that is running")
