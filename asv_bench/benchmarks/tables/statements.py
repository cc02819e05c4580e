"""Whole statements on the host: `lazy`, the operators and the pass are all inside the time."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

import cuwhere

from ..harness.contenders import Call, available, checked, jitted, require
from ..harness.table import Figures, Table
from ..harness.timing import extra_bytes, race_with_and_without_spare, warm
from ..harness.workloads import HOST_SIZE, Maker, input_bytes
from ..programs.formulas import STATEMENTS, Leaves, Library, Statement
from ..rivals.stream import stream

SIZE = HOST_SIZE * 7 // 8
EAGER = "without lazy"  # `cuwhere.where`, with NumPy computing its operands


def with_numpy(statement: Statement, leaves: Leaves, where: Any = np.where) -> np.ndarray:
    xp = Library(where, np.log, np.select if where is np.where else None)
    with np.errstate(all="ignore"):
        return statement.formula(xp, *leaves)


def with_cuwhere(statement: Statement, leaves: Sequence[Any]) -> Any:
    xp, lazy = Library(cuwhere.where, np.log, cuwhere.select), cuwhere.lazy(*leaves)
    result = statement.formula(xp, *(lazy if len(leaves) > 1 else [lazy]))
    return result.materialize() if isinstance(result, cuwhere.Expression) else result


def _numexpr(statement: Statement, leaves: Leaves, expected: np.ndarray) -> Call:
    evaluate = require("numexpr").evaluate
    values: dict[str, Any] = dict(zip("abc", leaves))

    def name(literal: re.Match[str]) -> str:
        # A float literal would turn the whole statement into float64.
        values[key := f"k{len(values)}"] = np.float32(literal[0])
        return key

    text = re.sub(r"\d+\.\d+|nan|inf", name, statement.numexpr)
    if expected.itemsize >= 4:
        return functools.partial(evaluate, text, values)
    return lambda: evaluate(text, values, out=np.empty_like(expected), casting="unsafe")


def _contender(name: str, statement: Statement, leaves: Leaves, expected: np.ndarray) -> Call:
    if name == "stream":
        return stream(input_bytes(leaves), expected.nbytes)
    if name == "numpy":
        return lambda: with_numpy(statement, leaves)
    if name == "cuwhere":
        warm(call := functools.partial(with_cuwhere, statement, leaves))
        return checked(call, expected)
    if name == EAGER:
        return checked(lambda: with_numpy(statement, leaves, cuwhere.where), expected)
    if name == "numexpr":
        return checked(_numexpr(statement, leaves, expected), expected, exact=False)
    jnp = require("jax.numpy")
    # Nested `where`, because `jnp.select` stacks its choices and is the slower of the two.
    formula = functools.partial(statement.formula, Library(jnp.where, jnp.log))
    return checked(jitted(formula, leaves), expected, exact=False)


def _measure(row: str) -> Figures:
    statement = STATEMENTS[row]
    leaves = statement.leaves(Maker(SIZE))
    calls = available(
        _contender, TABLE.contenders, statement, leaves, with_numpy(statement, leaves)
    )
    times = race_with_and_without_spare(calls)
    return times | {f"{name} memory": extra_bytes(calls[name]) for name in TRACED}


TRACED = ["cuwhere", "numpy"]
TABLE = Table(
    "statement", [*STATEMENTS], ["cuwhere", "stream", EAGER, "numpy", "numexpr", "jax"], _measure
)
