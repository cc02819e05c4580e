"""What only a device has: streams, graphs, several devices and other libraries' arrays."""

import array
import sys

import numpy as np
import pytest
from arrays import BFLOATS, mask, values
from backends import assert_identical

import cuwhere
from cuwhere import _run

C, X = mask((50, 64)), values((50, 64), "f4")


class Exported:
    """Another library's device array."""

    def __init__(self, inner, **changes):
        self.array = inner
        self.__cuda_array_interface__ = inner.__cuda_array_interface__ | changes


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
    for opaque in BFLOATS:
        with pytest.raises(TypeError, match="V2"):
            cuwhere.where(c, Exported(device.xp.zeros(32, opaque)), 0)


def test_an_exported_array_overlapping_out(device):
    x = device.put(X)
    device.where(device.put(C), Exported(x[::-1]), 0, out=x)
    assert_identical(device.get(x), np.where(C, X[::-1], 0))


def test_imported_arrays_overlap_by_pointer(device):
    cupy, a = device.xp, values((512, 64), "f4")
    base = device.put(a)
    x, out = cupy.from_dlpack(base[100:356]), cupy.from_dlpack(base[:256])
    device.where(device.put(mask((256, 64))), x, 0, out=out)
    assert_identical(device.get(out), np.where(mask((256, 64)), a[100:356], 0))


def test_our_stream_and_the_producers_wait_for_each_other(device, monkeypatch):
    cupy, events = device.xp, []
    runtime, producer = cupy.cuda.runtime, cupy.cuda.Stream(non_blocking=True)
    record, wait = runtime.eventRecord, runtime.streamWaitEvent
    c, x = device.put(C), device.put(X)
    exported, words = (Exported(a, stream=producer.ptr) for a in (x.copy(), cuwhere.pack(c)))
    bits, same = cuwhere.Bits(words), cuwhere.project(exported, X.shape, lambda i, j: (i, j))
    formula, op = cuwhere.lazy(exported) > 0, cuwhere.prepare(c, exported, 0)
    monkeypatch.setattr(
        runtime, "eventRecord", lambda e, s: events.append(("record", s)) or record(e, s)
    )
    monkeypatch.setattr(
        runtime, "streamWaitEvent", lambda s, e: events.append(("wait", s)) or wait(s, e)
    )
    for call in 2 * [
        lambda: cuwhere.where(c, exported, 0),
        lambda: cuwhere.where(c, x, 0, out=exported),
        lambda: cuwhere.where(bits, x, 0),
        lambda: cuwhere.where(c, same, exported),
        lambda: cuwhere.where(formula, 1, 0),
        lambda: cuwhere.where(formula),
        lambda: op(c, exported, 0),
    ]:
        events.clear()
        with cupy.cuda.Stream() as ours:
            call()
        before, after = (
            [("record", producer.ptr), ("wait", ours.ptr)],
            [("record", ours.ptr), ("wait", producer.ptr)],
        )
        assert events == before + after


def test_an_empty_export_is_on_any_device(device, cudasim):
    empty = Exported(device.xp.empty(0, "f4"))
    with device.xp.cuda.Device(1):
        c = device.xp.empty(0, bool)
    assert cuwhere.where(c, empty, 0).device.id == 1
    assert cuwhere.where(c, 1, cuwhere.lazy(c) * empty, out=empty) is empty


def test_on_rocm_cupy_serves_every_call(device, monkeypatch):
    a = np.random.default_rng(0).normal(size=C.shape).astype("f4")
    c, x = device.put(C), device.put(a)
    bits, out = cuwhere.Bits(device.put(np.packbits(C, -1, "little"))), device.put(a.copy())
    halved = cuwhere.project(x, a.shape, lambda i, j: (i // 2, j))
    monkeypatch.setattr(device.xp.cuda.runtime, "is_hip", True)
    monkeypatch.setattr(device.xp, "RawKernel", None)
    _run.forget()
    try:
        assert cuwhere.explain(c, x, 0).backend == "cupy"
        with cuwhere.install():
            assert_identical(device.get(np.where(c, x, 0)), np.where(C, a, 0))
        cuwhere.where(bits, cuwhere.lazy(x) * 2, halved, out=out)
        assert_identical(device.get(out), np.where(C, a * 2, a.repeat(2, 0)[:50]))
        assert_identical(device.get(cuwhere.prepare(c, x, 0)(c, x, 1)), np.where(C, a, 1))
    finally:
        _run.forget()


def test_cupys_private_interfaces(device):
    from cuwhere._cuda import private

    cupy, out = device.xp, device.xp.zeros(1, "i8")
    code = 'struct P { long a, b; }; extern "C" __global__ void k(P p, long* o) { *o = p.b; }'
    private.compiled(code, "k", ())((1,), (1,), (private.by_value(array.array("q", [3, 4])), out))
    assert out.get().tolist() == [4]
    assert (private.own_where, private.is_fusing()) == (cupy.where, False)
    assert private.where_ufunc(out > 0, out, -out).get().tolist() == [4]


def test_an_older_cupy_is_named_wherever_it_is_first_used(device, monkeypatch):
    c, x = device.put(C), device.put(X)
    monkeypatch.setattr(device.xp, "__version__", "13.6.0")
    monkeypatch.delitem(sys.modules, "cuwhere._cuda.private")
    monkeypatch.delattr("cuwhere._cuda.private")
    _run.forget()
    for call in (
        lambda: cuwhere.where(c, x, 0),
        lambda: cuwhere.where(c),
        lambda: cuwhere.where(Exported(c), 1, 0),
        lambda: (cuwhere.lazy(x) + 1).materialize(),
        lambda: cuwhere.prepare(c, x, 0),
        cuwhere.install,
    ):
        with pytest.raises(ImportError, match=r"needs CuPy 14 or later.* found 13\.6\.0"):
            call()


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


def test_row_masks_of_any_width_share_three_kernels(device, cudasim):
    """For rows shorter than a pack, rows of whole packs, and the rest."""
    with cudasim.record() as trace:
        for width in range(2, 202):
            c, x = mask((40, 1)), values((40, width), "u1")
            cuwhere.where(device.put(c), device.put(x), 0)
    assert len({launch.ptx for launch in trace.launches}) <= 3


def test_a_comparison_that_no_kernel_takes_is_refused(device):
    with pytest.raises(TypeError, match="no device kernel"):
        cuwhere.compare(device.put(X), "<", np.longdouble(2))
