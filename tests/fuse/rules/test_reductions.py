"""Reductions as outputs of a pass, against `ufunc.reduce` of the materialised operand."""

import pickle
import random
import tracemalloc

import numpy as np
import pytest
from arrays import BFLOATS, with_effort
from backends import assert_identical, has_machine_code, outcome
from reducible import laid_out, random_shape, values
from sources import executed
from watching import watch

import cuwhere
from cuwhere._cpu import folding, team
from cuwhere._graph import reductions
from cuwhere._graph.lowering import Result, lower
from cuwhere._graph.operands import node_of
from cuwhere._graph.reductions import FUNCTIONS, reduction
from cuwhere._plan import summation
from cuwhere._plan.outputs import COUNT
from cuwhere._run import run, run_whole
from cuwhere._run.call import forget

DTYPES = "f4 f4 f4 f8 f8 f2 ? u1 i2 i8".split()
# On both sides of the splits of a pairwise sum, of a window and of NumPy's buffer.


def random_case(rng, most):
    """A formula with its arrays, and the arguments of a reduction."""
    shape, dtype = random_shape(rng, most), rng.choice(DTYPES)
    part = tuple(rng.choice([1, extent]) for extent in shape)
    arrays = laid_out(rng, shape, dtype), laid_out(rng, rng.choice([shape, part]), dtype)
    formula = rng.choice(
        [lambda x, y: x, lambda x, y: x * y, lambda x, y: (x * y)[..., 1:], lambda x, y: x > y]
    )
    function = rng.choice([np.add] * 6 + [np.maximum, *FUNCTIONS])
    axes = tuple(a - rng.choice([0, len(shape)]) for a in range(len(shape)) if rng.random() < 0.5)
    keywords = {"keepdims": rng.random() < 0.3}
    if rng.random() < 0.2:
        keywords["dtype"] = rng.choice(["f4", "f8"] + ["i2"] * (dtype[0] != "f"))
    if rng.random() < 0.4:
        keywords["initial"] = rng.choice([0, 1, 0.3, -0.0])
    if rng.random() < 0.25:
        full = formula(*[np.empty(shape, bool)] * 2).shape
        keywords["where"] = laid_out(rng, rng.choice([full, full[-1:]]), "i2") > 0
    return formula, arrays, function, rng.choice([axes, axes, None]), keywords


def reduced(backend, formula, arrays, function, axes, keywords, min_size=None):
    """The array that the executor gives, or None if the form is left to NumPy."""
    operand = formula(*(cuwhere.lazy(backend.put(array)) for array in arrays))._node
    if "where" in keywords:
        keywords = keywords | {"where": node_of(backend.put(keywords["where"]))}
    found = reduction(function, operand, axes, **keywords)
    if found is None:
        return None
    (result,) = run(*lower([Result(found.node, found.kind)]), min_size)
    assert (result.shape, result.dtype) == (found.type.shape, found.type.dtype)
    assert result.strides == found.type.access.strides
    return backend.get(result)


@np.errstate(all="ignore")
def expected_of(formula, arrays, function, axes, keywords):
    return np.asarray(function.reduce(formula(*arrays), axes, **keywords))


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_host_reductions_have_numpys_bytes(host, tier, threads):
    served, count = 0, with_effort(150 if tier == "interpreted" else 30)
    for seed in range(count):
        case = random_case(random.Random(f"{seed} {threads} {tier}"), 300_000)
        with cuwhere.options(threads=threads), watch() as launches:
            actual = reduced(host, *case)
        if actual is None:
            continue
        served += 1
        expected, note = expected_of(*case), f"seed {seed}"
        assert launches, note
        assert_identical(actual, expected, any_nan=True, note=note)
        by_numpy = reduced(host, *case, min_size=10**9)
        assert_identical(by_numpy, expected, any_nan=True, note=f"by NumPy, {note}")
    assert served > 0.5 * count


