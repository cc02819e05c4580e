"""`compare`, `isnan` and `isfinite`: conditions computed inside the pass."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from .._adapters.routing import plain
from .._plan.access import CUDA
from .._plan.dtypes import BOOL, PYTHON_NUMBERS, is_number
from .._plan.shapes import broadcast_shape
from .._plan.tape import Sink
from .execute import execute
from .expression import operand_of
from .lazy import Lazy
from .node import Leaf, Node, applied, leaf

OPERATORS: dict[str, np.ufunc] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
UFUNCS = {**OPERATORS, "isnan": np.isnan, "isfinite": np.isfinite}


def compare(a: object, op: Literal["<", "<=", ">", ">=", "==", "!="], b: object) -> Comparison:
    """The condition `a op b`, for `op` in `< <= > >= == !=`, with NumPy's truth."""
    if not isinstance(op, str) or op not in OPERATORS:
        raise ValueError(f"op must be one of {' '.join(OPERATORS)}, not {op!r}")
    return Comparison(op, a, b)


def isnan(a: object) -> Comparison:
    """The condition `np.isnan(a)`."""
    return Comparison("isnan", a)


def isfinite(a: object) -> Comparison:
    """The condition `np.isfinite(a)`."""
    return Comparison("isfinite", a)


class Comparison(Lazy):
    """Of another library's arrays, it is that library's ufunc, with its units and alignment."""

    __slots__ = ("_graph", "_op", "_operands", "shape")
    dtype = BOOL

    def __init__(self, op: str, *operands: Any) -> None:
        self._op, self._operands = op, [*operands]
        self._graph: Node | None = None
        arguments = []
        for at, operand in enumerate(operands):
            argument = operand_of(operand, converts=False)
            if argument is None or (type(operand) is Comparison and not operand._graph):
                self.shape = broadcast_shape([*map(_shape_of, operands)], "ab")
                return
            if type(argument) is Leaf and argument.shape:
                self._operands[at] = argument.data  # the view, which keeps its dtype
            arguments.append(argument)
        if type(arguments[0]) in PYTHON_NUMBERS and type(arguments[-1]) in PYTHON_NUMBERS:
            arguments = [*map(leaf, arguments)]
        # Unlike an expression, it warns of a scalar that overflows, as NumPy would here.
        self._graph = node = applied(UFUNCS[op], arguments, None, np.asarray)[0]
        self.shape = node.shape
        if node.home is CUDA and not all(is_number(operand.dtype) for operand in node.operands):
            raise TypeError(f"no device kernel can compute {self!r} in {node.operands[0].dtype}")

    @property
    def _node(self) -> Node | Leaf:  # type: ignore[override]
        return self._graph or leaf(self.materialize())

    def materialize(self) -> Any:
        if self._graph:
            return execute(Sink.STORE, (self,))
        result = UFUNCS[self._op](*map(plain, self._operands))
        return np.asarray(result) if isinstance(result, np.generic) else result

    def __reduce__(self) -> tuple[Any, ...]:
        return Comparison, (self._op, *self._operands)

    def __repr__(self) -> str:
        a, *b = map(_shown, self._operands)
        return f"compare({a}, {self._op!r}, {b[0]})" if b else f"{self._op}({a})"


def _shape_of(operand: Any) -> tuple[int, ...]:
    return operand.shape if hasattr(operand, "shape") else np.shape(operand)


def _shown(operand: Any) -> str:
    is_array = getattr(operand, "ndim", 0) and hasattr(operand, "dtype")
    return (
        f"<{operand.dtype} {operand.shape}>"
        if is_array and not isinstance(operand, Lazy)
        else repr(operand)
    )
