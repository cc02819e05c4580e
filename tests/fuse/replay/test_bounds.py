"""`fuse` takes little more memory than the plain function, and repeats no work without end."""

import gc
import mmap
import re
import sys
import timeit
from bisect import bisect
from pathlib import Path
from time import process_time

import numpy as np
import pytest
from arrays import examples
from backends import assert_identical
from fusing import assert_same
from long_loops import MIB, SHAPE, check_loop, check_memory, runs_on_any_device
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
    "a log of shifts": "x += 1; log.append((np.roll(FIELD, 1, 0) + x * 2).max())",
    "a sum of scans": "x += xp.cumsum(FIELD, 0)",
    "a sum of products": "x += FIELD[:, :1] @ FIELD[:1]",
    "a sum of ranges": "x += xp.arange(x.size).reshape(x.shape)",
    "uploaded frames": "x = np.maximum(x, xp.array(FRAME))",
}
ON_A_DEVICE = [name for name, body in ROUNDS.items() if runs_on_any_device(body)]
ROUNDS |= {
    "a log of selections": "np.tanh(x, out=x); log.append(x[x > 4])",
    "a log of a masked write": "x[FIELD > 0.5] *= 0.5; log.append(x.min(axis=1))",
    "a log of tied zeros": "x = np.minimum(x, 0) * (FIELD * 0); log.append(x.max())",
    "a shifted sum of scans": "x = x if _ else -x; x[1:] = (x + xp.cumsum(FIELD, 0) / 9)[:-1]",
}


@pytest.mark.parametrize(
    ("backend", "name"),
    [("host", name) for name in ROUNDS]
    + [pytest.param("device", name, marks=pytest.mark.gpu) for name in ON_A_DEVICE],
    indirect=["backend"],
)
def test_a_loop_stays_within_the_memory_bound(backend, launches, name):
    body = ROUNDS[name]
    rounds = (40 if backend.name == "cpu" else 20) if "log" in body else 5
    source = f"def loop(x):\n log = []\n for _ in range({rounds}): {body}\n return log, x"
    names = {"np": np, "xp": backend.xp, "FIELD": backend.put(FIELD), "FRAME": FIELD}
    check_memory(backend, executed(source, names)["loop"], lambda: [backend.put(FIELD.copy())])
    assert launches


def test_random_loops_stay_within_the_memory_bound(backend, launches):
    for seed in range(examples(backend, host=8, device=2).max_examples):
        check_loop(seed, backend)
    assert launches


def test_a_loop_whose_variable_keeps_a_cheap_selection_is_one_pass(launches):
    def banded(x):
        for limit in (0, 1, 2):
            over = x > limit
            part = x[over]
            x[over] = part - 1

    fuse(banded)(FIELD.copy())
    assert len(launches) == 1


def test_a_loop_that_keeps_each_rounds_selection_does_not_repeat_its_past():
    @fuse
    def peeled(x):
        x, groups = x.copy(), []
        for k in range(20):
            chosen = (x > 0) & (x < k / 99)
            groups.append(x[chosen])
            x[chosen] = 0
        return groups

    assert "another time step" in peeled.explain(FIELD)
    assert_same(peeled(FIELD), peeled.__wrapped__(FIELD))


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


@pytest.mark.parametrize(
    "use", ["v.max()", "(v > k).sum()", "u[at] += k", "u[at].max()", "u[at] = u[at] * 2 > k"]
)
def test_a_few_selected_items_are_not_found_again_at_each_use(backend, use):
    source = f"""
    def f(x, rounds):
        log, u, v, at = [], x.copy(), x[x > 3], np.where(x > 3)
        for k in range(rounds):
            {use if "=" in use else f"log.append(float({use}))"}
        return u, log
    """
    function, x = executed(source, {"np": np})["f"], FIELD[:90]

    def full_size_operations(rounds):
        text = fuse(function).explain(backend.put(x), rounds)
        found = re.findall(
            r"(\d+) operations? over \(90, 640\).*?(?:\((\d+) times\))?$", text, re.M
        )
        return sum(int(count) * int(times or 1) for count, times in found)

    assert_same(fuse(function)(backend.put(x), 12), function(x, 12), backend)
    assert 0 < full_size_operations(24) <= full_size_operations(12)


@pytest.mark.parametrize("use", ["k in items", "bisect(fixed, k)", "items.index(k)", "pool.pop()"])
def test_a_long_container_is_not_scanned_at_each_use(use):
    source = f"def f(x):\n y = x + 1\n return [{use} for k in range(50)], y * 2"

    def seconds(length):
        items = [*range(length)]
        names = {"bisect": bisect, "items": items, "fixed": (*items,), "pool": {*items}}
        gc.collect(0)
        function = fuse(executed(source, names)["f"])
        return min(
            timeit.repeat(lambda: function(FIELD[0]), number=1, repeat=4, timer=process_time)
        )

    assert seconds(400_000) < 0.02 + 5 * seconds(400)  # fifty scans take ten times as long


def test_a_costly_ufunc_with_a_mask_stays_fused(launches):
    function = fuse(lambda x, m: np.sin(x, where=m, out=np.zeros(x.shape)))
    x = np.resize(FIELD, 2_000_000)
    with cuwhere.options(min_size=32768):
        for _ in range(4):
            function(x, x > 0)
    assert len(launches) == 4


def test_a_loop_over_a_few_indices_is_soon_left_to_numpy(launches, monkeypatch):
    monkeypatch.setattr(
        "cuwhere._fuse.capture.backoff.clock", launches.__len__
    )  # a second for each

    @fuse
    def heated(x):
        at = np.where(x > 4)
        for step in range(200):
            x[at] += step / 7

    was_fused = []
    with cuwhere.options(min_size=32768):
        for _ in range(20):
            heated(FIELD.copy())
            was_fused.append(bool(launches))
            launches.clear()
    assert was_fused[0] and sum(was_fused[10:]) < 3
