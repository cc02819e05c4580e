"""Fused functions: the plain function's answers, in few passes."""

import collections
import copy
import dataclasses
import inspect
import io
import pickle
import traceback
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import programs
import pytest
from arrays import examples
from backends import assert_identical, outcome
from processes import needs_posix, run

import cuwhere
from asv_bench.benchmarks.functions import FUNCTIONS, inputs
from cuwhere import fuse
from cuwhere._adapters.errstate import error_state
from cuwhere._trace import settle

X, Y = np.random.default_rng(0).normal(size=(2, 60, 70)).astype("f4")
INEXACT_ON_A_DEVICE = ("srgb_to_linear", "rare_branch", "split_sunlight")


@fuse
def rectified(x, floor=0):
    out = x.copy()
    out[out < floor] = floor
    return out


def leaves(result):
    if isinstance(result, dict | tuple):
        return [*(result.values() if isinstance(result, dict) else result)]
    return [] if result is None else [result]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_the_twelve_functions(backend, launches, function):
    arguments, name = inputs(function, 70), function.__name__
    placed = [backend.put(argument.copy()) for argument in arguments]
    with np.errstate(all="ignore"):
        expected = function(*arguments)
    actual = fuse(function)(*placed)
    assert type(actual) is type(expected) or backend.name == "cuda"
    for ours, theirs in zip([*leaves(actual), *placed], [*leaves(expected), *arguments]):
        ours = np.asarray(backend.get(ours))
        if backend.name == "cuda" and name in INEXACT_ON_A_DEVICE:
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3, strict=True)
        else:
            assert_identical(ours, np.asarray(theirs), any_nan=True)
    escape = 1 if backend.name == "cpu" else 4
    assert launches == [backend.name] * {"upwind": 2, "escape_time": escape, "cube_root": 10}.get(
        name, 1
    )


def test_random_programs(backend, launches):
    count = examples(backend, host=700, device=40).max_examples
    agreed = sum(programs.compare(seed, backend, [0, 0, 0, 30][seed % 4]) for seed in range(count))
    assert agreed > 0.9 * count
    assert len(launches) > count


def test_small_arguments_get_the_plain_function_with_errors_ignored():
    seen = []
    with cuwhere.options(min_size=X.size + 1):
        result = fuse(lambda x: seen.append(type(x)) or x / 0)(X)
    assert (seen, bool(np.isinf(result).all())) == ([np.ndarray], True)


def test_numpys_private_error_state():
    before = error_state()
    with np.errstate(all="ignore"):
        assert error_state() is not before
    assert error_state() is before
    with np.errstate(over="raise", call=print):
        assert fuse(lambda: (np.geterr()["over"], np.geterrcall()))() == ("ignore", print)
        assert np.geterr()["over"] == "raise"
    assert fuse(np.geterrcall)() is None


def test_an_error_state_that_the_body_sets_is_obeyed(launches):
    def divide(x, how):
        with np.errstate(divide=how):
            return (x + 1) / 0

    with pytest.raises(FloatingPointError):
        fuse(divide)(X, "raise")
    launches.clear()
    assert np.isinf(fuse(divide)(X, "ignore")).all()
    assert launches == ["cpu"]


def test_values_are_what_they_were(backend, launches):
    @fuse
    def repair(y):
        over, before = y > 1, y[1:] * 2
        y[over] = 0
        return over, before, y[1:]

    y = backend.put(X.copy())
    over, before, after = repair(y)
    assert_identical(backend.get(over), X > 1)
    assert_identical(backend.get(before), X[1:] * 2)
    assert_identical(backend.get(y), np.where(X > 1, 0, X))
    assert backend.xp.may_share_memory(after, y)
    assert launches == [backend.name] * 2


def test_writes_that_wait_for_each_other(backend):
    def swap(a, b):
        old = a[0].copy()
        a[:] = b
        b[:] = old

    a, b = backend.put(X.copy()), backend.put(Y[0].copy())
    fuse(swap)(a, b)
    assert_identical(backend.get(a), np.tile(Y[0], (60, 1)))
    assert_identical(backend.get(b), X[0])


def test_channels_of_one_result_take_one_pass(backend, launches):
    def channels(x, y):
        out = np.empty_like(x[..., None] * backend.put(np.ones(3, "f4")))
        out[..., 0], out[..., 1], out[..., 2] = x + y, x - y, 0
        return out

    result = fuse(channels)(backend.put(X), backend.put(Y))
    assert_identical(backend.get(result), np.dstack([X + Y, X - Y, 0 * abs(X)]))
    assert launches == [backend.name]


