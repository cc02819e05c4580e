"""Guards on the values that a call reads from outside itself."""

from __future__ import annotations

import functools
import math
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, UnionType
from typing import Any

import numpy as np

from ..._adapters.routing import module_of
from ..._plan.dtypes import is_number
from ..._plan.signature import device_fields
from ..capture.kinds import DISPATCHER, KNOWN_PACKAGES, package_of
from ..replay.parameters import NUMBERS, exact_key
from ..replay.proxy import Proxy
from ..replay.values import is_array, is_inert
from .notes import Notes
from .places import LONGEST
from .reasons import DEPENDS_ON_ITEMS, NO_AXES, NoEntry

# Callables that stand for others, and the attributes that hold those.
PARTS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
}
# Other types whose attributes tell one object from another.
_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    slice: ("start", "stop", "step"),
    BuiltinFunctionType: ("__name__", "__self__"),
}


def read(notes: Notes, source: str, value: Any, is_fixed: bool = False) -> Any:
    """Guard what `source` gives, and return the value for the body to use.

    A number is a parameter, unless it `is_fixed`. The body then gets a copy, which no literal can
    be taken for, and its value is guarded only if it is put to a use that needs that.
    """
    variable, kind = notes.assigned(source), type(value)
    if kind in NUMBERS and not is_fixed and (copy := _copy_of(value)) is not value:
        notes.guard(f"type({variable}) is {notes.constant(kind)}")
        notes.track(copy, variable)
        notes.originals[id(copy)] = copy, notes.original_of(value)
        return copy
    if is_inert(value) and kind is not slice:
        _guard_value(notes, variable, value)
    elif _lasts(value):
        notes.guard(f"{variable} is {notes.constant(value)}")
        notes.track(value, variable)
    elif earlier := notes.variable_of(value):
        notes.guard(f"{variable} is {earlier}")
    else:
        notes.guard(f"type({variable}) is {notes.constant(kind)}")
        notes.track(value, variable)
        _read_parts(notes, variable, value)
    return value


def _copy_of(number: Any) -> Any:
    """Return an equal number that is another object, if Python can make one."""
    if number != number or number in (math.inf, -math.inf):  # may be looked for by identity
        return number
    if isinstance(number, np.generic):
        return number.copy()
    return number + 1 - 1 if type(number) is int else -(-number)  # noqa: B002


def _guard_value(notes: Notes, variable: str, value: Any) -> None:
    kind, known = type(value), notes.constant(value)
    if kind in (int, str) or (kind is float and value and math.isfinite(value)):
        notes.guard(f"type({variable}) is {notes.constant(kind)} and {variable} == {known}")
    elif kind in NUMBERS or kind in (range, bytes):
        key = f"{notes.constant(exact_key)}({variable}) == {notes.constant(exact_key(value))}"
        notes.guard(f"type({variable}) is {notes.constant(kind)} and {key}")
    else:
        notes.guard(f"{variable} is {known}")


def _lasts(value: Any) -> bool:
    """Return whether it is a module, a type or a library's function, which an entry may keep."""
    kind = type(value)
    if kind is FunctionType:
        return package_of(value) in KNOWN_PACKAGES and not value.__closure__
    if kind is BuiltinFunctionType:
        return value.__self__ is None or type(value.__self__) is ModuleType
    is_kernel = kind.__name__ in ("ufunc", "cython_function_or_method")
    is_librarys = kind is DISPATCHER or (is_kernel and module_of(kind) != "__main__")
    return is_librarys or issubclass(kind, type | UnionType | ModuleType)


def _read_parts(notes: Notes, variable: str, value: Any) -> None:
    """Guard the parts that Python reaches with no hook."""
    if is_array(value):
        _guard_array(notes, variable, value)
    elif isinstance(value, tuple):
        _read_items(notes, variable, tuple.__getitem__(value, slice(None)))
    elif isinstance(value, Proxy):
        raise NoEntry("it is given another call's array")
    elif type(value) in (list, dict, set):
        notes.places.watch(value)
    for name in _ATTRIBUTES.get(type(value)) or PARTS.get(type(value), ()):
        read(notes, f"{variable}.{name}", getattr(value, name), is_fixed=True)


def _guard_array(notes: Notes, variable: str, array: Any) -> None:
    if not is_number(array.dtype) or type(array) is np.memmap:
        raise NoEntry(f"it reads a {type(array).__name__} of {array.dtype}")
    notes.arrays[variable] = array
    if not isinstance(array, np.ndarray):
        fields = notes.constant(device_fields(array))
        notes.guard(f"{notes.constant(device_fields)}({variable}) == {fields}")
        return
    if not array.ndim:  # a rule reads it, as it does a number
        raise NoEntry(NO_AXES)
    notes.guard(f"{variable}.dtype is {notes.constant(array.dtype)}")
    notes.guard(f"{variable}.shape == {array.shape} and {variable}.strides == {array.strides}")
    notes.guard(f"{variable}.flags.num == {array.flags.num}")


def _read_items(notes: Notes, variable: str, items: Any) -> None:
    if len(items) > LONGEST:
        raise NoEntry(f"it reads all of a long {type(items).__name__}")
    notes.guard(f"len({variable}) == {len(items)}")
    if type(items) is dict:
        if not all(type(key) in (str, int) for key in items):
            raise NoEntry("it reads all of a dict whose keys are not strings or integers")
        keys = notes.constant([*map(exact_key, items)])
        notes.guard(f"[*map({notes.constant(exact_key)}, {variable})] == {keys}")
    for key, item in items.items() if type(items) is dict else enumerate(items):
        read(notes, f"{variable}[{notes.constant(key)}]", item, is_fixed=True)


def read_whole(notes: Notes, container: Any) -> None:
    """Guard every item of a list or a dict, if it is from outside the call."""
    variable = notes.variable_of(container)
    if variable and not isinstance(container, tuple):
        if type(container) not in (list, dict):
            raise NoEntry(f"it looks into a {type(container).__name__}")
        notes.places.read_all(variable, container)
        _read_items(notes, variable, container)


def fix(notes: Notes, value: Any, takes_arrays: bool = False) -> None:
    """Guard the values of all the numbers in plain data, on which what follows may depend."""
    kind = type(value)
    if kind in NUMBERS:
        if variable := notes.variable_of(value):
            _guard_value(notes, variable, value)
    elif isinstance(value, tuple) or kind in (list, dict, set, frozenset):
        read_whole(notes, value)
        for item in (*value, *value.values()) if kind is dict else value:
            fix(notes, item, takes_arrays)
    elif kind is slice:
        fix(notes, (value.start, value.stop, value.step))
    elif issubclass(kind, Proxy) or is_array(value):
        if not takes_arrays:
            raise NoEntry(DEPENDS_ON_ITEMS)
    elif not (is_inert(value) or _lasts(value)):
        raise NoEntry(f"it looks into a {kind.__name__}")
