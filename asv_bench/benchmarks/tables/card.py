"""Times on a GPU, on data larger than its L2 cache. A simulator runs all but the clock."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any
from unittest import mock

from ..harness.contenders import checked, parts
from ..harness.cuda import gpu, memcpy
from ..harness.device_timing import race_on_device
from ..harness.sectors import sector_bytes
from ..harness.table import Figures, Table
from ..harness.workloads import DEVICE_SIZE, HOST_SIZE, TINY, WORKLOADS, input_bytes
from ..programs import device_passes, functions, reductions, views
from ..programs.formulas import STATEMENTS as FORMULAS
from . import device_calls, indices

SCALE = DEVICE_SIZE // HOST_SIZE
PROGRAM_SIZE = DEVICE_SIZE // 4  # or NumPy would take minutes over the answers
_CHOICES = [*itertools.product((128, 256, 512), (1, 2, 4), (True, False))]
TUNINGS = {
    f"threads={threads}, packs={packs}, skips={skips}": (threads, packs, skips)
    for threads, packs, skips in (_CHOICES[::17] if TINY else _CHOICES)
}


def _beside_memcpy(row: device_calls.Row) -> Figures:
    gpu().get_default_memory_pool().free_all_blocks()  # those of the row before
    moved = sector_bytes(row.inputs) + input_bytes(parts(row.expected))
    return race_on_device(row.calls | {"memcpy": memcpy(moved)}, row.reset) | {"bytes": moved}


def _layout(name: str) -> Figures:
    row = device_calls.layout(name, DEVICE_SIZE, LAYOUTS.contenders[:-1])
    mask = row.inputs[0] != 0
    selected = sector_bytes(row.inputs, (True, mask, ~mask)) + row.expected.nbytes
    return _beside_memcpy(row) | {"selected bytes": selected}


def _statement(name: str) -> Figures:
    size = DEVICE_SIZE * 7 // 8
    return _beside_memcpy(device_calls.statement(name, size, STATEMENTS.contenders[:-1]))


def _programs(subject: str, rows: Iterable[str], build: Any, *peers: str) -> Table:
    def measure(name: str) -> Figures:
        return _beside_memcpy(build(name, PROGRAM_SIZE, ["cuwhere", *peers]))

    return Table(subject, [*rows], ["cuwhere", *peers, "memcpy"], measure)


def _view(name: str) -> Figures:
    return _beside_memcpy(device_calls.view(name, DEVICE_SIZE, VIEWS.contenders[:-1]))


def _index(name: str) -> Figures:
    gpu().get_default_memory_pool().free_all_blocks()
    return race_on_device(device_calls.index(name, DEVICE_SIZE, INDICES.contenders).calls)


def _tuning(name: str) -> Figures:
    gpu()
    from cuwhere import _run
    from cuwhere._cuda import geometry, launch

    row = device_calls.layout(name, DEVICE_SIZE, ["cuwhere"])
    figures = {"memcpy": _beside_memcpy(row)["memcpy"]}
    try:
        for label, (threads, packs, skips) in TUNINGS.items():
            choice = geometry.Tuning(threads=threads, packs=packs, skips=skips)
            with mock.patch.object(launch, "tuning", choice):
                _run.forget()
                call = checked(row.calls["cuwhere"], row.expected)
                figures[label] = race_on_device({label: call})[label]
    finally:
        _run.forget()
    return figures


LAYOUTS = Table(
    "layout",
    [name for name in WORKLOADS if name != "in_cache"],
    ["cuwhere", "cupy", "cupy.fuse", "torch", "memcpy"],
    _layout,
)
STATEMENTS = Table("statement", [*FORMULAS], ["cuwhere", "cupy", "cupy.fuse", "memcpy"], _statement)
APPLICATIONS = _programs("application", device_calls.APPLICATIONS, device_calls.application, "cupy")
REDUCTIONS = _programs("reduction", reductions.CASES, device_calls.reduction, "cupy")
PASSES = _programs("pass", device_passes.CASES, device_calls.device_pass, "cupy")
FUNCTIONS = _programs("function", functions.CASES, device_calls.function, "cupy", "cupy.fuse")
VIEWS = Table("view", views.ROWS, STATEMENTS.contenders, _view)
INDICES = Table("call and mask", [*indices.ROWS], ["cuwhere", "cupy", "torch"], _index)
TUNING = Table("layout", ["dense_u8", "dense_f32", "long_runs", "rgb_key"], [*TUNINGS], _tuning)
