"""The sections of docs/performance.md: which tables each measures, and how it prints them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..benchmarks import (
    arithmetic,
    assignments,
    calls,
    card,
    fused,
    indices,
    jobs,
    launches,
    layouts,
    libraries,
    random_layouts,
    startup,
    statements,
)
from ..benchmarks import counts as counted
from ..benchmarks.table import Results, Table
from . import comparison, counts, gpu, host


class Part(NamedTuple):
    table: Table
    text: Callable[[Results], str]
    chart: comparison.Comparison | None = None  # saved under the section's name


def _without_means(compared: comparison.Comparison) -> Callable[[Results], str]:
    """For rows so unlike one another that their mean would say nothing."""
    return partial(compared.table, means=False)


ON_HOST = {
    "functions": [Part(fused.TABLE, host.function_times, comparison.FUNCTIONS)],
    "statements": [Part(statements.TABLE, host.statement_times, comparison.STATEMENTS)],
    "arithmetic": [
        Part(arithmetic.POLYNOMIAL, partial(host.arithmetic_times, comparison.POLYNOMIAL)),
        Part(arithmetic.COSTLY_BRANCHES, partial(host.arithmetic_times, comparison.BRANCHES)),
    ],
    "host": [Part(layouts.TABLE, host.layout_times)],
    "random": [Part(random_layouts.TABLE, host.random_times)],
    "sizes": [Part(layouts.SIZES, host.size_times)],
    "indices": [Part(indices.TABLE, host.index_times)],
    "assignments": [Part(assignments.TABLE, _without_means(comparison.ASSIGNMENTS))],
    "jobs": [Part(jobs.TABLE, _without_means(comparison.JOBS))],
    "libraries": [Part(libraries.TABLE, _without_means(comparison.LIBRARIES))],
    "calls": [
        Part(calls.SMALL_CALLS, _without_means(comparison.CALLS)),
        Part(calls.LARGER_CALLS, _without_means(comparison.CALLS)),
    ],
    "startup": [
        Part(startup.WHOLE_SCRIPTS, _without_means(comparison.SCRIPTS)),
        Part(startup.FIRST_CALLS, host.first_call_times),
    ],
}
ON_CARD = {
    "device_functions": [Part(card.FUNCTIONS, partial(gpu.times, comparison.CARD_FUNCTIONS))],
    "device": [Part(card.LAYOUTS, gpu.layout_times)],
    "device_statements": [Part(card.STATEMENTS, partial(gpu.times, comparison.CARD_STATEMENTS))],
    "device_views": [Part(card.VIEWS, partial(gpu.times, comparison.CARD_VIEWS))],
    "device_indices": [Part(card.INDICES, partial(gpu.times, comparison.CARD_INDICES))],
    "tuning": [Part(card.TUNING, gpu.tuning_times)],
}
ON_SIMULATOR = {
    "launches": [
        Part(launches.TABLE, gpu.launch_times),
        Part(launches.FUNCTION, _without_means(comparison.LAUNCHES_OF_FUNCTIONS)),
    ],
    "counts": [
        Part(counted.LAYOUTS, counts.layout_counts),
        Part(counted.STATEMENTS, counts.statement_counts),
        Part(counted.INDICES, counts.index_counts),
    ],
    "function_counts": [Part(counted.FUNCTIONS, counts.function_counts)],
    "view_counts": [Part(counted.VIEWS, counts.view_counts)],
}
SECTIONS = ON_HOST | ON_CARD | ON_SIMULATOR
