"""Tables, searches among edges and `choose` under `fuse`, against the plain function."""

import ctypes
import mmap
import random
import sys

import numpy as np
import pytest
from backends import assert_identical, outcome
from reducible import laid_out
from sources import executed
from watching import watch

import cuwhere
from cuwhere import fuse
from cuwhere._graph.evaluate import stored
from cuwhere._graph.lookups import looked_up
from cuwhere._graph.operands import node_of
from cuwhere._graph.ranges import range_of

RNG = np.random.default_rng(0)
TABLE = RNG.normal(size=8).astype("f4")
PALETTE = RNG.integers(0, 256, (8, 3), "u1")
CODES = RNG.integers(-8, 8, (30, 70)).astype("i2")
X = np.where(RNG.random((30, 70)) < 0.1, np.nan, RNG.integers(-2, 9, (30, 70)) / 2).astype("f4")


def function_of(formula, parameters="t, p, c, x"):
    return executed(f"def f({parameters}):\n    return {formula}", {"np": np})["f"]


def check(backend, formula, *arrays):
    """The launches that it takes."""
    function = function_of(formula)
    arrays = arrays or (TABLE, PALETTE, CODES, X)
    with watch() as launches:
        actual = fuse(function)(*map(backend.put, arrays))
    layout = backend.name == "cpu"
    assert_identical(backend.get(actual), function(*arrays), any_nan=True, layout=layout)
    return len(launches)


@pytest.mark.parametrize(
    "formula",
    [
        "t[c & 7] * x",
        "t[::-1][c % 8 - 8].T[1:]",
        "p[(c >> 2) & 7] + 1",
        "t[np.where(x > 1, 3, -8)].ravel()",
    ],
)
def test_an_index_that_is_proved_in_range_shares_the_pass(backend, tier, formula):
    assert check(backend, formula) == 1


@pytest.mark.parametrize(
    "formula",
    [
        "np.take(t, c * 9, mode='wrap') + t.take(c, mode='clip')",
        "np.where(x > 1, t[np.digitize(x, [0, 0.1, 1, 1, 3.5])], 0)",
        "np.digitize(x, [3, 1, 1, 0], right=True)",
        "np.searchsorted([0.5, 2, np.nan], x) + np.searchsorted([0.5, np.nan], x, 'right')",
        "np.choose(c & 3, [x, 2, x * 2, c])",
    ],
)
def test_so_do_the_forms_that_cupy_lacks(host, tier, formula):
    assert check(host, formula) == 1


@pytest.mark.parametrize("formula", ["t[c] * x", "p[c]", "np.take(p, c, 0)", "t[c.T]"])
def test_any_other_is_checked_on_the_host_alone(backend, formula):
    assert check(backend, formula) == (2 if backend.name == "cpu" else 1)


@pytest.mark.parametrize(
    "formula",
    [
        "t[(c * 2)[abs(c) < 4]]",
        "(np.exp(t * 0)[(c * 2)[abs(c) < 4]] + 1) ** 3",
        "p[(c * 2)[abs(c) < 4]]",
        "(t * 2)[c]",
        "p[:, :1][c]",
        "t[c][0, 0, ...][None]",
        "np.digitize(x, np.abs(t[:1]) * p[0, :1]) + np.searchsorted(t[:1] * np.nan, x, 'right')",
    ],
)
def test_selections_views_and_computed_tables(backend, formula):
    assert check(backend, formula)


@pytest.mark.parametrize("right", [False, True])
@pytest.mark.parametrize("edges", [[0, 1, 1, 3.5], [3.5, 1, 1, 0]])
def test_edges_in_an_array(backend, edges, right):
    assert check(backend, f"np.digitize(x, t, {right})", np.array(edges), PALETTE, CODES, X) == 1


def test_random_layouts_and_dtypes_give_numpys_order(host):
    forms = ["t[c]", "p[c]", "t.take(c)", "p.take(c, 0)", "np.choose(c & 1, [x, 1])"]
    forms += ["np.digitize(x, [1, 2.5])", "np.searchsorted(np.uint64([1, 2**63]), c)"]
    for seed in range(200):
        rng = random.Random(seed)
        shape = [rng.choice([1, 2, 5, 9]) for _ in range(rng.randint(0, 2))] + [7]
        codes = laid_out(rng, shape, rng.choice(["i1", "u1", ">i2", "i8"]))
        if codes.itemsize > 1:
            codes = (codes % 200).astype(codes.dtype)
        table = laid_out(rng, [256, 3], rng.choice(["u1", "f8", "i2"]))
        table = table.astype(rng.choice([table.dtype, "M8[s]" if table.itemsize < 8 else "c16"]))
        assert check(host, rng.choice(forms), table[:, 0], table, codes, laid_out(rng, shape, "f4"))


