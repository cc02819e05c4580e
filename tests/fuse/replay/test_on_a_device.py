"""`fuse` on a device: CuPy's spellings, streams, graphs, and a second device."""

import numpy as np
import pytest
from backends import assert_identical
from fusing import X, Y, same_as_plain

from cuwhere import fuse

HALVES = np.round(X * 4) / 2  # whose sums are exact in any order

FUSED_SPELLINGS = {
    "where": lambda xp, y: xp.where(y > 0, y, 0),
    "select": lambda xp, y: xp.select([y > 1, y < -1], [y, -y], 0),
    "clip": lambda xp, y: xp.clip(y, -1, 1),
    "maximum": lambda xp, y: xp.maximum(y, 0),
    "nan_to_num": lambda xp, y: xp.nan_to_num(y / y),
    "round": lambda xp, y: xp.round(y),
    "around": lambda xp, y: xp.around(y, 1),
    "copy": lambda xp, y: xp.copy(y),
    "zeros_like": lambda xp, y: xp.zeros_like(y) + y,
    "full_like": lambda xp, y: xp.full_like(y, 2) + y,
    "transpose": lambda xp, y: xp.transpose(y),
    "swapaxes": lambda xp, y: xp.swapaxes(y, 0, 1),
    "moveaxis": lambda xp, y: xp.moveaxis(y, 0, 1),
    "expand_dims": lambda xp, y: xp.squeeze(xp.expand_dims(y, 0)),
    "reshape": lambda xp, y: xp.reshape(y, -1),
    "ravel": lambda xp, y: xp.ravel(y),
    "real": lambda xp, y: xp.real(y),
    "flip": lambda xp, y: xp.flip(y, 0),
    "diff": lambda xp, y: xp.diff(y),
    "roll": lambda xp, y: xp.roll(y, 1, 0),
    "pad": lambda xp, y: xp.pad(y, 1),
    "stack": lambda xp, y: xp.stack([y, y]),
    "concatenate": lambda xp, y: xp.concatenate([y, y]),
    "vstack": lambda xp, y: xp.vstack([y, y]),
    "sum": lambda xp, y: xp.sum(y),
    "max": lambda xp, y: xp.max(y),
    "any": lambda xp, y: xp.any(y > 9),
    "count_nonzero": lambda xp, y: xp.count_nonzero(y),
    "ptp": lambda xp, y: xp.ptp(y, 0),
    "isclose": lambda xp, y: xp.isclose(y, 1, atol=0.5) ^ xp.isclose(y / 0, y * xp.inf),
    "isclose with NaN": lambda xp, y: xp.isclose(y / y, xp.sqrt(y), equal_nan=True),
    "mean": lambda xp, y: xp.mean(y),
    "nanmean": lambda xp, y: xp.nanmean(y),
    "nonzero": lambda xp, y: y[xp.nonzero(y > 0)].max(),
}
OTHER_SPELLINGS = {
    "allclose": lambda xp, y: xp.allclose(y, 1),
    "cumsum": lambda xp, y: xp.cumsum(y[0]),
    "argmax": lambda xp, y: xp.argmax(y),
    "tile": lambda xp, y: xp.tile(y, 2),
    "repeat": lambda xp, y: xp.repeat(y, 2, 0),
    "triu": lambda xp, y: xp.triu(y),
    "take": lambda xp, y: xp.take(y, xp.arange(3)),
    "shares": lambda xp, y: y * xp.may_share_memory(y, y[1:]),
    "item": lambda xp, y: y * y[0, 0].item(),
}


@pytest.mark.parametrize("name", FUSED_SPELLINGS)
def test_a_cupy_spelling_fuses_as_its_twin_does(device, cudasim, name):
    spelling, x, kernels = FUSED_SPELLINGS[name], device.put(HALVES), []
    with np.errstate(all="ignore"):
        expected = np.asarray(spelling(np, HALVES + 1))
    for xp in (device.xp, np):
        with cudasim.record() as trace:
            actual = fuse(lambda xp, x: spelling(xp, x + 1))(xp, x)
        assert_identical(device.get(actual), expected, any_nan=True, layout=False)
        assert name == "nonzero" or not trace.waits
        kernels.append([launch.name for launch in trace.launches])
    assert kernels[0] == kernels[1]
    assert not [kernel for kernel in kernels[0] if kernel.startswith("cupy")]


