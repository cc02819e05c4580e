"""np.where reaching cuwhere, and cuwhere handing back what is not its own."""

import sys

import numpy as np
import pytest
from arrays import mask, values
from backends import assert_identical
from numpy._core.tests import test_multiarray

import cuwhere

C, X = mask((30, 40)), values((30, 40), "f4")


class TestNumPysOwn(test_multiarray.TestWhere):
    @pytest.fixture(autouse=True)
    def _pointed_at_cuwhere(self, monkeypatch):
        class Numpy:
            where = staticmethod(cuwhere.where)

            def __getattr__(self, name):
                return getattr(np, name)

        monkeypatch.setattr(test_multiarray, "np", Numpy())

    def test_it_reaches_the_kernels(self, launches):
        self.test_dtype_mix()
        assert launches == ["cpu"] * 4


def test_wrap_is_a_view_that_stays_wrapped(launches):
    wrapped = cuwhere.wrap(X)
    assert np.shares_memory(wrapped, X)
    result = np.where(np.isfinite(wrapped[1:]), X[1:], np.float32(0))
    assert launches == ["cpu"]
    assert type(result) is type(wrapped)
    assert_identical(np.asarray(result), np.where(np.isfinite(X[1:]), X[1:], 0))
    assert type(cuwhere.where(C, wrapped, 0)) is np.ndarray


def test_wrapped_arrays_otherwise_act_as_plain_ones():
    wrapped = cuwhere.wrap(np.arange(4.0))
    assert type(wrapped.sum()) is np.float64
    assert np.concatenate([wrapped, wrapped]).tolist() == [0, 1, 2, 3] * 2
    assert np.where(wrapped)[0].tolist() == [1, 2, 3]
    with pytest.raises(TypeError, match="MaskedArray"):
        cuwhere.wrap(np.ma.zeros(3))


def test_an_unknown_type_gets_its_turn():
    class Other:
        def __array_function__(self, *_):
            return "theirs"

    for ours in (cuwhere.wrap(C), cuwhere.isnan(X), cuwhere.Bits(cuwhere.pack(C))):
        assert np.where(ours, Other(), 0) == "theirs"


@pytest.mark.parametrize(
    "operands",
    [
        (C, None, None),
        (C, X.astype("U3"), "never"),
        (C, X.astype(object), 0),
        (np.array(["", "a"]), 1, 2),
        (C[0, :2], np.array([1, 2], "M8[s]"), np.array([3, 4], "M8[ms]")),
    ],
)
def test_deferred_operands(operands):
    assert cuwhere.explain(*operands).backend == "numpy"
    actual, expected = cuwhere.where(*operands), np.where(*operands)
    assert actual.dtype == expected.dtype
    assert repr(actual.tolist()) == repr(expected.tolist())


def test_explain(host):
    assert repr(cuwhere.explain(C, X, 0)) == "<cpu: kernel 'rows' -> float32 (30, 40)>"
    with cuwhere.options(min_size=1201):
        small = cuwhere.explain(C, X, 0)
    assert small == ("numpy", None, (30, 40), "f4", "1200 elements are under min_size=1201")


@pytest.mark.parametrize("y", [0, X[0], X[:, :1], X])
def test_min_size_counts_the_broadcast_result(launches, y):
    for min_size in (1201, 1200):
        with cuwhere.options(min_size=min_size):
            cuwhere.where(C[0], X[:, :1], y)  # a shape's first call may go either way
            launches.clear()
            assert_identical(cuwhere.where(C[0], X[:, :1], y), np.where(C[0], X[:, :1], y))
        assert launches == ["cpu"] * (min_size == 1200)


def test_options_set_at_once_and_restore():
    with cuwhere.options(threads=3, scheduler="prange", spare_memory=9) as now:
        assert repr(now) == "options(threads=3, scheduler='prange', min_size=0, spare_memory=9)"
    restored = "options(threads=None, scheduler='pool', min_size=0, spare_memory=None)"
    assert repr(cuwhere.options()) == restored
    for bad in ({"threads": 0}, {"min_size": -1}, {"scheduler": "gpu"}, {"threads": 1.5}):
        with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
            cuwhere.options(**{"min_size": 77} | bad)
    assert "min_size=0" in repr(cuwhere.options())


def test_install_without_cupy_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError, match="cuda13"):
        cuwhere.install()
    cuwhere.uninstall()


def test_install_routes_np_where_and_restores(device, launches):
    cupy = device.xp
    original, c, x = cupy.where, device.put(C), device.put(np.asfortranarray(X))
    with cuwhere.install():
        with cuwhere.install():
            pass
        assert_identical(device.get(np.where(c.T.copy().T, x, 0)), np.where(C, X, 0))
        assert_identical(device.get(cupy.where(condition=c, y=0, x=x)), np.where(C, X, 0))
        assert launches == ["cuda"] * 2
    assert cupy.where is original
    cuwhere.install(), cuwhere.install(), cuwhere.uninstall(), cuwhere.uninstall()
    assert cupy.where is original


def test_installed_it_keeps_what_cupy_code_relies_on(device):
    cupy = device.xp

    class Tagged(cupy.ndarray):
        def __array_finalize__(self, parent):
            self.tag = getattr(parent, "tag", None)

    c, x = device.put(C), device.put(np.ones(C.shape, "f4"))
    tagged = x.view(Tagged)
    tagged.tag = "metres"
    with cuwhere.install():
        assert np.where(c, 0, tagged).tag == "metres"
        assert cupy.where(c, None, None)[1].get().tolist() == C.nonzero()[1].tolist()
        with pytest.raises(ValueError, match="both"):
            cupy.where(c, x, None)
        fused = cupy.fuse(kernel_name="fused")(lambda c, x: cupy.where(c, x, x + x))
        assert_identical(device.get(fused(c, x)), np.where(C, 1, 2).astype("f4"))


def test_a_wrapped_array_stays_wrapped_beside_a_lazy_operand():
    x = cuwhere.wrap(np.array([1.0, 2.0]))
    bits, turned = (
        cuwhere.Bits(np.uint8([2]), 2),
        cuwhere.project(np.arange(2), (2,), lambda i: (i,)),
    )
    for value in (cuwhere.compare(x, ">", 1), bits, turned):
        for result in (x * value, value * x, np.multiply(value, x)):
            assert (type(result), result.tolist()) == (type(x), [0, 2])
