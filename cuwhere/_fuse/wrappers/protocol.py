"""What the hooks ask about a wrapper, which is a library's object that holds arrays."""

from __future__ import annotations

import abc
import functools
import sys
from collections.abc import Iterable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from ..._adapters.nests import items_in
from ..._adapters.operations import Args, Function, Keywords, Prepared
from ..replay import observer
from ..replay.calls import opaque
from ..replay.dropped import PLAIN_PACKAGES
from ..replay.trace import Trace

# Callees of NumPy's and Python's that act on whatever they are given.
_GENERIC = (np.ufunc, type(np.sum), BuiltinFunctionType, type)


class Library(abc.ABC):
    """One library's wrappers. A subclass of one may have code of its own, so it is no wrapper."""

    module: str
    classes: tuple[str, ...]
    takes_proxies = False  # whether its own code may be given them
    is_inlined = False  # whether its other functions are, as the program's own are

    @abc.abstractmethod
    def parts(self, wrapper: Any) -> dict[str, Any]:
        """Return its arrays, each under the step that leads to it, such as `.mask`."""

    def arrays_for_size(self, wrapper: Any) -> Iterable[Any]:
        """Return, quickly, arrays of which the largest tells how large it is."""
        return self.parts(wrapper).values()

    @abc.abstractmethod
    def may_hold_proxies(self, wrapper: Any) -> bool:
        """Return whether it needs a barrier before opaque code may find it."""

    @abc.abstractmethod
    def call(self, trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
        """Prepare an operation, or return None. A method comes unbound, with its object first."""

    @abc.abstractmethod
    def attribute(self, trace: Trace, wrapper: Any, name: str) -> Prepared | None:
        """Prepare to get an attribute, or return None to treat it as any object's."""

    def is_label(self, wrapper: Any, name: str, value: object) -> bool:
        """Return whether setting this attribute only keeps the value."""
        return False

    def __getitem__(self, name: str) -> Any:
        """Return one of the library's own names, or None before it has been imported."""
        return getattr(sys.modules.get(self.module), name, None)


_BY_CLASS: dict[str, Library] = {}
_BY_MODULE: dict[str, Library] = {}


def register(library: Library) -> None:
    _BY_CLASS.update(dict.fromkeys(library.classes, library))
    _BY_MODULE[library.module] = library
    PLAIN_PACKAGES.add(library.module)
    observer.LIBRARIES.add(library.module)


def library_of(value: object) -> Library | None:
    """Return the library of a wrapper, and None for anything else."""
    kind = type(value)
    library = _BY_CLASS.get(kind.__name__)
    return library if library and library[kind.__name__] is kind else None


def author_of(function: Any) -> Library | None:
    """Return the library in which a function, a class or a callable object is defined."""
    kind = type(function)
    if kind is FunctionType:  # a decorator may have copied `__module__`
        module = function.__globals__.get("__name__")
    else:
        module = getattr(function if issubclass(kind, type) else kind, "__module__", None)
    return _library_of_module(module) if type(module) is str else None


@functools.lru_cache(maxsize=512)
def _library_of_module(module: str) -> Library | None:
    owners = (name for name in _BY_MODULE if f"{module}.".startswith(f"{name}."))
    return _BY_MODULE.get(next(owners, ""))


def is_method(function: Any, args: Args, library: Library) -> bool:
    """Return whether the first argument is one of the library's wrappers, and has this method."""
    if not (args and library_of(args[0]) is library):
        return False
    return getattr(type(args[0]), function.__name__, None) is function


def parts_of(value: Any) -> dict[str, Any]:
    """Return a wrapper's arrays by their steps. Any other value is its own only part."""
    library = library_of(value)
    return library.parts(value) if library else {"": value}


def arrays_for_size(value: Any) -> Iterable[Any]:
    library = library_of(value)
    return library.arrays_for_size(value) if library else ()


def may_hold_proxies(value: Any) -> bool:
    library = library_of(value)
    return library is not None and library.may_hold_proxies(value)


def takes_proxies(value: Any) -> bool:
    library = library_of(value)
    return library is not None and library.takes_proxies


def is_label(owner: Any, name: str, value: object) -> bool:
    library = library_of(owner)
    return library is not None and library.is_label(owner, name, value)


def operation(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared | None:
    """Prepare an operator or a generic function, if a wrapper is among its operands."""
    values = (*args, *kwargs.values())
    for value in items_in(values) if function is np.select else values:
        if library := library_of(value):
            return None if trace.is_recording else library.call(trace, function, args, kwargs)
    return None


def call(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    """Prepare any call that concerns one of the libraries, and return None for the others."""
    kind, unbound, given = type(function), function, args
    is_bound = kind is MethodType or kind is BuiltinFunctionType
    if is_bound and (library := library_of(owner := function.__self__)):
        unbound = function.__func__ if kind is MethodType else _compiled_method(owner, function)
        if kind is MethodType and author_of(unbound) is not library:  # the program has added it
            return None
        given = (owner, *args)
    elif not (library := author_of(function)):
        return operation(trace, function, args, kwargs) if kind in _GENERIC else None
    found = None if trace.is_recording else library.call(trace, unbound, given, kwargs)
    if found or (library.is_inlined and unbound is function):
        return found
    return left_to(trace, library, function, args, kwargs)


def _compiled_method(owner: object, method: Any) -> Any:
    return getattr(np.ndarray, method.__name__, None) if isinstance(owner, np.ndarray) else None


def left_to(
    trace: Trace, library: Library, function: Any, args: Args, kwargs: Keywords
) -> Prepared:
    """Prepare a call of the library's that may do anything, behind a barrier."""
    why = f"{library.module} runs it"
    if trace.observer and not trace.live():  # or `opaque` tells of it
        values = getattr(function, "__self__", None), *args, *kwargs.values()
        sizes = [array.size for value in values for array in arrays_for_size(value)]
        if max(sizes, default=0) >= (trace.min_size or 1):
            trace.observer.left(function, why)
    return opaque(trace, function, args, kwargs, why)
