"""An expression never computes on the values that a mask hides."""

import numpy as np
import pytest

from cuwhere import lazy

X = np.array([1.0, 2, 3])
MASKED = np.ma.masked_equal([1.0, 2, -9999], -9999)
RECORDS = np.ma.array([(1, 2)], dtype="i4,i4", mask=[(0, 1)])


@pytest.mark.parametrize("arrays", [[MASKED], [X, MASKED], [np.ma.masked], [RECORDS]])
def test_lazy_refuses_masked_items(arrays):
    with pytest.raises(TypeError, match=r"\.filled\(value\).*\.data"):
        lazy(*arrays)


@pytest.mark.parametrize("array", [MASKED[:2], np.ma.array(X), MASKED.filled(0), MASKED.data])
def test_lazy_takes_what_hides_nothing(array):
    assert (lazy(array) + 1).materialize().tolist() == (array + 1).tolist()


USES = {
    "left": lambda x, m: m * x,
    "right": lambda x, m: x - m,
    "power": lambda x, m: x**m,
    "comparison": lambda x, m: x > m,
    "reflected comparison": lambda x, m: m == x,
    "ufunc": lambda x, m: np.maximum(x, m),
    "reflected ufunc": lambda x, m: np.add(m, x),
    "bound": lambda x, m: np.clip(x, m, 9),
    "clipped": lambda x, m: np.clip(m, x, 9),
    "method": lambda x, m: x.clip(m, 9),
}


@pytest.mark.parametrize("masked", [MASKED, np.ma.masked], ids=["array", "constant"])
@pytest.mark.parametrize("name", USES)
def test_a_masked_operand_keeps_its_mask(name, masked):
    actual, expected = USES[name](lazy(X), masked), USES[name](X, masked)
    assert type(actual) is type(expected)
    assert actual.tolist() == expected.tolist()
