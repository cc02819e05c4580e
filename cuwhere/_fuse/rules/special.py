"""The ufuncs of `cupyx.scipy.special` that the device kernels have. They need no SciPy."""

from __future__ import annotations

import functools
from typing import Any

from ..._adapters.operations import Operation, writes_out
from ..._graph.node import CACHED, Node, Rule, Type
from ..._graph.operations import result_type
from ..._plan.cupy_ufuncs import CupyUfunc, cupy_ufunc
from ..._plan.special import SPECIAL_ON_DEVICE
from ..._plan.tape import Ufunc
from ..ir.draft import Declined, Draft, Ref, dtype_of
from .elementwise import elementwise
from .gather import array_of


@functools.lru_cache(maxsize=CACHED)
def _rule(function: Any, operand: Type) -> Rule:
    return Rule(Ufunc(function), (None,), result_type([operand], "x", operand.dtype, "C"))


def _apply(function: CupyUfunc, log: Draft, x: object, /) -> Ref:
    if dtype_of(array_of(x)).char not in "fd":
        raise Declined("its array is not of float32 or float64")

    def build(node: Node) -> Node:
        rule = _rule(function, node.type)
        return Node(rule.type, rule, (node,))

    return elementwise(log, build, x)


# By the name of CuPy's kernel.
KERNELS = {
    f"{prefix}_{name}": Operation(name, functools.partial(_apply, cupy_ufunc(name)), writes_out(1))
    for name in SPECIAL_ON_DEVICE
    for prefix in ("cupyx_scipy_special", "cupy")
}
