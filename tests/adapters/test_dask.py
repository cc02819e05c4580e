import os
import signal
import threading

import numpy as np
import pytest
from arrays import mask, values
from backends import assert_identical

import cuwhere
from cuwhere._cpu import threads

da = pytest.importorskip("dask.array")

C, X, Y = mask((60, 1)), values((60, 90), "f4"), values(90, "i2")


def test_unequal_chunks_broadcast_lazily(backend, launches):
    c, x = da.from_array(backend.put(C), (25, 1)), da.from_array(backend.put(X), (40, 32))
    for y, placed in [(0.5, 0.5), (Y, backend.put(Y)), (Y, da.from_array(backend.put(Y), 50))]:
        lazy = cuwhere.where(c, x, placed)
        assert (type(lazy._meta), lazy.dtype, lazy.shape) == (backend.xp.ndarray, "f4", X.shape)
        launches.clear()
        assert_identical(backend.get(lazy.compute()), np.where(C, X, y))
        assert launches == [backend.name] * lazy.npartitions


def test_nothing_is_computed():
    def explode(chunk):
        raise AssertionError("computed")

    x = da.ones(10, chunks=5).map_blocks(explode, meta=np.empty(0))
    assert cuwhere.where(cuwhere.isnan(x), 0, x, dtype="f4").dtype == "f4"
    assert cuwhere.explain(True, x, 0)[:4] == ("dask", None, (10,), "f8")
    with pytest.raises(TypeError, match="out cannot be used with Dask"):
        cuwhere.where(True, x, 0, out=np.empty(10))
    with pytest.raises(ValueError, match="broadcast"):
        cuwhere.where(True, x, np.ones(3))


def test_conditions_fuse_into_the_chunks_pass(launches):
    x = da.from_array(X, (30, 45))
    for lazy, truth in [
        (cuwhere.compare(x, ">", Y), X > Y),
        (cuwhere.compare(0.1, ">=", x), X <= 0.1),
        (cuwhere.isnan(x), np.isnan(X)),
        (cuwhere.isfinite(x), np.isfinite(X)),
    ]:
        result = cuwhere.where(lazy, x, 0)
        assert not any(name.startswith(("less", "great", "is")) for name in result.dask.layers)
        launches.clear()
        assert_identical(result.compute(), np.where(truth, X, 0))
        assert launches == ["cpu"] * 4


@pytest.mark.kernels
def test_bits_and_projections_expand_chunk_by_chunk():
    import dask

    bits = cuwhere.Bits(values((60, 3), "u4"), 90, offset=5)
    coarse = cuwhere.project(X, X.shape, lambda i, j: (i // 4, (89 - j) // 3))
    with dask.config.set({"array.chunk-size": "1KiB"}):
        lazy = cuwhere.where(bits, da.from_array(X, 50), coarse)
    assert lazy.npartitions > 4
    assert_identical(lazy.compute(), np.where(bits.materialize(), X, coarse.materialize()))


@pytest.mark.kernels
def test_unknown_chunk_sizes_0d_arrays_and_distinct_scalars():
    x = da.arange(20, chunks=7)
    kept = x[x % 2 == 0]
    low = cuwhere.compare(kept, "<", 9)
    results = da.compute(*(cuwhere.where(low, y, kept) for y in (x.max(), 0.0, -0.0, None)))
    for result, y in zip(results, (19, 0.0, -0.0, None)):
        assert repr(result) == repr(np.where(np.arange(10) < 5, y, np.arange(0, 20, 2)))


def test_object_arrays_beside_dask_arrays():
    words = np.array([None, "a"] * 45, object)
    for y in (words, cuwhere.project(words, 90, lambda i: i), words[1, ...]):
        actual = cuwhere.where(da.from_array(C, 25), da.from_array(Y, 50), y).compute()
        assert repr(actual) == repr(np.where(C, Y, np.asarray(y)))


def test_chunks_take_one_thread_each(monkeypatch):
    invited, invite = [], threads.invite
    monkeypatch.setattr(threads, "invite", lambda n, kernel: invited.append(n) or invite(n, kernel))
    x = np.ones(4_000_000, "f4")
    with cuwhere.options(threads=4):
        assert cuwhere.where(True, da.from_array(x, 2_000_000), 0).sum().compute() == x.size
        assert invited == []
        cuwhere.where(True, x, 0)
        assert invited == [3]


def test_a_cluster_with_too_little_memory_survives_losing_a_worker():
    distributed = pytest.importorskip("distributed")
    limit, chunk, chunks = 600 * 2**20, 2**21, 200  # 3.1 GiB of int64
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        x = da.arange(chunk * chunks, chunks=chunk)
        assert x.nbytes > 2 * limit
        selected = cuwhere.where(cuwhere.compare(x & 3, "==", 0), x, -1)
        sums = client.compute([block.sum() for block in selected.blocks.ravel()])
        victim = next(iter(client.run(os.getpid).values()))
        for done, _ in enumerate(distributed.as_completed(sums)):
            if done == 20:
                break
        os.kill(victim, signal.SIGKILL)
        assert not all(future.done() for future in sums)
        kept = x.size // 4
        assert sum(map(int, client.gather(sums))) == 2 * kept * (kept - 1) - 3 * kept
        client.wait_for_workers(2, timeout=60)

        def ran_alone():
            import sys

            helpers = [t for t in threading.enumerate() if t.name == "cuwhere-0"]
            return "cuwhere._cpu.launch" in sys.modules and not helpers

        assert any(client.run(ran_alone).values())
