"""Expressions and select, against the same Python on plain arrays."""

import copy
import pickle
import platform
import tracemalloc

import arrays
import formulas
import numpy as np
import pytest
from arrays import BFLOATS, edge_values, examples, finfo, mask, values
from backends import assert_identical, outcome

import cuwhere
from cuwhere import Expression, lazy
from cuwhere._cpu import loops

X, Y = np.random.default_rng(0).normal(size=(2, 70, 130)).astype("f4")


@pytest.fixture(autouse=True)
def _as_expressions_are_defined():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize(
    ("backend", "tier"),
    [
        ("host", "interpreted"),
        ("host", "compiled"),
        pytest.param("device", None, marks=pytest.mark.gpu),
    ],
    indirect=True,
)
def test_random_formulas(backend, tier):
    on_host = backend.name == "cpu"
    dtypes = formulas.REAL + [">f4", ">i2", "c8"] * on_host

    @examples(backend, host=300, device=25)
    def check(rng):
        shape, formula = arrays.any_shape(rng), formulas.formula(rng, 3, exact_only=not on_host)
        plain, awkward = zip(*(formulas.leaf(rng, shape, dtypes) for _ in range(3)))
        expected, errors = formula(*plain)
        actual, our_errors = formula(*lazy(*map(backend.put, awkward)))
        assert our_errors == errors
        assert [(a.shape, a.dtype.type) for a in actual] == [
            (e.shape, e.dtype.type) for e in expected
        ]
        picks = [rng.randrange(len(actual)) for _ in "cx"] + [-1]
        ours, theirs = ([side[at] for at in picks] for side in (actual, expected))
        if rng.random() < 1 / 2:
            result, wanted = backend.where(*ours), np.where(*theirs)
        else:
            result = cuwhere.select([ours[0] != 0, ours[2] == ours[1]], ours[1:], ours[0])
            wanted = np.select([theirs[0] != 0, theirs[2] == theirs[1]], theirs[1:], theirs[0])
        assert_identical(backend.get(result), wanted, any_nan=True, layout=False)

    check()


@pytest.mark.kernels
def test_memory_order_is_that_of_the_same_python(host):
    @examples(host, host=300, device=0)
    def check(rng):
        shape = tuple(rng.choices([1, 2, 3], k=rng.randint(1, 4)))
        plain = [np.atleast_1d(arrays.operand(rng, shape, d)) for d in ("u1", "i2", "u1")]

        def statements(a, b, c):
            yield np.where(a > b, c.astype("i2"), -a)
            yield np.where(np.isin(a, [1, 2]), b + c, 0)
            yield np.select([a > 9, b > c], [c + b, b], 7)
            yield np.asarray(np.clip(a, 3, 9) ^ b.astype("i4", order="F") ^ c)

        for actual, expected in zip(statements(*lazy(*plain)), statements(*plain)):
            assert_identical(actual, expected)

    check()


UFUNCS = sorted(
    {u for u in vars(np).values() if isinstance(u, np.ufunc) and not u.signature}, key=str
)
INEXACT = """arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt cos cosh exp exp2 expm1 hypot
    float_power log log10 log1p log2 logaddexp logaddexp2 power sin sinh tan tanh""".split()
