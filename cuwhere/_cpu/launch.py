"""Fills a program in with one call's numbers, allocates the result and runs the task."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from .._plan.access import Access, Array, Ints
from .._plan.outputs import EXTRACT, Allocation
from .._plan.structure import Pass
from .program import Program
from .team import Task

AHEAD = 2048  # bytes that a stream is prefetched by; the hardware stops at every page
CACHED_BYTES = 3 << 20  # up to this much traffic, prefetching only gets in the way


class Launcher:
    def __init__(self, one_pass: Pass) -> None:
        self._pass = one_pass
        self._program = Program(one_pass) if 0 not in one_pass.plan.shape else None

    def bind(
        self, shape: Ints, signatures: Sequence[Access]
    ) -> Callable[[list[Array], int | None], list[Array]]:
        (output,), (strides,) = self._pass.outputs, self._pass.strides(shape, signatures)
        kind, target = output.kind, output.target
        task = self._program and self._task(self._program, shape, signatures, strides)
        new = (kind.allocation or Allocation)(shape, output.dtype, strides)

        def launch(data: list[Array], threads: int | None) -> list[Array]:
            if kind is EXTRACT:  # it walks over the marks
                out = data[-3]
            elif target is not None:
                out = data[target]
            elif kind.tests:
                out = np.zeros(new.shape, new.dtype)
            else:
                out = np.ndarray(shape, new.dtype, None, 0, strides)
            if task:
                task.run((out, *data), threads)
            return [data[-1] if kind is EXTRACT else out]

        return launch

    def _task(
        self, program: Program, shape: Ints, signatures: Sequence[Access], strides: Ints
    ) -> Task:
        plan = self._pass.plan
        extents = [1, *plan.extents(shape)]
        tiles = math.prod([-(-extent // step) for extent, step in zip(extents, program.steps)])
        traffic = math.prod(extents) * program.traffic
        ahead = AHEAD * (program.prefetches and traffic > CACHED_BYTES)
        words = [program.walk, tiles, program.scratch, program.address, ahead, *extents]
        words += 0, *plan.strides(-1, strides)
        for leaf in program.moving:
            words += 0, *plan.strides(leaf, signatures[leaf].strides)
        return Task(words, program.scratch, traffic, program)
