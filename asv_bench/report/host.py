"""The host's tables that need more than a comparison's own columns, as Markdown."""

from __future__ import annotations

from ..benchmarks.harness.table import Results
from ..benchmarks.harness.timing import NO_SPARE
from ..benchmarks.tables import arithmetic, random_layouts, statements
from .comparison import Comparison, marked
from .markdown import Column, each, figure, grid, mean, paragraphs, ratio, table

EXTRA = {"Extra KiB": figure("cuwhere memory", 1 / 1024)}
NUMPY_EXTRA = {"NumPy's extra KiB": figure("numpy memory", 1 / 1024)}


def _without_spare(compared: Comparison) -> dict[str, Column]:
    gain = ratio(compared.peers, NO_SPARE)
    return {
        "With `spare_memory=0`, ms": figure(NO_SPARE, 1e3),
        "Best peer / that": lambda figures: marked(gain(figures)),
    }


def arithmetic_times(compared: Comparison, results: Results) -> str:
    return compared.table(results, {"With `lazy`, ms": figure(arithmetic.LAZY, 1e3)}, means=False)


def statement_times(compared: Comparison, results: Results) -> str:
    eager = {"Without `lazy` / cuwhere": ratio(statements.EAGER, "cuwhere")}
    more = _without_spare(compared) | eager | EXTRA | NUMPY_EXTRA
    return compared.table(results, more)


def layout_times(compared: Comparison, results: Results) -> str:
    alone = {"The same on one thread": ratio("cuwhere, one thread", "stream, one thread")}
    return compared.table(results, alone | _without_spare(compared) | EXTRA)


def size_times(compared: Comparison, results: Results) -> str:
    return compared.table(results, EXTRA, means=False)


def index_times(compared: Comparison, results: Results) -> str:
    return compared.table(results, EXTRA)


def random_times(results: Results) -> str:
    dense, gain = ratio("cuwhere", "dense"), ratio("numpy", "cuwhere")
    worst = sorted(results, key=lambda row: -dense(results[row]))[:4]
    worst += {min(results, key=lambda row: gain(results[row]))} - set(worst)
    named = {f"{row}: {random_layouts.layout(int(row))}": results[row] for row in worst}
    columns = {"NumPy / cuwhere": gain, "cuwhere / dense call": dense}
    by_dtype: dict[str, Results] = {dtype: {} for dtype in random_layouts.DTYPES}
    for row, figures in results.items():
        by_dtype[random_layouts.layout(int(row)).dtype][row] = figures

    def slow(part: Results) -> int:
        return sum(value > 4 for value in each(part, dense).values())

    return paragraphs(
        grid(
            ["Geometric means", "Layouts", *columns, "Layouts over 4 times the dense call"],
            (
                [dtype, len(part), mean(part, gain), mean(part, dense), slow(part)]
                for dtype, part in (by_dtype | {"All": results}).items()
            ),
        ),
        table("The worst, by seed", named, {"cuwhere, ms": figure("cuwhere", 1e3), **columns}),
    )


def first_call_times(results: Results) -> str:
    columns = {
        "Import, ms": figure("import", 1e3),
        "First call, ms": figure("first call", 1e3),
        "Later call, ms": figure("later call", 1e3),
        "`np.where`, ms": figure("numpy", 1e3),
    }
    return table("First call of a process", results, columns)
