"""Computes buffers: which values share a pass, and in what order the passes run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._graph.lowering import Result, lower
from .._graph.node import Node
from .._graph.operations import cast
from .._graph.views import View, viewed
from .._plan.access import Array
from .._plan.outputs import COUNT, MOST_OUTPUTS, STORE, Kind
from .._run import run_whole
from .cones import cone_of, meeting
from .observer import Cause, Done
from .state import BYTE_NS, PASS_NS, Buffer, Trace, leaf_over

MANY_AXES = 8  # beyond this, a kernel's parameters have room for few outputs


class Job(NamedTuple):
    """A value to compute: all of a buffer, a patch of one, or a node that is then a leaf."""

    node: Node
    kind: Kind = STORE
    target: Node | None = None
    buffer: Buffer | None = None
    patch: View | None = None


def compute(
    trace: Trace, cause: Cause, buffers: Sequence[Buffer], counted: Node | None = None
) -> Array | None:
    """No other pending value may read their memory. Returns how many items of `counted` are not
    zero. An interrupt leaves each buffer either computed or as it was."""
    jobs = [job for buffer in buffers for job in _jobs(buffer)]
    if counted:
        jobs.append(Job(counted, COUNT))
    groups = [*_by_shape(jobs)] if len(jobs) > 1 else [jobs] * len(jobs)
    if len(groups) > 1:
        groups = _in_safe_order(trace, cause, groups)
    count = None
    for group in groups:
        arrays = _run(trace, cause, group)
        count = arrays[-1] if group[-1].kind is COUNT else count
    return count


def compute_aside(trace: Trace, cause: Cause, nodes: Sequence[Node]) -> list[Array]:
    """Into arrays that nothing writes, and that whatever waits for these nodes then reads."""
    return _run(trace, cause, [*map(Job, nodes)])


def _jobs(buffer: Buffer) -> list[Job]:
    if buffer.patches:
        patches = buffer.patches.items()
        return [Job(n, STORE, viewed(buffer.node, view), buffer, view) for view, n in patches]
    if buffer.mask is None:
        return [Job(buffer.node, STORE, buffer.leaf, buffer)]
    # A selection that cannot be extracted stays one, over arrays of its own.
    buffer.node, buffer.mask = map(_own_node, buffer.values())
    return [Job(node) for node in buffer.values() if node.rule]


def _own_node(node: Node) -> Node:
    return cast(node, node.type.dtype) if node.rule is None and node.memory else node


def _by_shape(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    groups: dict[object, list[Job]] = {}
    for job in jobs:
        access = job.node.type.access
        groups.setdefault((access.shape, access.home, access.device), []).append(job)
    for group in groups.values():
        most = MOST_OUTPUTS if len(group[0].node.type.shape) <= MANY_AXES else 2
        for start in range(0, len(group), most):
            yield group[start : start + most]


def _in_safe_order(trace: Trace, cause: Cause, groups: Sequence[list[Job]]) -> list[list[Job]]:
    """A pass comes after all those that read what it writes. Where two would wait for each other,
    the values of one are first computed aside, so that it reads nothing."""
    waiting = [(group, cone_of([job.node for job in group]).reads) for group in groups]
    ordered: list[list[Job]] = []
    while waiting:
        for at, (group, _) in enumerate(waiting):
            written = [job.buffer.array for job in group if job.buffer and job.target]
            if not any(meeting(reads, written) for other, reads in waiting if other is not group):
                ordered.append(waiting.pop(at)[0])
                break
        else:
            at, group = next((at, group) for at, (group, reads) in enumerate(waiting) if reads)
            arrays = compute_aside(trace, cause, [job.node for job in group])
            waiting[at] = [job._replace(node=leaf_over(a)) for job, a in zip(group, arrays)], set()
    return ordered


def _run(trace: Trace, cause: Cause, jobs: Sequence[Job]) -> list[Array]:
    results: Sequence[Result] = jobs  # type: ignore[assignment]  # a job starts as a result does
    call, data = lower(results)
    arrays: list[Array] = []
    try:
        run_whole(call, [*data], arrays)
        if trace.observer:
            trace.observer.ran(Done(cause, call, results, data, arrays))
        _finish(trace, jobs, arrays)
    except BaseException:  # such as Ctrl-C: a pass that has written must not run again
        _finish(trace, jobs, arrays)
        raise
    trace.saved -= PASS_NS + BYTE_NS * sum([array.nbytes for array in arrays])
    return arrays


def _finish(trace: Trace, jobs: Sequence[Job], arrays: Sequence[Array]) -> None:
    """Doing this twice does no harm."""
    trace.epoch += 1
    for (node, kind, target, buffer, patch), array in zip(jobs, arrays):
        if buffer is None:
            if kind is STORE:
                _replace(node, leaf_over(array))
        elif patch is not None:
            buffer.patches = {v: n for v, n in (buffer.patches or {}).items() if v != patch} or None
        else:
            if target is None and (buffer.array is not array or buffer.unmade):
                trace.hold(buffer, array)
            assert buffer.leaf is not None
            buffer.leaf = buffer.node = _replace(node, buffer.leaf)


def _replace(node: Node, stored: Node) -> Node:
    """Whatever still waits for the node now reads the array instead."""
    if node.rule is None:
        return stored
    return node.become_leaf(stored.type, stored.data, stored.key, memory=stored.memory)
