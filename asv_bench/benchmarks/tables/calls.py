"""Calls whose cost is the Python around the kernel, each beside the call that it replaces."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import cuwhere

from ..harness.contenders import check, checked, load_kernels, require
from ..harness.table import Case, Figures, Table
from ..harness.timing import ROUNDS, Batch, race, race_batches, race_checked, repeated
from ..harness.workloads import HOST_SIZE, TINY, Maker, build

REPLACED = "replaced call"
SMALL, COLUMN = 100, HOST_SIZE // 16


class Timed(NamedTuple):
    items: int
    code: str  # cuwhere's side
    measure: Callable[[], Figures]


Cases = dict[str, Timed]


def new_shapes(size: int, ndim: int, place: Callable[[Any], Any] = np.asarray) -> list[Batch]:
    """Batches of views of about `size` items, with no shape twice among them all."""
    batches, each = 2 * ROUNDS + 1, 4 if TINY else 64 if size < 500_000 else 16
    spread = math.ceil((batches * each) ** (1 / ndim))
    least, m = max(round(size ** (1 / ndim)) - spread // 2, 2), Maker(size)
    full = (least + spread,) * ndim
    # Long runs, because NumPy is at its fastest where it can predict the mask.
    arrays = [*map(place, (m.runs(full, 200), m.data(full), m.data(full)))]
    shapes = sorted(np.ndindex((spread,) * ndim), key=sum)[: batches * each]
    views = [tuple(a[tuple(slice(least + n) for n in shape)] for a in arrays) for shape in shapes]
    return [views[start::batches] for start in range(batches)]


def _never_repeated(size: int, ndim: int) -> Figures:
    functions: dict[str, Callable[..., Any]] = {"cuwhere": cuwhere.where, REPLACED: np.where}
    return race_checked(functions, new_shapes(size, ndim), REPLACED)


def _small(ours: str, theirs: str = "np.where(c, x, y)") -> Timed:
    def measure() -> Figures:
        c, x, y = build("dense_f32", SMALL)
        statements = {"cuwhere": ours, REPLACED: theirs}
        ways = {name: eval(f"lambda c, x, y, out: {code}") for name, code in statements.items()}
        return race_checked(ways, repeated(c, x - 128, y, np.ones_like(x)), REPLACED)

    return Timed(SMALL, ours, measure)


class Layer:
    def __init__(self, x: np.ndarray) -> None:
        self.x, self.slope = x, 0.125

    def activate(self) -> np.ndarray:
        return np.where(self.x > 0, self.x, self.slope * self.x)


def leaky_relu(x: np.ndarray) -> np.ndarray:
    return np.where(x > 0, x, 0.125 * x)


def longest_collatz(limit: int) -> int:
    longest = 0
    for number in range(1, limit):
        steps = 0
        while number > 1:
            number, steps = 3 * number + 1 if number % 2 else number // 2, steps + 1
        longest = max(longest, steps)
    return longest


OVERHEAD_CASES: dict[str, Callable[[np.ndarray], Case]] = {
    f"{SMALL} items as an argument": lambda x: (leaky_relu, x),
    f"{SMALL} items on self": lambda x: (Layer.activate, Layer(x)),
    "A loop of plain Python": lambda _: (longest_collatz, 50),
}


def _overhead_case(row: str) -> Case:
    return OVERHEAD_CASES[row](Maker(SMALL).signed(SMALL))


def _overhead(row: str) -> Figures:
    load_kernels()
    function, argument = _overhead_case(row)
    ways = {"cuwhere": cuwhere.fuse(function), REPLACED: function}
    return race_checked(ways, repeated(argument), REPLACED)


def _labelled(library: str, kind: str) -> Figures:
    arrays = build("dense_f32", COLUMN)
    labelled, expected = [*map(getattr(require(library), kind), arrays)], np.where(*arrays)
    calls = {
        "cuwhere": functools.partial(cuwhere.where, *labelled),
        REPLACED: functools.partial(np.where, *labelled),
    }
    return race({name: checked(call, expected) for name, call in calls.items()})


def _strings() -> Figures:
    operands = Maker(COLUMN).coin(COLUMN), "high", "low"
    ours, theirs = (functools.partial(where, *operands) for where in (cuwhere.where, np.where))
    return race({"cuwhere": checked(ours, theirs()), REPLACED: theirs})


def _tensors() -> Figures:
    torch, arrays = require("torch"), build("dense_f32", SMALL)
    where, tensors = require("cuwhere.torch").where, [*map(torch.tensor, arrays)]
    check(where(*tensors), np.where(*arrays))
    return race_batches({"cuwhere": where, REPLACED: torch.where}, repeated(*tensors)[1:])


def _new_shapes(*sizes: int) -> Cases:
    return {
        f"About {size:,} items, new {what}": Timed(
            size,
            f"cuwhere.where(c, x, y)  # a new {what} each call",
            functools.partial(_never_repeated, size, ndim),
        )
        for ndim, what in ((1, "length"), (2, "2-D crop"))
        for size in sizes
        if size <= max(HOST_SIZE, 1000)
    }


def _table(cases: Cases) -> Table:
    def measure(row: str) -> Figures:
        load_kernels()
        return cases[row].measure()

    return Table("call", [*cases], ["cuwhere", REPLACED], measure)


SMALL_CASES: Cases = {
    f"{SMALL} items": _small("cuwhere.where(c, x, y)"),
    f"{SMALL} items, with out=": _small("cuwhere.where(c, x, y, out=out)"),
    f"{SMALL} items, with dtype=": _small(
        "cuwhere.where(c, x, y, dtype='f8')", "np.where(c, x, y).astype('f8')"
    ),
    f"{SMALL} items, with compare": _small(
        "cuwhere.where(cuwhere.compare(x, '>', 0), x, y)", "np.where(x > 0, x, y)"
    ),
    f"{SMALL} items, leaky_relu with lazy": _small(
        "cuwhere.where((v := cuwhere.lazy(x)) > 0, v, 0.125 * v)", "np.where(x > 0, x, 0.125 * x)"
    ),
    f"{SMALL} items, cuwhere.torch.where": Timed(SMALL, "cuwhere.torch.where(c, x, y)", _tensors),
    **_new_shapes(1000, 10_000, 40_000),
}
_COLUMNS: dict[str, Callable[[], Figures]] = {
    "pandas columns": functools.partial(_labelled, "pandas", "Series"),
    "xarray DataArrays": functools.partial(_labelled, "xarray", "DataArray"),
    "String labels": _strings,
}
LARGER_CASES: Cases = _new_shapes(100_000, 1_000_000) | {
    f"{what}, {COLUMN:,} items": Timed(COLUMN, "cuwhere.where(c, x, y)", measure)
    for what, measure in _COLUMNS.items()
}
OVERHEADS = Table("call", [*OVERHEAD_CASES], ["cuwhere", REPLACED], _overhead, _overhead_case)
SMALL_CALLS, LARGER_CALLS = _table(SMALL_CASES), _table(LARGER_CASES)
