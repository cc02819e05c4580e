"""The workloads as checked calls on a GPU, to be timed or counted."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import cuwhere

from ..harness.contenders import Call, available, check, checked, parts, require
from ..harness.cuda import gpu, to_device
from ..harness.outcomes import Outcome, demand, outcome, respelled, twin
from ..harness.timing import nothing
from ..harness.workloads import Maker, build
from ..programs import applications, device_passes, functions, reductions, views
from ..programs.formulas import STATEMENTS, Library, Statement
from . import indices, statements
from .fused import case_of
from .layouts import with_torch

_FORMULAS: dict[str, Statement] = STATEMENTS | views.STATEMENTS

# The other functions index with masks, slice, make arrays or return a dict, which it refuses.
CUPY_FUSES = {"tax", "hue"}
# CuPy itself refuses the other two.
APPLICATIONS = [name for name in applications.CASES if name not in ("land_cover", "scores")]
TRANSCENDENTAL = {"srgb_to_linear", "rare_branch", "split_sunlight"}  # so not exact on a GPU


class Row(NamedTuple):
    inputs: Sequence[Any]  # on the host
    expected: Any
    calls: dict[str, Call]
    reset: Call = nothing  # restores what a call overwrites


def _require_torch() -> Any:
    torch = require("torch")
    if not torch.cuda.is_available():
        raise NotImplementedError("PyTorch sees no GPU")
    return torch


def layout(row: str, size: int, names: Sequence[str]) -> Row:
    cupy, operands = gpu(), build(row, size)
    placed = to_device(operands)
    expected: Any = np.where(*operands)

    def contender(name: str) -> Call:
        if name == "torch":
            _require_torch()
            return checked(with_torch(placed), expected)
        if name == "cupy.fuse":
            typed = [o if np.ndim(o) else expected.dtype.type(o) for o in placed]
            fused = cupy.fuse(kernel_name="fused")(lambda c, x, y: cupy.where(c != 0, x, y))
            return checked(functools.partial(fused, *typed), expected)
        where = cuwhere.where if name == "cuwhere" else cupy.where
        with cuwhere.options(min_size=0):  # or CuPy might serve the call that is checked
            return checked(functools.partial(where, *placed), expected)

    return Row(operands, expected, available(contender, names))


def statement(row: str, size: int, names: Sequence[str]) -> Row:
    cupy, chosen = gpu(), _FORMULAS[row]
    leaves = chosen.leaves(Maker(size))
    placed, expected = to_device(leaves), statements.with_numpy(chosen, leaves)

    def contender(name: str) -> Call:
        if name == "cuwhere":
            ours = functools.partial(statements.with_cuwhere, chosen, placed)
            return checked(ours, expected, chosen.exact_on_gpu)

        def typed_where(c: Any, *branches: Any) -> Any:
            # `cupy.fuse` would widen the result to hold a Python scalar.
            cast = expected.dtype.type
            return cupy.where(c, *(cast(b) if type(b) in (int, float) else b for b in branches))

        formula = functools.partial(chosen.formula, Library(typed_where, cupy.log, abs=cupy.abs))
        if name == "cupy.fuse":
            formula = cupy.fuse(kernel_name=row)(formula)
        return checked(functools.partial(formula, *placed), expected, exact=False)

    return Row(leaves, expected, available(contender, names))


def view(row: str, size: int, names: Sequence[str]) -> Row:
    if row not in views.REGIONS:
        return statement(row, size, names)
    cupy, operands = gpu(), views.REGIONS[row](Maker(size))
    expected = np.where(operands[0], 0, operands[1])

    def clear(mask: Any, region: Any) -> None:
        cupy.copyto(region, expected.dtype.type(0), where=mask)

    ways = {
        "cuwhere": lambda mask, region: cuwhere.where(mask, 0, region, out=region),
        "cupy": clear,
        "cupy.fuse": cupy.fuse(kernel_name=row)(clear),
    }

    def contender(name: str) -> Call:
        mask, region = to_device(operands)  # its own, so that no other's result passes the check
        call = functools.partial(ways[name], mask, region)
        call()
        check(region, expected)
        return call

    return Row(operands, expected, available(contender, names))


def _program(expected: Outcome, names: Sequence[str], exact: bool, fusable: bool = False) -> Row:
    cupy, pristine = gpu(), to_device(expected.before)
    arguments = to_device(expected.arguments())

    def contender(name: str) -> Call:
        chosen = cuwhere.fuse(expected.function) if name == "cuwhere" else expected.function
        if name == "cupy.fuse":
            if not fusable:
                raise NotImplementedError("cupy.fuse cannot run it")
            chosen = cupy.fuse(kernel_name=chosen.__name__)(respelled(chosen, cupy))
        own = to_device(expected.arguments())
        demand(expected.compare(chosen(*own), own), exact and name == "cuwhere")
        return functools.partial(chosen, *arguments)

    stored = (*expected.results, *(expected.after[at] for at in expected.written))
    reset = functools.partial(expected.reset, arguments, pristine)
    return Row(parts(expected.before), stored, available(contender, names), reset)


def function(row: str, size: int, names: Sequence[str]) -> Row:
    """CuPy runs the function as it stands, through NumPy's dispatch."""
    gpu()
    expected = outcome(*functions.CASES[row](math.isqrt(size)))
    return _program(expected, names, row not in TRANSCENDENTAL, row in CUPY_FUSES)


def spelt_with_cupy(module: ModuleType, row: str, size: int, names: Sequence[str]) -> Row:
    """A device sums in its own order, so the results need only be close."""
    cupy, ported = gpu(), twin(module)
    expected = outcome(*case_of(ported.CASES, math.isqrt(size), row))
    ported.np, ported.ndtr = cupy, require("cupyx.scipy.special").ndtr
    return _program(expected, names, exact=False)


application = functools.partial(spelt_with_cupy, applications)
reduction = functools.partial(spelt_with_cupy, reductions)


def device_pass(row: str, size: int, names: Sequence[str]) -> Row:
    gpu()
    expected = outcome(*device_passes.CASES[row](math.isqrt(size)))
    return _program(expected, names, exact=False)


def index(row: str, size: int, names: Sequence[str]) -> Row:
    cupy, operands = gpu(), indices.build(row, size)
    placed, expected = to_device(operands), indices.with_library(np, *operands)

    def contender(name: str) -> Call:
        if name == "cuwhere":
            return checked(indices.with_cuwhere(placed), expected)
        xp = cupy if name == "cupy" else _require_torch()
        own = placed if name == "cupy" else map(xp.from_dlpack, placed)
        return checked(functools.partial(indices.with_library, xp, *own), expected)

    return Row(operands, expected, available(contender, names))
