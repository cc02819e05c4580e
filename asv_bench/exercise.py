"""`python -m asv_bench.exercise`: run and check each kind of GPU kernel once, for a sanitizer."""

from __future__ import annotations

import math

import numpy as np

import cuwhere

from .benchmarks.harness.contenders import check
from .benchmarks.harness.cuda import gpu, to_device
from .benchmarks.harness.outcomes import demand, outcome
from .benchmarks.harness.workloads import HOST_SIZE, WORKLOADS
from .benchmarks.programs import device_passes, functions, reductions, views
from .benchmarks.programs.formulas import STATEMENTS
from .benchmarks.tables import device_calls, indices, random_layouts

SIZE = min(HOST_SIZE, 50_000) | 1  # odd, so that rows start and end inside a vector


def replay_in_a_graph(name: str) -> None:
    """Captures a replay of `trace_once`, and runs the graph on data that the capture never saw."""
    cupy, expected = gpu(), outcome(*functions.CASES[name](math.isqrt(SIZE)))
    function = cuwhere.fuse(trace_once=True)(expected.function)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        pristine = to_device(expected.before)
        arguments = [cupy.ones_like(array) for array in pristine]
        function(*arguments)  # traces and compiles, and leaves the results' memory in the pool
        stream.begin_capture()
        results = function(*arguments)
        graph = stream.end_capture()
        for argument, values in zip(arguments, pristine):
            argument[...] = values
        graph.launch(stream)
        stream.synchronize()
        demand(expected.compare(results, arguments), exact=True)


def main() -> None:
    for name in ("tax", "repair_in_place"):  # two new results, and a write to an argument
        print(name, "in a graph", flush=True)
        replay_in_a_graph(name)
    gpu().cuda.set_allocator(None)  # the pool would hide an overrun inside one of its blocks
    for build, rows in (
        (device_calls.application, device_calls.APPLICATIONS),
        (device_calls.reduction, reductions.CASES),
        (device_calls.device_pass, device_passes.CASES),
        (device_calls.function, functions.CASES),
        (device_calls.layout, WORKLOADS),
        (device_calls.statement, STATEMENTS),
        (device_calls.view, views.ROWS),
        (device_calls.index, indices.ROWS),
    ):
        for row in rows:
            print(row, flush=True)
            build(row, SIZE, ["cuwhere"])
    for seed in range(min(random_layouts.COUNT, 30)):
        layout = random_layouts.layout(seed, SIZE)
        print(layout, flush=True)
        operands = layout.operands()
        with cuwhere.options(min_size=0):  # or CuPy would serve some new shapes
            check(cuwhere.where(*to_device(operands)), np.where(*operands))


if __name__ == "__main__":
    main()
