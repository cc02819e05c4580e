"""`fuse(trace_once=True)`: the body runs once, and its passes every time."""

import collections
import dataclasses
import enum
import io
import weakref

import numpy as np
import pytest
from backends import assert_identical
from fusing import assert_same

import cuwhere
from asv_bench.benchmarks.programs import functions

X, Y = np.random.default_rng(0).normal(size=(2, 30, 40)).astype("f4")
once = cuwhere.fuse(trace_once=True)


def test_replays_give_new_arrays_and_containers(backend, launches):
    runs, weights = [], backend.put(np.arange(40, dtype="f4"))

    @once
    def function(x, y, *, scale):
        runs.append(1)
        x[x < 0] *= scale
        out = np.empty_like(y)
        out[1:], out[:1] = x[1:] * weights, 0
        return {"x": x, "views": [out, out.T]}

    results = []
    for a, b in [(X, Y), (Y, X), (X * 2, X)]:
        x = backend.put(a.copy())
        launches.clear()
        results.append(result := function(x, backend.put(b), scale=0.5))
        weights += 1
        expected = np.where(a < 0, a * 0.5, a)
        assert_identical(backend.get(x), expected)
        expected[1:], expected[:1] = expected[1:] * np.arange(40, dtype="f4"), 0
        out, turned = result["views"]
        assert_identical(backend.get(out), expected)
        assert result["x"] is x and backend.xp.may_share_memory(out, turned)
        assert launches == [backend.name] * 3
    assert len(runs) == 1
    assert not backend.xp.may_share_memory(results[1]["views"][0], results[2]["views"][0])


@pytest.mark.parametrize("name", ["heat_index", "hue", "minmod", "upwind", "escape_time", "tax"])
def test_whole_functions_replay_on_other_values(any_min_size, name):
    function = getattr(functions, name)
    fused, arguments = once(function), functions.inputs(function, 40)
    fused(*arguments)
    arguments = [argument[::-1].copy() for argument in arguments]
    with np.errstate(all="ignore"):
        assert_identical(np.array(fused(*arguments)), np.array(function(*arguments)), any_nan=True)


def test_what_tells_calls_apart():
    runs = []
    function = once(lambda x, y, k=0: runs.append(1) or x.__iadd__(1) * y)
    a = X.copy()
    calls = [(a, Y, k) for k in (0, 0.0, -0.0, False, (0,), (0.0,), np.float32(0), np.int32(0))]
    calls += [(a, a), (a, a[:]), (a, Y), (a, Y.astype("f8")), (a, Y[::-1]), (a[1:], Y[1:])]
    for arguments in calls * 2:
        before = arguments[1].copy()
        result = function(*arguments)
        assert_identical(result, arguments[0] * arguments[1])
        assert np.shares_memory(*arguments[:2]) or np.array_equal(arguments[1], before)
    assert len(runs) == len(calls)
    a.flags.writeable = False
    with pytest.raises(TypeError, match="trace_once"):
        function(a, Y)


@dataclasses.dataclass(frozen=True)
class Frozen:
    k: object


class Model:
    k = 2

    @once
    def scaled(self, x):
        return x * self.k


def test_an_attribute_of_self_is_read_on_every_call(launches):
    model = Model()
    for model.k in (2, 3, 2.5):
        assert_identical(model.scaled(X), X * model.k)
    assert launches == ["cpu"] * 3


def test_equal_objects_do_not_share_a_replay():
    function, n = once(lambda n, frozen: n * frozen.k), np.arange(9)
    for k in (3, 3.0, True, 1):
        assert_identical(function(n, Frozen(k)), n * k)


def test_a_random_generator_draws_anew():
    function = once(lambda x, rng: x + rng.random())
    ours, theirs = (np.random.default_rng(0) for _ in range(2))
    for _ in range(3):
        assert_identical(function(X, ours), X + theirs.random())


class Mode(enum.Enum):
    FAST, SLOW = 1, 2


Pair = collections.namedtuple("Pair", "first second")


@pytest.mark.parametrize(
    "first, second",
    [
        (None, 1j),
        ("a", b"a"),
        (Mode.FAST, Mode.SLOW),
        (slice(1), slice(1.0)),
        (np.dtype("f4"), np.dtype(">f4")),
        (np.float32, float),
        ((1, ("a", None)), (1, ("a", 0))),
        (Pair(1, 2), (1, 2)),
        (np.datetime64(1, "s"), np.datetime64(1, "D")),
    ],
)
def test_values_that_cannot_change_key_a_replay(first, second):
    runs = []
    function = once(lambda x, k: runs.append(1) or x + 1)
    for k in (first, second) * 2:
        function(X, k)
    assert len(runs) == 2


@pytest.mark.parametrize(
    "other", [[1], {"a": 1}, frozenset(), object(), len, Frozen(1), (1, [2]), slice([]), Model]
)
def test_with_any_other_argument_the_body_runs_every_time(launches, other):
    runs = []
    function = once(lambda x, k: runs.append(1) or x + 1)
    for _ in range(3):
        assert_identical(function(X, other), X + 1)
    assert len(runs) == len(launches) == 3


def test_a_scalar_is_not_changed_in_place():
    def function(x, s):
        first = k = s * 2
        k *= 3
        return x * first, first, k

    fused = once(function)
    for s in (1.0, 1.0, 2.0):
        assert_same(fused(X, np.array(s)), function(X, np.array(s)))


