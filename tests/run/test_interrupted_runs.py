"""An exception at each point where a signal handler could run, in turn."""

import itertools
import signal
import sys

import numpy as np
import pytest
from interrupts import raising_at

import cuwhere
from cuwhere import _cpu, _cuda, _numpy, lazy
from cuwhere._cpu import loops, system, threads, tiers
from cuwhere._cpu.loading import is_loading_here, loading
from cuwhere._graph.lowering import Result, lower
from cuwhere._graph.operands import node_of
from cuwhere._plan.outputs import COUNT
from cuwhere._run import deferral, forget, run_whole

X = np.arange(1.0, 601)


@pytest.fixture(autouse=True)
def _no_compiling_in_mid_test(monkeypatch):
    """Real signals are postponed while a pass that has become hot is compiled."""
    monkeypatch.setattr(tiers, "forced", "interpreted")


def into(target, value):
    return Result(value._node, target=node_of(target))


def one_target(a, b):
    return [into(a, lazy(a) + 1)], [X + 1], [X + 1, -X]


def several_outputs(a, b):
    total = lazy(a) * 3 + b
    outputs = [into(a, total), into(b, lazy(a)), Result(total._node), Result(total._node, COUNT)]
    return outputs, [2 * X, X, 2 * X, X.size], [2 * X, X]


def shifted(a, b):
    outputs = [into(a[1:], lazy(a[:-1])), into(b[1:], lazy(b[:-1]) * 2)]
    return outputs, [X[:-1], -2 * X[:-1]], [np.r_[1, X[:-1]], np.r_[-1, -2 * X[:-1]]]


def only_shifted(a, b):
    return [into(a[1:], lazy(a[:-1]))], [X[:-1]], [np.r_[1, X[:-1]], -X]


def staged(a, b):
    value = np.negative(lazy(a) * 2 + 1) * 3 - b
    return [into(a, value), into(b, lazy(a))], *[[-5 * X - 3, X]] * 2


def unaligned(backend, values):
    array = np.zeros(values.nbytes + 1, "u1")[1:].view(values.dtype)
    array[:] = values
    return backend.put(array)


def aligned(backend, values):
    return backend.put(values.copy())


def check_every_point(backend, case, place=aligned, by_library=False):
    def attempt(turn, error):
        arrays = place(backend, X), place(backend, -X)
        outputs, expected, written = case(*arrays)
        (call, data), results = lower(outputs), []
        assert bool(deferral(call)) == by_library
        escaped = raising_at(turn, error, run_whole, call, data, results)
        assert escaped is error or escaped is False, turn
        assert np.geterr() == state
        assert len(results) in (0, len(outputs))
        for actual, wanted in zip([*arrays, *results], written + expected if results else [X, -X]):
            assert np.array_equal(backend.get(actual), wanted), turn
        return bool(escaped), bool(results)

    state, outcomes = np.geterr(), set()
    assert attempt(-1, None) == (False, True)
    errors = itertools.cycle([KeyboardInterrupt, MemoryError, ValueError, RuntimeError, TypeError])
    for turn, kind in enumerate(errors):
        outcomes.add(outcome := attempt(turn, kind()))
        if not outcome[0]:
            break
    assert outcomes == {(True, False), (True, True), (False, True)}


CASES = [one_target, several_outputs, shifted, only_shifted]


@pytest.mark.parametrize("case", CASES)
def test_a_launch_is_all_or_nothing(backend, case):
    check_every_point(backend, case)


def test_unaligned_targets_are_all_or_nothing(backend):
    check_every_point(backend, one_target, unaligned)


def test_stages_are_all_or_nothing(backend, monkeypatch):
    monkeypatch.setattr(_cpu if backend.name == "cpu" else _cuda, "LIMIT", 6)
    outputs, *_ = staged(backend.put(X), backend.put(-X))
    assert lower(outputs)[0].structure.stages
    check_every_point(backend, staged)


@pytest.mark.parametrize("scheduler", ["pool", "prange"])
def test_a_launch_on_several_threads_is_all_or_nothing(host, scheduler, monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "X", np.arange(1.0, 70_001))
    with cuwhere.options(threads=2, scheduler=scheduler):
        check_every_point(host, one_target)


@pytest.mark.parametrize("case", CASES)
def test_numpys_path_is_all_or_nothing(host, case):
    with cuwhere.options(min_size=10**6):
        check_every_point(host, case, by_library=True)


@pytest.mark.parametrize("case", CASES)
def test_cupys_path_is_all_or_nothing(device, case, monkeypatch):
    monkeypatch.setattr(_cuda, "refusal", lambda: "as on ROCm")
    forget()
    try:
        check_every_point(device, case, by_library=True)
    finally:
        forget()


def test_running_out_of_memory_for_a_result_touches_no_target(monkeypatch):
    def refuse(*_):
        raise MemoryError

    a, results = X.copy(), []
    monkeypatch.setattr(_numpy, "empty", refuse)
    with cuwhere.options(min_size=10**6), pytest.raises(MemoryError):
        run_whole(*lower([into(a, lazy(a) + 1), Result(node_of(X))]), results)
    assert not results and np.array_equal(a, X)


def test_loading_ends_wherever_it_is_interrupted():
    def load():
        with loading():
            pass

    handler = signal.getsignal(signal.SIGINT)
    for turn in itertools.count():
        escaped = raising_at(turn, error := ValueError(), load)
        signal.signal(signal.SIGINT, handler)
        assert not is_loading_here()
        if escaped is False:
            break
        assert escaped is error


def hire(monkeypatch):
    monkeypatch.setattr(threads, "_serve", lambda *_: None)
    monkeypatch.setattr(threads, "_state", threads._State(forked=False))
    threads.invite(1, 1)


CALLS = {
    "out": lambda _: cuwhere.where(X > 5, X.astype("f4"), 0, out=np.empty_like(X)),
    "broadcast": lambda _: cuwhere.where(X > 5, X[None], X),
    "equality": lambda _: lazy(X) == X,
    "expression": lambda _: cuwhere.where(lazy(X) > 5, X, 0),
    "loop": lambda _: loops.loop.__wrapped__(np.add, (X.dtype, X.dtype)),
    "quota": lambda _: system.cpu_quota(),
    "hiring": hire,
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("kind", [ValueError, RuntimeError, TypeError, TimeoutError])
def test_a_handlers_error_is_never_taken_for_an_answer(name, kind, monkeypatch):
    state = np.geterr()
    with cuwhere.options(min_size=10**6):
        CALLS[name](monkeypatch)
        for turn in itertools.count():
            escaped = raising_at(turn, error := kind(), CALLS[name], monkeypatch)
            assert np.geterr() == state
            if escaped is False:
                break
            assert escaped is error, turn
    assert turn
