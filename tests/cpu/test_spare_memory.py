"""Spare memory, tested as an allocator. Whatever depends on its history is a process."""

import os
import sys
import tracemalloc

import numpy as np
import processes
import pytest
from numpy._core.multiarray import get_handler_name
from processes import needs_posix

import cuwhere
from cuwhere._cpu import spare, system

IS_EMULATED = "QEMU_CPU" in os.environ  # which ignores limits, and maps memory of its own
HAS_PROC = sys.platform == "linux" and not IS_EMULATED
on_linux = pytest.mark.skipif(not HAS_PROC, reason="it needs Linux's own accounts and limits")

HELPERS = f"""
from numpy._core.multiarray import get_handler_name
from cuwhere._cpu import spare
MIB, HAS_PROC, IS_EMULATED = 1 << 20, {HAS_PROC}, {IS_EMULATED}

def made(size, value=1):
    "A result of so many bytes, all of this value."
    return cuwhere.where(True, np.broadcast_to(np.uint8(value), size), 0)

def holds(array, value):
    return array.min() == value == array.max()

def stop_the_clock():
    spare.SWEEP_SECONDS = 1000

def eventually(is_done):
    for _ in range(100):  # not by the clock, which runs on while a process is held up
        if is_done():
            return
        time.sleep(0.05)
    raise AssertionError("it never happened")

def pages(field):
    with open("/proc/self/statm") as file:
        return int(file.read().split()[field]) * os.sysconf("SC_PAGE_SIZE")

mapped, resident = functools.partial(pages, 0), functools.partial(pages, 1)
"""


def run(code):
    return processes.run(code, prelude=processes.PRELUDE + HELPERS)


X = np.arange(600_000, dtype="f4").reshape(600, 1000)
C = X % 3 > 0
POISON = 0xA5


@pytest.fixture
def poisoned():
    """Freed blocks of the size of X, which hold POISON."""
    with cuwhere.options(spare_memory=0):
        assert spare.trim() == 0
    with cuwhere.options(threads=2):
        poison = np.broadcast_to(np.uint8(POISON), X.nbytes)
        blocks = [cuwhere.where(True, poison, 0) for _ in range(6)]
        del blocks
        assert spare.trim() >= 6 * X.nbytes
        yield


@cuwhere.fuse
def two_results(x):
    return x * 2 + 1, np.where(x > 9, x, -x)


@cuwhere.fuse
def rolled(x):
    return np.roll(x * 2, 3, 1), np.concatenate([x[9:] + 1, x[:9]])


@cuwhere.fuse(trace_once=True)
def replayed(x):
    return np.where(x > 9, x, -x) * 2


