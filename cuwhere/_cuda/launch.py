"""Allocates the result and launches one kernel, on the operands' device and current stream."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from .._access import Ints
from .._plan import Plan
from .geometry import Geometry, Tuning
from .source import OPTIONS, source

tuning = Tuning()


class Launcher:
    def __init__(self, plan: Plan, shape: Ints, strides: Ints) -> None:
        self._plan, self._shape, self._strides = plan, shape, strides
        self._launch: Any = None

    def compile(self) -> Any:
        if 0 in self._shape:
            return None
        geometry = Geometry(self._plan, tuning)
        words = np.array(geometry.words(), np.uint64)
        if geometry.family == "general":
            kernel = _elementwise_kernel(source(geometry), len(words) + 10)
            launch = functools.partial(_launch_general, kernel, [*words], geometry.count)
        else:
            kernel = _raw_kernel(source(geometry), geometry.family, self._plan.out.device)
            # CuPy passes a one-element array by value.
            struct = words.view([("words", np.uint64, words.shape)])
            grid, block = (geometry.blocks,), (geometry.threads,)

            def launch(*operands: Any) -> None:  # type: ignore[misc]
                kernel(grid, block, (struct, *operands))

        self._launch = launch
        return launch

    def __call__(self, data: Sequence[Any], out: Any, _threads: int | None) -> Any:
        device = self._plan.out.device
        if cupy.cuda.runtime.getDevice() != device:
            with cupy.cuda.Device(device):
                return self(data, out, None)
        if out is None:
            out = cupy.ndarray(self._shape, self._plan.out.dtype, None, self._strides)
        if out.size:
            (self._launch or self.compile())(*data, out)
        return out


@functools.cache
def _raw_kernel(code: str, family: str, device: int) -> Any:
    with cupy.cuda.Device(device):
        return cupy.RawKernel(code, f"cuwhere_{family}", OPTIONS).kernel


@functools.cache
def _elementwise_kernel(code: str, count: int) -> Any:
    names = [f"w{i}" for i in range(count)]
    return cupy.ElementwiseKernel(
        ", ".join(f"uint64 {name}" for name in names),
        "",
        "cuwhere::general(cuwhere::bit_cast<cuwhere::Arguments>(words), i)",
        "cuwhere_general",
        preamble=code,
        loop_prep=f"const unsigned long long words[] = {{{', '.join(names)}}}",
        options=OPTIONS,
        no_return=True,
    )


def _launch_general(kernel: Any, geometry: list[Any], size: int, *operands: Any) -> None:
    pointers_or_values = (
        operand.tobytes()
        if isinstance(operand, np.ndarray)
        else operand.data.ptr.to_bytes(8, "little")
        for operand in operands
    )
    words = np.frombuffer(b"".join(raw.ljust(16, b"\0") for raw in pointers_or_values), np.uint64)
    kernel(*geometry, *words, size=size)
