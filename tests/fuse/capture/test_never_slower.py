"""What keeps `fuse` from losing, by counts of work and bytes. `test_backoff` has the clock."""

import tracemalloc

import numpy as np
import pytest
from backends import assert_identical
from fusing import assert_same, untried
from sources import executed

import cuwhere
from asv_bench.benchmarks.programs.unpromising import balanced, peel, solve_rare
from cuwhere import fuse
from cuwhere._fuse.capture.report import Report
from cuwhere._fuse.replay.cache import cache as log_cache
from cuwhere._run import forget, passes

LARGE = np.random.default_rng(0).random((700, 700))


@pytest.fixture(autouse=True)
def _defaults(_everything_goes_to_the_kernels):
    with cuwhere.options(min_size=32768, threads=2):
        yield


@pytest.fixture
def items_through(monkeypatch):
    """How many items a call's passes give to one ufunc."""

    def count(name, function, *arguments):
        calls = []
        monkeypatch.setattr(Report, "ran", lambda _, done: calls.append(done.call))
        fuse(function).explain(*arguments)
        stages = [stage for call in calls for stage in passes(call)]
        return sum(s.size for s in stages for step in s.statement.tape if str(step.op) == name)

    return count


def counted_often(x):
    load = np.sin(x) ** 2.4
    return [int(np.count_nonzero(load > limit / 20)) for limit in range(20)]


def reduced_and_then_used(x):
    return (wave := np.sin(x) ** 2.4) / wave.sum(axis=1, keepdims=True)


def broadcast(x):
    return np.sin(x) * np.arange(3.0)[:, None, None]


def smoothed(x):
    wave = np.sin(x)
    return sum(wave[i : 698 + i, j : 698 + j] for i in range(3) for j in range(3))


def differenced(x):
    return np.diff(np.sin(x), axis=0)


def rolled(x):
    wave = np.sin(x)
    return np.roll(wave, 1, 0) + np.roll(wave, -1, 1)


def summed_both_ways(x):
    wave = np.sin(x)
    return wave.sum(axis=0), wave.sum(axis=1)


def sliced_and_then_written(x):
    wave = np.sin(x)
    first, second = wave[1:] * 2, wave[:-1] * 3
    wave[::2] = 0
    return first + second, wave


@pytest.mark.parametrize(
    "function",
    [
        *(counted_often, reduced_and_then_used, broadcast, smoothed, differenced, rolled),
        *(summed_both_ways, sliced_and_then_written),
    ],
)
def test_a_costly_value_is_computed_once(function, items_through):
    assert items_through("sin", function, LARGE) == LARGE.size
    for _ in range(2):
        assert_same(fuse(untried(function))(LARGE), function(LARGE))


def test_a_costly_value_is_not_computed_again_for_each_window(items_through):
    def function(x):
        phase = x % 0.3
        return [float(phase[k:].max()) for k in range(20)]

    assert items_through("remainder", function, LARGE) <= 2 * LARGE.size


def test_a_quotient_is_not_computed_again_for_each_point_of_a_stencil(items_through):
    def function(x):
        ratio = x / (x + 1)
        return sum(ratio[i : 696 + i, j : 696 + j] for i in range(5) for j in range(5))

    assert items_through("divide", function, LARGE) == LARGE.size


def test_a_mask_stays_equal_to_its_twin_when_their_value_is_stored(launches):
    def function(x, y):
        wave = np.exp(x)
        y[wave[1:] > 1.5] = wave[:-1][wave[1:] > 1.5]

    ours, theirs = np.zeros((2, 699, 700))
    fuse(function)(LARGE, ours), function(LARGE, theirs)
    assert_identical(ours, theirs)
    assert len(launches) == 2


def test_a_costly_value_is_not_stored_for_views_that_do_not_overlap(launches):
    def function(x):
        wave = np.sin(x)
        return wave[::2] + wave[1::2]

    assert_identical(fuse(function)(LARGE), function(LARGE))
    assert len(launches) == 1


def test_a_chain_of_divisions_is_not_computed_again_in_every_round(items_through):
    assert items_through("divide", balanced, LARGE) <= 25 * LARGE.size


