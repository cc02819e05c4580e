"""The one executor: place a statement, look up its plan, check overlap, allocate and launch.

Plans are cached at two levels. A `Call` serves exactly one set of signatures. Behind it, one
structure and one launcher serve every call whose operands have the same patterns.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from .. import _cpu, _numpy
from .._cpu.loading import loaders
from .._plan import overlap, signature
from .._plan.access import CPU, CUDA, DTYPE, SCALAR, SHAPE, SPELLING, STRIDES, Access, Signature
from .._plan.layout import Plan
from .._plan.pattern import patterns, roomy
from .._plan.placement import Backend
from .._plan.stages import Stage
from .._plan.structure import Request, Structure, result_shape
from .._plan.tape import Sink, Statement, with_leaves
from .._settings import settings

DEFAULTS = Request()
COPY = Statement((), Sink.STORE, (~0,))
CACHED_STRUCTURES = 1024

Launch = Callable[[Sequence[Any], Any, int | None], Any]


def back_end(backend: Backend) -> ModuleType:
    if backend in (Backend.CPU, Backend.NUMPY):
        return _cpu
    from .. import _cuda

    return _cuda


class _Shared:
    """What the calls of one pattern have in common."""

    def __init__(self, *arguments: Any) -> None:
        self.structure = structure = Structure(*arguments)
        if not structure.is_opaque:
            structure.fit(back_end(structure.backend))
        self.on_host = structure.backend is Backend.CPU
        converts = not structure.is_opaque and structure.choice and structure.choice.scalars
        # Whether the data goes to one launch as it comes.
        self.is_direct = not (structure.reason or structure.stages or structure.mapped or converts)
        self.launcher: Any = None


_shared: dict[Hashable, _Shared] = {}


def _share(
    statement: Statement, signatures: Sequence[Signature], out: Signature | None, request: Request
) -> _Shared:
    asked = request
    if request.box or request.shape:
        box = request.box and tuple(map(roomy, request.box))
        asked = request._replace(box=box, shape=tuple(map(roomy, request.shape)))
    key = statement, asked, out and patterns([out])[0], *patterns(signatures)
    shared = _shared.get(key)
    if shared is None:
        if len(_shared) >= CACHED_STRUCTURES:
            _shared.clear()
        leaves = [Access(*fields) for fields in signatures]
        shared = _shared[key] = _Shared(statement, leaves, out and Access(*out), request)
    return shared


class Call:
    """A statement over operands of exactly these signatures. It holds no data."""

    _launch: Launch | None = None
    shortcut: Launch | None = None  # once bound: the launch, if `run` would do nothing else
    _hazards: list[tuple[int, bool, range | None]] | None = None

    def __init__(
        self,
        statement: Statement,
        signatures: tuple[Signature, ...],
        out: Signature | None,
        request: Request,
    ) -> None:
        self._shared = shared = _share(statement, signatures, out, request)
        self.structure = structure = shared.structure
        self.signatures, self.out, self.request = signatures, out, request
        if structure.is_opaque:
            return
        if out and overlap.overlaps_itself(out[SHAPE], out[STRIDES], out[DTYPE].itemsize):
            raise ValueError(f"out overlaps itself: shape {out[SHAPE]}, strides {out[STRIDES]}")
        whole, filled = request.shape or signatures[0][SHAPE], None if request.box else out
        for fields in (*signatures, filled) if filled else signatures:
            if fields[SHAPE] != whole and (fields[SHAPE] or fields is filled):
                shapes = [*(fields[SHAPE] for fields in signatures), request.shape]
                whole = result_shape(statement, shapes, filled[SHAPE] if filled else None)
                break
        self.whole, self.shape = whole, request.box or whole
        self.size = math.prod(self.shape)

    def deferral(self, min_size: int) -> tuple[Backend, str | None]:
        """The back end in the steady state, and the reason if that is another library."""
        if self._shared.on_host and self.size < min_size:
            return Backend.NUMPY, f"{self.size} elements are under min_size={min_size}"
        return self.structure.backend, self.structure.reason

    def is_deferred(self, min_size: int) -> bool:
        """Whether another library serves the call this time."""
        if not self._shared.on_host:
            return self.structure.reason is not None
        steps = len(self.structure.tape)
        return self.size < min_size or not (
            (self._launch and not loaders) or _cpu.admits(self.size * steps, min_size)
        )

    def run(
        self,
        data: list[Any],
        out: Any = None,
        min_size: int | None = None,
        threads: int | None = None,
    ) -> Any:
        """The result. `data` is used up."""
        shared = self._shared
        if shared.on_host or not shared.is_direct:
            min_size = settings.min_size if min_size is None else min_size
            if self.is_deferred(min_size):
                return self._defer(data, out)
        if not shared.is_direct:
            structure = self.structure
            if structure.choice:
                structure.choice.convert_scalars(data)
            if structure.stages:
                return self._run_stages(data, out, min_size, threads)
            for at in structure.mapped:
                data[at] = data[at].array
        launch = self._launch or self._bind()
        if self.out and self._clobbers(data, out):
            aside = self._without_out()
            result = (aside._launch or aside._bind())(data, None, threads)
            copy = bind(COPY, (self._signature_of(result),), self.out, DEFAULTS)
            return copy.run([result], out, min_size, threads)
        return launch(data, out, threads)

    def _bind(self) -> Launch:
        structure, shared = self.structure, self._shared
        if self.size * structure.dtype.itemsize > sys.maxsize:
            raise ValueError(
                f"a result of shape {self.shape} and dtype {structure.dtype} is too big"
            )
        if shared.launcher is None:
            shared.launcher = back_end(structure.backend).launcher(structure)
        strides = self.out[STRIDES] if self.out else structure.out_strides(self.shape)
        self._launch = launch = shared.launcher.bind(self.shape, self.signatures, strides)
        if shared.is_direct and not (shared.on_host or self.out):
            self.shortcut = launch
        return launch

    def _without_out(self) -> Call:
        request = self.request._replace(order=self.structure.axes, shape=self.whole)
        return bind(self.structure.statement, self.signatures, None, request)

    def _clobbers(self, data: Sequence[Any], out: Any) -> bool:
        on_host = self._shared.on_host
        if self._hazards is None:
            self._hazards = [*self._find_hazards(data, out)]
        for at, in_step, zone in self._hazards:
            if on_host:
                if overlap.clobbers_host(out, data[at], in_step):
                    return True
            elif zone is None or data[at].data.ptr - out.data.ptr in zone:  # noqa: SIM102
                if overlap.clobbers_device(out, data[at], in_step):
                    return True
        return False

    def _find_hazards(self, data: Sequence[Any], out: Any) -> Iterator[tuple[int, bool, Any]]:
        """Each input that could share memory with `out`: its slot, whether it is in step with
        it, and on a device at which distances. A Mapped input's signature omits its span."""
        structure, on_host = self.structure, self._shared.on_host
        target = Access(*self.out)._replace(shape=self.whole)  # type: ignore[misc]
        copied = structure.choice.scalars if structure.choice else ()
        for at in structure.slots:
            source = Access(*self.signatures[at])
            if at not in copied and (on_host or source.home is target.home):
                known = not (on_host or source.virtual)
                zone = overlap.danger_zone(data[at], out) if known else None
                yield at, overlap.in_step(source, target), zone

    def _signature_of(self, array: Any) -> Signature:
        return (signature.of_host if isinstance(array, np.ndarray) else signature.of_device)(array)

    def _stage_call(self, stage: Stage, signatures: Sequence[Any]) -> Call:
        leaves = tuple([signatures[value] for value in stage.inputs])
        if stage is not self.structure.stages[-1]:
            return bind(stage.statement, leaves, None, DEFAULTS)
        request = self.request._replace(
            dtype=None, spelling=None, order=self.structure.axes, shape=self.whole
        )
        return bind(stage.statement, leaves, self.out, request)

    def _stage_table(self, leaves: Sequence[Any]) -> list[Any]:
        """An entry for each value of the tape that the stages were cut from."""
        steps = [None] * (self.structure.stages[-1].value + 1)
        return with_leaves(steps, [leaves[at] for at in self.structure.slots])

    def _converted_signatures(self) -> list[Signature]:
        scalars = self.structure.choice.scalars if self.structure.choice else {}
        return [
            signature.of_host(np.zeros((), scalars[at])) if at in scalars else fields
            for at, fields in enumerate(self.signatures)
        ]

    def _run_stages(self, data: list[Any], out: Any, min_size: Any, threads: int | None) -> Any:
        values, signatures = map(self._stage_table, (data, self._converted_signatures()))
        *first, last = self.structure.stages
        for stage in first:
            inputs = [values[value] for value in stage.inputs]
            result = self._stage_call(stage, signatures).run(inputs, None, min_size, threads)
            values[stage.value], signatures[stage.value] = result, self._signature_of(result)
            for value in stage.expired:
                values[value] = None
        # A last stage that only marks or extracts has no other library to go to.
        floor = min_size if last.statement.sink is Sink.STORE else 0
        inputs = [values[value] for value in last.inputs]
        return self._stage_call(last, signatures).run(inputs, out, floor, threads)

    def passes(self) -> Iterator[Call]:
        """The calls that this one comes down to, foreseen without reading data."""
        if not self.structure.stages:
            yield self
            return
        signatures = self._stage_table(self._converted_signatures())
        for stage in self.structure.stages:
            call = self._stage_call(stage, signatures)
            yield from call.passes()
            signatures[stage.value] = call.result_signature()

    def plan(self) -> Plan:
        """Of the last pass."""
        *_, last = self.passes()
        return last.structure.one_pass.plan

    def result_signature(self) -> Signature:
        structure = self.structure
        strides = structure.out_strides(self.shape)
        like = signature.of_host(np.empty(0, structure.dtype))
        if structure.backend in (Backend.CPU, Backend.NUMPY):
            return CPU if self.shape else SCALAR, *like[1:SHAPE], self.shape, strides, -1, False
        return CUDA, *like[1:SHAPE], self.shape, strides, structure.device, 0

    def into_its_like(self) -> Call:
        """The same call with an `out` that is laid out as its result would be."""
        out = self.result_signature()
        request = self.request._replace(dtype=out[DTYPE], spelling=out[SPELLING])
        return bind(self.structure.statement, self.signatures, out, request)

    def __reduce__(self) -> tuple[Any, ...]:
        return Call, (self.structure.statement, self.signatures, self.out, self.request)

    def compile(self) -> None:
        for call in self.passes():
            if not call.is_deferred(0):
                call._bind()

    def leaves(self, data: Sequence[Any]) -> list[Any]:
        """As the array library takes them."""
        leaves = [*data]
        for at in self.structure.mapped:
            leaves[at] = leaves[at].expand()
        box = self.request.box
        return _numpy.cropped(leaves, self.whole, box) if box else leaves

    def _defer(self, data: Sequence[Any], out: Any) -> Any:
        if self.structure.backend is Backend.CUPY:
            from .._cuda import library

            with library.borrowed(self.structure, data, out):
                return library.run(self.structure, self.leaves(data), out, self.shape)
        return _numpy.run(self.structure, self.leaves(data), out, self.shape)


bind = functools.lru_cache(maxsize=512)(Call)


def forget() -> None:
    """Drop every plan."""
    bind.cache_clear()
    _shared.clear()
