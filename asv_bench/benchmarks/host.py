"""The host's graphs in asv."""

from __future__ import annotations

from .harness.graph import Measured, graph, measured
from .tables import calls, fused, indices, layouts, startup, statements, wrapped


class Applications:
    track_time = graph(fused.APPLICATIONS, "Applications: time")
    track_memory = graph(
        fused.APPLICATIONS, "Applications: extra memory", "bytes", fused.TRACED, fused.EXTRA
    )
    track_agreement = graph(
        fused.APPLICATIONS, "Applications: agreement with NumPy", "grade", key=fused.AGREES
    )

    def setup_cache(self) -> Measured:
        return measured(fused.APPLICATIONS)


class SmallApplications:
    track_time = graph(fused.SMALL_APPLICATIONS, "Applications on smaller arrays: time")

    def setup_cache(self) -> Measured:
        return measured(fused.SMALL_APPLICATIONS)


class OtherFields:
    track_time = graph(fused.OTHER_FIELDS, "Untuned applications: time")

    def setup_cache(self) -> Measured:
        return measured(fused.OTHER_FIELDS)


class TimeLoops:
    track_time = graph(fused.TIME_LOOPS, "Loops through time: time")

    def setup_cache(self) -> Measured:
        return measured(fused.TIME_LOOPS)


class UntunedJobs:
    track_time = graph(wrapped.FIELDS_TABLE, "Untuned jobs: time")

    def setup_cache(self) -> Measured:
        return measured(wrapped.FIELDS_TABLE)


class Jobs:
    track_time = graph(wrapped.JOBS_TABLE, "Jobs on wrapped arrays: time")

    def setup_cache(self) -> Measured:
        return measured(wrapped.JOBS_TABLE)


class GroupingJobs:
    track_time = graph(wrapped.UNPROMISING_TABLE, "Jobs that group and roll: time")

    def setup_cache(self) -> Measured:
        return measured(wrapped.UNPROMISING_TABLE)


class Converting:
    track_time = graph(fused.CONVERTING, "Library functions that convert: time")

    def setup_cache(self) -> Measured:
        return measured(fused.CONVERTING)


class Direct:
    track_time = graph(fused.DIRECT, "Other library functions: time")

    def setup_cache(self) -> Measured:
        return measured(fused.DIRECT)


class Unpromising:
    track_time = graph(fused.UNPROMISING, "Unpromising functions: time")
    track_memory = graph(
        fused.UNPROMISING, "Unpromising functions: extra memory", "bytes", fused.TRACED, fused.EXTRA
    )

    def setup_cache(self) -> Measured:
        return measured(fused.UNPROMISING)


class Overheads:
    track_time = graph(calls.OVERHEADS, "fuse with no large array: time")

    def setup_cache(self) -> Measured:
        return measured(calls.OVERHEADS)


class FirstFused:
    track_time = graph(fused.FIRST_CALLS, "A process's first fused call: time")

    def setup_cache(self) -> Measured:
        return measured(fused.FIRST_CALLS)


class SmallFirstFused:
    track_time = graph(fused.SMALL_FIRST_CALLS, "A first call on smaller arrays: time")

    def setup_cache(self) -> Measured:
        return measured(fused.SMALL_FIRST_CALLS)


class Reductions:
    track_time = graph(fused.REDUCTIONS, "Reductions: time")
    track_agreement = graph(
        fused.REDUCTIONS, "Reductions: agreement with NumPy", "grade", key=fused.AGREES
    )

    def setup_cache(self) -> Measured:
        return measured(fused.REDUCTIONS)


class Functions:
    track_time = graph(fused.FUNCTIONS, "Functions written for fuse: time")

    def setup_cache(self) -> Measured:
        return measured(fused.FUNCTIONS)


class SmallFunctions:
    track_time = graph(fused.SMALL_FUNCTIONS, "Functions on smaller arrays: time")

    def setup_cache(self) -> Measured:
        return measured(fused.SMALL_FUNCTIONS)


class Statements:
    track_time = graph(statements.TABLE, "Whole statements: time")
    track_memory = graph(
        statements.TABLE, "Statements: extra memory", "bytes", fused.TRACED, fused.EXTRA
    )

    def setup_cache(self) -> Measured:
        return measured(statements.TABLE)


class Layouts:
    track_time = graph(layouts.TABLE, "where(c, x, y) by layout: time")
    track_memory = graph(layouts.TABLE, "Layouts: extra memory", "bytes", ["cuwhere"], fused.EXTRA)

    def setup_cache(self) -> Measured:
        return measured(layouts.TABLE)


class Indices:
    track_time = graph(indices.TABLE, "where(mask) and extract: time")

    def setup_cache(self) -> Measured:
        return measured(indices.TABLE)


class Calls:
    track_time = graph(calls.SMALL_CALLS, "Small calls: time")

    def setup_cache(self) -> Measured:
        return measured(calls.SMALL_CALLS)


class FirstCalls:
    track_time = graph(startup.FIRST_CALLS, "A new process's import and calls: time", legend="step")

    def setup_cache(self) -> Measured:
        return measured(startup.FIRST_CALLS)


class Scripts:
    track_time = graph(startup.WHOLE_SCRIPTS, "Whole scripts, from start to exit: time")

    def setup_cache(self) -> Measured:
        return measured(startup.WHOLE_SCRIPTS)