def test_device_reductions_are_exact_or_as_accurate_as_the_dtype(device):
    for seed in range(with_effort(14)):
        case = formula, arrays, function, axes, keywords = random_case(random.Random(seed), 80_000)
        with watch() as launches:
            actual = reduced(device, *case)
        if actual is None:
            continue
        expected = expected_of(*case)
        assert launches and actual.dtype == expected.dtype
        if function is np.add and actual.dtype.kind == "f":
            with np.errstate(all="ignore"):
                items = formula(*arrays).astype(actual.dtype).astype(np.longdouble)
                wide = keywords | {"dtype": None}
                exact, size = (np.add.reduce(a, axes, **wide) for a in (items, abs(items)))
                is_near = abs(actual - exact) <= 4 * np.finfo(actual.dtype).eps * size
            assert (is_near | ~np.isfinite(exact)).all(), seed
            assert (np.isnan(actual) == np.isnan(exact)).all(), seed
        else:
            np.testing.assert_array_equal(actual, expected, f"seed {seed}")


# A shape, its reduced axes and a dtype for each way through `kernels/reduce.cu`.
WALKS = {
    "one line, with edges and parts": ((70_003,), (0,), "u1"),
    "lines with edges, in rounds": ((3, 5, 7, 131), (1, 3), "f2"),
    "lines too short for whole packs": ((9, 300, 6), (0, 2), "i2"),
    "whole packs of columns": ((2, 700, 64), (1,), "f4"),
    "columns that packs straddle": ((3, 901, 7), (1,), "u1"),
    "few rounds of odd columns": ((5, 2002), (0,), "f4"),
    "pixels": ((1001, 3), (1,), "u1"),
    "longer short lines": ((1003, 7), (1,), "f4"),
    **{f"rows of {dtype}": ((33, 512), (1,), dtype) for dtype in BFLOATS},
}


@pytest.mark.parametrize("name", WALKS)
def test_each_walk_on_a_device_visits_every_item_once(device, launches, name):
    shape, axes, dtype = WALKS[name]
    rng = np.random.default_rng(0)
    a, b = (rng.integers(0, 50, size).astype(dtype) for size in (shape, (*shape[:-1], 1)))
    target = device.put(a)
    x, value = cuwhere.lazy(target), a + b
    node = (x + cuwhere.lazy(device.put(b)))._node
    found = reduction(np.add, node, axes), reduction(np.minimum, node, axes)
    stores = Result(node, target=x._node), Result((x > 9)._node, COUNT)
    actual = run(*lower([*stores, *results_of(*found)]))
    total = value.astype("f8").sum(axes).astype(found[0].type.dtype)
    for got, wanted in zip(actual, (value, (a > 9).sum(), total, value.min(axes)), strict=True):
        assert_identical(device.get(got), np.asarray(wanted))
    assert launches == ["cuda"]


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("shape", [(300, 1001), (100_000, 3)])
def test_a_device_reduces_whole_vectors(device, cudasim, shape, axis):
    a = np.random.default_rng(0).integers(0, 99, shape, "u1")
    function, x = cuwhere.fuse(lambda x: (y := 99 - x, y.max(axis))), device.put(a)
    with cudasim.record() as trace:
        y, most = function(x)
    assert_identical(device.get(y), 99 - a)
    assert_identical(device.get(most), np.asarray((99 - a).max(axis)))
    assert trace.launches[0].requests < 2 * a.size / 32 / 2  # half of what single bytes take


def test_a_device_is_filled_by_its_occupancy(device, cudasim, monkeypatch):
    driver, x = device.xp.cuda.driver, cuwhere.lazy(device.xp.ones(1 << 24, "u1"))
    for blocks in (1, 2):
        forget()
        monkeypatch.setattr(
            driver, "occupancyMaxActiveBlocksPerMultiprocessor", lambda *_, n=blocks: n
        )
        with cudasim.record() as trace:
            assert x.max() == 1
        processors = device.xp.cuda.Device().attributes["MultiProcessorCount"]
        assert trace.launches[0].grid[0] == blocks * processors
    forget()


