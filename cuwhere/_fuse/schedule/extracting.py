"""Instructions whose results have a length that depends on the data.

Such a result leaves the log. Its next use brings it in again as a real array, of a known length.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._graph.evaluate import planned_extraction
from ..._graph.node import Node, in_order
from ..._graph.ufuncs import cost
from ..._plan.costs import LONG_SELECTION
from ..ir.program import Extract, Find
from ..ir.versions import Found, Indices, Masked, trailing_shape
from .passes import store_pieces, store_shared
from .state import Copies, Schedule

COSTLY = 16  # additions, beyond which only the selected items are computed


def extract(state: Schedule, buffer: int) -> None:
    """Write the instructions that give a selection, indices or a `Found` its array."""
    version = state.versions[buffer]
    store_pieces(state, version.formulas())
    if type(version) is Found:
        return _find(state, version.function, version.formulas(), [buffer])
    assert isinstance(version, Masked)
    masks = {n: getattr(state.versions[n], "mask", None) for n in state.pending()}
    others = [number for number, mask in masks.items() if mask is not version.mask]
    store_shared(state, version.formulas(), others)
    alike = [number for number, mask in masks.items() if mask is version.mask]
    for number in alike:  # one may be made of another
        state.change(number, spent=state.versions[number].spent + LONG_SELECTION // 2)
    if type(version) is Indices:
        own = [n for n in alike if state.versions[n].node is version.node]
        by_axis = {getattr(state.versions[number], "axis", None): number for number in own}
        results = [by_axis.get(axis, 0) for axis in range(len(version.type.shape))]
        return _find(state, np.nonzero, [version.mask], results)
    (node, mask), leaves = _detached(version.formulas())
    trailing = trailing_shape(version)
    is_costly = not trailing and cost(node, COSTLY) > COSTLY
    planned = None
    if not is_costly and (calls := planned_extraction(mask, node)):
        positions = {id(leaf.data): at for at, leaf in enumerate(leaves)}
        planned = calls[0]._replace(trailing=trailing), tuple([positions[id(d)] for d in calls[1]])
    state.forget(buffer)
    operation = Extract((node, mask), leaves, trailing, is_costly, planned)
    state.emit(operation, state.slots([leaf.data for leaf in leaves]), (buffer,))


def _find(state: Schedule, function: object, roots: Sequence[Node], results: Sequence[int]) -> None:
    formulas, leaves = _detached(roots)
    for buffer in filter(None, results):
        state.forget(buffer)
    inputs = state.slots([leaf.data for leaf in leaves])
    state.emit(Find(formulas, leaves, function), inputs, tuple(results))  # type: ignore[arg-type]


def _detached(roots: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """Return copies of the formulas, which later passes will not change, and their leaves."""
    formulas = [*map(Copies().__getitem__, roots)]
    return formulas, [node for node in in_order(formulas) if node.rule is None]
