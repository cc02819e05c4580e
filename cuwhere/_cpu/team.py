"""Runs a task on one thread or several."""

from __future__ import annotations

import ctypes
import functools
import operator
from array import array
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .._plan.interrupts import Caller
from .._settings import settings
from . import spare, system, threads
from .cache import kernel
from .loading import loading
from .records import JOB_BYTES, TUPLE_ITEMS

if TYPE_CHECKING:
    from numba.core.ccallback import CFunc

# Below this much traffic a thread costs more to wake than it saves.
BYTES_PER_THREAD = 256 << 10


@functools.cache
def _kernels() -> tuple[Callable[..., None], int, int]:
    lead = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 7)(kernel("team.lead"))
    return lead, kernel("team.share"), kernel("team.assist")


@functools.cache
def _spread() -> CFunc:
    """Numba's threads need Numba itself, so this one kernel is compiled in each process."""
    with loading():
        from .kernels.team import spread

        return spread()


class Task:
    """`words` are a TASK from its function on, and its numbers. `owner` holds their memory."""

    __slots__ = ("_address", "_kernels", "_scratch", "_wanted", "_words", "owner")

    def __init__(self, words: list[int], scratch: int, traffic: int, owner: object = None) -> None:
        self._words, self.owner = array("q", (*system.mode_addresses(), *words)), owner
        self._address, self._scratch = self._words.buffer_info()[0], scratch
        self._wanted, self._kernels = min(traffic // BYTES_PER_THREAD, words[1]) or 1, _kernels()
        if settings.scheduler == "prange" and self._wanted > 1:
            _spread()

    def run(
        self, arrays: tuple[np.ndarray, ...], limit: int | None, call: Caller = operator.call
    ) -> None:
        count, (lead, share, assist) = self._wanted, self._kernels
        if count > 1:
            count = min(count, limit or settings.threads or threads.default_count())
        memory = spare.insisting(np.empty, 2 * JOB_BYTES + count * self._scratch, np.uint8)
        job = share, count, self._address, id(memory), id(arrays) + TUPLE_ITEMS
        if count == 1:
            call(lead, 0, 0, *job)
        elif settings.scheduler == "prange" and (lock := threads.prange_lock()):
            with lock:
                call(lead, 0, _spread().address, *job)
        else:
            call(lead, threads.invite(count - 1, assist), 0, *job)
