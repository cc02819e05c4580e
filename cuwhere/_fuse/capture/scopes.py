"""Nested functions, `with` and `match`."""

from __future__ import annotations

import contextlib
import warnings
from types import FunctionType
from typing import Any

import numpy as np

from ..._adapters.nests import TUPLES, items_in
from ..replay.barrier import real
from ..replay.calls import computed, handed_to
from ..replay.trace import current
from ..replay.values import is_array, is_inert
from .readings import hook

# These touch no array when they are entered or left.
INERT_MANAGERS = (np.errstate, contextlib.nullcontext, contextlib.suppress, warnings.catch_warnings)


@hook
def closure(function: FunctionType) -> FunctionType:
    """Note the cells of a nested function, in which it may find proxies."""
    for cell in function.__closure__ or ():
        current.get().note(cell)
    return function


@hook
def generator(sharing_its_cells: FunctionType, made: Any) -> Any:
    closure(sharing_its_cells)
    return made


@hook
def decorator(decorate: Any) -> Any:
    def behind_a_barrier(function: Any) -> Any:
        return decorate(handed_to(current.get(), decorate, function))

    return behind_a_barrier


@hook
def entering(manager: Any) -> Any:
    if type(manager) in INERT_MANAGERS:
        return manager
    return handed_to(current.get(), type(manager), manager)


@hook
class leaving:
    def __init__(self, manager: Any) -> None:
        self._kind = type(manager)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if self._kind not in INERT_MANAGERS:
            handed_to(current.get(), self._kind, None)


@hook
def subject(value: Any, is_simple: bool) -> Any:
    """Return the subject of a `match`, ready for its patterns.

    They are not simple if one makes a container, or assigns to a global.
    """
    trace, items = current.get(), items_in([value], TUPLES)
    arrays = [item for item in items if is_array(item)]
    others = [item for item in items if not (is_array(item) or type(item) is trace.proxy_type)]
    if not (is_simple and all(map(is_inert, others))):
        return handed_to(trace, "match", value)
    # A pattern may compare an array of one item.
    computed(trace, "match", [array for array in arrays if array.size == 1])
    proxies = [item for item in items if type(item) is trace.proxy_type]
    if not any(item._form.is_scalar for item in proxies):
        return value
    computed(trace, "match", proxies)  # an abstract class does not go by `__class__` alone
    return real(value)
