"""Rent before buying: a pass is interpreted until that has cost as much as compiling it would.

So no script spends more than twice what it had to, and a first call compiles nothing.
"""

from __future__ import annotations

import contextlib
import functools
import math
from typing import TYPE_CHECKING, Literal

from .._plan.structure import Pass
from .assemble import Assembler, is_one_loop
from .loading import loading, progress
from .program import Program, formula

if TYPE_CHECKING:
    from .joining import Joiner

PRICE, PRICE_OF_A_STEP = 8e-3, 0.2e-3  # seconds

forced: Literal["interpreted", "compiled"] | None = None  # by tests


@functools.cache
def _joiner() -> type[Joiner]:
    with loading():
        from .joining import Joiner

    return Joiner


class Tiers:
    """The programs of one pass. Both give the same bytes."""

    def __init__(self, one_pass: Pass) -> None:
        self._pass, self._formula = one_pass, formula(one_pass)
        assembler = Assembler(*self._formula)
        is_plain = is_one_loop(assembler.tape, assembler.values)  # so the compiler is not imported
        self.interpreted = Program(one_pass, assembler)
        self._bought: Program | None = None
        self.spent = 0.0  # seconds, which whoever runs a program adds to
        self.price = math.inf
        if not is_plain and (joiner := _joiner()(*self._formula)).gains():
            self.price = PRICE + PRICE_OF_A_STEP * len(joiner.exact)

    def current(self) -> Program:
        is_due = forced == "compiled" if forced else self.spent >= self.price
        if not is_due or self.price == math.inf:
            progress.rented_runs += self.price < math.inf
            return self.interpreted
        return self._bought or self._buy()

    def _buy(self) -> Program:
        with loading():
            if self._bought is None:
                program = self.interpreted
                with contextlib.suppress(RuntimeError, OSError, MemoryError):  # LLVM's refusals
                    program = Program(self._pass, _joiner()(*self._formula))
                self._bought = program
            return self._bought
