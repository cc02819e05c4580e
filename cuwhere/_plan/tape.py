"""A formula as a hashable tape of typed steps, with no shapes and no values.

A step names its arguments by number: `n` is step n, and `~n` is leaf n. So a list of the steps'
values, followed by the leaves' in reverse, is indexed by those numbers. `where(x > 0, x / 2, 0)`:

    leaves   ~0: 0.0   ~1: x   ~2: 0.0   ~3: 2.0
    steps    0: greater(~1, ~2)   1: divide(~1, ~3)   2: choose(0, 1, ~0)
    outputs  store 2
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from enum import StrEnum
from typing import NamedTuple, TypeVar

import numpy as np

from .access import Ints
from .dtypes import name_of
from .outputs import Output, roots_of

T = TypeVar("T")


class Op(StrEnum):
    CHOOSE = "choose"  # the second argument where the first is not zero, else the third
    CAST = "cast"
    REAL = "real"  # of a complex value
    IMAG = "imag"
    LOOK_UP = "look_up"  # an item of a table, from that table, its length, its stride and an index
    # Only of a node: its operand as a table. On a tape that is a leaf of no axes, and an address.
    TABLE = "table"
    # Only of a pending write: its mask, and the array's new value. On a tape those are an output.
    MASKED = "masked"


CHOOSE, CAST, LOOK_UP, TABLE, MASKED = Op.CHOOSE, Op.CAST, Op.LOOK_UP, Op.TABLE, Op.MASKED


class Ufunc(NamedTuple):
    function: np.ufunc
    result: int = 0  # which of its results
    opaque: bool = False  # only the array library's own call will do, so no pass holds it
    dtype: np.dtype | None = None  # the keyword of that call

    def __str__(self) -> str:
        return self.function.__name__ + f"[{self.result}]" * (self.function.nout > 1)


class Step(NamedTuple):
    op: Op | Ufunc
    arguments: Ints
    dtype: np.dtype

    def __str__(self) -> str:
        return f"{self.op}({', '.join(map(value_name, self.arguments))}) -> {self.dtype}"


Tape = tuple[Step, ...]


class Statement(NamedTuple):
    """Its data are its leaves, and then the targets of its outputs."""

    tape: Tape
    outputs: tuple[Output, ...]

    @property
    def roots(self) -> Ints:
        return roots_of(self.outputs)

    def __str__(self) -> str:
        lines = [f"{at}: {step}" for at, step in enumerate(self.tape)]
        for output in self.outputs:
            place = "" if output.target is None else f" in operand {output.target}"
            place += "" if output.mask is None else f" where {value_name(output.mask)}"
            lines.append(f"{output.kind.name} {value_name(output.value)}{place}")
        return "\n".join(lines)


def value_name(value: int) -> str:
    return str(value) if value >= 0 else f"~{~value}"


def with_leaves(steps: Sequence[T], leaves: Sequence[T]) -> list[T]:
    """One entry for each value, indexed by its number."""
    return [*steps, *reversed(leaves)]


def cone(tape: Tape, roots: Sequence[int], within: Container[int]) -> tuple[Tape, Ints, Ints]:
    """What the roots need of the steps `within`, as a tape of its own. Other values are leaves.

    Returns that tape, its roots, and the value that each of its leaves stands for.
    """
    inner, outer, pending = set[int](), set[int](), [*roots]
    while pending:
        value = pending.pop()
        if value not in within:
            outer.add(value)
        elif value not in inner:
            inner.add(value)
            pending += tape[value].arguments
    kept, leaves = sorted(inner), tuple(sorted(outer, reverse=True))
    number = {value: ~at for at, value in enumerate(leaves)}
    number |= {value: at for at, value in enumerate(kept)}
    steps = (tape[value] for value in kept)
    part = tuple(Step(op, tuple(map(number.__getitem__, args)), dtype) for op, args, dtype in steps)
    return part, tuple(number[root] for root in roots), leaves


Branch = tuple[tuple[int, int], ...]  # the CHOOSE steps that it lies under, and on which side
DEEPEST_BRANCH = 64  # since the back ends recurse into each


def branches(tape: Tape, roots: Ints) -> dict[int, Branch]:
    """For each value, the innermost branch that holds all its uses. If no item selects that
    branch, the value need not be computed."""
    owner: dict[int, Branch] = dict.fromkeys(roots, ())
    for at in reversed(range(len(tape))):
        for side, value in enumerate(tape[at].arguments):
            opens = side and tape[at].op is CHOOSE and len(owner[at]) < DEEPEST_BRANCH
            use = (*owner[at], (at, side)) if opens else owner[at]
            other = owner.get(value, use)
            while use != other[: len(use)]:
                use = use[:-1]
            owner[value] = use
    return owner


def in_float32(
    tape: Tape, roots: Ints, leaves: Sequence[np.dtype], widens: Callable[[np.ufunc, str], bool]
) -> tuple[Tape, Ints]:
    """Restate these ufuncs of 16-bit floats as NumPy computes them: widened, then rounded."""
    single, steps, number = np.dtype("f4"), dict[Step, int](), list[int]()
    dtypes = with_leaves([step.dtype for step in tape], leaves)

    def add(op: Op | Ufunc, arguments: Sequence[int], dtype: np.dtype) -> int:
        return steps.setdefault(Step(op, tuple(arguments), dtype), len(steps))

    for op, old, dtype in tape:
        arguments, short = [a if a < 0 else number[a] for a in old], dtypes[old[0]]
        if isinstance(op, Op) or not widens(op.function, name_of(short)):
            number.append(add(op, arguments, dtype))
            continue
        wide = [add(CAST, [a], single) if dtypes[o] == short else a for a, o in zip(arguments, old)]
        value = add(op, wide, single if dtype == short else dtype)
        number.append(add(CAST, [value], short) if dtype == short else value)
    return tuple(steps), tuple(root if root < 0 else number[root] for root in roots)
