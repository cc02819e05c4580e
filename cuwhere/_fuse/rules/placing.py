"""`putmask`, `extract` and `place`: indexing by a condition of any dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._adapters.operations import defers, writes_nothing
from ..._graph.views import reshaped
from ..._plan.access import CUDA
from ..ir.draft import Declined, Draft, Ref, dtype_of, type_behind
from .assignment import assign, check_apart
from .cupy_nodes import check_number_fits
from .elementwise import truth
from .gather import array_of, check_not_complex, gather, is_number_object, shaped_type
from .indexing import get_item, set_item
from .indices import by_kernels
from .reductions import pending
from .selections import is_selection


def _check(target: Any, mask: Any, values: object, cause: str) -> None:
    if shaped_type(mask, cause).shape != shaped_type(target, cause).shape:
        raise Declined("its mask has another shape")
    check_apart(target, mask)
    check_apart(target, values)
    if not (is_number_object(values) or np.can_cast(dtype_of(array_of(values)), dtype_of(target))):
        raise Declined("its values cannot be cast safely")


@defers(np.putmask)
def putmask(log: Draft, a: Any, /, mask: Any, values: Any) -> None:
    """Defer it, unless values of another shape would repeat instead of broadcasting."""
    _check(a, mask, values, "putmask")
    if is_number_object(values):
        check_not_complex(values, dtype_of(a))
        np.putmask(item := np.empty(1, dtype_of(a)), [True], values)
        values = item.reshape(())
    elif shaped_type(values, "putmask").shape not in ((), type_behind(a).shape):
        raise Declined("its values have another shape")
    assign(log, a, values, truth(log, mask))


@defers(np.extract, written=writes_nothing)
def extract(log: Draft, condition: Any, arr: Any) -> Any:
    shape = shaped_type(arr, "extract").shape
    if shaped_type(condition, "extract").shape != shape or not (shape and all(shape)):
        return by_kernels(np.extract, log, condition, arr)
    return get_item(log, arr, truth(log, condition))


@defers(np.place)
def place(log: Draft, arr: Any, mask: Any, vals: Any) -> None:
    """Defer giving the values in turn to the true items, if each one's place is known."""
    _check(arr, mask, vals, "place")
    if is_number_object(vals):
        check_number_fits(vals, type_behind(arr))
        np.place(item := np.empty(1, dtype_of(arr)), [True], vals)
        assign(log, arr, item.reshape(()), truth(log, mask))
    elif is_selection(vals):
        set_item(log, arr, truth(log, mask), vals)
    elif type_behind(vals).size == 1 and len(type_behind(vals).shape) <= 1:
        assign(log, arr, vals, truth(log, mask))
    else:
        assign(log, arr, _for_every_item(log, vals, truth(log, mask)))


def _for_every_item(log: Draft, values: Ref, mask: Ref) -> Ref:
    """Return the values in the mask's shape, if that is all true. No device is waited for."""
    kind = type_behind(mask)
    can_look = kind.home is not CUDA and not log.mode.is_static
    if can_look and type_behind(values).size == kind.size:
        is_full = pending(log, np.logical_and, gather(log, [mask])[0], None)
        node = log.look("place", is_full) and reshaped(gather(log, [values])[0], kind.shape)
        if node:
            return log.pend(node)
    raise Declined("its value has an item for each hit")
