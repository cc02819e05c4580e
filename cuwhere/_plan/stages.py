"""Cuts a statement that one pass cannot hold, or should not, into several."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from .access import Ints
from .dtypes import spelling
from .outputs import MOST_OUTPUTS, STORE, Output, with_roots
from .tape import CHOOSE, Statement, Tape, cone


class Stage(NamedTuple):
    """Values are numbered as in the statement that was cut."""

    statement: Statement
    inputs: Ints  # the value behind each of its data
    results: Ints  # the values that it computes; none in the last stage
    expired: Ints = ()  # values that no later stage reads


def cut(
    statement: Statement,
    shapes: Sequence[Ints],
    refused: Container[int],
    small: Sequence[int],
    limit: int,
) -> tuple[Stage, ...]:
    """The stages of a statement; none if one pass will do.

    A `refused` step is a stage of its own, which is then deferred. The `small` steps, which are far
    smaller than the result, come first. No stage has more than `limit` steps and leaves, and only
    the last writes the statement's outputs.
    """
    tape, outputs = statement
    first = _working_order(tape, small, refused)
    rest = [at for at in _working_order(tape, statement.roots, refused) if at not in first]
    parts = [*_parts(tape, [*first], refused, limit), *_parts(tape, rest, refused, limit)]
    only_stores = all(output.kind is STORE for output in outputs)
    last = parts.pop() if rest and (rest[-1] not in refused or only_stores) else set()
    if not parts:
        return ()

    # From the end, since a part computes only what a later one reads.
    stages = [last_stage(statement, last)]
    wanted = set(stages[0].inputs)
    for part in reversed(parts):
        for results in _by_shape(sorted(part & wanted), shapes):
            steps, roots, inputs = cone(tape, results, part)
            dtypes = [tape[value].dtype for value in results]
            stored = tuple(Output(r, STORE, d, spelling(d)) for r, d in zip(roots, dtypes))
            stages.append(Stage(Statement(steps, stored), inputs, results, (*{*inputs} - wanted,)))
            wanted.update(inputs)
    return tuple(reversed(stages))


def _working_order(tape: Tape, roots: Sequence[int], refused: Container[int]) -> dict[int, None]:
    """The steps that the roots need, in an order that keeps few values alive: the deepest argument
    first, and a value's last use as soon as it can be."""
    depths: list[int] = []
    users: list[set[int]] = [set() for _ in tape]
    needs = [[value for value in step.arguments if value >= 0] for step in tape]
    for at, arguments in enumerate(needs):
        depths.append(1 + (at in refused) + max((depths[value] for value in arguments), default=0))
    needed = set(roots)
    for at in reversed(range(len(tape))):
        for value in needs[at] if at in needed else ():
            needed.add(value)
            users[value].add(at)

    done: dict[int, None] = {}

    def is_ready(at: int) -> bool:
        return all(value in done or not needs[value] for value in needs[at])

    stack = [root for root in reversed(roots) if root >= 0]
    while stack:
        at = stack.pop()
        if waiting := [value for value in needs[at] if value not in done]:
            stack += at, *sorted(waiting, key=depths.__getitem__)
        elif at not in done:
            done[at] = None
            for value in (*needs[at], at):
                users[value].discard(at)
                if len(users[value]) == 1:
                    stack += filter(is_ready, users[value])
    return done


def _parts(
    tape: Tape, order: Sequence[int], refused: Container[int], limit: int
) -> Iterator[set[int]]:
    """Consecutive steps that one pass can hold, or a single step that none can."""
    steps: set[int] = set()
    values: set[int] = set()
    is_closed = False
    for at in order:
        values |= {at, *tape[at].arguments}
        if steps and (is_closed or at in refused or len(values) > limit):
            yield steps
            steps, values = set(), {at, *tape[at].arguments}
        steps.add(at)
        is_closed = at in refused
    if steps:
        yield steps


def _by_shape(values: Sequence[int], shapes: Sequence[Ints]) -> Iterator[Ints]:
    groups: dict[Ints, list[int]] = defaultdict(list)
    for value in values:
        groups[shapes[value]].append(value)
    for group in groups.values():
        for start in range(0, len(group), MOST_OUTPUTS):
            yield tuple(group[start : start + MOST_OUTPUTS])


def last_stage(statement: Statement, part: set[int]) -> Stage:
    """What writes the outputs, from these steps. Any other value is among its inputs."""
    # NumPy may yet need the mask of a reduction, which it finds in the last choice.
    masked = {o.value for o in statement.outputs if o.kind.fold and o.kind.fold.masked}
    choices = {at for at in masked if at >= 0 and statement.tape[at].op is CHOOSE}
    steps, roots, leaves = cone(statement.tape, statement.roots, part | choices)
    inputs, outputs = [*leaves], []
    for output in with_roots(statement.outputs, roots):
        if output.target is None:
            outputs.append(output)
        else:
            outputs.append(output._replace(target=len(inputs)))
            inputs.append(~output.target)
    return Stage(Statement(steps, tuple(outputs)), tuple(inputs), ())
