"""Computes buffers: which values share a pass, and in what order the passes run."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Collection, Iterator, Sequence
from time import perf_counter
from typing import NamedTuple

import numpy as np

from .._adapters.cupy import empty
from .._cpu import spare
from .._graph.boxes import view_of_box
from .._graph.lowering import Result, lower, nodes_of
from .._graph.node import Node, in_order
from .._graph.operations import cast
from .._graph.views import View, viewed, whole
from .._plan.access import CUDA, Access, Array, Ints, dense_strides
from .._plan.outputs import MOST_OUTPUTS, STORE, Kind
from .._plan.overlap import bounds_meet
from .._run import run_whole
from .cones import worth_storing
from .cutting import cut, in_pieces, is_pieces, joined, next_to_store
from .footprint import NOTED
from .masked import is_masked, stored_items, value_of
from .observer import Blank, Cause, Done
from .prices import PLAN_NS, bytes_of, moving_price, pass_price, reading_price
from .state import Buffer, Memory, Trace, leaf_over

MANY_AXES = 8  # beyond this, a kernel's parameters have room for few outputs
FEW_SHARED = 2  # values, which the plain call is presumed to have held at once
_UNWRITTEN = Blank.UNSET, Blank.COVERED


class Job(NamedTuple):
    """A value to compute: all of a buffer, a patch of one, or a node that is then a leaf."""

    node: Node
    kind: Kind = STORE
    target: Node | None = None
    mask: Node | None = None
    buffer: Buffer | None = None
    patch: View | None = None


def compute(trace: Trace, cause: Cause, buffers: Sequence[Buffer]) -> None:
    """No other pending value may read their memory. An interrupt leaves each part of a buffer
    either computed or as it was."""
    stores = [b for b in buffers if not (b.patches or b.blank) and b.kind is STORE]
    formulas = [(buffer, value_of(buffer.node)) for buffer in stores]
    for buffer in buffers:
        _prepare(trace, cause, buffer)
    jobs = [job for buffer in buffers if buffer.is_pending for job in _jobs(buffer)]
    groups = [*_by_shape(jobs)] if len(jobs) > 1 else [jobs] * len(jobs)
    groups = _in_safe_order(trace, cause, groups) if len(groups) > 1 else groups
    for at, group in enumerate(groups):
        if later := [node for others in groups[at + 1 :] for node in _nodes(others)]:
            stored = {job.node for job in group if job.kind is STORE and job.patch is None}
            store_shared(trace, cause, _nodes(group), later, stored)
        _run(trace, cause, group)
    for buffer, node in formulas if trace.has_pieces else ():
        if buffer.leaf:  # so that a formula that was cut up is not computed again
            _replace(node, buffer.leaf)


def compute_aside(trace: Trace, cause: Cause, nodes: Sequence[Node]) -> list[Array]:
    """Into arrays that nothing writes, and that whatever waits for these nodes then reads."""
    store_pieces(trace, cause, nodes)
    return _run(trace, cause, [*map(Job, nodes)])


def store_shared(
    trace: Trace,
    cause: Cause,
    now: Sequence[Node],
    later: Sequence[Node],
    stored: Collection[Node] = (),
) -> None:
    """So that a costly value is computed once, however many passes read it."""
    shared = worth_storing(now, later, stored)
    if trace.is_recording:  # a replay that keeps a temporary cannot be captured in a CUDA graph
        shared = [node for node in shared if node.type.home is not CUDA]
    for group in _by_shape([*map(Job, _affordable(trace, shared, later))]):
        _run(trace, cause, group)


def _affordable(trace: Trace, shared: Sequence[Node], later: Sequence[Node]) -> Sequence[Node]:
    """Return those that there is memory for. Many are a loop's rounds, which NumPy never holds."""
    if not shared:
        return shared
    leaves = [node for node in in_order(later) if not (node.rule or node.memory or node.view)]
    earlier = [size for leaf in leaves if (size := bytes_of(leaf.type)) >= NOTED]
    if len(earlier) + len(shared) <= FEW_SHARED:
        return shared
    totals = [*itertools.accumulate([bytes_of(node.type) for node in shared])]
    room = trace.footprint.allowance(trace.live()) - sum(earlier)
    return shared[: bisect.bisect(totals, room)]


def store_pieces(trace: Trace, cause: Cause, nodes: Sequence[Node]) -> None:
    """For work that cannot be done box by box."""
    while trace.has_pieces and (node := next_to_store(nodes)):
        trace.views.clear()  # they may have pieces that have since been stored
        buffer = Buffer(cast(node, node.type.dtype))  # dense, though the node may be a view
        if is_pieces(node):
            _give_memory(trace, buffer, Blank.COVERED)
            boxes = map(view_of_box, node.rule.op.boxes)  # type: ignore[union-attr]
            buffer.patches = dict(zip(boxes, node.operands))
        compute(trace, cause, [buffer])
        _replace(node, leaf_over(buffer.array))


