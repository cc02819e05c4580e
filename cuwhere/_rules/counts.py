"""`any`, `all` and `count_nonzero`: a pass that counts, and builds no mask."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._adapters.operations import defers, writes_nothing, writes_out
from .._plan.access import CUDA
from .._plan.dtypes import COUNT_TYPE
from .._trace.settle import settle
from .._trace.state import Trace, type_behind
from .gather import Declined, gather, shaped_type


def _count(trace: Trace, a: Any, cause: str, axis: object, out: object, keepdims: object) -> Any:
    """How many items are not zero, in an array of no axes."""
    if axis is not None or out is not None or keepdims is not False:
        raise Declined("it has an axis, out or keepdims")
    if shaped_type(a, cause).dtype.kind in "mM":
        raise Declined("it tests times")
    if trace.observer:
        trace.observer.needs_values(cause)
    (node,) = gather(trace, [a])
    if node.rule is None and node.type.home is not CUDA:
        raise Declined("")  # NumPy is as fast
    # A buffer that has memory is being updated, and would else be computed again.
    return settle(trace, cause, [a._buffer] * (a._buffer.leaf is not None), counted=node)


@defers(np.count_nonzero, written=writes_nothing)
def count_nonzero(trace: Trace, a: object, axis: object = None, *, keepdims: bool = False) -> Any:
    total = _count(trace, a, "count_nonzero", axis, None, keepdims)
    return COUNT_TYPE(total) if isinstance(total, np.ndarray) else total


@defers(np.any, np.ndarray.any, written=writes_out(2))
def any_(
    trace: Trace, a: object, axis: object = None, out: object = None, keepdims: bool = False
) -> Any:
    return _count(trace, a, "any", axis, out, keepdims) != 0


@defers(np.all, np.ndarray.all, written=writes_out(2))
def all_(
    trace: Trace, a: Any, axis: object = None, out: object = None, keepdims: bool = False
) -> Any:
    return _count(trace, a, "all", axis, out, keepdims) == type_behind(a).size
