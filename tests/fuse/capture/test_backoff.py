"""Backing off, under a clock that the tests drive. The benchmark has the real times."""

import functools
import math
import random
import sys

import numpy as np
import pytest
from backends import assert_identical
from fusing import opaque, untried
from watching import watch

import cuwhere
from cuwhere import fuse
from cuwhere._cpu import tiers
from cuwhere._cpu.loading import loading
from cuwhere._fuse.capture import backoff
from cuwhere._fuse.capture.readings import is_rewritten
from cuwhere._fuse.replay.trace import current
from cuwhere._run import forget

X = np.random.default_rng(0).random((200, 200))
FEW = 16  # calls, after which the first verdict is in
BACKED_OFF = "later calls with arguments of these sizes run plainly"


@pytest.fixture(autouse=True)
def _defaults(_everything_goes_to_the_kernels, monkeypatch):
    monkeypatch.setattr(tiers, "forced", "compiled")  # or that would depend on the real clock
    with cuwhere.options(min_size=32768):
        yield


class Clock:
    """Between two readings, `traced` seconds go by if a kernel has run, and else `plain`."""

    def __init__(self, launches):
        self.traced, self.plain, self.noise = 1.0, 1.0, lambda: 1
        self.now, self.readings, self._launches, self._seen = 0.0, 0, launches, 0

    def __call__(self):
        has_launched, self._seen = len(self._launches) > self._seen, len(self._launches)
        self.now += (self.traced if has_launched else self.plain) * self.noise()
        self.readings += 1
        return self.now


@pytest.fixture
def clock(_no_call_takes_time, monkeypatch, launches):
    monkeypatch.setattr(backoff, "clock", clock := Clock(launches))
    return clock


def ways(function, count, *arguments):
    """Return an F for each call that runs a kernel, and a P for each that is plain."""
    seen = ""
    for _ in range(count):
        with watch() as launches:
            function(*arguments)
        seen += "F" if launches else "P"
    return seen


def gaps(seen, way):
    """Return the numbers of calls between the runs of one way."""
    return [len(run) for run in seen.split(way)[1:-1] if run]


def new_formula(skips_body=False):
    def formula(x):
        return np.where(x > 0.5, x * 2, x)

    untried(formula)
    pause = opaque(int)
    return formula if skips_body else untried(lambda x: (pause(), formula(x))[1])


@pytest.fixture(params=[False, True], ids=["traced", "by an entry"])
def formula(request):
    return fuse(new_formula(skips_body=request.param))


@pytest.mark.parametrize("traced", [1.1, 3])
def test_a_function_that_loses_backs_off_and_is_tried_at_growing_intervals(clock, formula, traced):
    clock.traced = traced
    ways(formula, FEW, X)
    assert BACKED_OFF in formula.explain(X)
    seen = ways(formula, 2500, X)
    assert seen.count("F") * (traced - 1) < 0.02 * len(seen)
    first, *_, last = [gap for gap in gaps(seen, "F") if gap > 3]
    assert last > 2 * first
    assert_identical(formula(X), formula.__wrapped__(X))


@pytest.mark.parametrize("plain", [1.1, 3])
def test_a_function_that_gains_is_seldom_plain(clock, formula, plain):
    clock.plain = plain
    seen = ways(formula, 2000, X)
    assert 0 < seen.count("P") * (plain - 1) < 0.01 * len(seen)
    assert "PPPP" not in seen and BACKED_OFF not in formula.explain(X)


def test_the_verdict_follows_a_change_either_way(clock, formula):
    for clock.traced, way in (1.5, "P"), (0.5, "F"), (1.5, "P"):
        assert ways(formula, 2500, X)[-100:].count(way) > 90


@pytest.mark.parametrize(("traced", "way"), [(0.7, "F"), (1.4, "P")])
def test_noise_seldom_turns_a_verdict(clock, formula, traced, way):
    rng = random.Random(0)
    clock.traced, clock.noise = traced, lambda: rng.choice([1, 1, 1, 1.1, 1.3, 5])
    assert ways(formula, 3000, X).count(way) > 2700


