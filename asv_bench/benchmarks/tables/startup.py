"""New processes: the first call in one, and whole scripts from start to exit."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import cuwhere

from ..harness.table import Figures, Table
from ..harness.timing import ROUNDS
from ..harness.workloads import HOST_SIZE

PROCESSES = min(ROUNDS, 2)  # of which the best counts
IMPORTS = {
    "cuwhere": "from cuwhere import lazy, where",
    "numpy": "from numpy import where; lazy = lambda *arrays: arrays",
}

_FIRST_CALL = """
import json, time, numpy as np
c = np.random.default_rng(0).integers(0, 2, {size}, bool)
x, y = np.arange({size}, dtype="f4"), np.full({size}, -1, "f4")
def timed():
    start = time.perf_counter()
    result = where(c, x, y)
    return time.perf_counter() - start, result
start = time.perf_counter()
{imports}
figures = {{"import": time.perf_counter() - start}}
# Or the heap's luck would decide whether a small result has to fault its pages in.
for _ in range(2):
    np.where(c, x, y)
figures["first call"], result = timed()
if {repeats}:
    assert result.tobytes() == np.where(c, x, y).tobytes()
    figures["later call"] = min(timed()[0] for _ in range({repeats}))
print(json.dumps(figures))
"""
ONLY, WARM, COLD = "40,000 items", "Large, kernels on disk", "Large, empty cache"
FIRST_SIZES = {ONLY: 40_000, WARM: HOST_SIZE, COLD: HOST_SIZE}

# Each has its SIZE, and leaves in `result` something that depends on every call.
_ONE_CALL = """
    x = rng.random(SIZE)
    result = where(x > 0.5, x, 0)
"""
_MANY_ARRAYS = f"""
    x = rng.random(SIZE, "f4")
    keep, lengths = x > 0.1, rng.integers(1, SIZE, {min(2000, HOST_SIZE // 100)})
    result = np.array([where(keep[:n], x[:n], 0)[n // 2] for n in lengths])
"""
_RASTER = """
    x = rng.random(SIZE, "f4")
    result = where(x < 0.07, 0, x)
"""
_SCENES = """
    nir, red, flags = rng.integers(1, 4000, (3, SIZE), "u2")
    for scene in range(8):
        n, r, qa = lazy(nir, red, flags)
        n, r = n.astype("f4"), r.astype("f4")
        result = where((qa & 24) == 0, (n - r) / (n + r), np.nan)
"""
SCRIPTS = {
    "One call on 40,000 items": (40_000, _ONE_CALL),
    "2,000 arrays of up to 60,000 items": (60_000, _MANY_ARRAYS),
    "Fill the gaps of one large raster": (HOST_SIZE, _RASTER),
    "Vegetation index of 8 large scenes": (HOST_SIZE, _SCENES),
}


def python(code: str, **variables: str) -> tuple[float, str]:
    """Seconds from start to exit, and the output. Bytecode is cached, as in any installation."""
    path = [str(Path(cuwhere.__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
    variables |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPATH": os.pathsep.join(filter(None, path))}
    command, start = [sys.executable, "-P", "-c", code], time.perf_counter()
    output = subprocess.check_output(command, env=os.environ | variables, text=True)
    return time.perf_counter() - start, output


def _first_call(row: str) -> Figures:
    def run(library: str, **variables: str) -> Figures:
        size, repeats = FIRST_SIZES[row], 3 * (library == "cuwhere")
        code = _FIRST_CALL.format(size=size, imports=IMPORTS[library], repeats=repeats)
        return json.loads(python(code, **variables)[1])

    if row != COLD:
        run("cuwhere")  # fills the caches
    rounds = []
    for _ in range(1 if row == COLD else PROCESSES):
        with tempfile.TemporaryDirectory() as empty:
            ours = run("cuwhere", **({"NUMBA_CACHE_DIR": empty} if row == COLD else {}))
        rounds.append(ours | {"numpy": run("numpy")["first call"]})
    return {name: min(figures[name] for figures in rounds) for name in rounds[0]}


def _script(row: str) -> Figures:
    def run(library: str, last: str = "") -> tuple[float, str]:
        size, code = SCRIPTS[row]
        first = f"import numpy as np\nrng, SIZE = np.random.default_rng(0), {size}"
        return python("\n".join([first, IMPORTS[library], textwrap.dedent(code), last]))

    digest = "import zlib; print(result.dtype, result.shape, zlib.crc32(result))"
    if len({run(library, digest)[1] for library in IMPORTS}) > 1:  # also fills the caches
        raise AssertionError("the values differ from NumPy's")
    rounds = [{library: run(library)[0] for library in IMPORTS} for _ in range(PROCESSES)]
    return {library: min(times[library] for times in rounds) for library in IMPORTS}


FIRST_CALLS = Table(
    "case", [*FIRST_SIZES], ["import", "first call", "later call", "numpy"], _first_call
)
WHOLE_SCRIPTS = Table("script", [*SCRIPTS], [*IMPORTS], _script)
