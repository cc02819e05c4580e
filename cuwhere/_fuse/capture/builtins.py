"""Python's own functions that only ask a type, move references, or look at plain data."""

from __future__ import annotations

import abc
import functools
import itertools
import operator
import typing
import warnings
from collections.abc import Iterable, Iterator
from types import FunctionType, UnionType
from typing import Any

import numpy as np

from ..._adapters.operations import Args, Function, Keywords, Prepared
from ..replay.calls import giving
from ..replay.trace import Trace, current
from ..replay.values import ARRAYS, INERT, arrays_in, is_array, is_inert
from . import containers, errors, instances  # noqa: F401  # the last two only register
from .attributes import get_attribute, set_attribute
from .callees import if_plain, understands
from .classes import looked_up
from .containers import example_of, is_container, is_key, with_escaping
from .iteration import arrays_iterated, iterated, lent, unpacked
from .operators import added_to_total, binary, key, shown, tested
from .readings import hook
from .scopes import INERT_MANAGERS

_CONSUMERS = (sum, any, all, min, max, tuple, list, dict)
_USUAL_CHECKS = [looked_up(meta, "__instancecheck__") for meta in (type, abc.ABCMeta)]
_PROTOCOLS_CHECK = looked_up(type(typing.Protocol), "__instancecheck__")  # it may run a property

understands(round, repr, format, hash, ord, chr, sorted, set, frozenset, pow, slice)(if_plain)
understands(np.dtype, np.finfo, np.iinfo, operator.index)(if_plain)
understands(itertools.product, itertools.combinations, itertools.count)(if_plain)


