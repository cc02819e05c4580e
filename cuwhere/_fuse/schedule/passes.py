"""Which values share a pass, and in what order the passes run."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ..._graph.boxes import view_of_box
from ..._graph.lowering import Result, lower, nodes_of
from ..._graph.node import Node, in_order, type_of
from ..._graph.operations import cast
from ..._graph.slots import Slot
from ..._graph.views import View, viewed
from ..._plan.access import Ints
from ..._plan.outputs import MOST_OUTPUTS, STORE, Kind
from ..ir.log import LARGE, SLACK, bytes_of
from ..ir.masked import is_masked, stored_items, value_of
from ..ir.pieces import in_pieces, is_pieces, joined
from ..ir.program import Allocate, Launch
from ..ir.versions import Array, Blank, Masked, Reduction, Version, may_share_memory, regions_of
from .cones import cone_of, worth_storing
from .costs import allowance
from .cutting import cut, next_to_store
from .state import Schedule

MANY_AXES = 8  # beyond this, a kernel's parameters have room for few outputs
FEW_SHARED = 2  # values, which the plain call is presumed to have held at once


class Job(NamedTuple):
    """A value to compute: all of a buffer, a patch of one, or a node that is then a leaf."""

    node: Node
    kind: Kind = STORE
    target: Node | None = None
    mask: Node | None = None
    buffer: int = 0
    patch: View | None = None


def compute(state: Schedule, buffers: Sequence[int]) -> None:
    """Write the passes that compute these buffers. No other pending value may read their memory."""
    arrays = {n: version for n in buffers if type(version := state.versions[n]) is Array}
    formulas = {n: value_of(v.node) for n, v in arrays.items() if not (v.patches or v.blank)}
    last = [n for n in buffers if _reduces_only(state, n, {*formulas.values()}, arrays)]
    buffers = [buffer for buffer in buffers if buffer not in last]
    for buffer in buffers:
        _prepare(state, buffer)
    jobs = [job for buffer in buffers if state.is_pending(buffer) for job in _jobs(state, buffer)]
    groups = [part for group in _by_shape(jobs) for part in _apart_from_stencils(state, group)]
    groups = _in_safe_order(state, groups) if len(groups) > 1 else groups
    for at, group in enumerate(groups):
        if later := [node for others in groups[at + 1 :] for node in _nodes(others)]:
            stored = {job.node for job in group if job.kind is STORE and job.patch is None}
            for shared in _by_shape([*map(Job, _shared(state, _nodes(group), later, stored))]):
                _launch(state, shared)
        _launch(state, group)
    for buffer, node in formulas.items():  # so that a formula that was cut up is not computed again
        _replace(node, state.versions[buffer].node)
    if last:
        compute(state, last)


def _reduces_only(state: Schedule, buffer: int, values: set[Node], arrays: Collection[int]) -> bool:
    """Return whether it reduces pieces that are about to be stored, and can wait until they are.

    `values` are those of the `arrays`.
    """
    version = state.versions[buffer]
    if not (state.has_shifts and type(version) is Reduction and in_pieces([version.node])):
        return False
    steps, reads = cone_of([version.node], values)
    is_changed = any(may_share_memory(state.versions, a, b) for a in reads for b in arrays)
    return not (is_changed or any(map(is_pieces, steps)))


def store_shared(state: Schedule, now: Sequence[Node], waiting: Sequence[int]) -> None:
    """Store the costly values that these formulas share with the waiting buffers."""
    versions = {number: state.versions[number] for number in waiting}
    later = [node for version in versions.values() for node in version.formulas()]
    owners = {v.node: n for n, v in versions.items() if _is_formula(v)}
    jobs = [Job(node, buffer=owners.get(node, 0)) for node in _shared(state, now, later)]
    for group in _by_shape(jobs):
        _launch(state, group)


def _is_formula(version: Version) -> bool:
    """Return whether it is a new array that one store of its node would make."""
    is_new = type(version) is Array and not (version.leaf or version.patches or version.blank)
    return is_new and version.node.type is version.type and not is_masked(version.node)


def _shared(
    state: Schedule, now: Sequence[Node], later: Sequence[Node], stored: Collection[Node] = ()
) -> Sequence[Node]:
    """Return the costly values that both need, to be stored so that each is computed once."""
    shared = [n for n in worth_storing(now, later, stored) if not state.avoids_temporaries(n.type)]
    return _affordable(state, shared, later)


def _affordable(state: Schedule, shared: Sequence[Node], later: Sequence[Node]) -> Sequence[Node]:
    """Return those that there is memory for. Many are a loop's rounds, which NumPy never holds."""
    if not shared:
        return shared
    temporaries = [state.array(n) for n in cone_of(later).reads if _is_temporary(state, n)]
    earlier = [size for version in temporaries if (size := bytes_of(version.type)) >= LARGE]
    if len(earlier) + len(shared) <= FEW_SHARED:
        return shared
    arrays = [v for v in state.versions.values() if type(v) is Array and not v.leaf]
    room = allowance(sum([bytes_of(version.type) for version in arrays])) - sum(earlier)
    totals = [*itertools.accumulate([bytes_of(node.type) for node in shared])]
    return shared[: bisect.bisect(totals, room)]


