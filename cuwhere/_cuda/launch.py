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

from .._plan.access import CUDA, STRIDES, Ints, Signature
from .._plan.structure import Structure
from .._plan.tape import Sink
from .geometry import NARROW, SPAN, VECTOR_BYTES, Family, Geometry, Tuning, Variant
from .private import by_value, compiled
from .source import OPTIONS, source
from .streams import ordered

tuning = Tuning()

Kernel = Callable[[Ints, Ints, tuple[Any, ...]], None]  # grid, block, arguments
Launch = Callable[[Sequence[Any], Any, int | None], Any]


class Launcher:
    def __init__(self, structure: Structure) -> None:
        self._pass = one_pass = structure.one_pass
        self._dtype, self._device = structure.dtype, structure.device
        self._geometry = Geometry(one_pass, tuning)
        self._block = (self._geometry.threads,)
        self._kernels: dict[Variant, Kernel] = {}
        self._any_length: tuple[Kernel, array[int]] | None = None
        *inputs, out = one_pass.plan.accesses
        self._scalars = [at for at, access in enumerate(inputs) if access.home is not CUDA]
        self._as_it_comes = not self._scalars and one_pass.slots == (*range(one_pass.data_count),)
        self._stores = one_pass.sink is Sink.STORE
        self._in_c_order = structure.axes == tuple(sorted(structure.axes))
        self._borrows = out.exported or any(access.exported for access in inputs)

    def bind(self, shape: Ints, signatures: Sequence[Signature], strides: Ints) -> Launch:
        size, sink = math.prod(shape), self._pass.sink
        numbers = self._numbers(shape, size, signatures, strides) if size else None
        result: tuple[Any, ...] = (shape, self._dtype, None, strides)[
            : 2 if self._in_c_order else 4
        ]
        if not self._stores:
            packed = (*shape[:-1], -(-shape[-1] // 8)) if sink is Sink.PACK else None
            result = (packed, np.uint8) if packed else (-(-size // SPAN) * SPAN // 32, np.uint32)
        launch = self._borrow if self._borrows else self._launch
        return functools.partial(launch, numbers, result)

    def _launch(self, numbers: Any, result: Any, data: Sequence[Any], out: Any, _: Any) -> Any:
        if getDevice() != self._device >= 0:
            with cupy.cuda.Device(self._device):
                return self._launch(numbers, result, data, out, None)
        if out is None:
            out = cupy.ndarray(*result)
        if numbers:
            kernel, grid, geometry = numbers
            if not self._as_it_comes:
                data = self._arranged(data)
            if type(out) is tuple:  # marks, ranks and the result of `extract`
                *found, out = out
                kernel(grid, self._block, (geometry, *data, out, *found))
            else:
                kernel(grid, self._block, (geometry, *data, out))
        return out

    def _borrow(self, numbers: Any, result: Any, data: Sequence[Any], out: Any, _: Any) -> Any:
        with cupy.cuda.Device(self._device if self._device >= 0 else None), ordered([*data, out]):
            return self._launch(numbers, result, data, out, None)

    def _numbers(
        self, shape: Ints, size: int, signatures: Sequence[Signature], strides: Ints
    ) -> tuple[Kernel, Ints, Any]:
        geometry, plan, slots = self._geometry, self._pass.plan, self._pass.slots
        if self._any_length and size * VECTOR_BYTES < NARROW:
            kernel, words = self._any_length
            words = words[:]
            words[0], words[2], blocks = geometry.run_of_packs(size)
            return kernel, (blocks,), by_value(words)
        steps = [plan.strides(at, signatures[slots[at]][STRIDES]) for at in geometry.mapped[:-1]]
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
            return _general_kernel(code, word_count + 2 * len(self._pass.slots) + 2)
        return raw_kernel(code, f"cuwhere_{family}", self._device)

    def _arranged(self, data: Sequence[Any]) -> list[Any]:
        """The tape's leaves as kernel arguments."""
        leaves = [data[slot] for slot in self._pass.slots]
        for at in self._scalars:
            leaves[at] = by_value(array("B", leaves[at].tobytes()))
        return leaves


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
