"""What the front page shows, in order, and its words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..benchmarks.workloads import HOST_SIZE
from ..report import comparison
from ..report.comparison import Comparison


class Section(NamedTuple):
    title: str
    about: str
    charts: Mapping[str, Comparison]  # by asv's name of the benchmark; the first is the headline
    absent: str = "Not measured for this commit."


def _on_card(suite: str, compared: Comparison) -> dict[str, Comparison]:
    parts = {"kernels": "the kernels alone", "call": "the whole call"}
    return {
        f"gpu.{suite}.track_{name}": compared._replace(title=f"{compared.title}: {words}")
        for name, words in parts.items()
    }


INTRODUCTION = (
    "cuwhere speeds up NumPy and CuPy code that chooses between values, with np.where or with "
    "masked assignment, and gives NumPy's own answers. It runs a whole function or statement in "
    "one pass over memory, with no temporary arrays, on all of the processor's cores or on a GPU."
)
METHOD = (
    "asv ran the benchmarks in asv_bench/benchmarks. Each result is checked against NumPy's before "
    "it is timed, and each time includes allocating the result. The libraries take turns in one "
    "process, and the best time counts; on a GPU the median does. Means are geometric, and times "
    "within 5% of each other count as level. On a shared machine a single case can move by a third "
    "from run to run."
)
SECTIONS = [
    Section(
        "Functions",
        "Twelve functions in plain NumPy run unedited under the decorator cuwhere.fuse. The Numba "
        "loop is the same job rewritten as a parallel loop, and JAX runs the functions that it can "
        "without edits. cuwhere's first call is that of a new process, and loads its kernels from "
        "disk. Numba's and JAX's first calls compile.",
        {
            "host.Functions.track_time": comparison.FUNCTIONS,
            "host.SmallFunctions.track_time": comparison.SMALL_FUNCTIONS,
        },
    ),
    Section(
        "Statements",
        "Each case is one statement, such as where(x > 0, x, 0.125 * x), on arrays marked with "
        "cuwhere.lazy. The stream is a bare loop that only reads the inputs and writes a result, "
        "so it shows about the least time that memory allows.",
        {"host.Statements.track_time": comparison.STATEMENTS},
    ),
    Section(
        "Layouts",
        f"Each case is one where(condition, x, y) on about {HOST_SIZE:,} items, with operands that "
        "are dense, broadcast, transposed or strided. numexpr has no types of under 4 bytes, and "
        "JAX has no strided views, so they do not run every case.",
        {"host.Layouts.track_time": comparison.LAYOUTS},
    ),
    Section(
        "Indices",
        "where(mask) finds the indices of a mask's true items, and extract(mask, x) is x[mask]. "
        f"The masks have {HOST_SIZE:,} items. The bar named flatnonzero is the fastest way to do "
        "the same with NumPy.",
        {"host.Indices.track_time": comparison.INDICES},
    ),
    Section(
        "Small calls",
        "cuwhere leaves small arrays to NumPy, so here it can only add its own checks. The "
        "plain call is the same work in NumPy, or in PyTorch in the case that names it.",
        {"host.Calls.track_time": comparison.CALLS},
    ),
    Section(
        "Start-up",
        "A new process has to import cuwhere and load its kernels, and the first process on a "
        "machine has to compile them. A script with little work does not win that time back.",
        {
            "host.Scripts.track_time": comparison.SCRIPTS,
            "host.FirstCalls.track_time": comparison.FIRST_CALLS,
        },
    ),
    Section(
        "GPU",
        "The kernels' time leaves out Python's, except in a call that waits for the device, as "
        "indexing with a mask does. The whole call is timed from an idle device until the result "
        "is ready. The memcpy moves as many bytes as the case reads and writes.",
        {
            **_on_card("CardFunctions", comparison.CARD_FUNCTIONS),
            **_on_card("CardStatements", comparison.CARD_STATEMENTS),
            **_on_card("CardLayouts", comparison.CARD_LAYOUTS),
            **_on_card("CardViews", comparison.CARD_VIEWS),
            **_on_card("CardIndices", comparison.CARD_INDICES),
        },
        "Not measured: no GPU was timed for this commit.",
    ),
]
