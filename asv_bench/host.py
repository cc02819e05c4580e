"""The host's sections of the performance page."""

from __future__ import annotations

import functools
import platform
import re
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import numba
import numpy as np

import cuwhere

from .benchmarks import host, libraries
from .benchmarks.contenders import HOST, Call, on_host
from .benchmarks.jobs import JOBS, WAYS
from .benchmarks.startup import startup_seconds
from .benchmarks.workloads import HOST_SIZE, WORKLOADS, Maker, build
from .chart import bar_chart
from .measure import available, race, race_short, table

PEERS = HOST[2:]


def alone(call: Call) -> Call:
    """cuwhere or the stream on one thread."""

    def run() -> object:
        threads = numba.get_num_threads()
        numba.set_num_threads(1)
        with cuwhere.options(threads=1):
            result = call()
        numba.set_num_threads(threads)
        return result

    return run


def workloads(chart: Path) -> str:
    rows, bars, losses = {}, {}, []
    for name in WORKLOADS:
        operands = build(name)
        calls = available(on_host, HOST, operands, np.where(*operands))
        times = race(calls | {f"one {n}": alone(calls[n]) for n in ("cuwhere", "stream")})
        ratio = {n: seconds / times["stream"] for n, seconds in times.items()}
        best = min(ratio[peer] for peer in PEERS if peer in ratio)
        one = ratio["one cuwhere"] / ratio["one stream"]
        rows[name] = [1e3 * times["cuwhere"], ratio["cuwhere"], one, *map(ratio.get, PEERS), best]
        bars[name] = [ratio["cuwhere"], best, ratio["numpy"]]
        if ratio["cuwhere"] > min(1.6, 1.05 * best):
            losses.append(f"`{name}`")
    means = [statistics.geometric_mean(column) for column in zip(*bars.values())]
    title = "Time as a multiple of a bare memory stream (shorter is faster)"
    series = ["cuwhere", "best peer", "np.where"]
    chart.write_text(bar_chart(title, series, bars | {"geometric mean": means}))
    header = ["Workload", "cuwhere, ms", "cuwhere", "On one thread", *PEERS, "Best peer"]
    return (
        f"{machine()}\n\n{table(header, rows, mean=2)}\n\n"
        f"cuwhere is {means[2] / means[0]:.1f} times as fast as `np.where` and "
        f"{means[1] / means[0]:.1f} times as fast as the best peer. Rows over 1.6 times the "
        f"stream, or more than 5% behind a peer: {', '.join(losses) or 'none'}."
    )


def machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    loaded = [sys.modules[name] for name in ("numba", *PEERS) if name in sys.modules]
    versions = ", ".join(f"{module.__name__} {module.__version__}" for module in loaded)
    processor = model[1] if model else platform.processor()
    threads = numba.get_num_threads()
    return f"{processor}, {threads} threads; Python {platform.python_version()}, {versions}."


def sizes() -> str:
    rows, memory = {}, host.Memory()
    cases = [("dense_f32", size) for size in host.Sizes.params[0]]
    for name, size in [*cases, ("nodata_fill", 16), ("rgb_key", 16), ("rgb_key", 3000)]:
        operands = build(name, size)
        calls = available(on_host, ["cuwhere", "numpy"], operands, np.where(*operands))
        times = race_short(calls) if size <= 100_000 else race(calls)
        memory.call = calls["cuwhere"]
        extra = memory.track_peak_beyond_output(name) / 1024
        rows[f"{name}, {size:,}"] = [1e6 * times["cuwhere"], 1e6 * times["numpy"], extra]
    peaks = {}
    for name in WORKLOADS:
        memory.setup(name)
        peaks[name] = memory.track_peak_beyond_output(name)
    worst = max(peaks, key=peaks.__getitem__)
    header = ["Workload, elements", "cuwhere, µs", "np.where, µs", "Memory beyond the output, KiB"]
    return (
        f"{table(header, rows)}\n\nOf the {len(peaks)} workloads, `{worst}` takes the most memory "
        f"beyond its output: {peaks[worst] / 1024:.0f} KiB for all threads together."
    )


def jobs() -> str:
    rows = {}
    for name, make in JOBS.items():
        host.Jobs().setup(name, "cuwhere")  # checks the result
        operands = make(Maker(HOST_SIZE))
        ours, *others = race({n: functools.partial(w, *operands) for n, w in WAYS.items()}).values()
        rows[name] = [1e3 * ours, *(seconds / ours for seconds in others)]
    return table(["Job", "cuwhere, ms", *(f"{way} / cuwhere" for way in [*WAYS][1:])], rows)


def inside_libraries() -> str:
    rows = {}
    for library in libraries.LIBRARIES:
        if calls := available(
            functools.partial(libraries.inside, library), libraries.IMPLEMENTATIONS
        ):
            ours, theirs = race(calls).values()
            rows[library] = [1e3 * ours, 1e3 * theirs, theirs / ours]
    return table(["Library", "cuwhere, ms", "Its own `where`, ms", "Ratio"], rows)


def startup() -> str:
    return table(["Step", "ms"], {step: [1e3 * s] for step, s in startup_seconds().items()})


def sections(docs: Path) -> dict[str, Callable[[], str]]:
    return {
        "host": functools.partial(workloads, docs / "host.svg"),
        "sizes": sizes,
        "jobs": jobs,
        "libraries": inside_libraries,
        "startup": startup,
    }
