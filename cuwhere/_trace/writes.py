"""NumPy's other spellings of assignment, deferred."""

from __future__ import annotations

import numpy as np

from .._plan.access import Array
from .functions import defers, shaped_type
from .gather import Declined, is_number_object, is_plain_array
from .rules import assign
from .state import Handle, Trace


def fill(trace: Trace, a: Array, value: Array) -> None:
    if not is_number_object(value):
        raise Declined("it fills with an array")
    item = np.empty((), a.dtype)
    item.fill(value)
    assign(trace, a, item)


@defers(np.copyto)
def copyto(
    trace: Trace, dst: Array, src: Array, casting: Array = "same_kind", where: object = True
) -> None:
    if isinstance(src, Handle) or is_plain_array(src):
        np.copyto(np.empty(0, dst.dtype), np.empty(0, src.dtype), casting)  # for its check
    elif is_number_object(src):
        np.copyto(item := np.empty((), dst.dtype), src, casting)
        src = item
    else:
        raise Declined(f"its source is a {type(src).__name__}")
    assign(trace, dst, src, where)


@defers(np.putmask)
def putmask(trace: Trace, a: Array, /, mask: Array, values: Array) -> None:
    """Values of another shape than the array's would repeat instead of broadcasting."""
    shape, is_array = shaped_type(trace, a, "putmask").shape, hasattr(values, "shape")
    if getattr(mask, "shape", None) != shape or (is_array and values.shape not in ((), shape)):
        raise Declined("its mask or its values have another shape")
    if is_number_object(values):
        np.putmask(item := np.empty(1, a.dtype), [True], values)
        values = item.reshape(())
    elif not (is_array and np.can_cast(values.dtype, a.dtype)):
        raise Declined("its values cannot be cast safely")
    assign(trace, a, values, mask)
