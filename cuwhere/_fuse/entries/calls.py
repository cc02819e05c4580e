"""Notes on a call. Only the callees that are listed here, or that are inlined, allow an entry."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from ..._adapters.nests import items_in
from ..._adapters.operations import Args, Function, Keywords
from ..._adapters.routing import module_of
from ..._plan.special import is_special, reports_errors
from ..capture.kinds import DISPATCHER, KNOWN_PACKAGES, package_of
from ..replay import averages
from ..replay.calls import NO_KEYWORDS
from ..replay.parameters import INTEGERS, NUMBERS
from ..replay.proxy import Proxy
from ..replay.values import is_array, is_inert
from ..rules.ufuncs import IN_PLACE
from ..wrappers.protocol import author_of
from . import state
from .actions import ARRAYS_TAKEN, OF_NUMBERS, compute, is_elementwise, is_pure
from .notes import Notes
from .reasons import DEPENDS_ON_ITEMS, NoEntry
from .state import After
from .trace import NotingTrace
from .values import PARTS, fix, read_whole

# These go by the types and shapes of arrays, and by the values of anything else.
_OF_TYPES = """result_type can_cast promote_types issubdtype isscalar iscomplexobj isrealobj shape
    ndim size broadcast_shapes normalize_axis_index normalize_axis_tuple dtype finfo iinfo
    get_array_module""".split()
_MOVING = {zip, enumerate, reversed, tuple, list, iter, next}  # references only
_COMPARING = {sum, min, max, any, all, sorted, str, repr, slice, operator.index}
# Of the call's own lists and dicts, with how many of their first arguments they look at.
_OWN_METHODS = dict.fromkeys("append extend update items keys values copy reverse clear".split(), 0)
_OWN_METHODS |= dict.fromkeys("get pop insert setdefault".split(), 1)
_VIEWING_METHODS = ("items", "keys", "values", "copy")


def is_an_array(value: object) -> bool:
    return issubclass(type(value), Proxy) or is_array(value)


def note_call(trace: NotingTrace, function: Any, args: Args, kwargs: Keywords) -> After | None:
    """Note a call that its hook has prepared."""
    notes, kind = trace.notes, type(function)
    owner = function.__self__ if kind in (MethodType, BuiltinFunctionType) else None
    if is_an_array(owner) or type(owner) is np.ufunc:
        return note_operation(trace, function, args, kwargs)
    if kind is functools.partial:
        read_whole(notes, function.keywords)
        return note_call(trace, function.func, (*function.args, *args), function.keywords | kwargs)
    if kind in PARTS:
        return note_call(trace, getattr(function, PARTS[kind][0]), args, kwargs)
    if kind is FunctionType and package_of(function) not in KNOWN_PACKAGES:
        if trace.has_inlined and not author_of(function):
            return None
    elif type(owner) in (list, dict, tuple) and not notes.variable_of(function):
        return _method(notes, owner, function.__name__, args, kwargs)
    elif _is_hashable(function):
        return _of_library(trace, function, args, kwargs)
    elif trace.has_inlined and notes.variable_of(function):
        state.guard_class(notes, kind, "__call__")
        return None
    raise NoEntry(f"it calls {getattr(function, '__name__', kind.__name__)}")


def _is_hashable(function: Any) -> bool:
    """Return whether it is of a kind that the tables have, whose hash runs no code."""
    kind = type(function)
    is_cupys = kind.__name__ in ("ufunc", "cython_function_or_method")
    return is_cupys or kind in (type, FunctionType, BuiltinFunctionType, DISPATCHER, type(np.dtype))


def _of_library(trace: NotingTrace, function: Any, args: Args, kwargs: Keywords) -> After | None:
    notes, name, values = trace.notes, function.__name__, (*args, *kwargs.values())
    if function in OF_NUMBERS and all(map(is_inert, values)):
        return lambda notes, result: compute(notes, function, args, kwargs, result)
    if function in _SPECIAL_CASES:
        return _SPECIAL_CASES[function](notes, *args, **kwargs)
    if function in _MOVING:
        for value in values:
            note_iteration(notes, value)
        return None
    if function in _COMPARING or function is dict:
        fix(notes, args if function is dict else values, takes_arrays=function is dict)
        return None
    package = str(getattr(function, "__module__", None) or module_of(type(function)))
    is_librarys = package.partition(".")[0] in KNOWN_PACKAGES or is_elementwise(function)
    if is_librarys and name.lstrip("_") in _OF_TYPES:
        fix(notes, values, takes_arrays=True)
        return None
    if function in IN_PLACE.values() and type(args[0]) in (list, dict, set):
        raise NoEntry("it changes a container with an operator")
    if is_special(function):
        notes.guard(f"not {notes.constant(reports_errors)}()")
    if function is abs or (is_librarys and (type(function) is not type or function in NUMBERS)):
        return note_operation(trace, function, args, kwargs)
    raise NoEntry(f"it calls {name}")


def note_operation(
    trace: NotingTrace, function: Function, args: Args, kwargs: Keywords = NO_KEYWORDS
) -> After | None:
    """Note what the trace has not, of an operation on arrays: the numbers that it did not claim."""
    notes = trace.notes
    name = getattr(function, "__name__", "")
    if name in averages.NAMES and name.startswith("nan") and not trace.has_inlined:
        raise NoEntry(f"its {name} may warn")
    takes_integers = function is abs or is_elementwise(function) or function is operator.setitem
    for value in (*args, *kwargs.values()):
        if type(value) not in NUMBERS:
            fix(notes, value, takes_arrays=True)
        elif trace.has_inlined or id(value) in trace.claimed:
            # Which of a library's functions serves a call may depend on an integer.
            fix(notes, value if type(value) in INTEGERS and not takes_integers else None)
        else:
            fix(notes, value)
    if trace.has_inlined:
        return None
    if any(map(is_an_array, (*items_in(args), getattr(function, "__self__", None)))):
        return _checked
    if not (is_pure(function) or name in ARRAYS_TAKEN):
        raise NoEntry(f"it calls {name}")
    return None


def _checked(notes: Notes, result: Any) -> Any:
    """Refuse a result that the trace has made unseen, such as a Python number."""
    for value in items_in([result]):
        if not (value is None or issubclass(type(value), Proxy) or notes.variable_of(value)):
            raise NoEntry(DEPENDS_ON_ITEMS)
    return result


def note_iteration(notes: Notes, value: Any) -> None:
    if is_an_array(value):
        raise NoEntry("it loops over an array")
    if is_inert(value):
        fix(notes, value)
    else:
        read_whole(notes, value)


def _method(notes: Notes, owner: Any, name: str, args: Args, kwargs: Keywords) -> After | None:
    variable = notes.variable_of(owner)
    if variable and (type(owner), name) in state.METHODS and not kwargs:
        return state.METHODS[type(owner), name](notes, owner, variable, *args)
    if name not in (_VIEWING_METHODS if variable else _OWN_METHODS):
        raise NoEntry(f"it calls {type(owner).__name__}.{name}")
    read_whole(notes, owner)
    fix(notes, args[: _OWN_METHODS[name]])
    if name == "update":
        fix(notes, args, takes_arrays=True)
    elif name == "extend":
        note_iteration(notes, *args)
    return None


def _len(notes: Notes, value: Any, /) -> None:
    if variable := type(value) in (list, dict) and notes.variable_of(value):
        notes.places.read_all(variable, value)
        notes.guard(f"len({variable}) == {len(value)}")
    elif not is_an_array(value):
        note_iteration(notes, value)


def _isinstance(notes: Notes, value: Any, classes: Any, /) -> After:
    """Guard the outcome, since an abstract class may have others registered with it at any time."""

    def after(notes: Notes, outcome: bool) -> bool:
        if variable and variable not in notes.from_work:
            notes.guard(f"isinstance({variable}, {notes.constant(classes)}) is {outcome}")
        return outcome

    variable = notes.variable_of(value)
    return after


def _hasattr(notes: Notes, value: Any, name: str, /) -> None:
    if not (is_an_array(value) or is_inert(value)):
        raise NoEntry(f"it asks for an attribute of a {type(value).__name__}")


def _getattr(notes: Notes, owner: Any, name: str, /, *default: object) -> After | None:
    if is_an_array(owner) and state.is_metadata(name):
        return None
    if is_an_array(owner) or (default and not is_inert(owner)):
        raise NoEntry(f"it asks for an attribute of a {type(owner).__name__}")
    return state.get_attribute(notes, owner, name)


def _errstate(notes: Notes, **modes: object) -> None:
    if any(type(mode) is not str or mode != "ignore" for mode in modes.values()):
        raise NoEntry("it asks for floating-point errors")


def _type(notes: Notes, value: object, /, *others: object) -> None:
    if others:
        raise NoEntry("it makes a class")


_SPECIAL_CASES: dict[Any, Callable[..., After | None]] = {len: _len, isinstance: _isinstance}
_SPECIAL_CASES |= {hasattr: _hasattr, getattr: _getattr, type: _type, np.errstate: _errstate}
