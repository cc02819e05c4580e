"""`trace_once`: a call's passes are recorded, and later calls only run those."""

from __future__ import annotations

import copy
import functools
import operator
import struct
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._adapters.cupy import empty
from .._graph.node import in_order
from .._graph.views import whole
from .._plan import signature
from .._plan.access import Access, Array
from .._run import is_capturing, refuse_temporary, run
from .boundary import overlaps
from .buffers import takes_writes
from .gather import PLAIN_ARRAYS, is_plain_array, is_traced
from .observer import Done, Observer
from .plainly import INERT, rebuilt
from .report import users_line
from .state import Handle

Registers = list[Array]
Action = Callable[[list[Array], None], Sequence[Array]]  # as a launch is called
Maker = Callable[[Registers], object]  # of a result


# The constants of each replay that a CUDA graph has captured, which may run at any later time.
_captured: dict[int, Registers] = {}


class Step(NamedTuple):
    action: Action
    inputs: Sequence[int]
    results: Sequence[int]
    expired: Sequence[int] = ()


class Replay(NamedTuple):
    """Its registers are the arguments, then `rest`: constants, and None for what it computes."""

    rest: Registers
    steps: Sequence[Step]
    make_result: Maker
    has_temporary_on: int | None  # each is a device
    has_constant_on: int | None

    def run(self, arrays: list[Array]) -> object:
        registers = arrays + self.rest
        if self.has_temporary_on is not None:
            refuse_temporary(self.has_temporary_on, "it keeps a value from one pass to the next")
        if self.has_constant_on is not None and is_capturing(self.has_constant_on):
            _captured[id(self.rest)] = self.rest
        for action, inputs, results, expired in self.steps:
            for at, array in zip(results, action([*map(registers.__getitem__, inputs)], None)):
                registers[at] = array
            for at in expired:
                registers[at] = None
        return self.make_result(registers)


def key_and_arrays(
    args: Sequence[Array], kwargs: Mapping[str, Array]
) -> tuple[Hashable, list[Array]]:
    """What the passes may depend on, and each array once."""
    key: list[Hashable] = [*kwargs]
    arrays: list[Array] = []
    positions: dict[int, int] = {}
    for value in (*args, *kwargs.values()) if kwargs else args:
        if not (type(value) in PLAIN_ARRAYS or is_plain_array(value)):
            key.append(_exactly(value))
        elif id(value) in positions:
            key.append(positions[id(value)])
        else:
            positions[id(value)] = len(arrays)
            arrays.append(value)
            if isinstance(value, np.ndarray):
                key.append((signature.host_fields(value), takes_writes(value)))
            else:
                key.append(signature.device_fields(value))
    return (*key, *overlaps(arrays)), arrays


def _exactly(value: Array) -> Hashable:
    kind: Array = type(value)
    if isinstance(value, np.generic):
        return kind, value.dtype, value.tobytes()
    if isinstance(value, float | complex):
        return kind, struct.pack("dd", value.real, value.imag)
    if isinstance(value, tuple | frozenset):
        return kind, (tuple if isinstance(value, tuple) else frozenset)(map(_exactly, value))
    try:
        hash(value)
    except TypeError:
        raise TypeError(
            f"with trace_once, an argument must be a plain array or hashable, not a {kind.__name__}"
        ) from None
    return kind, value


def check_arrays(arrays: Sequence[Array]) -> None:
    for array in arrays:
        if not is_traced(array.dtype):
            raise TypeError(f"with trace_once, an array cannot have the dtype {array.dtype}")


