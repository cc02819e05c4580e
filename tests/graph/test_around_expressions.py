"""Where expressions meet other libraries' values, NumPy's corner cases and their own limits."""

import datetime
import fractions
import operator
import pickle
import tracemalloc

import numpy as np
import pytest
from arrays import edge_values, mask, values
from backends import assert_identical, outcome

import cuwhere
from cuwhere import Expression, lazy

X = np.random.default_rng(0).normal(size=(40, 90))


@pytest.fixture(autouse=True)
def _as_expressions_are_defined():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize(("held", "declared"), [("f4", "f8"), ("f8", "f4"), ("i2", "f8")])
@pytest.mark.kernels
def test_a_dask_chunk_is_read_as_what_it_is(backend, any_min_size, held, declared):
    da, a = pytest.importorskip("dask.array"), (X * 9).astype(held)
    placed = backend.put(a)
    meta = backend.xp.empty((0, 0), declared)
    v = lazy(da.from_array(placed, 45).map_blocks(lambda chunk: chunk, meta=meta))
    for actual, expected in [
        (np.where(v > 0, v * v + 0.1, 0), np.where(a > 0, a * a + 0.1, 0)),
        (np.select([v > 0], [v], -v), np.select([a > 0], [a], -a)),
        ((v[1:] * 3).materialize(), a[1:] * 3),
    ]:
        assert_identical(backend.get(actual.compute()), expected)


@pytest.mark.kernels
def test_the_chunks_that_dask_itself_mislabels():
    da = pytest.importorskip("dask.array")
    scaled = da.ma.masked_equal(da.from_array(X.astype("f4"), 45), 1) * 2.5
    plain, v = np.asarray(scaled.compute()), lazy(scaled)
    assert_identical(np.where(v > 0, v * v, 0).compute(), np.where(plain > 0, plain * plain, 0))


@pytest.mark.kernels
def test_a_foreign_scalar_gives_what_it_gives_beside_the_array(any_min_size):
    pd = pytest.importorskip("pandas")
    times = np.arange("2020-01-01", "2020-02-01", dtype="M8[D]").astype("M8[ns]")
    cases = [
        (times, pd.Timestamp("2020-01-05")),
        (times, pd.NaT),
        (times, datetime.datetime(2020, 1, 5)),
        (times, pd.Timedelta(days=3)),
        (times - times[0], pd.Timedelta(days=3)),
        (np.arange(9.0), pd.NA),
        (np.arange(9), fractions.Fraction(7, 2)),
    ]
    for array, scalar in cases:
        for function in (
            operator.eq,
            operator.lt,
            operator.ge,
            operator.add,
            operator.sub,
            np.less,
        ):
            for step in (1, -1):
                expected = outcome(function, *(array, scalar)[::step])[0]
                actual = outcome(function, *(lazy(array), scalar)[::step])[0]
                actual = actual.materialize() if type(actual) is Expression else actual
                assert repr(actual) == repr(expected), (scalar, function, step)
    for op, function in (("==", operator.eq), ("<", operator.lt)):
        found = cuwhere.where(cuwhere.compare(times, op, cases[0][1]), 1, 0)
        assert_identical(found, np.where(function(times, cases[0][1]), 1, 0))
    assert type(lazy(times) == cases[0][1]) is Expression


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("columns", [30, 20_000])
@pytest.mark.kernels
def test_an_operand_that_is_constant_along_a_row(any_min_size, dtype, columns):
    column = np.array([[0.5], [2], [0.0], [-1]], dtype)
    x = np.random.default_rng(0).uniform(0, 9, (4, columns)).astype(dtype)
    x[:, :20] = edge_values(x.dtype)[:20]
    for array, other in [(x, column), (x.T, column.T), (x, np.broadcast_to(column, x.shape))]:
        for function in (operator.pow, lambda a, b: np.clip(a, b, b + 9), np.float_power, np.ldexp):
            b = other.astype("i4") if function is np.ldexp else other
            assert_identical(
                function(lazy(array), b).materialize(), function(array, b), any_nan=True
            )


def test_pandas_takes_an_expression_as_its_values(any_min_size):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": X[0]})
    for value, expected in [(lazy(X[0]) * 2, X[0] * 2), (cuwhere.compare(X[0], ">", 0), X[0] > 0)]:
        frame["b"] = value
        made = pd.Series(value), frame.assign(c=value).c, frame.b, pd.DataFrame({"d": value}).d
        for column in made:
            assert_identical(column.to_numpy(), expected)


