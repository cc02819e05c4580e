"""When values are computed, and which others go with them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._adapters.operations import Role
from .._graph.node import Node
from .._graph.ufuncs import cost
from .._plan.access import Array, Ints
from .._plan.outputs import STORE
from .._plan.overlap import bounds_meet
from .cones import STORING, Cone, cone_of, meeting
from .cutting import in_pieces, is_last_step
from .footprint import NOTED, SLACK
from .masked import value_of
from .observer import Cause
from .passes import compute
from .prices import bytes_of
from .selections import take_out
from .state import (
    ARRAY_WORK,
    BUDGET,
    REDUCTION_WORK,
    Buffer,
    Handle,
    Trace,
    array_behind,
    array_or_none,
    work_of_reading,
)


def settle(
    trace: Trace,
    cause: Cause,
    wanted: Sequence[Buffer] = (),
    overwritten: Sequence[Array] = (),
    needed: Sequence[Node] = (),
    alone: bool = False,
) -> None:
    """Put the `wanted` buffers in memory, and compute whatever reads the `overwritten` arrays.

    Values that share work with those, or with the `needed` nodes, are computed too, unless the
    wanted ones are to be `alone`.
    """
    trace.wake()
    live = trace.live()
    chosen = [buffer for buffer in dict.fromkeys(map(owner_of, wanted)) if buffer.is_pending]
    if not alone and len(live) > len(chosen) and (chosen or overwritten or needed):
        chosen = _with_companions(live, chosen, overwritten, needed, trace.has_pieces)
    try:
        for buffer in chosen:
            if buffer.mask is not None and not trace.is_recording:
                take_out(trace, buffer, cause)
        compute(trace, cause, [buffer for buffer in chosen if buffer.is_pending])
    finally:
        if chosen:
            trace.work += ARRAY_WORK
            trace.arrays_made += 1
        trace.tidy(live)
    if chosen and not alone and may_keep_too_much(trace):
        _free_excess(trace, cause)


def may_keep_too_much(trace: Trace) -> bool:
    return trace.footprint.total > SLACK and bool(trace.pending) and not trace.is_recording


def make_room(trace: Trace, cause: Cause, *_: object) -> None:
    """Prepare for a large array that the library is about to make."""
    _free_excess(trace, cause, will_grow=True)


def _free_excess(trace: Trace, cause: Cause, will_grow: bool = False) -> None:
    """Compute the formulas that alone keep large arrays, if those take too much memory."""
    trace.wake()
    live = trace.live()
    cones = {buffer: cone_of(buffer.formulas()).reads for buffer in live}
    read = [memory.array for memory in set().union(*cones.values())]
    excess = {*map(id, trace.footprint.excess(live, read, will_grow))}
    keeping = [b for b in live if any(id(memory.array) in excess for memory in cones[b])]
    del cones, read  # so that each array is freed once it has been read
    if keeping:
        settle(trace, cause, keeping)


def owner_of(buffer: Buffer) -> Buffer:
    """The buffer whose memory it will share, if it is a new shape of that."""
    while buffer.origin:
        buffer = buffer.origin[1]._buffer
    return buffer


def extract(trace: Trace, buffer: Buffer, cause: Cause) -> None:
    """Make a selection an array like any other."""
    if trace.observer:
        trace.observer.needs_values(cause)
    with trace.lock:
        if trace.is_in_rule:
            _extract(trace, cause, [buffer])
        else:
            trace.schedule(_extract, cause, [buffer])


def _extract(trace: Trace, cause: Cause, wanted: Sequence[Buffer], *_: object) -> None:
    (buffer,) = wanted
    settle(trace, cause, needed=buffer.values())
    if buffer.mask is not None:
        take_out(trace, buffer, cause)


def items_of(handle: Handle, cause: Cause, *companions: Handle) -> Any:
    """For a rule whose course depends on them. A remembered step then holds for those alone."""
    trace, array = handle._trace, array_or_none(handle)
    if trace.observer:
        trace.observer.needs_values(cause)
    wanted = [handle._buffer] if array is None else writers_meeting(trace, [array])
    if wanted:
        settle(trace, cause, [*wanted, *(other._buffer for other in companions)])
    for observer in trace.observers:
        observer.looked_at(array_or_none(handle))
    return array_behind(handle)


def writers_meeting(trace: Trace, arrays: Sequence[Array]) -> list[Buffer]:
    return [w for w in trace.writers for a in arrays if w.array is a or bounds_meet(w.array, a)]


def wait_for(
    trace: Trace,
    cause: Cause,
    read: Sequence[Array],
    written: Sequence[Array] = (),
    wanted: Sequence[Buffer] = (),
) -> None:
    """Before other code uses these real arrays and buffers. `written` are among those `read`."""
    wanted = [*wanted, *writers_meeting(trace, read)]
    if wanted:
        trace.schedule(settle, cause, wanted, written and trace.arrays_meeting(written))
    # Also what read a node that has just become their memory.
    if written and trace.pending and (changed := trace.arrays_meeting(written)):
        trace.schedule(settle, cause, (), changed)


def settle_all(trace: Trace, cause: Cause, *_: object) -> None:
    live = trace.live()
    if trace.observer and any(buffer.mask is not None for buffer in live):
        trace.observer.needs_values(cause)
    settle(trace, cause, live)


def settle_with_like(trace: Trace, cause: Cause, wanted: Sequence[Buffer], _: object) -> None:
    """Other values of their shape may be wanted next, and can share the pass."""
    others = [buffer.node for buffer in trace.live() if buffer.type.shape == wanted[0].type.shape]
    settle(trace, cause, wanted, needed=others)


def end_time_step(trace: Trace, role: Role, arrays: Sequence[Any]) -> None:
    """If an operation on these starts another. With nothing pending then, every later step of the
    loop finds the same remembered trace."""
    buffers = (a._buffer if type(a) is trace.stand_in else trace.known_buffer(a) for a in arrays)
    is_next = any(is_last_step(buffer, role is Role.SHIFT) for buffer in filter(None, buffers))
    if is_next and not trace.is_recording:
        trace.schedule(settle_all, "the start of another time step")


def work_of_reducing(trace: Trace, node: Node) -> int:
    """Return a pending reduction's share of the budget. An operand in pieces will be stored."""
    is_stored = trace.has_pieces and bytes_of(node.type) >= NOTED and in_pieces([node])
    return BUDGET // 3 + 1 if is_stored and not trace.is_recording else REDUCTION_WORK


