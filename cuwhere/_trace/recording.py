"""Passes as actions on numbered registers, so that they can be run again on other arrays."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from .._graph.evaluate import Extraction
from .._graph.lowering import nodes_of
from .._graph.node import Node, in_order
from .._plan.access import Access, Array
from .._plan.overlap import bounds_meet, owner_id
from .._run import Call, run
from .observer import Blank, Done, Observer
from .passes import allocate

Views = Sequence[tuple[int, Callable[[Array], Array]]]  # to take of the inputs at these positions


class Register(int):
    """A register's number, in place of its array."""


class Registers(dict[int, Any]):
    __slots__ = ("count", "numbers", "owners")

    def __init__(self) -> None:
        self.count = 0
        self.numbers: dict[Any, int] = {}  # by the id of each array, which is a leaf's key
        self.owners: set[int | None] = set()  # the `owner_id` of each array

    def next_number(self) -> Register:
        self.count += 1
        return Register(self.count)

    def add(self, array: Array) -> int:
        self.count = number = self.count + 1
        self[number], self.numbers[id(array)] = array, number
        return number

    def undo_since(self, count: int) -> None:
        """Of `add`."""
        for number in range(count + 1, self.count + 1):
            del self.numbers[id(self.pop(number))]
        self.count = count

    def keep(self, numbers: Sequence[int], arrays: Sequence[int]) -> None:
        kept = [(number, self[number]) for number in numbers]
        self.clear()
        self.update(kept)
        self.numbers = {id(self[number]): number for number in arrays}
        self.owners = {owner_id(self[number]) for number in arrays}


class Sight(enum.Enum):
    """What an action sees of an array, that later ones depend on."""

    ITEMS = enum.auto()
    COUNT = enum.auto()  # of the selected items


class Action(NamedTuple):
    launch: Callable[..., Sequence[Array]]
    inputs: Sequence[int]
    results: Sequence[int]
    views: Views = ()
    sight: Sight | None = None

    def run(self, registers: dict[int, Any], made: list[Array] | None = None) -> None:
        """If it writes to an array, the empty list `made` is filled the moment that it has."""
        data = [*map(registers.__getitem__, self.inputs)]
        for at, take in self.views:
            data[at] = take(data[at])
        arrays = self.launch(data, None, made if 0 in self.results else None)
        registers.update(zip(self.results, arrays))
        if made is not None:
            made[:] = arrays


class Recording(Observer):
    def __init__(self, registers: Registers) -> None:
        self.registers = registers
        self.actions: list[Action] = []
        self.constants: dict[int, Array] = {}  # what no action makes, and no caller gives

    def register_of(self, leaf: Node) -> int:
        """Of the array that it views, if it is a view."""
        leaf = leaf.base or leaf
        if type(leaf.source) is Register:
            return leaf.source
        return self.registers.numbers.get(leaf.key) or self.new_constant(leaf)

    def new_constant(self, leaf: Node) -> int:
        number = self.registers.next_number() if leaf.key is None else self.registers.add(leaf.data)
        self.registers[number] = self.constants[number] = leaf.data
        return number

    def allocated(self, array: Array, access: Access, blank: Blank) -> None:
        action = Action(lambda *_: [allocate(access, blank)], (), [self.registers.add(array)])
        self.actions.append(action)

    def _sources(self, roots: Iterable[Node], data: Sequence[Array]) -> tuple[list[int], Views]:
        by_data = {id(node.data): node for node in in_order(roots) if node.rule is None}
        leaves = [by_data[id(array)] for array in data]
        views = [(at, leaf.view.taker()) for at, leaf in enumerate(leaves) if leaf.view]
        return [*map(self.register_of, leaves)], views

    def took_out(
        self, calls: Extraction, roots: Sequence[Node], data: Sequence[Array], items: Array
    ) -> None:
        inputs, views = self._sources(roots, data)
        made = [self.registers.add(items)]
        action = Action(lambda data, *_: [calls.run(data)], inputs, made, views, Sight.COUNT)
        self.actions.append(action)

    def ran(self, done: Done) -> None:
        _, call, results, data, arrays, min_size = done
        roots = [*nodes_of(results), *(result.target for result in results if result.target)]
        inputs, views = self._sources(roots, data)
        # Stores to targets are of no further use: register 0 takes them.
        outputs = zip(call.statement.outputs, arrays)
        made = [0 if output.target is not None else self.registers.add(a) for output, a in outputs]
        if call.hazards and self._are_apart(inputs) and not call.hazards.clobber([*data]):
            call = Call(call.statement, call.signatures, call.request)
            call.hazards = None  # the same views of such arrays never have any

        def launch(data: list[Array], threads: None, results: list[Array]) -> list[Array]:
            return run(call, data, min_size, threads, results)

        self.actions.append(Action(call.shortcut or launch, inputs, made, views))

    def _are_apart(self, numbers: Sequence[int]) -> bool:
        arrays = [self.registers[number] for number in {*numbers} - self.constants.keys()]
        return not any(itertools.starmap(bounds_meet, itertools.combinations(arrays, 2)))
