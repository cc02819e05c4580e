"""Times taken in turns, so that a machine's drift falls on all contenders alike; peak memory."""

from __future__ import annotations

import contextlib
import math
import os
import time
import tracemalloc
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import cuwhere

from .contenders import Call, check, parts
from .table import Figures
from .workloads import TINY, input_bytes

ROUNDS = 1 if TINY else int(os.environ.get("CUWHERE_BENCH_ROUNDS", 4))
TURN = 0 if TINY else 0.02  # seconds of calls for each contender in a round
WARM_UP = 0 if TINY else 0.2  # seconds
PATIENCE = 0.25  # seconds of calls, after which a slow contender sits out the other rounds
NO_SPARE = "cuwhere, spare_memory=0"

Batch = Sequence[tuple[Any, ...]]


def settle() -> None:
    """Waits until no thread spins, as the workers of OpenMP do for a while after each loop."""
    for _ in range(0 if TINY else 50):
        before = time.process_time()
        time.sleep(0.01)  # a tick of the clock that charges other threads
        if time.process_time() - before < 0.002:
            return


def seconds(call: Call) -> float:
    start = time.perf_counter()
    _result = call()  # freed after the clock has stopped
    return time.perf_counter() - start


def nothing() -> None:
    pass


def warm(call: Call, reset: Call = nothing) -> None:
    """cuwhere compiles a formula only once interpreting it has taken some tens of milliseconds.

    A call that compiles must not use up the time, so every call counts as the quickest did.
    """
    times: list[float] = []
    while (len(times) - 1) * min(times, default=0) < WARM_UP:
        reset()
        times.append(seconds(call))


def race(
    calls: Mapping[str, Call],
    turn: float = TURN,
    between: Call = settle,
    reset: Call = nothing,
    during: Mapping[str, Callable[[], Any]] = {},
) -> Figures:
    """The best seconds of each, over rounds in which all take turns.

    `between` runs before each turn and `reset` before each call, both outside the clock.
    `during` gives the context manager, if any, that a contender's turn runs under.
    """
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            if sum(times[name][1:]) > PATIENCE:  # one slow call may be a trial of `fuse`'s
                continue
            between()
            with during.get(name, contextlib.nullcontext)():
                end = time.perf_counter() + turn
                while True:
                    reset()
                    times[name].append(seconds(call))
                    if time.perf_counter() >= end:
                        break
    return {name: min(times[name]) for name in calls}


def race_with_and_without_spare(calls: Mapping[str, Call]) -> Figures:
    """As `race`, with cuwhere also timed as NO_SPARE, where each result takes new memory."""

    @contextlib.contextmanager
    def after_one_call() -> Iterator[None]:  # as the turn without spare memory gave it all back
        calls["cuwhere"]()
        yield

    during = {"cuwhere": after_one_call, NO_SPARE: lambda: cuwhere.options(spare_memory=0)}
    return race({**calls, NO_SPARE: calls["cuwhere"]}, during=during)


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


def peak_bytes(call: Call) -> float:
    """By NumPy's and Python's own accounting."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def extra_bytes(call: Call) -> float:
    """Peak memory beyond the result."""
    return peak_bytes(call) - input_bytes(parts(call()))