def relieve(trace: Trace, cause: Cause, *_: object) -> None:
    """Once `work` is over the budget. Much of it may have been on values that have died since."""
    if may_keep_too_much(trace):
        _free_excess(trace, cause)
    live = trace.live()
    cone = cone_of([node for buffer in live for node in buffer.values()])
    arrays: list[Any] = [memory.array for memory in cone.reads]
    # Arrays that only a formula may be keeping, in multiples of the largest. A view keeps its base.
    kept = sum([max(array.nbytes, getattr(array.base, "nbytes", 0)) for array in arrays])
    held = min(kept // max([1, *(array.nbytes for array in arrays)]), trace.arrays_made)
    reducing = sum([work_of_reducing(trace, b.node) for b in live if b.kind is not STORE])
    work = len(cone.steps) + ARRAY_WORK * held + reducing
    trace.work = max(work, sum(map(work_of_reading, arrays)))
    if trace.work > BUDGET * 3 // 4:
        settle(trace, cause, live)
    trace.tidy(live)


def _with_companions(
    live: Sequence[Buffer],
    wanted: Sequence[Buffer],
    overwritten: Sequence[Array],
    needed: Sequence[Node],
    has_pieces: bool,
) -> list[Buffer]:
    """Without the values that share their work, a loop would compute its past at every round."""
    cones = {buffer: cone_of(buffer.formulas()) for buffer in (*live, *wanted)}
    read = set().union(*[cone.reads for cone in cones.values()])
    shared, shapes = cone_of(needed), {node.type.shape for node in needed}
    chosen, changed, joining = list[Buffer](), meeting(read, overwritten), [*wanted]
    while True:
        for buffer in joining:
            chosen.append(buffer)
            shared.steps.update(cones[buffer].steps)
            shared.reads.update(cones[buffer].reads)
            shapes.update([node.type.shape for node in buffer.values()])
        changed |= meeting(read, [buffer.array for buffer in joining if buffer.leaf])
        joining = [
            buffer
            for buffer, cone in cones.items()
            if buffer not in chosen
            and (not changed.isdisjoint(cone.reads) or _shares_work(buffer, cone, shared, shapes))
        ]
        if not joining:
            break
    # What reads the old memory only through a value that replaces it can go on waiting.
    writes = {value_of(b.node) for b in chosen if b.leaf and not (b.patches or has_pieces)}
    optional = [
        buffer
        for buffer in chosen[len(wanted) :]
        if not buffer.leaf
        and buffer.kind is STORE
        and changed.isdisjoint(cone_of(buffer.formulas(), writes).reads)
    ]
    return _without_cheap(chosen, optional)


def _shares_work(buffer: Buffer, cone: Cone, shared: Cone, shapes: set[Ints]) -> bool:
    """A reduction stores next to nothing, so it gains even by sharing what is read."""
    if buffer.mask is not None or buffer.values()[0].type.shape not in shapes:
        return False
    shares_reads = buffer.kind is not STORE and not shared.reads.isdisjoint(cone.reads)
    return shares_reads or not shared.steps.isdisjoint(cone.steps)


def _without_cheap(chosen: list[Buffer], optional: Sequence[Buffer]) -> list[Buffer]:
    """A value is computed again for each pass, until that has cost as much as storing it would."""
    stored = {value_of(b.node) for b in chosen if b.mask is None and b.kind is STORE}
    for buffer in optional:
        stored.discard(buffer.node)
        buffer.spent += sum([cost(node, STORING, stored) for node in buffer.values()])
        if buffer.spent > STORING:
            stored.add(buffer.node)
        else:
            chosen.remove(buffer)
    return chosen
