"""Fills a program in with one call's numbers, allocates the results and runs the task."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from time import perf_counter

import numpy as np

from .._plan.access import Access, Ints
from .._plan.outputs import EXTRACT, STORE, Output
from .._plan.structure import Pass
from .program import Program
from .records import AHEAD
from .team import Task
from .tiers import Tiers

CACHED_BYTES = 3 << 20  # up to this much traffic, prefetching only gets in the way

Arrays = Sequence[np.ndarray]
Run = Callable[[tuple[np.ndarray, ...], int | None], None]


class Launcher:
    def __init__(self, one_pass: Pass) -> None:
        self._pass = one_pass
        self.tiers = Tiers(one_pass) if 0 not in one_pass.plan.shape else None

    def compile(self) -> None:
        """Now, and not once the pass is hot."""
        if self.tiers and self.tiers.price < math.inf:
            self.tiers.spent += self.tiers.price
            self.tiers.current()

    def bind(
        self, shape: Ints, signatures: Sequence[Access]
    ) -> Callable[[Arrays, int | None], list[np.ndarray]]:
        outputs, strides = self._pass.outputs, self._pass.strides(shape, signatures)
        run = self._runner(functools.partial(self._task, shape, signatures, strides))

        def extract(data: Arrays, threads: int | None) -> list[np.ndarray]:
            *_, marks, _, items = data
            run((marks, *data), threads)
            return [items]

        if outputs[0].kind is EXTRACT:
            return extract
        makers = [_maker(output, shape, own) for output, own in zip(outputs, strides)]

        def launch(data: Arrays, threads: int | None) -> list[np.ndarray]:
            results = [make(data) for make in makers]
            run((*results, *data), threads)
            return results

        return launch

    def _runner(self, task_for: Callable[[Program], Task]) -> Run:
        tiers = self.tiers
        if tiers is None:
            return lambda *_: None
        tasks = {tiers.interpreted: task_for(tiers.interpreted)}
        if tiers.price == math.inf:
            return tasks[tiers.interpreted].run

        def run(arrays: tuple[np.ndarray, ...], threads: int | None) -> None:
            program = tiers.current()
            task = tasks.get(program) or tasks.setdefault(program, task_for(program))
            start = perf_counter()
            task.run(arrays, threads)
            tiers.spent += perf_counter() - start

        return run

    def _task(
        self, shape: Ints, signatures: Sequence[Access], strides: Sequence[Ints], program: Program
    ) -> Task:
        plan = self._pass.plan
        extents = [1, *plan.extents(shape)]
        tiles = math.prod([-(-extent // step) for extent, step in zip(extents, program.steps)])
        traffic = math.prod(extents) * program.traffic
        ahead = AHEAD * (program.prefetches and traffic > CACHED_BYTES)
        words = [program.walk, tiles, program.scratch, program.address, ahead, *extents]
        for at in program.moving:
            is_input = at < plan.input_count
            own = signatures[at].strides if is_input else strides[at - plan.input_count]
            words += 0, *plan.strides(at, own)
        return Task(words, program.scratch, traffic, program)


def _maker(output: Output, shape: Ints, strides: Ints) -> Callable[[Arrays], np.ndarray]:
    """From a call's data to the array that this output writes."""
    target, kind = output.target, output.kind
    if target is not None:
        return lambda data: data[target]
    assert kind.allocation
    shape, dtype, steps = kind.allocation(shape, output.dtype, strides)
    if kind is STORE:
        return lambda _: np.ndarray(shape, dtype, None, 0, steps)
    return lambda _: np.zeros(shape, dtype)
