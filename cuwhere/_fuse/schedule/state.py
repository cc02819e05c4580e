"""The scheduler's working copy of a log, and the instructions that it has written so far."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from ..._graph.node import Node, Type
from ..._graph.slots import Slot
from ..._graph.views import Made
from ..._plan.access import CUDA, Ints
from ..ir.log import Log
from ..ir.program import Instruction
from ..ir.versions import (
    Array,
    Reshaped,
    Version,
    Versions,
    owner_of,
    registers_read,
    roots_of,
    stored,
)


class Copies(dict[Node, Node]):
    """Copies of nodes, made as they are asked for. Leaves never change, so they are shared."""

    def of_leaf(self, node: Node) -> Node:
        return node

    def __missing__(self, root: Node) -> Node:
        stack = [root]
        while stack:
            if waiting := [operand for operand in stack[-1].operands if operand not in self]:
                stack += reversed(waiting)
            elif (node := stack.pop()) not in self:
                operands = [self[operand] for operand in node.operands]
                self[node] = (
                    Node(node.type, node.rule, operands) if node.rule else self.of_leaf(node)
                )
        return self[root]


def in_use(versions: Versions) -> Versions:
    """Return the pending versions, and those of the arrays that their formulas read."""
    read = held_by(versions)
    return {n: version for n, version in versions.items() if version.is_pending or n in read}


def held_by(versions: Versions) -> set[int]:
    """Return the registers that the pending versions read or write."""
    return {*registers_read(roots_of([v for v in versions.values() if v.is_pending]))}


class Stopped(Exception):
    """The schedule has as many instructions as were asked for."""


class Schedule:
    """A program being written, over copies of the nodes. A computed one becomes a leaf in place."""

    def __init__(self, log: Log, live: Collection[int], most: int | None = None) -> None:
        self.mode, self.count, self.has_shifts = log.mode, log.count, log.has_shifts
        versions, views = log.latest()
        alive = {n: version for n, version in versions.items() if version.leaf or n in live}
        self.old_count, self.start = log.count, Log.of(log.mode, in_use(alive), log.count)
        copies = Copies()
        self.versions = {n: version.copied(copies.__getitem__) for n, version in alive.items()}
        self.views: Made = {
            (copies[source], view): copies[node]
            for (source, view), node in views.items()
            if source in copies and node in copies
        }
        self.instructions: list[Instruction] = []
        self.constants: dict[int, Any] = {}
        self.held = [held_by(alive)]  # before the first instruction, and after each
        self.filled = held_by(versions) | {n for n, version in versions.items() if version.leaf}
        self._most = most

    def pending(self) -> list[int]:
        """Return the buffers that a pass could compute."""
        versions = self.versions.items()
        return [
            n for n, version in versions if version.is_pending and type(version) is not Reshaped
        ]

    def is_pending(self, buffer: int) -> bool:
        return buffer in self.versions and self.versions[buffer].is_pending

    def array(self, buffer: int) -> Array:
        version = self.versions[buffer]
        assert type(version) is Array
        return version

    def new_shapes(self, buffer: int) -> list[int]:
        """Return the buffers that are this one under other shapes."""
        reshaped = [n for n, version in self.versions.items() if type(version) is Reshaped]
        return [n for n in reshaped if owner_of(self.versions, n) == buffer]

    def formulas(self, buffer: int) -> list[Node]:
        """Return its formulas and those of its new shapes, which read what it read at the time."""
        buffers = buffer, *self.new_shapes(buffer)
        return [node for n in buffers for node in self.versions[n].formulas()]

    def change(self, buffer: int, **fields: Any) -> None:
        self.versions[buffer] = replace(self.versions[buffer], **fields)

    def forget(self, buffer: int) -> None:
        for number in (*self.new_shapes(buffer), buffer):
            del self.versions[number]

    def new(self, version: Version | None = None) -> int:
        """Return the number of a buffer that only formulas will read."""
        self.count += 1
        if version:
            self.versions[self.count] = version
        return self.count

    def give_memory(self, buffer: int, kind: Type) -> Node:
        """Note that its value, but for its patches, is in its register, and return its leaf."""
        patches = getattr(self.versions.get(buffer), "patches", None)
        for number in self.new_shapes(buffer):  # which are now real views
            del self.versions[number]
        new = stored(buffer, kind, is_temporary=buffer > self.old_count)
        self.versions[buffer] = replace(new, patches=patches)
        return new.node

    def avoids_temporaries(self, kind: Type) -> bool:
        """Return whether to repeat work instead: a CUDA graph can capture no temporary."""
        return self.mode.is_static and kind.home is CUDA

    def slots(self, data: Iterable[Any]) -> list[Slot]:
        """Return the slot of each leaf's data. A literal is given a register."""
        slots = []
        for item in data:
            if type(item) is not Slot:
                self.constants[register := ~len(self.constants)] = item
            slots.append(item if type(item) is Slot else Slot(register))
        return slots

    def emit(self, operation: Any, inputs: Sequence[Slot], results: Ints) -> None:
        """Append an instruction, once the versions are what it will leave."""
        self.instructions.append(Instruction(operation, inputs, results))
        self.held.append(held_by(self.versions))
        if len(self.instructions) == self._most:
            raise Stopped
