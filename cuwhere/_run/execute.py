"""Runs a call: by the array library, in stages, aside from its targets, or as one launch."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator

from .. import _numpy
from .._cpu import spare
from .._plan import signature
from .._plan.access import Array, Data, Ints
from .._plan.dtypes import BOOL
from .._plan.folds import Tied
from .._plan.interrupts import finish
from .._plan.outputs import STORE, Output
from .._plan.shapes import broadcast_shape
from .._plan.stages import last_stage
from .._plan.structure import Request, leaves_of
from .._plan.tape import Statement, with_leaves
from .call import Call, call_caches
from .deferral import deferral

_call = functools.lru_cache(maxsize=128)(Call)
call_caches.append(_call.cache_clear)


def run(
    call: Call,
    data: Data,
    min_size: int | None = None,
    threads: int | None = None,
    results: list[Array] | None = None,
) -> list[Array]:
    """An array for each output. `data` is used up. `results` is for `run_whole`."""
    if (call.on_host or call.structure.reason) and deferral(call, min_size):
        return _by_library(call, data, results)
    if call.structure.stages:
        return _in_stages(call, data, min_size, threads, results)
    if call.structure.groups:
        return _in_groups(call, data, min_size, threads, results)
    if call.shared.may_tie:
        return _settling_ties(call, data, threads, results)
    for at in call.shared.mapped:
        data[at] = data[at].array
    if call.hazards and call.hazards.clobber(data):
        return _aside(call, data, min_size, threads, results)
    return (call.launch or call.bind())(data, threads, results)


def run_whole(call: Call, data: Data, results: list[Array], min_size: int | None = None) -> None:
    """As `run`, into the empty list `results`. When an exception escapes, either that is still
    empty and no target has been touched, or it holds every output, complete."""
    results[:] = run(call, data, min_size, None, results)


def passes(call: Call) -> Iterator[Call]:
    """The calls that this one comes down to, foreseen without reading data."""
    parts = [*_stage_calls(call), *(part for part, _ in _group_calls(call))]
    if not parts:
        yield call
    for part in parts:
        yield from passes(part)


def compile_ahead(call: Call) -> None:
    for part in passes(call):
        if not deferral(part, 0):
            part.bind()
            if part.on_host:
                part.shared.launcher.compile()  # type: ignore[union-attr]


def refuse_temporary(device: int | None, cause: str) -> None:
    """A CUDA graph would go on writing to a temporary's memory once the pool has it back."""
    if device is not None and is_capturing(device):
        raise RuntimeError(
            f"this call cannot be captured in a CUDA graph, as it needs a temporary: {cause}"
        )


def _check_temporary(request: Request, cause: str) -> None:
    if not request.allocates_freely:
        refuse_temporary(request.device, cause)


def is_capturing(device: int) -> bool:
    from .._cuda import streams

    return streams.is_capturing(device)


def _by_library(call: Call, data: Data, results: list[Array] | None) -> list[Array]:
    if call.on_host:
        arguments = call.statement, _expanded(call, data), call.shape, call.allocations, results
        if call.shared.writes:  # so only a step can be tried again
            return _numpy.run(*arguments, apply=functools.partial(spare.insisting, _numpy.apply))
        return spare.insisting(_numpy.run, *arguments)
    from .._cuda import library

    device = call.request.device
    _check_temporary(call.request, f"{call.structure.reason}")
    with library.borrowed(device, data):  # type: ignore[arg-type]
        return library.run(
            call.statement, _expanded(call, data), call.shape, call.allocations, results
        )


def _expanded(call: Call, data: Data) -> list[Array]:
    """As the array library takes them."""
    for at in call.shared.mapped:
        data[at] = data[at].expand()
    for at, access in enumerate(call.signatures):
        if access.roll:
            data[at] = access.roll.of(data[at])
    if box := call.request.box:
        count = len(leaves_of(call.statement, call.signatures))
        data[:count] = _numpy.cropped(data[:count], call.request.shape, box)
    return data


def _settling_ties(
    call: Call, data: Data, threads: int | None, results: list[Array] | None
) -> list[Array]:
    """Such a call has no targets, so NumPy can start again."""
    arrays = [item.array if at in call.shared.mapped else item for at, item in enumerate(data)]
    with contextlib.suppress(Tied):
        return (call.launch or call.bind())(arrays, threads, results)
    return _by_library(call, data, results)


