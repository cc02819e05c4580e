"""A trace that tells the notes of each step that it takes, and of each action."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from ..._adapters.operations import Function, Prepared
from ..._plan.access import Array
from ..._settings import settings
from ..capture.array_proxy import ArrayProxy
from ..ir.draft import Maker
from ..ir.log import Mode
from ..ir.program import Program
from ..replay.actions import Action, Sight, Unexpected
from ..replay.calls import then
from ..replay.observer import Cause
from ..replay.operands import Subjects, is_literal, own_of
from ..replay.parameters import COMPLEX, INTEGERS, NUMBERS, Use
from ..replay.steps import Step
from ..replay.trace import Trace
from ..replay.values import is_array
from .actions import add_values, library_call
from .notes import Notes
from .reasons import DEPENDS_ON_ITEMS, LEARNING, NO_AXES, OPAQUE, NoEntry
from .values import fix


class NotingTrace(Trace):
    notes: Notes

    def __init__(self, copy: Callable[..., FunctionType], finish: Callable[..., None]) -> None:
        """Start the notes. `copy` makes a function's noting copy, and `finish` gets the result."""
        super().__init__(ArrayProxy, Mode(settings.min_size))
        self.notes, self._copy, self._finish = Notes(), copy, finish
        self._fixed: dict[int, Array] = {}  # the constants of its steps, by id
        self._equal: dict[Hashable, str] = {}  # one variable for those of each value
        self._views: dict[tuple[Maker, int], int] = {}  # the register of each view of a register
        self.claimed: set[int] = set()  # the ids of the numbers whose uses have been noted
        self.has_inlined = False  # whether the last call is one of a rewritten copy
        # The number behind each constant of a formula that is a parameter, by the constant's id.
        self._parameters: dict[int, tuple[Array, Any]] = {}

    def give_up(self, why: str) -> None:
        self.notes.why_not = self.notes.why_not or why

    def copy_to_inline(self, reading: Any, function: FunctionType) -> FunctionType | None:
        self.has_inlined = True
        return self.notes.trying(self._copy, reading, function)

    def returning(self, result: object) -> None:
        """Make an entry of the notes, once all is computed."""
        if self.misses > 1:  # beside the one that taking notes counts as
            self.notes.why_not = LEARNING
        if self.barriers > 1:
            self.give_up(OPAQUE)
        if not self.epoch:
            self.give_up("NumPy is as fast")
        self.notes.trying(self._finish, result, self.has_device_arrays)

    def noting(self, note: Callable[..., Any], *given: Any) -> Callable[[Any], Any]:
        """Return what notes a result, and gives the value that the body is to have for it."""

        def after(result: Any) -> Any:
            noted = self.notes.trying(note, *given, result)
            return result if self.notes.why_not else noted

        return after

    def prepare_call(self, function: Function, /, *args: Any, **kwargs: Any) -> Prepared:
        self.claimed.update(map(id, (*args, *kwargs.values())))
        self.mark_end_of_writes()
        call = functools.partial(function, *args, **kwargs)
        return then(call, self.noting(library_call, function, args, kwargs))

    def mark_end_of_writes(self) -> None:
        if not self.writers:
            self.notes.end_writes()

    def view(self, make: Maker, array: Array) -> Any:
        return self.noting(_view, make, array)(make(array))

    def running(self, program: Program) -> None:
        self.mark_end_of_writes()
        self._fixed |= {id(item): item for item in program.constants.values()}

    def looked(self, check: Action, array: Array) -> None:
        self.notes.trying(self._note_action, check, [array], [None])

    def perform(self, cause: Cause, action: Action, made: list[Array]) -> None:
        inputs = [self.registers[number] for number in action.inputs]
        super().perform(cause, action, made)
        self.notes.trying(self._note_constants, inputs)
        self.notes.trying(self._note_action, action, inputs, made)

    def _note_action(
        self, notes: Notes, action: Action, inputs: Sequence[Any], made: Sequence[Any]
    ) -> None:
        if action.sight is Sight.COUNT:
            raise NoEntry("a shape depends on an array's items")
        if action.sight is Sight.ITEMS:
            notes.refuse_after_writes()
        registers = [*map(notes.register_of, inputs)]
        for at, take in action.views:
            registers[at] = self._register_of_view(take, registers[at], inputs[at])
        results = [kept and notes.new_register(array) for kept, array in zip(action.results, made)]
        writes = 0 in results and action.sight is None
        notes.add(Action(action.launch, registers, results), writes)

    def _register_of_view(self, take: Maker, base: int, array: Array) -> int:
        """Return the register of a view, which is taken once for all the rounds of a loop."""
        if (take, base) not in self._views:
            self._views[take, base] = register = self.notes.new_register(take(array))
            self.notes.add(Action(lambda data, *_: [take(*data)], [base], [register]), False)
        return self._views[take, base]

    def _note_constants(self, notes: Notes, inputs: Sequence[Any]) -> None:
        for item in inputs:
            if id(item) in self._fixed and not notes.variable_of(item):
                key = item.dtype, item.shape, item.strides, item.tobytes()
                if key not in self._equal:
                    self._equal[key] = notes.assigned(notes.constant(item))
                notes.track(item, self._equal[key])

    def taking(self, step: Step, *operands: Any) -> None:
        self.mark_end_of_writes()
        self.notes.trying(self._note_step, step, *operands)

    def _note_step(
        self,
        notes: Notes,
        step: Step,
        values: Sequence[Any],
        subjects: Subjects,
        items: dict[int, Array],
        registers: dict[int, Any],
    ) -> None:
        if any(is_literal(own_of(subject)) for subject in subjects):  # whose item is in its key
            raise NoEntry(NO_AXES)
        self.claimed.update(map(id, (*values, *subjects)))
        self._fixed |= {id(item): item for item in items.values()}
        fix(notes, [value for value in values if type(value) not in NUMBERS], True)
        for at, _, uses in step.numbers:
            number = subjects[at]
            if not uses:
                fix(notes, number)
            for use in uses if notes.variable_of(number) else ():
                item = items[use.register]
                self._parameters[id(item)] = item, number
                _parameter(notes, use, number, item)
        for question in step.questions:
            self._note_question(notes, question, [registers[n] for n in question.inputs])

    def _note_question(self, notes: Notes, question: Action, inputs: Sequence[Any]) -> None:
        """Guard the numbers behind its parameters, or else check its arrays in every call."""
        if inputs and all(id(item) in self._fixed for item in inputs):
            fix(notes, [self._parameters.get(id(item), (None, None))[1] for item in inputs])
        else:
            self._note_action(notes, question, inputs, [None])


def _converted(use: Use, number: Any) -> np.ndarray:
    if not use.takes(number):
        raise Unexpected
    return np.array(number, use.dtype)


def _parameter(notes: Notes, use: Use, number: Any, item: Array) -> None:
    """Note how a number becomes a constant of a formula."""
    kind, variable = type(number), notes.expression(number)
    takes_any = not (use.is_exponent or kind in INTEGERS or kind in COMPLEX)
    if takes_any:
        source = f"{notes.constant(np.array)}({variable}, {notes.constant(use.dtype)})"
    else:
        source = f"{notes.constant(functools.partial(_converted, use))}({variable})"
    if variable not in notes.from_work:
        notes.track(item, notes.assigned(source))
        return
    if not takes_any:
        notes.refuse_after_writes()
    add_values(notes, f"[{source}]", [item])


def _view(notes: Notes, make: Maker, array: Array, result: Any) -> Any:
    if not (is_array(result) or type(result) in NUMBERS):
        raise NoEntry(DEPENDS_ON_ITEMS)
    if result is not array:
        add_values(notes, f"[{notes.constant(make)}({notes.expression(array)})]", [result])
    return result