def test_more_results_than_a_pass_has_outputs(host, launches):
    results = fuse(lambda x: [x * k for k in range(20)])(X)
    assert all(np.array_equal(result, X * k) for k, result in enumerate(results))
    assert launches == ["cpu"] * 2


def test_a_costly_selection_is_computed_on_its_items_alone(host):
    def total(x):
        return np.exp(np.log(x[x > 1]) ** 1.5).sum()

    assert fuse(total)(X) == total(X)
    assert f"over ({np.count_nonzero(X > 1)},)" in fuse(total).explain(X)


def test_results_keep_their_containers_and_identities():
    Pair, kept = collections.namedtuple("Pair", "first rest"), []

    @fuse
    def function(x, *, y):
        kept.append(doubled := x * 2)
        return Pair(x, {"y": y, "list": kept, "twice": (doubled, doubled[1:])})

    result = function(X, y=Y)
    assert (type(result), result.first is X, result.rest["y"] is Y) == (Pair, True, True)
    whole, part = result.rest["twice"]
    assert (result.rest["list"] is kept, kept[0] is whole, part.base is whole) == (True,) * 3
    assert_identical(whole, X * 2)


@dataclasses.dataclass
class Model:
    scale: float
    last: object = None

    @fuse
    def step(self, x, shift=0):
        """One step."""
        self.last = x * self.scale
        return self.last + shift


def test_a_method_and_a_stand_in_that_it_keeps(launches):
    model, x = Model(2), X.copy()
    assert_identical(model.step(x, shift=1), X * 2 + 1)
    assert launches == ["cpu"]
    x[...] = 0
    for twin in (np.asarray(model.last), model.last + 0, copy.deepcopy(model).last):
        assert_identical(twin, X * 2)
    assert_identical(pickle.loads(pickle.dumps(model)).last, X * 2)
    model.last[0] = 5
    assert model.last.max(axis=1)[0] == 5
    assert (str(inspect.signature(model.step)), model.step.__doc__) == ("(x, shift=0)", "One step.")
    assert model.step.explain(X).startswith("step: 1 pass")
    assert_identical(pickle.loads(pickle.dumps(model.step))(X), X * 2)


def test_plain_memory_may_change_at_any_time(backend):
    for size in (9, 40_000):
        state = backend.put(np.ones(size))

        def function(x, state=state):
            before = x + state
            state[...] = 5
            plain = backend.xp.asarray(x)
            middle = x * 2
            plain += 1
            return before, middle, x + state

        results = fuse(function)(backend.put(np.ones(size)))
        assert [float(result.max()) for result in results] == [2, 2, 7]


def test_like_keeps_fusing(launches):
    def function(x):
        x = np.asarray(x, like=x)
        out = np.zeros(x.shape, like=x)
        out[x > 0] = x[x > 0] * 2
        return out

    assert_identical(fuse(function)(X), function(X))
    assert launches == ["cpu"]


def test_an_argument_that_is_no_stand_in_but_overlaps_one():
    def function(x, other):
        x += 1
        return np.asarray(other) + 0

    for over in (np.ma.asarray, cuwhere.lazy, memoryview, lambda x: x[0, 0, ...], cuwhere.wrap):
        x = X.copy()
        assert np.ravel(fuse(function)(x, over(x)))[0] == X[0, 0] + 1


def test_a_callback_may_keep_its_array():
    def function(x):
        rows = []
        np.apply_along_axis(lambda row: rows.append(row) or 0, 1, x)
        before = x * 2
        rows[0][...] = 0
        return before

    assert_identical(fuse(function)(X.copy()), X * 2)


def test_mapped_and_other_kinds_of_argument(tmp_path, any_min_size):
    pd, special = pytest.importorskip("pandas"), pytest.importorskip("scipy.special")
    big = np.resize(X, 40_000)
    big.tofile(tmp_path / "raster")

    def function(x, other):
        x[x < 0] *= 2
        return other * x, x + other, special.erf(x) + 1, np.sort(x) * 2

    others = pd.Series(big), np.ma.masked_less(big, 0), big.tolist(), big.astype(">f4"), 2
    for other in others:
        mapped, twin = (np.memmap(tmp_path / "raster", "f4", "c") for _ in range(2))
        for ours, theirs in zip(fuse(function)(mapped, other), function(twin, other)):
            assert type(ours) is type(theirs)
            assert_identical(np.asarray(ours), np.asarray(theirs))
        assert mapped.min() == 2 * big.min()


