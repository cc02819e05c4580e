"""Remembered traces. The body runs on every call, but what it does is looked up in a tree.

Each place in the tree has the steps that have followed it, by their operation and its operands. A
step that is found builds no node: buffers get the shadows that it left, and its recorded passes run
on this call's registers. When none is found, the shadows are made real, the rule runs, and the tree
grows. Whenever nothing is pending, the trace starts again at the root.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._adapters.errstate import buffer_size, error_state, ignores_errors
from .._adapters.nests import replaced
from .._adapters.warning_filters import Filters, filters
from .._plan.access import Array
from .._plan.folds import CHUNK
from .._plan.overlap import bounds_meet
from .._run.call import call_caches
from .barrier import finalize
from .learning import Lesson
from .observer import Cause
from .operands import NoKey, key_of, keyed
from .parameters import NUMBERS
from .prices import NODE_NS, RULE_NS
from .recording import Registers
from .repeating import repeated_in_full
from .shadows import Copies, make_real
from .state import AGAIN, BUDGET, Buffer, Handle, Rule, Trace, presented
from .steps import Key, Place, Step, Subjects, Unexpected

MOST_NODES = 30_000  # beyond which the tree is dropped
LONGEST_PATH = 8192  # in registers and slots
MOST_ALTERNATIVES = 16  # of steps with one key
MOST_LENGTHS = 2  # of what has been extracted, for which the steps that follow are learnt
MOST_FAILURES = 8  # of a step, after which it is learnt anew


class _Tree:
    def __init__(self) -> None:
        self.roots: dict[int, Place] = {}  # by `min_size`
        self.size = 0

    def add(self, place: Place, key: Key, step: Step, size: int) -> None:
        steps = place.setdefault(id(step.operation), {})
        steps[key] = [step, *steps.get(key, ())][:MOST_ALTERNATIVES]
        self.size += size
        if self.size > MOST_NODES:
            self.clear()

    def clear(self) -> None:
        self.roots, self.size = {}, 0


tree = _Tree()
call_caches.append(tree.clear)
_NOWHERE: Place = {}  # where a trace is that has left the tree


def is_state_usual() -> bool:
    """Return whether NumPy's state, on which rules depend, is the one that steps are made under."""
    return ignores_errors() and buffer_size(error_state()) == CHUNK


class _Extracted(Exception):
    """It ends a step, which then holds for any number of items. Later steps have that in a key."""


