"""What each case on the front page computes, and on how much."""

from __future__ import annotations

import inspect
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..benchmarks import calls, indices, startup, statements, views
from ..benchmarks.contenders import parts
from ..benchmarks.formulas import STATEMENTS
from ..benchmarks.table import Table
from ..benchmarks.workloads import HOST_SIZE, Maker, build


class About(NamedTuple):
    items: int  # of the largest array
    code: str


def _operand(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return repr(value)
    layout = "" if value.flags.c_contiguous else f", strides {value.strides}"
    return f"{value.dtype} {value.shape}{layout}"


def _about(code: str, names: Sequence[str], values: Sequence[Any]) -> About:
    """The code, and then a comment on each array or number that it is given."""
    plain = ((n, v) for n, v in zip(names, values) if isinstance(v, np.ndarray | int | float))
    comments = (f"# {name}: {_operand(value)}" for name, value in plain)
    return About(max(map(np.size, parts(values))), "\n".join([code.strip(), *comments]))


def _sources(function: Any) -> Iterator[str]:
    """Of a function or of a method's class, after those of the helpers that it calls."""
    scope, (owner, *_) = function.__globals__, function.__qualname__.split(".")
    source = inspect.getsource(scope[owner])
    for name, helper in scope.items():
        if inspect.isfunction(helper) and name != owner and f"{name}(" in source:
            yield from _sources(helper)
    yield source


def program(table: Table, row: str) -> About:
    function, *arguments = table.case(row)
    names = [*inspect.signature(function).parameters][: len(arguments)]
    is_a_library_s = ":" in row
    if is_a_library_s:
        return _about(f"{row.replace(':', '.')}({', '.join(names)})", names, arguments)
    return _about("\n".join(dict.fromkeys(_sources(function))), names, arguments)


def statement(row: str) -> About:
    chosen = (STATEMENTS | views.STATEMENTS)[row]
    code = textwrap.dedent(inspect.getsource(chosen.formula)).strip().removesuffix(",")
    is_lambda = code.startswith("lambda")
    code = code.partition(": ")[2] if is_lambda else textwrap.dedent(code.partition("\n")[2])
    names = [*inspect.signature(chosen.formula).parameters][1:]
    return _about(code.replace("xp.", "np."), names, chosen.leaves(Maker(statements.SIZE)))


def view(row: str) -> About:
    if row in views.STATEMENTS:
        return statement(row)
    operands = views.REGIONS[row](Maker(HOST_SIZE))
    return _about("where(mask, 0, crop, out=crop)", ["mask", "crop"], operands)


def layout(row: str) -> About:
    return _about("where(c, x, y)", "cxy", build(row))


def index(row: str) -> About:
    operands = indices.build(row, HOST_SIZE)
    code = "where(mask)" if len(operands) == 1 else "extract(mask, x)"
    return _about(code, ["mask", "x"], operands)


def call(row: str) -> About:
    return About(calls.SMALL_CASES[row].items, calls.SMALL_CASES[row].code)


def script(row: str) -> About:
    items, code = startup.SCRIPTS[row]
    return About(items, textwrap.dedent(code).strip().replace("SIZE", f"{items:_}"))


def first_call(row: str) -> About:
    return About(startup.FIRST_SIZES[row], "where(c, x, y)  # c: bool; x, y: float32")


def on_card(about: About, scale: float) -> About:
    """A card's arrays are larger than the host's, so the comments on their shapes do not hold."""
    code = (line for line in about.code.splitlines() if not line.startswith("# "))
    items = about.items * scale
    return About(round(round(items, 1 - int(math.log10(items)))), "\n".join(code))
