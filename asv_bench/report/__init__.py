"""The report's sections: which tables each measures, and how it prints and sums them up."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from functools import partial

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
from . import comparison, counts, gpu, host, programs, summary
from .comparison import Comparison
from .machine import machine
from .page import Block, Part


def _part(
    table: Table,
    text: Callable[[Comparison, Results], str],
    compared: Comparison,
    summaries: Callable[[Comparison], summary.Summaries] = summary.times,
) -> Part:
    return Part(table, partial(text, compared), summaries(compared))


def _unlike(table: Table, compared: Comparison) -> Part:
    """For rows so unlike one another that a mean of each column would say little."""
    return _part(table, partial(Comparison.table, means=False), compared)


def _library(table: Table, compared: Comparison) -> Part:
    by_median = partial(summary.times, typical=statistics.median)
    return _part(table, programs.library_times, compared, by_median)


def _on_card(table: Table, compared: Comparison, text: Callable[..., str] = gpu.times) -> Part:
    return _part(table, text, compared, summary.kernels_and_calls)


def _counted(table: Table, title: str, text: Callable[[Results], str]) -> Part:
    return Part(table, text, {title: counts.summary})


ON_HOST = {
    "applications": [_part(fused.APPLICATIONS, programs.large_times, comparison.APPLICATIONS)],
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
    "converting": [_library(fused.CONVERTING, comparison.CONVERTING)],
    "direct": [_library(fused.DIRECT, comparison.DIRECT)],
    "unpromising": [_part(fused.UNPROMISING, programs.unpromising_times, comparison.UNPROMISING)],
    "overheads": [_part(calls.OVERHEADS, programs.overhead_times, comparison.OVERHEADS)],
    "first_calls": [
        _part(fused.FIRST_CALLS, programs.times, comparison.FIRST_FUSED),
        _part(fused.SMALL_FIRST_CALLS, programs.times, comparison.SMALL_FIRST_FUSED),
    ],
    "reductions": [_part(fused.REDUCTIONS, programs.large_times, comparison.REDUCTIONS)],
    "scaling": [
        Part(
            fused.SCALING,
            programs.scaling_times,
            {"Growth with ten times the work": summary.growth},
        )
    ],
    "functions": [_part(fused.FUNCTIONS, programs.large_times, comparison.FUNCTIONS)],
    "small_functions": [_part(fused.SMALL_FUNCTIONS, programs.times, comparison.SMALL_FUNCTIONS)],
    "statements": [
        _part(
            statements.TABLE,
            host.statement_times,
            comparison.STATEMENTS,
            summary.with_and_without_spare,
        )
    ],
    "arithmetic": [
        _part(arithmetic.POLYNOMIAL, host.arithmetic_times, comparison.POLYNOMIAL),
        _part(arithmetic.COSTLY_BRANCHES, host.arithmetic_times, comparison.BRANCHES),
    ],
    "host": [
        _part(layouts.TABLE, host.layout_times, comparison.LAYOUTS, summary.with_and_without_spare)
    ],
    "random": [Part(random_layouts.TABLE, host.random_times, summary.times(comparison.RANDOM))],
    "sizes": [_part(layouts.SIZES, host.size_times, comparison.SIZES)],
    "indices": [_part(indices.TABLE, host.index_times, comparison.INDICES)],
    "assignments": [_unlike(assignments.TABLE, comparison.ASSIGNMENTS)],
    "jobs": [_unlike(jobs.TABLE, comparison.JOBS)],
    "libraries": [_unlike(libraries.TABLE, comparison.LIBRARIES)],
    "calls": [
        _unlike(calls.SMALL_CALLS, comparison.CALLS),
        _unlike(calls.LARGER_CALLS, comparison.LARGER_CALLS),
    ],
    "startup": [
        _unlike(startup.WHOLE_SCRIPTS, comparison.SCRIPTS),
        Part(
            startup.FIRST_CALLS, host.first_call_times, summary.first_calls(comparison.FIRST_CALLS)
        ),
    ],
}
ON_CARD = {
    "device_applications": [_on_card(card.APPLICATIONS, comparison.CARD_APPLICATIONS)],
    "device_reductions": [
        _on_card(card.REDUCTIONS, comparison.CARD_REDUCTIONS),
        _on_card(card.PASSES, comparison.CARD_PASSES),
    ],
    "device_functions": [_on_card(card.FUNCTIONS, comparison.CARD_FUNCTIONS)],
    "device": [_on_card(card.LAYOUTS, comparison.CARD_LAYOUTS, gpu.layout_times)],
    "device_statements": [_on_card(card.STATEMENTS, comparison.CARD_STATEMENTS)],
    "device_views": [_on_card(card.VIEWS, comparison.CARD_VIEWS)],
    "device_indices": [_on_card(card.INDICES, comparison.CARD_INDICES)],
    "tuning": [Part(card.TUNING, gpu.tuning_times, {})],
}
CALLER = {
    "launches": [
        _unlike(launches.TABLE, comparison.LAUNCHES),
        _unlike(launches.FUNCTION, comparison.LAUNCHES_OF_FUNCTIONS),
    ],
    "caller_times": [
        _part(caller_times.PROGRAMS, gpu.caller_times, comparison.CALLER_PROGRAMS),
        _part(caller_times.LIBRARY, gpu.caller_times, comparison.CALLER_LIBRARY),
    ],
}
COUNTS = {
    "application_counts": [
        _counted(
            counted.APPLICATIONS, "Applications", partial(counts.program_counts, "Application")
        )
    ],
    "reduction_counts": [
        _counted(counted.REDUCTIONS, "Reductions", partial(counts.program_counts, "Reduction"))
    ],
    "pass_counts": [_counted(counted.PASSES, "Passes", counts.pass_counts)],
    "counts": [
        _counted(counted.LAYOUTS, "Layouts", counts.layout_counts),
        _counted(counted.STATEMENTS, "Statements", counts.statement_counts),
        _counted(counted.INDICES, "Indices", counts.index_counts),
    ],
    "function_counts": [
        _counted(counted.FUNCTIONS, "Functions", partial(counts.program_counts, "Function"))
    ],
    "view_counts": [_counted(counted.VIEWS, "Views", counts.view_counts)],
}
# It compiles for minutes, and does not run cuwhere.
_IN_OUR_PLACE = {"Applications under `torch.compile` instead": summary.torch_compile}
ON_REQUEST = {
    "torch_compile": [Part(fused.TORCH_COMPILE, programs.torch_compile_times, _IN_OUR_PLACE)]
}
ON_SIMULATOR = CALLER | COUNTS
SECTIONS = ON_HOST | ON_CARD | ON_SIMULATOR | ON_REQUEST
BLOCKS = [
    Block("performance.md", "host", ON_HOST | ON_REQUEST, machine),
    Block("performance.md", "card", ON_CARD, gpu.device),
    Block("performance.md", "caller", CALLER, gpu.device),
    Block("simulator.md", "counts", COUNTS, gpu.device),
]
