"""The ufuncs of `scipy.special` and of its twin in CuPy, as steps of a pass."""

import numpy as np
import pytest
from backends import assert_identical, outcome

import cuwhere
from cuwhere import fuse
from cuwhere._plan.special import SPECIAL, SPECIAL_ON_DEVICE

special = pytest.importorskip("scipy.special")

AWKWARD = [0, -0.0, 1e-310, 1e-40, 0.3, 0.5, 1, 2, 2.5, 9.5, 13.5, 95, 171.7, 1e4, 1e30, np.inf]
AWKWARD = np.array([*AWKWARD, *np.negative(AWKWARD), np.nan])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_each_has_scipys_bytes_and_neither_warns_nor_raises(dtype, launches):
    for name in sorted(SPECIAL & {*dir(special)}):
        function = getattr(special, name)
        grids = [grid.astype(dtype) for grid in np.meshgrid(*[AWKWARD] * function.nin)]
        expected, caught = outcome(function, *grids)
        assert not caught, name
        launches.clear()
        assert_identical(function(*map(cuwhere.lazy, grids)).materialize(), expected, note=name)
        assert launches, name


def test_they_share_a_pass_unless_errors_are_asked_for(tier, launches):
    def guarded(x):
        try:
            return np.where(x > 0, special.ndtr(x * 2) + special.gamma(x), 0)
        except special.SpecialFunctionError:
            return None

    x, fused = np.linspace(-2, 2, 4001), fuse(guarded)
    for _ in range(3):
        assert_identical(fused(x), guarded(x))
    assert len(launches) == 3
    expression = special.gamma(cuwhere.lazy(x))
    with special.errstate(all="raise"):
        assert fused(x) is None
        with pytest.raises(special.SpecialFunctionError):
            expression.materialize()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_on_a_device(device, dtype, launches):
    functions = [getattr(special, name) for name in SPECIAL_ON_DEVICE]
    x = np.concatenate([AWKWARD, np.linspace(-15, 15, 301)]).astype(dtype)
    results = fuse(lambda x: [function(x * 1) for function in functions])(device.put(x))
    assert launches == ["cuda"]
    limits = np.finfo(dtype)
    for function, actual in zip(functions, results):
        assert actual.dtype == dtype
        expected = function(x.astype("f8"))
        np.testing.assert_allclose(
            actual.get(), expected, 300 * limits.eps, limits.smallest_subnormal
        )


def test_cupys_own_share_a_pass(device, launches):
    twins = pytest.importorskip("cupyx.scipy.special")
    functions = [getattr(twins, name) for name in SPECIAL_ON_DEVICE]
    x = device.put(np.linspace(-5, 5, 301))
    results = fuse(lambda x: [function(x * 2) + 1 for function in functions])(x)
    assert launches == ["cuda"]
    for function, actual in zip(functions, results):
        np.testing.assert_allclose(actual.get(), function(x * 2).get() + 1, 1e-14, 1e-15)
