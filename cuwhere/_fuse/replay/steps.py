"""Steps: what one operation does to one log, kept so that its rule need not run again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._cpu import spare
from ..._graph.node import Type
from ..ir.draft import Test
from ..ir.program import Request
from .actions import Action, Unexpected
from .cache import Place
from .operands import Newcomers, Subjects
from .parameters import Use, exact_key
from .trace import Trace

Result = Callable[[Trace, Subjects], Any]


class Number(NamedTuple):
    """A number among the subjects of a step."""

    at: int
    recorded: Any
    uses: Sequence[Use]  # with none, the step holds for the recorded number alone


class Wait(NamedTuple):
    """A request that the rule has made. It is to be run again afterwards, unless it `is_done`."""

    cause: str
    request: Request
    is_done: bool = False
    test: Test | None = None  # of the first wanted value, whose verdict it is then to be told


class Step(NamedTuple):
    operation: object  # which has to last for as long as a place has its id
    numbers: Sequence[Number]
    items: dict[int, Any]  # the parameters that the recorded numbers make, by register
    questions: Sequence[Action]  # each of which must find what the rule was told
    on_device: bool
    next: Place | None = None  # unless it leaves the log as it is
    result: Result = lambda *_: None
    huge: Sequence[Type] = ()  # its new arrays for which there may be no memory
    wait: Wait | None = None
    why_declined: str | None = None


def take(
    trace: Trace, step: Step, values: Sequence[Any], subjects: Subjects, newcomers: Newcomers
) -> list[Any] | None:
    """Take the step and return its result in a list, or return None if it does not hold."""
    _, numbers, items, questions, on_device, place, result, huge, _, _ = step
    for at, recorded, _ in numbers:
        if subjects[at] is not recorded:
            if (items := _items_for(step, subjects)) is None:  # type: ignore[assignment]
                return None
            break
    given, ids = items, {}
    if newcomers:
        arrays = dict(enumerate(newcomers.values(), trace.place.log.count + 1))
        given, ids = items | arrays, dict(zip(newcomers, arrays))
    if questions and not _are_answered(questions, trace.registers | given):
        return None
    for kind in huge:  # so that NumPy's `MemoryError` comes at the same line. No page is touched
        spare.insisting(np.empty, kind.shape, kind.dtype)
    if trace.notes:
        trace.taking(step, values, subjects, items, trace.registers | given)
    if on_device:
        trace.has_device_arrays = True
    trace.is_paused = False
    if place is not None:  # with no call, so that no interrupt finds it half done
        trace.registers |= given
        trace.numbers |= ids
        trace.place, trace.pending = place, True
        trace.operations += 1
    return [result(trace, subjects)]


def _items_for(step: Step, subjects: Subjects) -> dict[int, Any] | None:
    """Return the parameters for the numbers among the subjects, if the step holds for those."""
    items = step.items.copy()
    for at, recorded, uses in step.numbers:
        if (number := subjects[at]) is recorded:
            continue
        if not uses and exact_key(number) != exact_key(recorded):
            return None
        for use in uses:
            if not use.takes(number):
                return None
            items[use.register] = np.array(number, use.dtype)
    return items


def _are_answered(questions: Sequence[Action], registers: dict[int, Any]) -> bool:
    try:
        for question in questions:
            question.run(registers)
    except Unexpected:
        return False
    return True
