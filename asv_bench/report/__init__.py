"""The sections of the manual's tables: which tables each measures, and how it prints them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..benchmarks.harness.table import Results, Table
from ..benchmarks.tables import (
    arithmetic,
    assignments,
    caller_times,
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
    wrapped,
)
from ..benchmarks.tables import counts as counted
from . import comparison, counts, gpu, host, programs


class Part(NamedTuple):
    table: Table
    text: Callable[[Results], str]
    chart: comparison.Comparison | None = None  # saved under the section's name


def _without_means(compared: comparison.Comparison) -> Callable[[Results], str]:
    """For rows so unlike one another that their mean would say nothing."""
    return partial(compared.table, means=False)


def _part(table: Table, text: Callable[..., str], compared: comparison.Comparison) -> Part:
    return Part(table, partial(text, compared))


def _charted(table: Table, compared: comparison.Comparison) -> Part:
    return Part(table, partial(programs.large_times, compared), compared)


ON_HOST = {
    "applications": [_charted(fused.APPLICATIONS, comparison.APPLICATIONS)],
    "small_applications": [
        _part(fused.SMALL_APPLICATIONS, programs.times, comparison.SMALL_APPLICATIONS)
    ],
    "loops": [
        _part(fused.TIME_LOOPS, programs.times, comparison.LOOPS),
        _part(fused.SMALLER_TIME_LOOPS, programs.times, comparison.SMALLER_LOOPS),
    ],
    "other_fields": [
        _part(fused.OTHER_FIELDS, programs.large_times, comparison.OTHER_FIELDS),
        _part(fused.SMALL_OTHER_FIELDS, programs.times, comparison.SMALL_OTHER_FIELDS),
    ],
    "wrapped": [
        _part(wrapped.JOBS_TABLE, programs.wrapped_times, comparison.WRAPPED_JOBS),
        _part(wrapped.FIELDS_TABLE, programs.wrapped_times, comparison.WRAPPED_FIELDS),
        _part(wrapped.UNPROMISING_TABLE, programs.wrapped_times, comparison.WRAPPED_UNPROMISING),
    ],
    "converting": [_part(fused.CONVERTING, programs.library_times, comparison.CONVERTING)],
    "direct": [_part(fused.DIRECT, programs.library_times, comparison.DIRECT)],
    "unpromising": [Part(fused.UNPROMISING, programs.unpromising_times)],
    "overheads": [Part(calls.OVERHEADS, programs.overhead_times)],
    "first_calls": [
        _part(fused.FIRST_CALLS, programs.times, comparison.FIRST_FUSED),
        _part(fused.SMALL_FIRST_CALLS, programs.times, comparison.SMALL_FIRST_FUSED),
    ],
    "reductions": [_part(fused.REDUCTIONS, programs.large_times, comparison.REDUCTIONS)],
    "scaling": [Part(fused.SCALING, programs.scaling_times)],
    "functions": [_part(fused.FUNCTIONS, programs.large_times, comparison.FUNCTIONS)],
    "small_functions": [_part(fused.SMALL_FUNCTIONS, programs.times, comparison.SMALL_FUNCTIONS)],
    "statements": [Part(statements.TABLE, host.statement_times)],
    "arithmetic": [
        _part(arithmetic.POLYNOMIAL, host.arithmetic_times, comparison.POLYNOMIAL),
        _part(arithmetic.COSTLY_BRANCHES, host.arithmetic_times, comparison.BRANCHES),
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
    "device_applications": [_part(card.APPLICATIONS, gpu.times, comparison.CARD_APPLICATIONS)],
    "device_reductions": [
        _part(card.REDUCTIONS, gpu.times, comparison.CARD_REDUCTIONS),
        _part(card.PASSES, gpu.times, comparison.CARD_PASSES),
    ],
    "device_functions": [_part(card.FUNCTIONS, gpu.times, comparison.CARD_FUNCTIONS)],
    "device": [Part(card.LAYOUTS, gpu.layout_times)],
    "device_statements": [_part(card.STATEMENTS, gpu.times, comparison.CARD_STATEMENTS)],
    "device_views": [_part(card.VIEWS, gpu.times, comparison.CARD_VIEWS)],
    "device_indices": [_part(card.INDICES, gpu.times, comparison.CARD_INDICES)],
    "tuning": [Part(card.TUNING, gpu.tuning_times)],
}
ON_SIMULATOR = {
    "launches": [
        Part(launches.TABLE, gpu.launch_times),
        Part(launches.FUNCTION, _without_means(comparison.LAUNCHES_OF_FUNCTIONS)),
    ],
    "caller_times": [
        Part(caller_times.PROGRAMS, partial(gpu.caller_times, "Program")),
        Part(caller_times.LIBRARY, partial(gpu.caller_times, "Function")),
    ],
    "application_counts": [
        Part(counted.APPLICATIONS, partial(counts.program_counts, "Application"))
    ],
    "reduction_counts": [Part(counted.REDUCTIONS, partial(counts.program_counts, "Reduction"))],
    "pass_counts": [Part(counted.PASSES, counts.pass_counts)],
    "counts": [
        Part(counted.LAYOUTS, counts.layout_counts),
        Part(counted.STATEMENTS, counts.statement_counts),
        Part(counted.INDICES, counts.index_counts),
    ],
    "function_counts": [Part(counted.FUNCTIONS, partial(counts.program_counts, "Function"))],
    "view_counts": [Part(counted.VIEWS, counts.view_counts)],
}
# It compiles for minutes, and does not run cuwhere.
ON_REQUEST = {"torch_compile": [Part(fused.TORCH_COMPILE, programs.torch_compile_times)]}
SECTIONS = ON_HOST | ON_CARD | ON_SIMULATOR | ON_REQUEST
