"""The one walk over values that lie inside tuples, lists and dicts."""

from __future__ import annotations

import collections
import copy
import functools
import operator
from collections.abc import Callable, Collection, Iterable
from types import FunctionType
from typing import Any

MAPPINGS = frozenset({dict, collections.OrderedDict, collections.defaultdict, collections.Counter})
TUPLES = frozenset[type]({tuple})  # wherever `tuple` is walked, so are named tuples
SEQUENCES = TUPLES | {list}
NESTS = SEQUENCES | MAPPINGS
_GENERATOR = vars(collections)  # the globals of the methods that every named tuple has


def can_be_rebuilt(kind: type) -> bool:
    """Whether it is a named tuple that holds nothing but its items."""
    return issubclass(kind, tuple) and hasattr(kind, "_fields") and not kind.__dictoffset__


def is_named_tuple(kind: type) -> bool:
    """One that also acts as a tuple does: Python runs none of the program's code for it unasked."""
    return can_be_rebuilt(kind) and not _has_special_methods(kind)


@functools.lru_cache(maxsize=64)
def _has_special_methods(kind: type) -> bool:
    special = [v for base in kind.__mro__ for name, v in vars(base).items() if name[:2] == "__"]
    return any(type(v) is FunctionType and v.__globals__ is not _GENERATOR for v in special)


def replaced(
    value: Any,
    replace: Callable[[Any], Any],
    kinds: Collection[type] = SEQUENCES,
    known: dict[int, Any] | None = None,
) -> Any:
    """With `replace` applied to whatever is no nest of these kinds. A nest in which nothing changes
    is kept. Given `known`, every nest is built anew, and once however often it occurs."""
    kind = type(value)
    if kind not in kinds and not (issubclass(kind, tuple) and can_be_rebuilt(kind)):
        return replace(value)
    if known is not None and id(value) in known:
        return known[id(value)]
    old = value.values() if kind in MAPPINGS else value
    items = [replaced(item, replace, kinds, known) for item in old]
    if known is None and all(map(operator.is_, items, old)):
        return value
    if kind in MAPPINGS:
        new = copy.copy(value)
        dict.update(new, zip(value, items))
    else:
        new = items if kind is list else tuple.__new__(kind, items)
    if known is not None:
        known[id(value)] = new
    return new


def items_in(values: Iterable[Any], kinds: Collection[type] = SEQUENCES) -> list[Any]:
    """A nest may be thousands deep, or hold itself. Each is looked into once."""
    stack = [*values]
    for value in stack:
        if type(value) in kinds or issubclass(type(value), tuple):
            break
    else:
        return stack
    items: list[Any] = []
    stack, seen = stack[::-1], set[int]()
    while stack:
        value = stack.pop()
        kind = type(value)
        if kind not in kinds and not (issubclass(kind, tuple) and can_be_rebuilt(kind)):
            items.append(value)
        elif id(value) not in seen:
            seen.add(id(value))
            stack += reversed(value.values() if kind in MAPPINGS else value)
    return items
