"""Making an instance of a class, where that only stores its arguments or runs Python."""

from __future__ import annotations

import abc
import dataclasses
import operator
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from ..._adapters.operations import Args, Keywords, Prepared
from ..replay.attempt import attempt
from ..replay.trace import Trace
from ..replay.values import INERT
from ..rules.conversions import SCALAR_TYPES
from . import containers
from .attributes import is_generic, only_keeps
from .callees import calls, if_plain, prepared
from .classes import MISSING, looked_up
from .containers import with_escaping

_EMPTY_FACTORIES = (dataclasses.MISSING, list, dict, set, tuple)


@calls(type, abc.ABCMeta)
def _instance(trace: Trace, kind: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    if kind in SCALAR_TYPES and len(args) == 1 and not kwargs:
        return attempt(trace, SCALAR_TYPES[kind], kind, args)
    if kind in INERT or kind is np.broadcast:
        return if_plain(trace, kind, args, kwargs)
    if kind is SimpleNamespace and not args:
        return with_escaping(kind, args, kwargs)
    if kind.__new__ is not object.__new__:
        return containers.construction(trace, kind, args, kwargs)
    initialize = looked_up(kind, "__init__")
    is_array_like = hasattr(kind, "__array_ufunc__") or hasattr(kind, "__array_function__")
    if type(initialize) is not FunctionType or is_array_like:
        return None
    if _is_generated(initialize):
        return with_escaping(kind, args, kwargs) if _only_stores(kind) else None
    instance = object.__new__(kind)
    call = prepared(trace, initialize, (instance, *args), kwargs)
    # All in C, so that the caller of `__init__` is the function's own frame.
    return map(_initialized, [instance], map(operator.call, [call])).__next__


def _initialized(instance: object, result: object) -> object:
    if result is not None:
        raise TypeError(f"__init__() should return None, not {type(result).__name__!r}")
    return instance


def _is_generated(method: object) -> bool:
    """Return whether `dataclasses` has written the method."""
    return type(method) is FunctionType and method.__code__.co_qualname.startswith("__create_fn__.")


def _only_stores(kind: type) -> bool:
    """Return whether a dataclass's `__init__` runs none of the program's code."""
    setter = looked_up(kind, "__setattr__")
    if not dataclasses.is_dataclass(kind) or looked_up(kind, "__post_init__") is not MISSING:
        return False
    return (is_generic(setter) or _is_generated(setter)) and all(
        only_keeps(looked_up(kind, field.name))
        and any(field.default_factory is factory for factory in _EMPTY_FACTORIES)
        for field in dataclasses.fields(kind)
    )
