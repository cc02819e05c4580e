"""The two schedulers, and what keeps them and the compiler safe across a fork."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


class _State:
    def __init__(self, forked: bool) -> None:
        self.invitations: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.workers = 0
        self.team = np.zeros(8, np.int64)
        self.team_address = self.team.ctypes.data
        self.hiring = threading.Lock()
        # Numba's workqueue layer aborts on a second caller, and its OpenMP layer in a forked
        # child: there this lock is never free.
        self.prange = threading.Lock()
        if forked:
            self.prange.acquire()


_state = _State(forked=False)
_compiler = threading.RLock()


def _reset_in_child() -> None:
    global _state
    _state = _State(forked=True)


os.register_at_fork(after_in_child=_reset_in_child)


def invite(count: int) -> int:
    """Ask `count` pool threads to assist, and return their team. Jobs finish without them too."""
    state = _state
    if state.workers < count:
        assist = ctypes.CFUNCTYPE(None, ctypes.c_int64)(team_kernel("assist").address)
        # No thread can start during shutdown or past the process's limit.
        with state.hiring, contextlib.suppress(RuntimeError):
            while state.workers < count:
                name = f"cuwhere-{state.workers}"
                threading.Thread(None, _serve, name, (state, assist), daemon=True).start()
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
    return None if _state.prange.locked() else _state.prange


@functools.cache
def team_kernel(name: str) -> Any:
    with compiling():
        from . import team

        return getattr(team, name)()


@functools.cache
def default_count() -> int:
    """Numba's thread count, capped by the container's CPU quota."""
    quota = cpu_quota("/sys/fs/cgroup")
    return min(sys.modules["numba"].config.NUMBA_NUM_THREADS, quota or sys.maxsize)


def cpu_quota(cgroup: str) -> int | None:
    from pathlib import Path  # slow to import, and needed once

    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # no such cgroup version, or "max"
            quota, period = map(int, " ".join(Path(cgroup, n).read_text() for n in names).split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Hold off forks: a child would inherit Numba half imported, or its compiler locked."""
    _guard_forks()
    with _compiler:
        yield


@functools.cache
def _guard_forks() -> None:
    # Later fork handlers run first, and ours waits for a compiler that needs logging's lock.
    import logging  # noqa: F401

    def locks() -> list[Any]:
        numba = sys.modules.get("numba.core.compiler_lock")
        return [numba.global_compiler_lock] if numba else []

    def before() -> None:
        _compiler.acquire()
        held[:] = locks()
        for lock in held:
            lock.acquire()

    def after() -> None:
        for lock in (*held, _compiler):
            lock.release()

    held: list[Any] = []
    os.register_at_fork(before=before, after_in_parent=after, after_in_child=after)
