"""Objects that the function has let go of, which the trace keeps until it is safe to free them.

A finalizer may read an array that has a pending write, or free memory that a pass has yet to read.
So whatever drops a reference first hands the object to `Dropped.keep`. Once nothing else holds it,
it is freed: at once if it has no finalizer, and otherwise behind a barrier.
"""

from __future__ import annotations

import gc
import sys
import weakref
from collections.abc import Iterable
from types import BuiltinFunctionType, CodeType, ModuleType
from typing import Any

import numpy as np

from ..._adapters.routing import StandIn, module_of

# Freeing a compiled object of these packages touches no array that it does not own.
PLAIN_PACKAGES = set("builtins collections functools itertools operator types".split())
PLAIN_PACKAGES |= set("datetime decimal re _thread _contextvars weakref numpy cupy".split())
_PLAIN: set[type] = {bool, int, float, complex, str, bytes, range, type(None), type(...)}
_PLAIN |= {*np.sctypeDict.values(), ModuleType, CodeType, type, np.ufunc, type(np.sum)} - {np.void}
DUE = 0  # which is no object's id
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def references(values: dict[int, Any] | list[Any], key: int) -> int:
    return sys.getrefcount(values[key])


UNREACHABLE = references({0: []}, 0)


class Dropped(dict[int, Any]):
    """The objects by their ids. Under `DUE` is a list of those that only wait for a barrier."""

    __slots__ = ()

    def keep(self, values: Iterable[Any]) -> None:
        for value in values:
            if type(value) not in _PLAIN and not _is_plain_array(value):
                self[id(value)] = value

    def sift(self, holders: dict[int, Any]) -> None:
        """Free what only the trace holds, here or among its holders, unless it has a finalizer."""
        has_freed = True
        while has_freed:
            has_freed = False
            for key in [*self]:
                if references(self, key) <= UNREACHABLE + (key in holders) and key != DUE:
                    holders.pop(key, None)
                    self._free(self.pop(key))
                    has_freed = True

    def _free(self, value: Any) -> None:
        if _has_finalizer(value):
            self.setdefault(DUE, []).append(value)
        elif isinstance(value, np.ndarray):  # which the collector does not look into
            self.keep([value.base, *(value.flat if value.dtype == object else ())])
        elif not _PLAIN.issuperset(map(type, parts := gc.get_referents(value))):
            self.keep(parts)


def is_plain(value: Any) -> bool:
    """Return whether it has no finalizer, and holds nothing that has one."""
    return type(value) in _PLAIN or _is_plain_array(value)


def _is_plain_array(value: Any) -> bool:
    """Return whether it is an array with no finalizer, or a proxy, which must not be kept."""
    while type(value) is np.ndarray:
        if value.dtype.hasobject or weakref.getweakrefcount(value):
            return False
        if (value := value.base) is None:
            return True
    return issubclass(type(value), StandIn) or module_of(type(value)) == "cupy"


def _has_finalizer(value: Any) -> bool:
    watchers = weakref.getweakrefs(value)
    is_watched = any(type(ref) is not weakref.ref or ref.__callback__ for ref in watchers)
    return is_watched or any(map(_finalizes, type(value).__mro__))


def _finalizes(kind: type) -> bool:
    own = vars(kind)
    if "__del__" in own or kind.__name__ == "PyCapsule":
        return True
    is_python = kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
    if is_python and type(own.get("__new__")) is not BuiltinFunctionType:
        return False
    return module_of(kind).partition(".")[0] not in PLAIN_PACKAGES
