"""`where` of plain arrays and numbers. It is the commonest call, so it builds no nodes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .._plan.access import CONSTANT, CUDA, SCALARS, Access, Array, Home
from .._plan.choice import Choice, operand_names
from .._plan.dtypes import spelling
from .._plan.outputs import STORE, Output
from .._plan.placement import meeting_place, place_of_out
from .._plan.shapes import broadcast_shape, check_out_shape
from .._plan.signature import Fields, named
from .._plan.structure import Request
from .._plan.tape import CAST, CHOOSE, Statement, Step
from .._run import Call, Launch, run
from .._run.call import call_caches

CACHED = 512
NAMES = operand_names(3, False)
Outline = tuple[Home, np.dtype, Hashable, int]
_outline = operator.attrgetter("home", "dtype", "spelling", "device")


class PlainWhere:
    """For operands of exactly these signatures: the condition, x, y, and `out` if there is one."""

    shortcut: Launch | None = None  # of its call, once that has run

    def __init__(
        self, order: str, dtype: np.dtype | None, _spelling: Hashable, *operands: Fields
    ) -> None:
        signatures = [*map(named, operands)]
        statement, self._choice, items, device = _typed(
            order, dtype, _spelling, *map(_outline, signatures)
        )
        self._scalars = self._choice.scalars
        shape = signatures[0].shape
        if not shape == signatures[1].shape == signatures[2].shape:
            shape = broadcast_shape([access.shape for access in signatures[:3]], NAMES)
        for out in signatures[3:]:
            check_out_shape(shape, out.shape)
            shape = out.shape
        for at in self._scalars:
            signatures[at] = items[at]
        self.call = Call(statement, tuple(signatures), Request(shape, device))

    def run(self, data: list[Any], min_size: int | None = None) -> Array:
        if scalars := self._scalars:
            for at, item in zip(scalars, self._choice.items([data[at] for at in scalars])):
                data[at] = item
        if shortcut := self.shortcut:
            return shortcut(data, None)[0]
        made = run(self.call, data, min_size)
        self.shortcut = self.call.shortcut
        return made[0]


plain_where = functools.lru_cache(maxsize=CACHED)(PlainWhere)
call_caches.append(plain_where.cache_clear)


@functools.lru_cache(maxsize=256)
def _typed(
    order: str, dtype: np.dtype | None, _spelling: Hashable, *outlines: Outline
) -> tuple[Statement, Choice, dict[int, Access], int | None]:
    """What shapes have no say in. The dict has the signatures of the scalars, once converted."""
    accesses = [Access(*outline[:3], device=outline[3]) for outline in outlines]
    operands, out = accesses[:3], accesses[3:]
    home, device = meeting_place(operands, NAMES)
    if out:
        home, device = place_of_out(home, device, out[0])
    scalars = [at for at, operand in enumerate(operands) if operand.home in SCALARS]
    choice = Choice(operands, scalars, dtype, False, home is CUDA)
    dtype = choice.dtype
    items = {at: Access(CONSTANT, d := choice.dtype_at(at), spelling(d)) for at in scalars}
    tape = _tape([items.get(at, operand) for at, operand in enumerate(operands)], dtype)
    output = Output(len(tape) - 1, STORE, dtype, spelling(dtype), order, 3 if out else None)
    return Statement(tape, (output,)), choice, items, device if home is CUDA else None


def _tape(operands: Sequence[Access], dtype: np.dtype) -> tuple[Step, ...]:
    steps, arguments = list[Step](), [~0, ~1, ~2]
    for at in (1, 2):
        if operands[at].dtype != dtype:
            arguments[at] = len(steps)
            steps.append(Step(CAST, (~at,), dtype))
    return *steps, Step(CHOOSE, tuple(arguments), dtype)
