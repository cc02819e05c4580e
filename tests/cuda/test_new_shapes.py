"""On a device, CuPy's kernel serves a small `where` of a new shape, where nobody could tell."""

import itertools

import numpy as np
import pytest
from arrays import edge_values
from backends import assert_identical

import cuwhere
from cuwhere._api import small

RNG = np.random.default_rng(0)
C, X = RNG.random((9, 14)) < 0.5, RNG.random((9, 14), "f4")


@pytest.fixture
def served_by(device, launches, monkeypatch):
    """A function that checks a call of a new shape against NumPy, and names who served it."""
    monkeypatch.setattr(small, "_new_shapes", itertools.count(small.FEW_SHAPES))
    monkeypatch.setattr(small, "_shapes_met", set())

    def check(*operands, view=lambda array: array, is_new=True, **keywords):
        if is_new:
            small._shapes_met.clear()
        launches.clear()
        placed = [view(device.put(o)) if np.ndim(o) else o for o in operands]
        result = cuwhere.where(*placed, **keywords)
        expected = np.where(*[view(o) if np.ndim(o) else o for o in operands])
        expected = np.array(expected, order=keywords.get("order", "K"))
        assert (type(result), result.strides) == (device.xp.ndarray, expected.strides)
        assert_identical(result.get(order="A"), expected)
        return "cuwhere" if launches else "cupy"

    with cuwhere.options(min_size=32768):
        cuwhere.where(device.put(C), 1, 0)  # after which CuPy's type is known
        yield check


def test_only_the_first_small_call_of_a_shape_once_shapes_are_many(served_by, monkeypatch):
    assert [served_by(C, X, -X), served_by(C, X, -X, is_new=False)] == ["cupy", "cuwhere"]
    with cuwhere.options(min_size=1):
        assert served_by(C, X, -X) == "cuwhere"
    monkeypatch.setattr(small, "_new_shapes", itertools.count())
    assert served_by(C, X, -X) == "cuwhere"


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", "f4", "c16"])
def test_every_bit_is_kept(served_by, dtype):
    edges = edge_values(np.dtype(dtype))
    x = np.append(edges, RNG.integers(0, 256, 4096, "u1").view(dtype))
    c = RNG.integers(0, 4, x.size, "u1").view(bool)
    assert served_by(c, x, x[::-1].copy()) == served_by(c, x, 0) == served_by(c, 99, x) == "cupy"


def test_views_and_orders(served_by):
    for view, order, server in [
        (lambda a: a[1:, 2:9:2], "K", "cupy"),
        (lambda a: a[:1], "K", "cupy"),
        (lambda a: a[0, ::-1], "F", "cupy"),
        (lambda a: a.T, "C", "cupy"),
        (lambda a: a.T, "K", "cuwhere"),
        (lambda a: a, "F", "cuwhere"),
    ]:
        assert served_by(C, X, np.nan, view=view, order=order) == server
    assert served_by(C, np.asfortranarray(X), np.asfortranarray(X)) == "cupy"


def test_any_doubt_is_left_to_our_kernels(served_by):
    codes = (X * 99).astype("u1")
    for operands in [(X, X, 0), (C, codes, X), (C, codes, 0.5), (C, X, X[0]), (C, C, C), (C, 1, 0)]:
        assert served_by(*operands) == "cuwhere"
    with pytest.raises(OverflowError, match="300"):
        served_by(C, codes, 300)


def test_another_device_and_unaligned_items(served_by, device, launches):
    cupy = device.xp
    odd = cupy.ndarray(X.shape, "f4", cupy.zeros(X.nbytes + 4, "u1").data + 1)
    calls = [(device.put(C), odd, 0)]
    if cupy.cuda.runtime.getDeviceCount() > 1:
        with cupy.cuda.Device(1):
            calls.append((device.put(C), device.put(X), 0))
    for operands in calls:
        small._shapes_met.clear()
        launches.clear()
        assert cuwhere.where(*operands).device == operands[0].device and launches
