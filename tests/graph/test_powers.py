"""The powers that NumPy computes exactly."""

import operator

import numpy as np
import pytest
from backends import assert_identical

from cuwhere import lazy

EXPONENTS = [-1, 0, 0.5, 1, 2]
SPELLINGS = [float, np.float32, np.float64, np.array, lambda e: e, np.int8]


def bases(dtype):
    if dtype == "i4":
        return np.arange(-20, 200, dtype=dtype)
    info = np.finfo(dtype)
    special = [0, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
    values = np.r_[special, 1:200, np.random.default_rng(0).random(500) * 9].astype(dtype)
    return np.r_[values, -values]


def check(backend, function, x, exponent):
    with np.errstate(all="ignore"):
        expected = function(x, exponent)
    actual = function(lazy(backend.put(x)), exponent).materialize()
    assert_identical(backend.get(actual), expected, any_nan=True, note=repr(exponent))


@pytest.mark.parametrize("function", [operator.pow, np.power])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4"])
def test_simple_exponents_give_numpys_bytes(device, dtype, function):
    for spell in SPELLINGS[:3] if dtype == "i4" else SPELLINGS:
        for exponent in EXPONENTS:
            check(device, function, bases(dtype), spell(exponent))


def test_float_power_is_exact_where_the_answer_is(device):
    x = np.r_[-0.0, -np.inf, np.arange(200.0) ** 2]
    for exponent in (0, 0.5, 1, 2):
        check(device, np.float_power, x, exponent)


def test_an_exponent_that_is_one_item_on_the_device(device):
    x = bases("f8")
    for exponent in map(np.array, (0.5, 2.0)):
        actual = np.power(lazy(device.put(x)), lazy(device.xp.asarray(exponent / 2)) * 2)
        with np.errstate(all="ignore"):
            assert_identical(device.get(actual.materialize()), np.power(x, exponent), any_nan=True)


def test_a_subnormal_exponent_is_not_zero(device):
    check(device, np.power, np.array([0, 1, np.inf], "f4"), np.float32(1e-40))


def test_a_new_exponent_compiles_nothing(backend, compiles):
    x = lazy(backend.put(np.arange(99.0)))
    np.power(x, 2.4).materialize()
    compiles.clear()
    for exponent in EXPONENTS:
        np.power(x, float(exponent)).materialize()
    assert not compiles