@pytest.mark.parametrize("name", OTHER_SPELLINGS)
def test_every_other_cupy_spelling_works(device, name):
    spelling = OTHER_SPELLINGS[name]
    actual = fuse(lambda x: spelling(device.xp, x + 1))(device.put(HALVES))
    assert_identical(device.get(actual), np.asarray(spelling(np, HALVES + 1)), layout=False)


def test_the_array_module_is_cupy(device, launches):
    cupy = device.xp

    def function(x):
        y = x + 1
        modules = (
            cupy.get_array_module(y),
            cupy.get_array_module(1, y),
            cupy.get_array_module(X + 1),
        )
        return modules, y.device.id, y * 2

    modules, number, _ = fuse(function)(device.put(X))
    assert (modules, number, launches) == ((cupy, cupy, np), 0, ["cuda"])


def test_nothing_waits_that_does_not_in_cupy(device, cudasim):
    cupy = device.xp
    kernel = cupy.ElementwiseKernel("T x", "T y", "y = 2 * x", "double_it")

    def function(x, out, plain):
        y = cupy.asarray(x + 1)
        out[...] = y
        plain[...] = y
        return cupy.cumsum(y[0]), kernel(y), cupy.array(y), cupy.ascontiguousarray(y.T)

    arguments = [device.put(X) for _ in range(3)]
    with cudasim.record() as trace:
        fuse(function)(*arguments)
    assert trace.waits == 0
    assert_identical(device.get(arguments[2]), X + 1)


def test_a_raw_kernel_reads_and_writes_real_arrays(device):
    source = 'extern "C" __global__ void copy_first(float* a, float* b) { b[0] = a[0]; }'
    kernel = device.xp.RawKernel(source, "copy_first")

    def function(x, y):
        before = y * 2
        kernel((1,), (1,), (x + 1, y))
        return before, y * 2

    before, after = map(device.get, fuse(function)(device.put(X), device.put(Y)))
    assert_identical(before, Y * 2)
    assert (after[0, 0], after[0, 1]) == ((X[0, 0] + 1) * 2, Y[0, 1] * 2)


def test_transfers_see_the_writes_on_both_sides(device):
    cupy = device.xp

    def function(x, host):
        x += 1
        host += 1
        sent, fetched, doubled = cupy.asarray(host), [x.get(), cupy.asnumpy(x + 1)], host * 2
        x.get(out=host)
        before = x * 2
        x.set(doubled)
        return sent.get(), *fetched, doubled, host + 1, before.get(), (x + 1).get()

    expected = Y + 1, X + 1, X + 1 + 1, (Y + 1) * 2, X + 1 + 1, (X + 1) * 2, (Y + 1) * 2 + 1
    for ours, theirs in zip(fuse(function)(device.put(X), Y.copy()), expected, strict=True):
        assert_identical(ours, theirs)


def test_an_event_covers_the_earlier_writes(device, launches):
    event = device.xp.cuda.Event()

    def function(x):
        x += 1
        event.record()
        return len(launches)

    assert fuse(function)(device.put(X)) == 1


def test_an_item_is_a_view_as_in_cupy(device):
    def function(x):
        first = x[0, 0]
        doubled = first * 2
        x[...] = 0
        return first, doubled, x.max() + 1

    for ours, theirs in zip(fuse(function)(device.put(X)), function(device.put(X)), strict=True):
        assert_identical(device.get(ours), device.get(theirs))


def test_an_index_wraps_around_with_no_wait(device, cudasim):
    table, codes = device.put(X[0]), device.put(np.arange(200))
    with cudasim.record() as trace:
        result = fuse(lambda: table[codes + 1] * 2)()
    assert_identical(device.get(result), X[0].take(np.arange(1, 201), mode="wrap") * 2)
    assert trace.waits == 0


def test_a_callers_error_state_does_not_end_fusing(device):
    with np.errstate(all="raise"):
        assert same_as_plain(lambda x: (x + 1) / 0, X, backend=device) == 1


def test_a_cupy_array_on_the_left_does_not_end_fusing(device, launches):
    weights = device.put(Y[0])
    function = fuse(lambda x: (weights * x + x > weights) | (weights < x))
    assert_identical(device.get(function(device.put(X))), (Y[0] * X + X > Y[0]) | (Y[0] < X))
    assert launches == ["cuda"]


