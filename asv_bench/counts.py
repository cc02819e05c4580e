"""Instruction and memory counts under the cudasim simulator. They are never speeds."""

from __future__ import annotations

from typing import Any

import numpy as np

from .benchmarks.contenders import Call, on_device, require, to_device
from .benchmarks.workloads import WORKLOADS, build, input_bytes
from .measure import table

SIZE = 1_000_000


def trace_of(call: Call) -> Any:
    with require("cudasim").record() as trace:
        call()
    return trace


def counts(size: int = SIZE) -> str:
    rows, notes = {}, []
    for name in WORKLOADS:
        operands = build(name, size)
        expected, placed = np.where(*operands), to_device(operands)
        ours, theirs = (trace_of(on_device(n, placed, expected)) for n in ("cuwhere", "cupy.where"))
        extras = len(ours.launches) - 1, len(ours.allocations) - 1, len(ours.copies), ours.waits
        if any(extras) or ours.total("divisions"):
            notes.append(f"{name}: {ours}")
        rows[name] = [
            ours.total("instructions") * 16 / expected.nbytes,
            *(theirs.total(count) / ours.total(count) for count in ("instructions", "requests")),
            ours.total("requested_bytes") / (input_bytes(operands) + expected.nbytes),
            ours.total("read_bytes") / input_bytes(operands),
        ]
    header = [
        "Workload",
        "Instructions per 16 bytes",
        "`cupy.where`'s instructions / ours",
        "Its requests / ours",
        "Bytes requested / held",
        "Bytes read / input",
    ]
    verdict = "Every row made one launch and one allocation, and no copy, wait or division."
    return f"{table(header, rows, mean=1)}\n\n{'; '.join(notes) or verdict}"