@pytest.mark.parametrize("dtype", ["i2", "u1", "f4", "?"])
def test_ufunc_arguments_are_resolved_as_numpy_does(backend, any_min_size, dtype):
    a = np.arange(6).astype(dtype)
    e, on_host = lazy(backend.put(a)), backend.name == "cpu"
    for ufunc in (np.add, np.logical_and, np.less, np.divide, np.ldexp)[: 5 if on_host else 2]:
        for number in (300, -1, 2**63, 2**70, 0.5)[: 5 if on_host else 3]:
            for asked in (None, "i1", "f4", object)[: 4 if on_host else 2]:
                expected = outcome(ufunc, a, number, dtype=asked)[0]
                actual = outcome(ufunc, e, number, dtype=asked)[0]
                case = ufunc, number, asked
                if isinstance(expected, type):
                    assert actual is expected, case
                elif on_host:
                    assert repr(actual.materialize()) == repr(expected), case
                else:  # each would cost a compile
                    assert actual.dtype == expected.dtype, case


def test_a_negative_power_of_no_integers_is_no_error():
    assert (lazy(np.zeros(0, int)) ** -1).materialize().shape == (0,)


def test_a_call_that_needs_a_temporary_refuses_to_be_captured(device):
    cupy = device.xp
    c, a, n = map(device.put, (mask(3000), values(3000, "f4"), np.arange(3000)))
    calls = [
        lambda: cuwhere.where(c, a[::-1], 0, out=a),
        lambda: cuwhere.where(c, lazy(n) ** lazy(n), 0, out=n),
        lambda: cuwhere.where(c, sum(lazy(a) * k for k in range(99)), 0, out=a),
        lambda: cuwhere.extract(c, a),
    ]
    cuwhere.where(c, a, 0, out=a)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for call in calls:
            stream.begin_capture()
            cuwhere.where(c, a, 0, out=a)
            with pytest.raises(RuntimeError, match="cannot be captured in a CUDA graph"):
                call()
            stream.end_capture()


@pytest.mark.kernels
def test_parts_that_are_computed_first_do_not_all_stay_alive(host):
    x = np.linspace(0, 9, 100_000)
    total = sum(np.modf(lazy(x) * k)[1] for k in range(50))
    assert_identical(total.materialize(), sum(np.modf(x * k)[1] for k in range(50)))
    tracemalloc.start()
    with cuwhere.options(threads=1):
        total.materialize()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5.5 * x.nbytes


def test_a_part_made_of_scalars_is_computed_once(host):
    calls, x = [], lazy(X)
    k = np.frompyfunc(lambda v: calls.append(v) or v, 1, 1)(lazy(0.25) * 2).astype("f8")
    chunked = lazy(pytest.importorskip("dask.array").from_array(X, 20))
    for compute, expected in [
        (lambda: np.where(x > k, np.modf(x * k)[0], k), np.where(X > 0.5, X / 2 % 1, 0.5)),
        (lambda: cuwhere.extract(x > k, x * k), X[X > 0.5] / 2),
        (lambda: (chunked * k).materialize().compute(), X / 2),
    ]:
        calls.clear()
        assert_identical(compute(), expected)
        assert calls == [0.5]


@pytest.mark.kernels
def test_a_data_array_over_dask_stays_lazy():
    da, xr = pytest.importorskip("dask.array"), pytest.importorskip("xarray")
    computed = []
    chunked = da.from_array(X, 45).map_blocks(lambda b: computed.append(1) or b, meta=X[:0, :0])
    field = xr.DataArray(chunked)
    result = np.where(lazy(field) > 0, lazy(X) + field, 0)
    assert not computed
    assert_identical(result.compute(), np.where(X > 0, X + X, 0))


@pytest.mark.kernels
def test_extract_from_chunks_of_unknown_size():
    x = pytest.importorskip("dask.array").arange(20, chunks=7)
    u = x[x % 2 == 0]
    assert cuwhere.extract(lazy(u) > 9, u).compute().tolist() == [10, 12, 14, 16, 18]


