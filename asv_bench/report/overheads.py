"""What a call or a process costs around the kernel, as Markdown."""

from __future__ import annotations

import math

from ..benchmarks import calls, launches, startup
from ..benchmarks.calls import REPLACED
from ..benchmarks.cuda import SIMULATOR, gpu, gpu_name
from ..benchmarks.table import Figures, Results
from .markdown import Cell, at_most, figure, grid, number, paragraphs, ratio, table, targets

HEADER = ["Call", "cuwhere, µs", "Replaced call, µs", "Ratio", "Target", "Met"]


def _row(
    name: str, figures: Figures, times: float, plus: float = 0, yardstick: str = REPLACED
) -> list[Cell]:
    ours, theirs, base = (1e6 * figures[key] for key in ("cuwhere", REPLACED, yardstick))
    words = " or ".join([f"{times:g} times"] * bool(times) + [f"+ {plus:g} µs"] * bool(plus))
    if yardstick != REPLACED:
        words += f" the {number(base)} µs of {yardstick}"
    met = ours <= max(times * base, base + plus if plus else 0)
    return [name, ours, theirs, ours / theirs, words, words and ("Yes" if met else "**No**")]


def call_times(results: Results) -> str:
    return grid(HEADER, (_row(row, f, *calls.CASES[row][1:]) for row, f in results.items()))


def launch_times(results: Results) -> str:
    source = f"Host times with {gpu_name()}"
    if gpu_name() == SIMULATOR:
        source = (
            "Real host times under the simulator, whose launches return at once: both columns "
            "leave out the driver's few microseconds"
        )
    return paragraphs(
        f"{source}. CuPy {gpu().__version__}, about {launches.SIZE:,} items.",
        grid(HEADER, (_row(row, f, launches.CASES[row].times) for row, f in results.items())),
    )


def script_times(results: Results) -> str:
    columns = {
        "With cuwhere, ms": figure("cuwhere", 1e3),
        "With NumPy, ms": figure("numpy", 1e3),
        "Ratio": ratio("cuwhere", "numpy"),
    }
    return table("Script, from start to exit", results, columns)


def first_call_times(results: Results) -> str:
    first, later, numpy = (figure(name, 1e3) for name in ("first call", "later call", "numpy"))
    columns = {
        "Import, ms": figure("import", 1e3),
        "First call, ms": first,
        "Later call, ms": later,
        "`np.where`, ms": numpy,
    }
    only, warm, cold = (results.get(row, {}) for row in startup.FIRST_CALLS.rows)
    numba = warm.get("imports Numba", math.nan)
    verdict = ("", "Not measured") if math.isnan(numba) else ("", "**No**" if numba else "Yes")
    return paragraphs(
        table("First call of a process", results, columns),
        targets(
            at_most("40,000 items: at most {} ms more than NumPy", first(only) - numpy(only), 2),
            at_most("From disk: at most {} ms more than later", first(warm) - later(warm), 40),
            ("From disk: Numba is not imported", *verdict),
            at_most("Empty cache: at most {} ms", first(cold), 1300),
        ),
    )
