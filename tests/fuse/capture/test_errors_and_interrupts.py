"""Errors, floating-point state and interrupts under `fuse`."""

import itertools
import signal
import traceback
import warnings

import numpy as np
import pytest
from backends import assert_identical, outcome
from fusing import X, as_plain, opaque, raised, same_as_plain
from interrupts import raising_at
from processes import needs_posix, run
from sources import executed

from cuwhere import fuse
from cuwhere._cpu import tiers

LINES = """
    x + x[:3, :3]
    n += 0.5
    n[n > 0] = 2**40
    x[99]
    x[x[1:] > 0] = 1
    x[1:] = x
    np.copyto(n, x)
    n & x
    x[x > 99].max()
    (x + 1).sum(axis=2)
    (x + 1).reshape(11, -1)
    np.concatenate([x + 1, x.T])
""".strip().split("\n    ")
ONLY_ON_THE_HOST = ["x[0][n + 99]", "np.take(x[0], n - 99)", "n[...] = np.nan", "int(x + 1)"]
ONLY_ON_THE_HOST += ["n ** (n - 9)"]


@pytest.mark.parametrize("line", LINES)
def test_an_error_comes_at_its_line_after_the_earlier_writes(backend, line):
    source = f"def function(x, n):\n x[x < 0] = 0\n {line}\n x += 1"
    function = executed(source, {"np": np})["function"]
    arguments, placed = ([backend.put(X.copy()), backend.put(X.astype("i2"))] for _ in range(2))
    with pytest.raises(outcome(function, *arguments)[0]) as caught:
        fuse(function)(*placed)
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert [(frame.lineno, frame.line) for frame in frames if frame.name == "function"] == [
        (3, line)
    ]
    assert not hasattr(caught.value, "__notes__")
    assert_identical(backend.get(placed[0]), backend.get(arguments[0]))


@pytest.mark.parametrize("line", [*LINES, *ONLY_ON_THE_HOST])
def test_the_functions_own_handler_catches_an_error(line):
    source = f"""
    def function(x, n):
        x[x < 0] = 0
        try:
            {line}
        except Exception as error:
            x += 1
            return type(error), str(error)
    """
    function = executed(source, {"np": np})["function"]
    assert function(X.copy(), X.astype("i2"))
    assert same_as_plain(function, X, X.astype("i2"))


def test_a_traceback_has_the_plain_ones_frames_and_columns():
    def helper(x):
        return (x * 2).T + x

    def function(x):
        return 1 + helper(
            x + 1,
        )

    def frames(call):
        with pytest.raises(ValueError, match="broadcast") as caught:
            call(X)
        found = traceback.extract_tb(caught.value.__traceback__)[-2:]
        return [(f.filename, f.name, f.lineno, f.end_lineno, f.colno, f.end_colno) for f in found]

    assert frames(fuse(function)) == frames(function)


def test_no_floating_point_warning_is_given_by_default(any_min_size):
    with np.errstate(all="warn"):
        for x in (X, X[0, :2], np.resize(X, 40_000)):
            assert outcome(fuse(lambda x: np.sqrt(x - 9) / 0), x)[1] == []


class Log(list):
    def write(self, words):
        self.append(words)

    def __call__(self, words, flag):
        self.append(words)


@pytest.mark.parametrize("mode", ["raise", "call", "log", "print"])
@pytest.mark.parametrize("trace_once", [False, True])
def test_a_caller_who_asks_for_errors_gets_the_plain_functions(
    any_min_size, capfd, mode, trace_once
):
    def function(x):
        x -= 9
        roots = np.sqrt(x)
        x /= 0
        return roots

    def seen(call, x):
        with np.errstate(all="warn", invalid=mode, call=(log := Log())):
            result, warned = outcome(call, x)
        return result is FloatingPointError, warned, log, capfd.readouterr(), x.tobytes()

    fused = fuse(function, trace_once=trace_once)
    for x in (X[0, :2], np.resize(X, 40_000)):
        fused(x.copy())
        assert seen(fused, x.copy()) == seen(function, x.copy())


def test_an_error_state_that_the_body_sets_is_obeyed(launches):
    def divide(x, how):
        with np.errstate(divide=how):
            return (x + 1) / 0

    with pytest.raises(FloatingPointError):
        fuse(divide)(X, "raise")
    launches.clear()
    assert np.isinf(fuse(divide)(X, "ignore")).all()
    assert launches == ["cpu"]


@as_plain
def test_work_that_was_deferred_before_errors_were_turned_on_raises_none(x):
    early = x / 0
    with np.errstate(all="raise"):
        return early.copy(), raised(np.divide, x, 0)


def test_what_the_body_turns_on_lasts(any_min_size):
    with np.errstate(all="warn", under="ignore"):
        fuse(lambda x: np.seterr(over="raise") and x + 1)(X)
        assert np.geterr() == dict(divide="warn", over="raise", under="ignore", invalid="warn")