def _in_groups(
    call: Call,
    data: Data,
    min_size: int | None,
    threads: int | None,
    results: list[Array] | None,
) -> list[Array]:
    made: list[list[Array]] = [[] for _ in call.structure.groups]

    def gathered() -> list[Array]:
        found = dict(zip(itertools.chain(*call.structure.groups), itertools.chain(*made)))
        arrays = [found[at] for at in range(len(found))]
        if results is not None:
            results[:] = arrays
        return arrays

    try:
        for (part, inputs), arrays in zip(_group_calls(call), made):
            arrays[:] = run(part, [data[~value] for value in inputs], min_size, threads, arrays)
        return gathered()
    except BaseException:
        if made[-1]:  # the targets are written
            gathered()
        raise


def _group_calls(call: Call) -> list[tuple[Call, Ints]]:
    if call.groups is None:
        calls, (tape, outputs) = [], call.statement
        for group in call.structure.groups:
            own = tuple(outputs[at]._replace(order=call.structure.axes[at]) for at in group)
            statement, inputs, *_ = last_stage(Statement(tape, own), {*range(len(tape))})
            signatures = tuple(call.signatures[~value] for value in inputs)
            calls.append((Call(statement, signatures, call.request), inputs))
        call.groups = calls
    return call.groups


def _aside(
    call: Call,
    data: Data,
    min_size: int | None,
    threads: int | None,
    results: list[Array] | None,
) -> list[Array]:
    """Into new arrays, which are then copied to the targets, in order."""
    (tape, outputs), request = call.statement, call.request
    _check_temporary(request, "out overlaps another operand")
    leaves = tuple(leaves_of(call.statement, call.signatures))
    placed = [output._replace(order=axes) for output, axes in zip(outputs, call.structure.axes)]
    masks = [Output(o.mask, STORE, BOOL, None, o.order) for o in placed if o.mask is not None]
    new = (*masks, *(output._replace(target=None, mask=None) for output in placed))
    aside = _call(Statement(tape, new), leaves, request)
    arrays = (aside.launch or aside.bind())(data[: len(leaves)], threads)
    next_mask, made, writes = iter(arrays), arrays[len(masks) :], []
    for at, output in enumerate(outputs):
        if output.target is not None:
            sources = [made[at]] if output.mask is None else [made[at], next(next_mask)]
            mask = None if output.mask is None else ~1
            copy = Statement((), (output._replace(value=~0, target=len(sources), mask=mask),))
            signatures = *map(signature.of_array, sources), call.signatures[output.target]
            copying = _call(copy, signatures, Request(call.shape, request.device))
            made[at] = data[output.target]
            writes.append(_readied(copying, [*sources, made[at]], min_size, threads))
    finish(writes, made, results)
    return made


def _readied(
    call: Call, data: Data, min_size: int | None, threads: int | None
) -> Callable[[], object]:
    """Compiled now, so that a compiler's failure comes before any target is written."""
    if not (call.launch or deferral(call, min_size)):
        call.bind()
    return lambda: run(call, [*data], min_size, threads)


def _in_stages(
    call: Call,
    data: Data,
    min_size: int | None,
    threads: int | None,
    results: list[Array] | None,
) -> list[Array]:
    request = call.request
    may_repeat = not (call.on_host or request.allocates_freely or request.repeats)
    if may_repeat and is_capturing(request.device):  # type: ignore[arg-type]
        repeating = _call(call.statement, call.signatures, request._replace(repeats=True))
        return run(repeating, data, min_size, threads, results)
    _check_temporary(request, "its formula takes more than one pass")
    values = with_leaves([None] * len(call.statement.tape), data)
    *first, (last, last_call) = zip(call.structure.stages, _stage_calls(call))
    for stage, part in first:
        made = run(part, [values[value] for value in stage.inputs], min_size, threads)
        for value in reversed(stage.results):
            values[value] = made.pop()
        for value in stage.expired:
            values[value] = None
    # A last stage that marks or extracts has no other library to go to.
    kind = last.statement.outputs[0].kind
    floor = min_size if kind is STORE or kind.fold else 0
    found = data[len(call.signatures) :]  # what `extract` adds
    inputs = [values[value] for value in last.inputs]
    return run(last_call, [*inputs, *found], floor, threads, results)


def _stage_calls(call: Call) -> list[Call]:
    if call.stages is None:
        calls, structure = [], call.structure
        known = {~at: access for at, access in enumerate(call.signatures)}
        for stage in structure.stages:
            statement, signatures = stage.statement, tuple(known[v] for v in stage.inputs)
            if stage.results:
                shape = broadcast_shape([access.shape for access in signatures])
                request = call.request._replace(shape=shape, box=None, kernel=None)
                part = Call(statement, signatures, request)
                known |= zip(stage.results, part.result_signatures())
            else:  # the order of a result is that of the whole statement
                outputs = [o._replace(order=a) for o, a in zip(statement.outputs, structure.axes)]
                part = Call(Statement(statement.tape, tuple(outputs)), signatures, call.request)
            calls.append(part)
        call.stages = calls
    return call.stages
