"""Host benchmarks."""

from __future__ import annotations

import tracemalloc

import numpy as np

import cuwhere

from .contenders import HOST, Call, check, on_host
from .jobs import JOBS, WAYS
from .workloads import HOST_SIZE, WORKLOADS, Maker, build


class _Timed:
    """Times `self.call`, which `setup` builds and checks."""

    call: Call
    repeat, rounds, warmup_time, timeout = 7, 1, 0.05, 300

    def time_where(self, *_: object) -> None:
        self.call()


class Workloads(_Timed):
    params, param_names = [[*WORKLOADS], HOST], ["workload", "implementation"]

    def setup(self, workload: str, implementation: str) -> None:
        operands = build(workload)
        self.call = on_host(implementation, operands, np.where(*operands))


class Sizes(_Timed):
    params = [sorted({16, 1000, 30_000, 100_000, 1_000_000, HOST_SIZE, 10 * HOST_SIZE}), HOST]
    param_names = ["size", "implementation"]

    def setup(self, size: int, implementation: str) -> None:
        operands = build("dense_f32", size)
        self.call = on_host(implementation, operands, np.where(*operands))


class Threads(_Timed):
    params = [["in_cache", "dense_f32", "transposed"], ["one", "all"], ["pool", "prange"]]
    param_names = ["workload", "threads", "scheduler"]

    def setup(self, workload: str, threads: str, scheduler: str) -> None:
        self.options = cuwhere.options(threads=1 if threads == "one" else None, scheduler=scheduler)
        operands = build(workload)
        self.call = on_host("cuwhere", operands, np.where(*operands))

    def teardown(self, *_: object) -> None:
        self.options.__exit__()


class Output(_Timed):
    params = [["dense_f32", "long_runs", "rgb_key"], ["new", "out", "in place"]]
    param_names = ["workload", "output"]

    def setup(self, workload: str, output: str) -> None:
        c, x, y = build(workload)
        expected = np.where(c, x, y)
        out = {"new": None, "out": np.ones_like(x), "in place": x}[output]
        self.call = lambda: cuwhere.where(c, x, y, out=out)
        check(self.call(), expected)


class Jobs(_Timed):
    params, param_names = [[*JOBS], [*WAYS]], ["job", "implementation"]

    def setup(self, job: str, implementation: str) -> None:
        operands = JOBS[job](Maker(HOST_SIZE))
        self.call = lambda: WAYS[implementation](*operands)
        check(self.call(), WAYS["materialize + numpy"](*operands))


class Memory:
    params, param_names, unit = [[*WORKLOADS]], ["workload"], "bytes"

    def setup(self, workload: str) -> None:
        operands = build(workload)
        self.call = on_host("cuwhere", operands, np.where(*operands))

    def track_peak_beyond_output(self, _: str) -> int:
        """The kernels allocate nothing, so NumPy's own accounting sees it all."""
        tracemalloc.start()
        size = self.call().nbytes
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - size

    def peakmem_process(self, _: str) -> None:
        self.call()
