"""The host's time for a small call on CuPy arrays, beside the call that it replaces."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import cuwhere

from ..harness.contenders import check, require, to_numpy
from ..harness.cuda import SIMULATOR, gpu, gpu_name, to_device
from ..harness.outcomes import respelled
from ..harness.table import Figures, Table
from ..harness.timing import race_batches, repeated
from ..harness.workloads import Maker, build
from ..programs.formulas import STATEMENTS
from .calls import REPLACED, new_shapes

SIZE = 1000


class Case(NamedTuple):
    way: str
    new_axes: int = 0  # how many axes have a new length at each call


CASES = {
    "cuwhere.where": Case("direct"),
    "cupy.where after install()": Case("cupy"),
    "np.where after install()": Case("numpy"),
    "Prepared": Case("prepared"),
    "Prepared, with out=": Case("out"),
    "cuwhere.where, new length each call": Case("direct", 1),
    "cupy.where after install(), new length each call": Case("cupy", 1),
    "cuwhere.where, new 2-D crop each call": Case("direct", 2),
    "cupy.where after install(), new 2-D crop each call": Case("cupy", 2),
    "leaky_relu with lazy": Case("lazy"),
}


def _leaky(where: Callable[..., Any], lazy: Callable[..., Any], _c: Any, x: Any, _y: Any) -> Any:
    x = lazy(x)
    return where(x > 128, x, 0.125 * x)


def _ways(way: str, operands: tuple[Any, ...]) -> tuple[Callable[..., Any], ...]:
    """cuwhere's function, the one it replaces, and NumPy's."""
    cupy = gpu()
    if way == "lazy":
        pairs = (cuwhere.where, cuwhere.lazy), (cupy.where, lambda x: x), (np.where, lambda x: x)
        return tuple(functools.partial(_leaky, *pair) for pair in pairs)
    if way == "numpy":
        return np.where, np.where, np.where
    if way == "cupy":
        with cuwhere.install():
            ours = cupy.where
    elif way == "direct":
        ours = cuwhere.where
    else:
        ours = cuwhere.prepare(*operands)
        if way == "out":
            ours = functools.partial(ours, out=operands[1].copy())
    return ours, cupy.where, np.where


def only_the_host() -> contextlib.AbstractContextManager[None]:
    """A simulated launch would run its kernel on this thread, inside the time."""
    return require(SIMULATOR).dry() if gpu_name() == SIMULATOR else contextlib.nullcontext()


def _measure(row: str) -> Figures:
    case, cupy = CASES[row], gpu()
    if case.new_axes:
        first, *batches = new_shapes(SIZE, case.new_axes, cupy.asarray)
    else:
        first, *batches = repeated(*to_device(build("dense_f32", SIZE)))
    ours, theirs, oracle = _ways(case.way, first[0])
    during = cuwhere.install if case.way in ("cupy", "numpy") else contextlib.nullcontext
    for operands in first:
        expected = oracle(*map(to_numpy, operands))
        check(theirs(*operands), expected)
        with during():
            check(ours(*operands), expected)
    with only_the_host():
        return race_batches({"cuwhere": ours, REPLACED: theirs}, batches, {"cuwhere": during})


def _huber(x: Any, y: Any) -> Any:
    d = x - y
    return np.where(abs(d) <= 1, 0.5 * d * d, abs(d) - 0.5)


def _huber_with_limit(x: Any, y: Any, limit: float) -> Any:
    d = x - y
    return np.where(abs(d) <= limit, 0.5 * d * d, abs(d) - 0.5)


def _lazily(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arrays: function(*cuwhere.lazy(*arrays))


CHANGING = "huber with fuse, and a new scalar each call"
HUBERS: dict[str, Callable[..., Any]] = {
    "huber with fuse": lambda function: cuwhere.fuse(function),
    CHANGING: lambda function: cuwhere.fuse(function),
    "huber with fuse(trace_once=True)": lambda function: cuwhere.fuse(trace_once=True)(function),
    "huber with lazy": _lazily,
}


def _whole_function(row: str) -> Figures:
    cupy, leaves = gpu(), STATEMENTS["huber"].leaves(Maker(SIZE))
    function: Callable[..., Any] = _huber
    batches = repeated(*to_device(leaves))
    if row == CHANGING:
        function, limits = _huber_with_limit, itertools.count(1, 2**-16)
        batches = [[(*arrays, float(next(limits))) for arrays in batch] for batch in batches]
    unfused, first = respelled(function, cupy), batches[0][0]
    ways = {"cuwhere": HUBERS[row](function), "cupy": unfused, "cupy.fuse": cupy.fuse(unfused)}
    for name, way in ways.items():
        check(way(*first), function(*leaves, *first[2:]), exact=name == "cuwhere")
    with only_the_host():
        return race_batches(ways, batches[1:])


FUNCTION = Table("function", [*HUBERS], ["cuwhere", "cupy", "cupy.fuse"], _whole_function)
TABLE = Table("call", [*CASES], ["cuwhere", REPLACED], _measure)
