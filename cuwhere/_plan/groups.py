"""Shares out the outputs of a statement whose reductions cannot all be in one pass."""

from __future__ import annotations

from collections.abc import Sequence

from .access import Ints
from .outputs import MOST_OUTPUTS, Output


def grouped(outputs: Sequence[Output]) -> tuple[Ints, ...]:
    """The outputs of each pass, by position; none if one pass will do. Only the last has stores,
    so that no target is written before every input has been read."""
    groups = [[at for at, output in enumerate(outputs) if not output.kind.fold]]
    for at, output in enumerate(outputs):
        if output.kind.fold:
            fitting = (g for g in groups if _share_a_pass([output, *(outputs[o] for o in g)]))
            if (group := next(fitting, None)) is None:
                groups.append(group := [])
            group.append(at)
    return tuple(map(tuple, reversed(groups))) if len(groups) > 1 else ()


def _share_a_pass(outputs: Sequence[Output]) -> bool:
    folds = [output.kind.fold for output in outputs if output.kind.fold]
    walks = {(fold.axes, fold.order) for fold in folds}
    cuts = {fold.chunked for fold in folds} - {None}
    # After a tie NumPy starts again from the inputs.
    spoils = any(o.target is not None for o in outputs) and any(fold.may_tie for fold in folds)
    return len(walks) == 1 and len(cuts) <= 1 and len(outputs) <= MOST_OUTPUTS and not spoils
