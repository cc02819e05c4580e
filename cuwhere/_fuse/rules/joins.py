"""`concatenate`: a new array with a patch for each operand. NumPy builds its other joins on this,
and its shifts and pads on assignment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._adapters.operations import defers, writes_out
from ..._graph.node import Type
from ..._graph.operations import new_array_type
from ..._plan.access import CUDA
from ..._plan.shapes import stride_order
from ..._plan.signature import of_host
from ..ir.draft import Declined, Draft, Ref, dtype_of
from .assignment import assign
from .buffers import MOST_PATCHES
from .creation import to_be_covered
from .elementwise import check_cast
from .gather import shaped_type
from .indexing import get_item


@defers(np.concatenate, written=writes_out(2))
def concatenate(log: Draft, arrays: Any, /, axis: Any = 0, out: None = None, **rule: Any) -> Ref:
    is_list = type(arrays) in (list, tuple) and len(arrays) <= MOST_PATCHES
    if not (is_list and all(isinstance(a, Ref) for a in arrays)) or axis is None or out is not None:
        raise Declined("it is not given a short list of arrays, and an axis")
    kinds = [shaped_type(array, "a join") for array in arrays]
    if not all(kind.size for kind in kinds) or any(array.part for array in arrays):
        raise Declined("an operand is empty, or a part of complex items")
    if len({(kind.home, kind.access.device) for kind in kinds}) > 1:
        raise Declined("its operands are in different places")
    if rule.get("dtype") is not None:  # first, as NumPy would warn of the cast on samples too
        for kind in kinds:
            check_cast(log, kind.dtype, np.dtype(rule["dtype"]))
    like = _joined_type(kinds, axis, rule)
    for array in arrays:
        check_cast(log, dtype_of(array), like.dtype)
    result, start, axis = to_be_covered(log, like), 0, axis % len(like.shape)
    for array, kind in zip(arrays, kinds):
        stop = start + kind.shape[axis]
        assign(log, get_item(log, result, (*[slice(None)] * axis, slice(start, stop))), array)
        start = stop
    return result


def _joined_type(kinds: Sequence[Type], axis: Any, rule: dict[str, Any]) -> Type:
    """Return the dtype and memory order that NumPy gives small arrays whose strides rank alike."""
    sample = np.concatenate([*map(_small_like, kinds)], axis, **rule)
    shape = [*kinds[0].shape]
    shape[axis] = sum(kind.shape[axis] for kind in kinds)
    for kind in kinds:
        if any(
            a != b for at, (a, b) in enumerate(zip(kind.shape, shape)) if at != axis % len(shape)
        ):
            raise ValueError("the arrays to be joined differ along another axis than the join's")
    like = kinds[0].access._replace(shape=tuple(shape))
    axes = range(len(shape)) if like.home is CUDA else stride_order(of_host(sample))
    return new_array_type(like, sample.dtype, tuple(axes), False)


def _small_like(kind: Type) -> np.ndarray:
    steps = [*map(abs, kind.access.strides)]
    strides = [sorted(steps).index(step) * kind.dtype.itemsize for step in steps]
    memory = np.zeros(sum(strides) + kind.dtype.itemsize, np.uint8)
    return np.ndarray([min(extent, 2) for extent in kind.shape], kind.dtype, memory, 0, strides)
