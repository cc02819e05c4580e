"""Operations on selections, `x[m]`, which stay at full size while they share a mask."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._graph.node import Node
from ..._graph.views import viewed, whole
from ..._plan.access import CONSTANT
from ..._plan.costs import LONG_SELECTION
from ..ir.draft import Draft, Ref, type_behind
from ..ir.program import Scope
from ..ir.versions import Indices, Masked, Selection, trailing_shape
from .buffers import extract

MOST_USES = 8  # of one selection or index tuple at full size, after which it is extracted
USE = LONG_SELECTION // MOST_USES


def is_selection(value: object) -> bool:
    return isinstance(value, Ref) and type(value.version) is Selection


def with_trailing_axis(mask: Node) -> Node:
    return viewed(mask, whole(mask.type.shape).indexed((..., None)))  # type: ignore[arg-type]


def charge_selections(log: Draft, mask: Node, additions: int) -> None:
    """Count work against each selection by this mask, as one may be made of another."""
    for buffer, version in [*log.versions.items()]:
        if isinstance(version, Masked) and version.mask is mask:
            log.spend(buffer, additions)


def extract_the_much_used(log: Draft, values: Sequence[Any]) -> int:
    """Count a use of each selection, and return the most that has been spent on one."""
    most = 0
    for ref in filter(is_selection, values):
        most = max(most, spent := log.spend(ref.buffer, 1))
        is_operand = ref.buffer <= log.last_operand
        if spent > LONG_SELECTION and is_operand and not log.mode.is_static:
            extract(ref, "a selection that is much used")
    return most


def common_mask(log: Draft, values: Sequence[Any]) -> Node | None:
    """Return the mask of the selections among an operation's operands, if there are any.

    They are extracted unless the operation can stay at full size.
    """
    selections = [*filter(is_selection, values)]
    if not selections:
        return None
    first = selections[0].version
    trailing = trailing_shape(first)

    def fits(value: Any) -> bool:
        if not isinstance(value, Ref):
            return not isinstance(value, list | tuple)
        version, shape = value.version, type_behind(value).shape
        if type(version) is Selection:
            return shape == first.type.shape and are_equal(log, version.mask, first.mask)
        is_repeated = shape in ((), trailing) or (shape == (1,) and bool(trailing))
        return is_repeated and type(version) is not Indices

    if not all(map(fits, values)):
        buffers = [selection.buffer for selection in selections]
        log.needs("an operation on unlike selections", *buffers, scope=Scope.FOR_ITEMS)
    return first.mask


def are_equal(log: Draft, a: Node, b: Node) -> bool:
    """Return whether they are the same operations on the same arrays and scalars."""
    pairs, seen = [(a, b)], set[tuple[Node, Node]]()
    for a, b in pairs:
        if a is b or (a, b) in seen:
            continue
        seen.add((a, b))
        if (a.type.shape, a.type.dtype) != (b.type.shape, b.type.dtype):
            return False
        if a.rule and b.rule:
            if (a.rule.op, [*a.rule.reads]) != (b.rule.op, [*b.rule.reads]):
                return False
            pairs += zip(a.operands, b.operands)
        elif a.rule or b.rule or not _are_equal_leaves(log, a, b):
            return False
    return True


def _are_equal_leaves(log: Draft, a: Node, b: Node) -> bool:
    if a.type.home is CONSTANT and b.type.home is CONSTANT:
        return log.ask(_have_same_bytes, a, b)
    return a.key is not None and a.key == b.key


def _have_same_bytes(a: Any, b: Any) -> bool:
    return bool(a.tobytes() == b.tobytes())
