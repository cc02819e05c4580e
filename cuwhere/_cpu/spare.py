"""Spare memory: a large array takes the block of a freed one, whose pages need no clearing.

`kernels/spare` is the allocator. This decides which arrays it serves, and sweeps it from a thread.
It keeps blocks only while that thread is awake, so none is ever left behind.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import queue
import threading
import time
from array import array
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._plan.access import Ints
from .._plan.interrupts import is_interruption
from .._settings import settings
from . import system, threads
from .loading import is_loading_here, loading

T = TypeVar("T")

LARGE = 1 << 20  # bytes; C libraries keep smaller blocks themselves
DEFAULT_SHARE = 16  # one part in so many of the memory that the process may use
SWEEP_SECONDS = 0.3
IDLE_SWEEPS = 30  # after the last allocation, until the thread sleeps
POOL_WORDS = 16


class _Sweeper:
    """The thread of one process."""

    def __init__(self) -> None:
        self.is_awake = False
        self.idle = 0  # sweeps since the last allocation
        self._alarms: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._is_started = False
        self._starting = threading.Lock()

    def wake(self, pool: _Pool) -> None:
        # Nobody waits here: a signal handler would wait for its own thread.
        if not (self._is_started or self._starting.locked()):
            with self._starting:
                self._is_started = self._is_started or threads.start("sweeper", self._serve, pool)
        if self._is_started:
            self.is_awake = True
            self._alarms.put(None)
            pool.sweep(0)

    def _serve(self, pool: _Pool) -> None:
        while True:
            self._alarms.get()
            with contextlib.suppress(MemoryError):
                while self.idle < IDLE_SWEEPS:
                    self.is_awake = True
                    time.sleep(SWEEP_SECONDS)
                    self.idle = 0 if pool.sweep(1) else self.idle + 1
            self.is_awake = False
            pool.sweep(0)


class _Pool:
    def __init__(self) -> None:
        from . import handlers
        from .cache import kernel

        words = array("q", [system.yield_address(), handlers.default_allocator()])
        words.extend([0] * (POOL_WORDS - len(words)))  # as `kernels.spare` reads them
        self._address = words.buffer_info()[0]
        functions = [kernel(f"spare.{name}") for name in ("malloc", "calloc", "realloc", "free")]
        self._context = handlers.context_with("cuwhere", [self._address, *functions], words)
        self._sweep = ctypes.PYFUNCTYPE(*[ctypes.c_int64] * 4)(kernel("spare.sweep"))
        self._current_handler, self._default_handler = handlers.current, handlers.DEFAULT
        self.sweeper = _Sweeper()
        limit()  # now, as the first call imports modules

    def allocate(self, make: Callable[..., np.ndarray], arguments: tuple[Any, ...]) -> np.ndarray:
        if self._current_handler() is not self._default_handler:
            return make(*arguments)
        sweeper = self.sweeper
        sweeper.idle = 0
        if not sweeper.is_awake:
            sweeper.wake(self)
        # No interruption can leave the handler in force, as it is set only in this context.
        return self._context.copy().run(make, *arguments)

    def sweep(self, count: int) -> int:
        """Apply the limit, age the kept blocks by `count` sweeps, and return the bytes kept."""
        return self._sweep(self._address, limit() if self.sweeper.is_awake else 0, count)

    def give_back(self) -> None:
        self._sweep(self._address, 0, 0)
        self.sweep(0)


_pool: _Pool | None = None
may_load = False  # until other kernels are in use, which makes loading these cheap


def load() -> _Pool:
    global _pool
    with loading():
        _pool = _pool or _Pool()
        return _pool


def limit() -> int:
    """Return the most bytes that the options let be kept."""
    if not _is_enabled():
        return 0
    return min(settings.spare_memory or system.usable_memory() // DEFAULT_SHARE, 2**63 - 1)


def _is_enabled() -> bool:
    return settings.spare_memory != 0 and threads.thread_count() > 1


def trim() -> int:
    """Give back what the options no longer allow, and return the bytes still kept."""
    return _pool.sweep(0) if _pool else 0


def maker(shape: Ints, dtype: np.dtype, strides: Ints | None = None) -> Callable[[], np.ndarray]:
    """Return a function that allocates such an array. Its caller must write every item."""
    return _maker(np.ndarray, shape, dtype, None, 0, strides)


def zeros_maker(shape: Ints, dtype: np.dtype) -> Callable[[], np.ndarray]:
    """Return a function that allocates such an array of zeros."""
    return _maker(np.zeros, shape, dtype)


def _maker(
    make: Callable[..., np.ndarray], shape: Ints, dtype: np.dtype, *others: object
) -> Callable[[], np.ndarray]:
    is_padded = dtype.char in "gGV"  # so writing its items may leave some bytes as they were
    if math.prod(shape) * dtype.itemsize < LARGE or is_padded:
        return functools.partial(insisting, make, shape, dtype, *others)
    return functools.partial(_large, make, (shape, dtype, *others))


def _large(make: Callable[..., np.ndarray], arguments: tuple[Any, ...]) -> np.ndarray:
    if _is_enabled() and (_pool or (may_load and not is_loading_here())):
        try:
            return (_pool or load()).allocate(make, arguments)
        except MemoryError as error:  # without rounding up, it may yet fit
            if is_interruption(error):
                raise
    return insisting(make, *arguments)


def insisting(function: Callable[..., T], *arguments: object) -> T:
    """Call a function that allocates. If memory is short, give back the spare and call it again."""
    try:
        return function(*arguments)
    except MemoryError as error:
        if not (_pool and trim()) or is_interruption(error):
            raise
    _pool.give_back()
    return function(*arguments)


def _reset_in_child() -> None:
    if _pool:
        _pool.sweeper = _Sweeper()
        _pool.sweep(0)


system.at_fork(after_in_child=_reset_in_child)
