"""Requests for values, and the programs that serve them. Both are plain data."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..._graph.evaluate import Extraction
from ..._graph.formula import formula_text
from ..._graph.node import Node
from ..._graph.slots import Slot
from ..._plan.access import Access, Ints
from ..._run import Call
from .log import Log
from .printing import type_text
from .versions import Blank


class Scope(enum.StrEnum):
    """Which values a request computes beside the wanted ones."""

    SHARING = "those that share work with them"
    ALONE = "no others"
    ALIKE = "those of their shape, which may be wanted next"
    FOR_VIEWS = "those that share work, and earlier views of the wanted one then read its memory"
    FOR_ITEMS = "those that share work, before the wanted selections are extracted"
    ALL = "all"
    ALL_IF_LONG = "all, if those that are alive are still too long"
    ALL_IF_STEPPED = "all, if waiting another round of a loop would take temporaries"
    DISCARD = "none, and the wanted ones are given up"


class Request(NamedTuple):
    wanted: Ints = ()  # the buffers to put in memory
    overwritten: Ints = ()  # the buffers whose memory nothing pending may go on reading
    scope: Scope = Scope.SHARING
    let_go: Ints = ()  # the buffers that only formulas keep, and that had best be freed


EVERYTHING = Request(scope=Scope.ALL)


class Allocate(NamedTuple):
    """Makes an array that no pass makes."""

    access: Access
    blank: Blank

    def text(self, _: Sequence[str]) -> str:
        return f"allocate {type_text(self.access)}, {self.blank.name.lower()}"


class Launch(NamedTuple):
    """Runs one pass, or the stages of one statement."""

    call: Call
    min_size: int | None  # below which NumPy serves it, if that is not the option
    is_apart: bool  # whether none of its registers shares memory with another

    def text(self, inputs: Sequence[str]) -> str:
        tape, outputs = self.call.statement
        targets = [output.target for output in outputs if output.target is not None]
        read = [name for at, name in enumerate(inputs) if at not in targets]
        steps = [str(step.op) for step in tape]
        steps += [f"{o.kind.fold.function.__name__}.reduce" for o in outputs if o.kind.fold]
        written = "".join(f" -> {inputs[at]}" for at in targets)
        work = " ".join(steps) or "copy"
        return f"launch {work} over {self.call.shape} ({', '.join(read)}){written}"


class Extract(NamedTuple):
    """Takes the selected items of a formula."""

    formulas: tuple[Node, Node]  # the items and their mask, over the leaves
    leaves: Sequence[Node]  # one for each input
    trailing: Ints  # axes that the mask leaves whole
    is_costly: bool  # so that the operands are extracted, and only the selected items computed
    planned: tuple[Extraction, Ints] | None  # its calls, and which inputs they take

    def text(self, _: Sequence[str]) -> str:
        return "extract " + " where ".join(formula_text(node, {}) for node in self.formulas)


class Find(NamedTuple):
    """Calls a function of expressions, such as `np.nonzero`."""

    formulas: Sequence[Node]  # its arguments, over the leaves
    leaves: Sequence[Node]
    function: Callable[..., Any]

    def text(self, _: Sequence[str]) -> str:
        arguments = [formula_text(node, {}) for node in self.formulas]
        return f"find {self.function.__name__}({', '.join(arguments)})"


class Instruction(NamedTuple):
    operation: Allocate | Launch | Extract | Find
    inputs: Sequence[Slot]
    results: Ints  # the register of each array that it gives; 0 for one that is of no use
    frees: Ints = ()  # the registers that nothing needs any longer


class Program(NamedTuple):
    frees: Ints  # the registers that only dead values read, which are freed first
    constants: Mapping[int, Any]  # the literals that it reads, in registers below zero
    instructions: Sequence[Instruction]
    carried: Log  # what stays pending, with its registers numbered from 1 again
    moves: Mapping[int, int]  # the new number of each register that is carried over

    def __str__(self) -> str:
        lines = [f"free {_names(self.frees)}"] if self.frees else []
        for operation, inputs, results, frees in self.instructions:
            made = _names([register for register in results if register])
            given = [str(self.constants.get(slot.register, slot)) for slot in inputs]
            lines.append(f"{made} = " * bool(made) + operation.text(given))
            lines += [f"free {_names(frees)}"] if frees else []
        lines += [f"carry r{old} as r{new}" for old, new in self.moves.items()]
        return "\n".join(lines)


def _names(registers: Sequence[int]) -> str:
    return ", ".join(f"r{register}" for register in registers)
