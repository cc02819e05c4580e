"""Calls a compiled stretch, which takes only whole vectors, on a run of any length."""

from __future__ import annotations

from collections.abc import Callable

from ..records import WIDEST_VECTOR
from .jit import helper
from .native import call, copy, fill, store, stretch_at, word
from .select import write_changes


def stretch() -> Callable[..., None]:
    """A loop over the inputs and the results. Its auxdata is a STRETCH."""

    def run(_context: int, arguments: int, count: int, strides: int, auxdata: int) -> None:
        record, length = stretch_at(auxdata, 0), word(count, 0)
        rest = length & (record.lanes - 1)
        # The last vector can overlap the one before, unless that has changed its inputs.
        if rest == 0 or (rest < length and not _is_in_place(auxdata, arguments)):
            call(record.function, (arguments, length))
            return
        whole, padded = length - rest, arguments + 16 * record.values
        if whole:
            call(record.function, (arguments, whole))
        for k in range(record.values):
            width, start = word(strides, k), word(arguments, k)
            pad = padded + 8 * record.values + k * WIDEST_VECTOR
            store("i8", padded, k, pad if width else start)
            if width and k < record.inputs:
                fill(pad, WIDEST_VECTOR)
                copy(pad, start + whole * width, rest * width)
        call(record.function, (padded, record.lanes))
        for k in range(record.inputs, record.values):
            width = word(strides, k)
            write_changes(word(arguments, k) + whole * width, word(padded, k), rest * width)

    return run


@helper
def _is_in_place(address: int, arguments: int) -> bool:
    record = stretch_at(address, 0)
    for result in range(record.inputs, record.values):
        for given in range(record.inputs):
            if word(arguments, result) == word(arguments, given):
                return True
    return False
