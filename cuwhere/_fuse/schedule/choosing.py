"""Which values a request computes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from ..._graph.node import Node
from ..._graph.ufuncs import cost
from ..._graph.views import viewed
from ..._plan.access import Ints
from ..._plan.costs import STORING
from ..ir.log import BUDGET, SLACK, bytes_of
from ..ir.masked import value_of
from ..ir.pieces import is_stencil
from ..ir.program import Request, Scope
from ..ir.versions import (
    Array,
    Found,
    Masked,
    Reduction,
    Selection,
    Version,
    may_share_memory,
    owner_of,
)
from .cones import Cone, cone_of, worth_storing
from .extracting import extract
from .passes import compute
from .state import Schedule

MOST_MASKS = 3  # of live selections, beyond which a loop is keeping one from each round


def serve(state: Schedule, request: Request) -> None:
    """Write the instructions for the request."""
    versions, scope, overwritten = state.versions, request.scope, request.overwritten
    owners = [owner_of(versions, buffer) for buffer in request.wanted if buffer in versions]
    wanted = [buffer for buffer in dict.fromkeys(owners) if state.is_pending(buffer)]
    if scope is Scope.DISCARD:
        _discard(state, wanted)
    elif scope is Scope.ALONE:
        _materialize(state, wanted)
    elif scope in (Scope.ALL, Scope.ALL_IF_LONG, Scope.ALL_IF_STEPPED):
        _materialize(state, state.pending() if _takes_all(state, scope) else [])
    elif scope is Scope.FOR_ITEMS:
        needed = [node for buffer in wanted for node in versions[buffer].formulas()]
        _materialize(state, _with_companions(state, [], (), needed))
        _materialize(state, wanted)
    elif scope is Scope.FOR_VIEWS:
        _store_for_views(state, *wanted)
    else:
        shapes = {versions[buffer].type.shape for buffer in wanted[:1] if scope is Scope.ALIKE}
        alike = [versions[n].node for n in state.pending() if versions[n].type.shape in shapes]
        _materialize(state, _with_companions(state, wanted, overwritten, alike, request.let_go))


def _takes_all(state: Schedule, scope: Scope) -> bool:
    if scope is Scope.ALL_IF_LONG:  # much of the work may have been on values that have died since
        return state.start.work > BUDGET * 5 // 8
    writers = [state.versions[buffer] for buffer in state.start.writers]
    return scope is Scope.ALL or any(map(is_stencil, writers)) or _keeps_a_round(state, writers)


def _keeps_a_round(state: Schedule, writers: Sequence[Version]) -> bool:
    """Return whether large selections would make later rounds store or repeat this one's work."""
    large = [
        v for v in state.versions.values() if type(v) is Selection and bytes_of(v.type) > SLACK
    ]
    if len({selection.mask for selection in large}) > MOST_MASKS:
        return True
    formulas = [node for selection in large for node in selection.formulas()]
    return bool(worth_storing(formulas, [node for v in writers for node in v.formulas()], ()))


def _materialize(state: Schedule, buffers: Sequence[int]) -> None:
    buffers = [*filter(state.is_pending, buffers)]
    if state.mode.is_static:
        return compute(state, buffers)
    arrays = [n for n in buffers if not isinstance(state.versions[n], Masked | Found)]
    others = [n for n in buffers if n not in arrays]
    written = [n for n in arrays if state.versions[n].leaf]
    if _meeting(state, _old_reads(state, others, written), written):
        _extract_all(state, others)
    compute(state, [*filter(state.is_pending, arrays)])
    _extract_all(state, others)


def _extract_all(state: Schedule, buffers: Sequence[int]) -> None:
    for buffer in filter(state.is_pending, buffers):
        extract(state, buffer)


def _old_reads(state: Schedule, readers: Sequence[int], written: Sequence[int]) -> set[int]:
    """Return the buffers that these read, other than through a value that will replace one."""
    writers = [*map(state.array, written)]
    writes = {value_of(v.node) for v in writers if not (v.patches or state.has_shifts)}
    return cone_of([node for buffer in readers for node in state.formulas(buffer)], writes).reads