def test_a_result_on_a_device_does_not_hold_its_parts(device):
    total = cuwhere.lazy(device.xp.ones((2048, 1024), "f4")).sum(0)
    assert (total.get() == 2048).all() and total.data.mem.size < 2 * total.nbytes


def test_a_captured_reduction_keeps_its_parts_from_the_pool(device):
    cupy, function = device.xp, cuwhere.fuse(lambda x: (x + 1).sum(), trace_once=True)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        function(x := cupy.ones(100_000, "i4"))
        stream.begin_capture()
        total = function(x)
        graph = stream.end_capture()
        later = [cupy.full(64, 7) for _ in range(64)]
        graph.launch(stream)
        assert total.get() == 200_000 and all((array.get() == 7).all() for array in later)


# Each is a function of `v` and of `axis`, which NumPy builds from reductions in its own Python.
STATEMENTS = (
    """
v.sum(axis, keepdims=keepdims); np.sum(v, axis, 'f8', initial=0.3); v.sum(axis, where=y > 0)
np.add.reduce(v, axis, 'f4'); v.mean(axis, keepdims=keepdims); np.mean(v, axis, where=y > 0)
v.std(axis); np.var(v, axis, ddof=1, keepdims=keepdims); v.max(axis); np.min(v, axis, initial=-0.0)
v.max(axis, where=y > 0, initial=0); np.any(v > 50, axis); v.all(axis, where=y > 0); np.ptp(v, axis)
np.count_nonzero(v, axis); np.average(v, axis, weights=abs(y) + 1); np.nansum(v, axis)
np.nanmean(v, axis, keepdims=keepdims); np.nanstd(v, axis); np.nanvar(v, axis, ddof=2)
np.nanmax(v, axis); np.nanmin(v, axis); v[y > 0].sum(); v[y > 0].mean(); v[y > 200].max()
v[y > 1e9].mean(); v[y > 1e9].sum(); v[y > 0].any()
""".replace("\n", ";")
    .strip(";")
    .split(";")
)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_fused_statistics_have_numpys_bytes_types_and_warnings(host, threads, monkeypatch):
    folds, run_folding, count, served = [], folding.Folding.run, with_effort(110), 0
    monkeypatch.setattr(folding.Folding, "run", lambda *a: folds.append(run_folding(*a)))
    for seed in range(count):
        rng = random.Random(f"{seed} {threads}")
        shape, dtype = random_shape(rng, 200_000), rng.choice(DTYPES)
        operand = rng.choice(["x", "x * y", "x * y", "np.where(y > 1, x, np.nan)", "x[::-1] * 2"])
        statement = STATEMENTS[seed % len(STATEMENTS)].strip()
        source = f"def f(x, y, axis, keepdims):\n    v = {operand}\n    return {statement}"
        function = executed(source, {"np": np})["f"]
        axes = tuple(axis for axis in range(len(shape)) if rng.random() < 0.5)
        axis = rng.choice([None, 0, -1, axes or 0])
        arguments = laid_out(rng, shape, dtype), laid_out(rng, shape, dtype), axis, seed % 3 == 0
        with np.errstate(all="ignore"):
            expected, warned = outcome(function, *arguments)
        folds.clear()
        with cuwhere.options(threads=threads):
            actual, warnings = outcome(cuwhere.fuse(function), *arguments)
        note = f"seed {seed}: {statement} of {operand}, {shape} {dtype}, along {axis}"
        assert (type(actual), warnings) == (type(expected), warned), note
        if isinstance(expected, type):
            assert actual is expected, note
        else:
            assert_identical(np.asarray(actual), np.asarray(expected), any_nan=True, note=note)
        served += bool(folds)
    assert served > 0.7 * count


