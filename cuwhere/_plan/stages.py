"""Cuts a tape that one pass cannot hold, or should not, into several statements."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .access import Ints
from .dtypes import spelling
from .tape import Sink, Statement, Tape, cone


class Stage(NamedTuple):
    value: int  # the step that it computes
    statement: Statement
    inputs: Ints  # the value behind each of its leaves
    expired: Ints  # values that no later stage reads


def cut(
    tape: Tape,
    sink: Sink,
    holds: Callable[[int], bool],
    is_small: Callable[[int], bool],
    limit: int,
) -> list[Stage]:
    """The stages of a tape whose last step is its root; none if one pass will do.

    A step that a pass cannot hold is a stage of its own, which is then deferred. So is a value
    far smaller than the result. No stage has more than `limit` steps and leaves.
    """
    stops: set[int] = set()
    members: list[set[int]] = []  # of the pass that would end in each step
    for at, step in enumerate(tape):
        steps = [value for value in step.arguments if value >= 0]
        if not holds(at):
            stops.update([at, *steps])
        elif not is_small(at):
            stops.update(filter(is_small, steps))
        while True:
            inside = [value for value in steps if value not in stops]
            together = {at, *step.arguments}.union(*(members[value] for value in inside))
            if len(together) <= limit:
                break
            stops.add(max(inside, key=lambda value: len(members[value])))
        members.append(together)
    if not stops:
        return []

    root = len(tape) - 1
    if sink is Sink.STORE:
        stops.discard(root)
    parts = [(value, Sink.STORE, *cone(tape, value, stops)) for value in sorted(stops)]
    parts.append((root, sink, *(((), ~0, (root,)) if root in stops else cone(tape, root, stops))))
    last_use = {value: at for at, (*_, inputs) in enumerate(parts) for value in inputs}
    return [
        Stage(
            value,
            Statement(part, end, (top,), (spelling(tape[value].dtype),)),
            inputs,
            tuple(v for v in inputs if last_use[v] == at),
        )
        for at, (value, end, part, top, inputs) in enumerate(parts)
    ]