@pytest.mark.parametrize("trace_once", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, row: x * x[1],
        lambda x, row: x * x[1, 1],
        lambda x, row: x * row,
        lambda x, row: np.zeros_like(x) + x.max(),
        lambda x, row: np.concatenate([x + 1, x]),
    ],
)
def test_operands_on_another_device_than_the_current_one(device, cudasim, function, trace_once):
    with device.xp.cuda.Device(1):
        x, row = device.put(X), device.put(Y[0])
    fused = fuse(lambda x: function(x, row), trace_once=trace_once)
    for _ in range(2):
        with cudasim.record() as trace:
            result = fused(x)
        assert {launch.device for launch in trace.launches} == {result.device.id} == {1}
        with result.device:
            assert_identical(device.get(result), function(X, Y[0]))


@pytest.mark.parametrize("by_use", [False, True])
def test_a_value_belongs_to_the_stream_under_which_it_was_made(device, cudasim, by_use):
    cupy, x, allocated = device.xp, device.put(X), {}
    first, other, pool = cupy.cuda.Stream(), cupy.cuda.Stream(), cupy.cuda.MemoryPool()

    def allocate(size):
        memory = pool.malloc(size)
        allocated[memory.ptr] = cupy.cuda.get_current_stream().ptr
        return memory

    def with_a_block(x):
        kept = x * 3
        with other:
            return kept, kept + 1

    def with_use(x):
        kept = x * 3
        other.use()
        inside = kept + 1
        first.use()
        return kept, inside

    with first, cupy.cuda.using_allocator(allocate), cudasim.record() as trace:
        results = fuse(with_use if by_use else with_a_block)(x)
    assert [launch.stream for launch in trace.launches] == [first.ptr, other.ptr]
    assert [allocated[result.data.ptr] for result in results] == [first.ptr, other.ptr]
    assert_identical(device.get(results[1]), X * 3 + 1)


def test_a_replays_constant_is_complete_before_another_stream_can_use_it(device, cudasim):
    cupy, x, weights = device.xp, device.put(X), device.put(Y[0])
    function = fuse(lambda x: x * weights, trace_once=True)
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.Stream(), cupy.cuda.using_allocator(pool.malloc), cudasim.record() as trace:
        function(x)
    assert (trace.waits, pool.used_bytes()) == (1, 0)
    with cupy.cuda.Stream():
        assert_identical(device.get(function(x)), X * Y[0])


@pytest.fixture
def capturing(device):
    """A stream that captures. A test may end the capture."""
    device.xp.cuda.Device().synchronize()
    with device.xp.cuda.Stream(non_blocking=True) as stream:
        yield stream
        if stream.is_capturing():
            stream.end_capture()


def test_a_captured_call_reads_a_small_global_where_it_lies(device, cudasim, capturing):
    x, weights = device.put(X), device.put(Y[0])

    @fuse
    def function(x):
        x *= weights

    function(device.put(X))
    capturing.begin_capture()
    with cudasim.record() as trace:
        function(x)
    graph = capturing.end_capture()
    weights.set(X[1])
    with cudasim.record() as replay:
        graph.launch(capturing)
        capturing.synchronize()
    assert (trace.allocations, len(replay.launches), replay.copies) == ([], 1, [])
    assert_identical(device.get(x), X * X[1])


def test_a_recording_repeats_a_slow_step_so_that_it_can_be_captured(device, capturing):
    def steps(x):
        level = x % 7 // 2
        return level[1:] - level[:-1]

    function, x = fuse(trace_once=True)(steps), device.put(X)
    function(x)
    capturing.begin_capture()
    result = function(x)
    capturing.end_capture().launch(capturing)
    capturing.synchronize()
    assert_identical(device.get(result), steps(X))


def test_a_first_call_of_trace_once_during_a_capture_records_nothing_false(device, capturing):
    x, weights = device.put(X), device.put(Y[0])

    @fuse(trace_once=True)
    def with_a_global(x):
        x *= weights

    @fuse(trace_once=True)
    def with_a_temporary(x):
        x[1:] = x[:-1] * x.max()

    capturing.begin_capture()
    for function in (with_a_global, with_a_temporary):
        with pytest.raises(RuntimeError, match="cannot be captured"):
            function(x)
    capturing.end_capture()
    with_a_global(x)
    assert_identical(device.get(x), X * Y[0])
