"""A loop over several masked arrays, columns or labelled arrays stays within the memory bound."""

import numpy as np
import pytest
from backends import Host, assert_identical
from long_loops import MIB, peak_of
from sources import executed

import cuwhere

FIELDS = np.random.default_rng(0).normal(size=(3, 650_000))  # the bound has no room for one more
ROUNDS = {
    "two that swap": "a, b = a * 0.9 + b * 0.1, b * 0.9 + a * 0.1",
    "three in a ring": "a = a * 0.9 + b; b = b * 0.9 - c; c = c * 0.9 + a",
    "three apart": "a = a + 1; b = b + 1; c = c + 1",
    "a log of tests": "a = abs(a / b); b = b + 1; log.append(a > 1)",
    "a log of reductions": "a = a + b; b = b - a; c = c + a; log.append((a.max(), c.min()))",
    "many at once": "log = [v * 0.9 + a for v in log or [a, b, c] * 2]",
}


@pytest.fixture(params=["np.ma", "pandas", "xarray"])
def wrap(request):
    if request.param == "np.ma":
        return lambda values: np.ma.masked_less(values, -2)
    if request.param == "pandas":
        return pytest.importorskip("pandas", minversion="3").Series
    return pytest.importorskip("xarray").DataArray


@pytest.mark.parametrize("body", ROUNDS.values(), ids=ROUNDS)
def test_a_loop_stays_within_the_memory_bound(wrap, body, launches):
    rounds = 40 if body == ROUNDS["three apart"] else 20
    source = f"def f(a, b, c):\n log = []\n for _ in range({rounds}): {body}\n return a, b, c, log"
    function, arguments = executed(source, {})["f"], [*map(wrap, FIELDS)]
    fused = cuwhere.fuse(function)
    with np.errstate(all="ignore"), cuwhere.options(spare_memory=0):
        expected, plain = peak_of(Host(), function, *arguments)
        fused(*arguments)  # loading kernels takes memory of its own
        actual, peak = peak_of(Host(), fused, *arguments)
    assert peak <= 1.5 * plain + 4 * MIB
    assert launches
    for ours, theirs in zip([*actual[:3], *actual[3]], [*expected[:3], *expected[3]], strict=True):
        assert_identical(np.asarray(ours), np.asarray(theirs), any_nan=True)
        assert np.array_equal(np.ma.getmask(ours), np.ma.getmask(theirs))
