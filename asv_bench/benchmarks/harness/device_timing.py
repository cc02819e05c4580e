"""A call's two times on a GPU: that of its kernels alone, and that of the whole call.

The simulator runs all of this but the clocks, and gives NaN.
"""

from __future__ import annotations

import functools
import math
import statistics
import time
from collections.abc import Mapping
from typing import Any

from .contenders import Call
from .cuda import SIMULATOR, gpu, gpu_name
from .table import Figures
from .timing import nothing
from .workloads import TINY

REPEATS = 1 if TINY else 11
WHOLE, WAITS = "{} call", "{} waits"  # the keys of a contender's other figures

# About 20 ms, which is far longer than any of the calls needs to queue its work.
_SLEEP = """
extern "C" __global__ void head_start() {
    for (int nap = 0; nap < 200; ++nap) __nanosleep(100000);
}
"""


@functools.cache
def _head_start() -> Any:
    return gpu().RawKernel(_SLEEP, "head_start")


def whole_seconds(call: Call) -> float:
    """By the host's clock, from an idle device until the result is ready."""
    device = gpu().cuda.Device()
    device.synchronize()
    start = time.perf_counter()
    _result = call()
    device.synchronize()
    seconds = time.perf_counter() - start
    return math.nan if gpu_name() == SIMULATOR else seconds


def kernel_seconds(call: Call) -> tuple[float, bool]:
    """By the device's clock, which starts only once the host has queued all of the work.

    Also whether the device got there first, as it does if the call waits for it. The time then
    includes some of the host's.
    """
    cuda = gpu().cuda
    start, end = cuda.Event(), cuda.Event()
    _head_start()((1,), (1,), ())
    start.record()
    _result = call()
    end.record()
    waited = start.done
    end.synchronize()
    if gpu_name() == SIMULATOR:
        return math.nan, False
    return cuda.get_elapsed_time(start, end) / 1e3, waited


def race_on_device(calls: Mapping[str, Call], reset: Call = nothing) -> Figures:
    """Medians, over rounds in which all take turns. A contender's name has its kernels' time."""
    samples: dict[str, list[float]] = {}
    for _ in range(REPEATS):
        for name, call in calls.items():
            reset()
            samples.setdefault(WHOLE.format(name), []).append(whole_seconds(call))
            reset()
            seconds, waited = kernel_seconds(call)
            samples.setdefault(name, []).append(seconds)
            samples.setdefault(WAITS.format(name), []).append(waited)
    return {key: float(statistics.median(values)) for key, values in samples.items()}
