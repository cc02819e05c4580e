"""Keeps masked results within the bound on memory.

A masked shell has its memory from the start. So it adds to whatever only its formula keeps alive,
and is there twice if a pass that is not its own stores its value.
"""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import numpy as np

from ..._adapters.operations import Args
from ..ir.log import BUDGET, SLACK
from ..replay import barrier
from ..replay.footprint import NOTED
from ..replay.trace import Trace
from .means import is_pending
from .shells import Pending, fill, pending_of

GROWTH = 1.4  # over the plain call's peak, which leaves some of the promised half for masks


class _Result(NamedTuple):
    array: weakref.ref[Any]
    memory: weakref.ref[np.ndarray]
    nbytes: int


class _Ledger:
    """The large results of one call, and the most bytes of them that it has held at once."""

    def __init__(self) -> None:
        self.results: list[_Result] = []
        self.peak = 0

    def would_exceed(self, may_store: bool) -> bool:
        """Return whether one more result is too much, or else a copy of each that is pending."""
        self.results = [result for result in self.results if result.memory() is not None]
        held = surplus = 0
        for result in self.results:
            if (array := result.array()) is None:
                surplus += result.nbytes
                continue
            held += result.nbytes
            if (pending := pending_of(array)) and (may_store or not is_pending(pending.data)):
                surplus += result.nbytes
        held += self.results[-1].nbytes if self.results and not may_store else 0
        self.peak = max(self.peak, held)
        return held + surplus > GROWTH * self.peak + SLACK

    def forget_the_dead(self) -> None:
        """Forget dead shells. With no formula left, only the function's views keep their memory."""
        self.results = [result for result in self.results if result.array() is not None]


def note(trace: Trace, array: Any, memory: np.ndarray) -> None:
    if memory.nbytes >= NOTED:
        ledger = trace.footprint.of_shells = trace.footprint.of_shells or _Ledger()
        ledger.results.append(_Result(weakref.ref(array), weakref.ref(memory), memory.nbytes))


def make_room(trace: Trace, operands: Args, may_store: bool) -> None:
    """Fill the shells before a rule, if need be. One that takes a pass `may_store` any of them."""
    ledger = trace.footprint.of_shells
    if _is_time_to_cut(trace, operands):
        fill(trace, "the length of the pending formulas", _shells(trace))
    elif ledger and trace.pending and ledger.would_exceed(may_store):
        fill(trace, "the memory that pending masked arrays take", _shells(trace))
        ledger.forget_the_dead()


def _is_time_to_cut(trace: Trace, operands: Args) -> bool:
    """Return whether to cut now, between two rounds, before the trace stores every live value."""
    if trace.work <= BUDGET // 2:
        return False
    return trace.work > BUDGET * 3 // 4 or {*map(id, _shells(trace))} <= {*map(id, operands)}


def _shells(trace: Trace) -> list[Any]:
    barrier.finalize(trace)
    found = [holder.shell() for holder in trace.holders.values() if isinstance(holder, Pending)]
    return [shell for shell in found if shell is not None]
