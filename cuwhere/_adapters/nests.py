"""The one walk over values that lie inside tuples, lists and dicts."""

from __future__ import annotations

import collections
import copy
import operator
from collections.abc import Callable, Collection, Iterable
from typing import Any

MAPPINGS = frozenset({dict, collections.OrderedDict, collections.defaultdict, collections.Counter})
TUPLES = frozenset[type]({tuple})  # wherever `tuple` is walked, so are named tuples
SEQUENCES = TUPLES | {list}
NESTS = SEQUENCES | MAPPINGS


def is_named_tuple(kind: type) -> bool:
    """One that is nothing but its items, and so can be built anew."""
    return issubclass(kind, tuple) and hasattr(kind, "_fields") and not kind.__dictoffset__


def replaced(
    value: Any,
    replace: Callable[[Any], Any],
    kinds: Collection[type] = SEQUENCES,
    known: dict[int, Any] | None = None,
) -> Any:
    """With `replace` applied to whatever is no nest of these kinds. A nest in which nothing changes
    is kept. Given `known`, every nest is built anew, and once however often it occurs."""
    kind = type(value)
    if kind not in kinds and not (issubclass(kind, tuple) and is_named_tuple(kind)):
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


def items_in(values: Iterable[object], kinds: Collection[type] = SEQUENCES) -> list[Any]:
    items: list[Any] = []

    def note(item: object) -> object:
        items.append(item)
        return item

    replaced(tuple(values), note, kinds)
    return items
