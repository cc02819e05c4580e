"""Sharing one task among threads, in native code.

Each thread has a seat with its own stretch of tiles, so that it meets the same memory on every
call; when that is done it takes from the others. Helpers touch a job only while its caller is
inside `lead`. So no exception can reach the caller while they write, and they hold no operand.

Every word that threads share is read and written by sequentially consistent atomics, or is
published by one, so nothing here relies on the ordering of x86.
"""

from __future__ import annotations

from collections.abc import Callable

from numba import prange
from numba.core.ccallback import CFunc

from ..records import ARRAY_DATA, CLAIMED, IS_SET_UP, JOB_BYTES, MODE, MODE_BYTES
from .jit import c_function
from .native import call, exchange, fetch_add, job_at, least, stack, store, task_at, word

# A team is these words, zero at first but for the function that yields the processor. One caller
# at a time has it; others work alone.
YIELD, TAKEN, OPEN, ROUND, JOB, SHARE, SEATS, INSIDE = range(0, 64, 8)

CHUNKS_PER_SEAT = 8
# Yields before an idle helper goes to sleep: a millisecond or two, enough to catch the next pass
# of a fused function. Being woken costs more than a helper saves on 250,000 items.
PATIENCE = 2000


def lead() -> Callable[..., None]:
    """`memory` is an array object, so that Python need not ask for its address."""

    def run(
        team: int, spread: int, share: int, threads: int, task: int, memory: int, arrays: int
    ) -> None:
        address = (word(memory + ARRAY_DATA, 0) + 63) & -64
        job, work = job_at(address, 0), task_at(task, 0)
        shared = threads > 1 and not spread and not exchange(team + TAKEN, 1)
        job.task, job.arrays, job.threads = task, arrays, threads if shared or spread else 1
        job.share, job.done = -(-work.tiles // job.threads), 0
        job.chunk = -(-job.share // CHUNKS_PER_SEAT) if job.threads > 1 else job.share
        for seat in range(job.threads):
            store("i8", address + JOB_BYTES + seat * work.scratch, CLAIMED, 0)
            store("i8", address + JOB_BYTES + seat * work.scratch, IS_SET_UP, 0)
        if job.threads > 1:
            call(work.get_mode, (address + MODE,))
        if spread:
            call(spread, (share, address, threads))
            return
        if shared:
            store("i8", team + JOB, 0, address)
            store("i8", team + SHARE, 0, share)
            store("i8", team + SEATS, 0, 1)
            exchange(team + OPEN, fetch_add(team + ROUND, 1) + 1)
        call(share, (address, 0))
        if shared:
            exchange(team + OPEN, 0)
            while word(team + INSIDE, 0):
                call(word(team + YIELD, 0), (0,))
            exchange(team + TAKEN, 0)

    return run


def share() -> Callable[..., None]:
    """Each thread works in the caller's floating-point mode, and then takes back its own."""

    def run(address: int, seat: int) -> None:
        job = job_at(address, 0)
        task, seats, turn = task_at(job.task, 0), address + JOB_BYTES, 0
        own_mode = stack(MODE_BYTES)
        if job.threads > 1:
            call(task.get_mode, (own_mode,))
            call(task.set_mode, (address + MODE,))
        while turn < job.threads:
            owner = (seat + turn) % job.threads
            taken = fetch_add(seats + owner * task.scratch, job.chunk)
            first = owner * job.share + taken
            count = least(job.chunk, least(job.share - taken, task.tiles - first))
            if count > 0:
                call(task.function, (address, seats + seat * task.scratch, first, count))
            else:
                turn += 1
        if job.threads > 1:
            call(task.set_mode, (own_mode,))

    return run


def assist() -> Callable[..., None]:
    def run(team: int) -> None:
        seen, idle = 0, 0
        while idle < PATIENCE:
            latest = word(team + OPEN, 0)
            idle += 1
            if latest == 0 or latest == seen:
                call(word(team + YIELD, 0), (0,))
                continue
            seen = latest
            fetch_add(team + INSIDE, 1)
            if word(team + OPEN, 0) == latest:  # still open, so its caller now waits for us
                address, seat = word(team + JOB, 0), fetch_add(team + SEATS, 1)
                if seat < job_at(address, 0).threads:
                    call(word(team + SHARE, 0), (address, seat))
                    idle = 0
            fetch_add(team + INSIDE, -1)

    return run


def spread() -> CFunc:
    def run(share: int, job: int, threads: int) -> None:
        for seat in prange(threads):
            call(share, (job, seat))

    return c_function(run, parallel=True, _nrt=True, no_rewrites=False)
