"""Runs a remembered step's passes, and leaves the trace's buffers as the step once did."""

from __future__ import annotations

import weakref
from typing import Any

from .._plan.access import Array
from .recording import Registers
from .state import Buffer, Handle, Trace, leaf_over
from .steps import Outcome, Step, Subjects


def repeated_in_full(trace: Trace, registers: Registers, step: Step, subjects: Subjects) -> Any:
    """Its result. It is known to hold."""
    made: list[list[Array]] = []
    trace.epoch += len(step.actions)
    try:
        for action in step.actions:
            made.append([])
            trace.run(action, registers, made[-1])
        _become(trace, registers, step.outcomes[-1], subjects)
    except BaseException:  # such as Ctrl-C: a pass that has written must not run again
        done = [*filter(None, made)]
        for action, arrays in zip(step.actions, done):
            registers.update(zip(action.results, arrays))
        _become(trace, registers, step.outcomes[len(done)], subjects)
        trace.saved -= step.saved
        step.failures += 1
        raise
    return step.result(trace, subjects)


def _become(trace: Trace, registers: Registers, outcome: Outcome, subjects: Subjects) -> None:
    """Doing this twice does no harm."""
    changed = []
    for at, shadow in outcome.changes:
        while len(subjects) <= at:
            subjects.append(Buffer(shadow.node))
        changed.append(_changed(trace, registers, subjects[at], shadow))
    trace.has_pieces = outcome.has_pieces
    if outcome.tidied:
        trace.work, trace.arrays_made = outcome.tidied.work, outcome.tidied.arrays_made
        trace.tidy(changed)


def _changed(trace: Trace, registers: Registers, subject: Any, shadow: Buffer) -> Buffer:
    if type(subject) is Buffer:
        buffer = subject
    elif isinstance(subject, Handle):
        buffer = subject._buffer
    else:
        buffer = trace.buffer_of(subject, shadow.leaf)
    if shadow.leaf and buffer.array is None:
        array = registers[shadow.leaf.source]  # type: ignore[index]
        if buffer.mask is not None:
            trace.count_selected(buffer.type.size, array.size)
        if not (buffer.unmade or shadow.is_pending):  # it is then as good as its array
            kind = shadow.type if buffer.mask is None else leaf_over(array).type
            buffer.close_over(array, kind, shadow.is_scalar)
            trace.footprint.note(array, buffer)
            return buffer
        trace.hold(buffer, array, shadow.leaf)
    if buffer.node is None:
        return buffer
    if shadow.is_pending and not (buffer.slot and buffer.is_pending):
        trace.pending.append(weakref.ref(buffer))
    if shadow.leaf and shadow.is_pending and buffer not in trace.writers:
        trace.writers.append(buffer)
    buffer.take_on(shadow)
    return buffer
