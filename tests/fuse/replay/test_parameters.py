"""A step that was learnt with samples, or with other numbers, gives NumPy's answer for these."""

import itertools
import random
import warnings

import numpy as np
import pytest
from fusing import assert_same
from sources import executed

from cuwhere import fuse
from cuwhere._run import forget

# `x` is an array and `m` a mask. `a` and `b` are numbers.
CALLS = """
np.clip(x, a, b); np.clip(x, x * 2.0, b); np.clip(x, a, None); x.clip(max=b); np.clip(x, a, b, x)
np.where(m, a, b); np.where(x > a, x, b); np.select([m, x > 2], [a, x], b); np.choose(m, [a, b])
np.select((m, x > 2), (67, 68), b); np.maximum(x, a) // b; (x + a) % b; x**a - b; a**x; a / x == b
(x << a) & b; (x < a) | (x >= b); np.full_like(x, a) * b; np.isin(x, [a, b]); np.add(x, a, x)
np.digitize(x, [a, b]); np.nan_to_num(x / x, nan=a); x.sum(initial=a); x.max(initial=b)
x.__setitem__(m, a); x.__setitem__(..., b); x.fill(a); np.putmask(x, m, a); np.copyto(x, b, where=m)
x.__imul__(a); np.pad(x, 1, constant_values=a); np.logical_and(x, a); divmod(x, b); np.ldexp(x, a)
""".strip()
CALLS = [call for line in CALLS.split("\n") for call in line.split("; ")]
NUMBERS = [0, 1, 2, 3, -1, 67, 68, 127, 255, 300, -128, 40_000, 2**53 + 1, 2**63, True]
NUMBERS += [0.0, -0.0, 0.5, 2.0, 300.5, 1e39, np.inf, np.nan, np.uint8(255), np.float32(2)]
PAIRS = [(300.5, 255), (0, 255), (68, 67), *itertools.product(NUMBERS, repeat=2)]


def outcome(function, x, *numbers):
    x = x.copy()
    with warnings.catch_warnings(record=True, action="always") as caught, np.errstate(all="ignore"):
        try:
            result = function(x, x > 1, *numbers)
        except (TypeError, ValueError, OverflowError) as error:
            result = type(error)
    return result, x, [w.category for w in caught]


@pytest.mark.parametrize("call", CALLS)
def test_numbers_that_change_from_call_to_call(call):
    function = executed(f"def f(x, m, a, b): return {call}", {"np": np})["f"]
    forget()
    for dtype in ("u1", "i2", "f4"):
        x, fused = np.array([0, 1, 2, 3, 90, 127, 200, 255], dtype), fuse(function)
        for pair in PAIRS[:3] + random.Random(call).sample(PAIRS, 40):
            note = f"{dtype} {pair}"
            assert_same(outcome(fused, x, *pair), outcome(function, x, *pair), note=note)


@pytest.mark.parametrize("call", ["x + x[0, ...]", "x * x[:1].squeeze()", "x.__isub__(x[..., 0])"])
def test_a_view_with_no_axes_is_read_on_every_call(call):
    function = executed(f"def f(x): return {call}", {})["f"]
    fused = fuse(function)
    for first in [1] * 9 + [2, 3]:
        x = np.arange(first, first + 9.0)
        assert_same(fused(x.copy()), function(x))
