"""Versions: what a buffer holds at one point of a log. A write makes a new one."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self

from ..._graph.node import Node, Type, in_order, leaf
from ..._graph.slicing import View
from ..._graph.slots import Slot
from ..._graph.views import whole
from ..._plan.access import Ints
from ..._plan.outputs import Kind

Copy = Callable[[Node], Node]


class Blank(enum.Enum):
    """A new array that has one value throughout, and how it gets that."""

    UNSET = enum.auto()
    COVERED = enum.auto()  # unset, and patches will write every item before it is seen
    ZEROS = enum.auto()  # from the system, with no pass
    UNTOUCHED = enum.auto()  # the same, and only the pages that NumPy would write may be written
    FILLED = enum.auto()


class Memory(NamedTuple):
    """What is known of a real array. It is in the register that has its buffer's number."""

    leaf: Node
    is_writable: bool = True
    overlaps: frozenset[int] = frozenset()  # the earlier buffers that may share memory with it
    example: Any = None  # an empty array of its class and dtype, if it came from outside
    is_temporary: bool = False  # whether only formulas read it


@dataclass(frozen=True, eq=False, repr=False)
class Version:
    """The value of a buffer, which is *pending* until it is in memory."""

    node: Node
    type: Type  # of the buffer's array, which for a selection has the full size
    _: KW_ONLY
    spent: int = 0  # additions for each item: on computing it without storing it, or at full size

    @property
    def leaf(self) -> Node | None:
        """The leaf over its memory, once it has any."""
        return None

    @property
    def is_pending(self) -> bool:
        return True

    def formulas(self) -> list[Node]:
        """Return the nodes that it waits for."""
        return [self.node]

    def copied(self, copy: Copy) -> Self:
        """Return the same version over copies of its nodes."""
        return replace(self, node=copy(self.node))


@dataclass(frozen=True, eq=False, repr=False)
class Array(Version):
    """An ordinary array. Its value is `node`, but for any patches, which share no item."""

    memory: Memory | None = None
    patches: Mapping[View, Node] | None = None
    blank: Blank | None = None  # until it has memory, or is written as a whole

    @property
    def leaf(self) -> Node | None:
        return self.memory.leaf if self.memory else None

    @property
    def is_pending(self) -> bool:
        return self.node is not self.leaf or bool(self.patches)

    def formulas(self) -> list[Node]:
        return [*self.patches.values()] if self.patches else [self.node]

    def copied(self, copy: Copy) -> Self:
        memory = self.memory and self.memory._replace(leaf=copy(self.memory.leaf))
        patches = self.patches and {view: copy(node) for view, node in self.patches.items()}
        return replace(self, node=copy(self.node), memory=memory, patches=patches)


@dataclass(frozen=True, eq=False, repr=False)
class Masked(Version):
    """A value whose length is the number of true items in a mask."""

    mask: Node

    def formulas(self) -> list[Node]:
        return [self.node, self.mask]

    def copied(self, copy: Copy) -> Self:
        return replace(self, node=copy(self.node), mask=copy(self.mask))


class Selection(Masked):
    """`node[mask]`. Operations on it stay at full size, until something needs just its items."""


@dataclass(frozen=True, eq=False, repr=False)
class Indices(Masked):
    """`np.nonzero(mask)[axis]`. The indices of one tuple have the same node."""

    axis: int


@dataclass(frozen=True, eq=False, repr=False)
class Reduction(Version):
    """The node's value, reduced by the pass that computes it."""

    kind: Kind


@dataclass(frozen=True, eq=False, repr=False)
class Reshaped(Version):
    """A pending buffer under a shape that no `View` can spell, with a copy of its formula."""

    parent: int


@dataclass(frozen=True, eq=False, repr=False)
class Found(Version):
    """The result of a function of expressions, whose shape depends on their items."""

    function: Callable[..., Any]
    others: tuple[Node, ...]  # its arguments after `node`

    def formulas(self) -> list[Node]:
        return [self.node, *self.others]

    def copied(self, copy: Copy) -> Self:
        return replace(self, node=copy(self.node), others=tuple(map(copy, self.others)))


Versions = dict[int, Version]  # the latest of each buffer, by its number


def stored(number: int, kind: Type, **facts: Any) -> Array:
    """Return the version of a buffer whose value is in its register. `facts` are a `Memory`'s."""
    slot = Slot(number)
    own = leaf(kind, slot, slot)
    return Array(own, kind, Memory(own, **facts))


def owner_of(versions: Versions, number: int) -> int:
    """Return the buffer whose memory this one will share, which is itself unless it is reshaped."""
    while type(version := versions[number]) is Reshaped:
        number = version.parent
    return number


def may_share_memory(versions: Versions, first: int, second: int) -> bool:
    later = versions.get(max(first, second))
    overlaps = later.memory.overlaps if type(later) is Array and later.memory else ()
    return first == second or min(first, second) in overlaps


def regions_of(version: Version) -> Mapping[View, Node]:
    """Return the formula of each region that it writes: its patches, or else the whole array."""
    return getattr(version, "patches", None) or {whole(version.type.shape): version.node}


def registers_read(roots: Iterable[Node]) -> list[int]:
    """Return the registers of the arrays and the parameters in these formulas, each once."""
    slots = [node.data for node in in_order(roots) if node.rule is None]
    return [*dict.fromkeys([slot.register for slot in slots if type(slot) is Slot])]


def roots_of(versions: Iterable[Version]) -> list[Node]:
    """Return the nodes that these versions hold: their formulas, and what lies under patches."""
    held = [(version.leaf, version.node, *version.formulas()) for version in versions]
    return [node for nodes in held for node in nodes if node]


def registers_in(versions: Versions) -> set[int]:
    """Return the buffers, and the registers that their formulas read."""
    return {*versions, *registers_read(roots_of(versions.values()))}


def trailing_shape(selection: Masked) -> Ints:
    """Return the last axis, if the mask leaves it whole. Only then do their shapes differ."""
    shape = selection.type.shape
    return shape[-1:] if selection.mask.type.shape != shape else ()