def allocate(access: Access, blank: Blank) -> Array:
    if blank is Blank.COVERED and access.home is not CUDA:
        return spare.maker(access.shape, access.dtype, access.strides)()
    if blank in _UNWRITTEN:
        return spare.insisting(empty, access)
    order = "C" if access.strides == dense_strides(access.shape, access.dtype.itemsize) else "F"
    return spare.insisting(np.zeros, access.shape, access.dtype, order)


def _give_memory(trace: Trace, buffer: Buffer, blank: Blank) -> None:
    array = allocate(buffer.type.access, blank)
    trace.saved -= 0 if blank in _UNWRITTEN else moving_price(array.nbytes, array.size)
    for observer in trace.observers:
        observer.allocated(array, buffer.type.access, blank)
    trace.hold(buffer, array)


def _prepare(trace: Trace, cause: Cause, buffer: Buffer) -> None:
    """Afterwards it has memory if it has patches, and none of its values is in pieces."""
    if buffer.blank is Blank.FILLED and buffer.patches:
        _lay_patches_over_filling(trace, cause, buffer)
    elif buffer.blank not in (None, Blank.FILLED):
        _give_memory(trace, buffer, buffer.blank)  # type: ignore[arg-type]
    elif buffer.leaf is None and is_masked(write := buffer.node):  # to untouched zeros
        buffer.patches = {whole(buffer.type.shape): write}  # which outlasts an interrupt
        _give_memory(trace, buffer, Blank.UNTOUCHED)
        buffer.node, buffer.patches = write, None
    if not (trace.has_pieces and buffer.is_pending and in_pieces(buffer.values())):
        return
    regions = buffer.patches or {whole(buffer.type.shape): buffer.node}
    is_stored = buffer.kind is STORE and buffer.mask is None
    parts = [cut(node, trace.views) if is_stored else None for node in regions.values()]
    if None in parts:
        roots = [n for v in buffer.values() for n in (v.operands if is_masked(v) else [v])]
        return store_pieces(trace, cause, roots)
    patches = {v.then(box): n for v, boxes in zip(regions, parts) for box, n in boxes.items()}  # type: ignore[union-attr]
    if buffer.leaf is None:
        buffer.patches = patches
        _give_memory(trace, buffer, Blank.COVERED)
    buffer.node, buffer.patches = buffer.leaf, patches  # type: ignore[assignment]


def _lay_patches_over_filling(trace: Trace, cause: Cause, buffer: Buffer) -> None:
    patches, filling = buffer.patches or {}, buffer.node
    if whole_value := joined(filling, patches, trace.views):
        trace.has_pieces = True
        buffer.node, buffer.patches, buffer.blank = whole_value, None, None
    else:
        (filled,) = _run(trace, cause, [Job(cast(filling, filling.type.dtype))])
        trace.hold(buffer, filled)


def _jobs(buffer: Buffer) -> list[Job]:
    if buffer.patches:
        patches = buffer.patches.items()
        return [_job(buffer, node, viewed(buffer.node, view), view) for view, node in patches]
    if buffer.mask is None:
        return [_job(buffer, buffer.node, buffer.leaf, None)]
    # A selection that cannot be extracted stays one, over arrays of its own.
    buffer.node, buffer.mask = map(_own_node, buffer.values())
    return [Job(node) for node in buffer.values() if node.rule]


def _job(buffer: Buffer, write: Node, target: Node | None, patch: View | None) -> Job:
    value, mask = stored_items(write)
    return Job(value, buffer.kind, target, mask, buffer, patch)


def _nodes(jobs: Sequence[Job]) -> list[Node]:
    return nodes_of(jobs)  # type: ignore[arg-type]  # a job starts as a result does


def _own_node(node: Node) -> Node:
    return cast(node, node.type.dtype) if node.rule is None and node.memory else node