def _discard(state: Schedule, buffers: Iterable[int]) -> None:
    for buffer in buffers:
        if leaf := state.versions[buffer].leaf:
            state.change(buffer, node=leaf, patches=None)
        else:
            state.forget(buffer)


def _store_for_views(state: Schedule, buffer: int) -> None:
    formula = value_of(state.versions[buffer].node)
    earlier = {view: node for (source, view), node in state.views.items() if source is formula}
    _materialize(state, _with_companions(state, [buffer], (), ()))
    for view, node in earlier.items():
        if node.rule and formula.rule is None:
            node.become(viewed(formula, view))


def _meeting(state: Schedule, read: Iterable[int], written: Collection[int]) -> set[int]:
    """Return the buffers among those `read` that a write to one of the others may change."""
    return {a for a in read for b in written if may_share_memory(state.versions, a, b)}


def _with_companions(
    state: Schedule,
    wanted: Sequence[int],
    overwritten: Ints,
    needed: Sequence[Node],
    let_go: Ints = (),
) -> list[int]:
    """Return the wanted buffers, those that read what is to be written, and those that share work.

    Without the last, a loop would compute its past again at every round.
    """
    versions, pending = state.versions, state.pending()
    if len(pending) == len(wanted):
        return [*wanted]
    cones = {buffer: cone_of(state.formulas(buffer)) for buffer in pending}
    read = set[int]().union(*[cone.reads for cone in cones.values()])
    shared, shapes = cone_of(needed), {node.type.shape for node in needed}
    chosen, changed, joining = list[int](), _meeting(state, read, overwritten), [*wanted]
    while True:
        for buffer in joining:
            chosen.append(buffer)
            shared.steps.update(cones[buffer].steps)
            shared.reads.update(cones[buffer].reads)
            shapes.update([node.type.shape for node in versions[buffer].formulas()])
        changed |= _meeting(state, read, [buffer for buffer in joining if versions[buffer].leaf])
        joining = [
            buffer
            for buffer, cone in cones.items()
            if buffer not in chosen
            and (changed & cone.reads or _shares_work(state, buffer, cone, shared, shapes))
        ]
        if not joining:
            optional = _optional(state, chosen, len(wanted), changed)
            return _without_cheap(state, chosen, optional, let_go)


def _shares_work(state: Schedule, buffer: int, cone: Cone, shared: Cone, shapes: set[Ints]) -> bool:
    """Return whether it gains by joining the pass. A reduction does by sharing what is read."""
    version = state.versions[buffer]
    if isinstance(version, Masked | Found) or version.formulas()[0].type.shape not in shapes:
        return False
    shares_reads = type(version) is Reduction and not shared.reads.isdisjoint(cone.reads)
    return shares_reads or not shared.steps.isdisjoint(cone.steps)


def _optional(state: Schedule, chosen: Sequence[int], wanted: int, changed: set[int]) -> list[int]:
    """Return the companions that could go on waiting. The first `wanted` of the chosen cannot.

    One that reads old memory only through the value that replaces it will read that from there.
    """
    written = [buffer for buffer in chosen if state.versions[buffer].leaf]
    return [
        buffer
        for buffer in chosen[wanted:]
        if not (state.versions[buffer].leaf or type(state.versions[buffer]) is Reduction)
        and changed.isdisjoint(_old_reads(state, [buffer], written))
    ]


def _without_cheap(
    state: Schedule, chosen: list[int], optional: Sequence[int], let_go: Ints
) -> list[int]:
    """Return the chosen but for those that can go on waiting, and keep no array alive by that.

    A value is computed again for each pass, until that has cost as much as storing it would.
    """
    versions = state.versions
    stored = {value_of(versions[n].node) for n in chosen if type(versions[n]) is Array}
    for buffer in optional:
        version = versions[buffer]
        stored.discard(version.node)
        spent = version.spent + sum([cost(node, STORING, stored) for node in version.formulas()])
        state.change(buffer, spent=spent)
        if spent > STORING or cone_of(version.formulas(), stored).reads & {*let_go}:
            stored.add(version.node)
        else:
            chosen.remove(buffer)
    return chosen
