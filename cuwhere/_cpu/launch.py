"""Fills a program in with one call's numbers, allocates the results and runs the task."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from time import perf_counter

import numpy as np

from .._plan.access import Access, Ints
from .._plan.interrupts import Caller, delivering
from .._plan.outputs import EXTRACT, STORE, Output
from .._plan.structure import Pass
from . import spare, system
from .cache import has_feature
from .folding import Folding, Run
from .program import Program
from .records import AHEAD
from .team import Task
from .threads import thread_count
from .tiers import Tiers

CACHED_BYTES = 3 << 20  # up to this much traffic, prefetching only gets in the way
LAST_CACHE_BYTES, MOST_CACHES = 24 << 20, 16  # what a group of AMD's cores can keep, and how many

Arrays = Sequence[np.ndarray]
Outputs = list[np.ndarray]


class Launcher:
    def __init__(self, one_pass: Pass) -> None:
        self._pass, self._reduces = one_pass, bool(one_pass.folds)
        self.tiers = Tiers(one_pass) if 0 not in one_pass.plan.shape else None

    def compile(self) -> None:
        """Now, and not once the pass is hot."""
        if self.tiers and self.tiers.price < math.inf:
            self.tiers.spent += self.tiers.price
            self.tiers.current()

    def bind(self, shape: Ints, signatures: Sequence[Access]) -> Callable[..., Outputs]:
        outputs, strides = self._pass.outputs, self._pass.strides(shape, signatures)
        folding = Folding(self._pass, shape) if self._reduces else None
        run = self._runner(shape, signatures, strides, folding)
        _, kind, dtype, _, _, target, _ = outputs[0]
        new = spare.maker(shape, dtype, strides[0])

        def store(data: Arrays, threads: int | None, results: Outputs | None = None) -> Outputs:
            out = new() if target is None else data[target]
            made = [out]
            run((out, *data), threads, delivering(made, results))
            return made

        def extract(data: Arrays, threads: int | None, results: Outputs | None = None) -> Outputs:
            *_, marks, _, items = data
            made = [items]
            run((marks, *data), threads, delivering(made, results))
            return made

        if kind is EXTRACT:
            return extract
        if kind is STORE and len(outputs) == 1:  # the same as below, a microsecond sooner
            return store
        makers = [_maker(output, shape, axes) for output, axes in zip(outputs, self._pass.axes)]

        def launch(data: Arrays, threads: int | None, results: Outputs | None = None) -> Outputs:
            made = [make(data) for make in makers]
            if folding:
                folding.run(run, made, data, threads, results)
            else:
                run((*made, *data), threads, delivering(made, results))
            return made

        return launch

    def _runner(
        self,
        shape: Ints,
        signatures: Sequence[Access],
        strides: Sequence[Ints],
        folding: Folding | None,
    ) -> Run:
        tiers = self.tiers
        if tiers is None:
            return lambda *_: None
        first = self._task(tiers.interpreted, False, shape, signatures, strides, folding)
        is_large = math.prod(shape) * tiers.interpreted.traffic > CACHED_BYTES
        may_bypass = is_large and _bypasses(_footprint(self._pass, shape, signatures))
        if tiers.price == math.inf and not may_bypass:
            return first.run
        tasks = {(tiers.interpreted, False): first}
        stores = [at for at, output in enumerate(self._pass.outputs) if output.kind is STORE]

        def run(arrays: tuple[np.ndarray, ...], threads: int | None, call: Caller) -> None:
            # The system clears a new page through the cache, where a plain store then finds it.
            bypasses = may_bypass and all(_is_resident(arrays[at]) for at in stores)
            key = tiers.current(), bypasses
            if key not in tasks:
                tasks[key] = self._task(*key, shape, signatures, strides, folding)
            start = perf_counter()
            tasks[key].run(arrays, threads, call)
            tiers.spent += perf_counter() - start

        return run

    def _task(
        self,
        program: Program,
        bypasses: bool,
        shape: Ints,
        signatures: Sequence[Access],
        strides: Sequence[Ints],
        folding: Folding | None,
    ) -> Task:
        plan = self._pass.plan
        extents = [1, *plan.extents(shape)]
        tiles = math.prod([-(-extent // step) for extent, step in zip(extents, program.steps)])
        traffic = math.prod(extents) * program.traffic
        ahead = AHEAD * (program.prefetches and traffic > CACHED_BYTES)
        record, scratch = 0, program.scratch
        if folding:
            tiles = folding.units
            record, scratch = folding.describe(scratch, len(strides) + len(signatures))
        words = [program.walk, tiles, scratch, program.address, ahead, bypasses, *extents]
        inputs = plan.input_count
        for at in program.moving:
            own = signatures[at].strides if at < inputs else strides[at - inputs]
            words += 0, *plan.strides(at, own)
        words.append(record)
        return Task(words, scratch, traffic, program)


def _footprint(one_pass: Pass, shape: Ints, signatures: Sequence[Access]) -> int:
    """Estimate the bytes that a pass touches. More than two inputs of one dtype and size are
    taken for views of the same arrays, as in a stencil."""
    inputs = [access for access in signatures[: one_pass.plan.input_count] if not access.virtual]
    sizes = Counter(
        (a.dtype, a.width * math.prod([n for n, stride in zip(a.shape, a.strides) if stride]))
        for a in inputs
    )
    read = sum([size * min(count, 2) for (_, size), count in sizes.items()])
    widths = [output.dtype.itemsize for output in one_pass.outputs if output.kind is STORE]
    return read + math.prod(shape) * sum(widths)


def _bypasses(footprint: int) -> bool:
    """Return whether to write past the cache. That pays on AMD's cores, once a pass overflows
    every cache that its threads may have; on others it can be slower than a plain store."""
    caches = min(max(thread_count(), 2), MOST_CACHES)
    return footprint > caches * LAST_CACHE_BYTES and has_feature("sse4a")


def _is_resident(array: np.ndarray) -> bool:
    return system.is_resident(array.ctypes.data + array.nbytes // 2)


def _maker(output: Output, shape: Ints, axes: Ints) -> Callable[[Arrays], np.ndarray]:
    """From a call's data to the array that this output writes."""
    target, kind = output.target, output.kind
    if target is not None:
        return lambda data: data[target]
    new = output.allocation(shape, axes)
    assert new
    shape, dtype, steps = new
    is_written_whole = kind is STORE or kind.fold
    make = spare.maker(shape, dtype, steps) if is_written_whole else spare.zeros_maker(shape, dtype)
    return lambda _: make()