ZERO_OF_EITHER_SIGN = ["maximum", "minimum", "fmax", "fmin"]


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u4", "i8", "f2", "f4", "f8", "c8", *BFLOATS], ids=str
)
@pytest.mark.kernels
def test_every_ufunc_on_every_edge_value(backend, dtype):
    """Many ufuncs share a pass, and so a compile: `select` takes a row from each."""
    dtype, on_device = np.dtype(dtype), backend.name == "cuda"
    edges = edge_values(dtype)
    edges = edges.view("u1") != 0 if dtype.kind == "b" else edges[:: 1 + len(edges) // 40]
    if dtype.kind in "fV":
        edges = np.append(edges, np.array([0.3, -2.5, 7.5, -95.0, -140.0]).astype(dtype))
    plain = [a.copy() for a in np.broadcast_arrays(edges[:, None], edges)]
    leaves, by_dtype = lazy(*map(backend.put, plain)), {}
    for ufunc in UFUNCS:
        name = ufunc.__name__
        if on_device and dtype in ("u4", "i8", "f8") and name in ("sin", "cos", "tan"):
            # The simulator lacks the carries with which CUDA reduces a huge angle.
            angles = np.clip(plain[0], -1e5, 1e5)
            by_dtype[angles.dtype].append((name, ufunc(lazy(backend.put(angles))), ufunc(angles)))
            continue
        expected = outcome(ufunc, *plain[: ufunc.nin])[0]
        actual = outcome(ufunc, *leaves[: ufunc.nin])[0]
        if expected is ValueError:
            with pytest.raises(ValueError, match="negative integer powers"):
                actual.materialize()
        elif isinstance(expected, type):
            assert actual is expected, name
        elif not (
            on_device and dtype.kind == "c" and name in [*INEXACT, "sqrt", "sign", "reciprocal"]
        ):
            pairs = zip(actual, expected) if ufunc.nout > 1 else [(actual, expected)]
            for pair in pairs:
                by_dtype.setdefault(pair[1].dtype, []).append((name, *pair))

    for group in by_dtype.values():
        plain_row = np.broadcast_to(
            np.arange(len(group)).reshape(-1, 1, 1), (len(group), *plain[0].shape)
        )
        row = lazy(backend.put(plain_row.copy()))
        choices = [ours for _, ours, _ in group]
        results = backend.get(
            cuwhere.select([row == n for n in range(len(group))], choices, choices[0])
        )
        for result, (name, _, expected) in zip(results, group):
            arithmetic = dtype.kind == "c" and name in ("multiply", "divide", "square", "absolute")
            if on_device and expected.dtype.kind in "fcV" and (name in INEXACT or arithmetic):
                assert_close(result, expected, name)
            elif name in ZERO_OF_EITHER_SIGN:
                assert_identical(
                    result + result.dtype.type(0), expected + result.dtype.type(0), any_nan=True
                )
            else:
                assert_identical(result, expected, any_nan=True, note=name)


def assert_close(actual, expected, name):
    limits = finfo(expected.dtype)
    wide = "c16" if expected.dtype.kind == "c" else "f8"
    tolerances = {"rtol": 8 * float(limits.eps), "atol": 2 * float(limits.smallest_subnormal)}
    if expected.dtype.kind == "c":  # which part of an overflowed product is NaN is arbitrary
        actual, expected = actual[np.isfinite(expected)], expected[np.isfinite(expected)]
    np.testing.assert_allclose(
        actual.astype(wide), expected.astype(wide), **tolerances, err_msg=name
    )


def is_invalid_cast(item, target):
    with np.errstate(invalid="raise"):
        return outcome(item.astype, target)[0] is FloatingPointError


@pytest.mark.parametrize("source", ["f2", "f4", "f8", "i8", "u1", "?", "c8"])
def test_astype_to_every_integer(backend, launches, source):
    """The kernels wrap -1.0 to an unsigned integer, as NumPy does on x86. On ARM NumPy calls that
    cast invalid and gives 0, and the value of an invalid cast may differ."""
    items = np.array([0, 1, -1, 2.9, -2.9, 127, 128, 255.5, 300, -200, 60000] * 9).astype(source)
    x86 = platform.machine() in ("x86_64", "AMD64")
    for target in ("i1", "u1", "u2", "i4", "u4", "u8"):
        a = items[[x86 or not is_invalid_cast(item, target) for item in items]]
        expected, warned = outcome(a.astype, target)
        if backend.name == "cpu" or source != "c8":
            actual, warnings = outcome(lazy(backend.put(a)).astype(target).materialize)
            assert_identical(backend.get(actual), expected)
            assert warnings == warned
    assert launches or source == "c8"


@pytest.mark.kernels
def test_a_multiply_is_not_fused_with_an_add_and_subnormals_stay(backend):
    a = np.concatenate([X.ravel(), X.ravel() * np.float32(1e-39)])
    x = lazy(backend.put(a))
    assert_identical(backend.get((x * 1.1 + x / 3).materialize()), a * 1.1 + a / 3)


@pytest.mark.kernels
def test_a_shared_node_is_computed_even_if_its_first_branch_is_skipped(backend):
    c, d = mask(90_000, run=7001), mask(90_000, 1, run=9001)
    a = np.arange(90_000, dtype="f4")

    def statements(c, d, a):
        shared, inner = a * 3, a + 1
        yield np.where(c, shared + inner * inner, shared - 1)
        yield np.select([c, d, shared > 1e5], [shared, inner, inner * shared], shared / 2)

    placed = lazy(*map(backend.put, (c, d, a)))
    for actual, expected in zip(statements(*placed), statements(c, d, a)):
        assert_identical(backend.get(actual), expected)


@pytest.mark.kernels
def test_a_chain_thousands_deep(backend):
    a = values(3000, "u4")
    expected, x = a, lazy(backend.put(a))
    for n in range(2500):
        expected, x = expected * 3 + n, x * 3 + n
    assert len(repr(x)) < 1000
    assert_identical(backend.get(np.where(x & 1, x, 0)), np.where(expected & 1, expected, 0))
    assert_identical(backend.get(pickle.loads(pickle.dumps(x)).materialize()), expected)


@pytest.mark.kernels
def test_shared_nodes_do_not_blow_up(backend):
    a = values(3000, "u4")
    expected, x = a, lazy(backend.put(a))
    for _ in range(120):
        expected, x = expected * expected + expected, x * x + x
    assert len(repr(x)) < 1000
    for min_size in (0, 10**6):
        with cuwhere.options(min_size=min_size):
            assert_identical(backend.get(np.where(True, x, 0)), expected)


@pytest.mark.kernels
def test_hundreds_of_conditions(backend):
    a = np.random.default_rng(0).integers(0, 400, 5000).astype("i2")
    x, codes = lazy(backend.put(a)), [n / 4 for n in range(300)]
    actual = np.select([x <= n for n in range(300)], codes, -1)
    assert_identical(backend.get(actual), np.select([a <= n for n in range(300)], codes, -1))


@pytest.mark.parametrize("dtype", ["u1", "i1"])
@pytest.mark.kernels
def test_a_long_formula_of_bytes_is_looked_up(host, dtype):
    plane = values((301, 2003), dtype)
    for a, low in [(plane, 10), (plane[::-1, ::2].T, 20), (plane[:9, :5], 30)]:

        def statements(c, low=low):
            ranges = [(c >= low + n) & (c < 2 * low + 9 * n) for n in range(4)]
            yield np.select(ranges, [c // 3, c, ~c, np.dtype(dtype).type(low)], c * c)
            yield np.flatnonzero(ranges[0] ^ ranges[1] ^ ranges[3] ^ (c % 5 == 0))

        for actual, expected in zip(statements(lazy(a)), statements(a)):
            assert_identical(actual, expected)


@pytest.mark.kernels
def test_more_arrays_than_one_kernel_takes(backend):
    planes = [values((20, 30), "i4", seed) for seed in range(150)]
    planes[::7] = map(np.asfortranarray, planes[::7])
    total = sum(lazy(*map(backend.put, planes)))
    assert_identical(backend.get(total.materialize()), sum(planes), layout=False)


def test_one_pass_and_no_temporary(host, launches):
    bands = np.random.default_rng(0).integers(0, 9000, (3, 1500, 2000), "u2")

    def ndvi(n, r, qa):
        n, r = n.astype("f4"), r.astype("f4")
        return np.where((qa & 24) == 0, (n - r) / (n + r), np.nan)

    assert_identical(ndvi(*lazy(*bands)), ndvi(*bands), any_nan=True)
    assert launches == ["cpu"]
    tracemalloc.start()
    with cuwhere.options(threads=2):
        size = ndvi(*lazy(*bands)).nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - size < 2**20


def test_one_launch_that_moves_only_leaves_and_result(device, cudasim):
    a = np.random.default_rng(0).normal(size=8192).astype("f4")
    placed = device.put(a)
    x = lazy(placed)
    with cudasim.record() as trace:
        np.select([abs(x) < 1, x > 1], [0.5 * x * x, placed], np.exp(x))
    assert (len(trace.launches), trace.allocations, trace.copies, trace.waits) == (
        1,
        [a.nbytes],
        [],
        0,
    )
    assert trace.total("requested_bytes") == 2 * a.nbytes


def test_a_far_smaller_value_is_computed_once(host, launches):
    row = np.linspace(0, 3, 130)
    actual = np.where(lazy(X) > 0, np.sin(lazy(row)) * 2, 0)
    assert_identical(actual, np.where(X > 0, np.sin(row) * 2, 0))
    assert launches == ["cpu"] * 2


@pytest.mark.parametrize("shift", [0, 1, -1])
def test_out_may_overlap_the_leaves(backend, shift):
    a = np.random.default_rng(0).normal(size=30_002).astype("f4")
    memory = backend.put(a.copy())
    x, out = lazy(memory[1:-1]), memory[1 + shift :][:30_000]
    assert backend.where(x > 0, x * x, x, out=out) is out
    a[1 + shift :][:30_000] = np.where(a[1:-1] > 0, a[1:-1] ** 2, a[1:-1])
    assert_identical(backend.get(memory), a)
    x = lazy(out)
    cuwhere.select([x > 1, x < -1], [x - 1, x + 1], lazy(out[::-1]), out=out)
    b = a[1 + shift :][:30_000]
    assert_identical(backend.get(out), np.select([b > 1, b < -1], [b - 1, b + 1], b[::-1]))


def test_prepared_with_other_scalars(backend, compiles):
    x = lazy(backend.put(X))
    op = cuwhere.prepare(x > 0.5, x * 2, 0)
    assert cuwhere.explain(x > 0.5, x * 2, 0) == (backend.name, "rows", X.shape, "f4", None)
    compiles.clear()
    for low, scale in [(0.25, 0.25), (-1, 3)]:
        assert_identical(backend.get(op(x > low, x * scale, 7)), np.where(low < X, X * scale, 7))
    assert not compiles
    assert_identical(
        backend.get(op(x > 0, x * 2, 1, valid=(9, 70))), np.where(X > 0, X * 2, 1)[:9, :70].copy()
    )
    with pytest.raises(ValueError, match="x is a float32 formula of a float32 "):
        op(x > 0, lazy(backend.put(X[:1])) * 2, 0)


@pytest.mark.kernels
def test_it_computes_nothing_and_sees_later_writes(backend, launches):
    placed = backend.put(np.arange(1.0, 100.0))
    x = lazy(placed)
    fraction, whole = np.modf(np.clip(x / 4, 1, 9) ** 3)
    total = fraction + 2 * whole
    assert (type(total), total.shape, total.dtype, total.ndim, launches) == (
        Expression,
        (99,),
        "f8",
        1,
        [],
    )
    placed[...] = 6
    assert_identical(backend.get(total.materialize()), np.full(99, 6.375))


@pytest.mark.kernels
def test_other_ufuncs_are_computed_first(host):
    special = pytest.importorskip("scipy.special")
    words, days = np.array(["a", "bb", "c"] * 9), np.arange(27).astype("M8[D]")
    cases = [
        (lambda a: special.erf(a * 2) + 1, X),
        (lambda a: np.frompyfunc(lambda v: v + 1, 1, 1)(a).astype("f4") * 2, X),
        (lambda a: np.strings.str_len(a + "x") + (a == "c"), words),
        (lambda a: (a - days[3] > np.timedelta64(2, "h")) | (a == "text"), days),
        (lambda a: a ** abs(a % 3) + a**5, np.arange(-9, 9)),
        (lambda a: a.astype(np.longdouble) / 3 > 0.1, X),
    ]
    for function, array in cases:
        expression = function(lazy(array))
        assert type(expression) is Expression
        assert_identical(expression.materialize(), function(array))


def test_without_numpys_loops_ufuncs_are_computed_first(host, monkeypatch):
    assert loops.loop(np.add, (X.dtype, X.dtype)).function  # fails if NumPy moves them
    monkeypatch.setattr(loops, "CAPSULE", b"another version")
    loops.loop.cache_clear()
    try:
        a = X.astype("f8")[::-1, :99]
        assert_identical(
            host.where(lazy(a) > 0, np.hypot(lazy(a), 2), 0), np.where(a > 0, np.hypot(a, 2), 0)
        )
    finally:
        loops.loop.cache_clear()


def test_comparisons_of_times_run_on_the_kernels(host, launches):
    days = np.where(mask(5000), np.arange(5000).astype("M8[D]"), np.datetime64("NaT"))
    late = cuwhere.compare(days, ">", np.datetime64("1975"))
    assert_identical(host.where(late, 1, 0), np.where(days > np.datetime64("1975"), 1, 0))
    assert launches == ["cpu"]


def test_errors_come_from_the_operator(backend):
    x = lazy(backend.put(np.ones((4, 5), "u1")))
    for bad, error in [
        (lambda: x + backend.put(np.ones(3)), ValueError),
        (lambda: x + 300, OverflowError),
        (lambda: x / 2 & 1, TypeError),
        (lambda: x.astype("i2") ** -1, ValueError),
        (lambda: x.astype("i1", casting="safe"), TypeError),
        (lambda: bool(x), TypeError),
        (lambda: x.__iadd__(1), TypeError),
        (lambda: np.add(x, 1, out=x), TypeError),
        (lambda: np.copyto(x, 1), TypeError),
        (lambda: lazy(pytest.importorskip("pint").Quantity(np.ones(3), "m")), TypeError),
    ]:
        with pytest.raises(error):
            bad()


def test_device_errors_and_cupys_ufuncs(device, launches):
    cupy, placed = device.xp, device.put(X)
    x = lazy(placed)
    with pytest.raises(TypeError, match="mixes host and device"):
        x + X
    formula = cupy.maximum(placed * x, cupy.sqrt(cupy.abs(x))) / (placed - x + 3)
    assert type(formula) is Expression
    with cuwhere.install():
        actual = cupy.where(x > 0, formula, 0)
    assert launches == ["cuda"]
    assert_identical(device.get(actual), np.where(X > 0, np.maximum(X * X, np.sqrt(abs(X))) / 3, 0))


def test_other_functions_materialize(backend):
    x = lazy(backend.put(X))
    assert_identical(backend.get(np.concatenate([x * 2, x])), np.concatenate([X * 2, X]))
    out = backend.put(np.ones_like(X))
    out += x * 2
    assert_identical(backend.get(out), 1 + X * 2)


@pytest.mark.kernels
def test_lazy_takes_what_np_where_converts(host):
    pd = pytest.importorskip("pandas")
    column = pd.Series(X[0], index=range(130)[::-1])
    a, b, c = lazy(column, X[1].tolist(), cuwhere.compare(X[2], ">", 0))
    assert_identical(
        np.where(c, a + b, column * a), np.where(X[2] > 0, X[0] + X[1].astype("f8"), X[0] ** 2)
    )
    masked = np.ma.array(X, mask=X > 1)
    assert np.array_equal((lazy(X) + masked).mask, masked.mask)


def test_repr_reads_as_the_formula():
    x, n = lazy(np.ones(3, "f4"), np.ones((2, 1), "u2"))
    assert repr(x) == "lazy(<float32 (3,)>)"
    text = repr(((n & 24) == 0) | ~(np.log(x - (x - 1)) / -n.astype("i4") > 0.5))
    assert text.replace("<float32 (3,)>", "x").replace("<uint16 (2, 1)>", "n") == (
        "(n & 24 == 0) | ~(log(x - (x - 1)) / -n.astype(int32) > 0.5)"
    )


@pytest.mark.kernels
def test_pickle_and_copy(backend):
    bits = cuwhere.Bits(cuwhere.pack(backend.put(mask(X.shape))), 130)
    x = lazy(backend.put(np.asfortranarray(X)[::-1]))
    expression = np.clip(x * x, 0, 2).astype("f8") + np.frexp(x)[1] * lazy(bits)
    for twin in (pickle.loads(pickle.dumps(expression)), copy.deepcopy(expression)):
        assert repr(twin) == repr(expression)
        expected = backend.get(expression.materialize())
        assert_identical(backend.get(twin.materialize()), expected, layout=False)


def test_over_dask_it_is_one_task_a_chunk(backend, launches):
    da = pytest.importorskip("dask.array")
    chunked = da.from_array(backend.put(X), (35, 65))
    x, y = lazy(chunked, backend.put(Y))
    for result, expected in [
        (np.where(x > y, x * x, chunked), np.where(X > Y, X * X, X)),
        (np.select([x > 1, y > 1], [x - y, 2], -1), np.select([X > 1, Y > 1], [X - Y, 2], -1)),
        ((chunked / y + 1).materialize(), X / Y + 1),
    ]:
        assert sum(name.startswith("cuwhere") for name in result.dask.layers) == 1
        launches.clear()
        assert_identical(backend.get(result.compute()), expected)
        assert launches == [backend.name] * 4


SELECTS = [
    ([0, 1], [1, 2.5], 0),
    ([0, 1], ["u1", 2], 0),
    ([0, 1], ["u1", "u1"], -1),
    ([0, 1], ["i1", 300], 0),
    ([0], ["f2"], 1e10),
    ([0], [2**63], 0),
    ([0], [2**70], 0),
    ([0, True], ["f4", np.float64(1)], np.nan),
    ([0, 1], [True, False], False),
    ([0, "u1"], [1, 2], 0),
    ([0, 1], [1], 0),
    ([], [], 0),
]


@pytest.mark.parametrize(("conditions", "choices", "default"), SELECTS)
def test_select_has_numpys_rules_and_errors(backend, launches, conditions, choices, default):
    def arguments(put):
        def made(spec):
            return put(values((9, 40), spec).T) if isinstance(spec, str) else spec

        tests = [put(mask((40, 9), c)) if type(c) is int else made(c) for c in conditions]
        return tests, [*map(made, choices)], default

    expected = outcome(np.select, *arguments(lambda a: a))
    actual = outcome(cuwhere.select, *arguments(backend.put))
    assert actual[1] == expected[1]
    if isinstance(expected[0], type):
        assert actual[0] is expected[0]
    else:
        assert_identical(backend.get(actual[0]), expected[0])
        assert launches == [backend.name]


def test_select_with_keywords_and_labels(host, launches):
    x = lazy(X)
    classes = cuwhere.select([x < -1, x < 1], [1, 255], 3, dtype="u1", order="F")
    assert_identical(classes, np.select([X < -1, X < 1], [1, 255], 3).astype("u1", order="F"))
    labels = np.select([x < -1, x < 1], ["low", "middling"], "high")
    assert_identical(labels, np.select([X < -1, X < 1], ["low", "middling"], "high"))
    assert launches == ["cpu"] * 2
    with pytest.raises(OverflowError, match=r"choices\[1\] is 256"):
        cuwhere.select([x < -1, x < 1], [1, 256], dtype="u1")
    with pytest.raises(TypeError, match="boolean"):
        cuwhere.select([x], [1], dtype="u1")


@pytest.mark.parametrize("kind", ["list", "column"])
def test_an_object_that_changed_between_two_uses_is_two_arrays(host, kind):
    x = np.arange(300.0)
    changing = x.tolist() if kind == "list" else pytest.importorskip("pandas").Series(x + 0)
    before = lazy(changing)
    if kind == "list":
        changing.reverse()
    else:
        changing *= -1
        changing += x[-1]
    assert_identical(host.where(before > 9, changing, 0), np.where(x > 9, x[::-1], 0))
    difference = before - lazy(changing)
    for expression in (difference, pickle.loads(pickle.dumps(difference))):
        assert_identical(expression.materialize(), x - x[::-1])


def test_a_cast_that_would_add_axes_is_refused():
    with pytest.raises(TypeError, match="add axes"):
        lazy(np.ones(3)).astype("(2,)f4")
