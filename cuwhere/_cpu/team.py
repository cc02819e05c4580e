"""Sharing one pass among threads, in native code.

Each thread has a seat with its own stretch of tiles, so that it meets the same memory on every
call; when that is done it takes from the others. Helpers touch a job only while its caller is
inside `lead`. So no exception can reach the caller while they write, and they hold no operand.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from numba import prange

from .jit import kernel
from .native import ARRAY_DATA, call, exchange, fetch_add, store, word, yield_processor
from .records import JOB_BYTES, job_at, program_at

# A team is these words, zero at first. One caller at a time has it; others work alone.
TAKEN, OPEN, ROUND, JOB, SEATS, INSIDE = range(0, 48, 8)

CHUNKS_PER_SEAT = 8
# Yields before an idle helper goes to sleep: a fraction of a millisecond, enough to catch the
# next call of a loop without being woken.
PATIENCE = 400


@functools.partial(kernel, no_cpython_wrapper=False, nogil=True)
def lead() -> Callable[..., None]:
    """Arrays come as their `id`, so that one signature serves every dtype and shape."""

    def run(
        team: int,
        spread: int,
        program: int,
        threads: int,
        memory: int,
        a: int,
        b: int,
        x: int,
        y: int,
        out: int,
    ) -> None:
        address = (word(memory + ARRAY_DATA, 0) + 63) & -64
        job, plan = job_at(address, 0), program_at(program, 0)
        shared = threads > 1 and not spread and not exchange(team + TAKEN, 1)
        job.program, job.threads = program, threads if shared or spread else 1
        job.share = -(-plan.tiles // job.threads)
        job.chunk = -(-job.share // CHUNKS_PER_SEAT) if job.threads > 1 else job.share
        job.left, job.right = word(a + ARRAY_DATA, 0), word(b + ARRAY_DATA, 0)
        job.x, job.y = word(x + ARRAY_DATA, 0), word(y + ARRAY_DATA, 0)
        job.out = word(out + ARRAY_DATA, 0)
        for seat in range(job.threads):
            store("i8", address + JOB_BYTES + seat * plan.scratch, 0, 0)
        if spread:
            call(spread, (plan.walk, address, threads))
            return
        if shared:
            store("i8", team + JOB, 0, address)
            store("i8", team + SEATS, 0, 1)
            exchange(team + OPEN, fetch_add(team + ROUND, 1) + 1)
        call(plan.walk, (address, 0))
        if shared:
            exchange(team + OPEN, 0)
            while word(team + INSIDE, 0):
                yield_processor()
            exchange(team + TAKEN, 0)

    return run


@kernel
def assist() -> Callable[..., None]:
    def run(team: int) -> None:
        seen, idle = 0, 0
        while idle < PATIENCE:
            latest = word(team + OPEN, 0)
            idle += 1
            if latest == 0 or latest == seen:
                yield_processor()
                continue
            seen = latest
            fetch_add(team + INSIDE, 1)
            if word(team + OPEN, 0) == latest:  # still open, so its caller now waits for us
                address, seat = word(team + JOB, 0), fetch_add(team + SEATS, 1)
                job = job_at(address, 0)
                if seat < job.threads:
                    call(program_at(job.program, 0).walk, (address, seat))
                    idle = 0
            fetch_add(team + INSIDE, -1)

    return run


@functools.partial(kernel, parallel=True, _nrt=True, no_rewrites=False)
def spread() -> Callable[..., None]:
    def run(walk: int, job: int, threads: int) -> None:
        for seat in prange(threads):
            call(walk, (job, seat))

    return run