def _by_shape(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    """With the stores first. Reductions along other axes than the first one's go apart."""
    groups: dict[object, list[Job]] = {}
    first_axes: dict[object, Ints] = {}
    for job in sorted(jobs, key=lambda job: job.kind is not STORE):
        access, fold = job.node.type.access, job.kind.fold
        place = access.shape, access.home, access.device
        is_apart = fold and first_axes.setdefault(place, fold.axes) != fold.axes
        groups.setdefault((place, fold.axes if fold and is_apart else None), []).append(job)
    for group in groups.values():
        most = MOST_OUTPUTS if len(group[0].node.type.shape) <= MANY_AXES else 2
        most //= 2 if any(job.mask for job in group) else 1  # a mask may have to be stored aside
        for start in range(0, len(group), most):
            yield group[start : start + most]


def _in_safe_order(trace: Trace, cause: Cause, groups: Sequence[list[Job]]) -> list[list[Job]]:
    """A pass comes after all those that read what it writes. Where some would wait for each other,
    the values of the smallest are first computed aside, so that it reads nothing."""
    last = [] if trace.has_pieces else _reading_only_new_values(groups)
    groups = [group for group in groups if not any(group is other for other in last)]
    reads = [_leaves_in_memory(group) for group in groups]
    readers = [
        {other for other, leaves in enumerate(reads) if other != at and _changes(group, leaves)}
        for at, group in enumerate(groups)
    ]
    waiting, ordered = dict(enumerate(groups)), []
    while waiting:
        free = next((at for at in waiting if not readers[at]), None)
        if free is None:
            holding_up = set().union(*[readers[at] for at in waiting])
            free = min(holding_up, key=lambda at: waiting[at][0].node.type.size)
            waiting[free] = _computed_aside(trace, cause, waiting[free])
        else:
            ordered.append(waiting.pop(free))
        for others in readers:
            others.discard(free)
    return [*filter(None, ordered), *last]


def _reading_only_new_values(groups: Sequence[list[Job]]) -> list[list[Job]]:
    """Return the groups that can read a write's value from its array, once that has been made."""
    writes = [job for group in groups for job in group if job.target]
    new = {value_of(job.buffer.node) for job in writes if job.buffer and job.patch is None}

    def can_come_last(group: Sequence[Job]) -> bool:
        nodes = [*in_order(_nodes(group), lambda node: node not in new)]
        leaves = [node for node in nodes if node.rule is None and node.memory]
        return not (new.isdisjoint(nodes) or _changes(writes, leaves))

    return [g for g in groups if new and not any(job.target for job in g) and can_come_last(g)]


def _computed_aside(trace: Trace, cause: Cause, group: Sequence[Job]) -> list[Job]:
    """What is left to do, which is to copy. A value that overwrites nothing is simply computed."""
    writes = [job for job in group if job.target]
    copies = [j._replace(node=_own_node(j.node), mask=j.mask and _own_node(j.mask)) for j in writes]
    aside = [Job(node) for node in dict.fromkeys(_nodes(copies)) if node.rule]
    for jobs in _by_shape([*aside, *(job for job in group if not job.target)]):
        _run(trace, cause, jobs)
    return copies


def _leaves_in_memory(group: Sequence[Job]) -> list[Node]:
    nodes = in_order(_nodes(group))
    return [node for node in nodes if node.rule is None and node.memory]


def _changes(group: Sequence[Job], leaves: Sequence[Node]) -> bool:
    return any(_meet(job.target, leaf) for job in group if job.target for leaf in leaves)


def _meet(target: Node, leaf: Node) -> bool:
    ours, theirs = target.memory, leaf.memory
    assert isinstance(ours, Memory) and isinstance(theirs, Memory)
    if ours is not theirs:
        return bounds_meet(ours.array, theirs.array)
    is_apart = target.view and leaf.view and leaf.base.key == id(ours.array)  # type: ignore[union-attr]
    return not (is_apart and target.view.misses(leaf.view))  # type: ignore[union-attr,arg-type]


def _run(trace: Trace, cause: Cause, jobs: Sequence[Job]) -> list[Array]:
    results: Sequence[Result] = jobs  # type: ignore[assignment]  # a job starts as a result does
    call, data = lower(results, allocates_freely=not trace.is_recording)
    reading, is_new = reading_price(_nodes(jobs)), call.launch is None
    # NumPy may round a rim's few strided items otherwise than it would the whole.
    min_size = 0 if trace.has_pieces else None
    arrays: list[Array] = []
    if trace.observer:
        trace.observer.launching()
    try:
        start = perf_counter()
        run_whole(call, [*data], arrays, min_size)
        trace.seconds_in_passes += perf_counter() - start
        for observer in trace.observers:
            observer.ran(Done(cause, call, results, data, arrays, min_size))
        _finish(trace, jobs, arrays)
    except BaseException:  # such as Ctrl-C: a pass that has written must not run again
        _finish(trace, jobs, arrays)
        raise
    trace.saved -= reading + pass_price(call, sum([array.nbytes for array in arrays]))
    trace.invested += PLAN_NS if is_new and call.launch else 0
    trace.misses += bool(is_new and call.launch)
    return arrays


def _finish(trace: Trace, jobs: Sequence[Job], arrays: Sequence[Array]) -> None:
    """Doing this twice does no harm."""
    trace.epoch += 1
    for (node, kind, target, mask, buffer, patch), array in zip(jobs, arrays):
        if buffer is None:
            _replace(node, leaf_over(array))
        elif patch is not None:
            buffer.patches = {v: n for v, n in (buffer.patches or {}).items() if v != patch} or None
        else:
            if target is None and (buffer.array is not array or buffer.unmade):
                trace.hold(buffer, array)
            assert buffer.leaf is not None
            if kind is STORE:
                value = value_of(buffer.node) if mask else node
                buffer.leaf = buffer.node = _replace(value, buffer.leaf)


def _replace(node: Node, stored: Node) -> Node:
    """Whatever still waits for the node now reads the array instead."""
    if node.rule is None:
        return stored
    return node.become(stored)