@understands(id, super, callable, issubclass, warnings.simplefilter)
def _inert(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared | None:
    has_proxy = trace.proxy_type in map(type, (*args, *kwargs.values()))
    if function is callable or not has_proxy:
        return functools.partial(function, *args, **kwargs)
    return None


@understands(warnings.warn)
def _warn(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared | None:
    is_standard = getattr(warnings.showwarning, "__module__", None) in ("warnings", "_py_warnings")
    is_text = bool(args) and type(args[0]) is str
    return _inert(trace, function, args, kwargs) if is_standard and is_text else None


@understands(type, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj, np.isscalar)
def _asks_type(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared | None:
    if function is type:
        if len(args) != 1:
            return None
    elif kwargs or any(map(is_container, args)) or arrays_in(trace, args) is None:
        return if_plain(trace, function, args, kwargs)
    examples = [example_of(trace, value) for value in args]
    return functools.partial(function, *examples, **kwargs)


@understands(np.shape, np.ndim, np.size)
def _asks_shape(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    if (
        args
        and type(args[0]) is trace.proxy_type
        and all(map(is_key, (*args[1:], *kwargs.values())))
    ):
        return functools.partial(function.__wrapped__, *args, **kwargs)
    return if_plain(trace, function, args, kwargs)


@understands(isinstance)
def _isinstance(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared | None:
    if len(args) != 2 or kwargs:
        return None
    value = example_of(trace, args[0])
    if type(args[1]) is type and (type(value) in ARRAYS or type(value) in INERT):
        return functools.partial(isinstance, value, args[1])
    if not _are_usual_classes(args[1], is_array(value) or is_inert(value) or is_container(value)):
        return None
    is_proxy = looked_up(type(value), "__class__") is not object.__dict__["__class__"]
    return None if is_proxy else functools.partial(isinstance, value, args[1])


def _are_usual_classes(classes: Any, may_be_protocols: bool) -> bool:
    """Return whether `isinstance` goes by type alone. Another metaclass may look at the items."""
    if type(classes) is tuple or type(classes) is UnionType:
        parts = classes if type(classes) is tuple else typing.get_args(classes)
        return all(_are_usual_classes(part, may_be_protocols) for part in parts)
    check = isinstance(classes, type) and looked_up(type(classes), "__instancecheck__")
    return check in _USUAL_CHECKS or (may_be_protocols and check is _PROTOCOLS_CHECK)


@understands(len)
def _len(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared | None:
    for value in args:
        is_known = type(value) in INERT or type(value) is trace.proxy_type or is_array(value)
        is_compiled = type(looked_up(type(value), "__len__")) is not FunctionType
        is_collection = is_compiled and arrays_iterated(value) is not None
        if not (is_known or is_collection):
            return None
    return functools.partial(len, *args, **kwargs)


@understands(getattr, hasattr)
def _getattr(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared | None:
    if (
        kwargs
        or not 2 <= len(args) <= (3 if function is getattr else 2)
        or type(args[1]) is not str
    ):
        return None
    owner, name, *default = args
    if function is hasattr and (type(owner) is trace.proxy_type or is_array(owner)):
        return functools.partial(hasattr, example_of(trace, owner), name)
    if function is getattr and not default:
        return get_attribute(owner, name)
    try:
        value = get_attribute(owner, name)()
    except AttributeError:
        return giving(default[0] if default else False)
    return giving(value if default else True)


@understands(setattr)
def _setattr(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared | None:
    if len(args) != 3 or kwargs or type(args[1]) is not str:
        return None
    return set_attribute(args[2], args[0], args[1])


@understands(functools.partial, *(kind for kind in INERT_MANAGERS if kind is not np.errstate))
def _keeping(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared:
    return with_escaping(function, args, kwargs)


@understands(zip, enumerate, reversed, iter)
def _iterator(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared | None:
    count = len(args) if function is zip else 1
    if not all(map(is_inert, (*args[count:], *kwargs.values()))) or (function is iter and args[1:]):
        return None
    return functools.partial(function, *map(lent, args[:count]), *args[count:], **kwargs)


@understands(next)
def _next(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared | None:
    is_inert = bool(args) and arrays_iterated(args[0]) == []
    return functools.partial(next, *args, **kwargs) if is_inert else None


@understands(*_CONSUMERS)
def _consumer(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    if function is dict and (mapping := containers.construction(trace, dict, args, kwargs)):
        return mapping
    if not args and function is list and not kwargs:
        return giving(trace.note([]))
    is_tuple = function is tuple and len(args) == 1 and type(args[0]) is tuple
    has_items = len(args) == 1 and not kwargs and type(args[0]) is not int
    if is_tuple or (has_items and is_container(args[0]) and arrays_in(trace, args) == []):
        return giving(_noted(trace, function(*args, **kwargs)))
    if has_items and not is_array(args[0]) and arrays_iterated(args[0]) is not None:
        return consume(function, iterated(args[0], None))
    return if_plain(trace, function, args, kwargs)


def _noted(trace: Trace, result: Any) -> Any:
    return trace.note(result) if type(result) in (list, dict) else result


@hook
def is_consumer(function: Any) -> bool:
    return any(function is consumer for consumer in _CONSUMERS)


@hook
def consume(function: Any, items: Iterable[Any]) -> Prepared:
    """Prepare a builtin such as `sum` over items that may be proxies, and may defer more work."""
    if function is sum:
        return giving(_total(iter(items)))
    if function in (any, all):
        return functools.partial(function, map(tested, items))
    if function in (min, max):
        return functools.partial(function, map(shown, items))
    if function is dict:
        pairs = (unpacked(item, ()) for item in items)
        items = ((key(first), second) for first, second in pairs)
    return giving(_noted(current.get(), function(items)))


def _total(items: Iterator[Any]) -> Any:
    """Return the sum. Numbers are left to `sum`, which may add floats more exactly than `+`."""
    rest = []

    def numbers() -> Iterator[Any]:
        for item in items:
            if type(item) not in INERT:
                rest.append(item)
                return
            yield item

    total = sum(numbers())
    if rest:
        total = binary(total, rest.pop(), "Add")()
        for item in items:
            total = added_to_total(total, item)()
    return total
