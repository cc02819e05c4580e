"""Cuts a pass with reductions into units for `kernels.fold`.

No result depends on which thread takes a unit, so the bytes are the same at any number of them.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._plan.access import Ints
from .._plan.folds import CHUNK, Fold, Nest, Tied, nest_of, neutral
from .._plan.interrupts import Caller, delivering
from .._plan.layout import CACHE_LINE
from .._plan.outputs import COUNT, Output
from .._plan.structure import Pass
from . import records, threads
from .cache import kernel
from .loops import Loop, loop
from .tiling import is_dense

WINDOW = 4096  # items that are evaluated before they are reduced
NARROWEST = 128  # items of a round that repay a unit of their own
_UNROLLED = 8  # partial sums in NumPy's loop
_SPARE = 64  # the halves of a pairwise sum are not quite equal

Arrays = Sequence[np.ndarray]
Run = Callable[[tuple[np.ndarray, ...], int | None, Caller], None]


class Folding:
    """For the outputs of a pass over one shape."""

    def __init__(self, one_pass: Pass, shape: Ints) -> None:
        self._pass, self._folds, self._memory = one_pass, one_pass.folds, records.Memory()
        first, *_ = folds = self._folds.values()
        self._nest = nest = nest_of(shape, first.axes, first.order) or Nest(0, 0, 0, 0)
        self._has_pieces = nest.line > WINDOW  # each of which leaves a part of a result
        self._may_tie = any(fold.may_tie for fold in folds)
        if self._has_pieces:
            chunk = min(CHUNK, nest.line) if any(fold.chunked for fold in folds) else nest.line
            depth = ((chunk - 1) // WINDOW).bit_length()
            self.units = math.prod(nest[:3]) * -(-nest.line // chunk) << depth
            self._cut = {"unit": kernel("fold.piece"), "chunk": chunk, "depth": depth}
        else:
            sheets, rounds, width = _steps(nest)
            self.units = -(-nest.sheets // sheets) * -(-nest.width // width)
            steps = {"sheet_step": sheets, "round_step": rounds, "width_step": width}
            self._cut = {"unit": kernel("fold.whole_lines"), **steps}
        self._loops = [
            _loop_of(one_pass.outputs[at].dtype, fold, nest) for at, fold in self._folds.items()
        ]

    def describe(self, scratch: int, arrays: int) -> tuple[int, int]:
        """The address of its record, and the scratch that a thread needs with the windows.
        The flags of ties follow this many `arrays`, and then any results that parts stand for."""
        outputs, described = self._pass.outputs, []
        written = [at for at, output in enumerate(outputs) if output.kind is not COUNT]
        for (at, fold), ufunc in zip(self._folds.items(), self._loops):
            size, step = fold.dtype.itemsize, outputs[at].dtype.itemsize
            start = neutral(fold.function, fold.dtype) if self._has_pieces else fold.start
            lies = is_reduced_in_place(self._pass, outputs[at])
            totals = scratch + (WINDOW + _SPARE) * step + 3 * CACHE_LINE
            own = {
                "goes_down": self._nest.is_narrow,
                "slot": at,
                "operand": written.index(at),
                "size": size,
                "step": step,
                "window": scratch,
                "totals": totals,
                "leaf": len(outputs) + ~outputs[at].value if lies else 0,
                "start": _word_of(start),
                "is_ordered": _is_ordered(fold, self._nest),
                "may_tie": fold.may_tie,
            }
            described.append(ufunc._asdict() | own)
            scratch = totals + WINDOW * size * (self._nest.rounds > 1)
        record = self._nest._asdict() | self._cut
        record |= {"folds": self._memory.put_records(records.FOLD, described), "ties": arrays}
        record |= {"fold_count": len(described), "fill": kernel("fold.fill")}
        if self._has_pieces:
            joins = map(_join, self._folds.values(), itertools.count(arrays + 1))
            record["joins"] = self._memory.put_records(records.FOLD, joins)
        return self._memory.put_records(records.FOLDING, [record]), scratch

    def run(
        self,
        run: Run,
        made: list[np.ndarray],
        data: Arrays,
        limit: int | None,
        results: list[np.ndarray] | None,
    ) -> None:
        ties = np.zeros(len(self._folds), bool)
        arrays = [*made, *data, ties]
        if self._has_pieces:
            for at in self._folds:
                arrays.append(made[at])
                arrays[at] = np.empty(self.units, made[at].dtype)
        # A pass that may tie has no targets, so it can be run again.
        run(tuple(arrays), limit, operator.call if self._may_tie else delivering(made, results))
        for at, met_negative_zero in zip(self._folds, ties.tolist()) if self._may_tie else ():
            if met_negative_zero and not made[at].all():
                raise Tied
        if results is not None:
            results[:] = made


def is_reduced_in_place(one_pass: Pass, output: Output) -> bool:
    """Whether it reduces a leaf that is one run, and that the pass cannot change."""
    if not output.kind.fold or output.value >= 0:
        return False
    leaf, writes = one_pass.plan.inputs[~output.value], any(o.target for o in one_pass.outputs)
    return is_dense(leaf, 0) and not (writes or leaf.virtual or leaf.misalignment)


def _is_ordered(fold: Fold, nest: Nest) -> bool:
    """NumPy sums a few items in turn, so one such line may as well be added to a zero."""
    is_in_turn = nest.line < _UNROLLED and nest.rounds == 1 and fold.start == 0
    return fold.chunked is not None and not is_in_turn


def _loop_of(items: np.dtype, fold: Fold, nest: Nest) -> Loop:
    if items != fold.dtype:
        return Loop("count", kernel("fold.count"))
    if nest.is_narrow and fold.function is np.add and items.kind == "f":
        return Loop("add", kernel("fold.add_in_turn", items.str[1:]))
    found = loop(fold.function, (items, items))
    assert found
    return found


def _steps(nest: Nest) -> tuple[int, int, int]:
    """The sheets, rounds and width that a unit evaluates at once: a stretch of the nest."""
    sheets, rounds, width, line = nest
    strips = -(-width // (WINDOW // line))
    if rounds > 1:  # a result's rounds are one thread's work, so each thread needs results
        wanted = -(-threads.thread_count() // sheets)
        strips = max(strips, min(wanted, width * line // NARROWEST, width))
    if strips > 1:
        return 1, 1, -(-width // strips)
    taken = WINDOW // (width * line)
    return max(taken // rounds, 1), min(taken, rounds), width


def _join(fold: Fold, slot: int) -> dict[str, Any]:
    found = loop(fold.function, (fold.dtype, fold.dtype))
    assert found
    return found._asdict() | {
        "slot": slot,
        "size": fold.dtype.itemsize,
        "start": _word_of(fold.start),
    }


def _word_of(item: np.generic) -> int:
    """Eight bytes of copies of it."""
    return np.full(8 // item.itemsize, item).view("i8").item()
