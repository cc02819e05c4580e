"""`explain`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._graph.annotations import DTypeLike, Order
from .._plan.access import DASK
from .._run import deferral, passes
from .choosing import choosing


class Explanation(NamedTuple):
    backend: str
    kernel: str | None
    shape: tuple[int, ...] | None
    dtype: np.dtype | None
    reason: str | None = None

    def __repr__(self) -> str:
        result = "" if self.shape is None else f" -> {self.dtype} {self.shape}"
        how = f"deferred because {self.reason}" if self.reason else f"kernel {self.kernel!r}"
        return f"<{self.backend}: {how}{result}>"


def explain(
    condition: object,
    x: object,
    y: object,
    /,
    *,
    out: object = None,
    dtype: DTypeLike = None,
    order: Order = "K",
) -> Explanation:
    """What `where` would do with these arguments once the kernels are loaded, without doing it."""
    arguments = choosing((condition, x, y), False, out, dtype, order)
    if library := arguments.other_library():
        if library[0] is not DASK:
            return Explanation("numpy", None, None, None, library[1])
        graph = arguments.result()
        return Explanation("dask", None, graph.shape, graph.dtype, library[1])
    call = arguments.planned()
    *_, last = passes(call)
    result = call.shape, call.statement.outputs[0].dtype
    if reason := deferral(call, now=False) or deferral(last, now=False):
        return Explanation("numpy" if call.on_host else "cupy", None, *result, reason)
    kernel = last.shared.one_pass.plan.kernel.value
    return Explanation("cpu" if call.on_host else "cuda", kernel, *result)
