"""Pending writes that store only the items of a mask, as other threads may be writing the rest.

Such a write is a `MASKED` node over the mask and the array's new value. Only its buffer holds that
node. Readers get the value, which has every item.
"""

from __future__ import annotations

import numpy as np

from ..._graph.node import Node, Rule, constant
from ..._graph.operations import assigned, assigned_where
from ..._graph.ufuncs import applied
from ..._plan.tape import CHOOSE, MASKED


def is_masked(write: Node) -> bool:
    return write.rule is not None and write.rule.op is MASKED


def value_of(write: Node) -> Node:
    """Return what the array holds after a pending write, masked or not."""
    return write.operands[1] if is_masked(write) else write


def masked_write(mask: Node, value: Node, earlier: Node | None) -> Node:
    """Return the write that follows an `earlier` one, still pending, to the same items."""
    if earlier is not None and not is_masked(earlier):
        return value
    if earlier is not None and earlier.operands[0] is not mask:
        mask = applied(np.logical_or, [earlier.operands[0], mask])
    return Node(value.type, Rule(MASKED, (None, None), value.type), (mask, value))


def stored_items(write: Node) -> tuple[Node, Node | None]:
    """Return the value that a pass stores, and its mask if it has one.

    The old items are not read for it. An array's items stay under a choice, so that the pass can
    skip them, and the steps that make them, where none is selected.
    """
    if not is_masked(write):
        return write, None
    mask, value = write.operands
    if not (value.rule and value.rule.op is CHOOSE and value.operands[0] is mask):
        return value, mask
    new, like = value.operands[1], value.type
    if new.type.uniform:
        return assigned(new, like), mask
    return assigned_where(mask, new, constant(np.zeros((), like.dtype), None), like), mask
