"""cuwhere inside other people's threads, forks and signals. Each case is a process."""

import platform
import sys

import pytest
from processes import needs_posix, run

from cuwhere._cpu.system import cpu_quota

schedulers = pytest.mark.parametrize("scheduler", ["pool", "prange"])
forks, alarms = needs_posix("fork"), needs_posix("SIGALRM")


@schedulers
@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_eight_threads_at_once_then_fork_then_atexit(scheduler, layer):
    code = f"""
    import atexit
    from concurrent.futures import ThreadPoolExecutor
    cuwhere.options(scheduler="{scheduler}")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, ["f4", "i2", "f8"] * 60))
    if "{scheduler}" == "prange":
        assert sys.modules["numba"].threading_layer() == "{layer}"
    if os.name == "posix":
        forked(check)
    check()
    atexit.register(lambda: print(check()))
    """
    assert run(code, NUMBA_THREADING_LAYER=layer) == "None\n"


@schedulers
def test_the_first_call_comes_from_atexit(scheduler):
    """Numba is kept out of it, as it prints errors if it is first imported that late."""
    run("check()")
    code = f"""
    import atexit
    if "{scheduler}" == "prange":
        import numba
    cuwhere.options(scheduler="{scheduler}")
    atexit.register(lambda: print(check()))
    """
    assert run(code) == "None\n"


# The word of Linux's fenv_t that has them, and its bits to round upward and to flush subnormals.
MODES = {"x86_64": (7, 0x4000, 0x8040), "aarch64": (0, 1 << 22, 1 << 24)}


@schedulers
@pytest.mark.skipif(sys.platform not in ("linux", "win32"), reason="fenv_t differs by system")
def test_helpers_work_in_the_callers_floating_point_mode(scheduler):
    run(f"""
    import ctypes
    from cuwhere._cpu import tiers
    cuwhere.options(scheduler="{scheduler}")
    check()  # so the helpers start in the usual mode
    word, *modes = {MODES.get(platform.machine(), (None, 0x200, 0x1000000))}

    def set_mode(bits):
        if os.name == "nt":
            return ctypes.cdll.ucrtbase._controlfp(bits, sum(modes))
        mode = (ctypes.c_uint32 * 16)()
        ctypes.CDLL(None).fegetenv(mode)
        mode[word] = mode[word] & ~sum(modes) | bits
        ctypes.CDLL(None).fesetenv(mode)

    x = np.resize(np.array([1e-39, 1.1], "f4"), 4_000_000)
    for tiers.forced in ("interpreted", "compiled"):
        seen = set()
        for bits in (0, *modes, 0):
            set_mode(bits)
            expected = (x * np.float32(0.7) + x).tobytes()
            for _ in range(5):
                ours = cuwhere.lazy(x) * np.float32(0.7) + x
                assert ours.materialize().tobytes() == expected
            seen.add(expected)
        assert len(seen) == 3
    """)


def test_threads_forks_and_ctrl_c_while_formulas_are_compiled():
    run("""
    import _thread
    from concurrent.futures import ThreadPoolExecutor
    from cuwhere._cpu import compiler, tiers
    from cuwhere._run import forget
    tiers.forced = "compiled"

    def formula(number):
        ours, theirs = cuwhere.lazy(X[:99_999]), X[:99_999]
        for bit in f"{number:b}":
            ours, theirs = (x + 3 if bit == "1" else x * 3 for x in (ours, theirs))
        assert np.array_equal(ours.materialize(), theirs)
        if number % 3 == 0:
            forget()

    formula(1)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(formula, sorted([*range(2, 22)] * 2))
        for number in range(100, 104 if os.name == "posix" else 0):
            forked(lambda: formula(number))
        list(results)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    source, compiler.source = compiler.source, lambda s: _thread.interrupt_main() or source(s)
    try:
        formula(200)
        raise AssertionError("not interrupted")
    except KeyboardInterrupt:
        compiler.source = None  # it was finished, so it is not needed again
    formula(200)
    """)


def test_a_launch_outlives_its_launcher():
    """Threads that plan one call at once each make a launcher, and only one of those is kept."""
    run("""
    import gc, weakref
    from cuwhere._api.plain import plain_where
    from cuwhere._plan.signature import of_host
    check()
    shared = plain_where("K", None, None, *map(of_host, (C, X, X))).call.shared
    program, shared.launcher = weakref.ref(shared.launcher.tiers.interpreted), None
    gc.collect()
    assert program()
    check()
    """)


def test_pool_threads_do_share_the_work():
    run("""
    check()
    x = np.ones(20_000_000, "f4")
    process, own = time.process_time(), time.thread_time()
    for _ in range(40):
        cuwhere.where(x, x, 0, out=x)
    own = time.thread_time() - own
    assert time.process_time() - process - own > 0.05 * own
    """)


@forks
@schedulers
def test_fork_during_a_call(scheduler):
    run(f"""
    cuwhere.options(scheduler="{scheduler}")
    check()
    def busy():
        while True:
            cuwhere.where(C, X, X)
    threading.Thread(target=busy, daemon=True).start()
    for _ in range(20):
        forked(check)
    """)


@forks
@pytest.mark.parametrize("step", ["numba.core.decorators", "numba.cpython.numbers"])
def test_fork_during_an_import_or_a_compile(step, nearly_full_cache):
    """Numba imports the first of these with itself, and the second in its first compile."""
    code = f"""
    reached = threading.Event()
    class Watcher:
        def find_spec(name, *_):
            if name == "{step}":
                reached.set()
    sys.meta_path.insert(0, Watcher)
    thread = threading.Thread(target=check)
    thread.start()
    assert reached.wait(100)
    forked(lambda: check("i2"))
    thread.join()
    """
    run(code, NUMBA_CACHE_DIR=nearly_full_cache)