def test_a_cheap_value_is_computed_once_for_many_rows(items_through):
    def function(x, stack):
        stack -= (x / 3 + 1) * x
        return stack * abs(x / 5 - 1)

    assert items_through("divide", function, LARGE, np.ones((9, 700, 700))) == 2 * LARGE.size


def test_a_selection_is_not_carried_at_full_size_through_many_rounds(items_through):
    assert items_through("sin", solve_rare, LARGE) < 5 * LARGE.size


@pytest.mark.parametrize("function", [solve_rare, peel])
def test_a_selection_that_is_much_used_or_kept_takes_its_own_size(function, launches):
    def peak_of(function):
        tracemalloc.start()
        result, peak = function(LARGE), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return result, peak

    fuse(function)(LARGE)  # so that no kernel is loaded below
    launches.clear()
    (result, peak), (expected, plain_peak) = peak_of(fuse(untried(function))), peak_of(function)
    assert_same(result, expected)
    assert launches and peak < 1.5 * plain_peak + 3 * 2**20


def ramps(x):
    total = x * 2
    for k in range(100):
        total += np.linspace(0, k, x.size)
    return total


def tiles(x):
    most = x * 2
    for k in range(100):
        most = np.maximum(most, np.full(100, k / 50).repeat(x.size // 100))
    return most


def items_of_slices(x):
    return sum([np.arange(x.size)[1:][k] for k in range(100)]) * np.sin(x)


def items_of_slices_while_a_value_waits(x):
    return np.sin(x) * sum([np.arange(x.size)[1:][k] for k in range(100)])


def rows_of_temporaries(x):
    image = total = x.reshape(250, -1)
    for _ in range(100):
        total = total - image.cumsum(axis=0)[-1]
    return total


def nearly_large_temporaries(x):
    total, row = x.reshape(4, -1) * 2, x[: x.size // 4].copy()
    for k in range(300):
        total += row * k
    return total


@pytest.mark.parametrize(
    "function",
    [
        *(ramps, tiles, items_of_slices, items_of_slices_while_a_value_waits),
        *(rows_of_temporaries, nearly_large_temporaries),
    ],
)
def test_the_arrays_that_a_loop_makes_do_not_pile_up(function, launches):
    x = LARGE.ravel()[:100_000]
    for _ in range(3):  # the first may load kernels
        tracemalloc.start()
        result, peak = fuse(untried(function))(x), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert_identical(result, function(x))
    assert launches and peak < 15 * x.nbytes


def by_rolls(u, steps):
    for _ in range(steps):
        u = u + 0.1 * (np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) - 3 * u)
    return u


def by_a_pad(u, steps):
    for _ in range(steps):
        p = np.pad(u, 1)
        u = u + 0.1 * (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u)
    return u


def in_place(u, steps):
    u = np.sort(u)  # so that it has memory
    for _ in range(steps):
        level, flow = u + 1, np.zeros((len(u) + 1, len(u)))
        flow[1:-1] = (level[1:] - level[:-1]) * 0.1
        u += flow[1:] - flow[:-1]
        u[u < 0] = 0
    return u


@pytest.mark.parametrize("loop", [by_rolls, by_a_pad, in_place])
def test_later_time_steps_repeat_the_first_ones(loop):
    sizes = []
    for steps in (6, 30):
        forget()
        with cuwhere.options(min_size=0):
            assert_identical(fuse(loop)(LARGE[:50, :50], steps), loop(LARGE[:50, :50], steps))
        sizes.append(log_cache.size)
    assert 0 < sizes[1] < 1.2 * sizes[0]


def test_400_operations_are_one_pass(launches):
    lines = "".join(f"    z = z * x + y * {k}.5 - x\n" for k in range(100))
    function = executed(f"def f(x, y):\n    z = x\n{lines}    return z")["f"]
    for _ in range(2):
        assert_identical(fuse(function)(LARGE, LARGE[::-1]), function(LARGE, LARGE[::-1]))
    assert len(launches) == 2
