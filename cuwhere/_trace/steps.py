"""A step of a remembered trace: what it assumed, the passes that it ran, and what it left."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._plan.access import Array
from .parameters import Use, exact_key, may_be_shared
from .recording import Action
from .state import Buffer

# The stand-ins and arrays that a step is given, then the live buffers if it looked at those, then
# the buffers that it has made.
Subjects = list[Any]
Result = Callable[[Any, Subjects], Any]  # made from the trace and those
Place = dict[Hashable, dict[Hashable, list["Step"]]]  # the next steps, by operation and operands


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


class Step:
    __slots__ = (
        *("actions", "constants", "count", "equal", "fixed", "live", "made", "next", "numbers"),
        *("has_guards", "is_declined", "on_device", "outcomes", "result", "saved", "uses", "work"),
        "seeming_uses",
    )
    numbers: Sequence[Any]  # among its operands, as they were
    uses: Sequence[Sequence[Use]]  # of each; with none, the step holds for that number alone
    seeming_uses: Sequence[Sequence[Use]]  # the constants that were made of that very object
    equal: Sequence[tuple[int, int]]  # registers whose constants it found equal
    fixed: Sequence[tuple[int, bytes]]  # registers whose constants it relied on
    live: list[int] | None  # the slots of the live buffers, if it looked
    has_guards: bool  # whether it has any of those three
    constants: dict[int, Array]
    actions: Sequence[Action]
    outcomes: Sequence[Outcome]  # before each action, in case that fails, and at the end
    result: Result
    is_declined: bool
    made: Buffer | None  # the shadow of its result, if a new pending array is all that it does
    count: int  # of registers and slots so far
    work: int
    saved: float
    on_device: bool
    next: Place

    def sure_uses(self, at: int, others: Sequence[Step]) -> Sequence[Use]:
        """The 1 in `np.ones(1)` is the same object as the rule's own 1. So for such a number, a
        step with another value must have shown the same uses."""
        number, uses = self.numbers[at], self.seeming_uses[at]
        witnesses = (other.numbers[at] for other in others if other.seeming_uses[at] == uses)
        is_sure = not may_be_shared(number) or any(
            repr(other) != repr(number) for other in witnesses
        )
        return uses if is_sure else ()

    def holds_for(self, registers: dict[int, Any]) -> bool:
        """The constants of earlier steps, which it may have compared with its own."""

        def item(at: int) -> bytes:
            constant: Any = self.constants[at] if at in self.constants else registers[at]
            return constant.tobytes()

        are_equal = all(item(a) == item(b) for a, b in self.equal)
        return are_equal and all(item(at) == relied_on for at, relied_on in self.fixed)

    def constants_for(self, numbers: Sequence[Any]) -> dict[int, Array] | None:
        """None if the step does not hold for these."""
        constants = self.constants
        if numbers[0] is self.numbers[0] and len(numbers) == 1:
            return constants
        for number, recorded, uses in zip(numbers, self.numbers, self.uses):
            if number is recorded:
                continue
            if not uses and exact_key(number) != exact_key(recorded):
                return None
            for use in uses:
                if not use.takes(number):
                    return None
                constants = {**constants, use.register: np.array(number, use.dtype)}
        return constants
