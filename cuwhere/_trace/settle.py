"""When values are computed, and which others go with them."""

from __future__ import annotations

from collections.abc import Sequence

from .._graph.node import Node
from .._graph.ufuncs import cost
from .._plan.access import Array, Ints
from .._plan.overlap import bounds_meet
from .cones import Cone, cone_of, meeting
from .observer import Cause
from .passes import compute
from .selections import take_out
from .state import ARRAY_WORK, BUDGET, Buffer, Trace

TRIVIAL = 2  # additions that cost less to do again than to store


def settle(
    trace: Trace,
    cause: Cause,
    wanted: Sequence[Buffer] = (),
    overwritten: Sequence[Array] = (),
    needed: Sequence[Node] = (),
    counted: Node | None = None,
    alone: bool = False,
) -> Array | None:
    """Put the `wanted` buffers in memory, and compute whatever reads the `overwritten` arrays.

    Values that share work with those, or with the `needed` nodes, are computed too, unless
    the wanted ones are to be `alone`. Returns how many items of `counted` are not zero.
    """
    live = trace.live()
    chosen = [buffer for buffer in dict.fromkeys(wanted) if buffer.is_pending]
    if not alone and len(live) > len(chosen) and (chosen or overwritten or needed or counted):
        chosen = _with_companions(live, chosen, overwritten, [*needed, *filter(None, [counted])])
    try:
        for buffer in chosen:
            if buffer.mask is not None and not trace.is_recording:
                take_out(trace, buffer, cause)
            elif buffer.blank and buffer.blank[0] is buffer.node:
                trace.hold(buffer, buffer.blank[1]())
        return compute(trace, cause, [buffer for buffer in chosen if buffer.is_pending], counted)
    finally:
        if chosen:
            trace.work += ARRAY_WORK
            trace.arrays_made += 1
        trace.tidy(live)


def extract(trace: Trace, buffer: Buffer, cause: Cause) -> None:
    """Make a selection an array like any other."""
    if trace.observer:
        trace.observer.needs_values(cause)
    settle(trace, cause, needed=buffer.values())
    if buffer.mask is not None:
        take_out(trace, buffer, cause)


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
        settle(trace, cause, wanted, written)
    if written and trace.pending:  # also what read a node that has just become their memory
        settle(trace, cause, (), written)


def relieve(trace: Trace) -> None:
    """Once `work` is over the budget. Much of it may have been on values that have died since."""
    live = trace.live()
    cone = cone_of([node for buffer in live for node in buffer.values()])
    trace.work = len(cone.steps) + ARRAY_WORK * min(len(cone.reads), trace.arrays_made)
    if trace.work > BUDGET * 3 // 4:
        settle(trace, "the length of the pending formulas", live)
    trace.tidy(live)


def _with_companions(
    live: Sequence[Buffer],
    wanted: Sequence[Buffer],
    overwritten: Sequence[Array],
    needed: Sequence[Node],
) -> list[Buffer]:
    """Without the values that share their work, a loop would compute its past at every round."""
    cones = {buffer: cone_of(buffer.values()) for buffer in (*live, *wanted)}
    read = set().union(*[cone.reads for cone in cones.values()])
    steps, shapes = cone_of(needed).steps, {node.type.shape for node in needed}
    chosen, changed, joining = list[Buffer](), meeting(read, overwritten), [*wanted]
    while True:
        for buffer in joining:
            chosen.append(buffer)
            steps |= cones[buffer].steps
            shapes.update([node.type.shape for node in buffer.values()])
        changed |= meeting(read, [buffer.array for buffer in joining if buffer.leaf])
        joining = [
            buffer
            for buffer, cone in cones.items()
            if buffer not in chosen
            and (not changed.isdisjoint(cone.reads) or _shares_work(buffer, cone, steps, shapes))
        ]
        if not joining:
            break
    optional = [
        b for b in chosen[len(wanted) :] if not b.leaf and changed.isdisjoint(cones[b].reads)
    ]
    return _without_trivial(chosen, optional)


def _shares_work(buffer: Buffer, cone: Cone, steps: set[Node], shapes: set[Ints]) -> bool:
    fits = buffer.mask is None and buffer.values()[0].type.shape in shapes
    return fits and not steps.isdisjoint(cone.steps)


def _without_trivial(chosen: list[Buffer], optional: Sequence[Buffer]) -> list[Buffer]:
    """A value that is only a cheap step or two from what is stored is not worth a new array."""
    stored = {buffer.node for buffer in chosen if buffer.mask is None}
    for buffer in optional:
        stored.discard(buffer.node)
        if cost(buffer.node, TRIVIAL, stored) > TRIVIAL:
            stored.add(buffer.node)
        else:
            chosen.remove(buffer)
    return chosen
