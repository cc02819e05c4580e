"""What becomes of the operators that pandas hands to numexpr, on long columns.

numexpr takes a Python number for 64 bits, and computes every power with the C library's `pow`.
"""

from __future__ import annotations

import functools
import operator
import sys
from typing import Any

import numpy as np

from ..._adapters.operations import Args, Function
from ..ir.draft import Declined
from .means import COMPARISONS, SCALARS

_EXACT = (operator.add, operator.sub, operator.mul, operator.truediv, *COMPARISONS)
_WIDE = {"int64", "float64"}
_TAKEN = {"bool", "int32", "float32", *_WIDE}


def equivalent(function: Function, operands: Args) -> Function:
    """Return what gives pandas' bytes for an operator on these arrays and numbers, or decline."""
    columns = [value for value in operands if type(value) not in SCALARS]
    names = {column.dtype.name for column in columns}
    if function not in (*_EXACT, operator.pow) or not (
        names <= _TAKEN and is_used(columns[0].size)
    ):
        return function
    numbers = {np.asarray(value).dtype.name for value in operands if type(value) in SCALARS}
    if function is operator.pow:
        if names == {"float64"} and numbers <= _WIDE and _has_numpys_pow():
            return np.float_power
    elif (names <= {"bool", *_WIDE} and numbers <= _WIDE) or (names, numbers) == (
        {"float32"},
        set(),
    ):
        return function
    raise Declined("pandas hands it to numexpr, whose result may not be NumPy's")


def is_used(rows: int) -> bool:
    expressions: Any = sys.modules["pandas.core.computation.expressions"]
    return expressions.USE_NUMEXPR and rows > expressions._MIN_ELEMENTS


@functools.cache
def _has_numpys_pow() -> bool:
    """Return whether numexpr's `pow` has NumPy's bits.

    A build may have another maths library, and two differ in one item of 1,000.
    """
    numexpr, bases = sys.modules["numexpr"], np.linspace(0.1, 9, 20_000)
    operands = {"a": bases, "b": bases[::-1] - 4}
    theirs = numexpr.evaluate("a ** b", operands)
    return not numexpr.use_vml and np.array_equal(theirs, np.float_power(*operands.values()))
