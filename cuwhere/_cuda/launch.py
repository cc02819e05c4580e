"""Allocates the results and launches one kernel, on the operands' device and current stream."""

from __future__ import annotations

import functools
import itertools
import math
from array import array
from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np
from cupy.cuda.runtime import getDevice

from .._plan.access import CUDA, Access, Array, Data, Ints
from .._plan.folds import Nest
from .._plan.interrupts import Caller, delivering
from .._plan.outputs import COUNT, EXTRACT, STORE, Output
from .._plan.structure import Pass
from . import folding
from .geometry import NARROW, VECTOR_BYTES, Family, Geometry, Tuning, Variant
from .private import ByValue, Kernel, by_value, compiled
from .source import OPTIONS, source
from .streams import is_capturing, ordered

tuning = Tuning()
_NO_PARTS = by_value(array("q", [0]))

Start = Callable[[Caller, Ints, Ints, tuple[Any, ...]], object]  # then grid, block and arguments
Ready = tuple[Start, Ints, ByValue]  # with its grid and its geometry
# An output: where it is among the call's data, the arguments of `cupy.ndarray`, or what makes it.
Destination = int | tuple[Any, ...] | Callable[[], Array]


class Launcher:
    def __init__(self, one_pass: Pass) -> None:
        self._pass, self._device, plan = one_pass, one_pass.device, one_pass.plan
        self._geometry = Geometry(one_pass, tuning)
        self._block = (self._geometry.threads,)
        self._kernels: dict[Variant, Start] = {}
        self._resident: dict[Variant, int] = {}  # blocks that run at once, of a reduction's kernel
        self._any_length: tuple[Start, array[int]] | None = None
        self._scalars = [at for at, access in enumerate(plan.inputs) if access.home is not CUDA]
        self._counts = [at for at, output in enumerate(one_pass.outputs) if output.kind is COUNT]
        # The commonest outputs take no more than the shape to allocate.
        is_plain = [
            o.kind is STORE and o.target is None and axes == tuple(sorted(axes))
            for o, axes in zip(one_pass.outputs, one_pass.axes)
        ]
        self._outputs = [*zip(one_pass.outputs, one_pass.axes, is_plain)]
        # `extract` reads its marks and their ranks too.
        self._input_count = plan.input_count + 2 * (one_pass.outputs[0].kind is EXTRACT)
        self._borrows = any(access.exported for access in plan.accesses)

    def bind(self, shape: Ints, signatures: Sequence[Access]) -> Callable[..., list[Array]]:
        size = math.prod(shape)
        destinations: list[Destination] = []
        for output, axes, is_plain in self._outputs:
            destinations.append(
                (shape, output.dtype) if is_plain else _destination(output, shape, axes)
            )
        ready = self._ready(shape, size, signatures, destinations) if size else None
        launch = self._borrow if self._borrows else self._launch
        return functools.partial(launch, ready, destinations)

    def _launch(
        self,
        ready: Ready | None,
        destinations: list[Destination],
        data: Data,
        _: int | None,
        results: list[Array] | None = None,
    ) -> list[Array]:
        if getDevice() != self._device >= 0:
            with cupy.cuda.Device(self._device):
                return self._launch(ready, destinations, data, None, results)
        made = []
        for where in destinations:
            if type(where) is tuple:
                made.append(cupy.ndarray(*where))
            else:
                made.append(data[where] if isinstance(where, int) else where())  # type: ignore[operator]
        for at in self._counts:
            made[at].data.memset_async(0, made[at].nbytes)
        if ready:
            kernel, grid, geometry = ready
            for at in self._scalars:
                data[at] = _scalar(data[at].tobytes())
            data[self._input_count :] = made
            kernel(delivering(made, results), grid, self._block, (geometry, *data))
        return made

    def _borrow(
        self,
        ready: Ready | None,
        destinations: list[Destination],
        data: Data,
        _: int | None,
        results: list[Array] | None = None,
    ) -> list[Array]:
        with cupy.cuda.Device(self._device if self._device >= 0 else None), ordered(data):
            return self._launch(ready, destinations, data, None, results)

    def _ready(
        self, shape: Ints, size: int, signatures: Sequence[Access], destinations: list[Destination]
    ) -> Ready:
        geometry, plan = self._geometry, self._pass.plan
        if self._any_length and size * VECTOR_BYTES < NARROW:
            kernel, words = self._any_length
            words = words[:]
            words[0], words[2], blocks = geometry.run_of_packs(size)
            return kernel, (blocks,), by_value(words)
        inputs, strides = plan.input_count, self._pass.strides(shape, signatures)
        steps = [
            plan.strides(at, signatures[at].strides if at < inputs else strides[at - inputs])
            for at in geometry.mapped
        ]
        nest = folding.nest_for(self._pass, shape) if geometry.family is Family.REDUCE else None
        course = nest and folding.course_through(nest, geometry, len(self._pass.folds))
        variant, blocks, numbers = geometry.numbers(plan.extents(shape), steps, course)
        words = array("q", numbers)
        if variant not in self._kernels:
            self._kernels[variant] = self._compile(variant, len(words))
            if geometry.serves_any_length(variant):
                self._any_length = self._kernels[variant], words
        # CuPy makes the general kernel's grid itself, from the count of items.
        grid = size if geometry.family is Family.GENERAL else blocks
        kernel = self._kernels[variant]
        if nest:
            kernel = self._reducing(kernel, variant, nest, destinations)
        return kernel, (grid,), by_value(words)

    def _reducing(
        self, kernel: Start, variant: Variant, nest: Nest, destinations: list[Destination]
    ) -> Start:
        """Return what starts the kernel with its nest, and again if there are parts to join."""
        if variant not in self._resident:
            function = raw_kernel(*self._source(variant), self._device)
            self._resident[variant] = _resident_blocks(function, self._block[0], self._device)
        plan = self._pass, nest, variant, self._block[0], self._resident[variant]
        launches, part_bytes = folding.launches(*plan)
        nests = [((blocks,), by_value(array("q", words))) for blocks, words in launches]
        last = max(self._pass.folds)
        if part_bytes:
            destinations[last] = functools.partial(_with_parts, part_bytes, *destinations[last])  # type: ignore[misc]
        from_end = last - len(destinations)

        def start(call: Caller, grid: Ints, block: Ints, arguments: tuple[Any, ...]) -> None:
            parts = _parts_for(arguments[from_end], part_bytes) if part_bytes else _NO_PARTS

            def together(function: Kernel, *_: object) -> None:
                """One C call, so that no interrupt comes between the launches."""
                starts = [(grid, block, (*arguments, parts, nest)) for grid, nest in nests]
                call(list, itertools.starmap(function, starts))

            kernel(together, grid, block, arguments)

        return start

    def _source(self, variant: Variant) -> tuple[str, str]:
        """Return the kernel's code and its name."""
        return source(self._pass, self._geometry, variant), f"cuwhere_{self._geometry.family}"

    def _compile(self, variant: Variant, word_count: int) -> Start:
        code, name = self._source(variant)
        if self._geometry.family is Family.GENERAL:
            return _general_kernel(code, word_count + 2 * len(self._pass.plan.accesses))
        kernel = raw_kernel(code, name, self._device)
        return lambda call, grid, block, arguments: call(kernel, grid, block, arguments)


