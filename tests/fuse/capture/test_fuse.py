"""Fused functions: the plain function's answers, in few passes, wherever they are called from."""

import collections
import dataclasses
import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import programs
import pytest
from arrays import examples
from backends import assert_identical
from fusing import X, Y, same_as_plain
from processes import needs_posix, run

import cuwhere
from asv_bench.benchmarks.programs.functions import FUNCTIONS, inputs
from cuwhere import fuse
from cuwhere._plan.dtypes import COUNT_TYPE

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
    counting = 1 + (COUNT_TYPE is int and backend.name == "cpu")  # a Python int cannot be pending
    escape = 1 if backend.name == "cpu" else 4
    assert launches == [backend.name] * {
        "upwind": 2,
        "escape_time": escape,
        "cube_root": 10,
        "vegetation": counting,
    }.get(name, 1)


def test_random_programs(backend, launches):
    count = examples(backend, host=150, device=25).max_examples
    agreed = sum(
        bool(programs.compare(seed, backend, programs.min_size_for(seed))) for seed in range(count)
    )
    assert agreed > 0.9 * count
    assert len(launches) > count


def test_random_programs_whose_bodies_are_skipped(backend):
    count = examples(backend, host=120, device=20).max_examples
    agreed = filter(None, (programs.compare(seed, backend, repeated=True) for seed in range(count)))
    skipped = sum(any(entry.hits for entry in fused._entries._entries) for fused in agreed)
    assert skipped > 0.1 * count


def test_small_arrays_go_to_numpy_with_errors_ignored(launches):
    with cuwhere.options(min_size=X.size + 1):
        assert np.isinf(fuse(lambda x: (x + 9) / 0)(X)).all()
    assert launches == []


def test_channels_of_one_result_take_one_pass(backend, launches):
    def channels(x, y):
        out = backend.xp.empty((*x.shape, 3), x.dtype)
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

    @fuse
    def step(self, x, shift=0):
        """One step."""
        return x * self.scale + shift


def test_a_method(launches):
    model = Model(2)
    assert_identical(model.step(X, shift=1), X * 2 + 1)
    assert launches == ["cpu"]
    assert (str(inspect.signature(model.step)), model.step.__doc__) == ("(x, shift=0)", "One step.")
    assert model.step.explain(X).startswith("step: 1 pass")
    assert_identical(pickle.loads(pickle.dumps(model.step))(X), X * 2)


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


def test_every_public_call_takes_proxies(backend):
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


def test_an_exponent_reaches_numpys_loop_with_numpys_stride():
    """With stride 0, NumPy takes a square root for 0.5, which is NaN and not inf for -inf."""

    def function(x, half):
        turned = np.empty_like(x, order="F")
        np.power(x[:, :1], half[0], out=turned)
        return x ** np.full_like(x, 0.5), (x**half)[:1, :1] + 0, (x ** half[0])[:, 1] + 0, turned

    x = np.full((9000, 2), -np.inf)
    same_as_plain(function, x, np.full_like(x, 0.5))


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
