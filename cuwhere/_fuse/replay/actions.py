"""Actions: instructions made ready to run on real arrays. Every replay is a list of them."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np

from ..._adapters.cupy import empty
from ..._adapters.operations import route_of
from ..._cpu import spare
from ..._graph.evaluate import gathered
from ..._graph.expression import Expression, as_array
from ..._graph.node import Node, leaf
from ..._graph.slots import Slot
from ..._plan.access import CUDA, Access, Array, dense_strides
from ..._run import Call, deferral, run
from ..ir.draft import Test
from ..ir.program import Allocate, Extract, Find, Instruction, Launch
from ..ir.versions import Blank
from ..schedule.state import Copies

Launcher = Callable[..., Sequence[Any]]  # takes the data, None, and a list for the results
Views = Sequence[tuple[int, Callable[[Array], Array]]]  # to take of the inputs at these positions


class Sight(enum.Enum):
    """What an action sees of an array, that later ones depend on."""

    ITEMS = enum.auto()
    COUNT = enum.auto()  # of the selected items


class Unexpected(Exception):
    """A check has met other items than those on which a rule's course depended."""


class Action:
    """A call from registers to registers. Register 0 takes the results that are of no use."""

    __slots__ = ("inputs", "instruction", "launch", "results", "sight", "views")
    instruction: Instruction  # if it is part of a program

    def __init__(
        self,
        launch: Launcher,
        inputs: Sequence[int],
        results: Sequence[int],
        views: Views = (),
        sight: Sight | None = None,
    ) -> None:
        self.launch, self.inputs, self.results = launch, inputs, results
        self.views, self.sight = views, sight

    def data(self, registers: dict[int, Any]) -> list[Any]:
        data = [*map(registers.__getitem__, self.inputs)]
        for at, take in self.views:
            data[at] = take(data[at])
        return data

    def run(self, registers: dict[int, Any], made: list[Array] | None = None) -> None:
        """Run it. If it writes to an array, the empty list `made` is filled the moment it has."""
        data = self.data(registers) if self.views else [*map(registers.__getitem__, self.inputs)]
        arrays = self.launch(data, None, made if 0 in self.results else None)
        registers.update(zip(self.results, arrays))
        if made is not None:
            made[:] = arrays


def with_expiries(
    actions: Sequence[Action], kept: Collection[int]
) -> list[tuple[int, Action, Sequence[int]]]:
    """Return each action with its position, and the registers that no later one needs."""
    last_use = {n: at for at, step in enumerate(actions) for n in (*step.results, *step.inputs)}
    expired: list[list[int]] = [[] for _ in actions]
    for number in last_use.keys() - {0, *kept}:
        expired[last_use[number]].append(number)
    return [*zip(range(len(actions)), actions, expired)]


def checking(test: Test, verdict: Hashable, slots: Sequence[Slot]) -> Action:
    """Return the action that raises `Unexpected` unless the test gives this verdict."""

    def check(data: list[Any], *_: object) -> list[None]:
        if test(*data) != verdict:
            raise Unexpected
        return [None]

    return _on_slots(check, slots, [0], Sight.ITEMS)


def action_for(instruction: Instruction) -> Action:
    operation, slots, results = instruction[:3]
    if type(operation) is Allocate:
        action = Action(lambda *_: [allocate(*operation)], (), results)
    elif type(operation) is Launch:
        action = _on_slots(lambda *given: _first_launch(action, operation, *given), slots, results)
    else:
        launch: Any = _extracted if type(operation) is Extract else _found
        action = _on_slots(functools.partial(launch, operation), slots, results, Sight.COUNT)
    action.instruction = instruction
    return action


def _on_slots(
    launch: Launcher, slots: Sequence[Slot], results: Sequence[int], sight: Sight | None = None
) -> Action:
    views = [(at, slot.taker()) for at, slot in enumerate(slots) if slot.steps]
    return Action(launch, [slot.register for slot in slots], results, views, sight)


def allocate(access: Access, blank: Blank) -> Array:
    if blank is Blank.COVERED and access.home is not CUDA:
        return spare.maker(access.shape, access.dtype, access.strides)()
    if blank in (Blank.UNSET, Blank.COVERED):
        return spare.insisting(empty, access)
    order = "C" if access.strides == dense_strides(access.shape, access.dtype.itemsize) else "F"
    return spare.insisting(np.zeros, access.shape, access.dtype, order)


def _first_launch(
    action: Action, launch: Launch, data: list[Array], threads: None, results: list[Array] | None
) -> list[Array]:
    """Run a pass, and leave the action with the shortest way to run it again."""
    call, min_size, is_apart = launch
    if call.hazards and is_apart and not call.hazards.clobber([*data]):
        call = Call(call.statement, call.signatures, call.request)
        call.hazards = None  # the same views of such arrays never have any

    def by_executor(data: list[Array], threads: None, results: list[Array] | None) -> list[Array]:
        return run(call, data, min_size, threads, results)

    arrays = by_executor(data, threads, results)
    action.launch = call.shortcut or by_executor
    return arrays


class _Bound(Copies):
    """Copies of formulas, over real arrays."""

    def __init__(self, leaves: Sequence[Node], data: Sequence[Array]) -> None:
        for node, array in zip(leaves, data):
            self[node] = leaf(node.type, np.asarray(array) if _is_map(array) else array, node.key)


def _is_map(array: Array) -> bool:
    return type(array) is np.memmap


def _extracted(extract: Extract, data: list[Array], *_: object) -> list[Array]:
    if extract.planned and not deferral(extract.planned[0].marking):
        calls, positions = extract.planned
        return [calls.run([data[at] for at in positions])]
    node, mask = map(_Bound(extract.leaves, data).__getitem__, extract.formulas)
    if extract.is_costly and (compact := gathered(mask, node)):
        return [as_array(compact)]
    return [as_array(node)[as_array(mask)[..., 0] if extract.trailing else as_array(mask)]]


def _found(find: Find, data: list[Array], *_: object) -> Sequence[Any]:
    nodes = map(_Bound(find.leaves, data).__getitem__, find.formulas)
    operands = [Expression(node) if node.rule else node.data for node in nodes]
    result = (route_of(find.function) or find.function)(*operands)
    if result is NotImplemented:
        raise ValueError("its arrays have different shapes")
    return result if find.function is np.nonzero else [result]
