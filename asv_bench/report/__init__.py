"""The sections of docs/performance.md: which tables each measures, and how it prints them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..benchmarks import (
    assignments,
    calls,
    card,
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
from . import counts, gpu, host, overheads


class Part(NamedTuple):
    table: Table
    text: Callable[[Results], str]
    chart: Callable[[Results], str] | None = None  # saved under the section's name


ON_HOST = {
    "statements": [Part(statements.TABLE, host.statement_times, host.statement_chart)],
    "host": [Part(layouts.TABLE, host.layout_times, host.layout_chart)],
    "random": [Part(random_layouts.TABLE, host.random_times)],
    "sizes": [Part(layouts.SIZES, host.size_times)],
    "indices": [Part(indices.TABLE, host.index_times)],
    "assignments": [Part(assignments.TABLE, host.assignment_times)],
    "jobs": [Part(jobs.TABLE, host.job_times)],
    "libraries": [Part(libraries.TABLE, host.library_times)],
    "calls": [Part(calls.TABLE, overheads.call_times)],
    "startup": [
        Part(startup.WHOLE_SCRIPTS, overheads.script_times),
        Part(startup.FIRST_CALLS, overheads.first_call_times),
    ],
}
ON_CARD = {
    "device": [Part(card.LAYOUTS, gpu.layout_times)],
    "device_statements": [Part(card.STATEMENTS, gpu.statement_times)],
    "device_indices": [Part(card.INDICES, gpu.index_times)],
    "tuning": [Part(card.TUNING, gpu.tuning_times)],
}
SECTIONS = {
    **ON_HOST,
    **ON_CARD,
    "launches": [Part(launches.TABLE, overheads.launch_times)],
    "counts": [
        Part(counted.LAYOUTS, counts.layout_counts),
        Part(counted.STATEMENTS, counts.statement_counts),
        Part(counted.INDICES, counts.index_counts),
    ],
}
