"""Indices and extraction: mark the condition as bits, count them, then emit."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .call import Call, back_end


class Marks:
    """Runs a call whose sink is MARK. On a device this waits, for the count."""

    def __init__(self, call: Call, data: list[Any]) -> None:
        self._kernels, self._shape = back_end(call.structure.backend).index_kernels(), call.shape
        self._bits = call.run(data, None, 0)
        self._ranks, self.count = self._kernels.scan(self._bits)

    def indices(self, flat: bool = False, order: str = "C") -> Any:
        """A row for each mark, and a column for each axis."""
        shape = (math.prod(self._shape),) if flat else self._shape
        out = self._kernels.empty(self._bits, (self.count, len(shape)), np.dtype(np.intp), order)
        if self.count:
            self._kernels.emit(self._bits, self._ranks, shape, out)
        return out

    def extract(self, call: Call, data: list[Any]) -> Any:
        """Runs a call whose sink is EXTRACT."""
        out = self._kernels.empty(self._bits, (self.count,), call.structure.dtype)
        return call.run(data, (self._bits, self._ranks, out), 0) if self.count else out
