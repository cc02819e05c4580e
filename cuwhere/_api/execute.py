"""From the arguments of one call to its plan and its result."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .. import _numpy
from .._adapters.routing import follows_numpy
from .._plan.access import CUDA, DASK, DTYPE, HOME, SPELLING, Access, Ints
from .._plan.choice import root_names
from .._plan.dtypes import spelling
from .._plan.placement import Backend
from .._plan.structure import Request
from .._plan.tape import Sink, Statement, cone
from .._run import DEFAULTS, Call, bind
from .lowering import lower
from .operands import as_weak_list, describe, describe_out


@functools.lru_cache(maxsize=256)
def _request(dtype: Any, spelt: Hashable, order: str, box: Ints | None, kernel: Any) -> Request:
    return Request(dtype, spelt, order, box, kernel)


def plan(
    sink: Sink,
    operands: Sequence[Any],
    out: Any = None,
    dtype: Any = None,
    order: str = "K",
    box: Ints | None = None,
    kernel: str | None = None,
) -> tuple[Call, list[Any], Any]:
    """The call, its leaves' data and the array behind `out`. Reads no data."""
    if order not in ("K", "C", "F"):
        raise ValueError(f"order must be 'K', 'C' or 'F', not {order!r}")
    out_signature = spelt = None
    if dtype is not None:
        dtype = np.dtype(dtype)
        spelt = spelling(dtype)
    if out is not None:
        out, out_signature = describe_out(out, dtype)
        dtype, spelt = out_signature[DTYPE], out_signature[SPELLING]
    if dtype is not None and not {list, tuple}.isdisjoint(map(type, operands)):
        names, first = root_names(sink, len(operands)), len(operands) // 2
        operands = [
            as_weak_list(names[at], o, dtype) if at >= first and type(o) in (list, tuple) else o
            for at, o in enumerate(operands)
        ]
    statement, data, signatures = lower(sink, operands)
    request = _request(dtype, spelt, order, box, kernel)
    return bind(statement, signatures, out_signature, request), data, out


def execute(
    sink: Sink, operands: Sequence[Any], out: Any = None, dtype: Any = None, order: str = "K"
) -> Any:
    call, data, target = plan(sink, operands, out, dtype, order)
    result = run(call, data, target)
    return result if out is None else out


def run(call: Call, data: list[Any], out: Any, threads: int | None = None) -> Any:
    structure = call.structure
    if not structure.is_opaque:
        return call.run(data, out, None, threads)
    if structure.backend is not Backend.DASK:
        return _with_foreign(call, data, out)
    if out is not None:
        raise TypeError("out cannot be used with Dask operands, whose result is lazy")
    from .._adapters.dask import over_chunks

    task = functools.partial(_run_chunk, structure.statement, call.request)
    return over_chunks(task, data, call.signatures)


def _run_chunk(statement: Statement, request: Request, chunks: list[Any]) -> Any:
    data, signatures = zip(*map(describe, chunks))
    # Dask runs a task on each core already.
    return run(bind(statement, signatures, None, request), [*data], None, threads=1)


def roots_of(call: Call, data: Sequence[Any]) -> list[Any]:
    """Each root as a plain array, or as the other library's own."""
    statement, signatures = call.structure.statement, call.signatures
    if not any(fields[HOME] in (CUDA, DASK) for fields in signatures):
        return _numpy.evaluate(statement.tape, statement.roots, call.leaves(data))
    results = []
    for root in statement.roots:
        if root < 0 and not Access(*signatures[~root]).virtual:
            results.append(data[~root])
            continue
        tape, top, leaves = cone(statement.tape, root)
        alone = Statement(tape, Sink.STORE, (top,), statement.spellings)
        part = bind(alone, tuple(signatures[~leaf] for leaf in leaves), None, DEFAULTS)
        results.append(run(part, [data[~leaf] for leaf in leaves], None))
    return results


def _with_foreign(call: Call, data: Sequence[Any], out: Any) -> Any:
    """A type with its own `__array_function__` gets NumPy's call, untouched."""
    roots, sink = roots_of(call, data), call.structure.statement.sink
    request, count = call.request, len(roots) // 2
    if sink is Sink.STORE:
        return roots[0]
    if sink is Sink.WHERE:
        result = np.where(*roots)
    else:
        result = np.select(roots[:count], roots[count:-1], roots[-1])
    if request == DEFAULTS:
        return result
    if type(result) is not np.ndarray:
        raise TypeError(
            f"out, dtype and order need a plain result, but np.{sink} returns "
            f"{type(result).__name__} for these operands"
        )
    if sink is Sink.WHERE and all(follows_numpy(type(branch)) for branch in roots[1:]):
        operands = np.where(roots[0], True, False), *roots[1:]  # scalars stay weak
    else:
        operands = True, result, result
    return execute(Sink.WHERE, operands, out, request.dtype, request.order)  # type: ignore[arg-type]