def test_a_wait_ends_sooner_when_the_calls_get_longer(clock, formula):
    clock.traced = 1000
    assert ways(formula, 200, X).endswith("P" * 180)
    clock.plain = 3000
    assert ways(formula, 100, X)[-40:].count("F") > 35


def test_calls_that_learn_are_not_held_against_a_function(clock, formula):
    forget()
    clock.traced, clock.plain = 1000, 2
    for size in (1, 2, 3):
        formula(X[size:])
    clock.traced = 1
    assert ways(formula, FEW, X[3:]).count("P") <= 3


def test_calls_that_compile_are_not_held_against_a_function(clock):
    def compiling():
        with loading():
            return 1

    fuse(new_formula())(X)
    formula, clock.traced, clock.plain, clock.noise = fuse(new_formula()), 1000, 2, compiling
    ways(formula, 3, X)
    clock.traced, clock.noise = 1, lambda: 1
    assert ways(formula, FEW, X).count("P") <= 3


def test_learning_with_no_end_is_a_loss(clock, formula):
    forget()
    clock.traced, values = 3, X.ravel()
    seen = "".join(ways(formula, 1, values[shorter:]) for shorter in range(2 * FEW))
    assert seen.endswith("P" * FEW)


def test_a_narrow_loss_is_borne_for_a_while_if_its_kernels_will_be_compiled(clock, monkeypatch):
    monkeypatch.setattr(tiers, "forced", "interpreted")
    monkeypatch.setattr(backoff, "SMALL_SHARE", -math.inf)  # since these times are short
    clock.traced, clock.plain = 1.5e-3, 1e-3
    seen = ways(fuse(untried(lambda x: (x * 2 + 1) * x - 3)), 400, X)
    assert "PPPP" not in seen[:60] and seen[-100:].count("P") > 85


def test_a_call_that_is_nearly_all_a_few_passes_has_no_trial(clock, monkeypatch, formula):
    def of(trace):
        return real_counts(trace)._replace(seconds_in_passes=0.95)

    real_counts, clock.plain = backoff.Counts.of, 0.5
    monkeypatch.setattr(backoff.Counts, "of", of)
    assert ways(formula, 600, X) == "F" * 600

    def many_passes(x):
        return [float((x * k).sum()) for k in range(2 * backoff.FEW_PASSES)]

    assert ways(fuse(many_passes), 2 * FEW, X).endswith("P")


def test_a_trace_counts_the_same_operations_whether_it_learns_or_repeats(monkeypatch):
    forget()
    seen = []
    monkeypatch.setattr(backoff.Verdict, "hear_of", lambda _, t: seen.append(backoff.Counts.of(t)))
    for _ in range(2):
        fuse(untried(lambda x: np.sin(x * 2 + 1)))(X)
    learning, repeating = seen
    assert learning.operations == repeating.operations == 3
    assert learning.misses > repeating.misses == 0
    assert learning.seconds_in_passes > 0 < repeating.seconds_in_passes


def test_calls_by_an_entry_seldom_read_the_clock_or_the_sizes(clock, monkeypatch):
    formula, clock.plain, looks = fuse(new_formula(skips_body=True)), 10, []
    ways(formula, 2000, X)
    sizes_of, clock.readings = cuwhere._fuse.capture.call.sizes_of, 0
    monkeypatch.setattr(
        "cuwhere._fuse.capture.call.sizes_of", lambda *a: looks.append(a) or sizes_of(*a)
    )
    ways(formula, 1000, X)
    assert clock.readings < 40 and len(looks) < 20


