"""A formula as a hashable tape of typed steps, with no shapes and no values.

A step names its arguments by number: `n` is step n, and `~n` is leaf n. So a list of the steps'
values, followed by the leaves' in reverse, is indexed by those numbers. `where(x > 0, x / 2, 0)`:

    leaves   ~0: x   ~1: 0.0   ~2: 2.0   ~3: 0
    steps    0: greater(~0, ~1)   1: divide(~0, ~2)
    sink     WHERE of (0, 1, ~3), which planning turns into a step 2: CHOOSE(0, 1, ~3)
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Sequence
from enum import StrEnum
from typing import NamedTuple, TypeVar

import numpy as np

from .access import Ints
from .dtypes import name_of

T = TypeVar("T")


class Op(StrEnum):
    CHOOSE = "choose"  # the second argument where the first is not zero, else the third
    PROMOTE = "promote"  # the cast that a ufunc makes of an argument
    ASTYPE_K = "K"  # the three orders of `astype`
    ASTYPE_C = "C"
    ASTYPE_F = "F"


CHOOSE, PROMOTE = Op.CHOOSE, Op.PROMOTE


class Ufunc(NamedTuple):
    function: np.ufunc
    result: int = 0  # which of its results
    opaque: bool = False  # another library's, or one that can raise: never part of a pass


class Step(NamedTuple):
    op: Op | Ufunc
    arguments: Ints
    dtype: np.dtype


Tape = tuple[Step, ...]


class Sink(StrEnum):
    """What becomes of a statement's roots."""

    WHERE = "where"  # condition, x, y; stored
    SELECT = "select"  # n conditions, n choices, default; stored
    STORE = "store"  # one value
    PACK = "pack"  # its truth as bits, each row starting a byte
    MARK = "mark"  # the first root's truth as one run of bits, in C order
    EXTRACT = "extract"  # the last root's items, where such bits are set


class Statement(NamedTuple):
    tape: Tape
    sink: Sink
    roots: Ints
    spellings: tuple[Hashable, ...] = ()  # of the dtypes of the roots that are steps


def with_leaves(steps: Sequence[T], leaves: Sequence[T]) -> list[T]:
    """One entry for each value, indexed by its number."""
    return [*steps, *reversed(leaves)]


def cone(tape: Sequence[Step], root: int, stops: Container[int] = ()) -> tuple[Tape, int, Ints]:
    """What `root` needs, as a tape of its own. The steps in `stops` become leaves.

    Returns that tape, its root, and the value that each of its leaves stands for.
    """
    inner, outer, pending = set[int](), set[int](), [root]
    while pending:
        value = pending.pop()
        if value < 0 or (value in stops and value != root):
            outer.add(value)
        elif value not in inner:
            inner.add(value)
            pending += tape[value].arguments
    kept, leaves = sorted(inner), tuple(sorted(outer, reverse=True))
    number = {value: ~at for at, value in enumerate(leaves)}
    number |= {value: at for at, value in enumerate(kept)}
    steps = (tape[value] for value in kept)
    part = tuple(Step(op, tuple(map(number.__getitem__, args)), dtype) for op, args, dtype in steps)
    return part, number[root], leaves


Branch = tuple[tuple[int, int], ...]  # the CHOOSE steps that it lies under, and on which side


def branches(tape: Tape, root: int) -> dict[int, Branch]:
    """For each value, the innermost branch that holds all its uses. If no item selects that
    branch, the value need not be computed."""
    owner: dict[int, Branch] = {root: ()}
    for at in reversed(range(len(tape))):
        for side, value in enumerate(tape[at].arguments):
            use = (*owner[at], (at, side)) if side and tape[at].op is CHOOSE else owner[at]
            other = owner.get(value, use)
            while use != other[: len(use)]:
                use = use[:-1]
            owner[value] = use
    return owner


def in_float32(
    tape: Tape, root: int, leaves: Sequence[np.dtype], widens: Callable[[np.ufunc, str], bool]
) -> tuple[Tape, int]:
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
        wide = [
            add(PROMOTE, [a], single) if dtypes[o] == short else a for a, o in zip(arguments, old)
        ]
        value = add(op, wide, single if dtype == short else dtype)
        number.append(add(PROMOTE, [value], short) if dtype == short else value)
    return tuple(steps), root if root < 0 else number[root]