@pytest.mark.parametrize(
    "formula",
    [
        "t[c + 1]",
        "t[c - 1]",
        "np.where(c < 7, t[c + 1], 0)",
        "t[(c + 1)[x > 1]]",
        "t[(c & 7) + 1]",
        "t[(c & 127).astype('i1') * np.int8(2) - 8]",
        "p.take(c * 2, 0)",
        "np.choose(c, [x] * 8)",
        "np.digitize(x, [0, 2, 1])",
        "np.digitize(x * 1j, [0, 1])",
    ],
)
def test_an_error_comes_at_its_own_line(formula):
    source = f"""
    def f(t, p, c, x):
        try:
            unused = {formula}
        except Exception as error:
            return type(error), str(error)
    """
    function = executed(source, {"np": np})["f"]
    expected = function(TABLE, PALETTE, CODES, X)
    assert expected and fuse(function)(TABLE, PALETTE, CODES, X) == expected


def test_a_table_may_be_written_after_the_lookup_or_by_it(backend):
    def twice(table, codes):
        before = table[codes]
        table[1:] += 1
        table[...] = table[codes]
        return before

    table, codes = np.arange(5000.0), RNG.integers(0, 5000, 5000)
    placed = backend.put(table.copy())
    assert_identical(backend.get(fuse(twice)(placed, backend.put(codes))), twice(table, codes))
    assert_identical(backend.get(placed), table)


def test_ranges_hold_every_value():
    steps = [f"{{}} {symbol} {{}}" for symbol in "+ - * // % & | ^ >> <<".split()]
    steps += ["np.minimum({}, {})", "np.maximum({}, {})", "np.clip({}, {}, 9)", "-{}"]
    steps += ["{}.astype('i1')", "{}.astype('u2')"]
    a = np.arange(-128, 128, dtype="i1")
    for seed in range(400):
        rng, text = random.Random(seed), "a"
        for _ in range(4):
            other = rng.choice(["3", "7", "100", "np.int16(-5)", "(a & 3)", "(a > 0)"])
            text = f"({rng.choice(steps).format(text, other)})"
        formula = function_of(text, "a")
        values, _ = outcome(formula, a)
        low, high = range_of(formula(cuwhere.lazy(a))._node, lambda leaf: int(leaf.data))
        assert low <= values.min() and values.max() <= high, text


@pytest.mark.skipif(sys.platform != "linux", reason="it protects pages by the C library")
@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8", "u8"])
def test_the_host_reads_nothing_outside_a_table(dtype):
    pages = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), "u1").reshape(3, -1)
    protect = ctypes.CDLL(None).mprotect
    for page in pages[::2]:
        assert not protect(ctypes.c_void_p(page.ctypes.data), mmap.PAGESIZE, 0)
    index = node_of(_wild(dtype))
    for table in (pages[1, :5], pages[1, -5:], pages[1, ::-1], pages[1].view("i8")[-1:]):
        pages[1], table[:] = 9, 7
        assert {*stored(looked_up(node_of(table), index, "C"))} <= {0, 7}


@pytest.mark.parametrize("dtype", ["i1", "i8"])
def test_on_a_device_an_index_wraps_and_nothing_waits(device, cudasim, dtype):
    codes, table = _wild(dtype), np.arange(7.0)[::-1]
    arrays = device.put(table), device.put(codes)
    with cudasim.record() as trace:
        actual = fuse(lambda t, c: np.where(c > 0, t[c], -t[c]))(*arrays)
    assert len(trace.launches) == 1 and not trace.waits
    assert_identical(actual.get(), np.where(codes > 0, 1, -1) * table[codes % 7])


def _wild(dtype):
    limits = np.iinfo(dtype)
    near = np.arange(-130, 130).astype(dtype)
    return np.concatenate([near, np.array([limits.min, limits.max], dtype)] * 9)


def test_a_proof_holds_only_for_its_own_numbers():
    fused = fuse(lambda table, codes, bits: table[codes & bits])
    for _ in range(3):
        assert_identical(fused(TABLE, CODES, 7), TABLE[CODES & 7])
    with pytest.raises(IndexError):
        fused(TABLE, CODES, 15)


@pytest.mark.parametrize("length", [5, 256, 300])
def test_long_runs_of_bytes_through_a_table_of_bytes(host, length):
    table, codes = RNG.integers(0, 256, 2 * length, "u1")[::-2], RNG.integers(0, 256, 20_011)
    assert check(host, "t[c]", table, PALETTE, (codes % length).astype("u1"), X)
