"""Whether `np.select` takes a Python integer depends on its value."""

import itertools

import numpy as np
import pytest
from backends import assert_identical, outcome

import cuwhere

MASK = np.arange(9) % 2 == 0
NUMBERS = [0, -1, 300, 2**63 - 1, 2**63, 2**64 - 1, 2**64, -(2**63) - 1]


@pytest.mark.parametrize("dtype", ["u8", "u1", "i8", "f4", "?"])
def test_a_python_integer_is_taken_or_refused_as_by_numpy(backend, dtype):
    array = np.arange(9).astype(dtype)

    def calls(select, put, number):
        yield outcome(select, [put(MASK)], [number], put(array))[0]
        yield outcome(select, [put(MASK)], [put(array)], number)[0]
        yield outcome(select, [put(MASK), put(~MASK)], [number, put(array)], number)[0]

    for number in NUMBERS:
        ours = calls(cuwhere.select, backend.put, number)
        for actual, expected in zip(ours, calls(np.select, np.asarray, number)):
            if isinstance(expected, type):
                assert actual is expected, number
            else:
                assert not isinstance(actual, type), number
                assert_identical(backend.get(actual), expected)


def test_python_integers_alone(host):
    for choice, default in itertools.product(NUMBERS, repeat=2):
        actual, _ = outcome(cuwhere.select, [MASK], [choice], default)
        expected, _ = outcome(np.select, [MASK], [choice], default)
        assert repr(actual) == repr(expected), (choice, default)