def test_every_public_call_takes_stand_ins(backend):
    def function(x, y):
        x, c = x + 1, y > 0
        found = cuwhere.where(c, x, 0, dtype="f8"), cuwhere.select([c], [x], y, order="F")
        found += cuwhere.extract(c, x), cuwhere.where(c)[1], cuwhere.pack(c)
        cuwhere.where(c, 7, x, out=x)
        late, test = cuwhere.lazy(x) * 2, cuwhere.compare(y * 2, ">", 1)
        x += 1
        bits = cuwhere.Bits(found[-1], 70)
        coarse = cuwhere.project(x, x.shape, lambda i, j: (i // 2, j))
        op = cuwhere.prepare(c, x, 0)
        return *found, late.materialize(), np.where(test, coarse, bits), op(c, x, 1, out=x)

    placed = [*map(backend.put, (X, Y))]
    for ours, theirs in zip(fuse(function)(*placed), function(*placed)):
        assert_identical(backend.get(ours), backend.get(theirs))


def test_data_arrays(launches):
    xr = pytest.importorskip("xarray")

    def function(a, b):
        valid = a.where(a > 0, -b) * 2
        a += 1
        a.attrs["seen"], a.name = True, "warm"
        a.coords["height"] = 2.0
        return valid, a, xr.Dataset({"sum": a + b})

    def arguments():
        a = xr.DataArray(X.copy(), {"y": range(60)}, ("y", "x"))
        return a, xr.DataArray(Y.T, {"y": range(60)}, ("x", "y"))

    ours, theirs = arguments(), arguments()
    actual, expected = fuse(function)(*ours), function(*theirs)
    assert launches == ["cpu"]
    assert actual[1] is ours[0]
    assert {type(a.data) for a in (actual[0], ours[0], actual[2]["sum"])} == {np.ndarray}
    assert all(a.identical(b) for a, b in zip(actual, expected))


@pytest.mark.parametrize("tests_data", [False, True])
def test_a_loop_takes_work_and_memory_linear_in_its_rounds(host, monkeypatch, tests_data):
    @fuse
    def relax(x, rounds):
        total = np.zeros_like(x)
        for k in range(rounds):
            x = np.where(x > 0, x * 0.99, x + 0.01)
            total += np.roll(fixed := x.copy(), k) if k % 50 == 0 else x
            x[1:-1] = (x[2:] + fixed[:-2]) / 2 if k % 50 == 0 else x[1:-1]
            if tests_data and (abs(x) > 99).any():
                break
        return total

    steps, run_call, x = [], settle.run, np.resize(X, 100_000)
    monkeypatch.setattr(
        settle, "run", lambda c, d: steps.append(len(c.statement.tape)) or run_call(c, d)
    )
    assert_identical(relax(x, 50), relax.__wrapped__(x, 50))
    few = sum(steps)
    steps.clear()
    relax(x, 500)
    assert sum(steps) <= 11 * few
    tracemalloc.start()
    relax(x, 500)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * x.nbytes


def test_dead_arrays_do_not_pile_up(host):
    def total(x):
        result = x * 0
        for shift in range(100):
            result += np.roll(x, shift)
        return result

    x = np.resize(X, 100_000)
    assert_identical(fuse(total)(x), total(x))
    tracemalloc.start()
    fuse(total)(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 14 * x.nbytes


def test_repeated_stencils_do_not_grow(backend):
    def smooth(x):
        for _ in range(25):
            x = (x[1:] + x[:-1]) / 2
        return x

    assert_identical(backend.get(fuse(smooth)(backend.put(X))), smooth(X))


@pytest.mark.parametrize(
    "line",
    [
        "x + x[:3, :3]",
        "n += 0.5",
        "n[n > 0] = 2**40",
        "x[99]",
        "x[x[1:] > 0] = 1",
        "x[1:] = x",
        "n ** (n - 9)",
        "np.copyto(n, x)",
        "n & x",
    ],
)
def test_an_error_comes_at_its_line_after_the_earlier_writes(backend, line):
    namespace = {"np": np}
    exec(f"def function(x, n):\n x[x < 0] = 0\n {line}\n x += 1", namespace)
    arguments = X.copy(), X.astype("i2")
    placed = [backend.put(argument.copy()) for argument in arguments]
    with pytest.raises(outcome(namespace["function"], *arguments)[0]) as caught:
        fuse(namespace["function"])(*placed)
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert [frame.lineno for frame in frames if frame.name == "function"] == [3]
    assert not hasattr(caught.value, "__notes__")
    assert_identical(backend.get(placed[0]), arguments[0])


def test_a_read_only_target():
    frozen = np.broadcast_to(X, X.shape)
    for write in (
        lambda x: x.__iadd__(1),
        lambda x: x[1:].fill(0),
        lambda x: np.putmask(x, x > 0, 1),
    ):
        with pytest.raises(ValueError, match="read-only"):
            fuse(write)(frozen)


def test_code_that_needs_a_real_array_gets_a_note():
    def insists(x):
        assert isinstance(x, np.ndarray)

    for function in (insists, io.BytesIO().write, memoryview):
        with pytest.raises((TypeError, AssertionError)) as caught:
            fuse(function)(X)
        assert "np.asarray(x)" in caught.value.__notes__[0]
        fuse(lambda x: function(np.asarray(x + 1)))(X)  # noqa: B023


def test_nested_and_from_several_threads(launches):
    outer = fuse(lambda x, floor: rectified(x * 2, floor) + 1)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(outer, [X] * 60, range(60)))
    for floor, result in enumerate(results):
        assert_identical(result, np.maximum(X * 2, floor) + 1)
    assert launches == ["cpu"] * 60

    @fuse
    def closing_over(x):
        doubled = x * 2
        inner = fuse(lambda y: y + doubled)(Y)
        with ThreadPoolExecutor(2) as pool:
            parts = list(pool.map(lambda k: doubled * k, range(4)))
        return inner, sum(parts)

    for ours, theirs in zip(closing_over(X), (Y + X * 2, sum(X * 2 * k for k in range(4)))):
        assert_identical(ours, theirs)


@needs_posix("fork")
def test_after_a_fork_and_pickled_from_a_script():
    run("""
    import cloudpickle, pickle
    @cuwhere.fuse
    def halved(x):
        x = x.copy()
        x[x > 9] /= 2
        return x
    def same(function=halved):
        assert np.array_equal(function(X), np.where(X > 9, X / 2, X))
    same()
    forked(same)
    same(pickle.loads(pickle.dumps(halved)))
    sent = cloudpickle.dumps(halved)
    del halved
    same(pickle.loads(sent))
    """)


def test_pickled_into_dask(launches):
    da = pytest.importorskip("dask.array")
    chunked, twin = da.from_array(X, 35), pickle.loads(pickle.dumps(rectified))
    mapped = chunked.map_blocks(twin, dtype="f4"), chunked.map_overlap(twin, depth=2, dtype="f4")
    for result in mapped:
        launches.clear()
        assert_identical(pickle.loads(pickle.dumps(result)).compute(), np.maximum(X, 0))
        assert launches == ["cpu"] * 4
    assert "map_blocks" in fuse(lambda x: x + 1).explain(chunked)


def test_explain_names_the_lines():
    def function(x, y):
        x[x < 0] = 0
        shifted = np.roll(x, 1)
        plain = np.asarray(y)
        for i in range(40):
            shifted[i, 0] = i
        return plain + shifted

    text, line = fuse(function).explain(X.copy(), Y), function.__code__.co_firstlineno
    assert f"writing x; forced by test_fuse.py:{line + 2}, np.roll" in text
    assert f"test_fuse.py:{line + 3}, conversion to an ndarray" in text
    assert "like=x" in text
    assert f"test_fuse.py:{line + 5} loops over items" in text
    assert "no argument is" in rectified.explain(np.array(1.0), -1)


def test_check_names_the_first_difference(backend):
    def tests_type(x, y):
        if not isinstance(y, backend.xp.ndarray):
            y[3, 4:] += 1
        return x * 2

    x, y = backend.put(X.copy()), backend.put(Y.copy())
    with pytest.raises(
        AssertionError, match=r"argument y differs in 66 items; the first, at \(3, 4\)"
    ):
        fuse(tests_type).check(x, y)
    with pytest.raises(AssertionError, match=r"the result\[1\] differs"):
        fuse(lambda x: (x, x * (0.0 if isinstance(x, backend.xp.ndarray) else -0.0))).check(x)
    rectified.check(x[::-1], 0.5)
    assert_identical(backend.get(y), Y)


def test_pending_work_keeps_its_stream(device, cudasim):
    cupy = device.xp
    first, other = cupy.cuda.Stream(), cupy.cuda.Stream()

    def function(x):
        kept = x * 3
        with other:
            inside = x + 1
        return kept, inside

    with first, cudasim.record() as trace:
        results = fuse(function)(device.put(X))
    assert [launch.stream for launch in trace.launches] == [other.ptr, first.ptr]
    assert_identical(device.get(results[0]), X * 3)


def test_an_item_on_a_device_keeps_its_value(device):
    def function(x):
        first = x[0, 0]
        x[...] = 0
        return first, x.max() + 1, first * x

    first, top, _ = fuse(function)(device.put(X))
    assert (float(first), float(top), top.shape) == (X[0, 0], 1, ())


def test_a_big_endian_image_is_fused_all_but_its_last_cast(launches):
    def function(image):
        out = image.copy()
        out[out > 1] = np.log(out[out > 1])
        out[out < 0] *= -2
        return out

    assert_identical(fuse(function)(X.astype(">f4")), function(X.astype(">f4")))
    assert launches == ["cpu"]
    same_as_plain(lambda image: image.copy().__iadd__(1) * 2, X.astype(">f4"))
    same_as_plain(lambda image: (image * 2).astype(">f4")[image > 0], X)


def test_a_stand_in_from_an_earlier_call_is_an_array_to_the_next(launches):
    model = Model(2)
    model.step(X)
    launches.clear()
    assert_identical(rectified(model.last), np.maximum(X * 2, 0))
    assert_identical(fuse(lambda x: (model.last + x) * x - x)(Y), (X * 2 + Y) * Y - Y)
    assert launches == ["cpu"] * 2


def test_an_interrupted_pass_is_not_run_again(monkeypatch):
    def interrupted(call, data):
        monkeypatch.undo()
        settle.run(call, data)
        raise KeyboardInterrupt

    def function(x):
        x += 1
        return x.max()

    x = X.copy()
    monkeypatch.setattr(settle, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fuse(function)(x)
    assert_identical(x, X + 1)


def same_as_plain(function, *arguments):
    ours, theirs = ([argument.copy() for argument in arguments] for _ in range(2))
    with np.errstate(all="ignore"):
        expected = function(*theirs)
    for actual, wanted in zip(
        [*leaves(fuse(function)(*ours)), *ours], [*leaves(expected), *theirs]
    ):
        assert_identical(actual, wanted, any_nan=True)


def test_an_exponent_reaches_numpys_loop_with_numpys_stride():
    """With stride 0, NumPy takes a square root for 0.5, which is NaN and not inf for -inf."""

    def function(x, half):
        turned = np.empty_like(x, order="F")
        np.power(x[:, :1], half[0], out=turned)
        return x ** np.full_like(x, 0.5), (x**half)[:1, :1] + 0, (x ** half[0])[:, 1] + 0, turned

    x = np.full((9000, 2), -np.inf)
    same_as_plain(function, x, np.full_like(x, 0.5))


def test_an_operand_is_read_again_if_reading_another_wrote_its_memory():
    def function(x):
        old = x.copy()
        x[1:] = 7
        return old[1:] + x[:-1], old[::-1] - x

    same_as_plain(function, X)


def test_a_plain_mask_may_change_between_its_uses():
    def function(x):
        mask = Y > 0
        taken = x[mask]
        mask[...] = mask[::-1]
        x[mask] = taken

    same_as_plain(function, X)


def test_a_value_that_was_just_stored_is_not_overwritten_under_its_readers():
    def function(x):
        doubled = x * 2
        reader = doubled + 1
        doubled.sort()
        x += 1
        positive = x > 0
        x.sort()
        return reader, doubled, positive

    same_as_plain(function, X)


def test_selections_by_another_mask_are_not_mixed_up():
    def function(x, y):
        total = x[y < 1] + x[y > 2]
        x[y < 1] = x[y < 1] * 2 + x[y > 2]
        y[y == 0] = x[y == 3]
        return total

    same_as_plain(function, X, np.resize(np.arange(4.0), X.shape))


def test_a_target_that_overlaps_itself_is_numpys_to_write():
    def function(x):
        x[...] = 3
        x += 0

    memory = np.zeros(70)
    fuse(function)(np.lib.stride_tricks.as_strided(memory, (60, 70), (0, 8)))
    assert (memory == 3).all()


def test_a_cupy_array_on_the_left_does_not_end_fusing(device):
    weights = device.put(Y[0])
    function = fuse(lambda x: (weights * x + x.max() * x > weights) | (weights < x))
    assert "plain from here on" not in function.explain(device.put(X))
    expected = (Y[0] * X + X.max() * X > Y[0]) | (Y[0] < X)
    assert_identical(device.get(function(device.put(X))), expected)


def test_a_mask_that_is_another_view_of_its_target():
    def function(a):
        turned = a[::-1]
        turned[a] = False

    same_as_plain(function, X[0] > 0)
