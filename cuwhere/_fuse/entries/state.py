"""Notes on the variables, attributes and items that a call reads from outside, or stores there."""

from __future__ import annotations

import abc
import builtins
import operator
from collections.abc import Callable, Hashable
from types import CellType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from ..._adapters.nests import TUPLES, items_in
from ..capture.attributes import INERT_DESCRIPTORS, METADATA, is_generic, only_keeps
from ..capture.classes import MISSING, looked_up, own_attributes
from ..replay.dropped import is_plain
from ..replay.proxy import Proxy
from ..replay.values import is_array, is_inert
from .actions import add_write
from .notes import Notes
from .reasons import NoEntry
from .values import fix, read

After = Callable[[Notes, Any], Any]  # notes the result of a prepared call, and gives the body's
_IMMUTABLE_TYPE = 1 << 8
_OF_ARRAYS = METADATA - {"device"}


def _reading(source: str, is_fixed: bool = False) -> After:
    return lambda notes, value: read(notes, source, value, is_fixed)


def read_global(notes: Notes, namespace: dict[str, Any], name: str, value: Any) -> Any:
    source, key = notes.constant(namespace), notes.constant(name)
    if not notes.places.is_as_given(source, namespace, name):
        return value
    if name not in namespace:
        notes.guard(f"{key} not in {source}")
        source = notes.constant(vars(builtins))
    return read(notes, f"{source}[{key}]", value)


def read_cell(notes: Notes, cell: CellType, value: Any) -> Any:
    source = notes.variable_of(cell)
    if source and notes.places.is_as_given(source, cell, None):
        return read(notes, f"{source}.cell_contents", value)
    return value


def read_function(notes: Notes, function: FunctionType) -> None:
    """Guard all that inlining a function depends on."""
    source = notes.variable_of(function) or notes.assigned(notes.constant(function))
    notes.guard(f"{source}.__code__ is {notes.constant(function.__code__)}")
    notes.guard(f"{source}.__globals__ is {notes.constant(function.__globals__)}")
    if all(map(is_inert, function.__defaults__ or ())):
        notes.guard(f"{source}.__defaults__ is {notes.constant(function.__defaults__)}")
    else:
        read(notes, f"{source}.__defaults__", function.__defaults__)
    if function.__code__.co_kwonlyargcount:
        fix(notes, read(notes, f"{source}.__kwdefaults__", function.__kwdefaults__), True)
    for at, cell in enumerate(function.__closure__ or ()):
        read(notes, f"{source}.__closure__[{at}]", cell)


def guard_class(notes: Notes, kind: type, *names: str) -> None:
    """Guard what a class and its bases have under these names, or that they have nothing."""
    changeable = [base for base in kind.__mro__ if not base.__flags__ & _IMMUTABLE_TYPE]
    if changeable:
        notes.guard(f"{notes.constant(kind)}.__mro__ is {notes.constant(kind.__mro__)}")
    for base in changeable:
        own = notes.assigned(f"{notes.constant(base)}.__dict__")
        for name in names:
            key, found = notes.constant(name), vars(base).get(name, MISSING)
            if found is MISSING:
                notes.guard(f"{key} not in {own}")
            elif looked_up(type(found), "__get__") is MISSING:
                notes.guard(f"type({own}[{key}]) is {notes.constant(type(found))}")
            else:
                notes.guard(f"{own}[{key}] is {notes.constant(found)}")


