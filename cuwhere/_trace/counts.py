"""`any`, `all` and `count_nonzero`: a pass that counts, and builds no mask."""

from __future__ import annotations

import numpy as np

from .._graph.node import Node
from .._plan.access import CUDA, Array
from .functions import defers, shaped_type
from .gather import Declined, gather
from .settle import settle
from .state import Trace

IN_MEMORY = "its array is in memory already"  # so NumPy is as fast, and nothing is lost
_COUNT = type(np.count_nonzero(np.empty(0)))


def _count(trace: Trace, a: Array, cause: str, axis: None, out: None, keepdims: bool) -> Array:
    """How many items are not zero, in an array of no axes."""
    if axis is not None or out is not None or keepdims is not False:
        raise Declined("it has an axis, out or keepdims")
    if shaped_type(trace, a, cause).dtype.kind in "mM":
        raise Declined("it tests times")
    if trace.observer:
        trace.observer.needs_values(cause)
    (node,) = gather(trace, [a]).operands
    assert isinstance(node, Node)
    if node.rule is None and node.type.home is not CUDA:
        raise Declined(IN_MEMORY)
    # A buffer that has memory is being updated, and would else be computed again.
    return settle(trace, cause, [a._buffer] * (a._buffer.leaf is not None), counted=node)


@defers(np.count_nonzero)
def count_nonzero(trace: Trace, a: Array, axis: None = None, *, keepdims: bool = False) -> Array:
    total = _count(trace, a, "count_nonzero", axis, None, keepdims)
    return _COUNT(total) if isinstance(total, np.ndarray) else total


@defers(np.any)
def any_(
    trace: Trace, a: Array, axis: None = None, out: None = None, keepdims: bool = False
) -> Array:
    return _count(trace, a, "any", axis, out, keepdims) != 0


@defers(np.all)
def all_(
    trace: Trace, a: Array, axis: None = None, out: None = None, keepdims: bool = False
) -> Array:
    return _count(trace, a, "all", axis, out, keepdims) == a.size
