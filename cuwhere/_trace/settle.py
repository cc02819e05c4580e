"""When values are computed, which others go with them, and in what order the passes run."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from .._graph.lowering import Result, lower
from .._graph.node import Node
from .._graph.views import View, viewed
from .._plan.access import Array, Ints
from .._plan.outputs import COUNT, MOST_OUTPUTS, STORE, Kind
from .._run import run
from .observer import Done
from .state import ARRAY_WORK, BUDGET, Buffer, Memory, Trace, leaf_over

TRIVIAL = 2  # operations that cost less to do again than to store
MANY_AXES = 8  # beyond this, a kernel's parameters have room for few outputs


class Job(NamedTuple):
    """A value to compute for a buffer: all of it, a patch, or a selection's node or mask."""

    node: Node
    kind: Kind
    target: Node | None
    buffer: Buffer | None
    role: View | str  # a patch's view, or else "whole", "node" or "mask"


class Cone(NamedTuple):
    """What some values are computed from."""

    steps: set[Node]
    reads: set[object]  # the sources of the leaves


def cone_of(roots: Sequence[Node], stops: Collection[Node] = ()) -> Cone:
    steps, reads, nodes = set[Node](), set[object](), [*roots]
    for node in nodes:
        if node.rule is not None:
            if node not in steps and node not in stops:
                steps.add(node)
                nodes += node.operands
        elif type(source := node.source if node.view is None else node.source.source) is Memory:  # type: ignore[attr-defined]
            reads.add(source)
    return Cone(steps, reads)


def settle(
    trace: Trace,
    cause: str,
    wanted: Sequence[Buffer] = (),
    overwritten: Collection[Memory] = (),
    needed: Sequence[Node] = (),
    counted: Node | None = None,
) -> Array:
    """Put the `wanted` buffers in memory, and compute whatever reads `overwritten` memory.

    Values that share work with those, or with the `needed` nodes, are computed too. Returns
    how many items of `counted` are not zero.
    """
    live = trace.live()
    chosen = [buffer for buffer in dict.fromkeys(wanted) if buffer.is_pending]
    if len(live) > len(chosen) and (chosen or overwritten or needed or counted):
        chosen = _with_companions(live, chosen, overwritten, [*needed, *filter(None, [counted])])
    if not (chosen or counted):
        trace.pending = [*map(weakref.ref, live)]
        return None
    jobs = [job for buffer in chosen for job in _jobs(buffer)]
    if counted:
        jobs.append(Job(counted, COUNT, None, None, "count"))
    try:
        if trace.place is None or trace.place.is_current():
            return _run_jobs(trace, cause, jobs)
        with trace.place.in_order():
            return _run_jobs(trace, cause, jobs)
    except (MemoryError, ValueError, RuntimeError):  # these come before a launch
        raise
    except BaseException:
        # Such as Ctrl-C. A pass may have written in place, and must not be run again.
        if any(job.target for job in jobs):
            live = []
            trace.abandon()
        raise
    finally:
        trace.epoch += 1
        trace.views.clear()
        trace.pending = [weakref.ref(buffer) for buffer in live if buffer.is_pending]
        trace.work = trace.work + ARRAY_WORK if trace.pending else 0


def computed_now(trace: Trace, node: Node) -> Array:
    """A value that can raise on its data. It takes a pass of its own, so nothing else is lost."""
    trace.work += ARRAY_WORK
    return _run_pass(trace, "an operation that can raise", [Job(node, STORE, None, None, "")])[0]


def relieve(trace: Trace) -> None:
    """Once `work` is over the budget. Much of it may have been on values that have died since."""
    live = trace.live()
    cone = cone_of([node for buffer in live for node in buffer.values()])
    trace.work = len(cone.steps) + ARRAY_WORK * max(len(cone.reads) - trace.argument_count, 0)
    if trace.work > BUDGET * 3 // 4:
        settle(trace, "the length of the pending formulas", live)
    trace.pending = [weakref.ref(buffer) for buffer in live if buffer.is_pending]
    trace.views.clear()


def _with_companions(
    live: Sequence[Buffer],
    wanted: Sequence[Buffer],
    overwritten: Collection[Memory],
    needed: Sequence[Node],
) -> list[Buffer]:
    """Without the values that share their work, a loop would compute its past at every round."""
    cones = {buffer: cone_of(buffer.values()) for buffer in live}
    steps, shapes = cone_of(needed).steps, {node.type.shape for node in needed}
    chosen, written, joining = list[Buffer](), {*overwritten}, [*wanted]
    while True:
        for buffer in joining:
            chosen.append(buffer)
            steps |= cones[buffer].steps
            shapes.update([node.type.shape for node in buffer.values()])
            written.update(filter(None, [buffer.memory]))
        joining = [
            buffer
            for buffer, cone in cones.items()
            if buffer not in chosen
            and (not written.isdisjoint(cone.reads) or _shares_work(buffer, cone, steps, shapes))
        ]
        if not joining:
            break
    optional = [
        b for b in chosen[len(wanted) :] if not b.leaf and written.isdisjoint(cones[b].reads)
    ]
    return _without_trivial(chosen, optional)


