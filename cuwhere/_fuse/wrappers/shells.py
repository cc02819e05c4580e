"""Results of the libraries that take no duck arrays.

A shell is the library's own object, with its final labels, shape and dtype, whose items are still
pending. It lives only where a proxy may, and is filled before any other code can look into it.
"""

from __future__ import annotations

import abc
import functools
import inspect
import weakref
from types import FunctionType
from typing import Any

import numpy as np

from ..._adapters.nests import items_in
from ..._adapters.operations import Args, Function, Keywords, Prepared
from ..ir.draft import Declined
from ..replay import barrier
from ..replay.attempt import with_small_results
from ..replay.calls import computed, giving, timed
from ..replay.proxy import Proxy
from ..replay.trace import Trace
from ..replay.values import arrays_in
from .means import can_inline_formulas, is_quiet
from .protocol import Library, library_of

_ATTRIBUTE = "_cuwhere_pending"


class Later(functools.partial[Any]):
    """What a rule leaves until the nameless operands of its call are gone."""


class Pending(abc.ABC):
    """What a shell waits for. The trace holds this, and not the shell, which may die unfilled."""

    def __init_subclass__(cls) -> None:
        barrier.LAST_WRITES[cls], barrier.RELEASES[cls] = cls.write, cls.release

    def __init__(self, trace: Trace, shell: Any, data: Any) -> None:
        self.trace, self.data = trace, data
        self._shell = weakref.ref(shell)
        vars(shell)[_ATTRIBUTE] = trace.note(self)

    def shell(self) -> Any:
        """Return the shell, or None once it is gone or filled."""
        shell = self._shell()
        return shell if shell is not None and pending_of(shell) is self else None

    def arrays(self) -> list[Any]:
        return [self.data]

    def write(self) -> None:  # noqa: B027
        """Defer whatever must share the pass that computes its arrays."""

    @abc.abstractmethod
    def put(self, shell: Any, *arrays: np.ndarray) -> None:
        """Fill the shell with its real `arrays`."""

    def release(self, real: Function) -> None:
        if (shell := self.shell()) is None:
            return
        arrays = [*map(real, self.arrays())]
        if any(isinstance(array, Proxy) for array in arrays):
            shell.__class__ = _given_up(type(shell))
        else:
            self.put(shell, *arrays)
        del object.__getattribute__(shell, "__dict__")[_ATTRIBUTE]


def _given_up(kind: type) -> type:
    """Return a subclass whose instances have no items to show."""

    def refuse(*_: object) -> None:
        raise MemoryError("there was no memory for this array when it had to be computed")

    return type(kind.__name__, (kind,), {"__getattribute__": refuse})


def pending_of(wrapper: Any) -> Any:
    return object.__getattribute__(wrapper, "__dict__").get(_ATTRIBUTE)


def fill(trace: Trace, cause: object, wrappers: Args) -> None:
    """Compute those that are shells, and leave all else pending."""
    for pending in filter(None, map(pending_of, wrappers)):
        pending.write()
    waiting = [*filter(None, map(pending_of, wrappers))]
    for owner in {pending.trace for pending in waiting}:  # a closure may show another thread's
        computed(owner, cause, [array for pending in waiting for array in pending.arrays()])
    for pending in waiting:
        pending.release(barrier.real_item)


class ShellLibrary(Library):
    """A rule takes the trace, the callee and then its arguments, and raises `Declined` if in doubt.

    It stands for a callee that, given such arguments, only reads them.
    """

    metadata: frozenset[str]  # the attributes that a shell has already

    @abc.abstractmethod
    def arrays(self, wrapper: Any) -> list[Any] | None:
        """Return its real arrays or proxies, or None unless rules can take it."""

    def may_hold_proxies(self, wrapper: Any) -> bool:
        return pending_of(wrapper) is not None

    def attribute(self, trace: Trace, wrapper: Any, name: str) -> Prepared | None:
        is_method = type(getattr(type(wrapper), name, None)) in _METHOD_TYPES
        if name in self.metadata or is_method:
            return functools.partial(getattr, wrapper, name)
        fill(trace, f".{name}", [wrapper])
        return None

    def by_rule(
        self, trace: Trace, rule: Function, function: Any, args: Args, kwargs: Keywords
    ) -> Prepared | None:
        """Prepare a call by its rule, or else with the library given just its operands computed."""
        items = items_in([*args, *kwargs.values()])
        wrappers = [item for item in items if library_of(item) is self]
        plain = arrays_in(trace, [item for item in items if library_of(item) is not self])
        held = [*map(self.arrays, wrappers)]
        inside = arrays_in(trace, held) if all(held) else None
        if plain is None or inside is None or any(array.device != "cpu" for array in plain):
            return None
        if not (is_quiet() and can_inline_formulas() and _takes(rule, len(args), *kwargs)):
            return None
        if plain:
            args, kwargs = with_small_results(trace, args, kwargs, plain)
        if any(array.ndim and array.size >= (trace.min_size or 1) for array in (*inside, *plain)):
            trace.is_paused = False
            try:
                result = rule(trace, function, *args, **kwargs)
                return result if type(result) is Later else giving(result)
            except Declined as declined:
                if trace.observer:
                    trace.observer.left(function, str(declined) or f"{self.module} runs it")
        fill(trace, function, wrappers)
        computed(trace, function, [*plain, *(a for w in wrappers for a in self.arrays(w) or ())])
        args, kwargs = barrier.swapped(((*args,), {**kwargs}), barrier.real_item)
        return timed(trace, function, functools.partial(function, *args, **kwargs))


_METHOD_TYPES = (FunctionType, type(np.ndarray.astype))


@functools.lru_cache(maxsize=256)
def _takes(rule: Function, count: int, *keywords: str) -> bool:
    """Return whether the rule takes this many positional arguments, and these keywords."""
    try:
        inspect.signature(rule).bind(*range(2 + count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True
