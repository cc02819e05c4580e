"""A step of a remembered trace: what it assumed, the passes that it ran, and what it left."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._plan.access import Array
from .parameters import Use, exact_key
from .recording import Action
from .state import Buffer

# The operands of a step, then what lies in those that are tuples or lists, then the live buffers if
# it looked at those, then the buffers that it has made.
Subjects = list[Any]
Key = tuple[Hashable, ...]  # the names of its keywords, and then a key for each operand
Result = Callable[[Any, Any], Any]  # made from the trace and those
Place = dict[int, dict[Key, list["Step"]]]  # the next steps, by their operation's id and their key


class Unexpected(Exception):
    """A step has met other items than those on which its rule's course depended."""


class Tidied(NamedTuple):
    registers: Sequence[int]  # that are still in use
    arrays: Sequence[int]  # those of them that hold no number
    work: int
    arrays_made: int


class Outcome(NamedTuple):
    """How the trace differs from what it was before the step."""

    changes: Sequence[tuple[int, Buffer]]  # the position of a subject, and its shadow
    has_pieces: bool
    tidied: Tidied | None  # if the step looked at the live buffers, which are then all among these


class Number(NamedTuple):
    """Among the subjects of a step."""

    at: int
    recorded: Any
    uses: Sequence[Use]  # with none, the step holds for the recorded number alone
    seeming_uses: Sequence[Use]  # the constants that were made of that very object


class Step:
    __slots__ = (
        *("actions", "constants", "count", "equal", "fixed", "live", "made", "next", "numbers"),
        *("has_guards", "is_declined", "on_device", "operation", "outcomes", "result", "saved"),
        *("failures", "only_gives", "operations", "work"),
    )
    operation: object  # which must last for as long as a place has its id
    numbers: Sequence[Number]
    equal: Sequence[tuple[int, int]]  # registers whose constants it found equal
    fixed: Sequence[tuple[int, bytes]]  # registers whose constants it relied on
    live: list[int] | None  # the slots of the live buffers, if it looked
    has_guards: bool  # whether it has any of those three
    constants: dict[int, Array]
    actions: Sequence[Action]
    outcomes: Sequence[Outcome]  # before each action, in case that fails, and at the end
    result: Result
    is_declined: bool  # or to be started `AGAIN`: either way, `attempt` has more to do
    made: Buffer | None  # the shadow of its result, if a new pending array is all that it does
    only_gives: bool  # whether its result, a view, is all that it does
    operations: int  # that it defers
    count: int  # of registers and slots so far
    failures: int  # so far, mostly by `Unexpected`
    work: int
    saved: float
    on_device: bool
    next: Place

    def holds_for(self, registers: dict[int, Any]) -> bool:
        """The constants of earlier steps, which it may have compared with its own."""

        def item(at: int) -> bytes:
            constant: Any = self.constants[at] if at in self.constants else registers[at]
            return constant.tobytes()

        are_equal = all(item(a) == item(b) for a, b in self.equal)
        return are_equal and all(item(at) == relied_on for at, relied_on in self.fixed)

    def constants_for(self, subjects: Sequence[Any]) -> dict[int, Array] | None:
        """None if the step does not hold for the numbers among these."""
        constants = self.constants
        for at, recorded, uses, _ in self.numbers:
            if (number := subjects[at]) is recorded:
                continue
            if not uses and exact_key(number) != exact_key(recorded):
                return None
            for use in uses:
                if not use.takes(number):
                    return None
                constants = {**constants, use.register: np.array(number, use.dtype)}
        return constants
