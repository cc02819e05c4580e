"""`select`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, overload

import numpy as np

from .._adapters.routing import routes
from .._plan.dtypes import PYTHON_NUMBERS
from .._plan.tape import Sink
from .._settings import settings
from . import small
from .execute import execute
from .types import Array, DTypeLike, HostOperand, Order


@overload
def select(
    conditions: Iterable[object],
    choices: Iterable[object],
    default: object = 0,
    *,
    out: Array,
    dtype: DTypeLike = None,
    order: Order = "K",
) -> Array: ...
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
    conditions: Iterable[Any],
    choices: Iterable[Any],
    default: Any = 0,
    *,
    out: Any = None,
    dtype: Any = None,
    order: str = "K",
) -> Any:
    """For each element, the choice of the first true condition, exactly as `np.select`.

    `out`, `dtype` and `order` are as in `where`. "K" gives C order, as `np.select` does.
    """
    conditions, choices = [*conditions], [*choices]
    count = len(conditions)
    if count != len(choices) or not count:
        return np.select([False] * count, [0] * len(choices))  # raises
    operands = [*conditions, *map(_strong, (*choices, default))]
    operands = small.computed(operands) or operands
    if out is None and dtype is None and order == "K" and _is_small(operands):
        return np.select(operands[:count], operands[count:-1], operands[-1])
    return execute(Sink.SELECT, operands, out, dtype, order)


def _strong(choice: Any) -> Any:
    """`np.select` takes no subclass of a Python number as weak."""
    is_subclass = isinstance(choice, PYTHON_NUMBERS) and type(choice) not in PYTHON_NUMBERS
    return np.asarray(choice) if is_subclass else choice


def _is_small(operands: list[Any]) -> bool:
    if not all([type(o) is np.ndarray or type(o) in small.SCALARS for o in operands]):
        return False
    sizes = {o.shape: o.size for o in operands if type(o) is np.ndarray}
    return len(sizes) == 1 and sum(sizes.values()) < settings.min_size


@routes(np.select)
def _np_select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    return select(condlist, choicelist, default)
