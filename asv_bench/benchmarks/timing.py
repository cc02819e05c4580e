"""Times taken in turns, so that a machine's drift falls on all contenders alike; peak memory."""

from __future__ import annotations

import contextlib
import math
import os
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .contenders import Call, check
from .table import Figures
from .workloads import TINY

ROUNDS = 1 if TINY else int(os.environ.get("CUWHERE_BENCH_ROUNDS", 5))
TURN = 0 if TINY else 0.03  # seconds of calls for each contender in a round
PAUSE = 0 if TINY else 0.05  # lets the last contender's spinning workers go to sleep

Batch = Sequence[tuple[Any, ...]]


def race(calls: Mapping[str, Call], turn: float = TURN, pause: float = PAUSE) -> Figures:
    """The best seconds of each, over rounds in which all take turns."""
    best = dict.fromkeys(calls, math.inf)
    for _ in range(ROUNDS):
        for name, call in calls.items():
            time.sleep(pause)
            end = time.perf_counter() + turn
            while True:
                start = time.perf_counter()
                result = call()
                best[name] = min(best[name], time.perf_counter() - start)
                del result
                if time.perf_counter() >= end:
                    break
    return best


def race_batches(
    functions: Mapping[str, Callable[..., Any]],
    batches: Sequence[Batch],
    during: Mapping[str, Callable[[], Any]] = {},
) -> Figures:
    """For calls too short to time singly: the mean seconds of a call, in its best batch.

    `during` gives the context manager, if any, that a contender runs under.
    """
    best = dict.fromkeys(functions, math.inf)
    turns = [*functions.items()]
    for batch in batches:
        turns.reverse()  # whoever goes first brings the batch into the cache for the rest
        for name, function in turns:
            with during.get(name, contextlib.nullcontext)():
                start = time.perf_counter()
                for arguments in batch:
                    function(*arguments)
                best[name] = min(best[name], (time.perf_counter() - start) / len(batch))
    return best


def race_checked(
    functions: Mapping[str, Callable[..., Any]], batches: Sequence[Batch], oracle: str
) -> Figures:
    """The first batch is checked instead of timed, so that the others' shapes are still new."""
    for arguments in batches[0]:
        for function in functions.values():
            check(function(*arguments), functions[oracle](*arguments))
    return race_batches(functions, batches[1:])


def repeated(*arguments: Any) -> list[Batch]:
    return [[arguments], *[[arguments] * 50] * (1 if TINY else 40 * ROUNDS)]


def extra_bytes(call: Call) -> float:
    """Peak memory beyond the result, by NumPy's and Python's own accounting."""
    tracemalloc.start()
    try:
        result = call()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return peak - sum(part.nbytes for part in (result if type(result) is tuple else [result]))
