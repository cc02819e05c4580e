"""Allocates the result and launches one kernel, on the operands' device and current stream."""

from __future__ import annotations

import functools
import math
from array import array
from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np
from cupy.cuda.runtime import getDevice

from .._plan.access import CUDA, Access, Array, Ints
from .._plan.outputs import EXTRACT, Allocation
from .._plan.structure import Pass
from .geometry import NARROW, VECTOR_BYTES, Family, Geometry, Tuning, Variant
from .private import by_value, compiled
from .source import OPTIONS, source
from .streams import ordered

tuning = Tuning()

Kernel = Callable[[Ints, Ints, tuple[Any, ...]], None]  # grid, block, arguments
Launch = Callable[[list[Array], int | None], list[Array]]


class Launcher:
    def __init__(self, one_pass: Pass) -> None:
        self._pass, self._device = one_pass, one_pass.device
        self._geometry = Geometry(one_pass, tuning)
        self._block = (self._geometry.threads,)
        self._kernels: dict[Variant, Kernel] = {}
        self._any_length: tuple[Kernel, array[int]] | None = None
        *inputs, out = one_pass.plan.accesses
        self._scalars = [at for at, access in enumerate(inputs) if access.home is not CUDA]
        (self._output,), (axes,) = one_pass.outputs, one_pass.axes
        self._in_c_order = axes == tuple(sorted(axes))
        self._borrows = out.exported or any(access.exported for access in inputs)

    def bind(self, shape: Ints, signatures: Sequence[Access]) -> Launch:
        size, output = math.prod(shape), self._output
        (strides,) = self._pass.strides(shape, signatures)
        numbers = self._numbers(shape, size, signatures, strides) if size else None
        new = (output.kind.allocation or Allocation)(shape, output.dtype, strides)
        result: tuple[Any, ...] | None = new[:2] if self._in_c_order else (*new[:2], None, strides)
        if output.target is not None or output.kind is EXTRACT:
            result = None
        launch = self._borrow if self._borrows else self._launch
        return functools.partial(launch, numbers, result)

    def _launch(self, numbers: Any, result: Any, data: list[Array], _: int | None) -> list[Array]:
        if getDevice() != self._device >= 0:
            with cupy.cuda.Device(self._device):
                return self._launch(numbers, result, data, None)
        if result:
            data.append(cupy.ndarray(*result))
        out = data[-1]
        if numbers:
            kernel, grid, geometry = numbers
            for at in self._scalars:
                data[at] = by_value(array("B", data[at].tobytes()))
            if self._output.kind is EXTRACT:  # the result, then the marks and their ranks
                data.insert(-2, data.pop())
            kernel(grid, self._block, (geometry, *data))
        return [out]

    def _borrow(self, numbers: Any, result: Any, data: list[Array], _: int | None) -> list[Array]:
        with cupy.cuda.Device(self._device if self._device >= 0 else None), ordered(data):
            return self._launch(numbers, result, data, None)

    def _numbers(
        self, shape: Ints, size: int, signatures: Sequence[Access], strides: Ints
    ) -> tuple[Kernel, Ints, Any]:
        geometry, plan = self._geometry, self._pass.plan
        if self._any_length and size * VECTOR_BYTES < NARROW:
            kernel, words = self._any_length
            words = words[:]
            words[0], words[2], blocks = geometry.run_of_packs(size)
            return kernel, (blocks,), by_value(words)
        steps = [plan.strides(at, signatures[at].strides) for at in geometry.mapped[:-1]]
        steps.append(plan.strides(-1, strides))
        variant, blocks, numbers = geometry.numbers(plan.extents(shape), steps)
        words = array("q", numbers)
        if variant not in self._kernels:
            self._kernels[variant] = self._compile(variant, len(words))
            if geometry.serves_any_length(variant):
                self._any_length = self._kernels[variant], words
        return self._kernels[variant], (blocks,), by_value(words)

    def _compile(self, variant: Variant, word_count: int) -> Kernel:
        code, family = source(self._pass, self._geometry, variant), self._geometry.family
        if family is Family.GENERAL:
            return _general_kernel(code, word_count + 2 * len(self._pass.plan.accesses))
        return raw_kernel(code, f"cuwhere_{family}", self._device)


@functools.cache
def raw_kernel(code: str, name: str, device: int) -> Kernel:
    with cupy.cuda.Device(device if device >= 0 else None):
        return compiled(code, name, OPTIONS)


@functools.cache
def _general_kernel(code: str, count: int) -> Kernel:
    """An ElementwiseKernel takes no structs, so all its arguments come as 64-bit words."""
    names = [f"w{i}" for i in range(count)]
    kernel = cupy.ElementwiseKernel(
        ", ".join(f"uint64 {name}" for name in names),
        "",
        "cuwhere::general(cuwhere::bit_cast<cuwhere::Arguments>(words), i)",
        "cuwhere_general",
        preamble=code,
        loop_prep=f"const unsigned long long words[] = {{{', '.join(names)}}}",
        options=OPTIONS,
        no_return=True,
    )

    def launch(_grid: Ints, _block: Ints, arguments: tuple[Any, ...]) -> None:
        parts = (
            a.data.ptr.to_bytes(8, "little") if isinstance(a, cupy.ndarray) else a.memory.tobytes()
            for a in arguments
        )
        words = np.frombuffer(b"".join(part.ljust(16, b"\0") for part in parts), np.uint64)
        kernel(*words, size=int(words[0]))

    return launch
