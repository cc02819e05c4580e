"""Watches one operation as its rule runs, and makes a `Step` of it."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._graph.node import Node, constant, in_order
from .._graph.views import View
from .._plan.access import CONSTANT, CUDA, Access, Array
from .buffers import HUGE, derive
from .observer import Blank, Done
from .operands import LONGEST_LIST
from .parameters import COMPLEX, NUMBERS, Use, may_be_shared
from .prices import SHORT_STEP_NS, STEP_NS
from .recording import Action, Recording, Register, Registers, Sight
from .shadows import Copies, copy_nodes, shadow_of_leaf
from .state import Buffer, Handle, Maker, Trace, presented
from .steps import Number, Outcome, Result, Step, Subjects, Tidied, Unexpected


class Lesson(Recording):
    def __init__(
        self, trace: Trace, registers: Registers, shadows: Copies, subjects: Subjects
    ) -> None:
        super().__init__(registers)
        self._trace, self._shadows, self._subjects = trace, shadows, [*subjects]
        self._first_slot, self._work, self._saved = registers.count + 1, trace.work, trace.saved
        self._operations = trace.operations
        self._live: list[int] | None = None
        self._equal: list[tuple[int, int]] = []
        self._fixed: list[tuple[int, bytes]] = []
        self._outcomes: list[Outcome] = []
        self._operands: set[int] = set()  # the ids of the numbers that are operands of a formula
        self._uses: defaultdict[int, list[Use | None]] = defaultdict(list)  # by the same ids
        self._unchanged = Outcome((), trace.has_pieces, None)
        self._has_looked = False
        self.is_repeatable = True
        self.size = 1  # roughly, in nodes

    def saw_live(self, buffers: Sequence[Buffer]) -> None:
        if self._live is None:
            older = [buffer for buffer in buffers if 0 < buffer.slot < self._first_slot]
            older.sort(key=lambda buffer: buffer.slot)
            self._live = [buffer.slot for buffer in older]
            self._subjects += older

    def took_operand(self, number: object) -> None:
        self._operands.add(id(number))

    def found_equal(self, a: Node, b: Node) -> None:
        self._equal.append((self.register_of(a), self.register_of(b)))

    def relied_on(self, root: Node) -> None:
        for node in in_order([root]):
            if node.rule is None and node.type.home is CONSTANT and node.type.dtype.kind in "biu":
                self._fixed.append((self.register_of(node), node.data.tobytes()))

    def allocated(self, array: Array, access: Access, blank: Blank) -> None:
        self._before_action()
        super().allocated(array, access, blank)

    def ran(self, done: Done) -> None:
        self._before_action()
        super().ran(done)

    def took_out(self, *given: Any) -> None:
        self._before_action()
        super().took_out(*given)

    def looked_at(self, array: Any) -> None:
        register = self.registers.numbers.get(id(array))
        if register is None or array.size > LONGEST_LIST:
            self.is_repeatable = False
            return
        self._before_action()
        self._has_looked = True
        check = functools.partial(_expect, array.tobytes())
        self.actions.append(Action(check, [register], [0], sight=Sight.ITEMS))

    def _before_action(self) -> None:
        self._trace.live()  # they are subjects from now on, ahead of the results
        self._outcomes.append(self._whole_outcome() if self.actions else self._unchanged)

    def new_constant(self, leaf: Node) -> int:
        is_small = isinstance(leaf.data, np.ndarray) and leaf.data.size <= LONGEST_LIST
        is_derived = type(leaf.key) is tuple  # from another array, which has this call's items
        self.is_repeatable &= is_small and leaf.memory is None and not is_derived
        self._uses[id(leaf.source)].append(None)  # its value has been used already
        return super().new_constant(leaf)

    def step(self, result: Any, others: Sequence[Step]) -> Step:
        """Once the rule has given this. The `others` have the same key."""
        trace, step = self._trace, Step()
        step.result, step.is_declined = self._maker(result), type(result) is str
        self.is_repeatable &= not (self._has_looked and step.is_declined)  # as for a bad index
        is_whole = self._live is not None or bool(self.actions)
        outcome = self._whole_outcome(has_ended=True) if is_whole else self._small_outcome()
        positions = [at for at, subject in enumerate(self._subjects) if type(subject) in NUMBERS]
        step.numbers = [self._number(at, others) for at in positions]
        step.equal, step.live, step.constants = self._equal, self._live, self.constants
        step.fixed = [(number, item) for number, item in self._fixed if number < self._first_slot]
        step.has_guards = bool(step.equal or step.fixed) or step.live is not None
        step.actions, step.outcomes = self.actions, [*self._outcomes, outcome]
        step.count, step.failures = self.registers.count, 0
        step.on_device = any(shadow.type.home is CUDA for _, shadow in outcome.changes)
        step.work, step.saved = trace.work - self._work, trace.saved - self._saved
        step.operations = trace.operations - self._operations
        is_new = isinstance(result, Handle) and result._buffer.slot >= self._first_slot
        is_plain = not is_whole and trace.has_pieces == self._unchanged.has_pieces
        is_all = is_plain and len(outcome.changes) == 1
        step.made = outcome.changes[0][1] if is_new and is_all and not result._buffer.leaf else None
        is_view = isinstance(result, Handle) and result._part is not None
        step.only_gives = is_view and is_plain and not outcome.changes
        step.saved -= SHORT_STEP_NS if step.made else STEP_NS
        return step

    def _number(self, at: int, others: Sequence[Step]) -> Number:
        """The 1 in `np.ones(1)` is the same object as the rule's own 1. So for such a number, a
        step with another value must have shown the same uses."""
        number = self._subjects[at]
        uses, earlier = self._uses_of(number), [n for other in others for n in other.numbers]
        witnesses = {repr(n.recorded) for n in earlier if (n.at, n.seeming_uses) == (at, uses)}
        is_sure = not may_be_shared(number) or witnesses - {repr(number)}
        return Number(at, number, uses if is_sure else (), uses)

    def _uses_of(self, number: Any) -> Sequence[Use]:
        uses = self._uses[id(number)]
        is_one = sum(other is number for other in self._subjects) == 1
        if is_one and id(number) in self._operands and uses and None not in uses:
            return uses  # type: ignore[return-value]
        self.is_repeatable &= type(number) not in COMPLEX  # its conversion may have warned
        return ()

    # What the step leaves

    def _small_outcome(self) -> Outcome:
        def is_changed(buffer: Buffer) -> bool:
            is_known = buffer.slot and all(node in self._shadows for node in buffer.values())
            return buffer.is_pending and not is_known

        changed = {buffer: at for buffer, at in self._buffers().items() if is_changed(buffer)}
        return Outcome(self._changes(changed), self._trace.has_pieces, None)

    def _whole_outcome(self, has_ended: bool = False) -> Outcome:
        """After a pass any node may have become a leaf, so every buffer is copied anew."""
        trace, live = self._trace, self._trace.live()
        buffers = self._buffers()
        self.is_repeatable &= not has_ended or all(buffer in buffers for buffer in live)
        self._shadows.clear()
        changes = self._changes({b: at for b, at in buffers.items() if not b.is_pending})
        self._shadows.clear()  # so that only what is pending keeps a register
        changes += self._changes({b: at for b, at in buffers.items() if b.is_pending})
        leaves = [shadow for shadow in self._shadows.values() if shadow.rule is None]
        kept: set[Any] = {leaf.source for leaf in leaves}
        arrays: set[Any] = {leaf.source for leaf in leaves if leaf.type.home is not CONSTANT}
        tidied = Tidied([*kept], sorted(arrays), trace.work, trace.arrays_made)
        return Outcome(changes, trace.has_pieces, tidied)

    def _changes(self, buffers: dict[Buffer, int]) -> list[tuple[int, Buffer]]:
        changes = [(at, self._shadow(buffer)) for buffer, at in buffers.items()]
        return sorted(changes, key=lambda change: change[1].slot)

    def _buffers(self) -> dict[Buffer, int]:
        """Those of the subjects, each with its first position."""
        buffers: dict[Buffer, int] = {}
        for at, subject in enumerate(self._subjects):
            if isinstance(subject, Handle | Buffer):
                buffers.setdefault(getattr(subject, "_buffer", subject), at)  # type: ignore[arg-type]
            elif buffer := self._trace.known_buffer(subject):
                buffers.setdefault(buffer, at)
        return buffers

    def _shadow(self, buffer: Buffer) -> Buffer:
        self.is_repeatable &= buffer.origin is None and buffer.type.size < HUGE
        if buffer.is_pending and not buffer.slot:
            buffer.slot = self.registers.next_number()
        self._own_constants([buffer.node, *buffer.values()])
        shadow, before = Buffer.like(buffer), len(self._shadows)
        copy_nodes(buffer, shadow, self._shadows, self._shadow_of_leaf)
        self.size += 1 + len(self._shadows) - before
        return shadow

    def _shadow_of_leaf(self, node: Node) -> Node:
        return shadow_of_leaf(node, self.register_of(node))

    def _own_constants(self, roots: Sequence[Node]) -> None:
        """Rules share one constant among the uses of a number, which may differ in another call."""
        nodes, seen = [*roots], set[Node]()
        for node in nodes:
            if node.rule and node not in self._shadows and node not in seen:
                seen.add(node)
                node.operands = [self._own(node, at) for at in range(len(node.operands))]
                nodes += node.operands

    def _own(self, node: Node, at: int) -> Node:
        operand = node.operands[at]
        if operand.rule or operand.type.home is not CONSTANT or type(operand.source) is Register:
            return operand
        number, item, register = operand.source, operand.data.copy(), self.registers.next_number()
        self.registers[register] = self.constants[register] = item
        if id(number) in self._operands:
            use = Use(register, item.dtype, at == 1 and str(node.rule.op) == "power")  # type: ignore[union-attr]
            is_plain = (
                use.takes(number) and np.array(number, item.dtype).tobytes() == item.tobytes()
            )
            self._uses[id(number)].append(use if is_plain else None)
        return constant(item, register)

    # What the step gives

    def _maker(self, result: Any) -> Result:
        if result is None or type(result) is str:
            return lambda *_: result
        if type(result) is tuple:
            makers = [*map(self._maker, result)]
            return lambda *given: tuple([make(*given) for make in makers])
        if not isinstance(result, Handle):
            self.is_repeatable = False
        elif (given := self._position(result)) is not None:
            return lambda _, subjects: presented(subjects[given])
        elif result._part is None and result._buffer not in self._buffers():
            self.is_repeatable &= result._buffer.is_pending or bool(self.actions)
            self._subjects.append(result._buffer)
            return functools.partial(_new_array, len(self._subjects) - 1)
        elif result._recipe and (at := self._position(result._recipe[1])) is not None:
            own = result._buffer.leaf and shadow_of_leaf(result._buffer.leaf, 0)
            form = result._view, result._recipe[0], result._part, result._is_frozen
            return _view_maker(at, own, *form)
        self.is_repeatable = False
        return lambda *_: None

    def _position(self, handle: Handle) -> int | None:
        is_own = handle._part is None and handle._buffer.array is not None
        array = handle._buffer.array if is_own else handle
        found = (at for at, given in enumerate(self._subjects) if given is handle or given is array)
        return next(found, None)


def _expect(items: bytes, data: list[Any], *_: object) -> list[Any]:
    if data[0].tobytes() != items:
        raise Unexpected
    return data


def _new_array(at: int, trace: Trace, subjects: Subjects) -> Any:
    return presented(trace.stand_in(trace, subjects[at]))


def _view_maker(
    at: int, own: Node | None, view: View | None, make: Maker, part: str | None, is_frozen: bool
) -> Result:
    """Of the subject at this position. `own` is the leaf of its buffer, if it needs a new one."""

    def result(trace: Trace, subjects: Subjects) -> Any:
        parent = subjects[at]
        if type(parent) is trace.stand_in:
            handle = trace.stand_in(trace, parent._buffer, view, part)
            derive(handle, parent, make)
        else:
            handle = trace.stand_in(trace, trace.buffer_of(parent, own), view, part)
            handle._array = trace.view(make, parent)
        handle._is_frozen = is_frozen
        return presented(handle)

    return result
