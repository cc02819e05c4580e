"""Each implementation as a call without arguments, on its own arrays, allocation included.

A builder raises NotImplementedError, which asv takes as a skip, if it cannot do a workload.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

import cuwhere

from .workloads import Operands, input_bytes

Call = Callable[[], Any]
HOST = ["cuwhere", "stream", "numpy", "numexpr", "torch", "jax"]
DEVICE = ["cuwhere", "copy", "cupy.where", "cupy.fuse", "torch"]


def require(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise NotImplementedError(f"{name} is not installed") from error


def check(result: Any, expected: np.ndarray) -> None:
    result = result.cpu() if hasattr(result, "cpu") else result
    result = np.asarray(result.get() if hasattr(result, "get") else result)
    if (result.shape, result.dtype) != (expected.shape, expected.dtype) or not np.array_equal(
        *(a.view(f"u{a.itemsize}") for a in (result, expected))
    ):
        raise AssertionError("the result differs from NumPy's")


def on_host(name: str, operands: Operands, expected: np.ndarray) -> Call:
    if name == "stream":
        from .stream import stream

        return stream(input_bytes(operands), expected.nbytes)
    if name in ("cuwhere", "numpy"):
        call: Call = functools.partial(cuwhere.where if name == "cuwhere" else np.where, *operands)
    else:
        call = {"numexpr": _numexpr, "torch": _torch, "jax": _jax}[name](operands, expected.dtype)
    check(call(), expected)
    return call


def _numexpr(operands: Operands, dtype: np.dtype) -> Call:
    numexpr = require("numexpr")
    if dtype.itemsize < 4:
        raise NotImplementedError(f"numexpr has no {dtype}")
    c, x, y = (o if np.ndim(o) else dtype.type(o) for o in operands)
    text = "where(c, x, y)" if c.dtype == bool else "where(c != 0, x, y)"
    return functools.partial(numexpr.evaluate, text, {"c": c, "x": x, "y": y})


def _torch(operands: Operands, _: np.dtype) -> Call:
    torch = require("torch")
    c, x, y = (torch.from_dlpack(o) if np.ndim(o) else o for o in operands)
    return lambda: torch.where(c.bool(), x, y)


def _jax(operands: Operands, _: np.dtype) -> Call:
    jax = require("jax")
    jax.config.update("jax_enable_x64", True)
    if any(np.ndim(o) == 1 and not o.flags.contiguous for o in operands):
        raise NotImplementedError("JAX has no views, and would read a compact copy")
    placed = [jax.device_put(o, jax.devices("cpu")[0]) if np.ndim(o) else o for o in operands]
    where = jax.jit(jax.numpy.where)
    return lambda: where(*placed).block_until_ready()


def gpu() -> Any:
    """CuPy, if it has a device."""
    cupy = require("cupy")
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise NotImplementedError("no GPU") from error
    return cupy


def gpu_name() -> str:
    return gpu().cuda.runtime.getDeviceProperties(0)["name"].decode()


def to_device(operands: Operands) -> Operands:
    """Views stay views, of one copy of their base."""
    cupy, bases = gpu(), {}

    def place(array: Any) -> Any:
        if not np.ndim(array):
            return array
        base = array if array.base is None else array.base
        if id(base) not in bases:
            bases[id(base)] = cupy.asarray(base)
        memory = bases[id(base)].data + (array.ctypes.data - base.ctypes.data)
        return cupy.ndarray(array.shape, array.dtype, memory, array.strides)

    c, x, y = map(place, operands)
    return c, x, y


def on_device(name: str, placed: Operands, expected: np.ndarray) -> Call:
    cupy = gpu()
    if name == "copy":  # of as many bytes, read and written, as the workload moves
        return cupy.ones((input_bytes(placed) + expected.nbytes) // 2, np.uint8).copy
    if name == "torch":
        if not require("torch").cuda.is_available():
            raise NotImplementedError("PyTorch sees no GPU")
        call = _torch(placed, expected.dtype)
    elif name == "cupy.fuse":
        typed = [o if np.ndim(o) else expected.dtype.type(o) for o in placed]
        fused = cupy.fuse(kernel_name="fused")(lambda c, x, y: cupy.where(c != 0, x, y))
        call = functools.partial(fused, *typed)
    else:
        call = functools.partial(cuwhere.where if name == "cuwhere" else cupy.where, *placed)
    check(call(), expected)
    return call


def device_seconds(call: Call, repeats: int = 20) -> float:
    """The median by events. Calls are queued back to back, so launch gaps stay out of it."""
    cuda = gpu().cuda
    events = [cuda.Event() for _ in range(repeats + 1)]
    for event in events:
        call()
        event.record()
    events[-1].synchronize()
    if gpu_name() == "cudasim":
        return float("nan")  # the simulator has no clock
    return float(np.median([*map(cuda.get_elapsed_time, events, events[1:])])) / 1e3
