"""Statements under `fuse` that take no memory beyond their results and each thread's scratch."""

import tracemalloc

import numpy as np
import pytest
from backends import assert_identical, has_machine_code
from sources import executed

import cuwhere

SIDE, THREADS = 2000, 2  # even a mask is then larger than the scratch
REDUCTIONS = [
    "np.where(m, x * 3, y).sum()",
    "((x - y) ** 2).mean(axis=0)",
    "abs(x - y).max(axis=1)",
    "(x * y).std()",
    "np.nanmean(np.where(m, x, np.nan), axis=0)",
]
GATHERS = [
    "np.roll(x, 1, 0) + np.roll(x * y, -1, 1)",
    "np.stack([x * 2, x + y], -1)",
    "table[np.digitize(x - y, edges)] * y",
    "(p := np.pad(x * y, 1))[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2]",
]


def case(statement, shape):
    x, y = np.random.default_rng(0).random((2, *shape), "f4")
    function = executed(f"def f(m, x, y, table, edges):\n    return {statement}", {"np": np})["f"]
    return function, (x < y, x, y, np.arange(4, dtype="f4"), np.array([-0.3, 0, 0.5]))


@pytest.mark.parametrize("statement", REDUCTIONS + GATHERS)
def test_on_the_host(statement, launches):
    function, arguments = case(statement, (SIDE, SIDE))
    fused, expected = cuwhere.fuse(function), function(*arguments)
    with cuwhere.options(threads=THREADS, min_size=32768):
        fused(*arguments)
        tracemalloc.start()
        actual = fused(*arguments)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert launches and peak <= expected.nbytes + THREADS * 2**20
    assert_identical(np.asarray(actual), np.asarray(expected))


@pytest.mark.parametrize("statement", REDUCTIONS + GATHERS)
def test_on_a_device_with_no_wait_or_local_memory(statement, device, cudasim):
    function, arguments = case(statement, (600, 200))
    placed, expected = [*map(device.put, arguments)], function(*arguments)
    with cudasim.record() as trace:
        actual = cuwhere.fuse(function)(*placed)
    assert not trace.waits and sum(trace.allocations) < expected.nbytes + arguments[0].nbytes / 2
    np.testing.assert_allclose(actual.get(), expected, 1e-5 * (statement in REDUCTIONS))
    for launch in trace.launches if has_machine_code(cudasim) else ():
        assert not cudasim.machine_code(launch).local_bytes


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(40, 50), (1, 90)])
def test_a_pad_has_the_plain_order(backend, shape, order):
    def padded(x):
        return np.pad((x * 2).copy(order), ((0, 2), (3, 1)), constant_values=7.5)

    x = np.ones(shape, "i2", order)
    assert_identical(backend.get(cuwhere.fuse(padded)(backend.put(x))), padded(x))
