"""`trace_once`: the actions of one call are recorded, and later calls only run those."""

from __future__ import annotations

import enum
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._adapters.cupy import lasting_copy
from ..._adapters.nests import NESTS, replaced
from ..._adapters.operations import Args, Keywords
from ..._graph.node import Type
from ..._graph.operations import assigned
from ..._plan.access import Array
from ..._plan.overlap import bounds_meet
from ..._run import is_capturing, refuse_temporary
from ..ir.draft import Draft, Maker, Ref
from ..ir.log import Mode
from ..rules.gather import is_traced
from .actions import Action, with_expiries
from .calls import computed
from .deferring import deferred
from .observer import Cause, Observer, users_line, words_for
from .operands import is_literal
from .proxy import Proxy, adopt, array_behind, type_of_array
from .trace import Trace
from .values import is_array, is_device_array, is_inert

# The constants of each replay that a CUDA graph has captured, which may run at any later time.
_captured: dict[int, object] = {}


class Register(int):
    """A register's number, in place of its array."""


class Replay(NamedTuple):
    """The arguments are in its first registers."""

    constants: dict[int, Array]
    actions: Sequence[tuple[int, Action, Sequence[int]]]  # as `with_expiries` gives them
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
        for _, action, expired in self.actions:
            action.run(registers)
            for number in expired:
                del registers[number]
        if type(self.result) is Register:
            return registers[self.result]
        return replaced(
            self.result, lambda v: registers[v] if type(v) is Register else v, NESTS, {}
        )


class _Refusing(Observer):
    def needs_values(self, cause: Cause) -> None:
        raise TypeError(
            f"{users_line()}: trace_once cannot record {words_for(cause)}, which needs an array's "
            "values or cannot be deferred"
        )


