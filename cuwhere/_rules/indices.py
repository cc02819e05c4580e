"""Functions that find indices. They use our kernels, and store no mask."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .._adapters.operations import defers, route_of, writes_nothing
from .._graph.expression import Expression
from .._graph.operations import cast
from .._plan.dtypes import is_number
from .._trace.buffers import shape_of
from .._trace.passes import store_pieces
from .._trace.prices import INDEX_NS, PASS_NS
from .._trace.settle import settle
from .._trace.state import Handle, Trace
from .calls import Function
from .elementwise import truth
from .gather import Declined, array_of, gather, shaped_type


def by_kernels(function: Function, trace: Trace, *arrays: object) -> Any:
    """`function`, or else its route, takes expressions."""
    cause = function.__name__
    if trace.observer:
        trace.observer.needs_values(cause)
    if not all([shape_of(array_of(array), cause) for array in arrays]):
        raise Declined("")
    settle(trace, cause, needed=gather(trace, arrays))
    nodes = gather(trace, arrays)
    store_pieces(trace, cause, nodes)
    operands = [node.data if node.rule is None else Expression(node) for node in nodes]
    if trace.observer:
        trace.observer.launching()
    result = (route_of(function) or function)(*operands)
    if result is NotImplemented:
        raise Declined("its arrays have different shapes")
    if trace.observer:
        trace.observer.extracted(cause)
    trace.count_array()
    trace.saved -= PASS_NS
    return result


@defers(np.nonzero, np.ndarray.nonzero, written=writes_nothing)
def nonzero(trace: Trace, a: object) -> tuple[Handle, ...]:
    """The indices are found only if the function looks at them."""
    kind = shaped_type(a, "nonzero")
    if not (kind.shape and kind.size and is_number(kind.dtype)):
        raise Declined("")
    (mask,) = gather(trace, [truth(trace, array_of(a))])
    trace.saved += INDEX_NS * kind.size * (len(kind.shape) > 1)
    shared = cast(mask, np.dtype(np.intp))
    results = [trace.pend(shared, mask) for _ in kind.shape]
    for axis, result in enumerate(results):
        result._buffer.index_axis = axis
    return tuple(results)


for _function in (np.flatnonzero, np.argwhere):
    defers(_function, written=writes_nothing)(functools.partial(by_kernels, _function))
