"""The log: an immutable list of entries, each a new version of a numbered buffer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._graph.node import Node, Type, in_order
from ..._graph.views import Made
from ..._plan.access import Ints
from ..._plan.outputs import MOST_OUTPUTS
from .pieces import in_pieces, is_shifting
from .printing import entries_text
from .versions import Array, Reduction, Selection, Version, Versions, roots_of

# A log is cut once it amounts to this many operations.
BUDGET = 512
# Or once it reads this many arrays beyond a page, as a pass that reads very many is slow.
MOST_ARRAYS, PAGE = 21, 4096
# So that a loop which logs reductions is cut while one pass still holds them all. Otherwise each
# round's array would have to be stored for a later pass.
REDUCTION_WORK = BUDGET // (MOST_OUTPUTS - 1)
SLACK = 3 << 20  # bytes of surplus memory. It leaves one of the promised 4 MiB for formulas
LARGE = 1 << 18  # bytes of an array, from which it counts for the bound on memory


class Mode(NamedTuple):
    """The settings on which rules and schedules depend."""

    min_size: int
    is_static: bool = False  # whether its programs must hold for any items, as `trace_once` needs
    leaves_casts: bool = False  # whether NumPy is to cast floats to integers
    shapes: frozenset[Ints] = frozenset()  # of the arguments, if it is static


class Entry(NamedTuple):
    buffer: int
    version: Version


class Log:
    """The entries of an earlier log, and some more."""

    def __init__(
        self,
        mode: Mode,
        parent: Log | None = None,
        entries: Sequence[Entry] = (),
        count: int = 0,
        views: Made | None = None,
        new_nodes: Sequence[Node] = (),
    ) -> None:
        """Extend the parent by the entries. `views` and `new_nodes` are those that it lacks."""
        self.mode, self.parent, self.entries, self.views = mode, parent, tuple(entries), views or {}
        self.new_nodes = new_nodes
        self.count = count  # of the registers so far, which are numbered from 1
        pending = [entry for entry in entries if entry.version.is_pending]
        # The buffers that have memory and a pending write. No two of them overlap.
        writers = [buffer for buffer, version in pending if version.leaf]
        self.writers: Sequence[int] = (
            *dict.fromkeys([*(parent.writers if parent else ()), *writers]),
        )
        self.has_shifts: bool = bool(parent and parent.has_shifts) or any(
            map(is_shifting, new_nodes)
        )
        selects = any([type(version) is Selection for _, version in entries])
        self.has_selections: bool = selects or bool(parent and parent.has_selections)
        operations = sum([self._extra_work(v) for _, v in entries if type(v) is Reduction])
        operations += 1 if parent else sum([node.rule is not None for node in new_nodes])
        arrays = sum([not v.is_pending and bytes_of(v.type) > PAGE for _, v in entries])
        self._operations: int = operations + (parent._operations if parent else 0)
        self._arrays: int = arrays + (parent._arrays if parent else 0)
        self.work = max(self._operations, self._arrays * BUDGET // MOST_ARRAYS)

    def _extra_work(self, reduction: Version) -> int:
        is_large = self.has_shifts and bytes_of(reduction.node.type) >= LARGE
        will_be_stored = is_large and in_pieces([reduction.node])
        return BUDGET // 3 + 1 if will_be_stored else REDUCTION_WORK

    @staticmethod
    def of(mode: Mode, versions: Versions, count: int) -> Log:
        """Return a log that starts from these versions."""
        entries = []
        for buffer, version in versions.items():
            if type(version) is Array and version.memory and version.is_pending:
                entries.append(
                    Entry(buffer, Array(version.memory.leaf, version.type, version.memory))
                )
            entries.append(Entry(buffer, version))
        return Log(mode, None, entries, count, None, [*in_order(roots_of(versions.values()))])

    def history(self) -> list[Log]:
        """Return the logs that it extends, and then itself."""
        logs = [self]
        while (parent := logs[-1].parent) is not None:
            logs.append(parent)
        return logs[::-1]

    def latest(self) -> tuple[Versions, Made]:
        """Return the latest version of each buffer, and the views that were taken of formulas."""
        versions, views = Versions(), Made()
        for log in self.history():
            versions.update(log.entries)
            views.update(log.views)
        return versions, views

    def nodes(self) -> set[Node]:
        return set[Node]().union(*[log.new_nodes for log in self.history()])

    def __str__(self) -> str:
        return entries_text([entry for log in self.history() for entry in log.entries])


def bytes_of(kind: Type) -> int:
    return kind.size * kind.dtype.itemsize
