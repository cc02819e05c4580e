"""What all contenders share. Each is a call without arguments, on its own arrays.

A builder raises NotImplementedError if its library is absent or cannot do the row.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterable
from typing import Any

import numba
import numpy as np

import cuwhere

Call = Callable[[], Any]


def require(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        library = (error.name or name).partition(".")[0]
        raise NotImplementedError(f"{library} is not installed") from error


def available(build: Callable[..., Call], names: Iterable[str], *arguments: Any) -> dict[str, Call]:
    load_kernels()
    calls = {}
    for name in names:
        try:
            calls[name] = build(name, *arguments)
        except NotImplementedError:
            # Only a peer may be missing: without cuwhere the row would vanish in silence.
            if name == "cuwhere":
                raise AssertionError("cuwhere cannot do this row") from None
    return calls


def load_kernels() -> None:
    """A new process leaves its first calls to NumPy; the tables are of the steady state."""
    with cuwhere.options(min_size=0):
        cuwhere.where(np.arange(64) % 3 == 0, np.ones(64, "f4"), np.ones(64, "f4"))


def to_numpy(array: Any) -> np.ndarray:
    with contextlib.suppress(AttributeError):
        array = array.cpu()
    return array.get() if hasattr(array, "__cuda_array_interface__") else np.asarray(array)


def parts(value: Any) -> tuple[Any, ...]:
    """The arrays and numbers in a call's result or arguments, through containers and objects."""
    if hasattr(value, "dtype") or isinstance(value, int | float):
        return (value,)
    if not isinstance(value, tuple | list):
        value = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    return tuple(part for held in value for part in parts(held))


def check(result: Any, expected: Any, exact: bool = True) -> None:
    """Shape, dtype and bytes. Peers round arithmetic their own way, so need only be close."""
    if type(expected) is tuple:
        for ours, theirs in zip(result, expected, strict=True):
            check(ours, theirs)
        return
    result, expected = to_numpy(result), to_numpy(expected)
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        raise AssertionError(
            f"{result.dtype} {result.shape} is not NumPy's {expected.dtype} {expected.shape}"
        )
    raw = f"u{result.itemsize}" if result.itemsize in (1, 2, 4, 8) else f"V{result.itemsize}"
    if np.array_equal(result.view(raw), expected.view(raw)):
        return
    if exact or not np.allclose(result, expected, rtol=1e-4, atol=1e-4, equal_nan=True):
        raise AssertionError("the values differ from NumPy's")


def checked(call: Call, expected: Any, exact: bool = True) -> Call:
    check(call(), expected, exact)
    return call


def parallel_loop(function: Any = None, /, **options: Any) -> Any:
    """Compiled by Numba for all cores, and kept on disk."""
    if function is None:
        return functools.partial(parallel_loop, **options)
    # asv and the report import a file under different names, and Numba cannot load under one what
    # it cached under the other. So each gets its own entry.
    function.__qualname__ = f"{function.__module__}.{function.__name__}"
    return numba.njit(parallel=True, cache=True, error_model="numpy", **options)(function)


def jitted(function: Callable[..., Any], operands: Iterable[Any]) -> Call:
    """`function` compiled by JAX, on copies of the operands that are JAX's own."""
    jax = require("jax")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    placed = jax.block_until_ready([jax.device_put(o) if np.ndim(o) else o for o in operands])
    compiled = jax.jit(function)
    return lambda: jax.block_until_ready(compiled(*placed))