WAYS = {
    "where": (lambda: cuwhere.where(C, X, 0), np.where(C, X, 0)),
    "F order": (lambda: cuwhere.where(C.T, X.T, 0), np.where(C.T, X.T, 0)),
    "text": (lambda: cuwhere.where(C, "a", ""), np.where(C, "a", "")),
    "select": (lambda: cuwhere.select([C, X > 9], [X, -X]), np.select([C, X > 9], [X, -X])),
    "wrapped": (lambda: np.where(cuwhere.wrap(C), X, 0), np.where(C, X, 0)),
    "lazy": (lambda: (cuwhere.lazy(X) * 2).materialize(), X * 2),
    "prepare": (lambda: cuwhere.prepare(C, X, 0)(C, X, 0), np.where(C, X, 0)),
    "extract": (lambda: cuwhere.extract(C, X), X[C]),
    "indices": (lambda: cuwhere.where(C.ravel())[0], np.flatnonzero(C)),
    "fuse": (lambda: two_results(X)[1], np.where(X > 9, X, -X)),
    "roll": (lambda: rolled(X)[0], np.roll(X * 2, 3, 1)),
    "join": (lambda: rolled(X)[1], np.concatenate([X[9:] + 1, X[:9]])),
    "trace_once": (lambda: replayed(X), np.where(X > 9, X, -X) * 2),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_interface_takes_spare_memory_and_writes_all_of_it(way, poisoned):
    call, expected = WAYS[way]
    for _ in range(3):
        result = owner = np.asarray(call())
        while owner.base is not None:
            owner = owner.base
        assert get_handler_name(owner) == "cuwhere"
        assert (result.strides, result.tobytes()) == (expected.strides, expected.tobytes())
        result.reshape(-1, order="A").view("u1")[:] = POISON
    assert get_handler_name() == get_handler_name(X + 1) == "default_allocator"


def test_no_caller_sees_what_a_block_held(poisoned):
    @cuwhere.fuse
    def partly_written(x):
        blank, zeros, like = np.empty(x.shape, "f4"), np.zeros(x.shape, "f4"), np.empty_like(x)
        blank[:9] = zeros[:9] = like[:9] = x[:9] * 2 + 1
        return blank, zeros, like

    for _ in range(4):
        arrays = *partly_written(X), np.empty_like(cuwhere.lazy(X) + 1), np.empty_like(X)
        assert {get_handler_name(array) for array in arrays} == {"default_allocator"}
    padded = cuwhere.where(C, X.astype(np.longdouble), 0)
    assert padded.itemsize == 8 or get_handler_name(padded) == "default_allocator"
    ragged = np.ones((X.nbytes // 2, 9), bool)  # its rows end in bits that no pass writes
    packed = cuwhere.pack(ragged)
    assert get_handler_name(packed) == "cuwhere"
    assert np.array_equal(packed, np.packbits(ragged, -1, "little"))


def test_it_is_an_ordinary_array(poisoned):
    tracemalloc.start()
    try:
        result = cuwhere.where(C, X, 0)
        traced = tracemalloc.get_traced_memory()[0]
        assert (type(result), result.flags.owndata, result.base) == (np.ndarray, True, None)
        del result
        assert X.nbytes <= traced - tracemalloc.get_traced_memory()[0] < X.nbytes + 4096
    finally:
        tracemalloc.stop()


def test_resize_keeps_the_items_and_adds_zeros(poisoned):
    rng = np.random.default_rng(0)
    for sizes in ([X.size + 1], [0, 5], [9, 10_000_000, 7], rng.integers(1, 900_000, 30)):
        ours, theirs = cuwhere.where(C, X, 1), np.where(C, X, 1)
        for size in sizes:
            ours.resize(size, refcheck=False)
            theirs.resize(size, refcheck=False)
            assert np.array_equal(ours, theirs)
    ours = cuwhere.where(C, X, 1)
    with pytest.raises(MemoryError):
        ours.resize(2**58, refcheck=False)
    assert np.array_equal(ours, np.where(C, X, 1))


@pytest.mark.parametrize(("value", "error"), [(-1, ValueError), (1.5, TypeError), ("1", TypeError)])
def test_a_bad_limit_is_refused(value, error):
    with pytest.raises(error, match="spare_memory"):
        cuwhere.options(spare_memory=value)


def test_what_is_kept_is_bounded_by_the_options_and_by_what_was_live():
    run("""
    stop_the_clock()
    for size in (8, 4, 2, 3, 5, 7):
        made(size * MIB)
        assert 0 < spare.trim() <= 8 * MIB
    arrays = [made(8 * MIB) for _ in range(4)]
    addresses = {array.ctypes.data for array in arrays}
    del arrays
    assert spare.trim() == 32 * MIB
    assert made(8 * MIB - 999).ctypes.data in addresses
    with cuwhere.options(spare_memory=20 * MIB):
        assert spare.trim() == 16 * MIB
        made(24 * MIB)
        assert spare.trim() == 16 * MIB
    for nothing in ({"spare_memory": 0}, {"threads": 1}):
        early, _ = made(8 * MIB), made(8 * MIB).size
        with cuwhere.options(**nothing):
            assert get_handler_name(made(8 * MIB)) == "default_allocator"
            del early
        assert spare.trim() == 0
    cuwhere.options(spare_memory=10**30)
    made(8 * MIB)
    assert spare.trim() == 8 * MIB
    """)


def test_sizes_that_take_turns_do_not_evict_each_other_for_ever():
    run("""
    stop_the_clock()
    for _ in range(5):
        made(16 * MIB)
        made(6 * MIB)
        assert spare.trim() == 16 * MIB
    made(6 * MIB)
    made(6 * MIB)
    assert spare.trim() == 6 * MIB
    """)


def test_one_thread_starts_none():
    run("""
    cuwhere.options(threads=1)
    made(8 * MIB)
    assert (threading.active_count(), spare.trim()) == (1, 0)
    """)


def test_memory_goes_back_with_no_further_call():
    run("""
    check()
    eventually(lambda: not spare.trim())
    start = resident() if HAS_PROC else 0
    arrays = [made(48 * MIB) for _ in range(3)]
    del arrays
    assert spare.trim() == 144 * MIB
    if start:
        assert resident() > start + 130 * MIB
        eventually(lambda: resident() < start + 30 * MIB)
    eventually(lambda: not spare.trim())

    for size in (8, 4, 2, 3, 5, 7):  # the old peak is forgotten
        made(size * MIB)
    assert 0 < spare.trim() <= 8 * MIB
    """)


def test_nothing_is_kept_while_the_sweeper_sleeps():
    run("""
    spare.SWEEP_SECONDS = 0.002
    for _ in range(3):
        late = made(8 * MIB)
        eventually(lambda: not spare._pool.sweeper.is_awake)
        del late
        assert spare.trim() == 0
    stop_the_clock()
    made(8 * MIB)
    assert spare.trim() == 8 * MIB
    """)


def test_many_threads_never_share_a_block():
    run("""
    import queue
    from concurrent.futures import ThreadPoolExecutor
    spare.SWEEP_SECONDS = 0.001
    sys.setswitchinterval(1e-5)
    passed = queue.SimpleQueue()

    def work(value):
        passed.put((made(MIB + value % 3 * MIB // 2, value), value))
        array, value = passed.get()  # often another thread's
        assert get_handler_name(array) == "cuwhere" and holds(array, value)

    for _ in range(8):
        passed.put((made(MIB), 1))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [*range(256)] * 4))
    """)


# Takes a block, marks it, and frees it, so many times. Returns early if the mark has changed.
CHURN = """
define i64 @churn(ptr %malloc, ptr %free, i64 %pool, i64 %mark, i64 %turns) {
entry:
  br label %loop
loop:
  %left = phi i64 [%turns, %entry], [%fewer, %loop]
  %data = call ptr %malloc(i64 %pool, i64 1048576)
  store volatile i64 %mark, ptr %data
  %other = call ptr %malloc(i64 %pool, i64 1048576)
  call void %free(i64 %pool, ptr %other, i64 0)
  %found = load volatile i64, ptr %data
  call void %free(i64 %pool, ptr %data, i64 0)
  %fewer = sub i64 %left, 1
  %is_ours = icmp eq i64 %found, %mark
  %has_more = icmp ne i64 %fewer, 0
  %again = and i1 %is_ours, %has_more
  br i1 %again, label %loop, label %done
done:
  ret i64 %fewer
}"""


def test_the_allocator_needs_no_gil():
    run(f"""
    import ctypes
    from concurrent.futures import ThreadPoolExecutor
    from cuwhere._cpu.cache import kernel, linker
    stop_the_clock()
    made(MIB)
    engine, address = linker().compile({CHURN!r}, "churn")
    churn = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)(address)
    allocator = kernel("spare.malloc"), kernel("spare.free"), spare._pool._address
    with ThreadPoolExecutor(4) as threads:
        assert not any(threads.map(lambda mark: churn(*allocator, mark, 2_000_000), range(4)))
    assert 0 < spare.trim() <= 8 * MIB
    cuwhere.options(spare_memory=0)
    assert spare.trim() == 0
    """)


@needs_posix("fork")
def test_a_forked_child_starts_with_none_and_sweeps_its_own():
    run("""
    held, _ = made(8 * MIB, 7), made(8 * MIB).size
    assert spare.trim()

    def child():
        global held
        assert spare.trim() == 0 and holds(held, 7)
        del held
        assert spare.trim() == 0  # as it has no thread yet
        if IS_EMULATED:  # QEMU aborts if a child of threads starts one
            return
        assert holds(made(8 * MIB, 9), 9) and spare.trim()
        eventually(lambda: not spare.trim())

    forked(child)
    assert holds(held, 7)
    check()
    """)


def test_arrays_are_freed_as_the_interpreter_exits():
    code = """
    import atexit, builtins

    class Last:
        def __init__(self):
            self.array, self.cycle = made(4 * MIB, 5), self

        def __del__(self, write=os.write):
            self.array.resize(9 << 20, refcheck=False)
            write(1, b"%d" % self.array[99])
            del self.array

    def churn():
        while True:
            made(2 * MIB)

    builtins.last, np.kept, sys.kept = Last(), made(4 * MIB), made(4 * MIB)
    atexit.register(lambda: made(4 * MIB))
    threading.Thread(target=churn, daemon=True).start()
    """
    assert run(code) == "5"


def test_a_callers_own_handler_makes_the_results():
    run("""
    import ctypes
    from cuwhere._cpu import handlers
    stop_the_clock()
    made(2 * MIB)
    numpys = (ctypes.c_void_p * 5).from_address(handlers.default_allocator())
    theirs = handlers.context_with("theirs", [*numpys], None)
    early = made(8 * MIB)
    kept = spare.trim()
    for size in (2 * MIB, 8 * MIB):
        assert get_handler_name(theirs.run(made, size)) == "theirs"
        assert spare.trim() == kept
    assert theirs.run(get_handler_name) == "theirs"
    assert get_handler_name(made(2 * MIB)) == "cuwhere"
    """)


@on_linux
def test_it_is_given_back_before_an_allocation_fails():
    run("""
    import resource
    stop_the_clock()
    cuwhere.options(spare_memory=1 << 30)
    wide = np.broadcast_to(np.uint8(1), 100 * MIB)

    sys.path.append("tests/helpers")
    from sources import executed
    source = "def f(x): zeros = np.zeros(100 * MIB, 'u1'); zeros[: x.size] = x + x; return zeros"
    executed(source, globals(), "zeros.py")
    with_zeros = cuwhere.fuse(f)

    def grown():
        array = made(MIB)
        array.resize(100 * MIB, refcheck=False)
        return array

    ways = [
        lambda: made(100 * MIB),
        lambda: made(129 * MIB),  # which fits only if it is not rounded up
        lambda: with_zeros(wide[:MIB]),
        lambda: cuwhere.where(True, np.broadcast_to(None, 100 * MIB // 8), 0),
        grown,
    ]
    for way in ways:
        way()
    with cuwhere.options(spare_memory=0):
        resource.setrlimit(resource.RLIMIT_AS, (mapped() + 138 * MIB, -1))
    for way in ways:
        made(80 * MIB)
        assert spare.trim() >= 80 * MIB
        assert way().nbytes >= 100 * MIB
    try:
        made(4000 * MIB)
    except MemoryError:
        assert spare.trim() == 0
    else:
        raise AssertionError("the limit does not hold")
    """)


def test_ten_thousand_sizes_leave_memory_flat():
    run("""
    sizes = np.random.default_rng(0).permutation(10_000) * 4099 + MIB
    check()
    start, most = mapped() if HAS_PROC else 0, 0
    for size in sizes.tolist():
        array = spare.maker((size,), np.dtype("u1"))()
        array[0] = array[-1] = 1
        del array
        assert spare.trim() <= sizes.max()
        most = max(most, start and mapped())
    assert most - start < 200 * MIB, (start, most)
    """)


def test_the_default_is_a_share_of_the_memory_that_may_be_used(tmp_path):
    with cuwhere.options(threads=2):
        assert 1 << 20 < spare.limit() == system.usable_memory() // 16 < 1 << 44
    for name, text in {
        "own": "4:memory:/job/step\n3:cpu:/\n0::/user/session\n",
        "user/session/memory.max": "max\n",
        "user/memory.max": "3000\n",
        "memory/job/memory.limit_in_bytes": "5000\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert system.memory_quotas(tmp_path, tmp_path / "own") == [5000, 3000]
    assert system.memory_quotas(tmp_path, tmp_path / "absent") == []


@on_linux
def test_the_default_follows_a_limit_on_the_address_space():
    run("""
    import resource
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, -1))
    assert spare.limit() == 64 * MIB
    """)
