"""The hooks of the noting copy. Each does what the usual one does, and then notes that."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ..._adapters.operations import Prepared
from ..capture import builtins, operators  # noqa: F401  # the first brings in every hook
from ..capture.classes import MISSING, looked_up
from ..capture.nameless import may_show
from ..capture.readings import HOOKS
from ..capture.syntax import Origin, Pattern
from ..replay.calls import NO_KEYWORDS, then
from ..replay.parameters import NUMBERS
from ..replay.trace import current
from ..replay.values import INERT, is_inert
from ..rules.ufuncs import IN_PLACE
from ..rules.views import VIEW_ATTRIBUTES
from . import state
from .actions import compute
from .calls import is_an_array, note_call, note_iteration, note_operation
from .notes import Notes
from .reasons import OPAQUE, NoEntry
from .state import After
from .trace import NotingTrace
from .values import fix

NOTING = ModuleType("noting hooks")
Note = Callable[..., After | None]
_trace: Callable[[], NotingTrace] = current.get  # type: ignore[assignment]

_JOINING = operator.add, operator.iadd, operator.mul, operator.or_, operator.ior  # of containers
# These only move the body's own values.
_UNCHANGED = """entered left temporaries link dropping dropped made escaping drained ending leaving
    is_consumer next_round""".split()


def _refusing(name: str, usual: Callable[..., Any]) -> Callable[..., Any]:
    def hook(*args: Any, **kwargs: Any) -> Any:
        _trace().give_up(f"it needs the hook {name}")
        return usual(*args, **kwargs)

    return hook


def _other_hook(name: str) -> Any:
    """Return the usual hook of this name, which allows no entry unless it only moves values."""
    usual = getattr(HOOKS, name)
    return usual if name in _UNCHANGED else _refusing(name, usual)


NOTING.__getattr__ = _other_hook  # type: ignore[method-assign]


def _hook(function: Callable[..., Any]) -> Callable[..., Any]:
    setattr(NOTING, function.__name__, function)
    return function


def _started() -> NotingTrace:
    trace = _trace()
    trace.has_inlined = False
    trace.claimed.clear()
    return trace


def _noted(trace: NotingTrace, prepared: Prepared, note: Note, *given: Any) -> Prepared:
    if trace.barriers:
        trace.give_up(OPAQUE)
    trace.mark_end_of_writes()
    after = trace.notes.trying(lambda _: note(trace, *given))
    return then(prepared, trace.noting(after)) if after else prepared


def _preparing(note: Note) -> Note:
    """Make the hook of this name, for a usual one that returns a prepared call."""
    usual = getattr(HOOKS, note.__name__)

    def hook(*args: Any) -> Prepared:
        return _noted(_started(), usual(*args), note, *args)

    setattr(NOTING, note.__name__, hook)
    return note


def _looking(*names: str) -> Callable[[Note], Note]:
    """Make the hooks of these names, for usual ones that hand a value on to Python."""

    def register(note: Note) -> Note:
        def hook(usual: Callable[..., Any], *args: Any) -> Any:
            _trace().notes.trying(note, *args)
            return usual(*args)

        for name in names:
            setattr(NOTING, name, functools.partial(hook, getattr(HOOKS, name)))
        return note

    return register


# Names


@_hook
def global_name(value: Any, name: str) -> Any:
    return _trace().noting(state.read_global, sys._getframe(1).f_globals, name)(value)


@_hook
def free_name(value: Any, sharing_its_cell: Any) -> Any:
    return _trace().noting(state.read_cell, sharing_its_cell.__closure__[0])(value)


@_hook
def stored_name(value: Any, name: str, sharing_its_cell: Any) -> Any:
    trace = _trace()
    trace.mark_end_of_writes()
    if sharing_its_cell:
        trace.notes.trying(state.store_cell, sharing_its_cell.__closure__[0], value)
    else:
        trace.notes.trying(state.store_global, sys._getframe(1).f_globals, name, value)
    return value


@_hook
def refuse(why: str) -> None:
    _trace().give_up(why)


@_hook
def closure(function: FunctionType) -> FunctionType:
    _trace().notes.own_functions.add(function)
    return HOOKS.closure(function)


# Calls and operators


@_hook
def call(function: Any, /, *args: Any, **kwargs: Any) -> Prepared:
    trace = _started()
    return _noted(trace, HOOKS.call(function, *args, **kwargs), note_call, function, args, kwargs)


@_hook
def consume(function: Any, items: Iterable[Any]) -> Prepared:
    notes = _trace().notes

    def item(value: Any) -> Any:
        if function not in (tuple, list):
            notes.trying(fix, value, function in (sum, dict))
        return value

    return HOOKS.consume(function, map(item, items))


@_hook
def binary(a: Any, b: Any, name: str, origins: tuple[Origin, Origin] | None = None) -> Prepared:
    counts = sys.getrefcount(a), sys.getrefcount(b)
    return _operator(operators.OPERATOR_NODES[name], (a, b), counts, origins or (0, 0))


@_hook
def unary(a: Any, name: str, origin: Origin) -> Prepared:
    count = sys.getrefcount(a)
    return _operator(operators.OPERATOR_NODES[name], (a,), [count], [origin])


def _operator(function: Any, args: Any, counts: Any, origins: Any) -> Prepared:
    trace = _started()
    if INERT.issuperset(map(type, args)):
        prepared: Prepared = functools.partial(function, *args)
    elif any(origins) and (may_show(trace, args[0]) or may_show(trace, args[-1])):
        prepared = operators.reusing(trace, function, args, counts, origins)
    else:
        prepared = operators.operate(trace, function, args)
    return _noted(trace, prepared, _note_operator, function, args)


def _note_operator(trace: NotingTrace, function: Any, args: Any) -> After | None:
    if INERT.issuperset(map(type, args)):
        return lambda notes, result: compute(notes, function, args, NO_KEYWORDS, result)
    if any(map(is_an_array, args)):
        return note_operation(trace, function, args)
    is_changed = function in IN_PLACE.values() and type(args[0]) in (list, dict, set)
    if is_changed and trace.notes.variable_of(args[0]):
        raise NoEntry("it changes a container with an operator")
    fix(trace.notes, args, takes_arrays=function in _JOINING)
    return None


@_preparing
def in_place(trace: NotingTrace, a: Any, b: Any, name: str) -> After | None:
    return _note_operator(trace, IN_PLACE[operators.OPERATOR_NODES[name]], (a, b))


@_hook
def same(a: Any, b: Any) -> bool:
    notes = _trace().notes
    outcome = HOOKS.same(notes.original_of(a), notes.original_of(b))
    notes.trying(_note_same, a, b, outcome)
    return outcome


def _is_number(value: Any) -> bool:
    if type(value) is _trace().proxy_type:
        return bool(value._form.is_scalar)
    return issubclass(type(value), (int, float, complex, np.generic))


def _note_same(notes: Notes, a: Any, b: Any, outcome: bool) -> None:
    is_guarded_by_value = type(a) is type(b) and type(a) in (str, bytes, range)
    if (_is_number(a) and _is_number(b)) or (is_guarded_by_value and a == b):
        raise NoEntry("it asks for the identity of a number or a string")
    first, second = notes.variable_of(a), notes.variable_of(b)
    if first and second and notes.from_work.isdisjoint((first, second)):
        notes.guard(f"({first} is {second}) is {outcome}")


@_preparing
def contains(trace: NotingTrace, item: Any, container: Any) -> None:
    notes = trace.notes
    if variable := type(container) in (dict, set, frozenset) and notes.variable_of(container):
        state.guard_membership(notes, container, variable, item)
    else:
        fix(notes, (item, [*container] if type(container) is dict else container))


# Attributes and items


@_preparing
def get_attribute(trace: NotingTrace, owner: Any, name: str) -> After | None:
    if not is_an_array(owner):
        return state.get_attribute(trace.notes, owner, name)
    if name in VIEW_ATTRIBUTES:
        return note_operation(trace, getattr, [owner])
    if not (state.is_metadata(name) or callable(getattr(np.ndarray, name, None))):
        raise NoEntry(f"it reads an array's .{name}")
    return None


@_preparing
def set_attribute(trace: NotingTrace, value: Any, owner: Any, name: str) -> None:
    state.set_attribute(trace.notes, value, owner, name)


@_hook
def counted(owner: Any, name: str, step: int) -> bool:
    """Do `owner.name += step`, if that is a small counter, and return whether it has."""
    trace = _trace()
    trace.mark_end_of_writes()
    return bool(trace.notes.trying(state.count, owner, name, step))


@_preparing
def get_item(trace: NotingTrace, owner: Any, index: Any) -> After | None:
    notes = trace.notes
    if is_an_array(owner):
        return note_operation(trace, operator.getitem, (owner, index))
    variable = type(owner) in (list, dict) and notes.variable_of(owner)
    if variable and type(index) is not slice:
        return state.get_item(notes, owner, variable, index)
    fix(notes, index)
    if not (type(owner) in (list, dict) or isinstance(owner, tuple) or is_inert(owner)):
        raise NoEntry(f"it indexes a {type(owner).__name__}")
    note_iteration(notes, owner)
    return None


@_preparing
def set_item(trace: NotingTrace, value: Any, owner: Any, index: Any) -> After | None:
    notes = trace.notes
    if is_an_array(owner):
        return note_operation(trace, operator.setitem, (owner, index, value))
    if type(owner) not in (list, dict):
        raise NoEntry(f"it assigns to an item of a {type(owner).__name__}")
    if variable := notes.variable_of(owner):
        state.set_item(notes, owner, variable, index, value)
        return None
    fix(notes, index)
    if type(index) is slice:
        note_iteration(notes, value)
    return None


# What Python itself is about to do with a value


@_looking("tested")
def _truth(notes: Notes, value: Any) -> None:
    kind, variable = type(value), notes.variable_of(value)
    if variable and (kind in NUMBERS or kind in (list, dict)):
        if kind not in NUMBERS:
            notes.places.read_all(variable, value)
        notes.guard(f"bool({variable}) is {bool(value)}")
    elif all(looked_up(kind, name) is MISSING for name in ("__bool__", "__len__")):
        state.guard_class(notes, kind, "__bool__", "__len__")
    elif kind not in (list, dict, tuple):
        fix(notes, value)


@_looking("shown", "key")
def _look(notes: Notes, value: Any) -> None:
    fix(notes, value)


@_looking("unpacked", "lent", "mapping")
def _iteration(notes: Notes, value: Any, pattern: Pattern | None = None) -> None:
    note_iteration(notes, value)


@_hook
def iterated(value: Any, pattern: Pattern | None) -> Iterable[Any]:
    trace = _trace()
    trace.notes.trying(note_iteration, value)
    if pattern:
        trace.give_up("it has a nested target in a comprehension")
    if pattern is None or trace.notes.why_not:
        return HOOKS.iterated(value, pattern)
    return map(NOTING.unpacked, HOOKS.iterated(value, None), itertools.repeat(pattern))


@_looking("entering")
def _manager(notes: Notes, manager: Any) -> None:
    if type(manager) is not np.errstate or notes.variable_of(manager):
        raise NoEntry(f"it enters a {type(manager).__name__}")
