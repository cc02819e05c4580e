"""Keeps forks and signal handlers away from a module half imported, or a compiler at work.

Whatever a host call imports or compiles, it does under `loading`.
"""

from __future__ import annotations

import contextlib

# Its fork hook must be registered before ours, so that it runs after: it takes a lock that Numba
# needs, and ours waits for Numba. A later import would itself be open to a fork.
import logging  # noqa: F401
import sys
import threading
from collections.abc import Iterator
from typing import Any

from . import system

_lock = threading.RLock()
loaders: list[int] = []  # the thread that holds the lock, once for each time
_held_by_fork: list[Any] = []


@contextlib.contextmanager
def loading() -> Iterator[None]:
    with _lock:
        loaders.append(threading.get_ident())
        try:
            yield
        finally:
            loaders.pop()


def is_loading_here() -> bool:
    """True in a signal handler that interrupted `loading`."""
    return threading.get_ident() in loaders


def _before_fork() -> None:
    _lock.acquire()
    compiler = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    _held_by_fork[:] = [compiler] if compiler else []
    for lock in _held_by_fork:
        lock.acquire()


def _after_fork() -> None:
    for lock in (*_held_by_fork, _lock):
        lock.release()


system.at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