@pytest.mark.parametrize("shape", [(5000, 3), (3, 2000, 15), (5000, 16), (2, 5000, 7)])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "?"])
def test_short_axes(host, launches, shape, dtype):
    for seed, axis in enumerate([-1, -2] * 4):
        for function in (np.add, np.maximum):
            array = values(random.Random(seed), shape, dtype)
            case = lambda x: x, [array], function, (axis,), {}
            assert_identical(reduced(host, *case), expected_of(*case), any_nan=True)
    assert len(launches) == 16


def results_of(*found):
    return [Result(each.node, each.kind) for each in found]


@pytest.mark.parametrize("axes", [None, (0,), (2,), (0, 2)])
def test_stores_counts_and_reductions_share_a_pass(backend, launches, axes):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 6, 5, 4100)).astype("f4")
    target = backend.put(a.copy())
    x, y = cuwhere.lazy(target), cuwhere.lazy(backend.put(b[0]))
    total, positive = (x + y)._node, (x > 0)._node
    found = [reduction(np.add, total, axes), reduction(np.add, positive, axes)]
    found.append(reduction(np.maximum, (x * y).astype("i2")._node, axes))
    stores = [Result(total, target=x._node), Result((x - y)._node), Result(positive, COUNT)]
    actual = run(*lower([*stores, *results_of(*found)]))
    expected = a + b[0], a - b[0], (a > 0).sum(), (a + b[0]).sum(axes), (a > 0).sum(axes)
    for got, wanted in zip(actual, [*expected, (a * b[0]).astype("i2").max(axes)], strict=True):
        assert_identical(backend.get(got), np.asarray(wanted))
    assert actual[0] is x._node.data and len(launches) == 1


def test_reductions_that_cannot_share_a_pass_come_before_the_writes(host, launches):
    a = np.random.default_rng(0).normal(size=(70, 300))
    x, before = cuwhere.lazy(a), a.copy()
    forms = [(np.add, (0,)), (np.add, (1,)), (np.maximum, (0,)), (np.minimum, None)]
    found = [reduction(function, (x * 3)._node, axes) for function, axes in forms]
    call, data = lower([Result((x + 1)._node, target=x._node), *results_of(*found)])
    run_whole(pickle.loads(pickle.dumps(call)), data, actual := [])
    expected = [before + 1, *(function.reduce(before * 3, axes) for function, axes in forms)]
    for got, wanted in zip(actual, expected, strict=True):
        assert_identical(got, np.asarray(wanted))
    assert actual[0] is x._node.data and len(launches) == 3


def test_a_tie_of_zeros_is_numpys_even_in_stages_and_beside_a_write(host):
    rng = np.random.default_rng(0)
    a, mask = rng.choice([0.0, -0.0, -1.0], (40, 300)), rng.random((40, 300)) < 0.9
    x, expected = cuwhere.lazy(a), np.modf(a)[0].max(1, where=mask, initial=-5)
    found = reduction(np.maximum, np.modf(x)[0]._node, (1,), initial=-5, where=node_of(mask))
    last = reduction(np.add, np.modf(x + 1)[1]._node, (1,))
    _, actual, _ = run(*lower([Result((x + 1)._node, target=x._node), *results_of(found, last)]))
    assert_identical(actual, expected)


