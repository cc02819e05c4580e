"""A choice among a few strings, on its way to a column: a pass chooses codes, and not characters.

The rewriter sends here only a choice that is stored at once, so no variable ever holds `Labels`.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from ..._adapters.operations import Args, Keywords
from ..replay.trace import Trace
from .means import applied, can_inline_formulas, is_quiet, real_now
from .pandas import PANDAS, is_name
from .series import is_series, pandas, values_of

MOST = 64


class Labels:
    """Stands for `np.array(names)[codes]`."""

    def __init__(self, names: list[str], codes: Any) -> None:
        self.names, self.codes = names, codes


def chosen(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Labels | None:
    """Return the result of `np.where` or `np.select`, if it chooses strings for a large column."""
    if (
        "pandas" not in sys.modules
        or trace.is_recording
        or not (is_quiet() and can_inline_formulas())
    ):
        return None
    if function is np.where and len(args) == 3 and not kwargs:
        conditions, branches = args[:1], args[1:]
    elif function is np.select and len(args) + len(kwargs) == 3 and kwargs.keys() <= {"default"}:
        conditions, choices, default = *args, *kwargs.values()
        if not {type(conditions), type(choices)} <= {list, tuple}:
            return None
        branches = *choices, default
    else:
        return None
    masks = [_mask_of(trace, condition) for condition in conditions]
    is_each = 0 < len(masks) == len(branches) - 1 and all(mask is not None for mask in masks)
    if not (is_each and {*map(type, branches)} <= {str, Labels}):
        return None
    nested = [branch.codes for branch in branches if type(branch) is Labels]
    return _encoded(masks, branches) if len({a.shape for a in (*masks, *nested)}) == 1 else None


def _mask_of(trace: Trace, condition: Any) -> Any:
    if is_series(condition) and not PANDAS.arrays(condition):
        return None
    mask = values_of(condition)
    is_on_host = type(mask) in (np.ndarray, trace.proxy_type) and mask.device == "cpu"
    is_mask = is_on_host and mask.dtype.kind == "b" and mask.ndim == 1
    return mask if is_mask and mask.size >= (trace.min_size or 1) else None


def _encoded(masks: Args, branches: Args) -> Labels | None:
    names: list[str] = []
    codes: list[Any] = []
    for branch in branches:
        if len(names) > MOST:
            return None
        first = np.uint8(len(names))
        names += [branch] if type(branch) is str else branch.names
        codes.append(first if type(branch) is str else applied(np.add, branch.codes, first))
    return Labels(names, applied(np.select, masks, codes[:-1], codes[-1]))


def resolved(trace: Trace, value: Any, frame: Any = None, name: object = None) -> Any:
    """Return the array that `Labels` stand for, or their column if it is for this frame."""
    if type(value) is not Labels:
        return value
    table, (codes,) = np.array(value.names), real_now(trace, "a store", value.codes)
    if not (
        type(frame) is pandas().DataFrame and is_name(frame, name) and len(frame) == len(codes)
    ):
        return table[codes]
    few = pandas().Series(table)
    return pandas().Series(few.array.take(codes), frame.index, few.dtype, copy=False)
