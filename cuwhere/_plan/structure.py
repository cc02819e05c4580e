"""All that a call decides from its operands' patterns: back end, dtype, order, steps and plan."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from . import dtypes, stages
from .access import CPU, CUDA, SCALAR, SCALARS, Access, Ints, dense_strides
from .choice import Choice, root_names
from .layout import Plan, make_plan
from .pattern import roomy
from .placement import Backend, place
from .shapes import broadcast_shape, describe_values, memory_order, stride_order
from .tape import CHOOSE, PROMOTE, Op, Sink, Statement, Tape, Ufunc, cone, with_leaves

# On the host, a value this many times smaller than the result is computed once, first.
FAR_SMALLER = 16
STORE = Sink.STORE


class Request(NamedTuple):
    """What a call asks for beside its formula and operands."""

    dtype: np.dtype | None = None
    spelling: Hashable = None
    order: str | Ints = "K"  # a letter, or the axes themselves, slowest first
    box: Ints | None = None
    kernel: str | None = None
    shape: Ints = ()  # to broadcast to


class Abilities(Protocol):
    """What planning asks a back end."""

    def refusal(self) -> str | None:
        """Why it serves no call at all, if so."""

    def computes(self, ufunc: Ufunc, dtypes: tuple[np.dtype, ...]) -> bool:
        """Whether a pass can hold this ufunc over arguments of these dtypes."""

    def limit(self, ndim: int, terms: int) -> int:
        """The most steps and leaves in a pass."""


class Pass(NamedTuple):
    """What a back end runs. The tape's leaves are the plan's inputs."""

    tape: Tape
    root: int
    sink: Sink  # STORE, PACK, MARK or EXTRACT
    slots: Ints  # where each leaf is among the call's data
    data_count: int
    lone: tuple[bool, ...]  # whether each leaf is a single item
    plan: Plan
    bounds: Ints  # a nest that stands for all those of its pattern


def result_shape(statement: Statement, shapes: Sequence[Ints], out: Ints | None) -> Ints:
    """Raises unless the leaves' shapes broadcast, and to `out` if there is one."""
    try:
        shape = broadcast_shape(shapes)
    except ValueError:  # again, for a message that names the roots
        known = with_leaves([()] * len(statement.tape), shapes)
        for at, step in enumerate(statement.tape):
            known[at] = broadcast_shape([known[value] for value in step.arguments])
        broadcast_shape(
            [known[value] for value in statement.roots],
            root_names(statement.sink, len(statement.roots)),
        )
        raise
    if out is None or out == shape:
        return shape
    if broadcast_shape([shape, out], ["the result", "out"]) != out:
        raise ValueError(f"out has shape {out}, but the operands broadcast to {shape}")
    return out


def leaf_names(statement: Statement, count: int) -> list[str]:
    """Each leaf by the name of a root that reads it."""
    names = with_leaves([""] * len(statement.tape), [""] * count)
    for name, value in reversed(
        [*zip(root_names(statement.sink, len(statement.roots)), statement.roots)]
    ):
        names[value] = name
    for at in reversed(range(len(statement.tape))):
        for value in statement.tape[at].arguments:
            names[value] = names[value] or names[at]
    return [names[~leaf] for leaf in range(count)]


