"""Bits, compare and project, each against an expansion computed without them."""

import copy
import operator
import pickle

import arrays
import numpy as np
import pytest
from arrays import BFLOATS, DTYPES, WIDTHS, edge_values, examples, mask, values
from backends import assert_identical, outcome

import cuwhere
from cuwhere import Bits, compare, isfinite, isnan, pack, project

OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def assert_stands_for(backend, lazy, expected):
    assert lazy.shape == expected.shape
    assert_identical(backend.get(lazy.materialize()), expected)


def test_random_bits(backend):
    @examples(backend, host=250, device=15)
    def check(rng):
        shape, offset, dtype = arrays.any_shape(rng), rng.randint(0, 70), rng.choice(WIDTHS[:3])
        kinds = ["u1", "big", "i4", "u8"] + [">u2", ">i8"] * (backend.name == "cpu")
        kind = rng.choice(kinds)
        word = np.dtype("u1" if kind == "big" else kind)
        own = arrays.broadcastable(rng, shape) or (1,)
        size = 8 * word.itemsize
        words = values((*own[:-1], -(-(offset + own[-1]) // size)), word.newbyteorder("="))
        bit = np.arange(own[-1]) + offset
        shift = 7 - bit % 8 if kind == "big" else bit % size
        truth = np.ascontiguousarray(words[..., bit // size] >> shift.astype(words.dtype) & 1 == 1)

        words = backend.put(arrays.relaid(rng, words.astype(word)))
        bits = Bits(words, own[-1], offset=offset, bitorder="big" if kind == "big" else "little")
        x, y = arrays.relaid(rng, values(shape, dtype)), arrays.operand(rng, shape, dtype)
        actual = backend.where(bits, backend.put(x), backend.put(y))
        assert_identical(backend.get(actual), np.where(truth, x, y))
        if backend.name == "cpu":
            assert_stands_for(backend, bits, truth)

    check()


@pytest.mark.kernels
def test_random_pack(backend):
    @examples(backend, host=150, device=12)
    def check(rng):
        shape = arrays.any_shape(rng)
        c = np.atleast_1d(arrays.condition(rng, shape))
        expected = np.ascontiguousarray(np.packbits(c != 0, axis=-1, bitorder="little"))
        assert_identical(backend.get(pack(backend.put(c))), expected)

    check()


@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 9), (5, 1), (1,), (40, 77)])
def test_pack_round_trip(backend, launches, shape):
    assert_stands_for(backend, Bits(pack(backend.put(mask(shape))), shape[-1]), mask(shape))
    assert launches or 0 in shape


@pytest.mark.parametrize("start", [0, 3, 64, 997])
def test_arrow_fill_null(host, start):
    pa, pc = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.compute")
    data = np.arange(5000.0)
    for column in (pa.array(data, mask=mask(5000)), pa.array(data)):
        column = column[start:-5]
        actual = host.where(Bits.from_arrow(column), data[start:-5], -1)
        assert_identical(actual, pc.fill_null(column, -1.0).to_numpy())
    assert_stands_for(host, Bits.from_arrow(pa.nulls(start)), np.zeros(start, bool))
    with pytest.raises(TypeError, match="ChunkedArray"):
        Bits.from_arrow(pa.chunked_array([column]))


def test_arrow_nulls_outside_the_bitmap_are_refused(host):
    pa = pytest.importorskip("pyarrow")
    column = pa.array([1, None, 2])
    assert_stands_for(
        host, Bits.from_arrow(column.dictionary_encode()), np.array([True, False, True])
    )
    runs = pytest.importorskip("pyarrow.compute").run_end_encode(column)
    hidden = [column.dictionary_encode(null_encoding="encode"), runs]
    hidden.append(pa.DictionaryArray.from_arrays([0, 1], runs))
    hidden += [pa.opaque(a.type, "any", "any").wrap_array(a) for a in hidden]
    for array in hidden:
        with pytest.raises(TypeError, match="outside its validity bitmap"):
            Bits.from_arrow(array)


def test_random_comparisons(backend):
    @examples(backend, host=120, device=15)
    def check(rng):
        shape, op = arrays.any_shape(rng), rng.choice([*OPERATORS])
        kinds = ["f4", "f4", "f2", "i2", "u1"]
        a = arrays.relaid(rng, values(shape, rng.choice(kinds)))
        b, y = (arrays.operand(rng, shape, rng.choice(kinds)) for _ in "by")
        with np.errstate(invalid="ignore"):
            expected = np.where(OPERATORS[op](a, b), a, y)
        a, b, y = map(backend.put, (a, b, y))
        assert_identical(
            backend.get(backend.where(compare(a, op, b), a, y)), expected, any_nan=True
        )

    check()


@pytest.mark.parametrize(
    "pair",
    [
        "u8 i8",
        "i8 u8",
        "i1 u8",
        "f2 f2",
        "f4 f4",
        "f4 f8",
        "i8 f8",
        "c8 c8",
        "c16 f4",
        "? ?",
        *(f"{dtype} i1" for dtype in BFLOATS),
    ],
)
def test_comparisons_of_all_edge_values(backend, pair):
    a, b = (edge_values(np.dtype(name)) for name in pair.split())
    for op, function in OPERATORS.items():
        if backend.name == "cpu" or op in ("<", "<=", "!="):
            with np.errstate(invalid="ignore"):
                expected = function(a[:, None], b)
            lazy = compare(backend.put(a[:, None]), op, backend.put(b))
            assert_identical(backend.get(backend.where(lazy, True, False)), expected)


@pytest.mark.parametrize("dtype", ["u1", "i8", "u8", "f2", "f4", "?"])
def test_comparisons_with_python_numbers(backend, dtype):
    a = np.concatenate([edge_values(np.dtype(dtype)), np.array([0.1]).astype(dtype)])
    placed = backend.put(a)

    def select(*arguments):
        return backend.get(backend.where(compare(*arguments), True, False))

    for number in (0, -1, 255, 256, 2**63, 2**64, -(2**70), 0.1, 1e-45, 1e10, np.nan):
        for op, function in OPERATORS.items():
            if backend.name == "cuda" and op not in ("<", "=="):
                continue
            for step in (1, -1):
                expected, warned = outcome(function, *(a, number)[::step])
                left, right = (placed, number)[::step]
                actual, warnings = outcome(select, left, op, right)
                assert warnings == warned, (number, op)
                assert np.array_equal(actual, expected), (number, op, step)


@pytest.mark.parametrize("dtype", [d for d in DTYPES if d.kind in "fcV"] + ["i4", "?"], ids=str)
def test_isnan_and_isfinite(backend, dtype):
    a = values(3000, dtype)
    for lazy, ufunc in [(isnan, np.isnan), (isfinite, np.isfinite)]:
        with np.errstate(invalid="ignore"):
            expected = ufunc(a)
        assert_identical(backend.get(backend.where(lazy(backend.put(a)), True, False)), expected)


def projections(rng, backend, shape, dtype):
    """A projection and its expansion."""
    grids, maps, indices = np.indices(shape), [], []
    for _ in range(rng.randint(1, 3)):
        scales = [rng.choice([0, 0, 0, 1, 1, -1, 2, 3, -4]) for _ in shape]
        divisor = rng.choice([1, 2, 3, 4, 4, 7, 32])
        total = np.tensordot(scales, grids, 1)
        offset = rng.randint(0, 9) - int(total.min())
        index = (total + offset) // divisor
        if np.prod([i.max() + 1 for i in (*indices, index)]) < 10**6:
            maps.append((scales, offset, divisor))
            indices.append(index)
    array = arrays.relaid(rng, values([i.max() + 1 for i in indices], dtype))

    def index(*axes):
        return [(sum(map(operator.mul, s, axes)) + offset) // d for s, offset, d in maps]

    return project(backend.put(array), shape, index), np.ascontiguousarray(array[tuple(indices)])


def test_random_projections(backend):
    @examples(backend, host=250, device=20)
    def check(rng):
        shape, dtype = arrays.any_shape(rng), rng.choice(WIDTHS[:3])
        small, expanded = projections(rng, backend, arrays.broadcastable(rng, shape) or (1,), "u1")
        x, x_expanded = projections(rng, backend, shape, dtype)
        y = arrays.operand(rng, shape, dtype)
        actual = backend.where(compare(small, ">", 99), x, backend.put(y))
        assert_identical(backend.get(actual), np.where(expanded > 99, x_expanded, y))
        if backend.name == "cpu":
            assert_stands_for(backend, x, x_expanded)

    check()


@pytest.mark.parametrize("factor", [2, 3, 4, 32])
def test_coarse_mask_with_a_ragged_edge(backend, factor):
    shape = (73, 1441)
    coarse, x = mask([-(-n // factor) for n in shape]), values((2, *shape), "f2")
    fine = coarse.repeat(factor, 0).repeat(factor, 1)[:73, :1441].copy()
    land = project(backend.put(coarse), shape, lambda i, j: (i // factor, j // factor))
    assert_identical(backend.get(backend.where(land, backend.put(x), 0)), np.where(fine, x, 0))
    assert_stands_for(backend, land, fine)


def test_huge_coefficients(backend):
    a = values(8, "f4")
    lazy = project(backend.put(a), 3000, lambda i: (i * 2**40 + 5) // (2**49 - 1))
    expected = a[(np.arange(3000) * 2**40 + 5) // (2**49 - 1)]
    assert_identical(backend.get(backend.where(True, lazy, 0)), expected)


def test_they_combine_overlap_out_and_route_np_where(backend):
    c, a = mask(6000), values(6000, "i4")
    out = backend.put(a.copy())
    bits, halved = Bits(pack(backend.put(c))), project(out, 6000, lambda i: i // 2)
    expected = np.where(c, a[:3000].repeat(2), a)
    assert_identical(backend.get(np.where(bits, halved, out)), expected)
    backend.where(bits, halved, out, out=out)
    assert_identical(backend.get(out), expected)
    backend.where(compare(out[::-1], "<", out), out, 1, out=out)
    assert_identical(backend.get(out), np.where(expected[::-1] < expected, expected, 1))


def test_conditions_as_branches(backend):
    c, a = mask(3000), values(3000, "i2")
    actual = backend.where(
        backend.put(a), Bits(pack(backend.put(c))), compare(backend.put(a), "<", 1)
    )
    assert_identical(backend.get(actual), np.where(a, c, a < 1))


def samples(backend):
    strided = backend.put(values((12, 9), "u1").T[::2])
    return [
        Bits(strided, 70, offset=3, bitorder="big"),
        compare(project(strided, (7, 9), lambda i, j: (i // 2, 11 - j)), ">=", 100),
        project(strided, (7, 9), lambda i, j: (4, (i + j) // 2)),
    ]


def test_pickle_and_copy(backend):
    for lazy in samples(backend):
        for twin in (pickle.loads(pickle.dumps(lazy)), copy.deepcopy(lazy)):
            assert repr(twin) == repr(lazy)
            actual, expected = (backend.get(backend.where(c, 1, 0)) for c in (twin, lazy))
            assert_identical(actual, expected)


def test_repr_and_truth(host):
    assert [*map(repr, samples(host))] == [
        "Bits(<uint8 (5, 12)>, length=70, offset=3, bitorder='big')",
        "compare(project(<uint8 (5, 12)>, (7, 9), ((1*i0) // 2, -1*i1 + 11)), '>=', 100)",
        "project(<uint8 (5, 12)>, (7, 9), (4, (1*i0 + 1*i1) // 2))",
    ]
    for lazy in samples(host):
        with pytest.raises(TypeError, match="no truth value"):
            bool(lazy)


def test_other_branches_materialize_and_defer(host):
    for lazy in samples(host):
        assert cuwhere.explain(lazy, "yes", None).backend == "numpy"
        expected = np.where(lazy.materialize(), "yes", None)
        assert np.where(lazy, "yes", None).tolist() == expected.tolist()
    days = np.array(["2020-01-01", "NaT", "2024-01-01"], "M8[D]")
    assert cuwhere.where(compare(days, ">", days[0]), 1, 0).tolist() == [0, 0, 1]
    assert cuwhere.where(isnan(days), 1, 0).tolist() == [0, 1, 0]
    assert cuwhere.where(compare(1, "<", 2.5), [1], [0]).tolist() == [1]


WORDS = np.zeros((2, 4), "u1")


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: Bits(np.zeros(3)), TypeError, "integer dtype"),
        (lambda: Bits(np.zeros((), "u1")), ValueError, "one axis"),
        (lambda: Bits(WORDS, 30, offset=3), ValueError, "exceeds the 32 bits"),
        (lambda: Bits(WORDS, offset=33), ValueError, "exceeds the 32 bits"),
        (lambda: Bits(WORDS, -1), ValueError, "length"),
        (lambda: Bits(WORDS, offset=-1), ValueError, "offset"),
        (lambda: Bits(WORDS, 2.0), TypeError, "length"),
        (lambda: Bits(WORDS, bitorder="middle"), ValueError, "bitorder"),
        (lambda: Bits(WORDS.view("u2"), bitorder="big"), ValueError, "uint8"),
        (lambda: pack(True), ValueError, "one axis"),
        (lambda: compare(WORDS, "=", 1), ValueError, "op must be"),
        (lambda: compare(WORDS, "<", np.zeros(3)), ValueError, r"b \(3,\)"),
        (lambda: compare(WORDS, "<", np.array("text")), TypeError, "less"),
        (lambda: project(WORDS, (5,), lambda i: (0, i)), IndexError, "0 to 4 .* axis 1"),
        (lambda: project(WORDS, (2,), lambda i: (i - 1, 0)), IndexError, "-1 to 0"),
        (lambda: project(WORDS, (2,), lambda i: i), TypeError, "1 expressions"),
        (lambda: project(WORDS, (-2,), lambda i: (i, i)), ValueError, "shape"),
        (lambda: project(WORDS, (2,), lambda i: (0, i * 2**62 // 2**62)), OverflowError, "64 bits"),
        (lambda: project(np.ma.zeros(2), 2, lambda i: i), TypeError, "MaskedArray"),
    ],
)
def test_bad_arguments(build, error, message):
    with pytest.raises(error, match=message):
        build()


@pytest.mark.parametrize(
    "text",
    [
        "i*j",
        "i%2",
        "i/2",
        "i//0",
        "i//-1",
        "i//j",
        "i//2+1",
        "i//2//2",
        "i*.5",
        "i or j",
        "i==j",
        "None",
    ],
)
def test_other_index_forms(text):
    with pytest.raises(TypeError):
        project(np.zeros(99), (3, 3), eval(f"lambda i, j: ({text},)"))


def test_reshaping_the_source_afterwards_changes_nothing(host):
    a = np.arange(12.0)
    lazy = project(a, 24, lambda i: i // 2)
    a.resize((3, 4))
    assert_identical(host.where(True, lazy, 0), np.arange(12.0).repeat(2))


def test_a_test_of_a_broadcast_array_orders_the_result_as_its_ufunc_would(host):
    rows, columns = np.broadcast_to(np.arange(5.0), (4, 5)), np.ones((4, 5), order="F")
    expected = np.where(np.isfinite(rows), columns, 0)
    assert_identical(host.where(isfinite(rows), columns, 0), expected)