class RecordingTrace(Trace):
    """Every array that is no argument, and that no action has made, is a constant."""

    is_recording = True
    replay: Replay  # once the function has returned

    def __init__(self, proxy_type: type[Proxy]) -> None:
        super().__init__(proxy_type, Mode(0, is_static=True), _Refusing())
        self._actions: list[Action] = []
        self._constants: dict[int, Array] = {}
        self._count = itertools.count(1)
        self._known: dict[int, tuple[Callable[[], object], int]] = {}  # each register, by array id
        self._bases: dict[int, int] = {}  # the register that each view is of
        self._devices: dict[int, int] = {}  # of the new device arrays, by register
        self._copies: dict[int, Any] = {}  # the latest of each global array, by its id
        self._originals: list[tuple[Proxy, Any]] = []  # of the present operation's copies
        self._returned_constants: list[Array] = []

    def started(self, proxies: Sequence[Proxy]) -> None:
        for proxy in proxies:
            self._add(proxy._array)
        self.start(self.mode._replace(shapes=frozenset(p._form.type.shape for p in proxies)))

    def _add(self, array: Any) -> int:
        held = weakref.ref(array) if is_array(array) else lambda: array
        self._known[id(array)] = held, (number := next(self._count))
        return number

    def _register_of(self, array: Any) -> int:
        known = self._known.get(id(array))
        if known and known[0]() is array:
            return known[1]
        self._constants[number := self._add(array)] = array
        return number

    def view(self, make: Maker, array: Array) -> Any:
        if (view := make(array)) is not array:
            base, number = self._register_of(array), self._add(view)
            self._bases[number] = base
            self._actions.append(_View(lambda data, *_: [make(*data)], [base], [number]))
        return view

    def perform(self, cause: Cause, action: Action, made: list[Array]) -> None:
        inputs = [self._register_of(self.registers[number]) for number in action.inputs]
        super().perform(cause, action, made)
        results = [kept and self._add(array) for kept, array in zip(action.results, made)]
        self._devices |= {n: a.device.id for n, a in zip(results, made) if n and is_device_array(a)}
        self._actions.append(Action(action.launch, inputs, results, action.views))

    def lent(self, args: Args, kwargs: Keywords) -> tuple[Args, Keywords]:
        """Return the arguments with a frozen copy of each global array, as that is now."""
        self._originals = []
        return replaced(tuple(args), self._frozen), replaced(dict(kwargs), self._frozen, NESTS)

    def _frozen(self, array: Any) -> Any:
        if not (is_array(array) and is_traced(array.dtype)):
            return array
        computed(self, "a copy of a global array", [array])
        if is_literal(array):
            return array
        # While it stays the same it has one copy, so that selections by it are equal.
        if not _have_same_items(self._copies.get(id(array)), array):
            self._copies[id(array)] = _copy_of(array)
        given = adopt(self, self._copies[id(array)]), type_of_array(array)
        self._originals.append(
            (deferred(self, _as_global, _as_global, _as_global, given, {}), array)
        )
        return self._originals[-1][0]

    def returned(self, result: Any) -> Any:
        """Return a global array or its view in place of a copy's, which no write would reach."""
        result, self._originals = replaced(result, self._uncopied), []
        return result

    def _uncopied(self, result: Any) -> Any:
        for copy, original in self._originals:
            if result is copy:
                return original
        if isinstance(result, Proxy) and result._recipe:
            make, parent = result._recipe
            return result if (original := self._uncopied(parent)) is parent else make(original)
        return result

    def returning(self, result: object) -> None:
        returned: dict[int, Register] = {}  # by the id of each value

        def in_result(value: Any) -> object:
            if is_inert(value) or isinstance(value, enum.Enum):
                return value
            if id(value) not in returned:
                returned[id(value)] = Register(self._register_of_result(value))
            return returned[id(value)]

        template, kept = replaced(result, in_result, NESTS, {}), [*returned.values()]
        actions = with_expiries(_without_unused(self._actions, kept), kept)
        for number in kept:  # a view keeps its base
            kept += [Register(self._bases[number])] if number in self._bases else []
        temporaries = [device for number, device in self._devices.items() if number not in kept]
        constants = [
            array.device.id for array in self._constants.values() if is_device_array(array)
        ]
        devices = next(iter(temporaries), None), next(iter(constants), None)
        self.replay = Replay(self._constants, actions, template, *devices)
        self.replay.check_capture()

    def _register_of_result(self, value: Any) -> int:
        """Return its register. Each replay gives a new copy of a constant."""
        if isinstance(value, Proxy):
            return self._register_of(array_behind(value))
        if not is_array(value):
            raise TypeError(
                "with trace_once, a function must return arrays and scalars, or tuples, lists "
                f"and dicts of them, not a {type(value).__name__}"
            )
        if any(bounds_meet(value, other) for other in self._returned_constants):
            raise TypeError(
                "with trace_once, results that are not made from arguments must not share memory"
            )
        self._returned_constants.append(value)
        constant, number = self._register_of(_copy_of(value)), next(self._count)
        self._actions.append(Action(lambda data, *_: [_new_copy(*data)], [constant], [number]))
        return number


def _as_global(log: Draft, copy: Ref, like: Type) -> Ref:
    """Append the copy's items under the original's type, which has a say in a result's order."""
    result = log.pend(assigned(copy.version.node, like))
    result.is_frozen = True
    return result


def _without_unused(actions: Sequence[Action], returned: Sequence[int]) -> list[Action]:
    """Return all but the views that nothing uses. A pass may raise, and so it stays."""
    used, kept = {*returned}, []
    for action in reversed(actions):
        if type(action) is not _View or action.results[0] in used:
            used.update(action.inputs)
            kept.append(action)
    return kept[::-1]


class _View(Action):
    """An action that only makes a view."""


def _have_same_items(copy: Any, array: Any) -> bool:
    if copy is None or not isinstance(array, np.ndarray):
        return False
    return (copy.dtype, copy.shape, copy.tobytes()) == (array.dtype, array.shape, array.tobytes())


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
