"""Reductions of formulas and of stored arrays, with the same jobs for numexpr and as Numba loops.

`CASES[name](side)` gives a function and its arguments: side * side float64 items, and a mask.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from ..harness.contenders import parallel_loop

# Without leave to reorder a sum, Numba would not use vectors for it.
reordering_loop = parallel_loop(fastmath={"reassoc", "nsz"})
BAND = 256  # columns that a thread takes at a time


def masked_sum(m, x, y):
    return np.where(m, x * 3, y).sum()


def column_errors(x, y):
    return ((x - y) ** 2).mean(axis=0)


def row_errors(x, y):
    return abs(x - y).max(axis=1)


def spread(x, y):
    return (x * y).std()


def valid_means(m, x):
    return np.nanmean(np.where(m, x, np.nan), axis=0)


def total(x):
    return x.sum()


def column_peaks(x):
    return x.max(axis=0)


def short_sums(points):
    return points.sum(axis=1)


def short_peaks(points):
    return points.max(axis=1)


@reordering_loop
def _masked_sum(m, x, y):
    result = 0.0
    for i in numba.prange(len(x)):
        for j in range(x.shape[1]):
            chosen, other = x[i, j] * 3, y[i, j]
            result += chosen if m[i, j] else other
    return result


@parallel_loop
def _column_errors(x, y):
    sums = np.zeros(x.shape[1])
    for band in numba.prange(-(-len(sums) // BAND)):
        columns = slice(band * BAND, (band + 1) * BAND)
        for i in range(len(x)):
            part, a, b = sums[columns], x[i, columns], y[i, columns]
            for j in range(len(part)):
                part[j] += (a[j] - b[j]) ** 2
    return sums / len(x)


@parallel_loop
def _row_errors(x, y):
    out = np.empty(len(x))
    for i in numba.prange(len(x)):
        most = 0.0
        for j in range(x.shape[1]):
            most = max(most, abs(x[i, j] - y[i, j]))
        out[i] = most
    return out


@reordering_loop
def _spread(x, y):
    summed, squares = 0.0, 0.0
    for i in numba.prange(len(x)):
        for j in range(x.shape[1]):
            summed += x[i, j] * y[i, j]
    for i in numba.prange(len(x)):
        for j in range(x.shape[1]):
            squares += (x[i, j] * y[i, j] - summed / x.size) ** 2
    return np.sqrt(squares / x.size)


@parallel_loop
def _valid_means(m, x):
    sums, counts = np.zeros(x.shape[1]), np.zeros(x.shape[1])
    for band in numba.prange(-(-len(sums) // BAND)):
        columns = slice(band * BAND, (band + 1) * BAND)
        for i in range(len(x)):
            part, count, chosen, row = sums[columns], counts[columns], m[i, columns], x[i, columns]
            for j in range(len(part)):
                value = row[j]
                valid = chosen[j] & (value == value)
                part[j] += value if valid else 0.0
                count[j] += valid
    return sums / counts


@reordering_loop
def _total(x):
    return x.sum()


@parallel_loop
def _column_peaks(x):
    peaks = x[0].copy()
    for band in numba.prange(-(-len(peaks) // BAND)):
        columns = slice(band * BAND, (band + 1) * BAND)
        for i in range(len(x)):
            part, row = peaks[columns], x[i, columns]
            for j in range(len(part)):
                part[j] = max(part[j], row[j])
    return peaks


@parallel_loop
def _short_sums(points):
    return points[:, 0] + points[:, 1] + points[:, 2]


@parallel_loop
def _short_peaks(points):
    return np.maximum(np.maximum(points[:, 0], points[:, 1]), points[:, 2])


def _case(function):
    def make(side):
        rng = np.random.default_rng(0)
        makers = {
            "m": lambda: rng.random((side, side)) < 0.7,
            "x": lambda: rng.random((side, side)),
            "y": lambda: rng.random((side, side)),
            "points": lambda: rng.random((side * side // 3, 3)),
        }
        code = function.__code__
        return function, *(makers[name]() for name in code.co_varnames[: code.co_argcount])

    return make


def _numexpr_spread(run, x, y):
    values = {"x": x, "y": y, "mean": run("sum(x * y)") / x.size}
    return np.sqrt(run("sum((x * y - mean) ** 2)", values) / x.size)


# `run` is `numexpr.evaluate`, which finds the arrays among its caller's variables.
NUMEXPR: dict[str, Callable[..., Any]] = {
    "masked_sum": lambda run, m, x, y: run("sum(where(m, x * 3, y))"),
    "column_errors": lambda run, x, y: run("sum((x - y) ** 2, 0)") / len(x),
    "row_errors": lambda run, x, y: run("max(abs(x - y), 1)"),
    "spread": _numexpr_spread,
    "valid_means": lambda run, m, x: (
        run("sum(where(m & (x == x), x, 0), 0)") / run("sum(where(m & (x == x), 1, 0), 0)")
    ),
    "total": lambda run, x: run("sum(x)"),
    "column_peaks": lambda run, x: run("max(x, 0)"),
    "short_sums": lambda run, points: run("sum(points, 1)"),
    "short_peaks": lambda run, points: run("max(points, 1)"),
}
LOOPS = {name: globals()[f"_{name}"] for name in NUMEXPR}
CASES = {name: _case(globals()[name]) for name in NUMEXPR}
