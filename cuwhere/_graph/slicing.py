"""Basic indexing and transposes, as records that say which items of an array they take."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._plan.access import Access, Array, Ints, Term

VIEWS_KEPT = 2048

Index = tuple[object, ...]


class Axis(NamedTuple):
    source: int | None  # the source's axis that it steps along; None for a new one
    step: int
    extent: int


NEW_AXIS = Axis(None, 0, 1)


class View(NamedTuple):
    starts: Ints  # the source's index of the first item
    axes: tuple[Axis, ...]

    @property
    def shape(self) -> Ints:
        return tuple([axis.extent for axis in self.axes])

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        picks, order, spread = _recipe(self)
        parts = [
            f"{p.start}:{'' if p.stop is None else p.stop}" + f":{p.step}" * (p.step != 1)
            if isinstance(p, slice)
            else str(p)
            for p in picks[:-1]
        ]
        turned = f".transpose{order}" if order else ""
        return f"[{', '.join(parts)}]{turned}" + (f".broadcast{self.shape}" if spread else "")

    def transposed(self, order: Sequence[int]) -> View:
        return View(self.starts, tuple([self.axes[at] for at in order]))

    def indexed(self, index: object) -> View | None:
        """None unless the index is basic, and valid."""
        parts: list[object] = []
        for part in index if type(index) is tuple else (index,):
            if type(part) is slice:  # which cannot be hashed
                part = part.start, part.stop, part.step
                if not {*map(type, part)} <= _BOUNDS:
                    return None
            elif type(part) not in _BOUNDS and part is not Ellipsis:
                return None
            parts.append(part)
        return _indexed(self, *parts)

    def then(self, outer: View) -> View:
        """`outer` is a view of this one."""
        starts = [*self.starts]
        for start, (source, step, _) in zip(outer.starts, self.axes):
            if source is not None:
                starts[source] += start * step
        axes = [
            axis if axis.source is None else _along(self.axes[axis.source], axis.step, axis.extent)
            for axis in outer.axes
        ]
        return View(tuple(starts), tuple(axes))

    def of(self, array: Array) -> Array:
        picks, order, spread = _recipe(self)
        array = array[picks]
        if order:
            array = array.transpose(order)
        if not spread:
            return array
        array, shape = array[spread], self.shape
        return array if array.shape == shape else np.broadcast_to(array, shape)  # type: ignore[call-overload]

    def taker(self) -> Callable[[Array], Array]:
        """As `of`, for many calls."""
        return _taker(self)

    def spans(self) -> list[range]:
        """The indices that it takes along each axis of the source."""
        spans = [range(start, start + 1) for start in self.starts]
        for source, step, extent in self.axes:
            if source is not None:
                spans[source] = range(
                    self.starts[source], self.starts[source] + step * extent, step
                )
        return spans

    def misses(self, other: View) -> bool:
        """Whether the two share no item."""
        return not all(map(_meet, self.spans(), other.spans()))

    def moved(self, access: Access) -> Access:
        """The addresses of the items that it takes. Its offset goes into `start`."""

        def along(steps: Ints) -> tuple[int, Ints]:
            offset = sum([start * step for start, step in zip(self.starts, steps)])
            return offset, tuple([0 if a is None else steps[a] * n for a, n, _ in self.axes])

        offset, strides = along(access.strides)
        result = access._replace(
            shape=self.shape, strides=strides, start=access.start + offset, terms=()
        )
        for stride, scales, residue, divisor in access.terms:
            offset, scales = along(scales)
            result = result.plus_floor(Term(stride, scales, residue + offset, divisor))
        return result


class Roll(NamedTuple):
    """A view of an array once it is rolled. As a node's operation, its one operand is a leaf."""

    offsets: Ints  # along each axis of the array
    view: View
    bounds: tuple[int, int]  # on the addresses of the array's items

    def __str__(self) -> str:
        return "roll"

    def of(self, array: Array) -> Array:
        return self.view.of(np.roll(array, self.offsets, range(array.ndim)))  # type: ignore[call-overload]


_BOUNDS = {type(None), int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])}


@functools.lru_cache(maxsize=256)
def whole(shape: Ints) -> View:
    return View((0,) * len(shape), tuple(Axis(at, 1, extent) for at, extent in enumerate(shape)))


def _along(axis: Axis, step: int, extent: int) -> Axis:
    if axis.source is None:
        return Axis(None, 0, extent)
    return Axis(axis.source, axis.step * step if extent > 1 else 1, extent)


@functools.lru_cache(maxsize=VIEWS_KEPT)
def _indexed(view: View, *parts: Any) -> View | None:
    """Slices come as tuples."""
    spare = len(view.axes) - sum(part is not None and part is not Ellipsis for part in parts)
    dots = [at for at, part in enumerate(parts) if part is Ellipsis] or [len(parts)]
    if spare < 0 or len(dots) > 1:
        return None
    starts, axes = list[int](), list[Axis]()
    for part in (*parts[: dots[0]], *[(None,)] * spare, *parts[dots[0] + 1 :]):
        if part is None:
            axes.append(NEW_AXIS)
            continue
        items = range(view.axes[len(starts)].extent)
        try:
            taken = items[slice(*part)] if isinstance(part, tuple) else items[part]
        except (IndexError, ValueError):
            return None
        if isinstance(taken, range):
            axes.append(Axis(len(starts), taken.step, len(taken)))
            taken = taken.start if taken else 0
        starts.append(taken)
    result = view.then(View(tuple(starts), tuple(axes)))
    # A new axis that was sliced to nothing has no spelling as one index.
    can_be_made = all(axis.source is not None or axis.extent for axis in result.axes)
    return result if can_be_made and len(axes) <= 64 else None


@functools.lru_cache(maxsize=VIEWS_KEPT)
def _recipe(view: View) -> tuple[Index, Ints, Index]:
    """An index, a transpose and an index that adds axes; the last two may be empty."""
    sources = [axis.source for axis in view.axes if axis.source is not None]
    picks = [
        slice(span.start, span.stop if span.stop >= 0 else None, span.step)
        if at in sources
        else span.start
        for at, span in enumerate(view.spans())
    ]
    order = tuple(map(sorted(sources).index, sources)) if sources != sorted(sources) else ()
    spread: Index = ()
    if len(sources) < len(view.axes):
        spread = tuple(None if axis.source is None else slice(None) for axis in view.axes)
    return (*picks, Ellipsis), order, spread


def _meet(a: range, b: range) -> bool:
    if not (a and b):
        return False
    (low, high), (other_low, other_high) = sorted((a[0], a[-1])), sorted((b[0], b[-1]))
    is_interleaved = abs(a.step) == abs(b.step) and (a.start - b.start) % a.step
    return low <= other_high and other_low <= high and not is_interleaved


@functools.lru_cache(maxsize=VIEWS_KEPT)
def _taker(view: View) -> Callable[[Array], Array]:
    picks, order, spread = _recipe(view)
    return view.of if order or spread else operator.itemgetter(picks)
