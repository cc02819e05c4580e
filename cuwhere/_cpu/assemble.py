"""Turns a tape into instructions: a call of NumPy's loop, or of a kernel, for each step.

A branch's instructions are jumped over when the mask selects nothing from it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from .._plan.dtypes import BOOL, is_number, name_of
from .._plan.outputs import COUNT, EXTRACT, STORE, Output, roots_of, with_roots
from .._plan.tape import CAST, CHOOSE, LOOK_UP, Branch, Op, Step, Tape, Ufunc, branches, with_leaves
from . import records
from .cache import has_feature, kernel, register_bytes
from .instructions import Instruction, Value
from .loops import Loop, loop
from .narrow import GATHER, POSITIONS, SCATTER, narrowed

TABLE = 256  # entries, one for each value of a byte
FOUND = [Value(name, np.dtype("i8"), True) for name in ("marks", "ranks", "items")]  # to extract


def out_name(at: int) -> str:
    return f"out{at}"


def is_one_loop(steps: Sequence[Step], values: Sequence[Value]) -> bool:
    """Return whether these are at most a copy or a select by bytes, which compiling cannot beat."""
    if len(steps) != 1:
        return not steps
    op, (first, *_), dtype = steps[0]
    source = values[first].dtype
    return source.itemsize == 1 if op is CHOOSE else op is CAST and source == dtype


class Assembler:
    compiles = False

    def __init__(self, tape: Tape, outputs: Sequence[Output], leaves: Sequence[Value]) -> None:
        self.leaves, self.outputs = leaves, outputs
        self.moving = [leaf for leaf in leaves if not leaf.uniform]
        self.tape, self.roots = tape, roots_of(outputs)
        if len(outputs) > 1 and any(output.target is not None for output in outputs):
            self._copy_leaves_first()
        self.values = self._described()
        self.is_table = self.fits_a_table()
        if not self.is_table:
            _, dtypes, lone, _ = zip(*self.values)
            self.tape, self.roots = narrowed(self.tape, self.roots, dtypes, lone)
            self.values = self._described()
        self.code: list[Instruction] = []

    def _copy_leaves_first(self) -> None:
        """A leaf that is an output's value may be another output's target."""
        copied = sorted({root for root in self.roots if root < 0})
        number = {leaf: len(self.tape) + at for at, leaf in enumerate(copied)}
        self.tape += tuple(Step(CAST, (leaf,), self.leaves[~leaf].dtype) for leaf in copied)
        self.roots = tuple(number.get(root, root) for root in self.roots)

    def _described(self) -> list[Value]:
        values = with_leaves([self.leaves[0]] * len(self.tape), self.leaves)
        for at, (op, arguments, dtype) in enumerate(self.tape):
            moving = [values[value] for value in arguments if not values[value].uniform]
            among = moving[-1] if op is GATHER else moving[-1].among if moving else None
            values[at] = Value(at, dtype, not moving, among)
        return values

    def fits_a_table(self) -> bool:
        """Whether this is a long formula from one byte to another."""
        ends = [*self.moving, *(self.values[root] for root in self.roots)]
        long = len(self.tape) >= (8 if has_feature("avx2") else 12)
        return long and len(self.moving) == len(self.roots) == 1 and {v.stride for v in ends} == {1}

    def assemble(self) -> list[Instruction]:
        outs = [Value(out_name(at), o.dtype, False) for at, o in enumerate(self.outputs)]
        if self.outputs[0].kind is EXTRACT:
            self._extract(outs[0])
            return self.code
        outputs = with_roots(self.outputs, self.roots)
        for output, out in reversed([*zip(outputs, outs)]):
            root, is_whole = output.value, output.kind is STORE and output.mask is None
            computed = is_whole and root >= 0 and not self.values[root].uniform
            if computed and (output.target is None or self.writes_last(root)):
                self.values[root] = out
        self._compute()
        for output, out in zip(outputs, outs):
            if self.values[output.value] is not out and not output.kind.fold:
                self._deliver(output, self.values[output.value], out)
        return self.code

    def writes_last(self, root: int) -> bool:
        """Whether this step can write to a target, which may be an input: nothing is read after
        it, and it leaves alone a run that the choices do not change."""
        op, arguments, _ = self.tape[root]
        nested = op is CHOOSE and any(v >= 0 and self.tape[v].op is CHOOSE for v in arguments[1:])
        return len(self.roots) == 1 and not nested

    def _deliver(self, output: Output, value: Value, out: Value) -> None:
        if output.kind is not STORE:
            name = "marks.count" if output.kind is COUNT else "marks.deposit"
            self.call(kernel_loop(name), self._run_of_flags(value), out)
        elif output.mask is not None:
            self.call(_put(out.dtype), self._run_of_flags(self.values[output.mask]), value, out)
        elif output.target is None or value.uniform or value in self.leaves:
            self._copy(value, out)
        else:
            self.call(kernel_loop("select.commit"), value, out)

    def _extract(self, marked: Value) -> None:
        state = _buffer(BOOL, True)
        self.code.append(Instruction(records.CALL, (marked, state), kernel_loop("marks.survey")))
        jump = self._jump(records.SKIP_IF_NONE, state)
        self._compute()
        items = self.values[self.roots[0]]
        self.call(_mover("marks.gather", items.dtype), items, *FOUND, marked)
        self._land(jump)

    def _compute(self) -> None:
        if self.is_table:
            self._look_up()
        else:
            self.evaluate()

    def _look_up(self) -> None:
        """Work the formula out for each of the 256 values, once on each thread."""
        (source,), (root,) = self.moving, self.roots
        to = self.values[root]
        every, table = _buffer(source.dtype, False), _buffer(to.dtype, False)
        self.values[self.values.index(source)], self.values[root] = every, table
        jump = self._jump(records.ONCE, table)
        self.call(kernel_loop("table.every_byte"), every)
        self.evaluate()
        self.code[jump:] = [i._replace(length=i.length or TABLE) for i in self.code[jump:]]
        self._land(jump)
        self.read(source)
        self.call(_look_up_bytes(), source, table, to)
        self.values[root] = to

    def evaluate(self) -> None:
        """Leave each root in its value."""
        self._members: dict[Branch, list[int]] = defaultdict(list)
        for value, branch in sorted(branches(self.tape, self.roots).items()):
            self._members[branch].append(value)
        self._branch(())

    def _branch(self, branch: Branch) -> None:
        for value in self._members[branch]:
            if value >= 0:
                self.step(value, branch)
            elif self.values[value] in self.moving:
                self.read(self.values[value])

    def read(self, leaf: Value) -> None:
        self.code.append(Instruction(records.READ, (leaf,)))

    def step(self, at: int, branch: Branch | None = None) -> None:
        """Without a `branch`, its arguments have all been computed."""
        op, arguments, dtype = self.tape[at]
        inputs, to = [self.values[value] for value in arguments], self.values[at]
        if isinstance(op, Ufunc):
            ufunc = loop(op.function, tuple(value.dtype for value in inputs))
            assert ufunc
            self.call(ufunc, *inputs, to)
        elif op is CHOOSE:
            self._choose(at, branch, inputs, to)
        elif op is CAST:
            self._cast(inputs[0], to)
        elif op is LOOK_UP:
            self.call(_take(dtype.itemsize, inputs[-1].dtype.str[1:]), *inputs, to)
        elif op is POSITIONS:
            self.call(kernel_loop("narrow.positions"), *inputs, to)
        elif op in (GATHER, SCATTER):
            move = _mover("narrow.move", dtype, op is SCATTER, register_bytes())
            self.call(move._replace(name=op), *inputs, to)
        else:
            self._part(inputs[0], op is Op.IMAG, to)

    def _choose(self, at: int, branch: Branch | None, inputs: Sequence[Value], to: Value) -> None:
        test, x, y = inputs
        mask, state = self._mask(test), _buffer(BOOL, True)
        self.code.append(
            Instruction(records.SURVEY, (mask, state), length=mask.uniform, among=mask.among)
        )
        # The second branch first: in a chain of choices, only masks then wait in scratch.
        for code, side in ((records.SKIP_IF_ALL, 2), (records.SKIP_IF_NONE, 1)):
            if branch is not None and self._members[(*branch, (at, side))]:
                jump = self._jump(code, state)
                self._branch((*branch, (at, side)))
                self._land(jump)
        self.call(_select(to.dtype), mask, x, y, state, to)

    def _jump(self, code: int, state: Value) -> int:
        """Add a jump, for `_land` to finish."""
        self.code.append(Instruction(code, (state,)))
        return len(self.code) - 1

    def _land(self, jump: int) -> None:
        self.code[jump] = self.code[jump]._replace(target=len(self.code))

    def _mask(self, value: Value) -> Value:
        """A byte for each item, zero where the item is."""
        return value if value.dtype.itemsize == 1 else self._cast(value, _like(value, BOOL))

    def _run_of_flags(self, value: Value) -> Value:
        mask = self._mask(value)
        return self._copy(mask, _buffer(BOOL, False)) if mask.uniform else mask

    def _cast(self, value: Value, to: Value) -> Value:
        source = value.dtype
        if source == to.dtype or not is_number(source):
            return self._copy(value, to)
        if not source.isnative:
            native = source.newbyteorder("=")
            value = self._swap(value, to if native == to.dtype else _like(value, native))
        if value is not to:
            self.call(kernel_loop("convert.cast", name_of(source), name_of(to.dtype)), value, to)
        return to

    def _swap(self, value: Value, to: Value) -> Value:
        parts = 2 if value.dtype.kind == "c" else 1
        self.call(kernel_loop("convert.swap", value.dtype.itemsize // parts, parts), value, to)
        return to

    def _part(self, value: Value, imaginary: bool, to: Value) -> None:
        if value.dtype.isnative != to.dtype.isnative:
            value = self._swap(value, _like(value, value.dtype.newbyteorder()))
        self.call(kernel_loop("convert.part", to.dtype.itemsize, imaginary), value, to)

    def _copy(self, value: Value, to: Value) -> Value:
        self.call(_select(to.dtype)._replace(name="copy", auxdata=1), *[value] * 4, to)
        return to

    def call(self, function: Loop, *values: Value) -> None:
        to = values[-1]
        self.code.append(Instruction(records.CALL, values, function, to.uniform, to.among))


def _buffer(dtype: np.dtype, uniform: bool) -> Value:
    return Value(object(), dtype, uniform)


def _like(value: Value, dtype: np.dtype) -> Value:
    return value._replace(name=object(), dtype=dtype)


def kernel_loop(name: str, *variant: Hashable) -> Loop:
    return Loop(name.partition(".")[2], kernel(name, *variant))


def piece_of(dtype: np.dtype) -> int:
    """The bytes that an item is moved by; negative if it takes several such moves."""
    width = dtype.itemsize
    return width if width in (1, 2, 4, 8, 16) else -min(1 << width.bit_length() - 1, 32)


def _mover(name: str, dtype: np.dtype, *variant: Hashable) -> Loop:
    """A kernel that moves items by their width."""
    return kernel_loop(name, piece_of(dtype), *variant)._replace(context=dtype.itemsize)


def _look_up_bytes() -> Loop:
    return kernel_loop("table.look_up", has_feature("avx2"), has_feature("avx512vbmi"))


def _take(width: int, index: str) -> Loop:
    for_bytes = _look_up_bytes().function if (width, index) == (1, "u1") else 0
    return kernel_loop("table.take", width, index)._replace(context=for_bytes)


def _put(dtype: np.dtype) -> Loop:
    widths = (1, 2, 4, 8) if has_feature("avx512bw") else (4, 8) if has_feature("avx2") else ()
    return _mover("masked.put", dtype, dtype.itemsize in widths)


def _select(dtype: np.dtype) -> Loop:
    if piece_of(dtype) < 0:
        return _mover("select.select_wide", dtype)
    return _mover("select.select", dtype)._replace(can_bypass=True)
