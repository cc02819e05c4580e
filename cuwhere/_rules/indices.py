"""Functions that find indices. They run at once, but by our kernels, and store no mask."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .._adapters.operations import defers, route_of, writes_nothing
from .._graph.expression import Expression
from .._trace.buffers import shape_of
from .._trace.settle import settle
from .._trace.state import ARRAY_WORK, PASS_NS, Trace
from .calls import Function
from .gather import Declined, array_of, gather


def by_kernels(function: Function, trace: Trace, *arrays: object) -> Any:
    """`function`, or else its route, takes expressions."""
    cause = function.__name__
    if trace.observer:
        trace.observer.needs_values(cause)
    if not all([shape_of(array_of(array), cause) for array in arrays]):
        raise Declined("")
    settle(trace, cause, needed=gather(trace, arrays))
    nodes = gather(trace, arrays)
    operands = [node.data if node.rule is None else Expression(node) for node in nodes]
    result = (route_of(function) or function)(*operands)
    if result is NotImplemented:
        raise Declined("its arrays have different shapes")
    if trace.observer:
        trace.observer.extracted(cause)
    trace.work += ARRAY_WORK
    trace.arrays_made += 1
    trace.saved -= PASS_NS
    return result


for _function in (np.nonzero, np.flatnonzero, np.argwhere, np.extract):
    defers(_function, written=writes_nothing)(functools.partial(by_kernels, _function))
defers(np.ndarray.nonzero, written=writes_nothing)(functools.partial(by_kernels, np.nonzero))
