"""What each case on the front page computes, and on how much."""

from __future__ import annotations

import inspect
import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..benchmarks.harness.contenders import parts, require
from ..benchmarks.harness.table import Case, Table
from ..benchmarks.harness.workloads import HOST_SIZE, Maker, build
from ..benchmarks.programs import repeated_programs, views
from ..benchmarks.programs.formulas import STATEMENTS
from ..benchmarks.tables import caller_times, calls, indices, startup, statements


class About(NamedTuple):
    items: int  # of the largest array
    code: str

    @property
    def size(self) -> str:
        return f"{self.items:,} items" if self.items > 1 else "no array"


def _pattern(mask: np.ndarray) -> str:
    flat = mask.ravel("K")
    runs = 1 + np.count_nonzero(flat[1:] != flat[:-1])
    share = 100 * np.count_nonzero(flat) / flat.size
    return f"{float(f'{share:.2g}'):g}% true, in runs of about {_rounded(flat.size / runs):,}"


def _rounded(count: float) -> int:
    """To two significant digits."""
    return round(round(count, 1 - int(math.log10(count))))


def _array(array: np.ndarray, earlier: Mapping[str, Any]) -> Iterator[str]:
    yield "masked " * np.ma.isMaskedArray(array) + f"{array.dtype} {array.shape}"
    if not array.flags.c_contiguous:
        yield "in Fortran order" if array.flags.f_contiguous else f"strided {array.strides}"
    if array.dtype == bool and array.size:
        yield _pattern(array)
    for name, other in earlier.items():
        if isinstance(other, np.ndarray) and np.may_share_memory(array, other):
            yield f"a view of the same array as {name}"


def _operand(value: Any, earlier: Mapping[str, Any]) -> str:
    if isinstance(value, np.ndarray):
        return ", ".join(_array(value, earlier))
    if hasattr(value, "sizes"):  # of xarray
        return f"{type(value).__name__} {dict(value.sizes)}"
    if hasattr(value, "columns"):
        return f"{type(value).__name__} {value.shape}"
    return repr(value) if isinstance(value, int | float) else ""


def _items(value: Any) -> int:
    if hasattr(value, "data_vars"):
        return max(variable.size for variable in value.values())
    return len(value) if hasattr(value, "columns") else max(map(np.size, parts(value)), default=0)


def _about(code: str, names: Sequence[str], values: Sequence[Any]) -> About:
    """The code, and then a comment on each array, table or number that it is given."""
    lines = [code.strip()]
    for at, (name, value) in enumerate(zip(names, values)):
        if words := _operand(value, dict(zip(names[:at], values))):
            lines.append(f"# {name}: {words}")
    return About(max(map(_items, values)), "\n".join(lines))


def _sources(function: Any) -> Iterator[str]:
    """Of a function or of a method's class, after those of the helpers that it calls."""
    scope, (owner, *_) = function.__globals__, function.__qualname__.split(".")
    source = re.sub(r"^@job.*\n", "", inspect.getsource(scope[owner]))  # which only lists it
    for name, helper in scope.items():
        if inspect.isfunction(helper) and name != owner and f"{name}(" in source:
            yield from _sources(helper)
    yield source


def program(table: Table, row: str) -> About:
    return _program(row, table.case(row))


def queued_program(row: str) -> About:
    if row == "black_scholes":
        require("scipy.special")
    return _program(row, repeated_programs.CASES[row](math.isqrt(caller_times.SIZE)))


def queued_function(row: str) -> About:
    return About(caller_times.SIZE, f"{row}(image)\n# image: float32")


def _program(row: str, case: Case) -> About:
    function, *arguments = case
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
    """A card's arrays are larger than the host's, so the shapes in the comments do not hold."""
    lines = (
        re.sub(r" \([-\d, ]*\)", "", line) if line.startswith("# ") else line
        for line in about.code.splitlines()
    )
    return About(_rounded(about.items * scale), "\n".join(lines))
