"""Formulas and operands whose lengths change how a call is planned."""

import numpy as np
import pytest
from backends import assert_identical

import cuwhere

X, Y = np.random.default_rng(0).random((2, 3000), "f4")


def arithmetic(x, y):
    value = x
    for k in range(100):
        value = (value * 0.5 + y) * (x - k / 1000)
    return value


def nested_choices(x, y):
    value, mask = y, y > 0.5
    for k in range(399):
        value = np.where(mask, k, value)
    return value


@pytest.mark.parametrize("function", [arithmetic, nested_choices])
def test_400_operations_are_one_pass_on_the_host(function, tier, launches):
    assert_identical(cuwhere.fuse(function)(X, Y), function(X, Y))
    assert launches == ["cpu"]


def test_lengths_that_never_repeat(backend):
    for length in (*range(14, 19), 100, 1500, 2999, 17):
        backend.check(X[:length] > 0.5, X[:length], Y[:length])
        backend.check(X[:length] > 0.5, length / 2, Y[-length:])
