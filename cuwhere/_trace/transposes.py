"""Every spelling of a transpose or a new axis, as a view."""

from __future__ import annotations

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._plan.access import Array
from .functions import defers
from .indexing import current_view, view_of
from .state import Handle, Trace


def transposed(trace: Trace, a: Handle, *axes: Array) -> Handle:
    view = current_view(a, "transposing a selection")
    given = axes[0] if len(axes) == 1 and not isinstance(axes[0], int | np.integer) else axes
    count = len(view.axes)
    order = normalize_axis_tuple(given, count) if axes and given is not None else range(count)[::-1]
    if len(order) != count:
        raise ValueError("axes don't match array")
    return view_of(a, view.transposed(order))


def swapped(trace: Trace, a: Array, axis1: int, axis2: int, /) -> Handle:
    order = [*range(a.ndim)]
    first, second = normalize_axis_tuple((axis1, axis2), a.ndim, allow_duplicate=True)
    order[first], order[second] = second, first
    return transposed(trace, a, order)


@defers(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(trace: Trace, x: Array, /) -> Handle:
    if x.ndim < 2:
        raise ValueError("a matrix transpose needs at least two axes")
    return swapped(trace, x, -1, -2)


@defers(np.expand_dims)
def expand_dims(trace: Trace, a: Array, axis: Array) -> Handle:
    axes = axis if type(axis) in (tuple, list) else (axis,)
    new = normalize_axis_tuple(axes, count := a.ndim + len(axes))
    index = tuple(None if at in new else slice(None) for at in range(count))
    return view_of(a, current_view(a, "expand_dims").indexed(index))  # type: ignore[arg-type]
