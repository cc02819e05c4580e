"""Boxes: the items that lie in one range of each axis. An array may be made up of several."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._plan.access import Ints
from .slicing import NEW_AXIS, VIEWS_KEPT, Axis, View

Box = tuple[range, ...]  # each of step 1


class Pieces(NamedTuple):
    """As a node's operation: each operand gives the items of one box. No pass holds it, so a
    formula that has such a node is cut up at the boxes' edges first."""

    boxes: tuple[Box, ...]

    def __str__(self) -> str:
        return "pieces"


def view_of_box(box: Box) -> View:
    axes = (Axis(at, 1, len(span)) for at, span in enumerate(box))
    return View(tuple(span.start for span in box), tuple(axes))


def box_of_view(view: View) -> tuple[Box, View] | None:
    """The box that it takes, and the view that lays its items out as that box; None if it skips
    items."""
    if any(abs(step) > 1 or (source is None and extent > 1) for source, step, extent in view.axes):
        return None
    starts, axes = [0] * len(view.axes), [NEW_AXIS] * len(view.starts)
    for at, (source, step, extent) in enumerate(view.axes):
        if source is not None:
            starts[at], axes[source] = (extent - 1) * (step < 0), Axis(at, step, extent)
    box = tuple(range(min(span[0], span[-1]), max(span[0], span[-1]) + 1) for span in view.spans())
    return box, View(tuple(starts), tuple(axes))


def remainder(shape: Ints, boxes: Sequence[Box]) -> list[Box]:
    """Boxes that hold the other items of an array."""
    left = [tuple(map(range, shape))]
    for box in boxes:
        left = [part for whole in left for part in _without(whole, box)]
    return left


def _without(whole: Box, hole: Box) -> Iterator[Box]:
    common = [range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(whole, hole)]
    if not all(common):
        yield whole
        return
    for at, (own, inner) in enumerate(zip(whole, common)):
        for span in filter(None, (range(own.start, inner.start), range(inner.stop, own.stop))):
            yield *common[:at], span, *whole[at + 1 :]


@functools.lru_cache(maxsize=VIEWS_KEPT)
def pieces_under(pieces: Pieces, view: View) -> tuple[Pieces, tuple[tuple[int, View], ...]]:
    """The pieces of a view, and for each the operand that it comes from and the view of that."""
    boxes, parts = [], []
    moving = {axis.source for axis in view.axes}
    for at, box in enumerate(pieces.boxes):
        fixed = (start in box[axis] for axis, start in enumerate(view.starts) if axis not in moving)
        inner = tuple(_within(box, view, axis) for axis in view.axes)
        if all(fixed) and all(inner):
            starts, axes = view.then(view_of_box(inner))
            boxes.append(inner)
            parts.append((at, View(tuple(n - span.start for n, span in zip(starts, box)), axes)))
    return Pieces(tuple(boxes)), tuple(parts)


def _within(box: Box, view: View, axis: Axis) -> range:
    """The indices along this axis of the view that fall in the box."""
    source, step, extent = axis
    if source is None:
        return range(extent)
    span, start = box[source], view.starts[source]
    first, last = (span[0], span[-1]) if step > 0 else (span[-1], span[0])
    return range(max(-((start - first) // step), 0), min((last - start) // step + 1, extent))
