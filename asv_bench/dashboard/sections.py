"""What the front page shows, in order, and its words."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from ..benchmarks.harness.table import Table
from ..benchmarks.tables import (
    caller_times,
    calls,
    card,
    fused,
    indices,
    layouts,
    startup,
    statements,
    wrapped,
)
from ..report import comparison
from ..report.comparison import Comparison
from . import cases

About = Callable[[str], cases.About]


class Chart(NamedTuple):
    compared: Comparison
    rows: Sequence[str]  # those that `about` knows; another commit may have had others
    about: About


class Section(NamedTuple):
    title: str
    about: str
    charts: Mapping[str, Chart]  # by asv's name of the benchmark
    absent: str = "Not measured for this commit."


def _on_host(suite: str, compared: Comparison, table: Table, about: About) -> dict[str, Chart]:
    return {f"host.{suite}.track_time": Chart(compared, table.rows, about)}


def _programs(suite: str, compared: Comparison, table: Table) -> dict[str, Chart]:
    return _on_host(suite, compared, table, partial(cases.program, table))


def _on_card(suite: str, compared: Comparison, table: Table, about: About) -> dict[str, Chart]:
    is_program = suite in ("Applications", "Reductions", "Functions")
    scale = card.PROGRAM_SIZE / fused.SIDE**2 if is_program else card.SCALE
    return {
        f"gpu.Card{suite}.track_{name}": Chart(
            compared._replace(title=f"{compared.title} on a GPU: {words}"),
            table.rows,
            lambda row: cases.on_card(about(row), scale),
        )
        for name, words in {"kernels": "the kernels alone", "call": "the whole call"}.items()
    }


INTRODUCTION = (
    "cuwhere.where is a faster where for NumPy and CuPy arrays, and @cuwhere.fuse runs a whole "
    "function, unedited, in a few passes over memory. Both give NumPy's own answers. This page "
    "times them beside other ways to do the same work. ▲ marks a gain and ▼ a loss."
)
# The charts that answer the page's question, and how the answer names each.
HEADLINES = {
    "host.Layouts.track_time": "one where",
    "host.OtherFields.track_time": "untuned programs",
    "host.UntunedJobs.track_time": "untuned jobs on pandas, xarray and masked arrays",
    "gpu.CardLayouts.track_call": "one where on the GPU",
}
METHOD = (
    "asv ran the benchmarks in asv_bench/benchmarks. Each result is checked against NumPy's before "
    "it is timed, and each time includes allocating the result. The libraries take turns in one "
    "process, all with huge pages, and the best time counts; on a GPU the median does. Means are "
    "geometric, and times within 5% of each other count as level. On a shared machine a single "
    "case can move by a third from run to run."
)
_STATEMENTS = comparison.STATEMENTS._replace(yardsticks=[statements.EAGER, "stream"])
_application = partial(cases.program, fused.APPLICATIONS)
_reduction = partial(cases.program, fused.REDUCTIONS)
_function = partial(cases.program, fused.FUNCTIONS)
SECTIONS = [
    Section(
        "Applications",
        "Programs that were written with no thought of cuwhere run unedited under fuse. The Numba "
        "loop is the same job rewritten as a parallel loop. cuwhere was tuned on the first eleven, "
        "so the five untuned ones are the better guide to what your own program will gain. The "
        "loops through time take 50 steps in one call.",
        _programs("Applications", comparison.APPLICATIONS, fused.APPLICATIONS)
        | _programs("SmallApplications", comparison.SMALL_APPLICATIONS, fused.SMALL_APPLICATIONS)
        | _programs("OtherFields", comparison.OTHER_FIELDS, fused.OTHER_FIELDS)
        | _programs("TimeLoops", comparison.LOOPS, fused.TIME_LOOPS),
    ),
    Section(
        "Whole jobs",
        "Jobs on a pandas DataFrame, an xarray Dataset or masked arrays run unedited, under fuse "
        "and as a plain call. The untuned ones are the better guide to what your own job will "
        "gain. Those that mostly group and roll leave fuse little to do.",
        _programs("UntunedJobs", comparison.WRAPPED_FIELDS, wrapped.FIELDS_TABLE)
        | _programs("Jobs", comparison.WRAPPED_JOBS, wrapped.JOBS_TABLE)
        | _programs("GroupingJobs", comparison.WRAPPED_UNPROMISING, wrapped.UNPROMISING_TABLE),
    ),
    Section(
        "Library functions",
        "Functions of SciPy, scikit-image, pvlib, thermofeel and astropy run as they are "
        "installed, under fuse and without it. Those that convert begin with np.asarray or the "
        "like.",
        _programs("Converting", comparison.CONVERTING, fused.CONVERTING)
        | _programs("Direct", comparison.DIRECT, fused.DIRECT),
    ),
    Section(
        "Where fuse can lose",
        "The unpromising functions were written to make fuse lose. With no large array it can "
        "only add its own checks to the plain call. The first call of a process has to read the "
        "function's source and load the kernels from disk.",
        _programs("Unpromising", comparison.UNPROMISING, fused.UNPROMISING)
        | _programs("Overheads", comparison.OVERHEADS, calls.OVERHEADS)
        | _programs("FirstFused", comparison.FIRST_FUSED, fused.FIRST_CALLS)
        | _programs("SmallFirstFused", comparison.SMALL_FIRST_FUSED, fused.SMALL_FIRST_CALLS),
    ),
    Section(
        "Reductions",
        "The last bits of a float sum depend on its order. cuwhere keeps NumPy's, and each case "
        "says which of the others gave NumPy's bytes too.",
        _programs("Reductions", comparison.REDUCTIONS, fused.REDUCTIONS),
    ),
    Section(
        "Functions",
        "These were written for fuse, so they show it at its best. JAX runs those that it can "
        "without edits.",
        _programs("Functions", comparison.FUNCTIONS, fused.FUNCTIONS)
        | _programs("SmallFunctions", comparison.SMALL_FUNCTIONS, fused.SMALL_FUNCTIONS),
    ),
    Section(
        "Statements",
        "Each case is one statement on arrays marked with cuwhere.lazy, which makes all of it one "
        "pass. The two hollow bars are for scale. “Without lazy” is the same statement on unmarked "
        "arrays, so NumPy does the arithmetic and cuwhere only the where. The stream is a bare "
        "loop that reads the inputs and writes a result, about the least time that memory allows.",
        _on_host("Statements", _STATEMENTS, statements.TABLE, cases.statement),
    ),
    Section(
        "Layouts",
        "Each case is one call of where, with operands that are dense, broadcast, transposed or "
        "strided. numexpr has no types of under 4 bytes, and JAX has no strided views, so they do "
        "not run every case. A mask with runs of about 2 is random, item by item.",
        _on_host("Layouts", comparison.LAYOUTS, layouts.TABLE, cases.layout),
    ),
    Section(
        "Indices",
        "where(mask) finds the indices of a mask's true items, and extract(mask, x) is x[mask]. "
        "The bar named flatnonzero is the fastest way to do the same with NumPy.",
        _on_host("Indices", comparison.INDICES, indices.TABLE, cases.index),
    ),
    Section(
        "Small calls",
        "cuwhere leaves small arrays to NumPy, so here it can only add its own checks. The "
        "plain call is the same work in NumPy, or in PyTorch in the case that names it.",
        _on_host("Calls", comparison.CALLS, calls.SMALL_CALLS, cases.call),
    ),
    Section(
        "Start-up",
        "A new process has to import cuwhere and load its kernels, and the first process on a "
        "machine has to compile them. A script with little work does not win that time back. A "
        "small first where is left to NumPy, so it can at best be level.",
        _on_host("Scripts", comparison.SCRIPTS, startup.WHOLE_SCRIPTS, cases.script)
        | _on_host("FirstCalls", comparison.FIRST_CALLS, startup.FIRST_CALLS, cases.first_call),
    ),
    Section(
        "GPU",
        "cuwhere runs on CuPy arrays, beside CuPy's own calls. make gpu tests it on a GPU and "
        "prints these figures as tables. The kernels' time leaves out Python's, except in a call "
        "that waits for the device, as indexing with a mask does. The whole call is timed from an "
        "idle device until the result is ready. The memcpy moves as many bytes as the case reads "
        "and writes. Sizes are rounded.",
        _on_card("Applications", comparison.CARD_APPLICATIONS, card.APPLICATIONS, _application)
        | _on_card("Reductions", comparison.CARD_REDUCTIONS, card.REDUCTIONS, _reduction)
        | _on_card("Functions", comparison.CARD_FUNCTIONS, card.FUNCTIONS, _function)
        | _on_card("Statements", comparison.CARD_STATEMENTS, card.STATEMENTS, cases.statement)
        | _on_card("Layouts", comparison.CARD_LAYOUTS, card.LAYOUTS, cases.layout)
        | _on_card("Views", comparison.CARD_VIEWS, card.VIEWS, cases.view)
        | _on_card("Indices", comparison.CARD_INDICES, card.INDICES, cases.index),
        "No GPU was timed for this commit. With CuPy and an NVIDIA GPU, make dashboard fills this "
        "section with cuwhere's times beside CuPy's, and make gpu tests the kernels and prints the "
        "same figures as tables.",
    ),
    Section(
        "The caller's time with CuPy (no GPU timing)",
        "This is no GPU timing. It is the time that Python takes to queue the work on small CuPy "
        "arrays, and leaves the kernels out. On a GPU, that is the call's time until the arrays "
        f"are large. On a simulated device, an assumed {caller_times.LAUNCH * 1e6:.0f} µs is added "
        "for each launch. In the programs, np is CuPy.",
        {
            "gpu.CallerPrograms.track_time": Chart(
                comparison.CALLER_PROGRAMS, caller_times.PROGRAMS.rows, cases.queued_program
            ),
            "gpu.CallerLibrary.track_time": Chart(
                comparison.CALLER_LIBRARY, caller_times.LIBRARY.rows, cases.queued_function
            ),
        },
        "Not measured for this commit. It needs CuPy, and a real or simulated device.",
    ),
]
CHARTS = {name: chart for section in SECTIONS for name, chart in section.charts.items()}


@cache
def describe(name: str, row: str) -> cases.About | str:
    """A chart's case, or else why it cannot be built. Building one makes its arrays."""
    if row not in CHARTS[name].rows:
        return "no longer among the benchmarks"
    try:
        return CHARTS[name].about(row)
    except NotImplementedError as error:
        return str(error)
