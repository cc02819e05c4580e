"""`roll`: on a device a formula over leaves that wrap around, and on the host a new array with a
patch for each part, which its passes read with no copy.

NumPy's own code would do, but a time step calls it so often that following it costs more than a
small grid gains.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._adapters.operations import Role, defers, writes_nothing
from .._graph.operations import assigned, cast
from .._graph.rolls import can_be_rolled, reads_a_roll, rolled
from .._graph.ufuncs import cost
from .._plan.access import CUDA, Ints
from .._trace.buffers import SLICED
from .._trace.settle import settle
from .._trace.state import Handle, Trace
from .assignment import assign
from .creation import UNSET, full_like, to_be_covered
from .gather import Declined, array_of, gather, shaped_type
from .indexing import get_item

MOST_AXES = 3  # each doubles the patches
MOST_REPEATED = 4  # additions


@defers(np.roll, written=writes_nothing, role=Role.SHIFT)
def roll(trace: Trace, a: object, shift: Any, axis: Any = None) -> Handle:
    shape = (kind := shaped_type(a, "roll")).shape
    if axis is None and len(shape) != 1:
        raise Declined("it shifts the flattened array")
    # NumPy 2.0 computes in a narrow shift's own dtype, which overflows.
    amounts = shift if type(shift) in (tuple, list) else (shift,)
    if not (all(shape) and {*map(type, amounts)} <= {int, np.int64}):
        raise Declined("its shift is not a few integers")
    offsets = [0] * len(shape)
    axes = normalize_axis_tuple(0 if axis is None else axis, len(shape), allow_duplicate=True)
    for amount, at in np.broadcast(shift, axes):
        offsets[at] = (offsets[at] + int(amount)) % shape[at]
    if kind.home is CUDA:
        return _read_in_place(trace, array_of(a), tuple(offsets))
    if np.count_nonzero(offsets) > MOST_AXES:
        raise Declined("it shifts along many axes")
    result = to_be_covered(full_like(trace, a, UNSET))
    for parts in itertools.product(*map(_parts, offsets)):
        source, target = zip(*parts)
        assign(trace, get_item(trace, result, target), get_item(trace, a, source))
    return result


def _read_in_place(trace: Trace, a: Handle, offsets: Ints) -> Handle:
    """Return a roll that passes read where its array lies.

    A long formula is stored first, since a stencil would compute it again for each roll.
    """
    (node,) = gather(trace, [a])
    # A replay that keeps a temporary cannot be captured, so it stores little but time steps.
    most = SLICED if trace.is_recording and not reads_a_roll(node) else MOST_REPEATED
    if cost(node, most) > most or not can_be_rolled(node):
        settle(trace, "a roll of a costly value", [a._buffer])
        (node,) = gather(trace, [a])
    trace.has_pieces = True  # so that the next time step is noticed
    return trace.pend(assigned(rolled(node, offsets), cast(node, node.type.dtype).type))


def _parts(offset: int) -> list[tuple[slice, slice]]:
    """Where each comes from along one axis, and where it goes."""
    if not offset:
        return [(slice(None), slice(None))]
    return [(slice(None, -offset), slice(offset, None)), (slice(-offset, None), slice(offset))]
