"""Indices and extraction: mark the condition as bits, count them, then emit."""

from __future__ import annotations

import math

import numpy as np

from .._plan.access import Array, Data
from .call import Call, back_end
from .execute import refuse_temporary, run


class Marks:
    """Runs a call whose output is a MARK. On a device this waits, for the count."""

    def __init__(self, call: Call, data: Data) -> None:
        refuse_temporary(call.request.device, "the size of its result depends on the data")
        self._kernels, self._shape = back_end(call.request.device).index_kernels(), call.shape
        (self._bits,) = run(call, data, 0)
        self._ranks, self.count = self._kernels.scan(self._bits)

    def indices(self, flat: bool = False, order: str = "C") -> Array:
        """A row for each mark, and a column for each axis."""
        shape = (math.prod(self._shape),) if flat else self._shape
        out = self._kernels.empty(self._bits, (self.count, len(shape)), np.dtype(np.intp), order)
        if self.count:
            self._kernels.emit(self._bits, self._ranks, shape, out)
        return out

    def extract(self, call: Call, data: Data) -> Array:
        """Runs a call whose output is an EXTRACT."""
        out = self._kernels.empty(self._bits, (self.count,), call.statement.outputs[0].dtype)
        if self.count:
            run(call, [*data, self._bits, self._ranks, out], 0)
        return out
