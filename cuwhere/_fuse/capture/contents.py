"""The arrays that a call's arguments lead to: their names, and copies of them."""

from __future__ import annotations

import copy
import functools
import inspect
import sys
from collections.abc import Iterator, Sequence
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..._adapters.operations import Args, Function, Keywords
from ..._plan.access import reach
from ..replay.values import is_array, is_inert, takes_writes
from ..wrappers import protocol as wrappers
from .callees import has_gaps
from .classes import looked_up
from .keys import overlaps
from .kinds import is_array_like, package_of


def named(function: Function, args: Args, kwargs: Keywords) -> Iterator[tuple[str, Any]]:
    """Pair each argument with its name in the code, as a signature may evaluate annotations."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    names = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
    for at, value in enumerate(args):
        yield names[at] if at < len(names) else f"number {at + 1}", value
    yield from kwargs.items()


def unbound(function: Any, args: Args, kwargs: Keywords) -> tuple[Function, Args, Keywords]:
    """Return the same call, with whatever the callable holds among its arguments."""
    if type(function) is functools.partial and not has_gaps(function):
        return unbound(function.func, (*function.args, *args), {**function.keywords, **kwargs})
    if type(function) is MethodType:
        return unbound(function.__func__, (function.__self__, *args), kwargs)
    call = looked_up(type(function), "__call__")
    is_users = type(call) is FunctionType and package_of(call) != "cuwhere"
    return (call, (function, *args), kwargs) if is_users else (function, args, kwargs)


def parts_of(value: Any) -> Iterator[tuple[str, Any]]:
    """Return what a builtin container, a `__dict__` or slots hold, each with its step."""
    if isinstance(value, dict):
        yield from ((f"[{key!r}]", item) for key, item in value.items())
    elif isinstance(value, list | tuple):
        yield from ((f"[{at}]", item) for at, item in enumerate(value))
    elif not (_is_whole(value) or isinstance(value, type | ModuleType | FunctionType)):
        yield from ((f".{name}", item) for name, item in getattr(value, "__dict__", {}).items())
        for base in type(value).__mro__:
            for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
                if type(slot) is MemberDescriptorType and hasattr(value, name):
                    yield f".{name}", getattr(value, name)


def _is_whole(value: object) -> bool:
    return is_inert(value) or is_array_like(value)


def contents(name: str, value: object) -> Iterator[tuple[str, Any, Any]]:
    """Yield each value that this one leads to, with its name and with what holds it."""
    found: list[tuple[str, Any, Any]] = [(name, value, None)]
    seen = set()
    for name, value, _ in found:
        if id(value) not in seen:
            seen.add(id(value))
            parts = parts_of(value)
            found += [(name + step, part, value) for step, part in parts if not is_inert(part)]
    return iter(found)


def copies_of(arguments: Any) -> Any:
    """Copy whatever leads to an array, and all containers and random generators.

    Plain arrays keep their strides, what they share, and whether they can be written.
    """
    found = [(value, holder) for _, value, holder in contents("", arguments)]
    copied = {id(value) for value, _ in found if _has_state(value)}
    while more := {id(holder) for value, holder in found if id(value) in copied} - copied:
        copied |= more
    shared = [value for value, _ in found if not isinstance(value, dict | list | tuple)]
    made = {id(value): value for value in shared if id(value) not in copied}
    held = [part for value, _ in found for part in wrappers.parts_of(value).values()]
    arrays = [*{id(a): a for a in held if is_array(a) and not a.dtype.hasobject}.values()]
    groups = overlaps(arrays)
    for group in {*groups}:
        members = [array for array, its in zip(arrays, groups) if its == group]
        made |= zip(map(id, members), _copied_together(members))
    return copy.deepcopy(arguments, made)


def _has_state(value: object) -> bool:
    return (
        is_array_like(value)
        or hasattr(type(value), "__array__")
        or type(value) is np.random.Generator
    )


def _copied_together(arrays: Sequence[Any]) -> Iterator[Any]:
    on_host = isinstance(arrays[0], np.ndarray)
    addresses = [a.ctypes.data if on_host else a.data.ptr for a in arrays]
    ends = [at + end for at, a in zip(addresses, arrays) for end in reach(a.strides, a.shape)]
    start = min(ends) // 64 * 64
    size = max(ends) + max(array.itemsize for array in arrays) - start
    if on_host:
        memory = np.empty(size, np.uint8)
        for address, array in zip(addresses, arrays):
            like = np.ndarray(array.shape, array.dtype, memory, address - start, array.strides)
            like[...] = array
            like.flags.writeable = takes_writes(array) or not array.flags.aligned
            yield like
        return
    cupy = sys.modules["cupy"]
    with arrays[0].device:
        pointer = cupy.empty(size, np.uint8).data
        for address, array in zip(addresses, arrays):
            like = cupy.ndarray(
                array.shape, array.dtype, pointer + (address - start), array.strides
            )
            like[...] = array
            yield like
