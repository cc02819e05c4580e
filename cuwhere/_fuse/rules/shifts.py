"""`roll`: on a device a formula over leaves that wrap around, and on the host a new array with a
patch for each part, which its passes read with no copy.

NumPy's own code would do, but a time step calls it so often that inlining it costs more than a
small grid gains.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..._adapters.operations import defers, writes_nothing
from ..._graph.operations import assigned, cast
from ..._graph.rolls import can_be_rolled, reads_a_roll, rolled
from ..._graph.ufuncs import cost
from ..._plan.access import CUDA, Ints
from ..ir.draft import Declined, Draft, Ref
from .assignment import assign
from .buffers import SLICED, end_time_step
from .creation import to_be_covered, type_like
from .gather import array_of, gather, shaped_type
from .indexing import get_item

MOST_AXES = 3  # each doubles the patches
MOST_REPEATED = 4  # additions


@defers(np.roll, written=writes_nothing)
def roll(log: Draft, a: object, shift: Any, axis: Any = None) -> Ref:
    shape = (kind := shaped_type(a, "roll")).shape
    if axis is None and len(shape) != 1:
        raise Declined("it shifts the flattened array")
    # NumPy 2.0 computes in a narrow shift's own dtype, which overflows.
    amounts = shift if type(shift) in (tuple, list) else (shift,)
    if not (all(shape) and {*map(type, amounts)} <= {int, np.int64}):
        raise Declined("its shift is not a few integers")
    end_time_step(array_of(a))
    offsets = [0] * len(shape)
    axes = normalize_axis_tuple(0 if axis is None else axis, len(shape), allow_duplicate=True)
    for amount, at in np.broadcast(shift, axes):
        offsets[at] = (offsets[at] + int(amount)) % shape[at]
    if kind.home is CUDA:
        return _read_in_place(log, array_of(a), tuple(offsets))
    if np.count_nonzero(offsets) > MOST_AXES:
        raise Declined("it shifts along many axes")
    result = to_be_covered(log, type_like(a))
    for parts in itertools.product(*map(_parts, offsets)):
        source, target = zip(*parts)
        assign(log, get_item(log, result, target), get_item(log, a, source))
    return result


def _read_in_place(log: Draft, a: Ref, offsets: Ints) -> Ref:
    """Return a roll that passes read where its array lies.

    A long formula is stored first, since a stencil would compute it again for each roll.
    """
    (node,) = gather(log, [a])
    # A replay that keeps a temporary cannot be captured, so it stores little but time steps.
    most = SLICED if log.mode.is_static and not reads_a_roll(node) else MOST_REPEATED
    if cost(node, most) > most or not can_be_rolled(node):
        log.needs("a roll of a costly value", a.buffer)
    return log.pend(assigned(rolled(node, offsets), cast(node, node.type.dtype).type))


def _parts(offset: int) -> list[tuple[slice, slice]]:
    """Return where each part comes from along one axis, and where it goes."""
    if not offset:
        return [(slice(None), slice(None))]
    return [(slice(None, -offset), slice(offset, None)), (slice(-offset, None), slice(offset))]
