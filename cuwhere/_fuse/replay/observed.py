"""A trace that tells an observer of each of its passes."""

from __future__ import annotations

from ..._plan.access import Array
from ..ir.program import Launch
from .actions import Action, Sight
from .observer import Cause, Done, Observer, Target
from .trace import Trace


class ObservedTrace(Trace):
    observer: Observer

    def perform(self, cause: Cause, action: Action, made: list[Array]) -> None:
        operation, slots = action.instruction[:2]
        data = action.data(self.registers)
        self.observer.launching()
        super().perform(cause, action, made)
        if type(operation) is Launch:
            outputs = operation.call.statement.outputs
            written = [None if o.target is None else slots[o.target] for o in outputs]
            targets = [s and Target(self.registers[s.register], bool(s.steps)) for s in written]
            self.observer.ran(Done(cause, operation.call, targets, data, made, operation.min_size))
        elif action.sight is Sight.COUNT:
            self.observer.extracted(cause)
