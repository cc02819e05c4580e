"""GPU benchmarks, timed by events on data larger than the L2 cache."""

from __future__ import annotations

import numpy as np

from .contenders import DEVICE, device_seconds, gpu_name, on_device, to_device
from .workloads import DEVICE_SIZE, WORKLOADS, build

LARGE = [name for name in WORKLOADS if name != "in_cache"]


class Workloads:
    params, param_names = [LARGE, DEVICE], ["workload", "implementation"]
    unit, timeout = "seconds", 600

    def setup(self, workload: str, implementation: str) -> None:
        if gpu_name() == "cudasim":
            raise NotImplementedError("a simulator gives no speeds")
        operands = build(workload, DEVICE_SIZE)
        self.call = on_device(implementation, to_device(operands), np.where(*operands))

    def track_where(self, *_: object) -> float:
        return device_seconds(self.call)
