"""Finds the plan of a call, and binds its launch.

Plans are cached at two levels. A `Call` serves exactly one set of signatures, and is kept by
whoever makes it. Behind it, one structure and one launcher serve every call of the same pattern.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Hashable, Sequence
from types import ModuleType
from typing import Protocol

from .. import _cpu
from .._plan.access import CPU, CUDA, SCALAR, Access, Array, Ints
from .._plan.outputs import STORE, Allocation
from .._plan.pattern import patterns, roomy, shape_pattern
from .._plan.special import is_special
from .._plan.structure import Pass, Request, Structure, arrange, lay_out
from .._plan.tape import Statement, Ufunc
from .hazards import Hazards

CACHED_STRUCTURES = 1024


class Launch(Protocol):
    def __call__(
        self, data: list[Array], threads: int | None, results: list[Array] | None = None, /
    ) -> list[Array]:
        """An array for each output. `results` gets them too, the moment that they are written."""


class Launcher(Protocol):
    def bind(self, shape: Ints, signatures: Sequence[Access]) -> Launch: ...


def back_end(device: int | None) -> ModuleType:
    if device is None:
        return _cpu
    from .. import _cuda

    return _cuda


class _Shared:
    """What the calls of one pattern have in common."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        signatures = [*enumerate(structure.signatures)]
        self.mapped = [at for at, access in signatures if access.virtual and not access.roll]
        self.writes = any(output.target is not None for output in structure.statement.outputs)
        self.may_tie = any(o.kind.fold and o.kind.fold.may_tie for o in structure.statement.outputs)
        ufuncs = [step.op for step in structure.statement.tape if isinstance(step.op, Ufunc)]
        self.is_special = any(is_special(ufunc.function) for ufunc in ufuncs)
        self.launcher: Launcher | None = None

    @functools.cached_property
    def one_pass(self) -> Pass:
        return lay_out(self.structure)


_shared: dict[Hashable, _Shared] = {}
call_caches: list[Callable[[], None]] = []  # how to clear each cache of calls


def _share(statement: Statement, signatures: tuple[Access, ...], request: Request) -> _Shared:
    shape, device, box, kernel, _, repeats = request
    extents = shape_pattern(shape, device is not None)
    asked = device, box and tuple(map(roomy, box)), kernel, repeats
    key = statement, extents, asked, *patterns(signatures)
    shared = _shared.get(key)
    if shared is None:
        if len(_shared) >= CACHED_STRUCTURES:
            _shared.clear()
        structure = arrange(statement, signatures, request, back_end(device))  # type: ignore[arg-type]
        shared = _shared[key] = _Shared(structure)
    return shared


def forget() -> None:
    """Drop every plan."""
    for clear in (*call_caches, _shared.clear):
        clear()


class Call:
    """A statement over operands of exactly these signatures. It holds no data."""

    launch: Launch | None = None  # once it is bound
    shortcut: Launch | None = None  # the same, if `run` would do nothing else
    stages: list[Call] | None = None  # once they are known
    groups: list[tuple[Call, Ints]] | None = None  # likewise, each with the values of its data

    def __init__(
        self, statement: Statement, signatures: tuple[Access, ...], request: Request
    ) -> None:
        self.shared = shared = _share(statement, signatures, request)
        self.statement, self.signatures, self.request = statement, signatures, request
        self.structure, self.on_host = shared.structure, request.device is None
        self.shape = request.box or request.shape
        self.size = math.prod(self.shape)
        self.hazards = Hazards(statement, signatures, request) if shared.writes else None

    @functools.cached_property
    def allocations(self) -> list[Allocation | None]:
        """For each output, the new array that it takes, if any."""
        outputs = zip(self.statement.outputs, self.structure.axes)
        return [output.allocation(self.shape, axes) for output, axes in outputs]

    def result_signatures(self) -> list[Access]:
        """Of the new arrays that its stores would make."""
        shape, device = self.shape, self.request.device
        home, device = (CUDA, device) if device is not None else (CPU if shape else SCALAR, -1)
        return [
            Access(home, o.dtype, o.spelling, shape, STORE.strides(shape, o.dtype, axes), device)
            for o, axes in zip(self.statement.outputs, self.structure.axes)
        ]

    def bind(self) -> Launch:
        """Loads or compiles what it needs."""
        shared = self.shared
        for output in self.statement.outputs:
            if self.size * output.dtype.itemsize > sys.maxsize:
                raise ValueError(
                    f"a result of shape {self.shape} and dtype {output.dtype} is too big"
                )
        launcher = shared.launcher or back_end(self.request.device).launcher(shared.one_pass)
        shared.launcher = launcher
        self.launch = launch = launcher.bind(self.shape, self.signatures)
        if not (self.on_host or self.hazards or shared.mapped):
            self.shortcut = launch
        return launch

    def __reduce__(self) -> tuple[object, ...]:
        return Call, (self.statement, self.signatures, self.request)
