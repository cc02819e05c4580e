"""What the cudasim simulator counts, at an even size and an odd one. These are never speeds."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import cuwhere

from ..harness.contenders import Call, checked, parts, require
from ..harness.cuda import to_device
from ..harness.table import Figures, Table
from ..harness.workloads import HOST_SIZE, WORKLOADS, input_bytes
from ..programs import device_passes, functions, reductions, views
from ..programs.formulas import STATEMENTS as FORMULAS
from . import device_calls, indices

# The simulator is slow, and CuPy takes many passes over a statement or a search.
LAYOUT_SIZE, OTHER_SIZE = (min(HOST_SIZE, n) & ~1 for n in (1_000_000, 250_000))
PROGRAM_SIDE = min(math.isqrt(HOST_SIZE), 128)  # CuPy launches hundreds of kernels for some
ODD = ", odd size"
COUNTERS = ["instructions", "requests", "requested_bytes", "read_bytes", "written_bytes"]
_assembled: dict[tuple[str, str], Any] = {}  # by PTX and name, since assembling is slow


def _trace(call: Call) -> Any:
    with require("cudasim").record() as trace:
        call()
    return trace


def _machine_code(launches: Iterable[Any]) -> Figures:
    """The most that any of the kernels takes, as `ptxas` assembles it."""
    codes = []
    for launch in launches:
        if (key := (launch.ptx, launch.name)) not in _assembled:
            try:
                _assembled[key] = require("cudasim").machine_code(launch)
            except FileNotFoundError:  # no ptxas, or no nvdisasm
                return {}
        codes.append(_assembled[key])
    names = ("registers", "local_bytes", "vector_waits")
    return {name: max(getattr(code, name) for code in codes) for name in names}


def _figures(row: device_calls.Row, items: int) -> Figures:
    traces = {}
    for name, call in row.calls.items():
        row.reset()
        traces[name] = _trace(call)
    ours = traces["cuwhere"]
    figures = {
        "items": items,
        "input bytes": input_bytes(row.inputs),
        "output bytes": input_bytes(parts(row.expected)),
        "allocations": len(ours.allocations),
        "copies": len(ours.copies),
        **_machine_code(ours.launches),
    }
    for name, trace in traces.items():
        figures |= {f"{name} {counter}": trace.total(counter) for counter in COUNTERS}
        figures |= {f"{name} launches": len(trace.launches), f"{name} waits": trace.waits}
        figures[name] = trace.total("instructions") / items
    return figures


def _count(build: Callable[..., device_calls.Row], names: Sequence[str], label: str) -> Figures:
    require("cudasim")
    size = LAYOUT_SIZE if build is device_calls.layout else OTHER_SIZE
    row = build(label.removesuffix(ODD), size + 3 * label.endswith(ODD), names)
    figures = _figures(row, (row.inputs[0] if build is device_calls.index else row.expected).size)
    if build is device_calls.layout:
        out = to_device([row.expected])[0]
        out.fill(1)
        into = functools.partial(cuwhere.where, *to_device(row.inputs), out=out)
        figures["allocations with out="] = len(_trace(checked(into, row.expected)).allocations)
    return figures


def _programs(
    subject: str, rows: Iterable[str], build: Any, *peers: str, side: int = PROGRAM_SIDE
) -> Table:
    def measure(name: str) -> Figures:
        require("cudasim")
        return _figures(build(name, side**2, ["cuwhere", *peers]), side**2)

    return Table(subject, [*rows], ["cuwhere", *peers], measure)


def _table(subject: str, rows: Iterable[str], build: Any, names: Sequence[str]) -> Table:
    labels = [row + suffix for row in rows for suffix in ("", ODD)]
    return Table(subject, labels, names, functools.partial(_count, build, names))


LAYOUTS = _table("layout", WORKLOADS, device_calls.layout, ["cuwhere", "cupy"])
STATEMENTS = _table("statement", FORMULAS, device_calls.statement, ["cuwhere", "cupy", "cupy.fuse"])
APPLICATIONS = _programs("application", device_calls.APPLICATIONS, device_calls.application, "cupy")
REDUCTIONS = _programs("reduction", reductions.CASES, device_calls.reduction, "cupy")
PASSES = _programs(
    "pass", device_passes.CASES, device_calls.device_pass, "cupy", side=math.isqrt(LAYOUT_SIZE)
)
FUNCTIONS = _programs("function", functions.CASES, device_calls.function, "cupy", "cupy.fuse")
VIEWS = Table(
    "view",
    views.ROWS,
    STATEMENTS.contenders,
    functools.partial(_count, device_calls.view, STATEMENTS.contenders),
)
INDICES = _table(
    "call and mask",
    [row for row in indices.ROWS if row.endswith("10% true")],
    device_calls.index,
    ["cuwhere", "cupy"],
)
