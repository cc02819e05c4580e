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
called = time.perf_counter()
for n in range(100, 300):
    cuwhere.where(c[:n], x[:n], x[:n])
print(imported - start, called - imported, (time.perf_counter() - called) / 200)
"""
STEPS = ["import", "first call, compiling", "first call, from the disk cache", "planning a shape"]


def _run(cache: str) -> list[float]:
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment)
    return [*map(float, output.split())]


def startup_seconds() -> dict[str, float]:
    """The best of three."""
    rounds = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = _run(cache), _run(cache)
        rounds.append([warm[0], cold[1], warm[1], warm[2]])
    return dict(zip(STEPS, map(min, zip(*rounds))))


class Startup:
    params, param_names, unit, timeout = [STEPS], ["step"], "seconds", 300

    def setup_cache(self) -> dict[str, float]:
        return startup_seconds()

    def track_time(self, seconds: dict[str, float], step: str) -> float:
        return seconds[step]
