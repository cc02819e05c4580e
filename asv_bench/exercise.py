"""`python -m asv_bench.exercise`: run and check each kind of GPU kernel once, for a sanitizer."""

from __future__ import annotations

import numpy as np

import cuwhere

from .benchmarks import device_calls, indices, random_layouts, views
from .benchmarks.contenders import check
from .benchmarks.cuda import gpu, to_device
from .benchmarks.formulas import STATEMENTS
from .benchmarks.workloads import HOST_SIZE, WORKLOADS

SIZE = min(HOST_SIZE, 50_000) | 1  # odd, so that rows start and end inside a vector


def main() -> None:
    gpu().cuda.set_allocator(None)  # the pool would hide an overrun inside one of its blocks
    for build, rows in (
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
        check(cuwhere.where(*to_device(operands)), np.where(*operands))


if __name__ == "__main__":
    main()
