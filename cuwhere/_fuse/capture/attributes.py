"""Getting and setting attributes, which may run a property or other code."""

from __future__ import annotations

import collections
import functools
import operator
import types
from types import FunctionType, GetSetDescriptorType, MethodType, ModuleType, WrapperDescriptorType
from typing import Any

import numpy as np

from ..._adapters.operations import Prepared
from ..._adapters.routing import module_of
from ..replay.attempt import attempt
from ..replay.calls import contained, giving, opaque
from ..replay.trace import Trace, current
from ..replay.values import ARRAYS, INERT, arrays_in, is_array
from ..rules.views import VIEW_ATTRIBUTES
from ..wrappers import protocol as wrappers
from .callees import prepared
from .classes import MISSING, looked_up, only_looks_up, own_attributes
from .containers import escaping, example_of
from .kinds import is_array_like
from .method_calls import DEFERRED_METHODS
from .readings import hook

# A proxy answers these itself.
METADATA = {"shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides", "device"}
# Descriptors that run no code, but bind a function or read a slot.
INERT_DESCRIPTORS: set[type] = {
    *(FunctionType, staticmethod, types.MemberDescriptorType, types.MethodDescriptorType),
    *(types.ClassMethodDescriptorType, WrapperDescriptorType),
    type(collections.namedtuple("Pair", "first").first),  # type: ignore[attr-defined]
}
# The compiled types of these modules keep no code or array behind an attribute.
_INERT_MODULES = {"builtins", "types", "collections", "functools", "numpy", "numpy.dtypes"}
_INERT_MODULES |= {type(np.empty(0).flags).__module__, "cupy.cuda.device"}
_NO_ARGUMENTS: dict[str, Any] = {}


@hook
def get_attribute(owner: Any, name: str) -> Prepared:
    kind = type(owner)
    if kind is ModuleType and (value := owner.__dict__.get(name, MISSING)) is not MISSING:
        return [value].pop
    trace = current.get()
    if kind is trace.proxy_type or kind in ARRAYS:
        return _of_array(trace, owner, name)
    if kind in INERT:
        return functools.partial(getattr, owner, name)
    if (library := wrappers.library_of(owner)) and (found := library.attribute(trace, owner, name)):
        return found
    if only_looks_up(kind, name):
        return functools.partial(getattr, owner, name)
    if is_array(owner):
        return _of_array(trace, owner, name)
    found = _of_object(trace, owner, name)
    return found or opaque(trace, getattr, (owner, name), why=f"its .{name} runs other code")


def _of_array(trace: Trace, array: Any, name: str) -> Prepared:
    if name in METADATA:
        return functools.partial(getattr, array, name)
    is_proxy = type(array) is trace.proxy_type
    if is_proxy and name in DEFERRED_METHODS and not array._form.is_scalar:
        return giving(array._method(name))
    if name in VIEW_ATTRIBUTES:
        return attempt(trace, VIEW_ATTRIBUTES[name], operator.attrgetter(name), [array])
    if is_array(array):  # what it gives reads no item yet
        return functools.partial(getattr, array, name)
    example = example_of(trace, array)
    if callable(getattr(type(example), name, None)) and name != "__class__":
        return giving(array._method(name))
    if name in ("__class__", "__doc__") or not hasattr(example, name):
        return functools.partial(getattr, example, name)
    if array._array is not None and not trace.is_recording:
        return functools.partial(getattr, example, name)
    return contained(trace, getattr, (array, name), _NO_ARGUMENTS, [array], (), f".{name}")


def _is_inert(descriptor: Any) -> bool:
    """Return whether getting through it runs none of the program's code."""
    kind = type(descriptor)
    if kind in INERT_DESCRIPTORS or kind.__name__ == "cython_function_or_method":
        return True
    if kind is classmethod:
        return type(descriptor.__func__) is FunctionType
    if kind is GetSetDescriptorType:
        owner = descriptor.__objclass__
        is_of_items = owner is np.ndarray and descriptor.__name__ not in METADATA
        is_known = module_of(owner) in _INERT_MODULES and not is_of_items
        return is_known or descriptor.__name__ == "__dict__"
    return looked_up(kind, "__get__") is MISSING


def is_generic(method: Any) -> bool:
    """Return whether a `__getattribute__` or a `__setattr__` only does what `object`'s does."""
    return (
        type(method) is WrapperDescriptorType and module_of(method.__objclass__) in _INERT_MODULES
    )


