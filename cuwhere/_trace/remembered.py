"""Remembered traces. The body runs on every call, but what it does is looked up in a tree.

Each place in the tree has the steps that have followed it, by their operation and its operands. A
step that is found builds no node: buffers get the shadows that it left, and its recorded passes run
on this call's registers. When none is found, the shadows are made real, the rule runs, and the tree
grows. Whenever nothing is pending, the trace starts again at the root.
"""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .._adapters.errstate import State, error_state, modes
from .._adapters.nests import replaced
from .._plan.access import Array
from .._plan.folds import CHUNK
from .._plan.overlap import bounds_meet
from .._run.call import call_caches
from .learning import Lesson
from .observer import Cause
from .operands import NoKey, keys_of
from .prices import NODE_NS, RULE_NS
from .recording import Registers
from .shadows import Copies, make_real
from .state import BUDGET, Buffer, Handle, Rule, Trace, presented
from .steps import Outcome, Place, Step, Subjects

MOST_NODES = 30_000  # beyond which the tree is dropped
LONGEST_PATH = 8192  # in registers and slots
MOST_ALTERNATIVES = 16  # of steps with one key


class _Tree:
    def __init__(self) -> None:
        self.roots: dict[int, Place] = {}  # by `min_size`
        self.size = 0

    def add(self, place: Place, name: Hashable, key: Hashable, step: Step, size: int) -> None:
        steps = place.setdefault(name, {})
        steps[key] = [step, *steps.get(key, ())][:MOST_ALTERNATIVES]
        self.size += size
        if self.size > MOST_NODES:
            self.clear()

    def clear(self) -> None:
        self.roots, self.size = {}, 0


tree = _Tree()
call_caches.append(tree.clear)
_NOWHERE: Place = {}  # where a trace is that has left the tree


@functools.lru_cache(maxsize=16)
def _is_usual(state: State) -> bool:
    """The present error state. Rules depend on it, and on the size of NumPy's buffers."""
    return modes(state) == {"ignore"} and np.getbufsize() == CHUNK


