"""Proxies: what a function holds in place of an array that has no memory yet, or of a view."""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ..._adapters.routing import StandIn
from ..._graph.node import CACHED, Type, type_of
from ..._graph.slicing import View
from ..._plan import signature
from ..._plan.access import CUDA, Array
from ..ir import draft
from ..ir.draft import Maker, Ref
from ..ir.versions import Masked, Reduction
from ..rules import buffers
from .trace import Trace

_ITEM = operator.itemgetter(())


class Form(NamedTuple):
    """What a rule has found a proxy to be, whichever call it belongs to. See `Ref`."""

    type: Type  # of its items, whichever part it takes. A selection's has the full size
    dtype: np.dtype
    ndim: int
    view: View | None = None
    part: str | None = None
    is_frozen: bool = False
    is_scalar: bool = False
    is_masked: bool = False  # whether its length is not known yet
    is_reduction: bool = False
    key: Hashable = None  # what its log does not say of it, if anything

    @staticmethod
    def of(ref: Ref) -> Form:
        own = ref.view, ref.part, ref.is_frozen, ref.is_scalar
        return Form(
            draft.type_behind(ref),
            draft.dtype_of(ref),
            buffers.ndim_of(ref),
            *own,
            is_masked=isinstance(ref.version, Masked),
            is_reduction=type(ref.version) is Reduction,
            key=None if own == (None, None, False, False) else own,
        )


def type_of_array(array: Array) -> Type:
    if not isinstance(array, np.ndarray):
        return type_of(signature.of_device(array), False)
    return type_of(signature.of_host(np.asarray(array)), False)


@functools.lru_cache(maxsize=CACHED)
def _plain_form(kind: Type) -> Form:
    return Form(kind, kind.dtype, len(kind.shape))


class Proxy(StandIn):
    """A buffer's own array, or a view of that. Once it has its real array it is as good as that."""

    __slots__ = (
        *("__weakref__", "_array", "_barriers", "_base", "_form", "_item", "_number", "_recipe"),
        *("_trace", "_waiting"),
    )
    _is_array = True
    # Only a view has these: its buffer's own array or proxy, and the barriers before it was made.
    _base: Any
    _barriers: int

    def __init__(self, trace: Trace, form: Form, number: int = 0, array: Any = None) -> None:
        self._trace, self._form, self._array = trace, form, array
        self._number = number  # of its buffer, until that has memory
        self._item: Any = None  # of a scalar
        self._recipe: tuple[Maker, Proxy] | None = (
            None  # of a view or a new shape, until it is made
        )
        self._waiting: list[weakref.ref[Proxy]] | None = None  # those whose recipes name this one


def adopt(trace: Trace, array: Array) -> Proxy:
    """Return a proxy of a real array."""
    return trace.proxy_type(trace, _plain_form(type_of_array(array)), 0, array)


def derive(proxy: Proxy, make: Maker, parent: Any) -> Proxy:
    """Give a view or a new shape its array: now, or else once its parent has one."""
    is_proxy = type(parent) is type(proxy)
    if proxy._form.part is not None:
        proxy._base = parent._base if is_proxy and parent._form.part is not None else parent
        proxy._barriers = proxy._trace.barriers
    if (array := parent._array if is_proxy else parent) is not None:
        proxy._array = proxy._trace.view(make, array)
    else:
        proxy._recipe, parent._waiting = (make, parent), parent._waiting or []
        parent._waiting.append(weakref.ref(proxy))
    return proxy


def fill(proxy: Proxy, array: Any) -> None:
    """Give a proxy its array, and its views theirs. Doing this twice does no harm."""
    if proxy._form.is_masked:
        proxy._form = _plain_form(type_of_array(array))
    proxy._array, filled = array, [proxy]
    for parent in filled if proxy._waiting else ():
        for view in map(operator.call, parent._waiting or ()):
            if view is not None:
                filled.append(view)
                if view._recipe:
                    view._array, view._recipe = (
                        view._trace.view(view._recipe[0], parent._array),
                        None,
                    )
    proxy._waiting = None


def buffer_of(proxy: Proxy) -> int:
    """Return the buffer of a proxy that has no array yet."""
    return proxy._number if proxy._form.part is None else proxy._base._number


def is_on_device(proxy: Proxy) -> bool:
    return proxy._form.type.home is CUDA


def dtype_of(proxy: Proxy) -> np.dtype:
    return proxy._form.dtype


def array_behind(proxy: Proxy) -> Any:
    """Return its array or its scalar, once that is computed. It is the same object each time."""
    if proxy._array is None:
        raise MemoryError("there was no memory for this array when it had to be computed")
    if not proxy._form.is_scalar:
        return proxy._array
    if proxy._item is None:
        proxy._item = proxy._trace.view(_ITEM, proxy._array)
    return proxy._item


def presented(result: Any) -> Any:
    """Return the array in place of a proxy that has one, but for a large view's.

    That proxy is kept so that a rule knows which items of its buffer it takes.
    """
    if not isinstance(result, Proxy) or (array := result._array) is None:
        return result
    trace, form = result._trace, result._form
    if trace.is_recording or form.is_scalar:
        return result
    if form.part is None:
        return array
    is_small = isinstance(array, np.ndarray) and not (
        array.ndim and array.size >= (trace.min_size or 1)
    )
    return array if is_small else result
