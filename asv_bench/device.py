"""The GPU's sections of the performance page. Under cudasim all of it runs but the clock."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from unittest import mock

import numpy as np

import cuwhere
from cuwhere._cuda.geometry import Tuning
from cuwhere._recipe import recipe_for

from .benchmarks.contenders import (
    DEVICE,
    Call,
    device_seconds,
    gpu,
    gpu_name,
    on_device,
    to_device,
)
from .benchmarks.device import LARGE
from .benchmarks.workloads import DEVICE_SIZE, Operands, build
from .chart import bar_chart
from .measure import available, race_short, table

TUNED_ON = ["dense_u8", "dense_f32", "long_runs", "rgb_key"]
TUNINGS = [*itertools.starmap(Tuning, itertools.product((128, 256, 512), (1, 2, 4), (True, False)))]


def placed(names: list[str]) -> Iterator[tuple[str, Operands, np.ndarray]]:
    for name in names:
        operands = build(name, DEVICE_SIZE)
        yield name, to_device(operands), np.where(*operands)
        gpu().get_default_memory_pool().free_all_blocks()


def race(calls: Mapping[str, Call]) -> dict[str, float]:
    rounds = [{name: device_seconds(call) for name, call in calls.items()} for _ in range(3)]
    return {name: min(times[name] for times in rounds) for name in calls}


def workloads(chart: Path) -> str:
    rows, bars, peers = {}, {}, DEVICE[2:]
    for name, operands, expected in placed(LARGE):
        times = race(available(on_device, DEVICE, operands, expected))
        ours, copy = times["cuwhere"], times["copy"]
        behind = [times[peer] / ours if peer in times else None for peer in peers]
        rows[name] = [1e6 * ours, 100 * copy / ours, *behind]
        bars[name] = [ours / copy, min(times.get(p, math.inf) for p in peers) / copy]
    if gpu_name() != "cudasim":
        title = f"Time as a multiple of a device copy, on {gpu_name()}"
        chart.write_text(bar_chart(title, ["cuwhere", "best peer"], bars))
    header = ["Workload", "cuwhere, µs", "% of copy bandwidth", *(f"{p} / cuwhere" for p in peers)]
    return f"{gpu_name()}, CuPy {gpu().__version__}.\n\n{table(header, rows, mean=2)}"


def small_calls() -> str:
    operands = to_device(build("dense_f32", 1000))
    op, out = cuwhere.prepare(*operands), operands[1].copy()
    calls = {
        "cupy.where": functools.partial(gpu().where, *operands),
        "cuwhere.where": functools.partial(cuwhere.where, *operands),
        "prepared, with out=": functools.partial(op, *operands, out=out),
    }
    times = race_short(calls)
    simulated = gpu_name() == "cudasim"
    return table(
        ["Call", "Host µs"], {n: [None if simulated else 1e6 * s] for n, s in times.items()}
    )


def tuning() -> str:
    """Each choice of block size, packs a thread and skipping; the best belongs in `Tuning`."""
    from cuwhere._cuda import launch

    rows: dict[str, list[float | None]] = {str(choice): [] for choice in TUNINGS}
    for _, operands, expected in placed(TUNED_ON):
        copy = device_seconds(on_device("copy", operands, expected))
        for choice in TUNINGS:
            with mock.patch.object(launch, "tuning", choice):
                recipe_for.cache_clear()
                seconds = device_seconds(on_device("cuwhere", operands, expected))
            rows[str(choice)].append(100 * copy / seconds)
    recipe_for.cache_clear()
    return table(["% of copy bandwidth", *TUNED_ON], rows)


def sections(docs: Path) -> dict[str, Callable[[], str]]:
    return {
        "device": functools.partial(workloads, docs / "device.svg"),
        "launches": small_calls,
        "tuning": tuning,
    }
