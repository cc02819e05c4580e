"""A selection, `x[m]`, stays at full size until something needs just its items."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._adapters.operations import route_of
from .._graph.evaluate import extracted, gathered
from .._graph.expression import Expression, as_array
from .._graph.node import Node
from .._graph.ufuncs import cost
from .._graph.views import viewed, whole
from .._plan.access import Ints
from .observer import Cause
from .passes import store_pieces, store_shared
from .prices import extraction_price
from .state import ARRAY_WORK, Buffer, Trace

COSTLY = 16  # beyond this, the operands are extracted, and only the selected items are computed
LONG = 64  # a selection is extracted once this much has been spent on it


def trailing_shape(selection: Buffer) -> Ints:
    """The last axis, if the mask leaves it whole. Only then do their shapes differ."""
    assert selection.mask is not None
    shape = selection.node.type.shape
    return shape[-1:] if selection.mask.type.shape != shape else ()


def with_trailing_axis(mask: Node) -> Node:
    return viewed(mask, whole(mask.type.shape).indexed((..., None)))  # type: ignore[arg-type]


def take_out(trace: Trace, buffer: Buffer, cause: Cause) -> None:
    """Make it an array like any other, which reads no memory that may be written."""
    trace.depart()
    if trace.observer:
        trace.observer.needs_values(cause)
        trace.observer.extracted(cause)
    store_pieces(trace, cause, buffer.values())
    others = [other for other in trace.live() if other is not buffer]
    store_shared(trace, cause, buffer.values(), _at_full_size(others, buffer))
    node, mask = buffer.values()
    for other in others:  # of which this may have been made
        other.spent += LONG // 2 * (other.mask is mask)
    trace.saved -= extraction_price(node, cost(mask, LONG) + cost(node, COSTLY))
    trailing = trailing_shape(buffer)
    if buffer.index_axis is not None:
        _find_indices(trace, node, mask)
    elif not trailing and cost(node, COSTLY) > COSTLY and (compact := gathered(mask, node)):
        buffer.node, buffer.type, buffer.mask = compact, compact.type, None
    else:
        items = extracted(mask, node)
        if items is None:
            items = as_array(node)[as_array(mask)[..., 0] if trailing else as_array(mask)]
        trace.hold(buffer, items.reshape((-1, *trailing)) if trailing else items)
    trace.epoch += 1
    trace.work += ARRAY_WORK


def _at_full_size(buffers: Sequence[Buffer], selection: Buffer) -> list[Node]:
    """What they need of every item, not only of those that it selects."""
    values = [buffer.values() for buffer in buffers if buffer.mask is not selection.mask]
    return [node for nodes in values for node in nodes]


def _find_indices(trace: Trace, shared: Node, mask: Node) -> None:
    """For every axis at once. The buffers of one tuple of indices have the same node."""
    arrays = route_of(np.nonzero)(Expression(mask) if mask.rule else mask.data)  # type: ignore[misc]
    for buffer in trace.live():
        if buffer.node is shared and buffer.index_axis is not None:
            trace.hold(buffer, arrays[buffer.index_axis])
