"""The host's large calls, as Markdown."""

from __future__ import annotations

import platform
import re
import sys
from pathlib import Path

import numba

from ..benchmarks import assignments, indices, jobs, layouts, random_layouts, statements
from ..benchmarks.table import Results
from ..benchmarks.workloads import HOST_SIZE
from .chart import bar_chart
from .markdown import (
    Column,
    Target,
    at_least,
    at_most,
    each,
    figure,
    grid,
    mean,
    number,
    paragraphs,
    ratio,
    table,
    targets,
)

OURS, MS = ratio("cuwhere", "stream"), figure("cuwhere", 1e3)
KIB = figure("cuwhere memory", 1 / 1024)
STATEMENT_PEERS = ["numexpr", "jax"]


def machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    loaded = [sys.modules[name] for name in ("numba", *layouts.PEERS) if sys.modules.get(name)]
    versions = ", ".join(f"{module.__name__} {module.__version__}" for module in loaded)
    processor = model[1] if model else platform.processor()
    threads = numba.get_num_threads()
    return f"{processor}, {threads} threads; Python {platform.python_version()}, {versions}."


def _memory(results: Results) -> Target:
    per_thread = figure("cuwhere memory", 2**-20 / numba.get_num_threads())
    return at_most(
        "Memory beyond the result: at most {} MiB a thread", each(results, per_thread), 1
    )


def _gain(results: Results, peers: list[str]) -> str:
    numpy, best = (number(mean(results, ratio(top, "cuwhere"))) for top in ("numpy", peers))
    peer = f", and {best} times as fast as the best peer" if best else ""
    return f"In the geometric mean cuwhere is {numpy} times as fast as NumPy{peer}."


def _chart(results: Results, peers: list[str]) -> str:
    series: dict[str, Column] = {
        "cuwhere": OURS,
        "best peer": ratio([*peers, "numpy"], "stream"),
        "NumPy": ratio("numpy", "stream"),
    }
    bars = {
        row: [column(figures) for column in series.values()] for row, figures in results.items()
    }
    bars["geometric mean"] = [mean(results, column) for column in series.values()]
    title = "Time as a multiple of a bare memory stream (shorter is faster)"
    return bar_chart(title, [*series], bars)


def layout_chart(results: Results) -> str:
    return _chart(results, layouts.PEERS)


def statement_chart(results: Results) -> str:
    return _chart(results, STATEMENT_PEERS)


def layout_times(results: Results) -> str:
    columns = {
        "cuwhere, ms": MS,
        "cuwhere": OURS,
        "On one thread": ratio("cuwhere, one thread", "stream, one thread"),
        **{peer: ratio(peer, "stream") for peer in layouts.PEERS},
        "Best peer": ratio(layouts.PEERS, "stream"),
    }
    behind = each(results, lambda figures: 1 / ratio(layouts.PEERS, "cuwhere")(figures))
    return paragraphs(
        machine(),
        table("Layout", results, columns, means=slice(1, None)),
        _gain(results, layouts.PEERS),
        targets(
            at_most("Geometric mean at most {} times the stream", mean(results, OURS), 1.05),
            at_most("No row over {} times the stream", each(results, OURS), 1.6),
            at_most("No row over {} times the best peer", behind, 1.05),
            _memory(results),
        ),
    )


def statement_times(results: Results) -> str:
    columns = {
        "cuwhere, ms": MS,
        "cuwhere": OURS,
        "Without `lazy`": ratio(statements.EAGER, "stream"),
        **{peer: ratio(peer, "stream") for peer in ("numpy", *STATEMENT_PEERS)},
        "cuwhere's extra KiB": KIB,
        "NumPy's extra KiB": figure("numpy memory", 1 / 1024),
    }
    lead = mean(results, ratio(STATEMENT_PEERS, "cuwhere"))
    eager = each(results, ratio("cuwhere", statements.EAGER))
    return paragraphs(
        table("Statement", results, columns, means=slice(1, -2)),
        _gain(results, STATEMENT_PEERS),
        targets(
            at_most("Geometric mean at most {} times the stream", mean(results, OURS), 1.6),
            at_least("Geometric mean at least {} times as fast as the best peer", lead, 2.5),
            at_most("Time over that without `lazy`: at most {}", eager, 1),
            _memory(results),
        ),
    )


