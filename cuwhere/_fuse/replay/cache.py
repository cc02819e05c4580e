"""Every log that calls have made, with the steps and the programs that have followed it."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any

from ..._run.call import call_caches
from ..ir.log import Log, Mode
from ..ir.structure import structure_of
from ..schedule.costs import bytes_aside

MOST_ITEMS = 30_000  # roughly in nodes, beyond which the whole cache is dropped
MOST_KEYS = 256  # of one operation at one place, so that ever new shapes leave the rest cached
MOST_ALTERNATIVES = 16  # steps with one key, which differ in their numbers or their questions


class Place:
    """A log, and what is known to come after it."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.steps: dict[int, dict[Hashable, list[Any]]] = {}  # by operation id, then by operands
        self.routines: dict[Hashable, Any] = {}  # by the request and the live buffers

    @functools.cached_property
    def bytes_aside(self) -> int:
        return bytes_aside(self.log)

    def add_step(self, operation: object, key: Hashable, step: Any, size: int) -> None:
        """Add a step, which has to keep the operation alive."""
        steps = self.steps.setdefault(id(operation), {})
        if len(steps) >= MOST_KEYS:
            steps.clear()
        steps[key] = [step, *steps.get(key, ())][:MOST_ALTERNATIVES]
        cache.grow(size)


class Cache:
    """The places at which a segment starts. All the others are reached from those."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._starts: dict[Hashable, Place] = {}
        self.size = 0

    def grow(self, size: int) -> None:
        self.size += size
        if self.size > MOST_ITEMS:
            self.clear()

    def empty(self, mode: Mode) -> Place:
        """Return the place of the log with no entries."""
        return self._starts.get(mode) or self._starts.setdefault(mode, Place(Log(mode)))

    def carried(self, log: Log) -> Place:
        """Return the one place of all logs that equal this one, which a program has left."""
        if not log.entries:
            return self.empty(log.mode)
        return self._starts.setdefault(structure_of(log), Place(log))


cache = Cache()
call_caches.append(cache.clear)
