"""Code written with `cupy.` works on expressions, and inside a fused function."""

import numpy as np
import pytest
from backends import assert_identical

import cuwhere

X = np.random.default_rng(0).integers(-9, 9, (30, 40)).astype("f4") / 2


@pytest.fixture(params=["lazy", "fuse"])
def run(request, device):
    def run(function):
        x = device.put(X)
        if request.param == "lazy":
            return function(device.xp, cuwhere.lazy(x) + 0)
        return cuwhere.fuse(lambda x: function(device.xp, x + 0))(x)

    return run


def on_host(result):
    result = result.materialize() if isinstance(result, cuwhere.Expression) else result
    return result if isinstance(result, np.ndarray) else result.get()


def test_ufuncs_and_where_take_one_pass(run, launches):
    result = run(lambda xp, x: xp.where(x > 0, xp.sqrt(xp.abs(x)), xp.clip(x, -2, -1)))
    assert_identical(on_host(result), np.where(X > 0, np.sqrt(abs(X)), np.clip(X, -2, -1)))
    assert launches == ["cuda"]


def test_through_cupys_hooks(run, device):
    double = device.xp.ElementwiseKernel("T x", "T y", "y = 2 * x", "double_it")
    total = device.xp.ReductionKernel("T x", "T y", "x", "a + b", "y = a", "0", "total")
    for function, expected in [
        (lambda xp, x: xp.zeros_like(x), np.zeros_like(X)),
        (lambda xp, x: xp.count_nonzero(x), np.count_nonzero(X)),
        (lambda xp, x: xp.sum(x, axis=0), X.sum(axis=0)),
        (lambda xp, x: xp.round(x), X.round()),
        (lambda xp, x: xp.asarray(x), X),
        (lambda xp, x: xp.asnumpy(x), X),
        (lambda xp, x: double(x), 2 * X),
        (lambda xp, x: total(x), X.sum()),
    ]:
        assert np.array_equal(on_host(run(function)), expected)
    with pytest.raises(TypeError, match="Implicit conversion"):
        run(lambda xp, x: np.asarray(x))


def test_after_install(run, device):
    def put(xp, x):
        target = xp.array(x)
        xp.putmask(target, x > 0, 7)
        return target

    before = dict(vars(device.xp))
    with cuwhere.install():
        for function, expected in [
            (lambda xp, x: xp.select([x > 1, x < -1], [x, -x], 0), np.where(abs(X) > 1, abs(X), 0)),
            (lambda xp, x: xp.nonzero(x)[1], X.nonzero()[1]),
            (lambda xp, x: xp.where(x > 0)[0], np.where(X > 0)[0]),
            (lambda xp, x: xp.any(x > 99), False),
            (lambda xp, x: xp.all(x < 99, axis=0), np.ones(40, bool)),
            (lambda xp, x: xp.nan_to_num(x / x), X != 0),
            (lambda xp, x: xp.get_array_module(x).asarray(x), X),
            (put, np.where(X > 0, 7, X)),
        ]:
            assert np.array_equal(on_host(run(function)), expected)
    assert all(getattr(device.xp, name) is value for name, value in before.items())
