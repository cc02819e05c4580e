"""What only a device has: streams, graphs, several devices and other libraries' arrays."""

import numpy as np
import pytest
from arrays import BFLOAT16, mask, values
from backends import assert_identical

import cuwhere

C, X = mask((50, 64)), values((50, 64), "f4")


class Exported:
    """Another library's device array."""

    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


def test_host_arrays_are_never_copied_silently(device):
    c, x = device.put(C), device.put(X)
    for y in (X, X[0, :1], [0.0], cuwhere.project(X, 64, lambda j: (0, j))):
        with pytest.raises(TypeError, match="y is on the host"):
            cuwhere.where(c, x, y)
    with pytest.raises(TypeError, match="mixes host and device"):
        cuwhere.compare(x, "<", X)
    with pytest.raises(ValueError, match="out is on the host"):
        cuwhere.where(c, x, 0, out=X.copy())
    with pytest.raises(ValueError, match="out is on device 0"):
        cuwhere.where(C, X, 0, out=x)


def test_a_prepared_call_replays_in_a_graph(device):
    cupy = device.xp
    x, out = device.put(X), cupy.empty(X.shape, "f4")
    op = cuwhere.prepare(cuwhere.isnan(x), 0, x)
    stream = cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        op(cuwhere.isnan(x), 7, x, out=out)
        graph = stream.end_capture()
        for data in (X, X[::-1].copy()):
            x.set(data)
            graph.launch(stream)
            stream.synchronize()
            assert_identical(device.get(out), np.where(np.isnan(data), 7, data))


def test_exported_arrays_are_viewed(device):
    x, out = Exported(device.put(X[::-1, ::2])), Exported(device.put(np.zeros((50, 32), "f4")))
    expected = np.where(C[:, :32], X[::-1, ::2], 0)
    c = Exported(device.put(C[:, :32].copy()))
    assert_identical(device.get(device.where(c, x, 0)), expected)
    assert device.where(c, x, 0, out=out) is out
    assert_identical(device.get(out.array), expected)
    with pytest.raises(ValueError, match="read-only"):
        cuwhere.where(c, x, 0, out=Exported(out.array, data=(out.array.data.ptr, True)))
    with pytest.raises(TypeError, match="V2"):
        cuwhere.where(c, Exported(device.xp.zeros(32, BFLOAT16)), 0)


def test_an_exported_array_overlapping_out(device):
    x = device.put(X)
    device.where(device.put(C), Exported(x[::-1]), 0, out=x)
    assert_identical(device.get(x), np.where(C, X[::-1], 0))


def test_the_current_stream_waits_for_the_producer(device, monkeypatch):
    cupy, recorded = device.xp, []
    producer, record = cupy.cuda.Stream(non_blocking=True), cupy.cuda.runtime.eventRecord
    c, x = device.put(C), Exported(device.put(X), stream=producer.ptr)
    monkeypatch.setattr(
        cupy.cuda.runtime, "eventRecord", lambda *a: recorded.append(a[1]) or record(*a)
    )
    assert_identical(device.get(cuwhere.where(c, x, 0)), np.where(C, X, 0))
    assert recorded == [producer.ptr]


def test_work_goes_to_the_operands_device(device, cudasim):
    here = device.put(X)
    with device.xp.cuda.Device(1):
        c, x = device.put(C), device.put(X)
    for branch in (x, Exported(x)):
        with cudasim.record() as trace:
            result = device.where(c, branch, 0)
        assert (result.device.id, trace.launches[0].device) == (1, 1)
    assert cuwhere.where(c)[0].device.id == 1
    assert device.xp.cuda.Device().id == 0
    with pytest.raises(ValueError, match="condition is on device 1, x is on device 0"):
        cuwhere.where(c, here, 0)
    with pytest.raises(ValueError, match="out is on device 0"):
        cuwhere.where(c, x, 0, out=here)


def test_one_launch_on_the_current_stream_and_nothing_else(device, cudasim):
    c, x, y = device.put(C), device.put(X), device.put(values((64, 50), "i2").T)
    coarse = cuwhere.project(c, C.shape, lambda i, j: (i // 4, j // 4))
    for condition in (c, x, cuwhere.Bits(cuwhere.pack(c)), cuwhere.compare(x, ">", 0), coarse):
        for out in (None, x):
            with device.xp.cuda.Stream() as stream, cudasim.record() as trace:
                device.where(condition, x, y, out=out)
            assert [launch.stream for launch in trace.launches] == [stream.ptr]
            assert trace.allocations == ([X.nbytes] if out is None else [])
            assert (trace.copies, trace.waits) == ([], 0)


def test_an_unselected_branch_is_not_read_nor_rewritten(device, cudasim):
    c, x, y = map(device.put, (np.ones(4096, bool), np.ones(4096, "f4"), np.zeros(4096, "f4")))
    for out, written in [(None, x.nbytes), (x, 0)]:
        with cudasim.record() as trace:
            device.where(c, x, y, out=out)
        assert trace.total("read_bytes") == c.nbytes + written
        assert trace.total("written_bytes") == written


def test_a_comparison_that_no_kernel_takes_is_refused(device):
    with pytest.raises(TypeError, match="no device kernel"):
        cuwhere.compare(device.put(X), "<", np.longdouble(2))
