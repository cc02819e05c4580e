"""The commonest operation, inlined: a ufunc that has been met before, of stand-ins and numbers.

Below a million items, Python's time decides a call, and this takes a third of the general rule's.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._graph.node import Node
from .._graph.ufuncs import ufunc_rule
from .._plan.access import Array
from .state import BUDGET, Handle, Trace


def quick_ufunc(trace: Trace, function: np.ufunc, values: Sequence[Array]) -> Handle | None:
    """None leaves it to the general rule."""
    operands, kinds, first = [], [], None
    with trace.lock:
        for value in values:
            kind: Array = type(value)
            if kind is trace.stand_in:
                buffer, view = value._buffer, value._view
                if value._part:
                    return None
                first = first or buffer
                value = buffer.node if view is None else trace.views.get((buffer.node, view))
                is_ready = buffer.simple and buffer.trace is trace and buffer.mask is first.mask
                if not (is_ready and value):
                    return None
                kind = value.type
            elif kind is not float and kind is not int:
                return None
            operands.append(value)
            kinds.append(kind)
        if first is None or trace.work > BUDGET or not trace.defers():
            return None
        try:
            rule = ufunc_rule(function, 0, None, False, *kinds)
            for at in rule.weak:
                operands[at] = rule.constants[at, id(operands[at])]
        except (KeyError, TypeError, ValueError):
            return None
        if rule.op.opaque or not rule.type.shape:  # type: ignore[union-attr]
            return None
        return trace.pend(Node(rule.type, rule, operands), first.mask)
