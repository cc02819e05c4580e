"""Keeps forks and signal handlers away from a module half imported, or a compiler at work.

Whatever a host call imports or compiles, it does under `loading`. What a handler raises meanwhile,
as Ctrl-C's does, is raised when that ends: Numba cannot be imported a second time.
"""

from __future__ import annotations

import contextlib

# Its fork hook must be registered before ours, so that it runs after: it takes a lock that Numba
# needs, and ours waits for Numba. A later import would itself be open to a fork.
import logging  # noqa: F401
import sys
import threading
from collections.abc import Iterator
from types import FrameType

from .._plan.interrupts import is_interruption
from . import system

_lock = threading.RLock()
loaders: list[int] = []  # the thread that holds the lock, once for each time
_held_by_fork: list[threading.RLock] = []


class _Progress:
    """Counts by which a timed call can tell that later calls will be faster."""

    loads = 0
    rented_runs = 0  # of passes that are interpreted, and will be compiled if they go on running


progress = _Progress()


@contextlib.contextmanager
def loading() -> Iterator[None]:
    with _lock:
        depth = len(loaders)
        progress.loads += 1
        try:
            loaders.append(threading.get_ident())
            with contextlib.nullcontext() if depth else _postponing():
                yield
        finally:
            del loaders[depth:]


@contextlib.contextmanager
def _postponing() -> Iterator[None]:
    import signal  # slow to import

    raised: list[BaseException] = []
    is_over = False

    def catching(number: int, frame: FrameType | None) -> None:
        try:
            handlers[number](number, frame)
        except BaseException as error:
            if is_over:  # a second signal has cut the restoring short
                raise
            raised.append(error)

    handlers = {n: h for n in range(1, signal.NSIG) if callable(h := signal.getsignal(n))}
    try:
        try:
            for number in handlers:
                system.set_python_handler(number, catching)
        except ValueError as error:  # not the main thread, so no handler interrupts it
            if is_interruption(error):
                raise
        yield
    finally:
        try:
            for number, handler in handlers.items():
                if signal.getsignal(number) is catching:
                    system.set_python_handler(number, handler)
        finally:
            is_over = True
        if raised:
            raise raised[0]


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