def index_times(results: Results) -> str:
    best, numpy = ratio(indices.PEERS, "cuwhere"), ratio("numpy", "cuwhere")
    columns = {
        "cuwhere, ms": MS,
        **{f"{peer} / cuwhere": ratio(peer, "cuwhere") for peer in indices.PEERS},
        "Best / cuwhere": best,
    }
    bits = each(results, figure("cuwhere memory", 8 / HOST_SIZE))
    return paragraphs(
        table("Call and mask", results, columns, means=slice(1, None)),
        targets(
            at_least("Geometric mean at least {} times as fast as NumPy", mean(results, numpy), 5),
            at_least("And {} times as fast as the best peer", mean(results, best), 2.5),
            at_least(
                "Best peer's time over ours, on every row: at least {}", each(results, best), 1
            ),
            # To the two decimals shown, so that a few Python objects do not decide it.
            at_most("Scratch at most {} bit an item", {r: round(b, 2) for r, b in bits.items()}, 1),
        ),
    )


def random_times(results: Results) -> str:
    dense, numpy = ratio("cuwhere", "dense"), ratio("cuwhere", "numpy")
    worst = sorted(results, key=lambda row: -dense(results[row]))[:6]
    worst += {max(results, key=lambda row: numpy(results[row]))} - set(worst)
    named = {f"{row}: {random_layouts.layout(int(row))}": results[row] for row in worst}
    columns = {"cuwhere, ms": MS, "Times a dense call": dense, "Times NumPy": numpy}
    by_dtype: dict[str, Results] = {dtype: {} for dtype in random_layouts.DTYPES}
    for row, figures in results.items():
        by_dtype[random_layouts.layout(int(row)).dtype][row] = figures

    def slow(part: Results) -> int:
        return sum(value > 4 for value in each(part, dense).values())

    seeds = {f"seed {row}": value for row, value in each(results, numpy).items()}
    return paragraphs(
        grid(
            ["Dtype", "Layouts", "Times a dense call, geometric mean", "Over 4 times"],
            ([dtype, len(p), mean(p, dense), slow(p)] for dtype, p in by_dtype.items()),
        ),
        table(f"The worst of {len(results)}, by seed", named, columns),
        targets(
            at_most("Geometric mean at most {} times a dense call", mean(results, dense), 1.2),
            at_most("At most {} layouts over 4 times a dense call", slow(results), 3),
            at_most("Time over NumPy's: at most {}", seeds, 1),
        ),
    )


def size_times(results: Results) -> str:
    columns = {
        "cuwhere, µs": figure("cuwhere", 1e6),
        "`np.where`, µs": figure("numpy", 1e6),
        "Extra KiB": KIB,
    }
    usual, large = (results.get(row, {}) for row in layouts.SIZES.rows[-2:])
    growth = MS(large) / MS(usual)
    return paragraphs(
        table("Items of `dense_f32`", results, columns),
        targets(
            at_most("Linear: ten times the items take at most {} times as long", growth, 12),
            _memory(results),
        ),
    )


def assignment_times(results: Results) -> str:
    others = {f"`{way}` / cuwhere": ratio(way, "cuwhere") for way in [*assignments.WAYS][1:]}
    return table("Mask", results, {"cuwhere, ms": MS, **others})


def job_times(results: Results) -> str:
    others = {f"{way} / cuwhere": ratio(way, "cuwhere") for way in [*jobs.WAYS][1:]}
    return table("Job", results, {"cuwhere, ms": MS, **others})


def library_times(results: Results) -> str:
    columns = {"cuwhere, ms": MS, "Its own `where` / cuwhere": ratio("its own where", "cuwhere")}
    return table("Library", results, columns)
