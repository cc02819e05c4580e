"""The compiled tier's instructions: exact steps are joined into stretches, each one call.

A step that cannot be compiled ends the stretches before it. Every step comes as late as it can,
so that few values wait in scratch, and the last stretch writes the outputs.
"""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Sequence

from .._plan.outputs import Output
from .._plan.tape import Tape, cone
from .assemble import Assembler, is_one_loop, kernel_loop, out_name
from .compiler import compiled
from .exact import rule_for
from .instructions import Value
from .stretch import Input, Result, Stretch

LOOK_UP = 40  # takes as long as this many compiled steps on bytes


class Joiner(Assembler):
    compiles = True

    def __init__(self, tape: Tape, outputs: Sequence[Output], leaves: Sequence[Value]) -> None:
        super().__init__(tape, outputs, leaves)
        self.exact = set(filter(self._is_exact, range(len(self.tape))))
        self._users: dict[int, list[int]] = defaultdict(list)
        # The most steps that are not exact on any way from each value to an output.
        self._depths: dict[int, int] = defaultdict(int)
        for at, step in reversed([*enumerate(self.tape)]):
            for value in step.arguments:
                self._users[value].append(at)
                depth = self._depths[at] + (at not in self.exact)
                self._depths[value] = max(self._depths[value], depth)
        self._targets = {out_name(at) for at, o in enumerate(outputs) if o.target is not None}
        # Loaded now, so that a formula that turns hot never waits for Numba.
        self._runner = kernel_loop("stretch.stretch") if self.gains() else None

    def _is_exact(self, at: int) -> bool:
        _, reads, lone, _ = zip(*(self.values[value] for value in self.tape[at].arguments))
        return not all(lone) and rule_for(self.tape[at], reads, lone) is not None

    def fits_a_table(self) -> bool:
        if not super().fits_a_table():
            return False
        steps = [at for at in range(len(self.tape)) if self.values[at].stride]
        on_bytes = all(self._is_exact(at) and self.values[at].stride == 1 for at in steps)
        return not on_bytes or len(steps) > LOOK_UP

    def gains(self) -> bool:
        steps = [self.tape[at] for at in self.exact]
        return not (self.is_table or is_one_loop(steps, self.values))

    def writes_last(self, root: int) -> bool:
        return (root in self.exact and not self._depths[root]) or super().writes_last(root)

    def evaluate(self) -> None:
        for leaf in self.moving:
            self.read(leaf)
        levels: dict[int, list[int]] = defaultdict(list)
        for at in range(len(self.tape)):
            levels[self._depths[at]].append(at)
        for depth in sorted(levels, reverse=True):
            stretches: dict[Value | None, list[int]] = defaultdict(list)  # by their items
            for at in levels[depth]:
                if at in self.exact:
                    stretches[self.values[at].among].append(at)
                else:
                    self.step(at)
            for steps in stretches.values():
                self._join(steps)

    def _join(self, steps: Sequence[int]) -> None:
        inside = set(steps)
        kept = [at for at in steps if at in self.roots or not inside.issuperset(self._users[at])]
        outputs = [at for at in kept if self.values[at].name != at]
        kept.sort(key=outputs.__contains__)
        tape, roots, given = cone(self.tape, kept, inside)
        inputs, results = ([self.values[at] for at in values] for values in (given, kept))
        stretch = Stretch(
            tape,
            tuple(Input(value.dtype, value.uniform, value in self.moving) for value in inputs),
            tuple(
                Result(root, at in outputs, value.name in self._targets)
                for root, at, value in zip(roots, kept, results)
            ),
        )
        code = compiled(stretch)
        counts = len(inputs), len(outputs), len(inputs) + len(results)
        record = array("q", [code.address, stretch.lanes, *counts])
        name = f"compiled({' '.join(str(step.op) for step in tape)})"
        assert self._runner
        runner = self._runner._replace(name=name, auxdata=record.buffer_info()[0])
        self.call(runner._replace(owner=(code, record), can_bypass=True), *inputs, *results)
