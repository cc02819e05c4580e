"""Fills a program in with one call's numbers, allocates the result and runs the task."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._plan.access import STRIDES, Ints, Signature
from .._plan.structure import Structure
from .._plan.tape import Sink
from .program import Program
from .team import Task

AHEAD = 2048  # bytes that a stream is prefetched by; the hardware stops at every page
CACHED_BYTES = 3 << 20  # up to this much traffic, prefetching only gets in the way


class Launcher:
    def __init__(self, structure: Structure) -> None:
        self._pass, self._dtype = structure.one_pass, structure.dtype
        self._program = Program(self._pass) if 0 not in self._pass.plan.shape else None

    def bind(
        self, shape: Ints, signatures: Sequence[Signature], strides: Ints
    ) -> Callable[[Sequence[Any], Any, int | None], Any]:
        sink, dtype = self._pass.sink, self._dtype
        task = self._program and self._task(self._program, shape, signatures, strides)

        def store(data: Sequence[Any], out: Any, threads: int | None) -> Any:
            if out is None:
                out = np.ndarray(shape, dtype, None, 0, strides)
            if task:
                task.run((out, *data), threads)
            return out

        def pack(data: Sequence[Any], _: Any, threads: int | None) -> Any:
            if sink is Sink.PACK:
                return store(data, np.zeros((*shape[:-1], -(-shape[-1] // 8)), np.uint8), threads)
            return store(data, np.zeros(-(-math.prod(shape) // 64), np.uint64), threads)

        def extract(data: Sequence[Any], found: Any, threads: int | None) -> Any:
            marks, _, out = found
            store([*data, *found], marks, threads)
            return out

        return store if sink is Sink.STORE else extract if sink is Sink.EXTRACT else pack

    def _task(
        self, program: Program, shape: Ints, signatures: Sequence[Signature], strides: Ints
    ) -> Task:
        plan, slots = self._pass.plan, self._pass.slots
        extents = [1, *plan.extents(shape)]
        tiles = math.prod([-(-extent // step) for extent, step in zip(extents, program.steps)])
        traffic = math.prod(extents) * program.traffic
        ahead = AHEAD * (program.prefetches and traffic > CACHED_BYTES)
        words = [program.walk, tiles, program.scratch, program.address, ahead, *extents]
        words += 0, *plan.strides(-1, strides)
        for leaf in program.moving:
            words += 0, *plan.strides(leaf, signatures[slots[leaf]][STRIDES])
        return Task(words, program.scratch, traffic, program)