@forks
def test_fork_while_the_user_holds_numbas_compiler():
    code = """
    check()
    from numba.core.compiler_lock import global_compiler_lock
    held = threading.Event()
    def compile_for_a_while():
        with global_compiler_lock:
            held.set()
            time.sleep(1)
    threading.Thread(target=compile_for_a_while).start()
    held.wait()
    forked(lambda: check("u2"))
    """
    run(code)


def test_spawn():
    run("""
    check()
    import multiprocessing
    multiprocessing.set_start_method("spawn")
    with multiprocessing.Pool(1) as pool:
        assert np.array_equal(pool.apply(cuwhere.where, (C, X, 0)), np.where(C, X, 0))
    """)


@forks
def test_the_users_own_prange_is_undisturbed():
    run("""
    import numba
    @numba.njit(parallel=True)
    def total(a):
        result = 0
        for i in numba.prange(a.size):
            result += a[i]
        return result

    def both():
        assert total(C) == C.sum()
        numba.set_num_threads(1)
        check()
        assert total(C) == C.sum() and numba.get_num_threads() == 1

    check()
    forked(both)  # possible only if cuwhere has not started Numba's threads
    both()
    """)


@forks
def test_the_users_own_torch_is_undisturbed():
    pytest.importorskip("torch")
    run("""
    import torch
    torch.set_num_threads(1)
    def both():
        assert torch.ones(10**6).sum() == 10**6
        check()
        assert torch.ones(10**6).sum() == 10**6 and torch.get_num_threads() == 1
    both()
    forked(both)
    """)


@alarms
@schedulers
def test_ctrl_c_leaves_no_worker_writing(scheduler):
    run(f"""
    cuwhere.options(scheduler="{scheduler}")
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    c, out = np.resize(C, 30_000_000), np.zeros(30_000_000, "f4")
    cuwhere.where(c, 1, 2, out=out)
    for delay in np.geomspace(1e-5, 0.03, 25):
        try:
            signal.setitimer(signal.ITIMER_REAL, delay)
            while True:
                cuwhere.where(c, 1, 2, out=out)
        except KeyboardInterrupt:
            assert out[0] == 0 or out[::1000].all()  # not begun, or finished
            out[::-1000] = out[::1000] = 0
        time.sleep(0.02)
        assert not out[::1000].any()
        check()
    """)


@alarms
def test_a_signal_handler_may_call_while_helpers_start_or_kernels_compile(nearly_full_cache):
    code = """
    cuwhere.options(threads=64)
    big = np.ones(20_000_000, "f4")
    def handler(*_):
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert np.array_equal(cuwhere.where(C, X, Y), np.where(C, X, Y))
        handled.append(1)
        signal.setitimer(signal.ITIMER_REAL, pause)
    handled, pause = [], 0.05
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, pause)
    assert np.array_equal(cuwhere.where(C[:99], X[:99], Y[:99]), np.where(C, X, Y)[:99])
    start = threading.Thread.start
    def interrupted(thread):
        signal.raise_signal(signal.SIGALRM)
        start(thread)
    threading.Thread.start, pause = interrupted, 0
    assert cuwhere.where(big, big, 0).all() and len(handled) > 20
    """
    run(code, NUMBA_CACHE_DIR=nearly_full_cache)


def test_every_import_of_the_first_calls_may_be_interrupted(tmp_path):
    """The timers above hit an import by luck. This acts as a handler would, at each of them."""
    code = """
    from cuwhere._cpu.loading import is_loading_here
    c, x, y = C[:99], X[:99], Y[:99]
    def calls():
        assert np.array_equal(cuwhere.where(c, x, 0), np.where(c, x, 0))
        assert np.array_equal(cuwhere.where(cuwhere.lazy(x) > 9, x, 0), np.where(x > 9, x, 0))
        assert np.array_equal(cuwhere.where(c)[0], np.where(c)[0])
        assert np.array_equal(cuwhere.extract(c, x), x[c])
        assert np.array_equal(cuwhere.prepare(c, x, y)(c, x, y), np.where(c, x, y))
    imported, unguarded = [], []
    class Interrupter:
        def find_spec(name, *_):
            imported.append(name)
            if not is_loading_here():
                unguarded.append(name)  # a fork would not wait for it
            calls()
    sys.meta_path.insert(0, Interrupter)
    calls()
    check()
    assert "numba" in imported and not unguarded, unguarded
    """
    run(code, NUMBA_CACHE_DIR=tmp_path)


def test_ctrl_c_during_the_first_import_of_numba(nearly_full_cache):
    code = """
    class Interrupter:
        def find_spec(name, *_):
            if name == "numba.core.decorators":
                signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.meta_path.insert(0, Interrupter)
    try:
        check()
    except KeyboardInterrupt:
        print("interrupted")
    sys.meta_path.remove(Interrupter)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    check("i2")
    import numba
    assert numba.njit(lambda: 7)() == 7
    """
    assert run(code, NUMBA_CACHE_DIR=nearly_full_cache) == "interrupted\n"


def test_a_bound_call_is_deferred_during_a_load_too():
    """Indices, and an `out` that overlaps, load more kernels after their first launch."""
    run("""
    from cuwhere._cpu.loading import loading
    from cuwhere._graph.lowering import Result, lower
    from cuwhere._plan.outputs import MARK
    from cuwhere._run import deferral
    cuwhere.where(C)
    call = lower([Result(cuwhere.lazy(C)._node, MARK)])[0]
    assert call.launch and not deferral(call)
    with loading():
        assert deferral(call)
    """)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, None),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_container_quota(tmp_path, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == expected
