"""The dicts, lists, cells and slots that a call reads or stores to, and which of them are one."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator
from typing import Any

from .reasons import NoEntry

LONGEST = 256  # items of a container that are guarded one by one
_ALL = object()  # as a key
_CHANGED = "it reads a container after it has changed it"


class Places:
    def __init__(self) -> None:
        self._routes: dict[int, tuple[object, dict[str, None]]] = {}  # the sources that give each
        self._stored: dict[int, set[Hashable]] = {}
        self._watched: list[tuple[Any, list[int]]] = []  # each with its outline

    def watch(self, container: Any) -> None:
        """Note what a container holds. Another thread may change it between a note and a read."""
        self._watched.append((container, _outline(container)))

    def _refuse_changes_by_others(self) -> None:
        for container, outline in self._watched:
            if id(container) not in self._stored and _outline(container) != outline:
                raise NoEntry("another thread changes a container that it reads")

    def _reach(self, source: str, place: object) -> None:
        self._routes.setdefault(id(place), (place, {}))[1][source] = None

    def is_as_given(self, source: str, place: object, key: Hashable) -> bool:
        """Note a read, and return whether the call has yet to store under that key."""
        self._reach(source, place)
        stored = self._stored.get(id(place), ())
        if _ALL in stored:
            raise NoEntry(_CHANGED)
        return key not in stored

    def read_all(self, source: str, place: object) -> None:
        self._reach(source, place)
        if id(place) in self._stored:
            raise NoEntry(_CHANGED)

    def store(self, source: str, place: object, key: Hashable = _ALL) -> None:
        """Note a store. With no key it may change any item, as one to a list does."""
        self._reach(source, place)
        self._stored.setdefault(id(place), set()).add(key)

    def conditions(self) -> Iterator[str]:
        """Yield what must hold for each store to reach the same reads as it did."""
        self._refuse_changes_by_others()
        if not self._stored:
            return
        firsts = []
        for _, (first, *others) in self._routes.values():
            firsts.append(f"id({first})")
            yield from (f"{first} is {other}" for other in others)
        yield f"len({{{', '.join(firsts)}}}) == {len(firsts)}"


def _outline(container: Any) -> list[int]:
    """Return its length and the ids of its first items, which must be free to die."""
    values = container.values() if type(container) is dict else ()
    firsts = *itertools.islice(container, LONGEST), *itertools.islice(values, LONGEST)
    return [len(container), *map(id, firsts)]