def _is_temporary(state: Schedule, buffer: int) -> bool:
    memory = state.array(buffer).memory
    return memory is not None and memory.is_temporary


def store_pieces(state: Schedule, nodes: Sequence[Node]) -> None:
    """Store what these formulas have in pieces, for work that cannot be done box by box."""
    while state.has_shifts and (node := next_to_store(nodes)):
        state.views.clear()  # they may have pieces that have since been stored
        dense = cast(node, node.type.dtype)  # though the node may be a view
        buffer = state.new(Array(dense, dense.type))
        if is_pieces(node):
            boxes = map(view_of_box, node.rule.op.boxes)  # type: ignore[union-attr]
            state.change(buffer, patches=dict(zip(boxes, node.operands)))
            _allocate(state, buffer, Blank.COVERED)
        compute(state, [buffer])
        _replace(node, state.versions[buffer].node)


def _allocate(state: Schedule, buffer: int, blank: Blank, write: Node | None = None) -> None:
    """Give the buffer memory, to which its patches or the `write` are yet to be made."""
    access = state.versions[buffer].type.access
    state.give_memory(buffer, type_of(access, False))
    if write:
        state.change(buffer, node=write)
    state.emit(Allocate(access, blank), (), (buffer,))


def _prepare(state: Schedule, buffer: int) -> None:
    """Give the buffer memory if it has patches, and see that none of its formulas is in pieces."""
    if type(state.versions[buffer]) is Array:
        _start_from_blank(state, buffer)
    version = state.versions[buffer]
    if not (state.has_shifts and version.is_pending and in_pieces(version.formulas())):
        return
    regions = regions_of(version)
    parts = [cut(n, state.views) if type(version) is Array else None for n in regions.values()]
    if None in parts:
        roots = [n for v in version.formulas() for n in (v.operands if is_masked(v) else [v])]
        return store_pieces(state, roots)
    patches = {v.then(box): n for v, boxes in zip(regions, parts) for box, n in boxes.items()}  # type: ignore[union-attr]
    state.change(buffer, node=version.leaf or version.node, patches=patches)
    if version.leaf is None:
        _allocate(state, buffer, Blank.COVERED)


def _start_from_blank(state: Schedule, buffer: int) -> None:
    version = state.array(buffer)
    if version.blank is Blank.FILLED and version.patches:
        if whole_value := joined(version.node, version.patches, state.views):
            state.has_shifts = True
            state.change(buffer, node=whole_value, patches=None, blank=None)
        else:
            _launch(state, [Job(cast(version.node, version.type.dtype), buffer=buffer)])
    elif version.blank and version.blank is not Blank.FILLED:
        _allocate(state, buffer, version.blank)
    elif version.leaf is None and is_masked(version.node):  # it is a write to untouched zeros
        _allocate(state, buffer, Blank.UNTOUCHED, version.node)


