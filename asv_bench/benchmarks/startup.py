"""Import and first-call times, each in a new process."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile

from .workloads import HOST_SIZE

SCRIPT = f"""
import time, numpy as np
c, x = np.arange({HOST_SIZE}) % 3 == 0, np.ones({HOST_SIZE}, "f4")
start = time.perf_counter()
import cuwhere
imported = time.perf_counter()
cuwhere.options(min_size=0)
cuwhere.where(c, x, x)
print(imported - start, time.perf_counter() - imported)
"""


def startup_seconds() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        command, env = [sys.executable, "-c", SCRIPT], os.environ | {"NUMBA_CACHE_DIR": cache}
        cold, *warm = (subprocess.check_output(command, env=env).split() for _ in range(4))
    return {
        "import": min(float(run[0]) for run in warm),
        "first call, compiling": float(cold[1]),
        "first call, from the disk cache": min(float(run[1]) for run in warm),
    }


class Startup:
    params = [["import", "first call, compiling", "first call, from the disk cache"]]
    param_names, unit = ["step"], "seconds"

    def setup_cache(self) -> dict[str, float]:
        return startup_seconds()

    def track_time(self, seconds: dict[str, float], step: str) -> float:
        return seconds[step]