WAYS = {
    "call": fuse,
    "explain": lambda function: fuse(function).explain,
    "check": lambda function: fuse(function).check,
    "opaque": lambda function: fuse(lambda x: opaque(function)(x)),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("modes", [{"all": "ignore"}, {"divide": "ignore"}, {"under": "warn"}])
def test_whatever_the_body_sets_lasts(way, modes, any_min_size):
    with np.errstate(all="warn", under="ignore"):
        with np.errstate(**modes):
            expected = np.geterr(), None
        WAYS[way](lambda x: (np.seterr(**modes), x + 1)[1])(X)
        assert (np.geterr(), np.geterrcall()) == expected


def test_the_body_sees_the_callers_state_on_every_call(any_min_size):
    def function(x):
        saved = np.seterr(all="ignore")
        np.seterr(**saved)
        return saved, np.geterr(), np.sqrt(x - 9).size

    for _ in range(50):
        assert fuse(function)(X) == (np.geterr(), np.geterr(), X.size)


def test_a_body_that_has_restored_the_state_is_still_fused(launches):
    def function(x):
        np.seterr(**np.seterr(all="raise"))
        return np.log(x) + 1

    fuse(function)(X)
    assert launches == ["cpu"]


def test_a_body_may_set_a_handler_for_some_errors(any_min_size):
    def function(x):
        with np.errstate(divide="call", call=(log := Log())):
            np.sqrt(x - 9) + x / 0
        return [*log]

    assert all(outcome(fuse(function), X) == outcome(function, X) for _ in range(50))


def logarithm(x):
    x += 1
    try:
        return np.log(x - 9)[0, 0]
    except RuntimeWarning as warning:
        return str(warning)


def under_its_own_filter(x):
    with warnings.catch_warnings():
        x += 1
        warnings.simplefilter("error")
        return logarithm(x)


def under_an_opaque_filter(x):
    return opaque(under_its_own_filter)(x)


@pytest.mark.parametrize("function", [logarithm, under_its_own_filter, under_an_opaque_filter])
def test_a_filter_that_makes_warnings_errors_asks_for_errors(function, any_min_size):
    fused, start = fuse(function), np.resize(X, (600, 600))
    with np.errstate(all="ignore"):
        fused(start.copy())  # which must not be repeated
    with warnings.catch_warnings(action="error" if function is logarithm else "always"):
        for rows in (600, 600, *[1] * 40):
            ours, theirs = start[:rows].copy(), start[:rows].copy()
            assert fused(ours) == function(theirs) == "invalid value encountered in log"
            assert_identical(ours, theirs)


@pytest.mark.parametrize("trace_once", [False, True])
def test_ignoring_errors_keeps_a_function_fused_under_such_a_filter(trace_once, launches):
    fused = fuse(lambda x: np.log(x) + 1, trace_once=trace_once)
    with warnings.catch_warnings(action="error"):
        with np.errstate(all="ignore"):
            fused(X)
        assert launches == ["cpu"]
        with pytest.raises(RuntimeWarning, match="invalid value"):
            fused(X)


def test_first_calls_from_many_threads_leave_the_warning_filters_alone():
    run("""
        import linecache, warnings
        from concurrent.futures import ThreadPoolExecutor

        def first_call(n):
            linecache.cache[f"<{n}>"] = 1, None, text.format(n).splitlines(True), f"<{n}>"
            exec(codes[n], namespace := {})
            return cuwhere.fuse(namespace["f"]).explain(1)

        text = "def f(x):\\n" + " x = x + (x is 1)\\n" * 30 + " return {}\\n"
        codes = [compile(text.format(n), f"<{n}>", "exec") for n in range(64)]
        warnings.simplefilter("error")
        before = [*warnings.filters]
        sys.setswitchinterval(1e-5)
        with ThreadPoolExecutor(8) as pool:
            assert not any("plainly" in words for words in pool.map(first_call, range(64)))
        assert warnings.filters == before
    """)


def test_a_replay_holds_only_for_numpys_usual_buffer_size():
    def total(x):
        return (x + 1).sum(dtype="f4")

    fused, x = fuse(total, trace_once=True), np.random.default_rng(0).normal(size=99_999)
    usual = fused(x)
    with np.errstate():
        np.setbufsize(48)
        assert fused(x) == total(x) != usual


@pytest.mark.parametrize("callers", ["warn", "ignore", "raise"])
def test_a_body_that_restores_the_state_leaves_the_callers(callers):
    def function(x):
        saved = np.seterr(all="print")
        np.seterr(**saved)
        with np.errstate(all="raise"):
            return x + 1

    with np.errstate(all="warn", divide=callers, call=print):
        before = np.geterr(), np.geterrcall()
        fuse(function)(X)
        assert raised(fuse(lambda x: x + x.T), X) is ValueError
        assert (np.geterr(), np.geterrcall()) == before


def test_a_warning_that_is_an_error_comes_at_its_line():
    def function(x):
        x += 1
        try:
            np.nanmax(np.where(x > -99, np.nan, x), axis=0)
        except RuntimeWarning:
            x += 1

    with warnings.catch_warnings(action="error"), np.errstate(all="ignore"):
        assert same_as_plain(function, X)


@pytest.mark.parametrize("trace_once", [False, True])
def test_a_write_is_made_though_there_is_no_memory_for_a_later_value(trace_once):
    def function(x):
        x += 1
        return np.broadcast_to(x[:, None, None], (x.size,) * 3) * x

    x = np.zeros(100_000)
    with pytest.raises(MemoryError):
        fuse(function, trace_once=trace_once)(x)
    assert (x == 1).all()


def test_a_body_that_catches_a_memory_error_goes_on():
    def function(x):
        x += 1
        try:
            np.broadcast_to(x[:, None, None], (x.size,) * 3) * x
        except MemoryError:
            x += 1
        return x * 2

    assert same_as_plain(function, np.zeros(100_000))


def test_a_replay_that_raises_has_made_the_earlier_writes():
    @fuse(trace_once=True)
    def function(x, exponent):
        x += 1
        return x**exponent

    x, exponent = np.zeros(99, int), np.ones(99, int)
    function(x, exponent)
    with pytest.raises(ValueError, match="negative"):
        function(x, -exponent)
    assert_identical(x, np.full(99, 2))


@pytest.fixture
def _no_compiling_in_mid_test(monkeypatch):
    monkeypatch.setattr(tiers, "forced", "interpreted")


def handled(error):
    """As a signal handler's, it has a frame of the program's in its traceback."""
    try:
        raise error
    except BaseException:
        return error


def add_and_reduce(x, done):
    x += 1
    done[0] = 1
    return x.max()


def add_and_keep(x, done):
    x += 1
    done[0] = 1
    wave = np.sin(x)
    waiting = wave * 2
    return np.argmax(wave), waiting


def add_and_sort(x, done):
    x += 1
    done[0] = 1
    x[0].sort()


@pytest.mark.usefixtures("_no_compiling_in_mid_test")
@pytest.mark.parametrize("function", [add_and_reduce, add_and_keep, add_and_sort])
@pytest.mark.parametrize("kind", [KeyboardInterrupt, RuntimeError, ValueError, MemoryError])
def test_an_exception_at_any_point_arrives_once_and_no_write_is_lost_or_repeated(kind, function):
    fused, state, start = fuse(function), np.geterr(), np.arange(60.0).reshape(6, 10)
    for _ in range(3):
        fused(start.copy(), [0])
    for turn in itertools.count():
        x, done, error = start.copy(), [0], handled(kind())
        escaped = raising_at(turn, error, fused, x, done)
        assert np.geterr() == state, turn
        assert np.unique(x - start).tolist() in ([[1]] if done[0] else [[0], [1]]), turn
        if escaped is False:
            break
        assert escaped is error, turn
    assert turn > 50


@pytest.mark.usefixtures("_no_compiling_in_mid_test")
def test_a_body_that_catches_an_interrupt_goes_on():
    @fuse
    def function(x, results):
        early = x * 2
        try:
            x += 1
            results.append(float((x * early).max()))
        except KeyboardInterrupt:
            results.append(None)
        results += [early, x + 0]

    start, caught = np.arange(60.0), 0
    for _ in range(3):
        function(start.copy(), [])
    for turn in itertools.count():
        x, results, error = start.copy(), [], KeyboardInterrupt()
        escaped = raising_at(turn, error, function, x, results)
        assert escaped in (None, False, error), turn
        assert np.unique(x - start).tolist() in ([0], [1]), turn
        if not escaped:
            caught += None in results[:-2]
            assert_identical(results[-2], start * 2, note=turn)
            assert_identical(results[-1], x, note=turn)
        if escaped is False:
            break
    assert caught > 20


@needs_posix("interval timer")
@pytest.mark.parametrize("kind", [RuntimeError, ValueError, KeyboardInterrupt])
def test_a_real_signal_handlers_exception_reaches_the_caller(kind):
    def handler(*_):
        raised_here.append(True)
        raise kind

    fused, x = fuse(add_and_reduce), np.zeros(200_000)
    fused(x, [0])
    before, state = signal.signal(signal.SIGALRM, handler), np.geterr()
    try:
        for delay in np.geomspace(1e-5, 2e-3, 60):
            x[...], raised_here, has_escaped = 0, [], False
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                fused(x, [0])
                signal.setitimer(signal.ITIMER_REAL, 0)
            except kind:
                has_escaped = True
            assert has_escaped == bool(raised_here)
            assert (x.min(), x.max()) in ((0, 0), (1, 1))
            assert np.geterr() == state
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
