"""`compare`, `isnan` and `isfinite`: conditions computed inside the pass."""

from __future__ import annotations

import operator
from typing import Any, Literal

import numpy as np

from .._adapters.routing import plain
from .._plan.access import CUDA
from .._plan.dtypes import BOOL, is_modest, is_number
from .._plan.shapes import broadcast_shape
from .._settings import settings
from .expression import materialized
from .lazy import Lazy
from .node import Node
from .operands import is_foreign_scalar, node_of, operand_of
from .ufuncs import OPERATORS as UFUNC_OF
from .ufuncs import applied

OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
UFUNCS = {op: UFUNC_OF[function] for op, function in OPERATORS.items()}
UFUNCS |= {"isnan": np.isnan, "isfinite": np.isfinite}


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


class Comparison(Lazy[Any]):
    """A node that remembers its arguments. Of another library's values it has no node, and is that
    library's own comparison, with its units and alignment."""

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
            self._graph = node = self._built()
            shapes = [*map(_shape_of, self._operands)]
            self.shape = node.type.shape if node else broadcast_shape(shapes, "ab")

    def _built(self) -> Node | None:
        given = self._operands
        if any(type(o) is Comparison and not o._has_node() for o in given):
            return None
        operands: list[Any] = [operand_of(o, converts=False) for o in given]
        if None in operands:
            return None
        for at, operand in enumerate(operands):
            if isinstance(operand, Node) and operand.type.shape and not isinstance(given[at], Lazy):
                given[at] = operand.data  # the view, which keeps its dtype
        if self._source is not None:  # one leaf with the array's other uses
            operands[0].source, operands[0].key = self._source, (id(self._source), operands[0].type)
        if not any(isinstance(operand, Node) for operand in operands):
            operands = [*map(node_of, operands)]
        # Unlike an expression, it warns of a scalar that overflows, as NumPy would here.
        node = applied(UFUNCS[self._op], operands, convert=np.asarray)
        for dtype in (operand.type.dtype for operand in node.operands):
            if node.type.home is CUDA and not is_number(dtype):
                raise TypeError(f"no device kernel can compute {self!r} in {dtype}")
        return node

    def _has_node(self) -> bool:
        return self._graph is not None or self._source is not None

    @property
    def _node(self) -> Node:  # type: ignore[override]
        if self._graph is None and self._source is not None:
            self._graph = self._built()
        return self._graph or node_of(self.materialize())

    def _if_under(self, size: int) -> np.ndarray | None:
        """Its value, if it is that small and NumPy can compute it without a warning."""
        is_small = self._source is not None and self._operands[0].size < size
        return UFUNCS[self._op](*self._operands) if is_small else None

    def materialize(self) -> Any:
        if (small := self._if_under(settings.min_size)) is not None:
            return small
        if self._has_node():
            return materialized(self._node)
        by_operator = self._op in OPERATORS and any(map(is_foreign_scalar, self._operands))
        result = (OPERATORS if by_operator else UFUNCS)[self._op](*map(plain, self._operands))
        return np.asarray(result) if isinstance(result, np.generic | bool) else result

    def __reduce__(self) -> tuple[object, ...]:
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