class RememberingTrace(Trace):
    __slots__ = (
        *("_has_extracted", "_learnt", "_lesson", "_place", "_registers", "_shadows", "_usual"),
        "_usual_filters",
    )
    _usual_filters: Filters  # with `_usual`, the last error state that was found usual
    _lesson: Lesson | None  # while a rule runs
    _shadows: Copies | None  # of the real nodes; None while buffers may hold shadows

    def __init__(self, stand_in: type[Handle]) -> None:
        Trace.__init__(self, stand_in, None)
        self._lesson, self._learnt, self._usual = None, 0, None
        self._restart()

    def _restart(self) -> None:
        self._registers, self._shadows, self._has_extracted = Registers(), None, False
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
        elif self._registers and not self.pending:  # they would keep arrays alive
            self._restart()

    def close(self) -> None:
        super().close()
        if self._registers:
            self._restart()

    def has_extracted(self, buffer: Buffer) -> None:
        if self._lesson is not None and buffer.slot:
            raise _Extracted
        if self._lesson is not None:  # the rule has made it, and would only make it again
            self.depart()

    def arrays_meeting(self, arrays: Sequence[Array]) -> list[Array]:
        if self._place is _NOWHERE:
            return super().arrays_meeting(arrays)
        known = map(self._registers.__getitem__, self._registers.numbers.values())
        return [ours for ours in known if any([bounds_meet(ours, array) for array in arrays])]

    def recall(
        self, operation: object, values: Sequence[Any], keywords: Key = ()
    ) -> Callable[[], Any] | None:
        if self.dropped:
            finalize(self)
        choices = self._place.get(id(operation))
        if choices is None or self.work > BUDGET:
            return None
        is_unchanged = error_state() is self._usual and filters() == self._usual_filters
        if not (is_unchanged or self._has_usual_state()):
            return None
        # Only unread code can have shown a stand-in to another thread.
        is_locked = self.barriers and self.lock.acquire()
        registers, key = self._registers, keywords
        subjects: Any = values
        count = registers.count
        try:
            for value in values:  # the commonest operands need no call
                kind: type = type(value)
                if kind is self.stand_in and value._part is None and value._buffer.array is None:
                    key += (value._buffer.slot if value._trace is self else None,)
                elif kind in NUMBERS:
                    key += (kind,)
                elif register := registers.numbers.get(id(value)):
                    key += (register,)
                else:
                    subjects = [*values] if subjects is values else subjects
                    position = len(key) - len(keywords)
                    key += (key_of(self, registers, subjects, position),)
            for step in choices.get(key, ()):
                if not step.is_declined and (given := self._repeated(step, subjects)):
                    return given.pop
            registers.undo_since(count)
        except NoKey:
            registers.undo_since(count)
        except Unexpected:
            self.depart()
        except BaseException:
            self.depart()
            raise
        finally:
            if is_locked:
                self.lock.release()
        return None

    def _has_usual_state(self) -> bool:
        if is_usual := is_state_usual():
            self._usual, self._usual_filters = error_state(), filters().copy()
        return is_usual

    def apply(
        self,
        operation: object,
        perform: Callable[..., Any],
        rule: Rule,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        if self._place is _NOWHERE and not self.pending:
            self._restart()
        if self._place is not _NOWHERE and self._has_usual_state():
            try:
                count = self._registers.count
                key, subjects = keyed(self, self._registers, (*args, *kwargs.values()), (*kwargs,))
                work = perform, self, rule, args, kwargs
                return self._take(operation, key, subjects, work, count)
            except (NoKey, Unexpected):
                pass
            except BaseException:
                self.depart()
                raise
        self.depart()
        return super().apply(operation, perform, rule, args, kwargs)

    def schedule(
        self,
        perform: Callable[..., None],
        cause: Cause,
        wanted: Sequence[Buffer] = (),
        overwritten: Sequence[Array] = (),
    ) -> None:
        while self._place is not _NOWHERE:
            try:
                key = [buffer.slot for buffer in wanted] if wanted else []
                if overwritten:
                    key += [self._registers.numbers[id(array)] for array in overwritten]
                work = perform, self, cause, wanted, overwritten
                if self._take(perform, tuple(key), [], work) is not AGAIN or not self.pending:
                    return
            except BaseException:
                self.depart()
                raise
            waiting = [buffer for buffer in wanted if buffer.is_pending]
            if wanted and not (waiting or overwritten):  # it was the last that was asked for
                return
            wanted, overwritten = waiting, overwritten and self.arrays_meeting(overwritten)
        super().schedule(perform, cause, wanted, overwritten)

    def _take(
        self, operation: object, key: Key, subjects: Subjects, work: Any, count: int = 0
    ) -> Any:
        """`work` is a function that does the step in earnest, and its arguments. `count` is that
        of the registers before the key was made."""
        place, saved = self._place, self.saved
        steps = place[id(operation)].get(key, ()) if id(operation) in place else ()
        for known in steps:
            if given := self._repeated(known, subjects):
                self._has_extracted |= given[0] is AGAIN and bool(self.pending)
                return given.pop()
        if self._has_extracted and len(place.get(id(operation), ())) >= MOST_LENGTHS:
            self.depart()
            self.saved -= RULE_NS
            return replaced(operator.call(*work), presented)
        if self._shadows is None:
            self._shadows = make_real(self, self._registers)
        self._lesson = lesson = Lesson(self, self._registers, self._shadows, subjects)
        self.observers = [lesson]
        try:
            result = operator.call(*work)
        except _Extracted:
            result, self._has_extracted = AGAIN, True
            self.tidy(self.live())
        step = lesson.step(result, steps) if self._lesson else None
        if step and lesson.is_repeatable:
            step.operation = operation
            step.next = place if step.only_gives and step.count == count else {}
            tree.add(place, key, step, lesson.size)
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
        self.misses += 1
        if self._learnt > MOST_NODES:
            self.saved, self.invested = self.saved - self.invested, 0.0

    def _repeated(self, step: Step, subjects: Sequence[Any]) -> list[Any] | None:
        """The result, in a list, if the step holds."""
        if self._shadows is not None:  # another thread has just learnt what this one is learning
            return None
        constants: dict[int, Array] | None = step.constants
        for number in step.numbers:
            if subjects[number.at] is not number.recorded:
                constants = step.constants_for(subjects)
                break
        if constants is None:
            return None
        if step.has_guards and not self._holds(step, subjects := [*subjects]):
            return None
        registers = self._registers
        if self.notes:
            self.repeating(step, subjects, constants)
        if constants:
            registers |= constants
        if step.on_device:
            self.has_device_arrays = True
        registers.count, self._place, self.is_paused = step.count, step.next, False
        self.work += step.work
        self.saved += step.saved
        self.operations += step.operations
        if step.made:
            buffer = Buffer.like(step.made)
            self.pending.append(weakref.ref(buffer))
            return [self.stand_in(self, buffer)]
        if step.only_gives:
            return [step.result(self, subjects)]
        given = [repeated_in_full(self, registers, step, [*subjects])]
        self._end(step)
        return given

    def repeating(self, step: Step, subjects: Sequence[Any], constants: dict[int, Array]) -> None:
        """Hear of a step that holds, if it takes notes."""

    def _holds(self, step: Step, subjects: Subjects) -> bool:
        if step.failures >= MOST_FAILURES:
            return False
        if (step.equal or step.fixed) and not step.holds_for(self._registers):
            return False
        if step.live is not None:
            live = self.live()
            if step.live != [buffer.slot for buffer in live]:
                return False
            subjects += live
        return True

    def _end(self, step: Step) -> None:
        """A repeated step that only makes an array or a view needs none of this."""
        if step.only_gives and not self.pending:  # more views of the same arrays tend to follow
            self._shadows = None
        elif not self.pending:
            self._restart()
        elif step.count > LONGEST_PATH:
            self.depart()
        elif tidied := step.outcomes[-1].tidied:
            self._registers.keep(tidied.registers, tidied.arrays)
