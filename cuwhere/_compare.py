"""`compare`, `isnan` and `isfinite`: conditions computed inside the pass."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

import cuwhere

from ._access import Access, dense_strides
from ._dtypes import is_number, name_of
from ._operands import describe
from ._plan import broadcast_shape, memory_order
from ._routing import Lazy, materialized

OPERATORS: dict[str, Any] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
UFUNCS = {**OPERATORS, "isnan": np.isnan, "isfinite": np.isfinite}
MIRRORED = {">": "<", ">=": "<="}  # the kernels swap the operands instead

# The kernels compare these in a type that holds them exactly.
WORKING_DTYPES = {"bool": "uint8", "float16": "float32", "bfloat16": "float32"}


def compare(a: Any, op: str, b: Any) -> Comparison:
    """The condition `a op b`, for `op` in `< <= > >= == !=`, with NumPy's truth."""
    if not isinstance(op, str) or op not in OPERATORS:
        raise ValueError(f"op must be one of {' '.join(OPERATORS)}, not {op!r}")
    return Comparison(op, a, b)


def isnan(a: Any) -> Comparison:
    """The condition `np.isnan(a)`."""
    return Comparison("isnan", a)


def isfinite(a: Any) -> Comparison:
    """The condition `np.isfinite(a)`."""
    return Comparison("isfinite", a)


class Comparison(Lazy):
    dtype = np.dtype(bool)

    def __init__(self, op: str, *operands: Any) -> None:
        self._op = op
        self._operands = tuple(map(_comparable, operands))
        shapes = [o.shape if hasattr(o, "shape") else np.shape(o) for o in self._operands]
        self._homes = [describe(operand)[1][0] for operand in self._operands]
        if "dask" in self._homes:  # its extents may be unknown
            from dask.array.core import broadcast_shapes

            self.shape = broadcast_shapes(*shapes)
        else:
            self.shape = broadcast_shape(dict(zip("ab", shapes)))
        if "cuda" in self._homes and {"cpu", "foreign"} & {*self._homes}:
            raise TypeError(f"{self!r} mixes host and device arrays")
        # What the kernels run: a test, its operands and the dtypes that it reads them as.
        # Objects, which no kernel reads, stand until `_lower` finds better.
        self._lowered: tuple[str, tuple[Any, ...], tuple[np.dtype, ...]]
        self._lowered = op, self._operands, (np.dtype(object),) * len(operands)
        if "foreign" not in self._homes:
            self._lower()

    def _lower(self) -> None:
        test, operands = self._op, list(self._operands)
        weak = [type(operand) in (int, float, complex) for operand in operands]
        if all(weak):
            self._lowered = "nonzero", (self.materialize(),), (self.dtype,)
            return
        kinds = [type(o) if w else describe(o)[1][1] for o, w in zip(operands, weak)]
        loop = UFUNCS[test].resolve_dtypes((*kinds, None))[:-1]
        if not all(map(is_number, loop)):
            if "cuda" in self._homes:
                raise TypeError(f"no device kernel can compute {self!r} in {loop[0]}")
            return
        if any(weak):
            at = weak.index(True)
            if kinds[1 - at].kind in "iu" and kinds[at] is int:
                test, operands[at] = _within_range(test, at, operands[at], loop[at])
            operands[at] = np.asarray(operands[at], loop[at])
        dtypes = [np.dtype(WORKING_DTYPES.get(name, name)) for name in map(name_of, loop)]
        step = -1 if test in MIRRORED else 1
        name = UFUNCS[MIRRORED.get(test, test)].__name__
        self._lowered = name, tuple(operands[::step]), tuple(dtypes[::step])

    def materialize(self) -> Any:
        if "cuda" in self._homes:  # CuPy's own ufuncs flush subnormals to zero
            return cuwhere.where(self, True, False)
        result = UFUNCS[self._op](*map(materialized, self._operands))
        return np.asarray(result) if isinstance(result, np.generic) else result

    def _unfilled(self) -> Any:
        """An array that plans as the materialised one would, made without reading data."""
        if {"dask", "foreign"} & {*self._homes}:
            return self
        signatures = [Access(*describe(operand)[1]) for operand in self._operands]
        strides = dense_strides(self.shape, 1, memory_order("K", len(self.shape), signatures))
        if "cuda" not in self._homes:
            return np.ndarray(self.shape, bool, strides=strides)
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(max(access.device for access in signatures)):
            return cupy.ndarray(self.shape, bool, strides=strides)

    def __reduce__(self) -> tuple[Any, ...]:
        return Comparison, (self._op, *self._operands)

    def __repr__(self) -> str:
        a, *b = (
            f"<{o.dtype} {o.shape}>" if getattr(o, "ndim", 0) and hasattr(o, "dtype") else repr(o)
            for o in self._operands
        )
        return f"compare({a}, {self._op!r}, {b[0]})" if b else f"{self._op}({a})"


def _comparable(operand: Any) -> Any:
    if isinstance(operand, Comparison):
        return operand.materialize()
    return np.asarray(operand) if isinstance(operand, list | tuple) else operand


def _within_range(op: str, position: int, value: int, dtype: np.dtype) -> tuple[str, int]:
    """Restate a test against an integer that `dtype` cannot hold; its answer is constant."""
    limits = np.iinfo(dtype)
    if limits.min <= value <= limits.max:
        return op, value
    sample = [np.zeros((), dtype), value]
    if position == 0:
        return ("<=" if OPERATORS[op](*sample[::-1]) else ">"), limits.min
    return ("<=" if OPERATORS[op](*sample) else ">"), limits.max