def test_a_function_that_defers_nothing_backs_off_after_one_call():
    traced = []

    @fuse
    def trace_of(x):
        traced.append(current.get(None) is not None)
        return sum([x[i, i] for i in range(20)])

    assert len({trace_of(X) for _ in range(1000)}) == 1
    first, second, third, *_ = np.flatnonzero(traced)
    assert first == 0 and 8 < second < (third - second) / 2


def test_a_verdict_holds_for_its_own_sizes_alone(clock, formula):
    large, clock.traced = np.tile(X, 4), 3
    assert ways(formula, FEW, X).endswith("P")
    clock.traced = 0.3
    assert ways(formula, FEW, large).count("P") == 1
    assert ways(formula, 3, X) == "PPP" and BACKED_OFF not in formula.explain(large)


def test_functions_behind_one_decorator_back_off_apart():
    def decorated(function):
        return lambda x: function(x)

    loses, gains = fuse(decorated(lambda x: x[0, 0])), fuse(decorated(lambda x: x * 2 + 1))
    assert "".join(ways(loses, 1, X) + ways(gains, 1, X) for _ in range(3)) == "PF" * 3


class Scaler:
    def __call__(self, x):
        return x * 2 + 1

    def scaled(self, x):
        return x * 2 + 1


@pytest.mark.parametrize(
    "function",
    [Scaler(), Scaler().scaled, functools.partial(lambda k, x: x * k + 1, 2), np.nan_to_num],
    ids=["object", "method", "partial", "NumPy's"],
)
def test_any_callable_backs_off(clock, function):
    clock.traced, fused = 3, fuse(function)
    seen = ways(fused, 2 * FEW, X)
    assert seen[0] == "F" and seen.endswith("P" * FEW) and BACKED_OFF in fused.explain(X)


def test_calls_of_xarray_back_off_by_the_size_of_their_arrays(clock):
    xr = pytest.importorskip("xarray")
    fahrenheit = fuse(lambda x: ((x - 273.15) * 1.8 + 32).where(x > 0.3))
    for data, clock.traced, way in (X, 3, "P"), (np.tile(X, 4), 0.3, "F"):
        assert ways(fahrenheit, FEW, xr.DataArray(data)).endswith(way * 3)


def test_a_call_that_raises_does_not_hold_up_the_trial(clock):
    formula, clock.traced = fuse(new_formula()), 3
    for _ in range(3):
        with pytest.raises(TypeError):
            formula(X, X)
    assert ways(formula, FEW, X).endswith("PPP")


def test_a_recursion_is_timed_as_a_whole(clock):
    @fuse
    def fused(x, depths):
        return fused(x + 1, depths[1:]) if depths else x

    clock.traced = 3
    for _ in range(FEW):
        assert fused(np.zeros(X.shape), "." * 250)[0, 0] == 250


def test_nothing_backs_off_with_no_min_size(clock, formula):
    clock.traced = 100
    assert ways(formula, FEW, X).endswith("P")
    with cuwhere.options(min_size=0):
        assert ways(formula, 50, X) == "F" * 50


def test_a_function_that_looks_at_the_error_state_never_backs_off(clock):
    clock.traced = 100
    assert ways(fuse(lambda x: (np.geterr(), x * 2 + 1)), 50, X) == "F" * 50


def test_a_function_of_device_arrays_is_never_judged_by_the_clock(device, clock):
    clock.traced, x = 100, device.put(X[0, :9])
    assert ways(fuse(lambda x: x + 1), 2 * FEW, x) == "F" * 2 * FEW and not clock.readings
    assert ways(fuse(lambda: x + 1), 2 * FEW) == "F" * 2 * FEW


# Helpers


@pytest.fixture
def probe():
    """An opaque function whose `seen` gains an F if its caller is inlined, and else a P."""
    names = {"is_rewritten": is_rewritten, "sys": sys}
    exec(
        "def probe(*_): probe.seen += 'F' if is_rewritten(sys._getframe(1).f_code) else 'P'", names
    )
    names["probe"].seen = ""
    return names["probe"]


