"""The dtype of a `where` or a `select`, and its scalars as items of that dtype."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import dtypes
from .access import SCALAR, Access
from .dtypes import BOOL, numpy_where

SCALARS_KEPT = 64
_BOTH = np.array([True, False])


def operand_names(count: int, is_select: bool) -> list[str]:
    """A choice's operands are its conditions, a branch for each, and one more branch."""
    if not is_select:
        return ["condition", "x", "y"]
    lists = (f"{name}[{i}]" for name in ("conditions", "choices") for i in range(count // 2))
    return [*lists, "default"]


class Choice:
    """`scalars` are the positions of the operands to convert. `strict` refuses a Python integer
    that `np.where` would wrap."""

    def __init__(
        self,
        operands: Sequence[Access],
        scalars: Sequence[int],
        dtype: np.dtype | None,
        is_select: bool,
        strict: bool,
    ) -> None:
        self.scalars, self._is_select = scalars, is_select
        self._count = count = len(operands) // 2
        self._names = operand_names(len(operands), is_select)
        conditions, branches = operands[:count], operands[count:]
        if dtype is not None:
            self.dtype = dtype
            for name, branch in zip(self._names[count:], branches):
                dtypes.check_cast(name, branch, dtype)
            if is_select:  # for its check of the conditions
                dtypes.select_dtype(conditions, [Access(SCALAR, BOOL)] * len(branches))
        elif is_select:
            self.dtype = dtypes.select_dtype(conditions, branches)
        else:
            self.dtype = dtypes.where_dtype(*branches)
        wraps = not is_select and self.dtype.kind in "iu"
        self._one_by_one = dtype is not None or (strict and wraps)
        # By the scalars' ids, as a loop passes the same objects again. An entry keeps them alive.
        self._known: dict[tuple[int, ...], tuple[list[Any], list[np.ndarray]]] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_known": {}}  # a copy's scalars would have other ids

    def dtype_at(self, position: int) -> np.dtype:
        """Of a scalar, once it is converted."""
        return BOOL if position < self._count else self.dtype

    def items(self, scalars: list[Any]) -> list[np.ndarray]:
        """Each scalar as NumPy would convert it, with its warnings and errors. The items are
        copies, since a scalar may view `out`."""
        key = tuple(map(id, scalars))
        if known := self._known.get(key):
            return known[1]
        items = self._converted(dict(zip(self.scalars, scalars)))
        if all(map(dtypes.is_modest, scalars)):
            if len(self._known) >= SCALARS_KEPT:
                self._known.clear()
            self._known[key] = scalars, items
        return items

    def _converted(self, scalars: dict[int, Any]) -> list[np.ndarray]:
        count = self._count
        tests = [numpy_where(value, True, False) for at, value in scalars.items() if at < count]
        given = {at: value for at, value in scalars.items() if at >= count}
        if self._one_by_one or not given:
            items = (dtypes.cast(self._names[at], v, self.dtype) for at, v in given.items())
            return [*tests, *(item.copy() for item in items)]
        partner = np.zeros((), self.dtype)
        branches = [given.get(at, partner) for at in range(count, 2 * count + 1)]
        if self._is_select:
            turn = np.arange(len(branches))
            each = np.select([turn == at for at in turn[:-1]], branches[:-1], branches[-1])
        else:
            each = numpy_where(_BOTH, *branches)
        return [*tests, *(each[at - count, ...] for at in given)]
