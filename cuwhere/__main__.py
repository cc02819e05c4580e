"""Versions and devices, then each back end checked and timed beside NumPy."""

from __future__ import annotations

import argparse
import functools
import platform
import sys
import timeit
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any

import numpy as np

import cuwhere

from ._cpu.threads import default_count
from ._precompile import COMMON, precompile

Call = Callable[..., Any]


def fill_gaps(missing: np.ndarray, measured: np.ndarray, modelled: np.ndarray) -> np.ndarray:
    filled = measured.copy()
    filled[missing] = 0.8 * modelled[missing] + 0.15
    filled[filled > 0.9] = 0.9
    return filled


def workloads(side: int) -> Iterator[tuple[str, Call, Call, tuple[Any, ...]]]:
    """Each has a name, our call, the plain one, and a condition with two branches."""
    rng = np.random.default_rng(0)
    mask = rng.random((side, side), np.float32) < 0.5
    x, y = rng.random((2, side, side), np.float32)
    images = rng.integers(0, 256, (2, side, side, 3), np.uint8)
    yield "fuse, masked assignment", cuwhere.fuse(fill_gaps), fill_gaps, (mask, x, y)
    yield "where, float32", cuwhere.where, np.where, (mask, x, y)
    yield "where, scalar fill", cuwhere.where, np.where, (mask, x, np.nan)
    yield "where, transposed", cuwhere.where, np.where, (mask, x.T, y)
    yield "where, RGB key", cuwhere.where, np.where, (mask[..., None], *images)


def find_cupy() -> Any:
    try:
        import cupy

        devices = range(cupy.cuda.runtime.getDeviceCount())
    except (ImportError, RuntimeError) as error:
        print(f"devices: none ({str(error).strip().splitlines()[0]})")
        return None
    names = [cupy.cuda.runtime.getDeviceProperties(i)["name"].decode() for i in devices]
    print(f"devices: {', '.join(names)} (CuPy {cupy.__version__})")
    return cupy


def host_times(operands: tuple[Any, ...], ours: Call, theirs: Call) -> str:
    new, old = (
        1e3 * min(timeit.repeat(functools.partial(call, *operands), number=1, repeat=5))
        for call in (ours, theirs)
    )
    return f"{new:7.2f} ms   NumPy {old:7.2f} ms   {old / new:4.1f}x"


def device_times(operands: tuple[Any, ...], ours: Call, theirs: Call | None = None) -> str:
    if sys.modules["cupy"].cuda.runtime.getDeviceProperties(0)["name"] == b"cudasim":
        return "simulated, so not timed"
    from cupyx.profiler import benchmark

    new, old = (
        1e3 * benchmark(call, operands, n_repeat=20).gpu_times.min() if call else 0
        for call in (ours, theirs)
    )
    return f"{new:7.3f} ms" + (f"   CuPy {old:7.3f} ms   {old / new:4.1f}x" if theirs else "")


def main() -> int:
    parser = argparse.ArgumentParser("python -m cuwhere", description=__doc__)
    parser.add_argument(
        "--precompile",
        nargs="*",
        type=np.dtype,
        metavar="DTYPE",
        help=f"instead, fill the host kernels' disk cache (default: {' '.join(COMMON)})",
    )
    dtypes = parser.parse_args().precompile
    cuwhere.options(min_size=0)
    if dtypes is not None:
        return precompile(dtypes or [*map(np.dtype, COMMON)])
    print(
        f"cuwhere {cuwhere.__version__}, NumPy {np.__version__}, Numba {version('numba')}, "
        f"Python {platform.python_version()}\nthreads: {default_count()}"
    )
    cupy, wrong = find_cupy(), 0
    for name, ours, theirs, operands in workloads(2000):
        expected = theirs(*operands).tobytes()
        for on_device in (False, True)[: 1 + bool(cupy)]:
            if on_device:
                operands = tuple(cupy.asarray(o) if np.ndim(o) else o for o in operands)
            exact = ours(*operands).tobytes() == expected
            wrong += not exact
            times = (device_times if on_device else host_times)(operands, ours, theirs)
            backend = cuwhere.explain(*operands).backend
            print(f"{name:24} {backend:5} {'exact' if exact else 'WRONG'}  {times}")
    return int(wrong > 0)


if __name__ == "__main__":
    if status := main():
        sys.exit(status)
