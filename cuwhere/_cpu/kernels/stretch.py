"""Calls a compiled stretch, which takes only whole vectors, on a run of any length."""

from __future__ import annotations

from collections.abc import Callable

from ..records import BYPASS, WIDEST_VECTOR
from .jit import helper
from .native import call, copy, fill, most, store, stretch_at, word
from .select import write_changes


def stretch() -> Callable[..., None]:
    """A loop over the inputs and the results. Its auxdata is a STRETCH."""

    def run(_context: int, arguments: int, count: int, strides: int, auxdata: int) -> None:
        record, length = stretch_at(auxdata, 0), word(count, 0)
        rest, head = length & (record.lanes - 1), _head(auxdata, arguments, strides)
        if head >= 0 and length >= head + 2 * record.lanes:
            end = length - ((length - head) & (record.lanes - 1))
            if head:
                call(record.function, (arguments, 0, most(head, record.lanes), 0))
            call(record.function, (arguments, head, end, 1))
            if end < length:
                call(record.function, (arguments, length - record.lanes, length, 0))
            return
        # The last vector can overlap the one before, unless that has changed its inputs.
        if rest == 0 or (rest < length and not _is_in_place(auxdata, arguments)):
            call(record.function, (arguments, 0, length, 0))
            return
        # Otherwise it comes first, and its results wait in scratch. Shorter inputs are padded.
        whole, others = length - rest, arguments + 16 * record.values
        last = length - record.lanes if whole else 0
        for k in range(record.values):
            width, start = word(strides, k), word(arguments, k)
            pad = others + 8 * record.values + k * WIDEST_VECTOR
            if k >= record.inputs:
                start = pad
            elif width and not whole:
                fill(pad, WIDEST_VECTOR)
                copy(pad, start, length * width)
                start = pad
            else:
                start += last * width
            store("i8", others, k, start)
        call(record.function, (others, 0, record.lanes, 0))
        if whole:
            call(record.function, (arguments, 0, whole, 0))
        for k in range(record.inputs, record.values):
            width = word(strides, k)
            waiting = word(others, k) + (whole - last) * width
            write_changes(word(arguments, k) + whole * width, waiting, rest * width)

    return run


@helper
def _head(address: int, arguments: int, strides: int) -> int:
    """Return the items before each output starts a cache line, or -1 if they may not all bypass
    the cache from there."""
    record, head = stretch_at(address, 0), -1
    for k in range(record.values - record.outputs, record.values):
        if word(arguments, record.values + k) != BYPASS:
            return -1
        head = most(head, (-word(arguments, k) & 63) // word(strides, k))
    for k in range(record.values - record.outputs, record.values):
        if (word(arguments, k) + head * word(strides, k)) & 63:
            return -1
    return head


@helper
def _is_in_place(address: int, arguments: int) -> bool:
    record = stretch_at(address, 0)
    for result in range(record.inputs, record.values):
        for given in range(record.inputs):
            if word(arguments, result) == word(arguments, given):
                return True
    return False
