"""Timing in turns, and Markdown tables of the results."""

from __future__ import annotations

import contextlib
import math
import statistics
import time
import timeit
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .benchmarks.contenders import Call

ROUNDS = 7
TURN = 0.03  # seconds of calls for each contender in a round; at least two calls
PAUSE = 0.05  # lets the last contender's spinning workers go to sleep


def race(calls: Mapping[str, Call]) -> dict[str, float]:
    """The best time of each, over rounds in which all take turns."""
    best = dict.fromkeys(calls, math.inf)
    for _ in range(ROUNDS):
        for name, call in calls.items():
            time.sleep(PAUSE)
            end, count = time.perf_counter() + TURN, 0
            while count < 2 or time.perf_counter() < end:
                start = time.perf_counter()
                result = call()
                best[name] = min(best[name], time.perf_counter() - start)
                del result
                count += 1
    return best


def race_short(calls: Mapping[str, Call]) -> dict[str, float]:
    """The same for calls too short to time singly."""
    rounds = [
        {name: timeit.timeit(call, number=20) / 20 for name, call in calls.items()}
        for _ in range(100 * ROUNDS)
    ]
    return {name: min(times[name] for times in rounds) for name in calls}


def available(build: Callable[..., Call], names: Iterable[str], *arguments: Any) -> dict[str, Call]:
    calls = {}
    for name in names:
        with contextlib.suppress(NotImplementedError):
            calls[name] = build(name, *arguments)
    return calls


def table(header: Sequence[str], rows: Mapping[str, Sequence[float | None]], mean: int = 0) -> str:
    """With `mean`, a last row holds the geometric means of the full columns from that one on."""
    if mean:
        means = [
            statistics.geometric_mean(column) if at >= mean and None not in column else None
            for at, column in enumerate(zip(*rows.values()), start=1)
        ]
        rows = {**rows, "geometric mean": means}
    lines = [header, ["---", *["---:"] * (len(header) - 1)]]
    lines += [[name, *map(number, values)] for name, values in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return ""
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
