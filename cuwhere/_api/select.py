"""`select`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, overload

import numpy as np

from .._adapters.operations import routes
from .._graph.annotations import DTypeLike, HostOperand, Order, Out
from .._graph.expression import Expression
from .._plan.dtypes import PYTHON_NUMBERS
from .._settings import settings
from . import small
from .choosing import choosing


@overload
def select(
    conditions: Iterable[object],
    choices: Iterable[object],
    default: object = 0,
    *,
    out: Out,
    dtype: DTypeLike = None,
    order: Order = "K",
) -> Out: ...
@overload
def select(
    conditions: Iterable[HostOperand],
    choices: Iterable[HostOperand],
    default: HostOperand = 0,
    *,
    out: None = None,
    dtype: DTypeLike = None,
    order: Order = "K",
) -> np.ndarray: ...
@overload
def select(
    conditions: Iterable[object],
    choices: Iterable[object],
    default: object = 0,
    *,
    out: None = None,
    dtype: DTypeLike = None,
    order: Order = "K",
) -> Any: ...
def select(
    conditions: Iterable[object],
    choices: Iterable[object],
    default: object = 0,
    *,
    out: object = None,
    dtype: DTypeLike = None,
    order: str = "K",
) -> object:
    """For each element, the choice of the first true condition, exactly as `np.select`.

    `out`, `dtype` and `order` are as in `where`. "K" gives C order, as `np.select` does.
    """
    conditions, choices = [*conditions], [*choices]
    count = len(conditions)
    if count != len(choices) or not count:
        return np.select([False] * count, [0] * len(choices))  # raises
    operands: list[Any] = [*conditions, *map(_strong, (*choices, default))]
    if Expression in map(type, operands):
        operands = small.computed(operands) or operands
    if out is None and dtype is None and order == "K" and _is_small(operands):
        return np.select(operands[:count], operands[count:-1], operands[-1])
    result = choosing(operands, True, out, dtype, order).result()
    return result if out is None else out


def _strong(choice: object) -> object:
    """`np.select` takes no subclass of a Python number as weak."""
    is_subclass = isinstance(choice, PYTHON_NUMBERS) and type(choice) not in PYTHON_NUMBERS
    return np.asarray(choice) if is_subclass else choice


def _is_small(operands: list[Any]) -> bool:
    if not all([type(o) is np.ndarray or type(o) in small.SCALARS for o in operands]):
        return False
    sizes = {o.shape: o.size for o in operands if type(o) is np.ndarray}
    return len(sizes) == 1 and sum(sizes.values()) < settings.min_size


@routes(np.select)
def _np_select(
    condlist: Iterable[object], choicelist: Iterable[object], default: object = 0
) -> object:
    return select(condlist, choicelist, default)
