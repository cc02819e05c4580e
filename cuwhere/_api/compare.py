"""`compare`, `isnan` and `isfinite`: conditions computed inside the pass."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from .._adapters.routing import plain
from .._plan.access import CUDA
from .._plan.dtypes import BOOL, PYTHON_NUMBERS, is_modest, is_number
from .._plan.shapes import broadcast_shape
from .._plan.tape import Sink
from .._settings import settings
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

    __slots__ = ("_graph", "_op", "_operands", "_source", "shape")
    dtype = BOOL

    def __init__(self, op: str, a: Any, *b: Any) -> None:
        self._op, self._operands, self._source = op, [a, *b], None
        self._graph: Node | None = None
        is_real = type(a) is np.ndarray and a.ndim and a.dtype.kind in "iuf"
        if is_real and (not b or is_modest(b[0])):
            # Nothing can raise or warn, so the node can wait; a small call needs none.
            self._operands[0], self._source, self.shape = a.view(), a, a.shape
        else:
            self._build()

    def _build(self) -> None:
        operands = self._operands
        own = (type(o) is Comparison and not (o._graph or o._source is not None) for o in operands)
        arguments: Any = [None] if any(own) else [operand_of(o, converts=False) for o in operands]
        if None in arguments:
            self.shape = broadcast_shape([*map(_shape_of, operands)], "ab")
            return
        for at, argument in enumerate(arguments):
            if type(argument) is Leaf and argument.shape:
                operands[at] = argument.data  # the view, which keeps its dtype
        if self._source is not None:
            arguments[0].source = self._source
        if all(type(argument) in PYTHON_NUMBERS for argument in arguments):
            arguments = [*map(leaf, arguments)]
        # Unlike an expression, it warns of a scalar that overflows, as NumPy would here.
        self._graph = node = applied(UFUNCS[self._op], arguments, None, np.asarray)[0]
        self.shape = node.shape
        if node.home is CUDA and not all(is_number(operand.dtype) for operand in node.operands):
            raise TypeError(f"no device kernel can compute {self!r} in {node.operands[0].dtype}")

    @property
    def _node(self) -> Node | Leaf:  # type: ignore[override]
        if self._graph is None and self._source is not None:
            self._build()
        return self._graph or leaf(self.materialize())

    def _if_small(self) -> np.ndarray | None:
        is_small = self._source is not None and self._operands[0].size < settings.min_size
        return UFUNCS[self._op](*self._operands) if is_small else None

    def materialize(self) -> Any:
        if (small := self._if_small()) is not None:
            return small
        if self._graph or self._source is not None:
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
