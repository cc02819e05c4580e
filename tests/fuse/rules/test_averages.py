"""Means and deviations on the host have rules of their own. NumPy's code is their oracle."""

import random
import tracemalloc
import warnings

import numpy as np
import pytest
from arrays import with_effort
from backends import assert_identical, outcome
from fusing import X, untried
from reducible import laid_out, random_shape

import cuwhere
from cuwhere import fuse
from cuwhere._fuse.replay import averages


def of_a_leaf(function, x, axis, keywords):
    return function(x, axis, **keywords)


def of_a_formula(function, x, axis, keywords):
    return function(x * 3, axis=axis, **keywords)


def as_a_method(function, x, axis, keywords):
    return getattr(x * 3, function.__name__.removeprefix("nan"))(axis, **keywords)


def random_call(rng):
    function = getattr(np, rng.choice(averages.NAMES))
    shape = random_shape(rng, 150_000)
    x = laid_out(rng, shape, rng.choice(["f4", "f4", "f8", "f8", "i2", "u1", "?", ">f4"]))
    if x.dtype.kind == "f" and x.flags.writeable:
        gaps = np.random.default_rng(rng.randrange(99)).random(shape)
        x[gaps < rng.choice([0, 0.1, 0.9, 1])] = np.nan
    axes = tuple(axis for axis in range(-len(shape), 0) if rng.random() < 0.5)
    keywords = {"keepdims": rng.random() < 0.3}
    if "mean" not in function.__name__:
        keywords["ddof"] = rng.choice([0, 0, 1, 2])
    if len(shape) % 2:  # as xarray spells it
        keywords["dtype"] = None
    return function, x, rng.choice([None, 0, -1, axes]), keywords


@pytest.mark.parametrize("min_size", [0, 2000])
def test_they_have_numpys_bytes_types_and_warnings(host, monkeypatch, min_size):
    served, average, count = [], averages.average, with_effort(120)
    monkeypatch.setattr(averages, "average", lambda *a: served.append(r := average(*a)) or r)
    for seed in range(count):
        rng = random.Random(f"{seed} {min_size}")
        spelling, call = rng.choice([of_a_leaf, of_a_formula, as_a_method]), random_call(rng)
        with np.errstate(all="ignore"):
            expected, warned = outcome(spelling, *call)
        for _ in range(2):
            with cuwhere.options(min_size=min_size):
                actual, ours = outcome(fuse(untried(spelling)), *call)
            assert (type(actual), ours) == (type(expected), warned), seed
            assert_identical(np.asarray(actual), np.asarray(expected), any_nan=True, note=seed)
    assert sum(map(bool, served)) > count


@pytest.mark.parametrize("function", [np.nanmean, np.nanvar, np.nanstd])
def test_an_empty_slice_warns_where_numpy_does(launches, function):
    def places(run):
        with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
            warnings.simplefilter("always")
            run(function, np.where(X[0] > 0, X, np.nan), 0, {})
        return [(w.filename, w.lineno, str(w.message)) for w in caught]

    assert places(fuse(of_a_formula)) == places(of_a_formula) != []
    assert launches


def test_a_slice_with_no_freedom_left_is_nan(launches):
    x = X.copy()
    x[2:, 5] = np.nan
    with pytest.warns(RuntimeWarning, match="Degrees of freedom"):
        variances = fuse(of_a_leaf)(np.nanvar, x, 0, {"ddof": 2})
    assert launches and np.flatnonzero(np.isnan(variances)).tolist() == [5]


@pytest.mark.parametrize("function", [np.mean, np.std, np.nanmean, np.nanvar])
@pytest.mark.parametrize(
    "axis, keywords",
    [(2, {}), ((0, -2), {}), (1.0, {}), ([0], {}), (0, {"ddof": 99}), (0, {"dtype": "f8"})],
)
def test_other_forms_raise_and_warn_as_numpys_do(function, axis, keywords):
    with np.errstate(all="ignore"):
        expected, warned = outcome(of_a_formula, function, X, axis, keywords)
    actual, ours = outcome(fuse(of_a_formula), function, X, axis, keywords)
    assert ours == warned
    if isinstance(expected, type):
        assert actual is expected
    else:
        assert_identical(actual, expected, any_nan=True)


@pytest.mark.parametrize("name", averages.NAMES)
def test_nothing_of_the_operands_size_is_stored(launches, name):
    stack = np.random.default_rng(0).random((64, 100, 100))
    call = fuse(of_a_leaf), getattr(np, name), stack, 0, {}
    call[0](*call[1:])  # so that no kernel is loaded below
    launches.clear()
    tracemalloc.start()
    call[0](*call[1:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert launches and peak < stack.nbytes / 4
