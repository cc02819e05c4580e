"""What must hold of every log and every program. The tests check all that they make."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from ..._graph.slots import Slot
from .log import Log
from .masked import is_masked
from .program import Program, Request
from .versions import Array, Masked, Reshaped, Version, may_share_memory, registers_read, roots_of


class Invalid(AssertionError):
    """A rule or the scheduler is at fault."""


def _check(condition: object, fault: str, whole: Log | Program) -> None:
    if not condition:
        raise Invalid(f"{fault}, in\n{whole}")


def verify_log(log: Log) -> None:
    """Check a log's own entries, given that those of the log that it extends are right."""
    versions, _ = log.latest()
    for buffer, version in log.entries:
        _check(0 < buffer <= log.count, f"r{buffer} has no register", log)
        _check_shapes(buffer, version, log)
        if type(version) is Reshaped:
            _check(version.parent in versions, f"r{buffer} has lost its parent", log)
    for node in log.new_nodes:
        if node.rule:
            is_inner_write = any(map(is_masked, node.operands))
            _check(not is_inner_write, "a formula reads a masked write", log)
        elif type(node.key) is Slot:
            version = versions.get(node.key.register)  # type: ignore[assignment]
            _check(version and version.leaf, f"{node.key} is read but has no memory", log)
    for first, second in itertools.combinations(log.writers, 2):
        is_apart = not may_share_memory(versions, first, second)
        _check(is_apart, f"r{first} and r{second} overlap and both have pending writes", log)


def _check_shapes(buffer: int, version: Version, log: Log) -> None:
    if type(version) is not Array:
        return
    patches = version.patches or {}
    for shape, node in [
        (version.type.shape, version.node),
        *((v.shape, patches[v]) for v in patches),
    ]:
        fits = (node.type.shape, node.type.dtype) == (shape, version.type.dtype)
        _check(fits, f"r{buffer} has a value of another type than its own", log)
    for first, second in itertools.combinations(patches, 2):
        _check(first.misses(second), f"the patches {first} and {second} of r{buffer} meet", log)


def verify_program(program: Program, log: Log, request: Request) -> None:
    """Check that each register is read while it is there, and that the request is served."""
    present = _held(log) - {*program.frees} | program.constants.keys()
    for instruction in program.instructions:
        read = {slot.register for slot in instruction.inputs}
        _check(read <= present, f"{_names(read - present)} is read but is not there", program)
        made = {*instruction.results} - {0}
        _check(made.isdisjoint(present), f"{_names(made & present)} is made twice", program)
        present |= made
        _check({*instruction.frees} <= present, "a register is freed but is not there", program)
        present -= {*instruction.frees}
    verify_log(program.carried)
    moved = {program.moves[register] for register in present if register in program.moves}
    _check(_held(program.carried) <= moved, "a carried formula reads a lost register", program)
    versions, _ = program.carried.latest()
    wanted = [versions[program.moves[n]] for n in request.wanted if n in program.moves]
    is_served = not any(v.is_pending for v in wanted if not isinstance(v, Masked))
    _check(is_served, f"one of {_names(request.wanted)} is left pending", program)


def verify_remainder(program: Program, done: int, remainder: Log) -> None:
    """Check that a call can go on, if the program is interrupted after `done` instructions."""
    verify_log(remainder)
    frees = [instruction.frees for instruction in program.instructions[:done]]
    lost = _held(remainder).intersection(itertools.chain(program.frees, *frees))
    _check(not lost, f"{_names(lost)} is freed while a formula reads it", program)


def _held(log: Log) -> set[int]:
    """Return the registers that have to hold an array or a number."""
    return {*registers_read(roots_of(log.latest()[0].values()))}


def _names(registers: Iterable[int]) -> str:
    return ", ".join(f"r{register}" for register in sorted(registers))
