"""Turns a tape into the instructions that the driver runs over each run of items.

A register holds the address of a run. Each operand has one, and each other value borrows a buffer
of scratch from its first use to its last. A branch's instructions are jumped over when the mask
selects nothing from it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._plan.dtypes import BOOL, is_number, name_of
from .._plan.outputs import EXTRACT, STORE, Kind
from .._plan.tape import CHOOSE, Branch, Tape, Ufunc, branches, with_leaves
from . import records
from .cache import has_feature, kernel
from .loops import Loop, loop

OUT = "out"
TABLE = 256  # entries, one for each value of a byte


class Value(NamedTuple):
    name: Hashable  # a leaf's number, OUT, or anything else for a buffer
    dtype: np.dtype
    uniform: bool  # one item stands for all

    @property
    def stride(self) -> int:
        return 0 if self.uniform else self.dtype.itemsize


class Instruction(NamedTuple):
    code: int
    values: tuple[Value, ...]  # the result last
    loop: Loop = Loop(0)
    length: int = 0  # if not that of the run
    target: int = 0


class Assembler:
    """`leaves` are named by their numbers on the tape."""

    def __init__(
        self, tape: Tape, root: int, kind: Kind, leaves: Sequence[Value], found: Sequence[Value]
    ) -> None:
        self.code: list[Instruction] = []
        self._tape, self._values = tape, with_leaves([leaves[0]] * len(tape), leaves)
        self._members: dict[Branch, list[int]] = defaultdict(list)
        for value, branch in sorted(branches(tape, (root,)).items()):
            self._members[branch].append(value)
        for at, step in enumerate(tape):
            uniform = all(self._values[value].uniform for value in step.arguments)
            self._values[at] = Value(at, step.dtype, uniform)

        self._root, self._moving = root, [leaf for leaf in leaves if not leaf.uniform]

        result = self._values[root]
        out = Value(OUT, result.dtype, False)
        if kind is STORE and root >= 0 and not result.uniform:
            self._compute(out)
        elif kind is STORE:
            self._copy(self._compute(result), out)
        elif kind is EXTRACT:
            state = self._buffer(BOOL, True)
            self.code.append(Instruction(records.CALL, (out, state), Loop(kernel("marks.survey"))))
            jump = self._jump(records.SKIP_IF_NONE, state)
            gather = Loop(kernel("marks.gather", piece_of(result.dtype)), result.dtype.itemsize)
            self._call(gather, self._compute(result), *found, out)
            self._land(jump)
        else:
            mask = self._mask(self._compute(result))
            if mask.uniform:
                mask = self._copy(mask, self._buffer(BOOL, False))
            self._call(Loop(kernel("marks.deposit")), mask, out)

    def _compute(self, to: Value) -> Value:
        """The root, into `to`. A long formula from one byte to another is worked out for each
        of the 256 values, and then looked up."""
        shuffles = has_feature("avx2")
        source, *others = self._moving or [to]
        widths = {source.dtype.itemsize, to.dtype.itemsize}
        if others or to.uniform or widths != {1} or len(self._tape) < (8 if shuffles else 12):
            self._values[self._root] = to
            self._branch(())
            return to
        every, table = self._buffer(source.dtype, False), self._buffer(to.dtype, False)
        self._values[self._values.index(source)], self._values[self._root] = every, table
        jump = self._jump(records.ONCE, table)
        self._call(Loop(kernel("table.every_byte")), every)
        self._branch(())
        self.code[jump:] = [i._replace(length=i.length or TABLE) for i in self.code[jump:]]
        self._land(jump)
        self.code.append(Instruction(records.READ, (source,)))
        look_up = kernel("table.look_up", shuffles, has_feature("avx512vbmi"))
        self._call(Loop(look_up), source, table, to)
        return to

    def _branch(self, branch: Branch) -> None:
        for value in self._members[branch]:
            if value < 0:
                if self._values[value] in self._moving:
                    self.code.append(Instruction(records.READ, (self._values[value],)))
                continue
            op, arguments, _ = self._tape[value]
            inputs, result = [self._values[a] for a in arguments], self._values[value]
            if isinstance(op, Ufunc):
                ufunc = loop(op.function, tuple(value.dtype for value in inputs))
                self._call(ufunc, *inputs, result)  # type: ignore[arg-type]
            elif op is CHOOSE:
                self._choose(value, branch, inputs, result)
            else:
                self._cast(inputs[0], result)

    def _choose(self, at: int, branch: Branch, inputs: Sequence[Value], to: Value) -> None:
        test, x, y = inputs
        mask, state = self._mask(test), self._buffer(BOOL, True)
        self.code.append(Instruction(records.SURVEY, (mask, state), length=mask.uniform))
        # The second branch first: in a chain of choices, only masks then wait in scratch.
        for code, side in ((records.SKIP_IF_ALL, 2), (records.SKIP_IF_NONE, 1)):
            if self._members[(*branch, (at, side))]:
                jump = self._jump(code, state)
                self._branch((*branch, (at, side)))
                self._land(jump)
        self._call(_select(to.dtype), mask, x, y, state, to)

    def _jump(self, code: int, state: Value) -> int:
        """Add a jump, for `_land` to finish."""
        self.code.append(Instruction(code, (state,)))
        return len(self.code) - 1

    def _land(self, jump: int) -> None:
        self.code[jump] = self.code[jump]._replace(target=len(self.code))

    def _mask(self, value: Value) -> Value:
        """A byte for each item, zero where the item is."""
        if value.dtype.itemsize == 1:
            return value
        return self._cast(value, self._buffer(BOOL, value.uniform))

    def _cast(self, value: Value, to: Value) -> Value:
        source = value.dtype
        if source == to.dtype or not is_number(source):
            return self._copy(value, to)
        if not source.isnative:
            native, parts = source.newbyteorder("="), 2 if source.kind == "c" else 1
            swapped = to if native == to.dtype else self._buffer(native, value.uniform)
            self._call(
                Loop(kernel("convert.swap", source.itemsize // parts, parts)), value, swapped
            )
            value = swapped
        if value is not to:
            self._call(Loop(kernel("convert.cast", name_of(source), name_of(to.dtype))), value, to)
        return to

    def _copy(self, value: Value, to: Value) -> Value:
        self._call(_select(to.dtype)._replace(auxdata=1), value, value, value, value, to)
        return to

    def _buffer(self, dtype: np.dtype, uniform: bool) -> Value:
        return Value(object(), dtype, uniform)

    def _call(self, function: Loop, *values: Value) -> None:
        self.code.append(Instruction(records.CALL, values, function, values[-1].uniform))


def piece_of(dtype: np.dtype) -> int:
    """The bytes that an item is moved by; negative if it takes several such moves."""
    width = dtype.itemsize
    return width if width in (1, 2, 4, 8, 16) else -min(1 << width.bit_length() - 1, 32)


def _select(dtype: np.dtype) -> Loop:
    piece = piece_of(dtype)
    name = "select.select" if piece > 0 else "select.select_wide"
    return Loop(kernel(name, piece), dtype.itemsize)


def allocate(code: Sequence[Instruction], operands: Any) -> tuple[dict[Hashable, int], list[Value]]:
    """A buffer for each value that is no operand, and a value of each buffer's size.

    No result shares its buffer with an argument: NumPy leaves its vector loops if they meet.
    """
    last_use = {value.name: at for at, i in enumerate(code) for value in i.values}
    numbers: dict[Hashable, int] = {}
    buffers: list[Value] = []
    free: dict[tuple[int, bool], list[int]] = defaultdict(list)
    for at, instruction in enumerate(code):
        values = {v.name: v for v in instruction.values if v.name not in operands}.values()
        for value in values:
            if value.name not in numbers:
                if spare := free[value.dtype.itemsize, value.uniform]:
                    numbers[value.name] = spare.pop()
                else:
                    numbers[value.name] = len(buffers)
                    buffers.append(value)
        for value in values:
            if last_use[value.name] == at:
                free[value.dtype.itemsize, value.uniform].append(numbers[value.name])
    return numbers, buffers
