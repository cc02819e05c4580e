"""A function with no source cannot be rewritten. It can still be given proxies, if nothing that
it names could tell them from arrays, or reach an array in another way."""

from __future__ import annotations

import builtins
import dis
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..._adapters.operations import Args
from ..._adapters.routing import module_of
from ..replay.values import is_array, is_inert
from ..rules.gather import is_traced
from .kinds import DISPATCHER

_BUILTINS = """abs len min max sum any all round divmod pow range zip enumerate reversed slice tuple
    list dict print""".split()
_HARMLESS = [*(getattr(builtins, name) for name in _BUILTINS), np.errstate, np.finfo, np.iinfo]
_WITH_ATTRIBUTES = (np.ndarray, np.dtype, np.ufunc, np.finfo("f8"), np.iinfo("i8"), list, dict, str)
_GLOBALS, _ATTRIBUTES = ("LOAD_GLOBAL", "LOAD_NAME"), ("LOAD_ATTR", "LOAD_METHOD")
_REACHING = ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR", "IMPORT_NAME")
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>")
_MISSING = object()


def obstacle(function: FunctionType, values: Args) -> str | None:
    """Return why it must run plainly with these arguments, if it must."""
    defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
    for value in values:
        if not (_is_constant(value) or (is_array(value) and is_traced(value.dtype))):
            return f"it is given a {type(value).__name__}"
    if not all(map(_is_constant, defaults)):
        return "a default of its is not a number"
    for path in _paths(function.__code__, function.__code__.co_freevars):
        if not _is_harmless(function, path):
            return f"it uses {'.'.join(path).strip('.')}"
    return None


def _is_constant(value: object) -> bool:
    return all(map(_is_constant, value)) if type(value) is tuple else is_inert(value)


_known: dict[CodeType, list[tuple[str, ...]]] = {}


def _paths(code: CodeType, free: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Find each name from outside, with the attributes after it. A local value's name is empty."""
    if code not in _known:
        if len(_known) > 256:
            _known.clear()
        _known[code] = [*{*map(tuple, _found_paths(code, free))}]
    return _known[code]


def _found_paths(code: CodeType, free: tuple[str, ...]) -> Iterator[list[str]]:
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        yield ["a generator"]
    path = [""]
    for instruction in dis.get_instructions(code):
        name, operation = instruction.argval, instruction.opname
        if operation == "EXTENDED_ARG":
            continue
        if operation in _ATTRIBUTES and not instruction.is_jump_target:
            path.append(name)
            continue
        yield path
        path = ["", name] if operation in _ATTRIBUTES else [""]
        if operation in _GLOBALS or (operation == "LOAD_DEREF" and name in free):
            path = [name]
        elif operation in _REACHING or (operation == "STORE_DEREF" and name in free):
            yield [f"an assignment to {name}"]
        elif isinstance(name, CodeType):
            is_loop = name.co_name in _COMPREHENSIONS
            yield from _found_paths(name, free) if is_loop else [["a nested function"]]


def _is_harmless(function: FunctionType, path: tuple[str, ...]) -> bool:
    first, *attributes = path
    if first:
        value = _value_of(function, first)
        while type(value) is ModuleType and attributes:
            if value.__name__.partition(".")[0] not in ("numpy", "cupy", "math"):
                return False
            value = getattr(value, attributes.pop(0), _MISSING)
        if not _reaches_by_dispatch(value):
            return False
    return all(
        not name.startswith("_") and any(hasattr(owner, name) for owner in _WITH_ATTRIBUTES)
        for name in attributes
    )


def _value_of(function: FunctionType, name: str) -> object:
    code = function.__code__
    if name in code.co_freevars:
        try:
            return function.__closure__[code.co_freevars.index(name)].cell_contents  # type: ignore[index]
        except ValueError:
            return _MISSING
    return function.__globals__.get(name, getattr(builtins, name, _MISSING))


def _reaches_by_dispatch(value: Any) -> bool:
    kind, cupy = type(value), sys.modules.get("cupy")
    if _is_constant(value) or kind is DISPATCHER or any(value is known for known in _HARMLESS):
        return True
    if kind is np.ufunc:
        return getattr(np, value.__name__, None) is value
    if kind is type:
        return issubclass(value, Exception) and module_of(value) == "builtins"
    if cupy and (kind is cupy.ufunc or value is cupy.where or value is cupy.clip):
        return True
    return getattr(value, "__module__", None) == "math" and callable(value)
