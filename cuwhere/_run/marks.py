"""Indices and extraction: mark the condition as bits, count them, then emit."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._plan.placement import Backend
from .call import Call


class Marks:
    """Runs a call whose sink is MARK. On a device this waits, for the count."""

    def __init__(self, call: Call, data: list[Any]) -> None:
        if call.structure.backend is Backend.CPU:
            from .._cpu import indices
        else:
            from .._cuda import indices  # type: ignore[no-redef]

        self._back_end, self._shape = indices, call.shape
        self._bits = call.run(data, None, 0)
        self._ranks, self.count = indices.scan(self._bits)

    def indices(self, flat: bool = False, order: str = "C") -> Any:
        """A row for each mark, and a column for each axis."""
        shape = (math.prod(self._shape),) if flat else self._shape
        out = self._back_end.empty(self._bits, (self.count, len(shape)), np.dtype(np.intp), order)
        if self.count:
            self._back_end.emit(self._bits, self._ranks, shape, out)
        return out

    def extract(self, call: Call, data: list[Any]) -> Any:
        """Runs a call whose sink is EXTRACT."""
        out = self._back_end.empty(self._bits, (self.count,), call.structure.dtype)
        return call.run(data, (self._bits, self._ranks, out), 0) if self.count else out
