"""One-argument where, extract, and NumPy's functions that reach the same kernels."""

import threading

import arrays
import numpy as np
import pytest
from arrays import DTYPES, WIDTHS, examples, mask, values
from backends import assert_identical, outcome

import cuwhere
from cuwhere import extract, lazy


def assert_indices(backend, actual, expected):
    assert type(actual) is tuple
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected):
        assert_identical(backend.get(ours), theirs)


def conditions(rng, shape):
    noise = np.random.default_rng(rng.randint(0, 99))
    run, size = rng.choice([1, 1, 20, 6000]), int(np.prod(shape))
    share = rng.choice([0.5, 0.1, 0.001, 0.95, 0, 1])
    truth = (noise.random(size // run + 1) < share).repeat(run)[:size].reshape(shape)
    return arrays.relaid(rng, truth.astype(rng.choice(["?", "?", "u1", "i2", "f4"])))


def test_random_indices(backend, launches):
    @examples(backend, host=400, device=25)
    def check(rng):
        shape = arrays.any_shape(rng)
        c = conditions(rng, shape)
        launches.clear()
        assert_indices(backend, cuwhere.where(backend.put(c)), np.nonzero(c))
        assert launches == [backend.name]

    check()


def test_random_extractions(backend, launches):
    @examples(backend, host=400, device=15)
    def check(rng):
        shape, dtype = arrays.any_shape(rng), rng.choice(WIDTHS)
        c = conditions(rng, arrays.broadcastable(rng, shape) or (1,))
        x = arrays.operand(rng, shape, dtype)
        launches.clear()
        truth, items = np.broadcast_arrays(c != 0, x)
        assert_identical(backend.get(extract(backend.put(c), backend.put(x))), items[truth])
        assert launches == [backend.name] * (1 + truth.any())

    check()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.kernels
def test_every_condition_dtype(backend, dtype):
    c = values((31, 77), dtype)  # subnormals, NaN and -0.0 among them
    assert_indices(backend, cuwhere.where(backend.put(c)), np.nonzero(c))


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.kernels
def test_c_order_on_any_number_of_threads(host, threads):
    x = np.random.default_rng(0).normal(size=(301, 7, 1003)).astype("f4")
    with cuwhere.options(threads=threads):
        for view in (x, x.T, x[:, :, :999], x.transpose(0, 2, 1)):
            assert_indices(host, cuwhere.where(lazy(view) > 1), np.nonzero(view > 1))
            assert_identical(extract(lazy(view) > 0, lazy(view) * 2), view[view > 0] * 2)


def test_a_scan_of_more_spans_than_a_block_has_threads(device):
    c = np.zeros(1030 * 4096, bool)
    c[::1001] = True
    assert_indices(device, cuwhere.where(device.put(c)), np.nonzero(c))


def test_numpys_functions_reach_the_kernels(backend, launches):
    a, c = values((50, 70), "f4"), mask((50, 70))
    x, placed = backend.put(a), backend.put(c)
    operands = [
        (lazy(x) > 0, a > 0),
        (cuwhere.isnan(x), np.isnan(a)),
        (cuwhere.Bits(cuwhere.pack(placed), 70), c),
        (cuwhere.project(placed, (50, 70), lambda i, j: (i // 2, j)), c.repeat(2, 0)[:50]),
        *[(cuwhere.wrap(c), c)] * (backend.name == "cpu"),
    ]
    for ours, theirs in operands:
        launches.clear()
        assert_indices(backend, np.nonzero(ours), np.nonzero(theirs))
        assert_indices(backend, np.where(ours), np.nonzero(theirs))
        for function in (np.flatnonzero, np.argwhere):
            assert_identical(backend.get(function(ours)), function(theirs))
        assert repr(np.count_nonzero(ours)) == repr(np.count_nonzero(theirs))
        assert_identical(backend.get(np.extract(ours, x)), np.extract(theirs, a))
        assert launches == [backend.name] * 7
    if backend.name == "cpu":
        assert_identical(np.count_nonzero(lazy(c), axis=0), np.count_nonzero(c, axis=0))
        assert_identical(np.extract(lazy(c[0]), a), np.extract(c[0], a))


@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 5, 2), (1,), (1,) * 60 + (3, 1, 4)])
def test_degenerate_shapes(backend, launches, shape):
    c, x = np.ones(shape, bool), np.ones(shape, "f4")
    assert_indices(backend, cuwhere.where(backend.put(c)), np.nonzero(c))
    assert_identical(backend.get(extract(backend.put(c), backend.put(x))), x.ravel())
    assert launches or not c.size


def test_0d_does_what_numpy_does(backend):
    c = backend.xp.array(1.5)
    assert outcome(lambda: len(cuwhere.where(c))) == outcome(lambda: len(np.where(np.array(1.5))))
    assert_identical(backend.get(extract(c, c)), np.array([1.5]))
    assert_identical(backend.get(extract(False, backend.put(np.ones(5)))), np.ones(0))


def test_what_no_kernel_takes(host):
    c, words = mask(90), np.arange(90).astype("U7")
    for x in (
        words,
        words.astype(object),
        np.arange(90).astype("M8[s]"),
        np.arange(90, dtype=">i4"),
    ):
        actual = extract(c, x)
        assert (actual.dtype, actual.tolist()) == (x.dtype, x[c].tolist())
    for condition in (np.where(c, words, ""), np.where(c, 1, None), c.tolist()):
        assert_indices(host, cuwhere.where(condition), np.nonzero(c))
        assert_identical(extract(condition, words), words[c])
    with pytest.raises(ValueError, match=r"condition \(90,\), x \(3,\)"):
        extract(c, words[:3])


@pytest.mark.kernels
def test_a_formula_that_takes_several_passes(backend):
    a = np.random.default_rng(0).normal(size=(40, 90))
    x = lazy(backend.put(a))
    exponent = abs(x * 2).astype("i4")
    expected = np.abs(a * 2).astype("i4")
    assert_indices(
        backend, cuwhere.where(exponent**exponent > 1), np.nonzero(expected**expected > 1)
    )
    assert_identical(backend.get(extract(x > 0, 2**exponent)), (2**expected)[a > 0])


def test_dask_operands_get_dasks_own():
    da = pytest.importorskip("dask.array")
    a = values((30, 40), "i2")
    x = lazy(da.from_array(a, 16))
    assert np.array_equal(da.compute(*cuwhere.where(x > 0)), np.nonzero(a > 0))
    assert_identical(extract(x > 0, x + 1).compute(), (a + 1)[a > 0])


def test_installed_it_waits_once(device, cudasim):
    c = np.zeros((40, 90), "f4")
    c[::3, ::7] = 1e-45
    placed = device.put(c)
    with cuwhere.install(), cudasim.record() as trace:
        actual = np.where(placed)
    assert trace.waits == 1
    assert_indices(device, actual, np.nonzero(c))


@pytest.mark.kernels
def test_a_mask_that_changes_meanwhile_causes_no_stray_write():
    c, x, done = np.zeros(2_000_000, bool), np.arange(2_000_000), threading.Event()

    def flicker():
        while not done.is_set():
            np.logical_not(c, out=c)

    thread = threading.Thread(target=flicker)
    thread.start()
    try:
        for _ in range(15):
            for found in (cuwhere.where(c)[0], extract(c, x)):
                assert (np.diff(found, prepend=-1, append=c.size) > 0).all()
    finally:
        done.set()
        thread.join()


@pytest.mark.slow
@pytest.mark.kernels
def test_more_than_2_to_the_31_items(host):
    c = np.zeros((2**15 + 1, 2**16 + 16), bool)  # never written but here, so never resident
    rows, columns = np.array([0, 2**14, 2**15, 2**15]), np.array([5, 0, 7, 2**16 + 15])
    c[rows, columns] = True
    assert np.array_equal(cuwhere.where(c), (rows, columns))
    assert np.array_equal(cuwhere.where(c.ravel())[0], rows * c.shape[1] + columns)
    assert np.array_equal(extract(c, np.arange(c.shape[1])), columns)
