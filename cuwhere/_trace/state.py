"""What a trace knows: its buffers, their memory, and the views that the function holds."""

from __future__ import annotations

import functools
import operator
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from time import perf_counter
from types import FunctionType
from typing import Any

import numpy as np

from .._adapters.nests import replaced
from .._adapters.routing import StandIn
from .._graph.node import Node, Type, leaf, type_of
from .._graph.views import Made, View, viewed_type
from .._plan import signature
from .._plan.access import Array
from .._plan.outputs import MOST_OUTPUTS, STORE
from .._plan.overlap import bounds_meet
from .._settings import settings
from .dropped import UNREACHABLE, Dropped, references
from .footprint import Footprint
from .observer import Blank, Cause, Observer
from .prices import BRANCH_NS, CALL_NS, HOOK_NS, LOSS_NS, RULE_NS, plain_price

# Pending work is computed once it amounts to this many operations. An array that only a formula
# may keep alive counts as many.
BUDGET, ARRAY_WORK = 512, 64
# Any array beyond a page counts too, as a pass that reads very many is slow.
LEAF_WORK, PAGE = 24, 4096
# So that a loop which logs reductions is cut while one pass still holds them all. Otherwise each
# round's array would have to be stored for a later pass.
REDUCTION_WORK = BUDGET // (MOST_OUTPUTS - 1)
SELECTED = 1 / 4  # of the items, by guess
HOLDERS_KEPT = 64  # before those that the function has let go of are looked for

AGAIN = "again"
_new, _ITEM = object.__new__, operator.itemgetter(())
Rule = Callable[..., Any]
Maker = Callable[[Array], Array]  # of an array, from that of its parent
Recipe = tuple[Maker, "Handle"]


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
        *("__weakref__", "array", "blank", "index_axis", "is_scalar", "is_shadow", "kind", "leaf"),
        *("mask", "memory", "node", "origin", "patches", "slot", "spent", "type", "unmade"),
    )
    memory: Memory | None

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
        self.spent = 0  # additions: on computing it without storing it, or at full size
        self.slot = 0  # its number in a remembered trace, while it is pending
        self.is_shadow = False  # whether its nodes are: see `shadows`

    @staticmethod
    def like(other: Buffer) -> Buffer:
        """With no memory and no views."""
        buffer = _new(Buffer)
        buffer.array = buffer.origin = buffer.unmade = None
        return buffer.take_on(other)

    def take_on(self, other: Buffer) -> Buffer:
        self.node, self.leaf, self.mask = other.node, other.leaf, other.mask
        self.patches, self.blank, self.type = other.patches, other.blank, other.type
        self.kind, self.is_scalar, self.index_axis = other.kind, other.is_scalar, other.index_axis
        self.spent, self.slot, self.is_shadow = other.spent, other.slot, other.is_shadow
        return self

    @property
    def is_pending(self) -> bool:
        return self.node is not self.leaf or bool(self.patches)

    def values(self) -> list[Node]:
        """The nodes that it waits for."""
        if self.patches:
            return [*self.patches.values()]
        return [self.node] if self.mask is None else [self.node, self.mask]

    def new_shapes(self) -> list[Buffer]:
        """Each has a copy of its formula, which goes on reading what that read at the time."""
        waiting = [other() for other in self.unmade or ()]
        return [other for other in waiting if type(other) is Buffer]

    def formulas(self) -> list[Node]:
        """Its values, and those of its new shapes."""
        if not self.unmade:
            return self.values()
        return [*self.values(), *(node for other in self.new_shapes() for node in other.formulas())]

    def close(self) -> None:
        """Unread code may change its array in any way, even its shape."""
        self.close_over(self.array, self.type, self.is_scalar)

    def close_over(self, array: Any, kind: Type, is_scalar: bool) -> None:
        """With no call, so that no interrupt finds it half done."""
        self.node = self.leaf = self.mask = self.patches = self.blank = None  # type: ignore[assignment]
        self.array, self.type, self.is_scalar = array, kind, is_scalar
        self.memory, self.slot = None, 0


def work_of_reading(array: Any) -> int:
    return LEAF_WORK if array.nbytes > PAGE else 0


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
        self._array: Any = None  # of a view, or a scalar, once the buffer has memory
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
    """Once its buffer has memory. It is the same object each time."""
    array = array_or_none(handle)
    if array is None:
        raise MemoryError("there was no memory for this array when it had to be computed")
    if not handle._buffer.is_scalar:
        return array
    if handle._part is None and handle._array is None:
        handle._array = handle._trace.view(_ITEM, array)
    return handle._array if handle._part is None else handle._trace.view(_ITEM, array)


def presented(result: Any) -> Any:
    """A stand-in is needed only for a value that has no memory, or to know a large view again."""
    if not isinstance(result, Handle) or (array := array_or_none(result)) is None:
        return result
    result._recipe, trace = None, result._trace
    if trace.is_recording or result._buffer.is_scalar:
        return result
    is_small = isinstance(array, np.ndarray) and (
        array.size < (trace.min_size or 1) or not array.ndim
    )
    return array if result._part is None or is_small else result