def get_attribute(notes: Notes, owner: Any, name: str) -> After | None:
    """Note the read of an attribute of anything but an array."""
    kind, variable = type(owner), notes.variable_of(owner)
    if is_inert(owner) or kind in (np.finfo, np.iinfo):
        fix(notes, owner if is_inert(owner) and name != "dtype" else None)
        return _refuse_unless_plain
    if variable is None:
        if kind in (list, dict, tuple, set):  # the call's own
            return None
        raise NoEntry(f"it reads an attribute of a {kind.__name__}")
    if kind is ModuleType:
        return _of_module(notes, owner, name)
    if kind in (list, dict):  # a method, which is judged when it is called
        return None
    is_class = kind is type or kind is abc.ABCMeta
    searched = owner if is_class else kind
    descriptor = looked_up(searched, name)
    is_usual = is_generic(looked_up(kind, "__getattribute__")) and kind is not super
    if not is_usual or looked_up(kind, "__getattr__") is not MISSING or name == "__dict__":
        raise NoEntry(f"it reads an attribute of a {kind.__name__}")
    guard_class(notes, searched, name, "__getattribute__", "__getattr__")
    if type(descriptor) is property and not is_class:
        return None  # which is inlined
    if not _runs_no_code(descriptor):
        raise NoEntry(f"its .{name} runs other code")
    source, place = _place_of(variable, owner, descriptor)
    if is_class or notes.places.is_as_given(source, place, name):
        return _reading(f"getattr({variable}, {notes.constant(name)})")
    return _reading_back(notes, place, name)


def _reading_back(notes: Notes, place: object, key: Hashable) -> After | None:
    """Note the read of what the call has stored, which needs nothing unless it is a counter."""
    counter = notes.counters.get((id(place), key))
    return _reading(counter) if counter else None


def _runs_no_code(descriptor: object) -> bool:
    kind = type(descriptor)
    return kind in INERT_DESCRIPTORS or kind is classmethod or looked_up(kind, "__get__") is MISSING


def _refuse_unless_plain(notes: Notes, value: Any) -> Any:
    """Guard the value of a number's or a dtype's attribute, unless it is a method."""
    if not callable(value):
        fix(notes, value)
    return value


def _of_module(notes: Notes, module: ModuleType, name: str) -> After | None:
    if name not in vars(module):
        raise NoEntry(f"{module.__name__}.{name} runs other code")
    source = notes.constant(vars(module))
    if not notes.places.is_as_given(source, vars(module), name):
        return None
    is_librarys = module.__name__ in ("numpy", "cupy", "math")
    return _reading(f"{source}[{notes.constant(name)}]", is_librarys)


def _place_of(variable: str, owner: Any, descriptor: object) -> tuple[str, object]:
    if type(descriptor) is MemberDescriptorType or not type(owner).__dictoffset__:
        return variable, owner
    return f"{variable}.__dict__", vars(owner)


def is_metadata(name: str) -> bool:
    """Return whether the guards on the arrays from outside decide this attribute of any array."""
    return name in _OF_ARRAYS


def set_attribute(notes: Notes, value: Any, owner: Any, name: str) -> None:
    kind, variable = type(owner), notes.variable_of(owner)
    is_instance = not (issubclass(kind, type | ModuleType | Proxy) or is_array(owner))
    if not (variable and is_instance and is_generic(looked_up(kind, "__setattr__"))):
        raise NoEntry(f"it sets an attribute of a {kind.__name__}")
    guard_class(notes, kind, name, "__setattr__", "__getattribute__", "__getattr__")
    descriptor = looked_up(kind, name)
    if type(descriptor) is property:  # which is inlined
        return
    if not only_keeps(descriptor) or name.startswith("__"):
        raise NoEntry(f"it sets .{name}")
    source, place = _place_of(variable, owner, descriptor)
    key = notes.constant(name)
    old = f"getattr({variable}, {key}, None)" if place is owner else f"{source}.get({key})"
    _store(notes, (source, place, name), old, setattr, (owner, name, value))


def count(notes: Notes, owner: Any, name: str, step: int) -> bool:
    """Add to a small integer as a parameter, which `read` cannot make of one. Return if it has."""
    value = own_attributes(owner).get(name)
    is_own = looked_up(type(owner), name) is MISSING and notes.variable_of(owner)
    if not (is_own and type(value) is int and -5 <= value <= 256):
        return False
    source, key = f"{notes.expression(owner)}.__dict__", (id(vars(owner)), name)
    if not (notes.places.is_as_given(source, vars(owner), name) or key in notes.counters):
        return False
    get_attribute(notes, owner, name)
    old = notes.counters.get(key) or notes.assigned(f"{source}[{notes.constant(name)}]")
    notes.guard(f"type({old}) is int")
    notes.track(token := object(), new := notes.assigned(f"{old} + {step}"))
    set_attribute(notes, token, owner, name)
    notes.counters[key] = new
    setattr(owner, name, value + step)
    return True


