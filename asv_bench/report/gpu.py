"""Times with a GPU, as Markdown."""

from __future__ import annotations

from collections.abc import Mapping

from ..benchmarks.harness.cuda import SIMULATOR, gpu, gpu_name
from ..benchmarks.harness.device_timing import WAITS, WHOLE
from ..benchmarks.harness.table import Figures, Results, under
from ..benchmarks.tables import card
from ..benchmarks.tables.caller_times import LAUNCHES
from .comparison import Comparison, label
from .markdown import Column, Rows, each, figure, grid, mean, paragraphs, ratio


def _waits(results: Results) -> str:
    rows: dict[str, list[str]] = {}
    for row, figures in under(WAITS, results).items():
        for name in filter(figures.get, figures):
            rows.setdefault(name, []).append(f"`{row}`")
    calls = "; ".join(
        f"{label(name)} on {'every row' if len(some) == len(results) else ', '.join(some)}"
        for name, some in rows.items()
    )
    lead = "These calls waited for the device, so their kernels' time includes some of the host's"
    return calls and f"{lead}: {calls}."


def times(compared: Comparison, results: Results, more: Mapping[str, Column] = {}) -> str:
    absent = "torch" in compared.peers and not any("torch" in f for f in results.values())
    return paragraphs(
        f"**{compared.title}** on {gpu_name()}, with CuPy {gpu().__version__}. The kernels alone:",
        compared.table(results, more),
        _waits(results),
        "The whole call:",
        compared.table(under(WHOLE, results)),
        "PyTorch is absent or sees no GPU, so its column is empty." * absent,
    )


def _over_selected(figures: Figures) -> float:
    return ratio("cuwhere", "memcpy")(figures) * figures["bytes"] / figures["selected bytes"]


def layout_times(compared: Comparison, results: Results) -> str:
    more = {"cuwhere / memcpy of the selected sectors": _over_selected}
    return times(compared, results, more)


def tuning_times(results: Results) -> str:
    rows: Rows = ([name, *each(results, ratio(name, "memcpy")).values()] for name in card.TUNINGS)
    return paragraphs(
        "The best row belongs in the defaults of `Tuning`, in `cuwhere/_cuda/geometry.py`.",
        grid(["Kernel / memcpy", *results], rows),
    )


def device() -> str:
    where = "the simulator" if gpu_name() == SIMULATOR else gpu_name()
    return f"Measured on {where}, with CuPy {gpu().__version__}."


def caller_times(compared: Comparison, results: Results) -> str:
    cost = ratio("cuwhere", "cupy")
    columns = {
        "Launches, CuPy": figure(LAUNCHES.format("cupy")),
        "Launches, fused": figure(LAUNCHES.format("cuwhere")),
        "CuPy, µs": figure("cupy", 1e6),
        "Fused, µs": figure("cuwhere", 1e6),
        "Fused / CuPy": cost,
    }
    rows: Rows = [[row, *(column(f) for column in columns.values())] for row, f in results.items()]
    means: Rows = [["Geometric mean", *[""] * 4, mean(results, cost)]]
    return grid([compared.subject, *columns], [*rows, *means])
