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
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._adapters.errstate import State, error_state, modes
from .._adapters.nests import replaced
from .._plan import signature
from .._plan.access import Array
from .._plan.folds import CHUNK
from .._plan.overlap import bounds_meet
from .._run.call import call_caches
from .buffers import takes_writes
from .learning import LONGEST_CONSTANT, Lesson
from .observer import Cause
from .parameters import NUMBERS, exact_key
from .recording import Registers
from .shadows import Copies, make_real
from .state import RULE_NS, STEP_NS, Buffer, Handle, Rule, Trace, array_or_none, presented
from .steps import Choices, Outcome, Step, Subjects

MOST_NODES = 30_000  # beyond which the tree is dropped
LONGEST_PATH = 8192  # in registers and slots
MOST_ALTERNATIVES = 16  # of steps with one key


class _Tree:
    def __init__(self) -> None:
        self.roots: dict[int, Choices] = {}  # by `min_size`
        self.size = 0

    def add(self, place: Choices, key: Hashable, step: Step, size: int) -> None:
        place[key] = [step, *place.get(key, ())][:MOST_ALTERNATIVES]
        self.size += size
        if self.size > MOST_NODES:
            self.clear()

    def clear(self) -> None:
        self.roots, self.size = {}, 0


tree = _Tree()
call_caches.append(tree.clear)


class _NoKey(Exception):
    pass


@functools.lru_cache(maxsize=16)
def _is_usual(state: State) -> bool:
    """The present error state. Rules depend on it, and on the size of NumPy's buffers."""
    return modes(state) == {"ignore"} and np.getbufsize() == CHUNK