class Structure:
    """`reason` says why the call is deferred to `backend`; if None, the kernels serve it."""

    def __init__(
        self, statement: Statement, leaves: Sequence[Access], out: Access | None, request: Request
    ) -> None:
        self.statement, self.request, self._out = statement, request, out
        self.backend, self.reason = place(leaf_names(statement, len(leaves)), leaves, out)
        self.is_opaque = self.reason is not None  # only that library knows the result
        self.mapped = [at for at, leaf in enumerate(leaves) if leaf.virtual]
        self.stages: list[stages.Stage] = []
        if self.is_opaque:
            return
        self.device = max(access.device for access in (*leaves, out or leaves[0]))
        self.exported = [at for at, leaf in enumerate(leaves) if leaf.exported]

        self._leaves = [*leaves]
        self.tape, self.sink = statement.tape, statement.sink
        self.root = statement.roots[-1 if self.sink is Sink.EXTRACT else 0]
        steps = [Access(CPU, step.dtype) for step in self.tape]
        self.choice, self.dtype = None, with_leaves(steps, leaves)[self.root].dtype
        if self.sink in (Sink.WHERE, Sink.SELECT):
            strict = self.backend is Backend.CUDA
            self.choice = Choice(statement, with_leaves(steps, leaves), request.dtype, strict)
            self.dtype, self.sink = self.choice.dtype, Sink.STORE
            self.tape, self.root = self.choice.folded()
            for at, dtype in self.choice.scalars.items():
                self._leaves[at] = Access(SCALAR, dtype)

        # A boxed `out` has the box's shape, which must not steer the plan.
        whole = None if request.box else out
        shapes = [*(leaf.shape for leaf in leaves), request.shape]
        self._shape = result_shape(statement, shapes, whole.shape if whole else None)
        self._values = describe_values(self.tape, self._leaves)
        self.axes = stride_order(whole) if whole else self._order()

    def _order(self) -> Ints:
        order, sink = self.request.order, self.statement.sink
        if not isinstance(order, str):
            return order
        if order == "K" and sink not in (Sink.WHERE, Sink.STORE):
            order = "C"  # as np.select gives, whatever its operands
        roots = [self._values[value] for value in self.statement.roots]
        return memory_order(order, len(self._shape), roots)

    def fit(self, backend: Abilities) -> None:
        """Defer the call, or cut it into stages, unless one pass of this back end holds it."""
        tape, root, leaves = cone(self.tape, self.root)
        slots = tuple(~leaf for leaf in leaves)
        inputs = [self._leaves[slot] for slot in slots]
        values = describe_values(tape, inputs)
        on_host, size = self.backend is Backend.CPU, math.prod(self._shape)
        self._tape, self._root, self.slots = tape, root, slots

        def holds(at: int) -> bool:
            op, arguments, dtype = tape[at]
            reads = tuple(values[value].dtype for value in arguments)
            if isinstance(op, Ufunc):
                return not op.opaque and backend.computes(op, reads)
            return (
                dtypes.is_number(reads[0]) if op is CHOOSE else dtypes.is_castable(reads[0], dtype)
            )

        def is_small(at: int) -> bool:
            items = math.prod(values[at].shape)
            return on_host and 1 < items <= size // FAR_SMALLER and tape[at].op is not PROMOTE

        # The steps that a choice adds come last. Without those, the kernels would gain nothing.
        added = len(self.tape) - len(self.statement.tape)
        essential = range(
            len(tape) - (added or (len(tape) == 1 and self.sink is Sink.STORE)), len(tape)
        )
        refused = next((tape[at] for at in essential if not holds(at)), None)
        tests = self.sink in (Sink.PACK, Sink.MARK)
        if not (dtypes.is_movable if on_host and not tests else dtypes.is_number)(self.dtype):
            self.reason = f"no kernel {'tests' if tests else 'writes'} {self.dtype}"
        elif refused:
            source = values[refused.arguments[0]].dtype
            if isinstance(refused.op, Op):
                cast = f"casts {source} to {refused.dtype}"
                self.reason = f"no kernel {f'tests {source}' if refused.op is CHOOSE else cast}"
            else:
                self.reason = f"no kernel computes {refused.op.function.__name__} of {source}"
        self.reason = self.reason or backend.refusal()
        if self.reason:
            self.backend = Backend.NUMPY if on_host else Backend.CUPY
            return
        ndim = sum(extent != 1 for extent in self._shape)
        limit = backend.limit(ndim, max(len(access.terms) for access in inputs))
        self.stages = stages.cut(tape, self.sink, holds, is_small, limit)

    def out_strides(self, shape: Ints) -> Ints:
        """Of a new result, in units of address."""
        if self.sink is STORE:
            if len(shape) == 1:
                return (self.dtype.itemsize,)
            return dense_strides(shape, self.dtype.itemsize, self.axes)
        if self.sink is Sink.PACK:
            return dense_strides((*shape[:-1], -(-shape[-1] // 8) * 8), 1)
        return dense_strides(shape, 1)

    @functools.cached_property
    def one_pass(self) -> Pass:
        """Made late, as a call that NumPy serves needs none."""
        request, home = self.request, CPU if self.backend is Backend.CPU else CUDA
        out = self._out or Access(home, self.dtype, device=self.device, virtual=True)
        out = out._replace(shape=self._shape)
        if out.virtual:
            out = out._replace(strides=self.out_strides(request.box or self._shape))
        if self.sink is not Sink.STORE:
            out = out._replace(dtype=dtypes.BOOL, bitorder="little")
        inputs = [self._leaves[slot] for slot in self.slots]
        inputs = [a._replace(home=SCALAR) if a.home in SCALARS else a for a in inputs]
        plan = make_plan(inputs, out, self.axes, self.sink, request.box, request.kernel)
        lone = tuple(math.prod(access.shape) == 1 for access in inputs)
        bounds = tuple(plan.extents(tuple(map(roomy, request.box or self._shape))))
        count = len(self._leaves)
        return Pass(self._tape, self._root, self.sink, self.slots, count, lone, plan, bounds)