def _of_object(trace: Trace, owner: Any, name: str) -> Prepared | None:
    kind, plainly = type(owner), functools.partial(getattr, owner, name)
    if not is_generic(looked_up(kind, "__getattribute__")):
        return None
    if kind is super:
        return _of_super(trace, owner, name)
    if issubclass(kind, type):
        return plainly if _is_inert_on_class(owner, name) else None
    if kind is MethodType or issubclass(kind, ModuleType):  # these go on to look elsewhere
        own = kind is not MethodType and name in vars(owner)
        is_absent = kind is ModuleType and "__getattr__" not in vars(owner)
        return plainly if own or is_absent or looked_up(kind, name) is not MISSING else None
    descriptor, fallback = looked_up(kind, name), looked_up(kind, "__getattr__")
    if not _is_inert(descriptor):
        can_be_hidden = looked_up(type(descriptor), "__set__") is MISSING
        is_hidden = can_be_hidden and name in own_attributes(owner)
        if not is_hidden:  # an AttributeError within it would lead to the fallback
            return _through(trace, descriptor, owner) if fallback is MISSING else None
    if fallback is MISSING:
        return plainly
    try:
        return giving(object.__getattribute__(owner, name))
    except AttributeError:
        pass
    if type(fallback) is not FunctionType or is_array_like(owner):
        return None
    return prepared(trace, fallback, (owner, name), _NO_ARGUMENTS)


def _through(trace: Trace, descriptor: Any, owner: Any) -> Prepared | None:
    if is_array_like(owner):
        return None
    if type(descriptor) is property:
        return descriptor.fget and prepared(trace, descriptor.fget, (owner,), _NO_ARGUMENTS)
    method = looked_up(type(descriptor), "__get__")
    if type(method) is not FunctionType:
        return None
    return prepared(trace, method, (descriptor, owner, type(owner)), _NO_ARGUMENTS)


def _of_super(trace: Trace, proxy: Any, name: str) -> Prepared | None:
    if proxy.__self_class__ is None or isinstance(proxy.__self__, np.ndarray):
        return None
    order = proxy.__self_class__.__mro__
    later = order[order.index(proxy.__thisclass__) + 1 :]
    descriptor = next((vars(base)[name] for base in later if name in vars(base)), MISSING)
    if _is_inert(descriptor):
        return functools.partial(getattr, proxy, name)
    return None if isinstance(proxy.__self__, type) else _through(trace, descriptor, proxy.__self__)


def _is_inert_on_class(owner: type, name: str) -> bool:
    own, inherited = looked_up(owner, name), looked_up(type(owner), name)
    if own is MISSING and looked_up(type(owner), "__getattr__") is not MISSING:
        return False
    is_member = name in vars(owner).get("_member_names_", ())  # of an enum
    return _is_inert(inherited) and (is_member or type(own) is property or _is_inert(own))


def only_keeps(descriptor: object) -> bool:
    """Return whether setting an attribute runs no code, given what the class has under its name."""
    is_slot = type(descriptor) is types.MemberDescriptorType
    return is_slot or looked_up(type(descriptor), "__set__") is MISSING


@hook
def set_attribute(value: Any, owner: Any, name: str) -> Prepared:
    trace, kind = current.get(), type(owner)
    method, descriptor = looked_up(kind, "__setattr__"), looked_up(kind, name)
    if wrappers.is_label(owner, name, value) and arrays_in(trace, [value]) == []:
        return functools.partial(setattr, owner, name, value)
    if not is_array_like(owner):
        if type(method) is FunctionType:
            return prepared(trace, method, (owner, name, value), _NO_ARGUMENTS)
        if is_generic(method) and type(descriptor) is property and descriptor.fset:
            return prepared(trace, descriptor.fset, (owner, value), _NO_ARGUMENTS)
        if is_generic(method) and only_keeps(descriptor):
            value = escaping(value)
            if trace.pending or trace.holders:
                trace.dropped.keep([_stored_under(name, owner, descriptor)])
            return functools.partial(setattr, owner, name, value)
    return opaque(trace, setattr, (owner, name, value), why=f"it sets .{name}")


def _stored_under(name: str, owner: Any, descriptor: Any) -> Any:
    if type(descriptor) is not types.MemberDescriptorType:
        return own_attributes(owner).get(name)
    try:
        return descriptor.__get__(owner)
    except AttributeError:
        return None


@hook
def delete_attribute(owner: Any, name: str) -> Prepared:
    return opaque(current.get(), delattr, (owner, name), why=f"it deletes .{name}")