def test_an_interrupt_after_the_pass_still_delivers_the_results(host, monkeypatch):
    a = np.ones(20_000)
    x, run_task = cuwhere.lazy(a), team.Task.run

    def interrupted(*arguments):
        run_task(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(team.Task, "run", interrupted)
    forget()
    doubled = (x * 2)._node
    found = results_of(reduction(np.add, doubled, None))
    with pytest.raises(KeyboardInterrupt):
        run_whole(*lower([Result(doubled, target=x._node), *found]), results := [])
    forget()
    assert results[0] is x._node.data and (a == 2).all() and results[1] == 40_000


@pytest.mark.parametrize(
    "function, axes, keywords",
    [
        (np.add, (2,), {}),
        (np.add, (0, -2), {}),
        (np.add, None, {"where": np.ones((5, 6), bool)}),
        (np.add, (0,), {"where": np.ones((2, 5, 6), bool)}),
        (np.add, (0,), {"where": np.ones((5, 6), "u1")}),
        (np.add, None, {"initial": 1e300}),
        (np.add, None, {"initial": None}),
        (np.add, None, {"dtype": "f2"}),
        (np.maximum, (0,), {"where": np.ones(6, bool)}),
        (np.multiply, None, {}),
    ],
)
def test_forms_that_raise_warn_or_cannot_be_matched_are_left_to_numpy(function, axes, keywords):
    keywords = {key: node_of(value) if key == "where" else value for key, value in keywords.items()}
    assert reduction(function, node_of(np.ones((5, 6), "f4")), axes, **keywords) is None
    assert np.geterr()["over"] == "warn"


@pytest.mark.parametrize(
    "statistic",
    [
        lambda x: x.max(axis=0),
        lambda x: np.nanmean(x, axis=1),
        lambda x: cuwhere.lazy(x).sum(axis=0),
    ],
)
def test_the_metadata_of_a_dtype_is_kept(statistic):
    tagged = np.dtype("f8", metadata={"unit": "m"})
    assert cuwhere.fuse(statistic)(np.ones((9, 9), tagged)).dtype.metadata == {"unit": "m"}


def test_sums_are_left_to_a_numpy_with_another_order(monkeypatch):
    x = node_of(np.ones((11, 13)))
    assert reduction(np.add, x, (1,))
    with np.errstate():
        np.setbufsize(4096)
        assert reduction(np.add, x, (1,)) is None
    monkeypatch.setattr(summation, "_tree", lambda lines: np.cumsum(lines, -1)[..., -1])
    monkeypatch.setattr(reductions, "is_chunked", summation.is_chunked.__wrapped__)
    assert reduction(np.add, x, None) is None and reduction(np.maximum, x, None)


def test_a_stored_array_is_left_to_numpy_unless_its_rows_are_short():
    with cuwhere.options(min_size=1):
        assert reduction(np.add, node_of(np.ones((300, 300))), (1,)) is None
        assert reduction(np.add, node_of(np.ones((300, 3))), (1,))


STATISTICS = [
    lambda e: e.sum(),
    lambda e: e.mean(axis=0),
    lambda e: np.mean(e > 2),
    lambda e: np.max(e, 1, keepdims=True),
    lambda e: e.T.min(),
    lambda e: e.std(),
    lambda e: np.var(e.T > 9, 1, ddof=1),
    lambda e: (e > 70).any(1),
    lambda e: np.all(e, axis=0),
]


@pytest.mark.parametrize("statistic", STATISTICS)
def test_methods_of_expressions_store_nothing(host, statistic):
    a = np.random.default_rng(0).random((2000, 1000), "f4")
    expected, expression = statistic(a * 71), cuwhere.lazy(a) * 71
    with cuwhere.options(threads=2), watch() as launches:
        statistic(expression)
        tracemalloc.start()
        actual = statistic(expression)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert type(actual) is type(expected) and launches and peak < a.size / 4
    assert_identical(np.asarray(actual), np.asarray(expected))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_device_needs_no_temporary_wait_or_local_memory(device, cudasim, axis):
    a = np.random.default_rng(0).random((300, 700), "f4")
    expression = np.sqrt(cuwhere.lazy(device.put(a)))
    with cudasim.record() as trace:
        actual = expression.mean(axis)
    assert not trace.waits and sum(trace.allocations) < a.nbytes / 3
    np.testing.assert_allclose(actual.get(), np.sqrt(a).mean(axis, "f8"), 2e-7)
    assert actual.dtype == a.dtype
    if has_machine_code(cudasim):
        assert not cudasim.machine_code(trace.launches[0]).local_bytes
