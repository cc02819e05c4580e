"""From nodes to a call of the executor, and its data."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .._plan.access import CUDA, Access, Data, Ints
from .._plan.dtypes import spelling
from .._plan.outputs import COUNT, STORE, Kind, Output, roots_of, with_roots
from .._plan.shapes import memory_order
from .._plan.structure import Request
from .._plan.tape import CAST, TABLE, Statement, Step, cone
from .._run import Call
from .._run.call import call_caches
from .node import Node, Rule, Type
from .rolls import as_leaf
from .slicing import Roll

# A graph without its data: each use of a node, breadth first. The first use is the node's rule, or
# a leaf's type. A later one is the position of the first.
Form = tuple[Rule | Type | int, ...]
# Each output's kind, its target's type, and whether it has a mask.
Ends = tuple[tuple[Kind, Type | None, bool], ...]


class Result(NamedTuple):
    """A value, and what becomes of it."""

    node: Node
    kind: Kind = STORE
    target: Node | None = None  # a leaf over the array to write
    mask: Node | None = None  # of the items to write there, if not all


def nodes_of(results: Sequence[Result]) -> list[Node]:
    """Return what the results need computed: each one's value, and then their masks."""
    return [result.node for result in results] + [r.mask for r in results if r.mask]


def lower(
    results: Sequence[Result],
    box: Ints | None = None,
    kernel: str | None = None,
    allocates_freely: bool = False,
) -> tuple[Call, Data]:
    """One call for results of one shape and place, with the stores first. An array that is used
    twice is one leaf. Constants stay apart, so that the tape never depends on their values."""
    form: list[Rule | Type | int] = []
    data: Data = []
    first: dict[Hashable, int] = {}
    uses = nodes_of(results)
    for at, node in enumerate(uses):
        rule = node.rule
        key = node.key if rule is None else node
        earlier = at if key is None else first.setdefault(key, at)
        if earlier != at:
            form.append(earlier)
        elif rule is None:
            form.append(node.type)
            data.append(node.data)
        elif rule.op is TABLE:
            form.append(node.type)
            data.append(node.operands[0].data)
        elif type(rule.op) is Roll:
            form.append(as_leaf(rule.op, node.operands[0].type))
            data.append(node.operands[0].data)
        else:
            form.append(rule)
            uses += node.operands
    ends = []
    for result in results:
        kind, target = result.kind, result.target
        ends.append((kind, target and target.type, result.mask is not None))
        if target:
            data.append(target.data)
    return _call(tuple(form), tuple(ends), box, kernel, allocates_freely), data


@functools.lru_cache(maxsize=512)
def _call(
    form: Form, ends: Ends, box: Ints | None, kernel: str | None, allocates_freely: bool
) -> Call:
    masks = range(len(ends), len(ends) + sum([is_masked for *_, is_masked in ends]))
    tape, next_mask = _Tape(form, masks.stop), iter(masks)
    signatures, outputs = tape.leaves, []
    for at, (kind, target, is_masked) in enumerate(ends):
        access = tape.type_at(at).access
        order = kind.fold.order if kind.fold else "K" if kind is COUNT else "C"
        axes = memory_order("K", len(access.shape), [access]) if kind is STORE else order
        output = Output(tape.value_at(at), kind, access.dtype, spelling(access.dtype), axes)
        if target:
            mask = tape.value_at(next(next_mask)) if is_masked else None
            output = output._replace(target=len(signatures), mask=mask)
            signatures.append(target.access)
        outputs.append(output)
    device = access.device if access.home is CUDA else None
    request = Request(access.shape, device, box, kernel, allocates_freely)
    return Call(tape.statement(outputs), tuple(signatures), request)


call_caches.append(_call.cache_clear)


class _Tape:
    """Writes a form out as steps. Equal steps become one, and a cast to the same dtype none."""

    def __init__(self, form: Form, roots: int) -> None:
        self._firsts = [use if isinstance(use, int) else at for at, use in enumerate(form)]
        self._form, self._operands = form, dict[int, list[int]]()
        self._values: dict[int, int] = {}
        self._unswapped: dict[int, int] = {}
        self.leaves: list[Access] = []
        self.steps: dict[Step, int] = {}
        end = roots
        for at, use in enumerate(form):
            if isinstance(use, Rule):
                self._operands[at] = self._firsts[end : end + len(use.reads)]
                end += len(use.reads)
            elif isinstance(use, Type):
                self._values[at] = ~len(self.leaves)
                self.leaves.append(use.access)

    def type_at(self, at: int) -> Type:
        use = self._form[self._firsts[at]]
        return use.type if isinstance(use, Rule) else use  # type: ignore[return-value]

    def value_at(self, root: int) -> int:
        stack = [self._firsts[root]]
        while stack:
            at = stack.pop()
            if at in self._values:
                continue
            if waiting := [
                operand for operand in self._operands[at] if operand not in self._values
            ]:
                stack += at, *reversed(waiting)
            else:
                self._values[at] = self._add(self._form[at], self._operands[at])  # type: ignore[arg-type]
        return self._values[self._firsts[root]]

    def statement(self, outputs: Sequence[Output]) -> Statement:
        steps = tuple(self.steps)
        if self._unswapped:  # a swap may have lost its only use
            steps, roots, _ = cone(steps, roots_of(outputs), range(len(steps)))
            outputs = with_roots(outputs, roots)
        return Statement(steps, tuple(outputs))

    def _add(self, rule: Rule, operands: Sequence[int]) -> int:
        reads = [rule.type.dtype] if rule.op is CAST else rule.reads
        arguments = []
        for operand, read in zip(operands, reads):
            value, dtype = self._values[operand], self.type_at(operand).dtype
            arguments.append(value if read is None else self._cast(value, dtype, read))
        if rule.op is CAST:
            return arguments[0]
        step = Step(rule.op, tuple(arguments), rule.type.dtype)
        return self.steps.setdefault(step, len(self.steps))

    def _cast(self, value: int, source: np.dtype, target: np.dtype) -> int:
        """Bytes that were only swapped are never swapped back."""
        if source != target and value in self._unswapped:
            value, source = self._unswapped[value], source.newbyteorder("=")
        if source == target:
            return value
        result = self.steps.setdefault(Step(CAST, (value,), target), len(self.steps))
        if source.isnative and source == target.newbyteorder("="):
            self._unswapped[result] = value
        return result
