"""A masked array taken apart into its data and its mask, and put together again."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._adapters.operations import OPERATIONS, Args, Function, Keywords
from ..ir.draft import Declined
from ..replay.attempt import attempt
from ..replay.trace import Trace
from . import masked_memory
from .means import (
    SCALARS,
    applied,
    formula,
    has_any,
    is_bare,
    is_pending,
    is_real_number,
    on_example,
    real_now,
    usual_view,
)
from .shells import Pending, pending_of


def ma() -> Any:
    return sys.modules["numpy.ma"]


def is_masked(value: object) -> bool:
    return type(value) is ma().MaskedArray


class Mask:
    """An array of bools or its proxy, or None for `nomask`.

    One that `may_shrink` is `nomask` unless an item is set, which need not be known yet.
    """

    def __init__(self, items: Any = None, may_shrink: bool = False, had_any: bool = False) -> None:
        self.items, self.may_shrink = items, may_shrink and not had_any
        self._had_any = had_any  # while it is pending, nothing can have changed it

    def surely_has_any(self, trace: Trace) -> bool:
        """Return whether an item is known to be set, without a pass."""
        if self.items is None or is_pending(self.items):
            return self._had_any
        return has_any(trace, "a look at a mask", self.items)

    def has_any(self, trace: Trace) -> bool:
        if is_pending(self.items) and not self._had_any:
            self._had_any = has_any(trace, "a look at a mask", self.items)
            return self._had_any
        return self.surely_has_any(trace)

    def exists(self, trace: Trace) -> bool:
        """Return whether it is not `nomask`, which may take a pass."""
        if self.may_shrink:
            self.items, self.may_shrink = self.items if self.has_any(trace) else None, False
        return self.items is not None


@contextlib.contextmanager
def _undisturbed(trace: Trace) -> Iterator[None]:
    """Hold off cuts and finalizers, which would store other shells elsewhere, or recurse."""
    before, trace.is_filling = trace.is_filling, True
    try:
        yield
    finally:
        trace.is_filling = before


class PendingMasked(Pending):
    """No other memory can be swapped into an array, so the pass writes the shell's own."""

    def __init__(self, trace: Trace, shell: Any, data: Any, mask: Mask) -> None:
        super().__init__(trace, shell, data)
        self.mask = mask

    def arrays(self) -> list[Any]:
        return [self.data] if self.mask.items is None else [self.data, self.mask.items]

    def write(self) -> None:
        if (shell := self.shell()) is not None and is_pending(self.data):
            memory = shell.data
            with np.errstate(all="ignore"), _undisturbed(self.trace):
                attempt(self.trace, OPERATIONS[np.copyto], np.copyto, (memory, self.data))()
            self.data = memory

    def put(self, shell: Any, *arrays: np.ndarray) -> None:
        data, *masks = arrays
        if not np.may_share_memory(data, shell.data):
            np.copyto(shell.data, data)
        if masks and (not self.mask.may_shrink or masks[0].any()):
            (shell._mask,) = masks
        self.mask.items = None if shell._mask is ma().nomask else shell._mask
        self.mask.may_shrink = False


def data_of(value: Any) -> Any:
    """Return the data of a masked array, and any other value as it is."""
    if not is_masked(value):
        return value
    pending = pending_of(value)
    return pending.data if pending else usual_view(value.data)


def strong(value: Any) -> Any:
    """Return the data as `np.ma` takes it, for which a Python number has a dtype of its own."""
    if type(value) not in SCALARS:
        return data_of(value)
    if not is_real_number((array := np.asarray(value)).dtype):
        raise Declined("a number is too large")
    return array[()]


def mask_of(value: Any) -> Mask:
    if is_masked(value) and (pending := pending_of(value)):
        return pending.mask
    return Mask(value._mask if is_masked(value) and value._mask is not ma().nomask else None)


def check_operands(*operands: Any, may_repeat: bool = False) -> tuple[int, ...]:
    """Return the shape of their result. They must be numbers, and arrays in C order.

    A copy of a broadcast array is not in that order, so one is taken only if it `may_repeat` items.
    """
    shapes = []
    for value in operands:
        if type(value) in SCALARS:
            continue
        if not (is_masked(value) or is_bare(value)):
            raise Declined("an operand is neither a number nor an array")
        if not (is_real_number(value.dtype) and value.ndim and value.size):
            raise Declined("an operand is not an array of real numbers")
        for array in data_of(value), mask_of(value).items:
            if array is not None and not _is_in_c_order(array, may_repeat):
                raise Declined("an operand is not in C order")
        shapes.append(value.shape)
    return on_example(np.broadcast_shapes, shapes, {})


def _is_in_c_order(array: Any, may_repeat: bool) -> bool:
    steps = [step for step, extent in zip(array.strides, array.shape) if extent > 1]
    steps = [*filter(None, steps)] if may_repeat else steps
    return steps == sorted(steps, reverse=True) and min(steps, default=1) > 0


@formula
def _union(shape: tuple[int, ...], first: Any, *others: Any) -> Any:
    for other in others:
        first = first | other
    return first if others and first.shape == shape else np.broadcast_to(first, shape).copy()


def union(trace: Trace, shape: tuple[int, ...], masks: Sequence[Mask], shrinks: bool) -> Mask:
    """Return a new mask. It is `nomask` if they all are, or if it `shrinks` and has no item set."""
    masks = [mask for mask in masks if mask.items is not None]
    if not masks:
        return Mask()
    items = _union(shape, *(mask.items for mask in masks))
    may_shrink = shrinks or all(mask.may_shrink for mask in masks)
    return Mask(items, may_shrink, any(mask.surely_has_any(trace) for mask in masks))


def blank(shape: tuple[int, ...]) -> Mask:
    """Return a mask that is there, with no item set."""
    return Mask(applied(np.zeros, shape, bool))


def example_of(value: Any) -> Any:
    """Return two items with the value's dtype and settings, of which the first may be masked."""
    if not is_masked(value):
        return np.ones(2, value.dtype) if is_bare(value) else value
    example = np.ones(2, value.dtype).view(type(value))
    example._update_from(value)
    if mask_of(value).items is not None:
        example._mask = np.array([True, False])
    return example


def result_on_examples(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Any:
    """Return `np.ma`'s own result for examples. An operand keeps a fill value that it is given."""
    examples = [*map(example_of, args)]
    result = on_example(function, examples, kwargs)
    for example, value in zip(examples, args):
        is_given = is_masked(value) and value._fill_value is not example._fill_value
        if is_given and mask_of(value).may_shrink:  # only one with a mask is given it
            mask_of(value).exists(trace)
            return result_on_examples(trace, function, args, kwargs)
        if is_given:
            value._fill_value = example._fill_value
    return result


def masked_like(trace: Trace, example: Any, data: Any, mask: Mask) -> Any:
    """Return a masked array of new data, with the settings of a result for examples."""
    if not (is_masked(example) and example.dtype == data.dtype and is_real_number(data.dtype)):
        raise Declined("np.ma gives it another dtype")
    if is_pending(data):
        memory = np.empty(data.shape, data.dtype)
    else:
        (memory,) = (data,) = real_now(trace, "a masked array", data)
    result = memory.view(type(example))
    masked_memory.note(trace, result, memory)
    result._update_from(example)
    PendingMasked(trace, result, data, mask)
    return result