class RememberingTrace(Trace):
    __slots__ = ("_learnt", "_lesson", "_place", "_registers", "_shadows")
    _lesson: Lesson | None  # while a rule runs
    _shadows: Copies | None  # of the real nodes; None while buffers may hold shadows

    def __init__(self, stand_in: type[Handle]) -> None:
        Trace.__init__(self, stand_in, None)
        self._lesson, self._learnt = None, 0
        self._restart()

    def _restart(self) -> None:
        self._registers, self._shadows = Registers(), None
        self._place = tree.roots.get(self.min_size) or tree.roots.setdefault(self.min_size, {})

    def depart(self) -> None:
        if self._shadows is None:
            make_real(self, self._registers)
        else:  # a lesson that is under way must not keep arrays alive
            self._shadows.clear()
        self._place, self._lesson, self._shadows, self.observers = _NOWHERE, None, {}, []
        self._registers.clear()

    def raise_min_size(self) -> None:
        super().raise_min_size()
        self.depart()

    def wake(self) -> None:
        if self._lesson is None:
            self.depart()

    def reads_items(self) -> None:
        if self._lesson is not None:
            self.depart()

    def arrays_meeting(self, arrays: Sequence[Array]) -> list[Array]:
        if self._place is _NOWHERE:
            return super().arrays_meeting(arrays)
        known = map(self._registers.__getitem__, self._registers.numbers.values())
        return [ours for ours in known if any([bounds_meet(ours, array) for array in arrays])]

    def recall(self, function: object, args: Sequence[Any]) -> Callable[[], Any] | None:
        choices = self._place.get(id(function))
        if choices is None or self.work > BUDGET or not _is_usual(error_state()):
            return None
        registers = self._registers
        subjects: Subjects = []
        numbers: list[Any] = []
        with self.lock:
            count = registers.count
            try:
                steps = choices.get(tuple(keys_of(self, registers, args, subjects, numbers)))
                if steps and len(steps) > 1:  # other numbers may have been declined
                    steps = [step for step in steps if not step.is_declined]
                if steps and not steps[0].is_declined:
                    self.is_paused = False
                    if given := self._repeated(steps, subjects, numbers):
                        return given.pop
            except NoKey:
                pass
            except BaseException:
                self.depart()
                raise
            registers.undo_since(count)
        return None

    def apply(
        self,
        name: Hashable,
        perform: Callable[..., Any],
        rule: Rule,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        if self._place is _NOWHERE and not self.pending:
            self._restart()
        if self._place is not _NOWHERE and _is_usual(error_state()):
            subjects: Subjects = []
            numbers: list[Any] = []
            try:
                keys = keys_of(self, self._registers, (*args, *kwargs.values()), subjects, numbers)
                work = perform, self, rule, args, kwargs
                return self._take(name, (*keys, *kwargs), subjects, numbers, work)
            except NoKey:
                pass
            except BaseException:
                self.depart()
                raise
        self.depart()
        return super().apply(name, perform, rule, args, kwargs)

    def schedule(
        self,
        perform: Callable[..., None],
        cause: Cause,
        wanted: Sequence[Buffer] = (),
        overwritten: Sequence[Array] = (),
    ) -> None:
        if self._place is _NOWHERE:
            return super().schedule(perform, cause, wanted, overwritten)
        try:
            key = [buffer.slot for buffer in wanted] if wanted else []
            if overwritten:
                key += [self._registers.numbers[id(array)] for array in overwritten]
            self._take(perform, tuple(key), [], [], (perform, self, cause, wanted, overwritten))
        except BaseException:
            self.depart()
            raise

    def _take(
        self, name: Hashable, key: Hashable, subjects: Subjects, numbers: list[Any], work: Any
    ) -> Any:
        """`work` is a function that does the step in earnest, and its arguments."""
        place, saved = self._place, self.saved
        steps = place[name].get(key) if name in place else None
        if steps and (given := self._repeated(steps, subjects, numbers)):
            return given.pop()
        if self._shadows is None:
            self._shadows = make_real(self, self._registers)
        self._lesson = lesson = Lesson(self, self._registers, self._shadows, subjects, numbers)
        self.observers = [lesson]
        result = operator.call(*work)
        step = lesson.step(result, steps or ()) if self._lesson else None
        if step and lesson.is_repeatable:
            tree.add(place, name, key, step, lesson.size)
            self._place, self._lesson, self.observers = step.next, None, []
            self.saved = saved + step.saved
            self._pay_for(lesson)
            if tree.size:
                self._end(step)
            else:  # the tree has just been dropped, and this place with it
                self.depart()
        else:
            self.saved -= 2 * RULE_NS
            self.depart()
        return replaced(result, presented)

    def _pay_for(self, lesson: Lesson) -> None:
        """Learning is a loss at once if the tree cannot hold this one call."""
        self.invested += 2 * RULE_NS + NODE_NS * lesson.size
        self._learnt += lesson.size
        if self._learnt > MOST_NODES:
            self.saved, self.invested = self.saved - self.invested, 0.0

    def _repeated(
        self, steps: Sequence[Step], subjects: Subjects, numbers: Sequence[Any]
    ) -> list[Any] | None:
        """The result, in a list, if one of these steps holds."""
        if self._shadows is not None:  # another thread has just learnt what this one is learning
            return None
        registers = self._registers
        for step in steps:
            constants = step.constants_for(numbers) if numbers else step.constants
            if constants is None or (step.has_guards and not self._holds(step, subjects)):
                continue
            if constants:
                registers.update(constants)
            if step.on_device:
                self.has_device_arrays = True
            registers.count, self._place = step.count, step.next
            self.work += step.work
            self.saved += step.saved
            if step.made is None:
                return [self._rest_of(step, subjects)]
            buffer = Buffer.like(step.made)
            self.pending.append(weakref.ref(buffer))
            return [self.stand_in(self, buffer)]
        return None

    def _holds(self, step: Step, subjects: Subjects) -> bool:
        if (step.equal or step.fixed) and not step.holds_for(self._registers):
            return False
        if step.live is not None:
            live = self.live()
            if step.live != [buffer.slot for buffer in live]:
                return False
            subjects += live
        return True

    def _rest_of(self, step: Step, subjects: Subjects) -> Any:
        made: list[list[Array]] = []
        self.epoch += len(step.actions)
        try:
            for action in step.actions:
                made.append([])
                action.run(self._registers, made[-1])
            self._become(step.outcomes[-1], subjects)
        except BaseException:  # such as Ctrl-C: a pass that has written must not run again
            done = [*filter(None, made)]
            for action, arrays in zip(step.actions, done):
                self._registers.update(zip(action.results, arrays))
            self._become(step.outcomes[len(done)], subjects)
            raise
        result = step.result(self, subjects)
        self._end(step)
        return result

    def _become(self, outcome: Outcome, subjects: Subjects) -> None:
        """Doing this twice does no harm."""
        changed = []
        for at, shadow in outcome.changes:
            while len(subjects) <= at:
                subjects.append(Buffer(shadow.node))
            changed.append(self._changed(subjects[at], shadow))
        self.has_pieces = outcome.has_pieces
        if outcome.tidied:
            self.work, self.arrays_made = outcome.tidied.work, outcome.tidied.arrays_made
            self.tidy(changed)

    def _changed(self, subject: Any, shadow: Buffer) -> Buffer:
        if type(subject) is Buffer:
            buffer = subject
        elif isinstance(subject, Handle):
            buffer = subject._buffer
        else:
            buffer = self.buffer_of(subject, shadow.leaf)
        if shadow.leaf and buffer.array is None:
            array = self._registers[shadow.leaf.source]  # type: ignore[index]
            if not (buffer.unmade or shadow.is_pending):  # it is then as good as its array
                buffer.array, buffer.type, buffer.is_scalar = array, shadow.type, shadow.is_scalar
                buffer.close()
                return buffer
            self.hold(buffer, array, shadow.leaf)
        if buffer.node is None:
            return buffer
        if shadow.is_pending and not (buffer.slot and buffer.is_pending):
            self.pending.append(weakref.ref(buffer))
        if shadow.leaf and shadow.is_pending and buffer not in self.writers:
            self.writers.append(buffer)
        buffer.take_on(shadow)
        return buffer

    def _end(self, step: Step) -> None:
        if not self.pending:
            self._restart()
        elif step.count > LONGEST_PATH:
            self.depart()
        elif tidied := step.outcomes[-1].tidied:
            self._registers.keep(tidied.registers, tidied.arrays)