def test_a_helper_that_calls_opaque_code_and_defers_nothing_becomes_opaque(probe):
    def logged(x):
        probe(x.shape)

    function = fuse(lambda x: (logged(x), x * 2 + 1))
    assert ways(function, 1000, X) == "F" * 1000
    assert probe.seen.startswith("FP") and 1 < probe.seen.count("F") < 12  # its retries, and notes
    assert "logged, as inlining it has cost more" in function.explain(X)
    probe.seen = ""
    with cuwhere.options(min_size=0):
        function(X)
    assert probe.seen == "F"


def test_a_helper_that_defers_something_stays_inlined(clock, probe):
    def helper(x):
        probe()
        return x * 2

    clock.traced, clock.plain = 1, 100
    seen = ways(fuse(lambda x: helper(x) + 1), 100, X)
    assert probe.seen == seen and seen.count("P") < 3


def test_a_helper_that_comes_to_defer_something_is_inlined_again(probe):
    def helper(x):
        probe()
        return x * 2 if len(probe.seen) > 3 else x

    ways(fuse(lambda x: helper(x) + 1), 200, X)
    assert "P" in probe.seen and probe.seen.endswith("F" * 100)


@pytest.mark.parametrize(
    ("inlined", "opaque", "passes"),
    [(0.1, 0.01, 2), (0.1, 0.3, 1), (backoff.LONG_HELPER / 2, 0, 1)],
    ids=["long", "dear barrier", "short"],
)
def test_a_helper_of_numbers_backs_off_only_if_that_repays_a_barrier(
    monkeypatch, launches, inlined, opaque, passes
):
    def series(count):
        return sum([1 / (k + 1) for k in range(count)])

    def function(x):
        doubled = x * 2
        return doubled + series(50)

    def clock():
        """Only the helper's timer sees time go by, and more of it if a barrier has launched."""
        if trace := current.get(None):
            now[0] += inlined if trace.pending else opaque
        else:
            now[0] = 0
        return now[0]

    now, fused = [0.0], fuse(untried(function))
    untried(series)
    monkeypatch.setattr(backoff, "clock", clock)
    monkeypatch.setattr(fused._entries, "_wait", math.inf)
    ways(fused, FEW, X)
    launches.clear()
    assert_identical(fused(X), function(X))
    assert len(launches) == passes


def test_explain_changes_no_verdict(clock, probe):
    def logged(x):
        probe()

    function, clock.traced = fuse(lambda x: (logged(x), x * 2 + 1)), 100
    assert all(BACKED_OFF not in function.explain(X) for _ in range(FEW))
    assert probe.seen == "F" * FEW and not clock.readings


def test_on_a_device_a_helper_with_no_branch_becomes_opaque_for_good(device, probe, clock):
    def logged(x, scale):
        if x is None:
            raise TypeError
        probe(x)
        return scale * 2

    function, x = fuse(lambda x, scale: logged(x, scale) + x), device.put(X[0, :9])
    assert ways(function, 40, x, 1.5) == "F" * 40
    assert probe.seen.startswith("FP") and probe.seen.count("F") <= 3  # notes inline it too
    assert not clock.readings
    probe.seen = ""
    ways(function, 3, x, x)
    assert probe.seen == "FFF"


def test_on_a_device_a_function_that_only_calls_opaque_code_is_plain(device, probe):
    ways(fuse(lambda x: probe(x)), 4, device.put(X[0, :9]))
    assert probe.seen == "FPPP"


@pytest.mark.parametrize("is_nested", [False, True])
def test_on_a_device_a_helper_that_may_come_to_defer_stays_inlined(device, probe, is_nested):
    def sometimes(x):
        probe()
        return x * 2 if len(probe.seen) > 30 else x

    def outer(x):
        return sometimes(x)

    helper = outer if is_nested else sometimes
    ways(fuse(lambda x: helper(x) + 1), 40, device.put(X[0, :9]))
    assert probe.seen == "F" * 40
