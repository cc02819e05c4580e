"""A masked write stores only the selected items, so that others may write the rest meanwhile."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from backends import assert_identical
from fusing import same_as_plain
from processes import needs_posix, run

import cuwhere
from cuwhere import fuse
from cuwhere._run import execute

RNG = np.random.default_rng(5)


def index(xp, a, m):
    a[m] = 1


def increment(xp, a, m):
    a[m] += 1


def by_indices(xp, a, m):
    a[xp.where(m)] += 1


def copy_to(xp, a, m):
    xp.copyto(a, a * a, where=m)


def put_mask(xp, a, m):
    xp.putmask(a, m, 3)


def place(xp, a, m):
    xp.place(a, m, a[m] * 2)


def ufunc(xp, a, m):
    np.add(a, a, out=a, where=m)


def twice_then_read(xp, a, m):
    a[m & (a > 4)] = 4
    a[m & (a < 2)] = 2
    return a.max(), a + 1


def in_a_region(xp, a, m):
    a[1:][m[1:]] = 7


def from_neighbours(xp, a, m):
    xp.copyto(a[1:], a[:-1] + 1, where=m[1:])


def from_a_roll(xp, a, m):
    xp.copyto(a, xp.roll(a, 1, 0) + 1, where=m)


def each_reads_the_other(xp, a, m):
    top, rest = a[:20] + a[20:21], a[20:] + a[:1]
    xp.copyto(a[:20], top, where=m[:20])
    xp.copyto(a[20:], rest, where=m[20:])


WRITES = [index, increment, by_indices, copy_to, put_mask, place, ufunc, twice_then_read]
WRITES += [in_a_region, from_neighbours, from_a_roll, each_reads_the_other]


@pytest.fixture
def stores(monkeypatch):
    """Whether each store to an existing array had a mask, as it reached a kernel or the library."""
    seen, original = [], execute.Call.__init__

    def noted(call, statement, *rest):
        seen.extend(o.mask is not None for o in statement.outputs if o.target is not None)
        original(call, statement, *rest)

    cuwhere._run.forget()
    monkeypatch.setattr(execute.Call, "__init__", noted)
    return seen


@pytest.mark.parametrize("write", WRITES)
def test_every_spelling_is_a_masked_store(write, backend, stores):
    if write is ufunc and backend.name == "cuda":
        write = copy_to  # CuPy's ufuncs have no where=
    a, m = RNG.integers(9, size=(50, 90)).astype("f4"), RNG.random((50, 90)) < 0.4
    ours = backend.put(a.copy())
    fuse(write)(backend.xp, ours, backend.put(m))
    write(np, a, m)
    assert_identical(backend.get(ours), a)
    assert stores and all(stores)


LAYOUTS = {
    "dense": lambda a: a,
    "short rows": lambda a: a.reshape(-1, 5)[:, :3],
    "long rows": lambda a: a[:, 3:-4],
    "stepped": lambda a: a[::-1, ::2],
    "turned": lambda a: a.T,
}


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8", "c16", ">f4"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_items_of_each_width_in_each_layout(layout, dtype, tier, launches):
    def write(a, m):
        target = LAYOUTS[layout](a)
        target[m] = 9
        return a.sum()

    def change(a, m):
        target = LAYOUTS[layout](a)
        target[m] = target[m] * 2 + 1

    a = RNG.integers(9, size=(70, 335)).astype(dtype)
    shape = LAYOUTS[layout](a).shape
    runs = np.arange(np.prod(shape)).reshape(shape) // 200 % 2 == 0
    for mask in RNG.random(shape) < 0.5, runs:
        same_as_plain(write, a, mask)
        same_as_plain(change, a, mask)
    assert launches or dtype == ">f4"


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize("step", [1, 2])
def test_threads_that_write_different_items_lose_nothing(dtype, step):
    @fuse
    def count(a, labels, k):
        a[labels == k] += 1

    def work(k):
        for _ in range(rounds):
            start.wait()
            count(a, labels, k)

    rounds, start = 60, threading.Barrier(2)
    a, labels = np.zeros(200_000 * step, dtype)[::step], RNG.integers(2, size=200_000, dtype="u1")
    with cuwhere.options(threads=1), ThreadPoolExecutor(2) as pool:
        [*pool.map(work, range(2))]
    assert (a == rounds).all()


@needs_posix("mprotect")
def test_no_store_touches_an_unselected_item():
    """Every other page is read-only, and the runs of the kernels straddle them."""
    code = """
        import ctypes, mmap
        pages = np.frombuffer(mmap.mmap(-1, 64 * mmap.PAGESIZE), "f4").reshape(64, -1)
        m = np.random.default_rng(0).random(pages.shape) < 0.5
        m[1::2] = False
        for page in pages[1::2]:
            address = ctypes.c_void_p(page.ctypes.data)
            assert ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, mmap.PROT_READ) == 0
        for part in slice(3, None), slice(3, None, 3):
            a, where = pages.ravel()[part], m.ravel()[part]
            expected = a + where
            cuwhere.fuse(np.add)(a, 1, out=a, where=where)
            assert np.array_equal(a, expected)
        from cuwhere._cpu import cache
        print(*{name for name, *_ in cache._addresses})
    """
    assert "masked.scatter" in run(code)


def test_nan_to_num_in_place_stores_only_what_it_replaces(backend, stores):
    a = np.tile(np.float32([1, np.nan, np.inf, -2]), 500)
    assert same_as_plain(lambda a: np.nan_to_num(a, copy=False) is a, a, backend=backend) == 1
    assert stores and all(stores)


def test_a_whole_write_before_a_masked_one_is_kept(backend):
    def write(a):
        a += 1
        a[a > 3] = 0

    assert same_as_plain(write, np.arange(4000.0) % 7, backend=backend) == 1


def test_a_device_does_not_even_read_the_target(device, cudasim):
    a, m = device.put(np.zeros(1 << 14, "f4")), device.put(RNG.random(1 << 14) < 0.3)
    with cudasim.record() as trace:
        fuse(index)(device.xp, a, m)
    assert trace.total("read_bytes") == m.nbytes
    assert np.array_equal(a.get(), m.get())
