"""Allocates the result and runs a plan's program on one thread or several."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._access import Ints
from .._options import settings
from .._plan import Plan
from . import threads

# Below this much traffic a thread costs more to wake than it saves.
BYTES_PER_THREAD = 256 << 10


@functools.cache
def jit_disabled() -> bool:
    with threads.compiling():
        import numba

    return bool(numba.config.DISABLE_JIT)


class Launcher:
    def __init__(self, plan: Plan, shape: Ints, strides: Ints) -> None:
        self._plan, self._shape, self._strides = plan, shape, strides
        self._program: Any = None

    def compile(self) -> Any:
        if 0 in self._shape:
            return None
        with threads.compiling():
            from .program import Program

            self._program = Program(self._plan)
        return self._program

    def __call__(self, data: Sequence[Any], out: Any, limit: int | None) -> Any:
        if out is None:
            out = np.ndarray(self._shape, self._plan.out.dtype, None, 0, self._strides)
        if not out.size:
            return out
        program = self._program or self.compile()
        count = program.traffic // BYTES_PER_THREAD
        count = min(count, limit or settings.threads or threads.default_count()) or 1
        job = np.empty(program.job_words(count), np.int64)
        a, b, x, y = data
        arguments = program.address, count, id(job), id(a), id(b), id(x), id(y), id(out)
        if count == 1:
            program.lead(0, 0, *arguments)
        elif settings.scheduler == "prange" and (lock := threads.prange_lock()):
            with lock:
                program.lead(0, threads.team_kernel("spread").address, *arguments)
        else:
            program.lead(threads.invite(count - 1), 0, *arguments)
        return out