def _jobs(state: Schedule, buffer: int) -> list[Job]:
    version = state.versions[buffer]
    if type(version) is Reduction:
        return [Job(version.node, version.kind, buffer=buffer)]
    if isinstance(version, Masked):  # it cannot be extracted, and stays so over arrays of its own
        node, mask = [_own_node(state, formula) for formula in version.formulas()]
        state.change(buffer, node=node, mask=mask)
        return [Job(formula) for formula in (node, mask) if formula.rule]
    if patches := state.array(buffer).patches:
        return [_job(buffer, node, viewed(version.node, v), v) for v, node in patches.items()]
    return [_job(buffer, version.node, version.leaf, None)]


def _job(buffer: int, write: Node, target: Node | None, patch: View | None) -> Job:
    value, mask = stored_items(write)
    return Job(value, STORE, target, mask, buffer, patch)


def _nodes(jobs: Sequence[Job]) -> list[Node]:
    return nodes_of(jobs)  # type: ignore[arg-type]  # a job starts as a result does


def _own_node(state: Schedule, node: Node) -> Node:
    """Return the same value as a copy, if it is an array that may be written."""
    is_exposed = node.rule is None and type(node.key) is Slot
    if is_exposed and not _is_temporary(state, node.data.register):
        return cast(node, node.type.dtype)
    return node