class RememberingTrace(Trace):
    _place: Choices | None = None  # None once the trace has left the tree
    _lesson: Lesson | None = None  # while a rule runs
    _registers = Registers()
    _owners: set[int | None]  # of the arrays in the registers: see `_newcomer`
    _shadows: Copies | None = None  # of the real nodes; None while buffers may hold shadows

    def apply(
        self,
        perform: Callable[..., Any],
        rule: Rule,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        if self._place is None and not self.pending:
            self._restart()
        if self._place is not None:
            subjects: Subjects = []
            numbers: list[Any] = []
            try:
                if not _is_usual(error_state()) or "like" in kwargs:
                    raise _NoKey
                values = (*args, *kwargs.values()) if kwargs else args
                key = rule, *kwargs, *self._keys(values, subjects, numbers)
                return self._take(key, subjects, numbers, perform, self, rule, args, kwargs)
            except _NoKey:
                self.depart()
            except BaseException:
                self.depart()
                raise
        return super().apply(perform, rule, args, kwargs)

    def schedule(
        self,
        perform: Callable[..., None],
        cause: Cause,
        wanted: Sequence[Buffer] = (),
        overwritten: Sequence[Array] = (),
    ) -> None:
        if self._place is None:
            return super().schedule(perform, cause, wanted, overwritten)
        try:
            registers = [self._registers.numbers[id(array)] for array in overwritten]
            key = perform, *[buffer.slot for buffer in wanted], *registers
            self._take(key, [], [], perform, self, cause, wanted, overwritten)
        except BaseException:
            self.depart()
            raise

    def arrays_meeting(self, arrays: Sequence[Array]) -> list[Array]:
        if self._place is None:
            return super().arrays_meeting(arrays)
        known = map(self._registers.__getitem__, self._registers.numbers.values())
        return [ours for ours in known if any([bounds_meet(ours, array) for array in arrays])]

    def wake(self) -> None:
        if self._lesson is None:
            self.depart()

    def reads_items(self) -> None:
        if self._lesson is not None:
            self.depart()

    def depart(self) -> None:
        if self._shadows is None:
            make_real(self, self._registers)
        self._place, self._lesson, self._shadows, self.observers = None, None, {}, []
        self._registers = Registers()

    def _restart(self) -> None:
        self._registers, self._owners, self._shadows = Registers(), set(), None
        self._place = tree.roots.get(self.min_size) or tree.roots.setdefault(self.min_size, {})

    # Keys

    def _keys(self, values: Iterable[Any], subjects: Subjects, numbers: list[Any]) -> list[Any]:
        """Of plain data. Adds its arrays to `subjects`, and what may be parameters to `numbers`."""
        keys: list[Hashable] = []
        for value in values:
            kind = type(value)
            if kind is self.stand_in:
                buffer = value._buffer
                if buffer.array is None and value._part is None:
                    subjects.append(value)
                    keys.append(buffer.slot)
                else:
                    keys.append(self._key_of_stand_in(value, subjects))
            elif kind in NUMBERS:
                numbers.append(value)
                keys.append(kind)
            elif hasattr(kind, "__array_function__"):
                keys.append(self._key_of_array(value, subjects))
            elif kind is list and len(value) <= LONGEST_CONSTANT:
                keys.append((list, *self._keys(value, subjects, numbers)))
            elif kind is tuple and len(value) <= LONGEST_CONSTANT:  # such as a shape or an index
                own: list[Any] = []
                keys.append((tuple, *self._keys(value, subjects, own), *map(exact_key, own)))
            elif isinstance(value, tuple | list | dict | set | frozenset):
                raise _NoKey
            elif kind is slice and not _BOUNDS >= {
                *map(type, (value.start, value.stop, value.step))
            }:
                raise _NoKey
            else:
                keys.append(exact_key(value))
        return keys

    def _key_of_stand_in(self, handle: Handle, subjects: Subjects) -> Hashable:
        buffer, array = handle._buffer, array_or_none(handle)
        if array is not None and (buffer.node is None or handle._part is None):
            return self._key_of_array(array, subjects)
        subjects.append(handle)
        form = handle._view, handle._part, handle._is_frozen
        if array is None:
            return buffer.slot, *form
        return self._key_of_array(buffer.array, []), *form, takes_writes(array)

    def _key_of_array(self, array: Any, subjects: Subjects) -> Hashable:
        if not array.ndim and isinstance(array, np.ndarray):  # a rule reads it, like a number
            if self.writers:
                raise _NoKey
            return exact_key(array)
        subjects.append(array)
        return self._registers.numbers.get(id(array)) or self._newcomer(array)

    def _newcomer(self, array: Any) -> Hashable:
        """Arrays that each own their memory cannot overlap, which saves comparing every pair."""
        registers, owners = self._registers, self._owners
        if isinstance(array, np.ndarray):
            flags = array.flags
            key = type(array), signature.host_fields(array), flags.num
            owner = id(array) if flags.owndata else None
        else:
            key, memory = (signature.device_fields(array),), array.data.mem  # type: ignore[assignment]
            owner = id(memory) if type(memory).__name__ == "PooledMemory" else None
        if owner is None or owner in owners or None in owners:
            key += tuple(
                [n for n in registers.numbers.values() if bounds_meet(registers[n], array)]
            )
        owners.add(owner)
        registers.add(array)
        return key

    # Steps

    def _take(self, key: Hashable, subjects: Subjects, numbers: list[Any], *work: Any) -> Any:
        """`work` is a function that does the step in earnest, and its arguments."""
        assert self._place is not None
        live = None
        for step in self._place.get(key, ()) if self._shadows is None else ():
            constants: Any = step.constants
            if numbers and not all(map(operator.is_, numbers, step.numbers)):
                constants = step.constants_for(numbers)
            if constants is None:
                continue
            if (step.equal or step.fixed) and not step.holds_for(self._registers):
                continue
            if step.live is not None:
                live = self.live() if live is None else live
                if step.live != [buffer.slot for buffer in live]:
                    continue
                subjects += live
            return self._repeat(step, constants, subjects)
        del live
        return self._learn(key, subjects, numbers, *work)

    def _repeat(self, step: Step, constants: dict[int, Array], subjects: Subjects) -> Any:
        registers = self._registers
        registers.update(constants)
        registers.count, self._place = step.count, step.next
        self.work += step.work
        self.saved += step.saved - STEP_NS
        self.has_device_arrays |= step.on_device
        if step.made:
            buffer = Buffer.like(step.made)
            self.pending.append(weakref.ref(buffer))
            return self.stand_in(self, buffer)
        made: list[list[Array]] = []
        try:
            for action in step.actions:
                made.append([])
                action.run(registers, made[-1])
            self._become(step.outcomes[-1], subjects)
        except BaseException:  # such as Ctrl-C: a pass that has written must not run again
            done = [*filter(None, made)]
            for action, arrays in zip(step.actions, done):
                registers.update(zip(action.results, arrays))
            self._become(step.outcomes[len(done)], subjects)
            raise
        result = step.result(self, subjects)
        self._end(step)
        return result

    def _become(self, outcome: Outcome, subjects: Subjects) -> None:
        """Doing this twice does no harm."""
        changed = []
        for at, shadow in outcome.changes:
            subjects += [Buffer(shadow.node) for _ in range(len(subjects), at + 1)]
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
            self._place, self._shadows, self._registers = None, None, Registers()
        elif step.count > LONGEST_PATH:
            self.depart()
        elif tidied := step.outcomes[-1].tidied:
            old, kept = self._registers, Registers()
            kept.update([(number, old[number]) for number in tidied.registers])
            kept.count, kept.numbers = old.count, {id(old[n]): n for n in tidied.arrays}
            self._registers = kept
            self._owners.add(None)  # a newcomer may be a view of what a pass has made

    def _learn(self, key: Hashable, subjects: Subjects, numbers: list[Any], *work: Any) -> Any:
        place = self._place
        if self._shadows is None:
            self._shadows = make_real(self, self._registers)
        self._lesson = lesson = Lesson(self, self._registers, self._shadows, subjects, numbers)
        self.observers = [lesson]
        result = operator.call(*work)
        step = lesson.step(result) if self._lesson else None
        if step and lesson.is_repeatable:
            tree.add(place, key, step, lesson.size)  # type: ignore[arg-type]
            self._place, self._lesson, self.observers = step.next, None, []
            self.saved -= STEP_NS
            self.invested += 2 * RULE_NS
            self._end(step)
        else:
            self.saved -= 2 * RULE_NS
            self.depart()
        return replaced(result, presented)


_BOUNDS = {type(None), *NUMBERS}