def test_a_replays_results_have_the_first_calls_types_and_sharing(backend):
    @once
    def function(x):
        y, items = x + 1, [x * 2]
        counts = collections.Counter({"y": y})
        groups = collections.defaultdict(list, y=items)
        return Pair(y, y), y[1:], counts, groups, items, collections.OrderedDict(x=x), Mode.FAST

    for values in (X, Y, X):
        x = backend.put(values)
        pair, view, counts, groups, items, ordered, _ = result = function(x)
        assert_same(result, function.__wrapped__(values), backend)
        assert pair.first is pair.second is counts["y"]
        assert (groups["y"] is items, ordered["x"] is x) == (True, True)
        assert backend.xp.may_share_memory(view, pair.first)
        assert groups.default_factory is list


def test_a_replayed_broadcast_is_read_only():
    function = once(lambda x: np.broadcast_to(x + 1, (2, *x.shape)))
    assert [function(X).flags.writeable for _ in range(2)] == [False, False]


def test_globals_are_read_once_and_side_effects_happen_once(launches, capsys):
    state = {"scale": 2, "offset": Y.copy()}

    @once
    def function(x):
        y = x * state["scale"]
        print("recording")
        return y + state["offset"]

    for _ in range(3):
        assert_identical(function(X), X * 2 + Y)
        state["scale"] += 1
        state["offset"] += 1
    assert (capsys.readouterr().out, launches) == ("recording\n", ["cpu"] * 3)


def test_conversions_new_arrays_helpers_and_reductions_are_replayed(backend):
    runs, xp = [], backend.xp

    def scaled(a):
        return a / a.max()

    def function(xp, x):
        out = xp.zeros(x.shape, x.dtype)
        out[x > 0] = scaled(xp.asarray(x))[x > 0]
        return out

    fused = once(lambda x: runs.append(1) or function(xp, x))
    for x in (X, Y):
        assert_identical(backend.get(fused(backend.put(x))), function(np, x))
    assert len(runs) == 1


def test_arrays_of_no_axes_are_read_on_every_call():
    function = once(lambda x, s: (x * (s + 1), s * 2))
    for s in (2.0, 3.0):
        scaled, doubled = function(X, np.array(s, "f4"))
        assert_identical(scaled, X * (s + 1))
        assert repr(doubled) == repr(np.float32(2 * s))


@pytest.mark.parametrize(
    "body",
    [
        lambda x: x if (x > 0).any() else -x,
        lambda x: x / float(x.max()),
        lambda x: x[x > 0],
        lambda x: x[0, 0],
        lambda x: print(x + 1),
        lambda x: print([{"x": x}]),
        lambda x: io.BytesIO().write(x),
        lambda x: np.sort(x),
        lambda x: f"{x}",
    ],
)
def test_a_body_that_needs_values_is_refused(body):
    with pytest.raises(TypeError, match=r"test_trace_once.py:\d+: trace_once cannot record"):
        once(body)(X)


def test_the_cache_is_bounded_and_holds_no_argument():
    function, x = once(lambda x, k: x * k), X.copy()
    watched = [weakref.ref(x), weakref.ref(function(x, 0))]
    del x
    assert [reference() for reference in watched] == [None, None]
    for k in range(200):
        function(X, k)
    assert len(function._replays) <= 64


def test_inside_another_fused_function(launches):
    inner = once(lambda x: x * 2)
    assert_identical(cuwhere.fuse(lambda x: inner(x + 1) - 1)(X), (X + 1) * 2 - 1)
    assert launches == ["cpu"]


def test_a_replay_in_a_cuda_graph(device):
    cupy, x = device.xp, device.put(X.copy())

    @once
    def in_place(x):
        x[x < 0] *= -2

    with_temporary = once(lambda x: np.exp(np.exp(np.exp(x)))[1:] + 1)
    in_place(x), with_temporary(x)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        in_place(x)
        with pytest.raises(RuntimeError, match="cannot be captured"):
            with_temporary(x)
        graph = stream.end_capture()
        x.set(Y)
        graph.launch(stream)
        stream.synchronize()
    assert_identical(device.get(x), np.where(Y < 0, Y * -2, Y))


def _through_a_conversion(x):
    row = np.zeros(40, "f4")
    same, spread = np.asarray(row, like=x), np.broadcast_arrays(x, row)[1]
    row[0] = 5
    return x + same, x + spread


def _with_a_negative_zero(x):
    row = np.zeros(40, "f4")
    before = np.copysign(x, row)
    row *= -1
    return before, np.copysign(x, row)


def _of_a_scalar(x):
    total = x.sum()
    return np.asarray(total), np.copy(total), total.copy(), total.astype("f8"), np.round(total, 1)


@pytest.mark.parametrize(
    "function", [_through_a_conversion, _with_a_negative_zero, _of_a_scalar, lambda x: np.pad(x, 1)]
)
def test_constants_and_scalars_are_replayed_as_they_were(function, launches):
    fused = once(function)
    for x in (X, Y):
        assert_same(fused(x), function(x))
    assert launches


@pytest.mark.parametrize(
    ("results", "why"), [(np.ma.masked_less(Y, 0), "MaskedArray"), ((Y, Y[1:]), "share memory")]
)
def test_a_result_that_no_replay_could_give_is_refused(results, why):
    with pytest.raises(TypeError, match=why):
        once(lambda x: (x + 1, results))(X)


def test_masks_that_are_spelt_twice_from_a_costly_row_are_equal():
    def function(x, y):
        y[x > np.exp(x[0])] = x[x > np.exp(x[0])]

    ours, theirs = Y.copy(), Y.copy()
    once(function)(X, ours), function(X, theirs)
    assert_identical(ours, theirs)
