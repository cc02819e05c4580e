"""The two schedulers, and what keeps them and the compiler safe across a fork."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

CGROUP = Path("/sys/fs/cgroup")


class _State:
    def __init__(self, forked: bool) -> None:
        self.invitations: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.workers = 0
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


def invite(count: int, work: Callable[..., None], job: Any) -> None:
    """Ask `count` pool threads to join a job. It gets done whether or not they come."""
    state = _state
    if state.workers < count:
        # No thread can start during shutdown or past the process's limit.
        with state.hiring, contextlib.suppress(RuntimeError):
            while state.workers < count:
                name = f"cuwhere-{state.workers}"
                threading.Thread(None, _serve, name, (state.invitations,), daemon=True).start()
                state.workers += 1
    for _ in range(min(count, state.workers - state.invitations.qsize())):
        state.invitations.put((work, job))


def _serve(invitations: queue.SimpleQueue[Any]) -> None:
    while True:
        work, job = invitations.get()
        work(id(job), 0, 0, 0, 0, 0, 0, 0)
        del job


def run_in_prange(arguments: tuple[int, ...]) -> bool:
    """Run a job on Numba's threads, unless that is unsafe right now."""
    lock = _state.prange
    if lock.locked():
        return False
    with lock:
        _prange_driver()(*arguments)
    return True


@functools.cache
def _prange_driver() -> Callable[..., None]:
    with compiling():
        from .walk import prange_driver

        return prange_driver()


@functools.cache
def default_count() -> int:
    """Numba's thread count, capped by the container's CPU quota."""
    quota = cpu_quota(CGROUP)
    return min(sys.modules["numba"].config.NUMBA_NUM_THREADS, quota or sys.maxsize)


def cpu_quota(cgroup: Path) -> int | None:
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # no such cgroup version, or "max"
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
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
