"""`trace_once`: a call's passes are recorded, and later calls only run those."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._adapters.cupy import lasting_copy
from .._adapters.nests import NESTS, replaced
from .._graph.node import Node
from .._graph.operations import assigned
from .._graph.views import whole
from .._plan.access import Array
from .._plan.overlap import bounds_meet
from .._run import is_capturing, refuse_temporary
from .observer import Cause, users_line, words_for
from .recording import Action, Recording, Register, Registers
from .state import Buffer, Handle, Trace, leaf_over
from .values import is_array

# The constants of each replay that a CUDA graph has captured, which may run at any later time.
_captured: dict[int, object] = {}


class Replay(NamedTuple):
    """The arguments are in its first registers."""

    constants: dict[int, Array]
    actions: Sequence[tuple[Action, Sequence[int]]]  # each with the registers that then expire
    result: object  # with a `Register` for each array
    has_temporary_on: int | None  # each is a device
    has_constant_on: int | None

    def check_capture(self) -> None:
        if self.has_temporary_on is not None:
            refuse_temporary(self.has_temporary_on, "it keeps a value from one pass to the next")
        if self.has_constant_on is not None and is_capturing(self.has_constant_on):
            _captured[id(self.constants)] = self.constants

    def run(self, arrays: list[Array]) -> object:
        registers: dict[int, Any] = dict(enumerate(arrays, 1)) | self.constants
        if self.has_temporary_on is not None or self.has_constant_on is not None:
            self.check_capture()
        for action, expired in self.actions:
            action.run(registers)
            for number in expired:
                del registers[number]
        if type(self.result) is Register:
            return registers[self.result]
        return replaced(
            self.result, lambda v: registers[v] if type(v) is Register else v, NESTS, {}
        )


class Recorder(Recording):
    is_recording = takes_any_size = True
    replay: Replay  # once the function has returned

    def __init__(self, is_plain: Callable[[object], bool]) -> None:
        super().__init__(Registers())
        self._is_plain = is_plain  # whether a result may simply be given again
        self._copies: dict[int, Node] = {}  # the latest of each global array, by its id
        self._originals = weakref.WeakKeyDictionary[Buffer, Any]()  # of the copies' stand-ins
        self._returned_constants: list[Array] = []
        self._returned: dict[int, Register] = {}  # by the id of each value
        self._kept: set[int] = set()
        self._argument_count = 0
        self.shapes: set[tuple[int, ...]] = set()  # of the arguments

    def started(self, stand_ins: Sequence[Handle]) -> None:
        for handle in stand_ins:
            self.registers.add(handle._buffer.array)
            self.shapes.add(handle._buffer.type.shape)
        self._argument_count = len(stand_ins)

    def needs_values(self, cause: Cause) -> None:
        raise TypeError(
            f"{users_line()}: trace_once cannot record {words_for(cause)}, which needs an array's "
            "values or cannot be deferred"
        )

    def constant(self, trace: Trace, array: Any) -> Handle:
        """A stand-in for an array that is no argument, as it is now. While that stays the same it
        has one copy, so that selections by it are equal."""
        copy, like = self._copies.get(id(array)), leaf_over(array).type
        is_same = copy and isinstance(array, np.ndarray) and copy.data.dtype == array.dtype
        if not (copy and is_same and _have_same_bytes(copy.data, array)):
            copy = self._copies[id(array)] = leaf_over(_copy_of(array))
        handle = trace.pend(assigned(copy, like))  # with the array's say in a result's order
        handle._is_frozen = True
        self._originals[handle._buffer] = array
        return handle

    def uncopied(self, result: Any) -> Any:
        """A rule must not give such a copy or a view of one, which no write would reach."""
        if type(result) is tuple:
            return tuple(map(self.uncopied, result))
        if not (isinstance(result, Handle) and result._buffer in self._originals):
            return result
        if result._part is None or result._recipe is None:
            return self._originals[result._buffer]
        make, parent = result._recipe
        return make(self.uncopied(parent))

    def _derived(self, register: int, derive: Callable[[Any], Any]) -> int:
        number = self.registers.next_number()
        self.actions.append(Action(lambda data, *_: [derive(*data)], [register], [number]))
        return number

    def returning(self, result: object) -> None:
        template = replaced(result, self._in_result, NESTS, {})
        last_use = {number: action for action in self.actions for number in action.inputs}
        actions = [
            (action, [n for n in {*action.inputs} - self._kept if last_use[n] is action])
            for action in self.actions
        ]
        made = {number for number in self.registers if number > self._argument_count}
        temporaries = made - self._kept - self.constants.keys()
        devices = self._device_of(temporaries), self._device_of(self.constants)
        self.replay = Replay(self.constants, actions, template, *devices)
        self.replay.check_capture()

    def _device_of(self, numbers: Iterable[int]) -> int | None:
        arrays = map(self.registers.__getitem__, numbers)
        return next((a.device.id for a in arrays if not isinstance(a, np.ndarray)), None)

    def _in_result(self, value: Any) -> object:
        """It must not hold the value's arrays, which are the caller's."""
        if self._is_plain(value):
            return value
        if id(value) not in self._returned:
            self._returned[id(value)] = Register(self._register_of_result(value))
            self._kept.add(self._returned[id(value)])
        return self._returned[id(value)]

    def _register_of_constant(self, array: Any) -> int:
        """Each replay gives a new copy."""
        if not is_array(array):
            raise TypeError(
                "with trace_once, a function must return arrays and scalars, or tuples, lists "
                f"and dicts of them, not a {type(array).__name__}"
            )
        if any(bounds_meet(array, other) for other in self._returned_constants):
            raise TypeError(
                "with trace_once, results that are not made from arguments must not share memory"
            )
        self._returned_constants.append(array)
        return self._derived(self.register_of(leaf_over(_copy_of(array))), _new_copy)

    def _register_of_result(self, value: Any) -> int:
        if not isinstance(value, Handle):
            return self._register_of_constant(value)
        buffer, view, part = value._buffer, value._view, value._part
        self._kept.add(at := self.registers.numbers[id(buffer.array)])
        if part is not None:
            at = self._derived(at, (view or whole(buffer.type.shape)).of)
        if part:
            at = self._derived(at, operator.attrgetter(part))
        if value._is_frozen and part is not None and isinstance(buffer.array, np.ndarray):
            at = self._derived(at, lambda view: np.broadcast_to(view, view.shape))  # read-only
        return self._derived(at, operator.itemgetter(())) if buffer.is_scalar else at


def _have_same_bytes(a: Any, b: Any) -> bool:
    return bool(a.shape == b.shape and a.tobytes() == b.tobytes())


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