def test_isin_of_records_and_preparing_unlike_times(any_min_size):
    records = np.array([(1, 2), (3, 4)], "i4,i4")
    assert np.isin(lazy(records), records[:1]).tolist() == [True, False]
    operands = mask(9), np.arange(9).astype("m8[s]"), np.arange(9).astype("M8[s]")
    expected = outcome(np.where, *operands)[0]
    assert repr(outcome(lambda: cuwhere.prepare(*operands)(*operands))[0]) == repr(expected)


def test_a_jagged_tensor_goes_to_torch(any_min_size):
    torch = pytest.importorskip("torch")
    from cuwhere.torch import where

    n = torch.nested.nested_tensor([torch.randn(2, 3), torch.randn(4, 3)], layout=torch.jagged)
    assert torch.equal(where(n > 0, n, 0).values(), torch.where(n > 0, n, 0).values())


@pytest.mark.kernels
def test_a_prepared_op_that_was_pickled_forgets_its_scalars():
    c = mask(99)
    op = cuwhere.prepare(c, X[0, 0], 0.5)
    op(c, X[0, 0], 0.5)
    twin = pickle.loads(pickle.dumps(op))
    assert twin._new._choice._known == {}
    assert_identical(twin(c, X[0, 0], 1.5), np.where(c, X[0, 0], 1.5))


INDICES = [
    *(np.s_[1:], np.s_[::-1, 3], np.s_[..., None, ::-3], np.s_[2, 5], np.s_[None, 1:-1, 7:]),
    *(np.s_[5:5], np.s_[np.int64(-1)], np.s_[:1, -1:]),
]


@pytest.mark.kernels
def test_basic_indexing_and_the_like_stay_lazy(backend, launches, any_min_size):
    c, z = mask(X.shape), X + 1j * X[::-1]
    bits = cuwhere.Bits(backend.put(np.packbits(c, -1, "little")), 90)
    coarse = cuwhere.project(backend.put(X), X.shape, lambda i, j: (i // 3, j // 2))
    expanded = X.repeat(3, 0).repeat(2, 1)[:40, :90]

    def formulas(x, row, column, bits, coarse, z):
        whole = (x * row + column) * bits - coarse
        for index in INDICES[: 8 if backend.name == "cpu" else 3]:
            yield whole[index]
        yield whole.T[1:][:, 2:].clip(0, 1) + 0
        yield (-z).real * z.imag + x.imag + x.real

    plain = X, X[0], X[:, :1], c, expanded, z
    ours = [*formulas(*lazy(*map(backend.put, plain[:3]), bits, coarse, backend.put(z)))]
    assert {type(formula) for formula in ours} == {Expression}
    assert launches == []
    for actual, expected in zip(ours, formulas(*plain)):
        assert_identical(backend.get(actual.materialize()), np.array(expected))
        if backend.name == "cpu":
            twin = pickle.loads(pickle.dumps(actual))
            assert_identical(twin.materialize(), np.array(expected), layout=False)
    with pytest.raises(IndexError):
        ours[0][99]


def test_what_reads_no_item_computes_nothing(backend, launches):
    a = np.asfortranarray(X.astype("f4"))
    e = lazy(backend.put(a)) * 2
    facts = len(e), e.size, np.shape(e), np.size(e, 1), np.ndim(e), np.result_type(e, "i4")
    assert facts == (40, 3600, (40, 90), 90, 2, np.float64)
    assert_identical(backend.get(np.zeros_like(e)), np.zeros_like(a))
    assert_identical(backend.get(np.full_like(e, 3, "u1")), np.full_like(a, 3, "u1"))
    assert launches == []


def test_methods_that_only_read(backend, launches):
    x = lazy(backend.put(X))
    tests = (x > 0).any(), (x > 9).any(), np.all(x < 9), (x < 0).all()
    assert [bool(test) for test in tests] == [True, False, True, False]
    assert launches == [backend.name] * 4
    assert float((x * 2).max()) == X.max() * 2
    assert_identical(backend.get((x > 0).sum(axis=0)), (X > 0).sum(axis=0))
    assert_identical(backend.get((x * 2)[x > 1]), X[X > 1] * 2)


def test_any_builds_no_mask(host):
    tested = lazy(np.zeros(4_000_000, "f4")) > 0
    tested.any()
    tracemalloc.start()
    assert type(tested.any()) is np.bool_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400_000


def test_a_complex_product_of_single_items(host):
    for a, b in np.random.default_rng(0).normal(size=(30, 2, 1, 2)).view("c16")[..., 0]:
        assert_identical((lazy(a) * b).materialize(), a * b)