def _destination(output: Output, shape: Ints, axes: Ints) -> Destination:
    if output.target is not None:
        return output.target
    new = output.allocation(shape, axes)
    return -1 if new is None else (new.shape, new.dtype, None, new.strides)


def _with_parts(size: int, shape: Ints, dtype: np.dtype, _: None, strides: Ints) -> Array:
    """Return a reduction's result. A CUDA graph writes its parts again at every launch, so under
    capture they lie before it in the same memory, and last as long."""
    if not is_capturing(-1):
        return cupy.ndarray(shape, dtype, None, strides)
    memory = cupy.cuda.alloc(size + math.prod(shape) * dtype.itemsize)
    return cupy.ndarray(shape, dtype, memory + size, strides)


def _parts_for(result: Array, size: int) -> cupy.cuda.MemoryPointer:
    """Return the memory for the parts of a result that `_with_parts` has made."""
    return result.data - size if is_capturing(-1) else cupy.cuda.alloc(size)


def _resident_blocks(function: Any, threads: int, device: int) -> int:
    """Return how many blocks of this kernel the device runs at once."""
    with cupy.cuda.Device(device if device >= 0 else None) as card:
        each = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(function.ptr, threads, 0)
        return each * card.attributes["MultiProcessorCount"]


@functools.lru_cache(maxsize=1024)
def _scalar(item: bytes) -> ByValue:
    return by_value(array("B", item))


@functools.cache
def raw_kernel(code: str, name: str, device: int) -> Kernel:
    with cupy.cuda.Device(device if device >= 0 else None):
        return compiled(code, name, OPTIONS)


@functools.cache
def _general_kernel(code: str, count: int) -> Start:
    """An ElementwiseKernel takes no structs, so all its arguments come as 64-bit words."""
    names = [f"w{i}" for i in range(count)]
    kernel = cupy.ElementwiseKernel(
        ", ".join(f"uint64 {name}" for name in names),
        "",
        "cuwhere::general(arguments, i)",
        "cuwhere_general",
        preamble=code,
        loop_prep=f"""const unsigned long long words[] = {{{", ".join(names)}}};
            const auto arguments = cuwhere::bit_cast<cuwhere::Arguments>(words);
            cuwhere::open_counts()""",
        after_loop="cuwhere::close_counts(cuwhere::operands_of(arguments))",
        options=OPTIONS,
        no_return=True,
    )

    def launch(call: Caller, grid: Ints, _block: Ints, arguments: tuple[Any, ...]) -> None:
        parts = (
            a.data.ptr.to_bytes(8, "little") if isinstance(a, cupy.ndarray) else a.memory.tobytes()
            for a in arguments
        )
        words = np.frombuffer(b"".join(part.ljust(16, b"\0") for part in parts), np.uint64)
        call(functools.partial(kernel, size=grid[0]), *words)

    return launch
