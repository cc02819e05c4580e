"""An entry: generated guards, and the actions that a call which passes them comes down to."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ..._adapters.operations import Args, Function, Keywords
from ..._plan.interrupts import is_interruption
from ..capture.backoff import Verdict
from ..capture.keys import overlaps
from ..replay.actions import with_expiries
from .notes import Notes, Work
from .reasons import NoEntry

Registers = dict[int, Any]
Guards = Callable[[Function, Args, Keywords], Registers | None]


class Entry:
    """It holds no array of the program's, and none of its objects but modules, classes and code."""

    def __init__(self, notes: Notes, result: object, uses_device: bool, verdict: Verdict) -> None:
        _refuse_shared_containers(notes, result)
        self._result, self._returned = notes.function_of(notes.expression(result))
        self._work = work = _without_unused(notes.work, self._returned)
        self._first_write = next((at for at, w in enumerate(work) if w.writes), len(work))
        _guard_sharing(notes, any(step.writes for step in work), uses_device)
        self._steps = with_expiries([step.action for step in work], self._returned)
        used = {*self._returned, *(number for step in work for number in step.action.inputs)}
        given = ", ".join(f"{n}: r{n}" for n in sorted(used) if f"r{n}" not in notes.from_work)
        lines = ["def guards(function, args, kwargs):", *notes.checks, f"return {{{given}}}"]
        self.source = "\n    ".join(lines)
        exec(self.source, notes.constants)
        self._guards: Guards = notes.constants.pop("guards")
        self.hits, self.verdict = 0, verdict

    def call(self, function: Function, args: Args, kwargs: Keywords) -> list[Any] | None:
        """Return the result in a list, or None if the body must run. Nothing is changed then."""
        at, made, registers = -1, [], None  # type: ignore[var-annotated]
        try:
            if (registers := self._guards(function, args, kwargs)) is None:
                return None
            for at, action, expired in self._steps:  # noqa: B007
                action.run(registers, made := [])
                for number in expired:
                    del registers[number]
            return [self._result(*map(registers.__getitem__, self._returned))]
        except BaseException as error:
            if registers is not None and at + bool(made) > self._first_write:
                self._complete(registers, at, made)
            elif isinstance(error, Exception) and not is_interruption(error):
                return None
            raise

    def _complete(self, registers: Registers, at: int, made: Sequence[Any]) -> None:
        """Go on after Ctrl-C until the writes are those of all the lines up to some point."""
        if made:
            registers.update(zip(self._work[at].action.results, made))
        with contextlib.suppress(MemoryError):
            for step in range(at + bool(made), len(self._work)):
                if self._work[step - 1].ends_writes:
                    return
                self._work[step].action.run(registers, [])


def _refuse_shared_containers(notes: Notes, result: object) -> None:
    """Refuse a result that holds one list or dict twice, which its source would make twice."""
    nests, seen = [result], set()
    for nest in nests:
        if type(nest) in (tuple, list, dict) and not notes.variable_of(nest):
            if type(nest) is not tuple and id(nest) in seen:
                raise NoEntry("it returns one container twice")
            seen.add(id(nest))
            nests += nest.values() if isinstance(nest, dict) else nest  # type: ignore[arg-type]


def _without_unused(work: Sequence[Work], returned: Sequence[int]) -> list[Work]:
    used, kept, ends_writes = {0, *returned}, [], False
    for step in reversed(work):
        ends_writes |= step.ends_writes
        if not used.isdisjoint(step.action.results):
            used.update(step.action.inputs)
            kept.append(step._replace(ends_writes=ends_writes))
            ends_writes = False
    return kept[::-1]


def _guard_sharing(notes: Notes, writes: bool, uses_device: bool) -> None:
    """Guard which objects are one, which arrays overlap, and the current device."""
    for condition in notes.places.conditions():
        notes.guard(condition)
    arrays = [*notes.arrays.values()]
    if writes and len(arrays) > 1:
        apart = [*range(len(arrays))]
        if overlaps(arrays) != apart:
            raise NoEntry("it writes, and some of its arrays overlap")
        notes.guard(f"{notes.constant(overlaps)}([{', '.join(notes.arrays)}]) == {apart}")
    if uses_device:
        current = sys.modules["cupy"].cuda.runtime.getDevice
        notes.guard(f"{notes.constant(current)}() == {current()}")
