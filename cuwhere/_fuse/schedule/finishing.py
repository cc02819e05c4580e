"""Ends a program: when each register is freed, and what is carried over to the next log."""

from __future__ import annotations

from dataclasses import replace

from ..._graph.node import Node, leaf
from ..._graph.slots import Slot
from ..._plan.access import Ints
from ..ir.log import Log
from ..ir.program import Program
from ..ir.versions import Array, Reshaped, Version, Versions, registers_in
from .state import Copies, Schedule, held_by, in_use


def finished(state: Schedule) -> Program:
    left = in_use(state.versions)
    moves = {old: new for new, old in enumerate(sorted(registers_in(left)), 1)}
    carried = Log.of(state.mode, _renumbered(left, moves), len(moves))
    first_frees, *frees = _frees(state, held_by(left))
    instructions = [i._replace(frees=own) for i, own in zip(state.instructions, frees)]
    return Program(first_frees, state.constants, instructions, carried, moves)


def _frees(state: Schedule, kept: set[int]) -> list[Ints]:
    """Return the registers to free before the first instruction, and after each.

    One stays while any pending formula reads it, since the program may be interrupted.
    """
    last_needed = dict.fromkeys(state.filled, 0) | dict.fromkeys(state.held[0], 1)
    for at, instruction in enumerate(state.instructions, 1):
        used = *instruction.results, *[slot.register for slot in instruction.inputs]
        last_needed |= dict.fromkeys(used, at) | dict.fromkeys(state.held[at], at + 1)
    frees: list[list[int]] = [[] for _ in state.held]
    for register, at in sorted(last_needed.items()):
        if register > 0 and register not in kept:
            frees[min(at, len(state.instructions))].append(register)
    return [*map(tuple, frees)]


class _Renumbered(Copies):
    def __init__(self, moves: dict[int, int]) -> None:
        self._moves, self._leaves = moves, dict[Slot, Node]()

    def of_leaf(self, node: Node) -> Node:
        if type(node.data) is not Slot:
            return node
        slot = node.data._replace(register=self._moves[node.data.register])
        if slot not in self._leaves:
            base = node.base and self.of_leaf(node.base)
            self._leaves[slot] = leaf(node.type, slot, node.key and slot, base=base, view=node.view)
        return self._leaves[slot]


def _renumbered(versions: Versions, moves: dict[int, int]) -> Versions:
    """Return the versions in registers from 1 on, so that each round of a loop leaves the same."""
    copy = _Renumbered(moves).__getitem__

    def moved(version: Version) -> Version:
        if type(version) is Reshaped:
            version = replace(version, parent=moves[version.parent])
        elif type(version) is Array and version.memory:
            overlaps = frozenset(moves[n] for n in version.memory.overlaps if n in moves)
            version = replace(version, memory=version.memory._replace(overlaps=overlaps))
        return version.copied(copy)

    return {moves[number]: moved(versions[number]) for number in sorted(versions)}
