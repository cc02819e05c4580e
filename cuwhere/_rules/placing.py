"""`putmask`, `extract` and `place`: indexing by a condition of any dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._adapters.operations import defers, writes_nothing
from .._graph.views import reshaped
from .._plan.access import CUDA
from .._trace.settle import items_of
from .._trace.state import Handle, Trace, dtype_of, type_behind
from .assignment import assign, check_apart
from .cupy_nodes import check_number_fits
from .elementwise import truth
from .gather import Declined, array_of, gather, is_number_object, is_selection, shaped_type
from .indexing import get_item, set_item
from .indices import by_kernels
from .reductions import pending


def _check(target: Any, mask: Any, values: object, cause: str) -> None:
    if shaped_type(mask, cause).shape != shaped_type(target, cause).shape:
        raise Declined("its mask has another shape")
    check_apart(target, mask)
    check_apart(target, values)
    if not (is_number_object(values) or np.can_cast(dtype_of(array_of(values)), dtype_of(target))):
        raise Declined("its values cannot be cast safely")


@defers(np.putmask)
def putmask(trace: Trace, a: Any, /, mask: Any, values: Any) -> None:
    """Values of another shape than the array's would repeat instead of broadcasting."""
    _check(a, mask, values, "putmask")
    if is_number_object(values):
        np.putmask(item := np.empty(1, dtype_of(a)), [True], values)
        values = item.reshape(())
    elif shaped_type(values, "putmask").shape not in ((), type_behind(a).shape):
        raise Declined("its values have another shape")
    assign(trace, a, values, truth(trace, mask))


@defers(np.extract, written=writes_nothing)
def extract(trace: Trace, condition: Any, arr: Any) -> Any:
    shape = shaped_type(arr, "extract").shape
    if shaped_type(condition, "extract").shape != shape or not (shape and all(shape)):
        return by_kernels(np.extract, trace, condition, arr)
    return get_item(trace, arr, truth(trace, condition))


@defers(np.place)
def place(trace: Trace, arr: Any, mask: Any, vals: Any) -> None:
    """The values go in turn to the true items. That can wait if each one's place is known."""
    _check(arr, mask, vals, "place")
    if is_number_object(vals):
        check_number_fits(vals, type_behind(arr))
        np.place(item := np.empty(1, dtype_of(arr)), [True], vals)
        assign(trace, arr, item.reshape(()), truth(trace, mask))
    elif is_selection(vals):
        set_item(trace, arr, truth(trace, mask), vals)
    elif type_behind(vals).size == 1 and len(type_behind(vals).shape) <= 1:
        assign(trace, arr, vals, truth(trace, mask))
    else:
        assign(trace, arr, _for_every_item(trace, vals, truth(trace, mask)))


def _for_every_item(trace: Trace, values: Handle, mask: Handle) -> Handle:
    """In the mask's shape, if that is all true. A device would have to be waited for."""
    kind = type_behind(mask)
    can_look = kind.home is not CUDA and not trace.is_recording
    if can_look and type_behind(values).size == kind.size:
        is_full = pending(trace, np.logical_and, gather(trace, [mask])[0], None)
        node = items_of(is_full, "place") and reshaped(gather(trace, [values])[0], kind.shape)
        if node:
            return trace.pend(node)
    raise Declined("its value has an item for each hit")
