"""`fuse(trace_once=True)`: the body runs once, and its passes every time."""

import numpy as np
import pytest
from backends import assert_identical

import cuwhere
from asv_bench.benchmarks import functions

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
    with pytest.raises(TypeError, match="hashable, not a list"):
        function(Y, Y, [])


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
        lambda x: x / x.max(),
        lambda x: x[x > 0],
        lambda x: np.roll(x, 1),
        lambda x: x[0, 0],
        lambda x: np.asarray(x),
    ],
)
def test_a_body_that_needs_values_is_refused(body):
    with pytest.raises(TypeError, match=r"test_trace_once.py:\d+: trace_once cannot record"):
        once(body)(X)


def test_the_cache_is_bounded_and_holds_no_argument():
    import weakref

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
