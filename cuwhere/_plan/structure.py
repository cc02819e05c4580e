"""All that a call decides from its operands' patterns, as passes from one record to the next.

Statement, signatures, Request  --arrange-->  Structure  --lay_out-->  Pass
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from . import dtypes, stages
from .access import CPU, CUDA, SCALAR, SCALARS, Access, Ints
from .costs import SLOW
from .folds import Fold
from .groups import grouped
from .layout import Plan, make_plan
from .outputs import COUNT, PACK, STORE, Output, roots_of
from .pattern import roomy
from .shapes import broadcast_shape, memory_order, stride_order
from .tape import CAST, CHOOSE, LOOK_UP, Statement, Step, Tape, Ufunc, with_leaves

# On the host, a value this many times smaller than the result is computed once, first.
FAR_SMALLER = 16
MOST_REPEATED = 16  # cheap steps that a device would rather repeat than launch a pass for
NEST_AS_OUTPUTS = 6  # the room that the numbers of reductions take among a kernel's parameters


class Request(NamedTuple):
    """What a call asks for beside its statement and operands."""

    shape: Ints  # of every output; the operands broadcast to it
    device: int | None = None  # None for the host, and -1 for whichever is current
    box: Ints | None = None  # the leading corner of `shape` to compute
    kernel: str | None = None
    allocates_freely: bool = False  # temporaries too while a CUDA graph captures, as CuPy does
    repeats: bool = False  # a slow step for each item that it is broadcast to, to save a temporary


class Abilities(Protocol):
    """What planning asks a back end."""

    def refusal(self) -> str | None:
        """Why it serves no call at all, if so."""

    def computes(self, ufunc: Ufunc, dtypes: tuple[np.dtype, ...]) -> bool:
        """Whether a pass can hold this ufunc over arguments of these dtypes."""

    def limit(self, ndim: int, leaves: Sequence[Access], outputs: int) -> int:
        """The most steps and leaves in a pass."""


class Structure(NamedTuple):
    """Serves every call of one pattern. Its numbers are those of the first."""

    statement: Statement
    signatures: tuple[Access, ...]
    request: Request
    axes: tuple[Ints, ...]  # of each output, slowest first
    reason: str | None  # why only the array library can serve it
    stages: tuple[stages.Stage, ...]  # if it takes more than one pass
    groups: tuple[Ints, ...]  # or else, if its outputs cannot share one


class Pass(NamedTuple):
    """What a back end runs. The tape's leaves are the plan's inputs, and start the call's data."""

    tape: Tape
    outputs: tuple[Output, ...]  # stores first
    axes: tuple[Ints, ...]
    plan: Plan
    lone: tuple[bool, ...]  # whether each leaf is a single item
    bounds: Ints  # a nest that stands for all those of its pattern
    device: int

    @property
    def roots(self) -> Ints:
        return roots_of(self.outputs)

    @property
    def folds(self) -> dict[int, Fold]:
        """Of the outputs that are reductions, by position."""
        return {at: output.kind.fold for at, output in enumerate(self.outputs) if output.kind.fold}

    def strides(self, shape: Ints, signatures: Sequence[Access]) -> list[Ints]:
        """Of each output of one call, in units of address."""
        return [
            output.kind.strides(shape, output.dtype, axes)
            if output.target is None
            else signatures[output.target].strides
            for output, axes in zip(self.outputs, self.axes)
        ]


def leaves_of(statement: Statement, signatures: Sequence[Access]) -> Sequence[Access]:
    targets = sum(output.target is not None for output in statement.outputs)
    return signatures[: len(signatures) - targets]


def arrange(
    statement: Statement, signatures: tuple[Access, ...], request: Request, backend: Abilities
) -> Structure:
    tape, leaves = statement.tape, leaves_of(statement, signatures)
    axes = tuple(_axes(output, leaves, signatures, request) for output in statement.outputs)
    refused = _refused_steps(tape, leaves, backend)
    reason = (
        _refusal(statement, refused, request) or _unreduced(statement, backend) or backend.refusal()
    )
    parts = () if reason else _stages(statement, leaves, request, refused, backend)
    groups = () if reason or parts else grouped(statement.outputs)
    return Structure(statement, signatures, request, axes, reason, parts, groups)


def _axes(
    output: Output, leaves: Sequence[Access], signatures: Sequence[Access], request: Request
) -> Ints:
    if output.target is not None and not request.box:  # a box must not steer the plan
        return stride_order(signatures[output.target])
    if isinstance(output.order, str):
        return memory_order(output.order, len(request.shape), leaves)
    return output.order


