"""One-argument `where`, and `extract`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import cuwhere

from ..harness.contenders import Call, available, checked, require
from ..harness.table import Figures, Table
from ..harness.timing import extra_bytes, race
from ..harness.workloads import HOST_SIZE, Maker

MASKS: dict[str, Callable[[Maker, Any], np.ndarray]] = {
    "0.1% true": lambda m, shape: m.coin(shape, 0.001),
    "10% true": lambda m, shape: m.coin(shape, 0.1),
    "50% true": lambda m, shape: m.coin(shape),
    "30% in runs": lambda m, shape: m.runs(shape, 64, 0.3),
}
FORMS = {"where, 1 axis": 1, "where, 2 axes": 2, "where, 3 axes": 3, "extract, 2 axes": 2}
ROWS = {f"{form}, {mask}": (form, mask) for form in FORMS for mask in MASKS}
PEERS = ["numpy", "torch", "flatnonzero"]


def build(row: str, size: int) -> tuple[np.ndarray, ...]:
    """The mask, and for `extract` the values."""
    (form, mask), m = ROWS[row], Maker(size)
    shape = [(size,), m.plane(), (40, *m.plane(40))][FORMS[form] - 1]
    return MASKS[mask](m, shape), *([m.data(shape)] if form.startswith("extract") else [])


def with_library(xp: Any, mask: Any, values: Any = None) -> Any:
    """As NumPy, CuPy and PyTorch all spell it."""
    return xp.where(mask) if values is None else values[mask]


def with_cuwhere(operands: Sequence[Any]) -> Call:
    return functools.partial(cuwhere.where if len(operands) == 1 else cuwhere.extract, *operands)


def _flatnonzero(mask: np.ndarray, values: np.ndarray | None = None) -> Any:
    """NumPy at its best: its search of one axis is far faster than that of several."""
    flat, inner = np.flatnonzero(mask), []
    if values is not None:
        return values.take(flat)
    for extent in mask.shape[:0:-1]:
        flat, index = divmod(flat, extent)
        inner.append(index)
    return flat, *inner[::-1]


def _contender(name: str, operands: tuple[np.ndarray, ...], expected: Any) -> Call:
    if name == "cuwhere":
        return checked(with_cuwhere(operands), expected)
    if name == "flatnonzero":
        return checked(functools.partial(_flatnonzero, *operands), expected)
    xp = require(name)
    return checked(functools.partial(with_library, xp, *map(xp.asarray, operands)), expected)


def _measure(row: str) -> Figures:
    operands = build(row, HOST_SIZE)
    calls = available(_contender, TABLE.contenders, operands, with_library(np, *operands))
    return race(calls) | {"cuwhere memory": extra_bytes(calls["cuwhere"])}


TABLE = Table("call and mask", [*ROWS], ["cuwhere", *PEERS], _measure)
