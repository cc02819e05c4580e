"""The host's graphs in asv."""

from __future__ import annotations

from . import (
    arithmetic,
    assignments,
    calls,
    fused,
    indices,
    jobs,
    layouts,
    libraries,
    random_layouts,
    settings,
    startup,
    statements,
)
from .graph import Measured, graph


class Functions:
    track_time = graph(fused.TABLE, "Whole functions: time")
    track_small = graph(fused.TABLE, "Whole functions on smaller arrays: time", key=fused.SMALL)
    track_first = graph(fused.TABLE, "Whole functions: time of the first call", key=fused.FIRST)
    track_memory = graph(
        fused.TABLE, "Whole functions: extra memory", "bytes", fused.TRACED, "{} memory"
    )

    def setup_cache(self) -> Measured:
        return dict(fused.TABLE.run())


class Polynomial:
    track_time = graph(arithmetic.POLYNOMIAL, "A long polynomial: time")

    def setup_cache(self) -> Measured:
        return dict(arithmetic.POLYNOMIAL.run())


class CostlyBranches:
    track_time = graph(arithmetic.COSTLY_BRANCHES, "Costly branches: time")

    def setup_cache(self) -> Measured:
        return dict(arithmetic.COSTLY_BRANCHES.run())


class Layouts:
    track_time = graph(layouts.TABLE, "where(c, x, y) by layout: time")
    track_memory = graph(
        layouts.TABLE,
        "where(c, x, y) by layout: extra memory",
        "bytes",
        ["cuwhere"],
        "{} memory",
    )

    def setup_cache(self) -> Measured:
        return dict(layouts.TABLE.run())


class Statements:
    track_time = graph(statements.TABLE, "Whole statements: time")
    track_memory = graph(
        statements.TABLE,
        "Whole statements: extra memory",
        "bytes",
        statements.TRACED,
        "{} memory",
    )

    def setup_cache(self) -> Measured:
        return dict(statements.TABLE.run())


class Indices:
    track_time = graph(indices.TABLE, "where(mask) and extract: time")
    track_memory = graph(
        indices.TABLE,
        "where(mask) and extract: extra memory",
        "bytes",
        ["cuwhere"],
        "{} memory",
    )

    def setup_cache(self) -> Measured:
        return dict(indices.TABLE.run())


class Calls:
    track_time = graph(calls.SMALL_CALLS, "Small calls: time")

    def setup_cache(self) -> Measured:
        return dict(calls.SMALL_CALLS.run())


class LargerCalls:
    track_time = graph(calls.LARGER_CALLS, "New shapes, pandas, xarray and strings: time")

    def setup_cache(self) -> Measured:
        return dict(calls.LARGER_CALLS.run())


class FirstCalls:
    track_time = graph(
        startup.FIRST_CALLS, "A new process: time of its import and calls", legend="step"
    )

    def setup_cache(self) -> Measured:
        return dict(startup.FIRST_CALLS.run())


class Scripts:
    track_time = graph(startup.WHOLE_SCRIPTS, "Whole scripts: time from start to exit")

    def setup_cache(self) -> Measured:
        return dict(startup.WHOLE_SCRIPTS.run())


class RandomLayouts:
    track_ratio = graph(
        random_layouts.SUMMARY,
        "Random layouts: time against a dense call",
        "multiples",
        legend="statistic",
    )

    def setup_cache(self) -> Measured:
        return dict(random_layouts.SUMMARY.run())


class Sizes:
    track_time = graph(layouts.SIZES, "where(c, x, y) by size: time")

    def setup_cache(self) -> Measured:
        return dict(layouts.SIZES.run())


class Threads:
    track_time = graph(settings.THREADS, "Threads and schedulers: time", legend="setting")

    def setup_cache(self) -> Measured:
        return dict(settings.THREADS.run())


class Output:
    track_time = graph(settings.OUTPUT, "A new result against out=: time", legend="result")

    def setup_cache(self) -> Measured:
        return dict(settings.OUTPUT.run())


class Assignments:
    track_time = graph(assignments.TABLE, "Masked assignment in place: time")

    def setup_cache(self) -> Measured:
        return dict(assignments.TABLE.run())


class Jobs:
    track_time = graph(jobs.TABLE, "Bit masks, coarse masks, compare: time")

    def setup_cache(self) -> Measured:
        return dict(jobs.TABLE.run())


class Libraries:
    track_time = graph(libraries.TABLE, "Inside Dask and PyTorch: time")

    def setup_cache(self) -> Measured:
        return dict(libraries.TABLE.run())
