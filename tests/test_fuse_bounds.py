"""`fuse` takes little more memory than the plain function, and repeats no work without end."""

import mmap
import sys
from pathlib import Path

import numpy as np
import pytest
from arrays import examples
from backends import assert_identical
from long_loops import MIB, SHAPE, check_loop, check_memory
from sources import executed

import cuwhere
from cuwhere import fuse

FIELD = np.random.default_rng(0).normal(size=SHAPE)
ROUNDS = {
    "a log of a write": "x -= 0.1 * np.floor(x); log.append(x.max())",
    "a log of a new value": "x = x - 0.1 * np.floor(x); log.append(x.max())",
    "a log with no temporary": "x //= 0.9; log.append(x.max())",
    "a log along two axes": "x -= 0.1 * (x // 3); log.append((x.max(0), x.min(1)))",
    "a log of rows": "x = x - 0.1 * (x // 3); log.append(x[5].copy())",
    "a sum of scans": "x += xp.cumsum(FIELD, 0)",
    "a sum of products": "x += FIELD[:, :1] @ FIELD[:1]",
    "a sum of ranges": "x += xp.arange(x.size).reshape(x.shape)",
    "uploaded frames": "x = np.maximum(x, xp.array(FRAME))",
}


@pytest.mark.parametrize("body", ROUNDS.values(), ids=ROUNDS)
def test_a_loop_stays_within_the_memory_bound(backend, launches, body):
    rounds = (40 if backend.name == "cpu" else 20) if "log" in body else 5
    source = f"def loop(x):\n log = []\n for _ in range({rounds}): {body}\n return log, x"
    names = {"np": np, "xp": backend.xp, "FIELD": backend.put(FIELD), "FRAME": FIELD}
    check_memory(backend, executed(source, names)["loop"], lambda: [backend.put(FIELD.copy())])
    assert launches


def test_random_loops_stay_within_the_memory_bound(backend, launches):
    for seed in range(examples(backend, host=8, device=2).max_examples):
        check_loop(seed, backend)
    assert launches


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "write",
    [
        "z[few] = 1",
        "z[few] += x[few]; z[few & (x > 0)] = 2",
        "z[np.where(few)] = 1",
        "np.sin(x, where=few, out=z)",
        "z[1:][few[1:]] = 1",
        "z[few] = 1; z[0, :9] = 2; seen = (z * 2).max()",
    ],
)
def test_untouched_pages_of_zeros_stay_so(launches, write, order):
    source = f"def f(x, few):\n z = np.zeros(x.shape, order='{order}')\n {write}\n return z"
    function = executed(source, {"np": np})["f"]
    x = np.broadcast_to(FIELD[0, 0] ** 2, (4096, 2048))
    few = np.full(x.shape, False, order=order)
    few[3:9, 5:8] = True
    with cuwhere.options(spare_memory=0):
        fuse(function)(x, few)
        before = resident_bytes()
        z = fuse(function)(x, few)
        assert resident_bytes() - before < 16 * MIB < z.nbytes
    assert_identical(z, function(x, few))
    assert launches
