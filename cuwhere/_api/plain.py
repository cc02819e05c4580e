"""`where` of plain arrays and numbers. It is the commonest call, so it builds no nodes."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence

import numpy as np

from .._plan.access import CONSTANT, CUDA, SCALARS, Access, Array, Home
from .._plan.choice import Choice, operand_names
from .._plan.dtypes import spelling
from .._plan.outputs import STORE, Output
from .._plan.placement import meeting_place, place_of_out
from .._plan.shapes import broadcast_shape, check_out_shape
from .._plan.structure import Request
from .._plan.tape import CAST, CHOOSE, Statement, Step
from .._run import Call, run
from .._run.call import call_caches

NAMES = operand_names(3, False)
Outline = tuple[Home, np.dtype, Hashable, int]  # a signature's home, dtype, spelling and device


class PlainWhere:
    """For operands of exactly these signatures: the condition, x, y, and `out` if there is one."""

    def __init__(
        self, order: str, dtype: np.dtype | None, _spelling: Hashable, *signatures: Access
    ) -> None:
        outlines = [(*access[:3], access.device) for access in signatures]
        statement, self._choice, items, device = _typed(order, dtype, _spelling, *outlines)
        condition, x, y, *out = signatures
        shape = broadcast_shape((condition.shape, x.shape, y.shape), NAMES)
        if out:
            check_out_shape(shape, out[0].shape)
            shape = out[0].shape
        if items:
            signatures = tuple([items.get(at, access) for at, access in enumerate(signatures)])
        self.call = Call(statement, signatures, Request(shape, device))

    def run(self, data: list[Array], min_size: int | None = None) -> Array:
        call, choice = self.call, self._choice
        if scalars := choice.scalars:
            for at, item in zip(scalars, choice.items([data[at] for at in scalars])):
                data[at] = item
        return (call.shortcut(data, None) if call.shortcut else run(call, data, min_size))[0]


plain_where = functools.lru_cache(maxsize=512)(PlainWhere)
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
