"""A selection, `x[m]`, stays at full size until something needs just its items."""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter

import numpy as np

from .._adapters.operations import route_of
from .._graph.evaluate import extraction, gathered
from .._graph.expression import Expression, as_array
from .._graph.node import Node
from .._graph.ufuncs import cost
from .._graph.views import viewed, whole
from .._plan.access import Array, Ints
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


def charge_selections(trace: Trace, mask: Node, additions: int) -> None:
    """Count work against each selection by this mask, as one may be made of another."""
    for buffer in trace.live():
        buffer.spent += additions * (buffer.mask is mask)


def take_out(trace: Trace, buffer: Buffer, cause: Cause) -> None:
    """Make it an array like any other, which reads no memory that may be written."""
    if trace.observer:
        trace.observer.needs_values(cause)
    store_pieces(trace, cause, buffer.values())
    others = [other for other in trace.live() if other is not buffer]
    store_shared(trace, cause, buffer.values(), _at_full_size(others, buffer))
    node, mask = buffer.values()
    charge_selections(trace, mask, LONG // 2)
    trace.saved -= extraction_price(node, mask, cost(mask, LONG) + cost(node, COSTLY))
    items, trailing = node.type.size, trailing_shape(buffer)
    is_costly = not trailing and cost(node, COSTLY) > COSTLY
    if trace.observer:
        trace.observer.launching()
    start = perf_counter()
    if buffer.index_axis is not None:
        trace.depart()
        _find_indices(trace, node, mask)
    elif is_costly and (compact := gathered(mask, node)):
        trace.depart()
        buffer.node, buffer.type, buffer.mask = compact, compact.type, None
    else:
        trace.hold(buffer, _items(trace, node, mask, trailing))
    trace.seconds_in_passes += perf_counter() - start
    if trace.observer:
        trace.observer.extracted(cause)
    trace.count_selected(items, buffer.type.size)
    trace.epoch += 1
    trace.work += ARRAY_WORK
    trace.has_extracted(buffer)


def _items(trace: Trace, node: Node, mask: Node, trailing: Ints) -> Array:
    planned = extraction(mask, node)
    if planned is None:
        trace.depart()
        items = as_array(node)[as_array(mask)[..., 0] if trailing else as_array(mask)]
        return items.reshape((-1, *trailing)) if trailing else items
    calls, data = planned[0]._replace(trailing=trailing), planned[1]
    items = calls.run(data)
    for observer in trace.observers:
        observer.took_out(calls, [mask, node], data, items)
    return items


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