class Trace:
    """One call of a fused function."""

    __slots__ = (
        *("_most_holders", "arrays_made", "barriers", "epoch", "has_device_arrays"),
        *("has_pieces", "holders", "invested", "is_paused", "is_recording", "lock", "memories"),
        *("min_size", "observer", "observers", "pending", "saved", "stand_in", "views", "work"),
        *("by_masks", "hooks", "is_in_rule", "tolerated", "twins", "writers"),
        *("dropped", "footprint", "has_fused_calls", "temporaries"),
        *("misses", "operations", "seconds_in_passes"),
    )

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
        self.twins: dict[int, list[tuple[Any, ...]]] = {}  # see `twin_of`
        self.dropped, self.footprint = Dropped(), Footprint()
        self.temporaries: dict[int, dict[int, Any]] = {}  # of each followed frame, by its id
        self.work = 0  # since nothing was pending
        self.arrays_made = 0  # meanwhile, which a formula may be the last to hold
        self.epoch = 0  # grows whenever memory may have changed
        self.barriers = 0
        self.is_paused = False  # whether unread code may be running, so that nothing can wait
        self.is_in_rule = False
        self.has_device_arrays = False
        self.has_fused_calls = False  # whether another fused function has joined it
        self.saved: float = -CALL_NS  # nanoseconds against plain NumPy, but for the hooks
        self.by_masks = 0.0  # saved in extractions; it varies with the items, so no step has it
        self.hooks = 0
        self.tolerated = -LOSS_NS  # of `saved` and `by_masks` together
        self.invested = 0.0  # in steps that later calls may find
        self.operations = 0  # that it has deferred
        self.misses = 0  # steps and plans that it has had to make, and that later calls may find
        self.seconds_in_passes = 0.0
        self.lock = threading.RLock()  # a closure may show a stand-in to another thread

    def pend(self, node: Node, mask: Node | None = None) -> Handle:
        """A new array of this value."""
        buffer = Buffer(node, mask)
        self.pending.append(weakref.ref(buffer))
        self.count(plain_price(node), buffer)
        return self.stand_in(self, buffer)

    def count(self, price: float, buffer: Buffer | None = None) -> None:
        """One more operation is deferred, which NumPy would do for the items of this buffer."""
        self.work += 1
        self.operations += 1
        self.saved += SELECTED * price if buffer and buffer.mask else price

    def count_selected(self, items: int, selected: int) -> None:
        """Once they are extracted. NumPy would have taken wrong turns among them."""
        self.by_masks += BRANCH_NS * min(selected, items - selected)

    def count_array(self) -> None:
        """The library has made a large one, which the trace may be the last to hold."""
        if self.pending:
            self.work += ARRAY_WORK
            self.arrays_made += 1

    def adopt(self, array: Array) -> Handle:
        """The stand-in of a real array, however it was reached."""
        known = self.memories.get(id(array))
        self.work += 0 if known and known() else work_of_reading(array)
        return self.stand_in(self, self.buffer_of(array))

    def buffer_of(self, array: Array, shadow: Node | None = None) -> Buffer:
        """`shadow` serves as the leaf of a new one."""
        memory = self.memory_of(array)
        if not (buffer := memory.buffer and memory.buffer()):
            buffer = Buffer(shadow or leaf_over(array, memory))
            self._settle_in(buffer, buffer.node, memory)
        return buffer

    def known_buffer(self, array: Array) -> Buffer | None:
        known = self.memories.get(id(array))
        memory = known and known()
        return memory.buffer() if memory and memory.buffer else None

    def memory_of(self, array: Array) -> Memory:
        known = self.memories.get(id(array))
        if not (memory := known and known()):
            self.memories[id(array)] = weakref.ref(memory := Memory(array))
        return memory

    def buffers_in_memory(self) -> list[Buffer]:
        memories = filter(None, map(operator.call, self.memories.values()))
        return [buffer for memory in memories if (buffer := memory.buffer and memory.buffer())]

    def hold(self, buffer: Buffer, array: Array, shadow: Node | None = None) -> None:
        """From now on the buffer's value is in this array, but for its patches."""
        memory = self.memory_of(array)
        self.footprint.note(array, buffer.origin[1]._buffer if buffer.origin else buffer)
        self._settle_in(buffer, shadow or leaf_over(array, memory), memory)
        self.make_views(buffer)

    def make_views(self, buffer: Buffer) -> None:
        for waiting in map(operator.call, buffer.unmade or ()):  # type: ignore[arg-type]
            if type(waiting) is Buffer and waiting.origin:
                make, parent = waiting.origin
                self.hold(waiting, self.view(make, array_or_none(parent)))
            elif isinstance(waiting, Handle) and waiting._recipe:
                make, parent = waiting._recipe
                waiting._array, waiting._recipe = self.view(make, array_or_none(parent)), None
        buffer.unmade = buffer.origin = None

    def _settle_in(self, buffer: Buffer, over: Node, memory: Memory) -> None:
        memory.buffer, buffer.memory = weakref.ref(buffer), memory
        buffer.is_shadow = over.data is None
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
        holders = self.holders
        for key in [key for key in holders if references(holders, key) <= UNREACHABLE]:
            self.dropped[key] = holders.pop(key)
        self.dropped.sift(holders)

    def twin_of(self, old: tuple[Any, ...], new: tuple[Any, ...]) -> tuple[Any, ...]:
        """A tuple of stand-ins is built anew for its arrays, but only once while it lasts."""
        pairs = self.twins.items()
        self.twins = {at: pair for at, pair in pairs if references(pair, 0) > UNREACHABLE}
        return self.twins.setdefault(id(old), [old, new])[1]

    def live(self) -> list[Buffer]:
        """The pending buffers that can still be reached."""
        if self.holders or self.dropped:
            self._drop_holders()
        buffers = dict.fromkeys(filter(None, map(operator.call, self.pending)))
        live = [buffer for buffer in buffers if buffer.node is not buffer.leaf or buffer.patches]
        for observer in self.observers:
            observer.saw_live(live)
        return live

    def tidy(self, live: list[Buffer]) -> None:
        """Forget what is computed or gone."""
        pending, writers = [], []
        for buffer in live:
            if buffer.node is not buffer.leaf or buffer.patches:
                pending.append(weakref.ref(buffer))
                if buffer.leaf:
                    writers.append(buffer)
        self.pending, self.writers = pending, writers
        self.views.clear()
        if len(self.memories) > HOLDERS_KEPT:
            self.memories = {key: memory for key, memory in self.memories.items() if memory()}
        if not pending:
            self.work = self.arrays_made = 0
            self.has_pieces = False

    def gain(self) -> float:
        return self.saved + self.by_masks - HOOK_NS * self.hooks

    def has_lost_too_much(self) -> bool:
        return self.saved + self.by_masks < self.tolerated

    def raise_min_size(self) -> None:
        """Once it has lost too much, it leaves more to NumPy. Nothing may be pending."""
        self.min_size, self.tolerated = 4 * self.min_size, self.saved + self.by_masks - LOSS_NS

    # A trace that takes notes for an entry does more in each of these.

    notes: Any = None
    prepare_call: Any = staticmethod(functools.partial)  # of the library's, on real arrays

    def view(self, make: Maker, array: Array) -> Any:
        return make(array)

    def run(self, action: Any, registers: Any, made: list[Array]) -> None:
        """Run an action of a remembered step."""
        start = perf_counter()
        action.run(registers, made)
        self.seconds_in_passes += perf_counter() - start

    def copy_to_follow(self, reading: Any, function: FunctionType) -> FunctionType | None:
        """Return another copy of the function than its usual rewritten one, if any."""
        return None

    def returning(self, result: object) -> None:
        """Hear of the result, once all is computed but while it still holds stand-ins."""
        if self.observer:
            self.observer.returning(result)

    # A trace that remembers does more in each of these.

    def close(self) -> None:
        """It forgets every array. Nothing may be pending."""
        for known in self.memories.values():
            if (memory := known()) and memory.buffer and (buffer := memory.buffer()):
                buffer.close()
        self.memories.clear()

    def recall(
        self, operation: object, values: Sequence[Any], keywords: tuple[str, ...] = ()
    ) -> Callable[[], Any] | None:
        """What gives the result, if it remembers such a call here. `values` may be anything, and
        end with those of the keywords."""
        return None

    def apply(
        self,
        operation: object,
        perform: Callable[..., Any],
        rule: Rule,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        """Defers an operation on plain data. `perform` takes the trace and the last three. If the
        result is `AGAIN`, a selection has been extracted, and the operation is yet to be done."""
        self._pay_for_rule()
        return replaced(perform(self, rule, args, kwargs), presented)

    def _pay_for_rule(self) -> None:
        """An observed call is judged as the others will be, which remember their steps."""
        self.saved -= 0 if self.observer else RULE_NS

    def schedule(
        self,
        perform: Callable[..., None],
        cause: Cause,
        wanted: Sequence[Buffer] = (),
        overwritten: Sequence[Array] = (),
    ) -> None:
        """Computes values, for a cause that is no rule. `arrays_meeting` gives `overwritten`."""
        self._pay_for_rule()
        perform(self, cause, wanted, overwritten)

    def arrays_meeting(self, arrays: Sequence[Array]) -> list[Array]:
        """Those that it reads or writes, and that a write to one of these may change."""
        known = [m.array for m in map(operator.call, self.memories.values()) if m]
        return [ours for ours in known if any([bounds_meet(ours, array) for array in arrays])]

    def wake(self) -> None:
        """Before nodes are used, perhaps outside `apply` and `schedule`."""

    def reads_items(self) -> None:
        """Before an array's items are looked at, perhaps by a rule."""

    def has_extracted(self, buffer: Buffer) -> None:
        """What comes next may depend on the number of a selection's items."""

    def depart(self) -> None:
        """What comes next would not hold for another call."""


current: ContextVar[Trace] = ContextVar("the trace of the fused call that is running")