def _shares_work(buffer: Buffer, cone: Cone, steps: set[Node], shapes: set[Ints]) -> bool:
    fits = buffer.mask is None and buffer.values()[0].type.shape in shapes
    return fits and not steps.isdisjoint(cone.steps)


def _without_trivial(chosen: list[Buffer], optional: Sequence[Buffer]) -> list[Buffer]:
    """A value that is only a step or two from what is stored is not worth a new array."""
    stored = {buffer.node for buffer in chosen if buffer.mask is None}
    for buffer in optional:
        stored.discard(buffer.node)
        if len(cone_of([buffer.node], stored).steps) > TRIVIAL:
            stored.add(buffer.node)
        else:
            chosen.remove(buffer)
    return chosen


def _jobs(buffer: Buffer) -> list[Job]:
    if buffer.patches:
        patches = buffer.patches.items()
        return [Job(n, STORE, viewed(buffer.node, view), buffer, view) for view, n in patches]
    if buffer.mask is None:
        return [Job(buffer.node, STORE, buffer.leaf, buffer, "whole")]
    # A selection stays one, over arrays of its own.
    parts = {"node": buffer.node, "mask": buffer.mask}.items()
    return [Job(node, STORE, None, buffer, role) for role, node in parts if not _is_private(node)]


def _is_private(node: Node) -> bool:
    return node.rule is None and not cone_of([node]).reads


def _run_jobs(trace: Trace, cause: str, jobs: Sequence[Job]) -> Array:
    groups = [*_by_shape(jobs)] if len(jobs) > 1 else [[*jobs]]
    if len(groups) > 1:
        groups = _in_safe_order(trace, cause, groups)
    count = None
    for group in groups:
        for job, array in zip(group, _run_pass(trace, cause, group)):
            if job.buffer:
                _finish(job, job.buffer, array)
            else:
                count = array
    return count


def _by_shape(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    groups: dict[object, list[Job]] = {}
    for job in jobs:
        access = job.node.type.access
        groups.setdefault((access.shape, access.home, access.device), []).append(job)
    for group in groups.values():
        most = MOST_OUTPUTS if len(group[0].node.type.shape) <= MANY_AXES else 2
        for start in range(0, len(group), most):
            yield group[start : start + most]


def _in_safe_order(trace: Trace, cause: str, groups: Sequence[list[Job]]) -> list[list[Job]]:
    """A pass comes after all those that read what it writes. Where two would wait for each other,
    the values of one are first computed aside, so that it reads nothing."""
    waiting = [(group, cone_of([job.node for job in group]).reads) for group in groups]
    ordered: list[list[Job]] = []
    while waiting:
        for at, (group, _) in enumerate(waiting):
            written = {job.buffer.memory for job in group if job.buffer and job.target}
            if all(written.isdisjoint(reads) for other, reads in waiting if other is not group):
                ordered.append(waiting.pop(at)[0])
                break
        else:
            at, group = next((at, group) for at, (group, reads) in enumerate(waiting) if reads)
            waiting[at] = _computed_aside(trace, cause, group), set()
    return ordered


def _computed_aside(trace: Trace, cause: str, group: Sequence[Job]) -> list[Job]:
    arrays = _run_pass(trace, cause, [job._replace(kind=STORE, target=None) for job in group])
    return [job._replace(node=leaf_over(a)) for job, a in zip(group, arrays)]


def _run_pass(trace: Trace, cause: str, jobs: Sequence[Job]) -> list[Array]:
    results: Sequence[Result] = jobs  # type: ignore[assignment]  # a job starts as a result does
    call, data = lower(results)
    if trace.observer is None:
        return run(call, data)
    arrays = run(call, [*data])
    trace.observer.ran(Done(cause, call, results, data, arrays))
    return arrays


def _finish(job: Job, buffer: Buffer, array: Array) -> None:
    node, role = job.node, job.role
    if isinstance(role, View):
        assert buffer.patches is not None
        del buffer.patches[role]
        if buffer.patches:
            return
        buffer.patches = None
    elif role != "whole":
        setattr(buffer, role, _replace(node, leaf_over(array)))
        return
    elif buffer.leaf is None:
        buffer.hold(array, Memory())
    assert buffer.leaf is not None
    if role == "whole":
        buffer.leaf = buffer.node = _replace(node, buffer.leaf)
    memory: Memory = buffer.leaf.source  # type: ignore[assignment]
    buffer.simple, memory.writer = not memory.shared, None


def _replace(node: Node, stored: Node) -> Node:
    """Whatever still waits for the node now reads the array instead."""
    if node.rule is None:
        return stored
    return node.become_leaf(stored.type, stored.data, stored.source, stored.key)