def _refused_steps(tape: Tape, leaves: Sequence[Access], backend: Abilities) -> dict[int, str]:
    """The steps that no pass holds, and why."""
    values: list[Step | Access] = with_leaves(tape, leaves)
    refused = {}
    for at, (op, arguments, dtype) in enumerate(tape):
        reads = tuple(values[value].dtype for value in arguments)
        if isinstance(op, Ufunc):
            if op.opaque or not backend.computes(op, reads):
                refused[at] = f"no kernel computes {op} of {reads[0]}"
        elif op is CAST:
            if not dtypes.is_castable(reads[0], dtype):
                refused[at] = f"no kernel casts {reads[0]} to {dtype}"
        elif op is not LOOK_UP and not dtypes.is_number(reads[0]):
            refused[at] = f"no kernel {'tests' if op is CHOOSE else 'splits'} {reads[0]}"
        elif not dtypes.is_movable(dtype):
            refused[at] = f"no kernel selects {dtype}"
    return refused


def _refusal(statement: Statement, refused: dict[int, str], request: Request) -> str | None:
    """Why the kernels would gain nothing, if so."""
    tape, only_stores = statement.tape, all(o.kind is STORE for o in statement.outputs)
    computes = len(tape) > 1 and any(isinstance(step.op, Ufunc) for step in tape)
    for output in statement.outputs:
        moves = request.device is None and not output.kind.tests
        is_swapped = output.value in refused and not output.dtype.isnative
        is_cast_last = is_swapped and computes and only_stores  # by NumPy, as a stage
        if not (is_cast_last or (dtypes.is_movable if moves else dtypes.is_number)(output.dtype)):
            return f"no kernel {'tests' if output.kind.tests else 'writes'} {output.dtype}"
    if only_stores and not computes:
        return next(iter(refused.values()), None)
    return None


def _unreduced(statement: Statement, backend: Abilities) -> str | None:
    for fold in (output.kind.fold for output in statement.outputs):
        if fold and not backend.computes(Ufunc(fold.function), (fold.dtype,) * 2):
            return f"no kernel reduces {fold.dtype}"
    return None


def _stages(
    statement: Statement,
    leaves: Sequence[Access],
    request: Request,
    refused: dict[int, str],
    backend: Abilities,
) -> tuple[stages.Stage, ...]:
    tape = statement.tape
    shapes: list[Ints] = with_leaves([()] * len(tape), [leaf.shape for leaf in leaves])
    for at, step in enumerate(tape):
        shapes[at] = broadcast_shape([shapes[value] for value in step.arguments])
    small = _broadcast_steps(tape, [*map(math.prod, shapes)], request)
    ndim = sum(extent != 1 for extent in request.shape)
    reduces = any(output.kind.fold for output in statement.outputs)
    limit = backend.limit(ndim, leaves, len(statement.roots) + NEST_AS_OUTPUTS * reduces)
    if not (refused or small) and len(tape) + len(leaves) <= limit:
        return ()
    return stages.cut(statement, shapes, refused, small, limit)


def _broadcast_steps(tape: Tape, sizes: Sequence[int], request: Request) -> list[int]:
    """Return the steps that are better computed first, at their own size."""
    size = math.prod(request.shape)
    ufuncs = [at for at, step in enumerate(tape) if isinstance(step.op, Ufunc)]
    if request.device is None:
        return [at for at in ufuncs if 1 < sizes[at] <= size // FAR_SMALLER]
    if request.repeats or request.box or request.kernel:
        return []
    smaller = [at for at in ufuncs if sizes[at] < size]
    has_slow = any(str(tape[at].op) in SLOW for at in smaller)
    return smaller if has_slow or sum(sizes[at] > 1 for at in smaller) > MOST_REPEATED else []


def lay_out(structure: Structure) -> Pass:
    """For a structure of one pass. Done late, as a call that NumPy serves needs none."""
    statement, signatures, request, axes = structure[:4]
    outputs, shape = statement.outputs, request.shape
    inputs = [
        leaf._replace(home=SCALAR) if leaf.home in SCALARS else leaf
        for leaf in leaves_of(statement, signatures)
    ]
    outs = [_written(*pair, signatures, request) for pair in zip(outputs, axes)]
    order = next((output.kind.fold.order for output in outputs if output.kind.fold), axes[0])
    plan = make_plan(inputs, outs, order, outputs[0].kind is PACK, request.box, request.kernel)
    lone = tuple(math.prod(access.shape) == 1 for access in inputs)
    bounds = tuple(plan.extents(tuple(map(roomy, request.box or shape))))
    device = -1 if request.device is None else request.device
    return Pass(statement.tape, outputs, axes, plan, lone, bounds, device)


def _written(output: Output, axes: Ints, signatures: Sequence[Access], request: Request) -> Access:
    """How the pass addresses an output."""
    if output.target is not None:
        return signatures[output.target]._replace(shape=request.shape)
    kind, device = output.kind, request.device
    strides = kind.strides(request.box or request.shape, output.dtype, axes)
    dtype = dtypes.BOOL if kind.in_bits else np.dtype(np.int64) if kind is COUNT else output.dtype
    home, device = (CPU, -1) if device is None else (CUDA, device)
    bitorder = "little" if kind.in_bits else ""
    return Access(
        home, dtype, None, request.shape, strides, device, bitorder=bitorder, virtual=True
    )
