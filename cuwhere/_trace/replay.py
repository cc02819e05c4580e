"""`trace_once`: a call's passes are recorded, and later calls only run those."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._adapters.cupy import lasting_copy
from .._adapters.nests import NESTS, replaced
from .._graph.node import Node, in_order
from .._graph.operations import assigned
from .._graph.views import whole
from .._plan.access import Access, Array
from .._run import is_capturing, refuse_temporary, run
from .observer import Blank, Cause, Done, Observer, users_line, words_for
from .passes import allocate
from .state import Handle, Trace, leaf_over

Registers = list[Any]
Action = Callable[[list[Array], None], Sequence[Array]]  # as a launch is called

# The constants of each replay that a CUDA graph has captured, which may run at any later time.
_captured: dict[int, Registers] = {}


class Step(NamedTuple):
    action: Action
    inputs: Sequence[int]
    results: Sequence[int]
    expired: Sequence[int] = ()


class Register(int):
    """In place of an array of the result."""


class Replay(NamedTuple):
    """Its registers are the arguments, then `rest`: constants, and None for what it computes."""

    rest: Registers
    steps: Sequence[Step]
    result: object
    has_temporary_on: int | None  # each is a device
    has_constant_on: int | None

    def check_capture(self) -> None:
        if self.has_temporary_on is not None:
            refuse_temporary(self.has_temporary_on, "it keeps a value from one pass to the next")
        if self.has_constant_on is not None and is_capturing(self.has_constant_on):
            _captured[id(self.rest)] = self.rest

    def run(self, arrays: list[Array]) -> object:
        registers: Registers = arrays + self.rest
        self.check_capture()
        for action, inputs, results, expired in self.steps:
            for at, array in zip(results, action([*map(registers.__getitem__, inputs)], None)):
                registers[at] = array
            for at in expired:
                registers[at] = None
        if type(self.result) is Register:
            return registers[self.result]
        return replaced(
            self.result, lambda v: registers[v] if type(v) is Register else v, NESTS, {}
        )


class Recorder(Observer):
    is_recording = takes_any_size = True
    replay: Replay  # once the function has returned

    def __init__(self, is_plain: Callable[[object], bool]) -> None:
        self._is_plain = is_plain  # whether a result may simply be given again
        self._arrays: Registers = []  # kept, so that their ids stay their own
        self._registers: dict[object, int] = {}  # by the key of a leaf
        self._constants: dict[int, Array] = {}
        self._copies: dict[int, Node] = {}  # the latest of each global array, by its id
        self._steps: list[Step] = []
        self._returned: dict[int, Register] = {}  # by the id of each value
        self._kept: set[int] = set()
        self._argument_count = 0
        self.shapes: set[tuple[int, ...]] = set()  # of the arguments

    def _add(self, array: Array) -> int:
        self._registers[id(array)] = len(self._arrays)
        self._arrays.append(array)
        return len(self._arrays) - 1

    def started(self, stand_ins: Sequence[Handle]) -> None:
        for handle in stand_ins:
            self._add(handle._buffer.array)
            self.shapes.add(handle._buffer.type.shape)
        self._argument_count = len(self._arrays)

    def needs_values(self, cause: Cause) -> None:
        raise TypeError(
            f"{users_line()}: trace_once cannot record {words_for(cause)}, which needs an array's "
            "values or cannot be deferred"
        )

    def allocated(self, array: Array, access: Access, blank: Blank) -> None:
        self._steps.append(Step(lambda *_: [allocate(access, blank)], (), [self._add(array)]))

    def constant(self, trace: Trace, array: Any) -> Handle:
        """A stand-in for an array that is no argument, as it is now. While that stays the same it
        has one copy, so that selections by it are equal."""
        copy, like = self._copies.get(id(array)), leaf_over(array).type
        is_same = copy and isinstance(array, np.ndarray) and copy.data.dtype == array.dtype
        if not (copy and is_same and np.array_equal(copy.data, array)):
            copy = self._copies[id(array)] = leaf_over(_copy_of(array))
        handle = trace.pend(assigned(copy, like))  # with the array's say in a result's order
        handle._is_frozen = True
        return handle

    def _register_of(self, leaf: Node) -> int:
        if leaf.base is not None and leaf.view is not None:
            return self._derived(self._register_of(leaf.base), leaf.view.of)
        if leaf.key in self._registers:
            return self._registers[leaf.key]
        self._constants[at := self._add(leaf.data)] = leaf.data
        return at

    def _derived(self, register: int, derive: Callable[[Any], Any]) -> int:
        self._arrays.append(None)
        step = Step(lambda data, _: [derive(*data)], [register], [len(self._arrays) - 1])
        self._steps.append(step)
        return len(self._arrays) - 1

    def ran(self, done: Done) -> None:
        _, call, results, data, arrays, min_size = done
        nodes = in_order(n for result in results for n in (result.node, result.target) if n)
        leaves = {id(node.data): node for node in nodes if node.rule is None}
        inputs = [self._register_of(leaves[id(array)]) for array in data]
        made = [
            inputs[output.target] if output.target is not None else self._add(array)
            for output, array in zip(call.statement.outputs, arrays)
        ]
        self._steps.append(
            Step(call.shortcut or (lambda data, _: run(call, data, min_size)), inputs, made)
        )

    def returning(self, result: object) -> None:
        template = replaced(result, self._in_result, NESTS, {})
        last_use = {at: number for number, step in enumerate(self._steps) for at in step.inputs}
        steps = [
            step._replace(expired=[at for at in {*step.inputs} - self._kept if last_use[at] == n])
            for n, step in enumerate(self._steps)
        ]
        rest = range(self._argument_count, len(self._arrays))
        between = [at for at in rest if at not in self._kept and at not in self._constants]
        devices = self._device_of(between), self._device_of(self._constants)
        self.replay = Replay([*map(self._constants.get, rest)], steps, template, *devices)
        self.replay.check_capture()

    def _device_of(self, registers: Iterable[int]) -> int | None:
        arrays = (self._arrays[at] for at in registers)
        return next((a.device.id for a in arrays if not isinstance(a, np.ndarray | None)), None)

    def _in_result(self, value: Any) -> object:
        """It must not hold the value's arrays, which are the caller's."""
        if self._is_plain(value):
            return value
        if id(value) not in self._returned:
            self._returned[id(value)] = Register(self._register_of_result(value))
            self._kept.add(self._returned[id(value)])
        return self._returned[id(value)]

    def _register_of_result(self, value: Any) -> int:
        if not isinstance(value, Handle):
            if not (isinstance(value, np.ndarray) or hasattr(value, "__cuda_array_interface__")):
                raise TypeError(
                    "with trace_once, a function must return arrays and scalars, or tuples, lists "
                    f"and dicts of them, not a {type(value).__name__}"
                )
            return self._derived(self._register_of(leaf_over(_copy_of(value))), _new_copy)
        buffer, view, part = value._buffer, value._view, value._part
        self._kept.add(at := self._registers[id(buffer.array)])
        if part is not None:
            at = self._derived(at, (view or whole(buffer.type.shape)).of)
        if part:
            at = self._derived(at, operator.attrgetter(part))
        return self._derived(at, operator.itemgetter(())) if buffer.is_scalar else at


def _copy_of(array: Any) -> Array:
    if isinstance(array, np.ndarray):
        return array.copy("K")
    if is_capturing(array.device.id):
        raise RuntimeError(
            "the first call of a trace_once function that reads a global array cannot be captured "
            "in a CUDA graph, as it has to copy that array; call it once before the capture"
        )
    return lasting_copy(array)


def _new_copy(array: Any) -> Array:
    if isinstance(array, np.ndarray):
        return array.copy("K")
    with array.device:
        return array.copy("K")