def store_global(notes: Notes, namespace: dict[str, Any], name: str, value: Any) -> None:
    source = notes.assigned(notes.constant(namespace))
    notes.track(namespace, source)
    old = f"{source}.get({notes.constant(name)})"
    _store(notes, (source, namespace, name), old, operator.setitem, (namespace, name, value))


def store_cell(notes: Notes, cell: CellType, value: Any) -> None:
    if source := notes.variable_of(cell):
        given = cell, "cell_contents", value
        _store(notes, (source, cell, None), f"{source}.cell_contents", setattr, given)


def get_item(notes: Notes, container: Any, variable: str, key: Any) -> After | None:
    """Note the read of an item of a list or a dict from outside."""
    _check_key(notes, key)
    if notes.places.is_as_given(variable, container, _place_in(container, key)):
        return _reading(f"{variable}[{notes.constant(key)}]")
    return _reading_back(notes, container, key)


def get(notes: Notes, table: Any, variable: str, key: Any, *_: object) -> After | None:
    """Note a `dict.get`, whose default is the body's own."""
    guard_membership(notes, table, variable, key)
    return get_item(notes, table, variable, key) if key in table else None


def guard_membership(notes: Notes, container: Any, variable: str, key: Any) -> None:
    _check_key(notes, key)
    if notes.places.is_as_given(variable, container, key):
        notes.guard(f"({notes.constant(key)} in {variable}) is {key in container}")


def set_item(notes: Notes, container: Any, variable: str, key: Any, value: Any) -> None:
    _check_key(notes, key)
    index, given = notes.constant(key), (container, key, value)
    old = f"{variable}.get({index})" if type(container) is dict else f"{variable}[{index}]"
    if type(container) is list:  # so that two indices name one item only if they did
        notes.guard(f"len({variable}) == {len(container)}")
    _store(notes, (variable, container, _place_in(container, key)), old, operator.setitem, given)


def _place_in(container: Any, key: Any) -> Hashable:
    is_from_end = type(container) is list and isinstance(key, int | np.integer) and key < 0
    return int(key) + len(container) if is_from_end else key


def append(notes: Notes, items: Any, variable: str, value: Any) -> None:
    notes.places.store(variable, items)
    _add_store(notes, list.append, (items, value))


def _check_key(notes: Notes, key: Any) -> None:
    if not is_inert(key) or type(key) is slice or key != key:
        raise NoEntry(f"it has a {type(key).__name__} as a key")
    fix(notes, key)


def _store(
    notes: Notes,
    where: tuple[str, object, Hashable],
    old: str,
    function: Callable[..., object],
    given: tuple[Any, ...],
) -> None:
    """Add a store as an action.

    `old` gives the value that is displaced, whose finalizer would run among the passes.
    """
    if notes.places.is_as_given(*where):
        if not _frees_quietly(_held_in(*where[1:])):
            raise NoEntry("it replaces an object that may have a finalizer")
        notes.guard(f"{notes.constant(_frees_quietly)}({old})")
    notes.places.store(*where)
    notes.counters.pop((id(where[1]), where[2]), None)
    _add_store(notes, function, given)


def _add_store(notes: Notes, function: Callable[..., object], given: tuple[Any, ...]) -> None:
    for value in items_in(given[-1:], TUPLES):
        if type(value) in (list, dict) and not notes.variable_of(value):
            raise NoEntry("it stores a container that it has made")
    add_write(notes, function, given)


def _held_in(place: Any, key: Any) -> object:
    if type(place) in (dict, list):
        return place.get(key) if type(place) is dict else place[key]
    return place.cell_contents if type(place) is CellType else getattr(place, key, None)


def _frees_quietly(value: Any) -> bool:
    return all(map(is_plain, value)) if type(value) is tuple else is_plain(value)


METHODS: dict[tuple[type, str], Callable[..., After | None]] = {
    (list, "append"): append,
    (dict, "get"): get,
}
