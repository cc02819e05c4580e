"""Rewrites a tape so that costly steps run only on the items that a choice will take from them.

NumPy's loops have no mask, and are slowest on just the items that a `where` guards against. So
`choose(m, exp(log(x) * 2), 0)` becomes, within each run:

    p = positions(m)    choose(m, scatter(exp(log(gather(x, p)) * 2), p), 0)
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import cast

import numpy as np

from .._plan.access import Ints
from .._plan.costs import COSTLY_ON_HOST, COSTLY_ON_HOST_IF_COMPLEX
from .._plan.dtypes import BOOL
from .._plan.tape import CAST, CHOOSE, Op, Step, Tape, Ufunc


class Narrowing(StrEnum):
    POSITIONS = "positions"  # of a mask's set items, with their count
    GATHER = "gather"  # the items at those positions
    SCATTER = "scatter"  # each back at its position, among zeros


POSITIONS, GATHER, SCATTER = Narrowing

# Conditions, each with the truth that it must have, outermost first. () stands for all items.
Guard = tuple[tuple[int, bool], ...]


def narrowed(
    tape: Tape, roots: Ints, dtypes: Sequence[np.dtype], lone: Sequence[bool]
) -> tuple[Tape, Ints]:
    """`dtypes` and `lone` are indexed by the values' numbers."""
    costly = {at for at, step in enumerate(tape) if _is_costly(step, dtypes) and not lone[at]}
    homes = _homes(tape, costly, _guards(tape, roots, lone)) if costly else []
    if not any(homes):
        return tape, roots
    new = _Rewrite(homes, dtypes, lone)
    for at in _conditions_first(tape, roots):
        op, arguments, dtype = tape[at]
        new.numbers[at] = new.add(op, [new.under(homes[at], value) for value in arguments], dtype)
    return tuple(new.steps), tuple(new.under((), root) for root in roots)


def _is_costly(step: Step, dtypes: Sequence[np.dtype]) -> bool:
    name = step.op.function.__name__ if isinstance(step.op, Ufunc) else ""
    is_complex = dtypes[step.arguments[0]].kind == "c"
    return name in COSTLY_ON_HOST or (is_complex and name in COSTLY_ON_HOST_IF_COMPLEX)


def _guards(tape: Tape, roots: Ints, lone: Sequence[bool]) -> dict[int, Guard]:
    """For each value, what holds at every item where it is needed."""
    guards: dict[int, Guard] = dict.fromkeys(roots, ())
    for at in reversed(range(len(tape))):
        op, arguments, _ = tape[at]
        for side, value in enumerate(arguments):
            use = guards[at]
            if side and op is CHOOSE and not lone[arguments[0]]:
                use = (*use, (arguments[0], side == 1))
            shared = set(guards.get(value, use))
            guards[value] = tuple(test for test in use if test in shared)
    return guards


def _homes(tape: Tape, costly: set[int], guards: dict[int, Guard]) -> list[Guard]:
    """The items that each step runs on. A cheap step is narrowed only between two costly ones:
    elsewhere it would save less than gathering its arguments takes."""
    feeding = set[int]()
    for at in reversed(range(len(tape))):
        if at in costly or at in feeding:
            feeding.update(tape[at].arguments)
    homes: list[Guard] = []
    for at, step in enumerate(tape):
        offered = [homes[value] for value in step.arguments if value >= 0 and at in feeding]
        enough = [home for home in offered if set(home) <= set(guards[at])]
        homes.append(guards[at] if at in costly else max(enough, key=len, default=()))
    return homes


def _conditions_first(tape: Tape, roots: Ints) -> Iterator[int]:
    """The steps in the order of a lazy evaluation, which puts each after all of its guard."""
    done, pending = set[int](), [root for root in reversed(roots) if root >= 0]
    while pending:
        at = pending[-1]
        if waiting := [v for v in tape[at].arguments if v >= 0 and v not in done]:
            pending.append(waiting[0])
        elif pending.pop() not in done:
            done.add(at)
            yield at


class _Rewrite:
    def __init__(
        self, homes: Sequence[Guard], dtypes: Sequence[np.dtype], lone: Sequence[bool]
    ) -> None:
        self._homes, self._dtypes, self._lone = homes, dtypes, lone
        self.steps: dict[Step, int] = {}
        self.numbers: dict[int, int] = {}  # of the old steps
        self._masks: dict[Guard, int] = {}

    def add(self, op: Op | Ufunc | Narrowing, arguments: Sequence[int], dtype: np.dtype) -> int:
        return self.steps.setdefault(Step(cast(Op, op), tuple(arguments), dtype), len(self.steps))

    def under(self, guard: Guard, value: int) -> int:
        """The new number of an old value, on just these items."""
        number, home = (self.numbers[value], self._homes[value]) if value >= 0 else (value, ())
        if home == guard or self._lone[value]:
            return number
        for op, items in ((SCATTER, home), (GATHER, guard)):
            if items:
                positions = self.add(POSITIONS, [self._mask(items)], BOOL)
                number = self.add(op, [number, positions], self._dtypes[value])
        return number

    def _mask(self, guard: Guard) -> int:
        for depth, (condition, truth) in enumerate(guard, 1):
            if guard[:depth] in self._masks:
                continue
            mask = self.under((), condition)
            if self._dtypes[condition] != BOOL:
                mask = self.add(CAST, [mask], BOOL)
            if not truth:
                mask = self.add(Ufunc(np.logical_not), [mask], BOOL)
            if depth > 1:
                mask = self.add(
                    Ufunc(np.logical_and), [self._masks[guard[: depth - 1]], mask], BOOL
                )
            self._masks[guard[:depth]] = mask
        return self._masks[guard]
