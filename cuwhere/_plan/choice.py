"""Types the roots of a `where` or a `select`, and folds them into steps of the tape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import dtypes
from .access import SCALAR, SCALARS, Access
from .dtypes import BOOL, numpy_where
from .tape import CHOOSE, PROMOTE, Sink, Statement, Step, Tape

Pairs = list[tuple[int, Any]]
_BOTH = np.array([True, False])


def root_names(sink: Sink, count: int) -> list[str]:
    if sink is Sink.SELECT:
        lists = (f"{name}[{i}]" for name in ("conditions", "choices") for i in range(count // 2))
        return [*lists, "default"]
    return ["condition", "x", "y"][:count] if count > 1 else ["the operand"]


class Choice:
    """`values` describes every value of the statement. `strict` refuses a Python integer that
    `np.where` would wrap."""

    def __init__(
        self, statement: Statement, values: Sequence[Access], dtype: np.dtype | None, strict: bool
    ) -> None:
        self._statement, self._values = statement, values
        count = len(statement.roots) // 2
        self._conditions, self._branches = statement.roots[:count], statement.roots[count:]
        self._names = root_names(statement.sink, len(statement.roots))[count:]
        conditions = [values[value] for value in self._conditions]
        branches = [values[value] for value in self._branches]
        self._is_select = statement.sink is Sink.SELECT
        if dtype is None:
            self.dtype = (
                dtypes.select_dtype(conditions, branches)
                if self._is_select
                else dtypes.where_dtype(*branches)
            )
        else:
            self.dtype = dtype
            for name, branch in zip(self._names, branches):
                dtypes.check_cast(name, branch, dtype)
            if self._is_select:  # for its check of the conditions
                dtypes.select_dtype(conditions, [Access(SCALAR, BOOL)] * len(branches))
        self._one_by_one = dtype is not None or (
            strict and not self._is_select and self.dtype.kind in "iu"
        )
        self._scalar_conditions = [~v for v in self._conditions if self._is_scalar(v)]
        self._scalar_branches = [
            (at, ~v) for at, v in enumerate(self._branches) if self._is_scalar(v)
        ]
        self._partner = np.zeros((), self.dtype)
        # The dtype that each such leaf has once `convert_scalars` has run.
        self.scalars = dict.fromkeys(self._scalar_conditions, BOOL)
        self.scalars |= {leaf: self.dtype for _, leaf in self._scalar_branches}
        # The scalars of the last call and their items: a loop passes the same objects again.
        self._last: tuple[Pairs, Pairs] = [(leaf, self) for leaf in self.scalars], []

    def _is_scalar(self, value: int) -> bool:
        return value < 0 and self._values[value].home in SCALARS

    def folded(self) -> tuple[Tape, int]:
        """The tape with the casts and choices added, and its root. The first condition wins."""
        tape = [*self._statement.tape]

        def add(step: Step) -> int:
            tape.append(step)
            return len(tape) - 1

        def cast(value: int) -> int:
            ready = self._is_scalar(value) or self._values[value].dtype == self.dtype
            return value if ready else add(Step(PROMOTE, (value,), self.dtype))

        *choices, result = map(cast, self._branches)
        for condition, choice in zip(self._conditions[::-1], choices[::-1]):
            result = add(Step(CHOOSE, (condition, choice, result), self.dtype))
        return tuple(tape), result

    def convert_scalars(self, data: list[Any]) -> None:
        """Make each scalar root one item of the dtype that is read, as NumPy would convert it,
        with its warnings and errors. The items are copies, since a scalar may view `out`."""
        given, items = self._last
        for leaf, number in given:
            if data[leaf] is not number:
                given = [(leaf, data[leaf]) for leaf in self.scalars]
                self._convert(data)
                if all([dtypes.is_modest(number) for _, number in given]):
                    self._last = given, [(leaf, data[leaf]) for leaf in self.scalars]
                return
        for leaf, item in items:
            data[leaf] = item

    def _convert(self, data: list[Any]) -> None:
        for leaf in self._scalar_conditions:
            data[leaf] = numpy_where(data[leaf], True, False)
        if self._one_by_one:
            for at, leaf in self._scalar_branches:
                data[leaf] = dtypes.cast(self._names[at], data[leaf], self.dtype).copy()
        elif self._scalar_branches:
            branches = [self._partner] * len(self._branches)
            for at, leaf in self._scalar_branches:
                branches[at] = data[leaf]
            if self._is_select:
                turn = np.arange(len(branches))
                both = np.select([turn == at for at in turn[:-1]], branches[:-1], branches[-1])
            else:
                both = numpy_where(_BOTH, *branches)
            for at, leaf in self._scalar_branches:
                data[leaf] = both[at, ...]
