"""The pool of helper threads. A forked child starts its own."""

from __future__ import annotations

import ctypes
import functools
import os
import queue
import threading
from array import array
from collections.abc import Callable

from .._plan.interrupts import is_interruption
from .._settings import settings
from . import system
from .loading import is_loading_here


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


def _reset_in_child() -> None:
    global _state
    _state = _State(forked=True)


system.at_fork(after_in_child=_reset_in_child)


def invite(count: int, assist: int) -> int:
    """Ask `count` pool threads to run the kernel `assist`, and return their team. Jobs finish
    without them too, so nobody waits here: a signal handler would wait for its own thread."""
    state = _state
    if state.workers < count and not state.hiring.locked():
        with state.hiring:
            _hire(state, count, ctypes.CFUNCTYPE(None, ctypes.c_int64)(assist))
    for _ in range(min(count, state.workers) - state.invitations.qsize()):
        state.invitations.put(None)
    return state.team_address


def _hire(state: _State, count: int, assist: Callable[[int], None]) -> None:
    while state.workers < count and start(str(state.workers), _serve, state, assist):
        state.workers += 1


def start(name: str, serve: Callable[..., None], *arguments: object) -> bool:
    """Start a daemon thread, and return whether that was possible."""
    try:
        threading.Thread(None, serve, f"cuwhere-{name}", arguments, daemon=True).start()
    except RuntimeError as error:  # no thread can start during shutdown or past the process's limit
        if is_interruption(error):
            raise
        return False
    return True


def _serve(state: _State, assist: Callable[[int], None]) -> None:
    while True:
        state.invitations.get()
        assist(state.team_address)


def prange_lock() -> threading.Lock | None:
    """The lock to hold while on Numba's threads, or None if they cannot be used now."""
    return None if _state.prange.locked() or is_loading_here() else _state.prange


def thread_count() -> int:
    return settings.threads or default_count()


@functools.cache
def default_count() -> int:
    """As many as Numba would take, capped by the container's CPU quota."""
    asked = os.environ.get("NUMBA_NUM_THREADS", "")
    count = int(asked) if asked.isdecimal() and int(asked) else system.processors()
    return min(count, system.cpu_quota() or count)