def _by_shape(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    """Yield groups that can share a pass, each with its stores first.

    Reductions along other axes than the first one's go apart.
    """
    groups: dict[object, list[Job]] = {}
    first_axes: dict[object, Ints] = {}
    for job in sorted(jobs, key=lambda job: job.kind is not STORE):
        access, fold = job.node.type.access, job.kind.fold
        place = access.shape, access.home, access.device
        is_apart = fold and first_axes.setdefault(place, fold.axes) != fold.axes
        groups.setdefault((place, fold.axes if fold and is_apart else None), []).append(job)
    for group in groups.values():
        most = MOST_OUTPUTS if len(group[0].node.type.shape) <= MANY_AXES else 2
        part, outputs = list[Job](), 0
        for job in group:
            own = 2 if job.mask else 1  # a mask may have to be stored aside
            if outputs + own > most:
                yield part
                part, outputs = [], 0
            part.append(job)
            outputs += own
        yield part


def _apart_from_stencils(state: Schedule, group: list[Job]) -> list[list[Job]]:
    """Split off the writes that other items' jobs read, if the rest have large targets too.

    The executor computes every output of such a pass aside, which doubles its memory.
    """
    if sum([bytes_of(job.node.type) >= SLACK for job in group if job.target]) < 2:
        return [group]
    reads = _slots_in(in_order(_nodes(group)))
    parts: dict[bool, list[Job]] = {}
    for job in group:
        is_read = job.target and _changes(state, [job], reads - {job.target.key})
        parts.setdefault(bool(is_read), []).append(job)
    return [*parts.values()]


def _in_safe_order(state: Schedule, groups: Sequence[list[Job]]) -> list[list[Job]]:
    """Return the groups so that each comes after all those that read what it writes.

    Where some would wait for each other, the values of the smallest are first computed aside, so
    that it reads nothing.
    """
    last = [] if state.has_shifts else _reading_only_new_values(state, groups)
    groups = [group for group in groups if not any(group is other for other in last)]
    reads = [_slots_in(in_order(_nodes(group))) for group in groups]
    readers = [
        {other for other, slots in enumerate(reads) if other != at and _changes(state, g, slots)}
        for at, g in enumerate(groups)
    ]
    waiting, ordered = dict(enumerate(groups)), []
    while waiting:
        free = next((at for at in waiting if not readers[at]), None)
        if free is None:
            holding_up = set().union(*[readers[at] for at in waiting])
            free = min(holding_up, key=lambda at: waiting[at][0].node.type.size)
            waiting[free] = _computed_aside(state, waiting[free])
        else:
            ordered.append(waiting.pop(free))
        for others in readers:
            others.discard(free)
    return [*filter(None, ordered), *last]


def _reading_only_new_values(state: Schedule, groups: Sequence[list[Job]]) -> list[list[Job]]:
    """Return the groups that can read a write's value from its array, once that has been made."""
    writes = [job for group in groups for job in group if job.target]
    new = {value_of(state.versions[job.buffer].node) for job in writes if job.patch is None}

    def can_come_last(group: Sequence[Job]) -> bool:
        nodes = [*in_order(_nodes(group), lambda node: node not in new)]
        return not (new.isdisjoint(nodes) or _changes(state, writes, _slots_in(nodes)))

    return [g for g in groups if new and not any(job.target for job in g) and can_come_last(g)]


def _computed_aside(state: Schedule, group: Sequence[Job]) -> list[Job]:
    """Compute the group's values into temporaries, and return the copies that are left to make.

    A value that overwrites nothing is simply computed.
    """
    copies = [
        job._replace(node=_own_node(state, job.node), mask=job.mask and _own_node(state, job.mask))
        for job in group
        if job.target
    ]
    aside = [Job(node) for node in dict.fromkeys(_nodes(copies)) if node.rule]
    for jobs in _by_shape([*aside, *(job for job in group if not job.target)]):
        _launch(state, jobs)
    return copies


def _slots_in(nodes: Iterator[Node] | Sequence[Node]) -> set[Slot]:
    return {node.key for node in nodes if node.rule is None and type(node.key) is Slot}


def _changes(state: Schedule, group: Sequence[Job], slots: Collection[Slot]) -> bool:
    return any(_meet(state, job.target.data, slot) for job in group if job.target for slot in slots)


def _meet(state: Schedule, first: Slot, second: Slot) -> bool:
    match first, second:
        case Slot(a, [View() as ours]), Slot(b, [View() as theirs]) if a == b:
            return not ours.misses(theirs)
    return may_share_memory(state.versions, first.register, second.register)


def _launch(state: Schedule, jobs: Sequence[Job]) -> None:
    """Write one pass, and make a leaf of each value that it stores."""
    outputs: Sequence[Result] = jobs  # type: ignore[assignment]  # a job starts as a result does
    call, data = lower(outputs, allocates_freely=not state.mode.is_static)
    inputs = state.slots(data)
    pairs = itertools.combinations({slot.register for slot in inputs} if call.hazards else (), 2)
    is_apart = not any(may_share_memory(state.versions, *pair) for pair in pairs)
    results = []
    for job, access in zip(jobs, call.result_signatures()):
        results.append(0 if job.target else job.buffer or state.new())
        if job.patch is not None:
            left = {
                v: n for v, n in (state.array(job.buffer).patches or {}).items() if v != job.patch
            }
            state.change(job.buffer, patches=left or None)
        elif job.target:
            _replace(
                value_of(state.versions[job.buffer].node) if job.mask else job.node, job.target
            )
            state.change(job.buffer, node=job.target)
        elif job.kind is STORE:
            _replace(job.node, state.give_memory(results[-1], type_of(access, False)))
        else:
            state.give_memory(job.buffer, state.versions[job.buffer].type)
    # NumPy may round a rim's few strided items otherwise than it would the whole.
    min_size = 0 if state.has_shifts and call.statement.tape else None
    state.emit(Launch(call, min_size, is_apart), inputs, tuple(results))


def _replace(node: Node, stored: Node) -> None:
    """Let whatever still waits for the node read the array instead."""
    if node.rule is not None:
        node.become(stored)
