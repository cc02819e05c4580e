"""`where(c, x, y)` on the host, over the workloads and over sizes."""

from __future__ import annotations

import functools

import numba
import numpy as np

import cuwhere

from ..harness.contenders import Call, available, checked, jitted, require
from ..harness.table import Figures, Table
from ..harness.timing import extra_bytes, race, race_with_and_without_spare, warm
from ..harness.workloads import HOST_SIZE, WORKLOADS, Operands, build, input_bytes
from ..rivals.stream import stream

PEERS = ["numpy", "numexpr", "torch", "jax"]


def contender(name: str, operands: Operands, expected: np.ndarray) -> Call:
    if name == "stream":
        return stream(input_bytes(operands), expected.nbytes)
    if name in ("cuwhere", "numpy"):
        call: Call = functools.partial(cuwhere.where if name == "cuwhere" else np.where, *operands)
    elif name == "numexpr":
        call = _numexpr(operands, expected.dtype)
    else:
        call = with_torch(operands) if name == "torch" else _jax(operands)
    return checked(call, expected)


def _numexpr(operands: Operands, dtype: np.dtype) -> Call:
    numexpr = require("numexpr")
    if dtype.itemsize < 4:
        raise NotImplementedError(f"numexpr has no {dtype}")
    c, x, y = (o if np.ndim(o) else dtype.type(o) for o in operands)
    text = "where(c, x, y)" if c.dtype == bool else "where(c != 0, x, y)"
    return functools.partial(numexpr.evaluate, text, {"c": c, "x": x, "y": y})


def with_torch(operands: Operands) -> Call:
    torch = require("torch")
    c, x, y = (torch.from_dlpack(o) if np.ndim(o) else o for o in operands)
    return lambda: torch.where(c.bool(), x, y)


def _jax(operands: Operands) -> Call:
    if any(np.ndim(o) == 1 and not o.flags.contiguous for o in operands):
        raise NotImplementedError("JAX has no views, and would read a compact copy")
    return jitted(require("jax.numpy").where, operands)


def _alone(call: Call) -> Call:
    def run() -> object:
        threads = numba.get_num_threads()
        numba.set_num_threads(1)
        with cuwhere.options(threads=1):
            result = call()
        numba.set_num_threads(threads)
        return result

    return run


def _workload(row: str) -> Figures:
    operands = build(row)
    calls = available(contender, ["cuwhere", "stream", *PEERS], operands, np.where(*operands))
    calls |= {f"{name}, one thread": _alone(calls[name]) for name in ("cuwhere", "stream")}
    warm(calls["cuwhere"])
    return race_with_and_without_spare(calls) | {"cuwhere memory": extra_bytes(calls["cuwhere"])}


def _size(row: str) -> Figures:
    operands = build("dense_f32", int(row.replace(",", "")))
    calls = available(contender, SIZES.contenders, operands, np.where(*operands))
    return race(calls) | {"cuwhere memory": extra_bytes(calls["cuwhere"])}


TABLE = Table("layout", [*WORKLOADS], ["cuwhere", "stream", *PEERS], _workload)
_SIZES = [n for n in (10_000, 30_000, 100_000, 1_000_000) if n < HOST_SIZE]
SIZES = Table(
    "items", [f"{n:,}" for n in (*_SIZES, HOST_SIZE, 10 * HOST_SIZE)], ["cuwhere", "numpy"], _size
)
