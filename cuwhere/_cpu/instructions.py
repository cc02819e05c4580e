"""What the driver runs over each run of items.

A register holds the address of a run. Each operand has one, and each other value borrows a buffer
of scratch from its first use to its last.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .loops import Loop
from .records import CALL, CODES, SKIP_IF_NONE


class Value(NamedTuple):
    name: Hashable  # an operand's, or anything else for a buffer
    dtype: np.dtype
    uniform: bool  # one item stands for all
    among: Value | None = None  # the positions of its items, if it holds only some of the run's

    @property
    def stride(self) -> int:
        return 0 if self.uniform else self.dtype.itemsize


class Instruction(NamedTuple):
    code: int
    values: tuple[Value, ...]  # the results last
    loop: Loop = Loop("", 0)
    length: int = 0  # if not that of the run,
    among: Value | None = None  # nor the count of these positions
    target: int = 0

    @property
    def uses(self) -> tuple[Value, ...]:
        return (*self.values, self.among) if self.among else self.values


def allocate(
    code: Sequence[Instruction], operands: Container[Hashable]
) -> tuple[dict[Hashable, int], list[Value]]:
    """A buffer for each value that is no operand, and a value of each buffer's size.

    No result shares its buffer with an argument: NumPy leaves its vector loops if they meet.
    """
    last_use = {value.name: at for at, i in enumerate(code) for value in i.uses}
    numbers: dict[Hashable, int] = {}
    buffers: list[Value] = []
    free: dict[tuple[int, bool], list[int]] = defaultdict(list)
    for at, instruction in enumerate(code):
        values = {v.name: v for v in instruction.uses if v.name not in operands}.values()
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


def listing(code: Sequence[Instruction], buffers: Mapping[Hashable, int]) -> list[str]:
    def name(value: Value) -> str:
        return f"r{buffers[value.name]}" if value.name in buffers else str(value.name)

    lines = []
    for at, (kind, values, loop, length, among, target) in enumerate(code):
        line = (
            f"{at:3}  {loop.name if kind == CALL else CODES[kind]} {', '.join(map(name, values))}"
        )
        if kind >= SKIP_IF_NONE:
            line += f" to {target}"
        if length or among:
            line += f"  [at {name(among)}]" if among else f"  [{length:d} long]"
        lines.append(line)
    return lines