class Recorder(Observer):
    is_recording = True
    replay: Replay  # once the function has returned

    def __init__(self) -> None:
        self._arrays: Registers = []  # kept, so that their ids stay their own
        self._registers: dict[int, int] = {}
        self._constants: dict[int, Array] = {}
        self._steps: list[Step] = []
        self._returned: set[int] = set()
        self._argument_count = 0

    def _add(self, array: Array) -> int:
        self._registers[id(_owner(array))] = len(self._arrays)
        self._arrays.append(array)
        return len(self._arrays) - 1

    def started(self, stand_ins: Mapping[int, Array]) -> None:
        for handle in stand_ins.values():
            self._registers[id(handle._buffer.leaf.data)] = len(self._arrays)
            self._arrays.append(handle._buffer.leaf.data)
        self._argument_count = len(self._arrays)

    def needs_values(self, cause: str) -> None:
        raise TypeError(
            f"{users_line()}: trace_once cannot record {cause}, which needs an array's values "
            "or cannot be deferred"
        )

    def allocated(self, array: Array, access: Access) -> None:
        self._steps.append(Step(lambda *_: [empty(access)], (), [self._add(array)]))

    def _register_of(self, data: Array) -> int:
        """Of a leaf that is no view. One that is not known yet is a constant or a copy."""
        for known in (data, _owner(data)):
            if id(known) in self._registers:
                return self._registers[id(known)]
        self._constants[len(self._arrays)] = data
        self._arrays.append(data)
        self._registers[id(data)] = len(self._arrays) - 1
        return len(self._arrays) - 1

    def _derived(self, register: int, derive: Callable[[Array], Array]) -> int:
        self._arrays.append(None)
        self._steps.append(
            Step(lambda data, _: [derive(*data)], [register], [len(self._arrays) - 1])
        )
        return len(self._arrays) - 1

    def ran(self, done: Done) -> None:
        _, call, results, data, arrays = done
        nodes = in_order(
            node for result in results for node in (result.node, result.target) if node
        )
        views = {id(node.data): node for node in nodes if node.rule is None and node.view}
        inputs = [
            self._derived(self._register_of(view.source.data), view.view.of)  # type: ignore[attr-defined,union-attr]
            if (view := views.get(id(array)))
            else self._register_of(array)
            for array in data
        ]
        made = [
            inputs[output.target] if output.target is not None else self._add(array)
            for output, array in zip(call.statement.outputs, arrays)
        ]
        self._steps.append(Step(call.shortcut or functools.partial(run, call), inputs, made))

    def returning(self, result: Array) -> None:
        make_result = self._maker(result)
        last_use = {at: number for number, step in enumerate(self._steps) for at in step.inputs}
        steps = [
            step._replace(
                expired=[at for at in {*step.inputs} - self._returned if last_use[at] == n]
            )
            for n, step in enumerate(self._steps)
        ]
        rest = range(self._argument_count, len(self._arrays))
        between = [at for at in rest if at not in self._returned and at not in self._constants]
        devices = self._device_of(between), self._device_of(self._constants)
        self.replay = Replay([*map(self._constants.get, rest)], steps, make_result, *devices)

    def _device_of(self, registers: Iterable[int]) -> int | None:
        arrays = (self._arrays[at] for at in registers)
        return next((a.device.id for a in arrays if not isinstance(a, np.ndarray | None)), None)

    def _maker(self, value: Array) -> Maker:
        """It must not hold the value, whose arrays are the caller's."""
        if isinstance(value, Handle):
            return self._array_maker(value)
        if isinstance(value, dict):
            blank, makers = copy.copy(value), {k: self._maker(item) for k, item in value.items()}
            blank.clear()
            return lambda registers: blank | {k: make(registers) for k, make in makers.items()}
        if isinstance(value, list | tuple):
            kind, items = type(value), [*map(self._maker, value)]
            return lambda registers: rebuilt(kind, [make(registers) for make in items])
        if is_plain_array(value):
            kept = value.copy("K")
            return lambda _: kept.copy("K")
        if not isinstance(value, INERT):
            raise TypeError(
                "with trace_once, a function must return arrays and scalars, or tuples, lists and "
                f"dicts of them, not a {type(value).__name__}"
            )
        return lambda _: value

    def _array_maker(self, handle: Handle) -> Maker:
        buffer, view, part = handle._buffer, handle._view, handle._part
        self._returned.add(at := self._register_of(buffer.leaf.data))  # type: ignore[union-attr]
        if part is not None:
            self._returned.add(at := self._derived(at, (view or whole(buffer.node.type.shape)).of))
        if part:
            self._returned.add(at := self._derived(at, operator.attrgetter(part)))
        if buffer in buffer.trace.scalars:
            return lambda registers: registers[at][()]
        return operator.itemgetter(at)


def _owner(array: Array) -> Array:
    """A leaf holds a view of its own of a host array."""
    return array.base if isinstance(array, np.ndarray) and array.base is not None else array
