"""The pool of helper threads, and what keeps it and the compiler safe across a fork."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import queue
import sys
import threading
from array import array
from collections.abc import Callable, Iterator
from typing import Any

from . import system


class _State:
    def __init__(self, forked: bool) -> None:
        self.invitations: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.workers = 0
        self.team = array("q", [system.yield_address(), *[0] * 7])  # as `kernels.team` reads it
        self.team_address = self.team.buffer_info()[0]
        self.hiring = threading.Lock()
        # Numba's workqueue layer aborts on a second caller, and its OpenMP layer in a forked
        # child: there this lock is never free.
        self.prange = threading.Lock()
        if forked:
            self.prange.acquire()


_state = _State(forked=False)
_compiler = threading.RLock()
_compiling: list[int] = []  # the thread that holds that lock, once for each time


def _reset_in_child() -> None:
    global _state
    _state = _State(forked=True)


system.at_fork(after_in_child=_reset_in_child)


def invite(count: int, assist: int) -> int:
    """Ask `count` pool threads to run the kernel `assist`, and return their team. Jobs finish
    without them too, so nobody waits here: a signal handler would wait for its own thread."""
    state = _state
    if state.workers < count and not state.hiring.locked():
        function = ctypes.CFUNCTYPE(None, ctypes.c_int64)(assist)
        # No thread can start during shutdown or past the process's limit.
        with state.hiring, contextlib.suppress(RuntimeError):
            while state.workers < count:
                name = f"cuwhere-{state.workers}"
                threading.Thread(None, _serve, name, (state, function), daemon=True).start()
                state.workers += 1
    for _ in range(min(count, state.workers) - state.invitations.qsize()):
        state.invitations.put(None)
    return state.team_address


def _serve(state: _State, assist: Callable[[int], None]) -> None:
    while True:
        state.invitations.get()
        assist(state.team_address)


def prange_lock() -> threading.Lock | None:
    """The lock to hold while on Numba's threads, or None if they cannot be used now."""
    return None if _state.prange.locked() or is_compiling_here() else _state.prange


@functools.cache
def default_count() -> int:
    """As many as Numba would take, capped by the container's CPU quota."""
    asked = os.environ.get("NUMBA_NUM_THREADS", "")
    count = int(asked) if asked.isdecimal() and int(asked) else system.processors()
    return min(count, system.cpu_quota() or count)


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Hold off forks: a child would inherit a library half imported, or a compiler locked."""
    _guard_forks()
    with _compiler:
        _compiling.append(threading.get_ident())
        try:
            yield
        finally:
            _compiling.pop()


def is_compiling_here() -> bool:
    return threading.get_ident() in _compiling


@functools.cache
def _guard_forks() -> None:
    # Later fork handlers run first, and ours waits for a compiler that needs logging's lock.
    import logging  # noqa: F401

    def before() -> None:
        _compiler.acquire()
        numba = sys.modules.get("numba.core.compiler_lock")
        held[:] = [numba.global_compiler_lock] if numba else []
        for lock in held:
            lock.acquire()

    def after() -> None:
        for lock in (*held, _compiler):
            lock.release()

    held: list[Any] = []
    system.at_fork(before=before, after_in_parent=after, after_in_child=after)
