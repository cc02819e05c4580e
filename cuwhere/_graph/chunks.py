"""Formulas over Dask arrays. A chunk need not have the dtype that its array declares, so each task
builds the formula anew over the chunks that it gets."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .evaluate import with_scalars_computed
from .formula import Entry, flattened, replayed
from .operands import node_of
from .operations import Operand


def over_dask(
    finish: Callable[..., object], operands: Sequence[Operand], start: Callable[..., object]
) -> Any:
    """A Dask array of `finish(*operands)`. `start` makes an expression of a chunk."""
    from .._adapters.dask import over_chunks

    entries, roots = flattened(with_scalars_computed(operands))
    slots = [at for at, entry in enumerate(entries) if entry[0] == "array"]
    arrays = [entries[at][1] for at in slots]
    recipe = [("array", None) if at in slots else entry for at, entry in enumerate(entries)]
    task = functools.partial(_run_chunk, finish, start, recipe, slots, roots)
    return over_chunks(task, arrays, [node_of(array).type.access for array in arrays])


def _run_chunk(
    finish: Callable[..., object],
    start: Callable[..., object],
    recipe: Sequence[Entry],
    slots: Sequence[int],
    roots: Sequence[int],
    chunks: Sequence[object],
) -> object:
    entries = [*recipe]
    for at, chunk in zip(slots, chunks):
        entries[at] = "array", chunk
    values = replayed(entries, start)
    return finish(*(values[root] for root in roots))
