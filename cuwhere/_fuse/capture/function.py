"""A function under `fuse`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Hashable
from types import FunctionType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from ..._adapters.errstate import error_state, muted, set_error_state, unmuted
from ..._adapters.operations import Args, Function, Keywords, Prepared
from ..._settings import settings
from ..entries.cache import Entries
from ..entries.values import PARTS
from ..replay.calls import opaque
from ..replay.deferring import is_state_usual
from ..replay.observer import Observer
from ..replay.once import RecordingTrace, Replay
from ..replay.operands import NoKey
from ..replay.trace import Trace
from ..replay.values import HOST_ARRAYS
from .array_proxy import ArrayProxy
from .attributes import INERT_DESCRIPTORS
from .call import has_lost, observed_call, started, traced_call, unseen, why_plain
from .callees import calls, prepared
from .check import Leeway
from .contents import copies_of, named, unbound
from .keys import key_and_arrays
from .readings import reading_of
from .report import Report

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
S = TypeVar("S")

REPLAYS_KEPT = 64
# By these, `abc` and `inspect` tell an abstract method, a coroutine or a generator.
_WHAT_IT_IS = {"__isabstractmethod__", "__code__", "__defaults__", "__kwdefaults__"}
_WHAT_IT_IS |= {"__annotations__", "_is_coroutine_marker"}


class _Muted(Generic[P, R]):
    """A callable that mutes floating-point warnings. What its call sets with `np.seterr` lasts."""

    def _prepare(self, args: Args, kwargs: Keywords) -> Prepared:
        """Return the call to make: here, that of the first argument with the others."""
        return functools.partial(args[0], *args[1:], **kwargs)

    @unseen
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        callers = error_state()
        ours = muted(callers)
        try:
            set_error_state(ours)
            return self._prepare(args, kwargs)()
        finally:
            left = set_error_state(callers).old_value  # first, so that no interrupt comes before it
            if left is not ours and left is not callers:
                set_error_state(left if ours is callers else unmuted(left))


_muted = _Muted[..., Any]()


class Fused(_Muted[P, R]):
    """A function under `fuse`. `explain` and `check` take its arguments."""

    def __init__(self, function: Callable[P, R], trace_once: bool) -> None:
        if not callable(function):
            raise TypeError(f"fuse takes a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._entries = function, Entries()
        self._start: Any = self._entries.prepare if type(function) is FunctionType else started
        self._replays: dict[Hashable, Replay] | None = {} if trace_once else None

    def _prepare(self, args: Args, kwargs: Keywords) -> Prepared:
        if self._replays is None:
            return self._start(self._function, args, kwargs)
        try:
            key, arrays = key_and_arrays(args, kwargs)
        except NoKey:
            return started(self._function, args, kwargs)
        if not (HOST_ARRAYS.isdisjoint(map(type, arrays)) or is_state_usual()):
            return started(self._function, args, kwargs)
        if (replay := self._replays.get(key)) is not None:
            return functools.partial(replay.run, arrays)
        if why_plain(self._function, (*args, *kwargs.values())):
            return started(self._function, args, kwargs)
        return functools.partial(self._recorded, self._replays, key, args, kwargs)

    @unseen
    def _recorded(
        self, replays: dict[Hashable, Replay], key: Hashable, args: Args, kwargs: Keywords
    ) -> Any:
        trace = RecordingTrace(ArrayProxy)
        result = traced_call(trace, self._function, args, kwargs)
        if len(replays) >= REPLAYS_KEPT:
            replays.clear()
        replays[key] = trace.replay
        return result

    @unseen
    def _observed(
        self, function: Function, args: Args, kwargs: Keywords, observer: Observer | None
    ) -> Any:
        """Make the call under the observer, or plainly if there is none."""
        if observer is None or why_plain(function, (*args, *kwargs.values())):
            return _muted(function, *args, **kwargs)
        observer.takes_any_size = self._replays is not None
        return _muted(observed_call, function, args, kwargs, observer)

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """Runs the call, and says which passes it took and where fusing paused."""
        function, values = self._function, (*args, *kwargs.values())
        report = Report([*named(function, args, kwargs)])
        backs_off = bool(settings.min_size) and has_lost(function, values)
        self._observed(function, args, kwargs, report)
        name = getattr(self, "__name__", "it")
        return report.text(name, why_plain(function, values), backs_off, self._entries.verdict())

    def check(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Runs it fused and plain, on copies. An `AssertionError` names the first difference."""
        function, *given = unbound(self._function, args, kwargs)
        theirs = copies_of(given)
        plain = self._observed(function, theirs[0], theirs[1], None)

        def first_difference(leeway: Leeway) -> str | None:
            ours = copies_of(given)
            try:
                fused = self._observed(function, ours[0], ours[1], leeway)
            except Exception as error:
                raise AssertionError(f"only the fused call raises: {error!r}") from error
            arguments = zip(named(function, *ours), named(function, *theirs))
            compared = [("the result", fused, plain)]
            compared += [(f"the argument {n}", own, other) for (n, own), (_, other) in arguments]
            return next((words for pair in compared for words in leeway.differences(*pair)), None)

        difference = first_difference(leeway := Leeway(leaves_casts=False))
        if difference and leeway.has_casts:  # what an invalid one gives can spread anywhere
            difference = first_difference(Leeway(leaves_casts=True))
        if difference:
            raise AssertionError(f"fused, {difference}")

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Fused[P, R]: ...
    @overload
    def __get__(
        self: Fused[Concatenate[S, Q], R], instance: S, owner: type | None = None
    ) -> Fused[Q, R]: ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        function = self._function
        if instance is None or not hasattr(type(function), "__get__"):
            return self
        is_method = getattr(function.__get__(instance, owner), "__func__", None) is function
        return _Bound(self, instance) if is_method else self

    if not TYPE_CHECKING:  # or a misspelt name would pass

        def __getattr__(self, name: str) -> Any:
            """Return the function's own attribute, such as `cache_clear`."""
            if name.startswith("_") and name not in _WHAT_IT_IS:
                raise AttributeError(f"a fused function has no attribute {name!r}")
            return getattr(self._function, name)

    @functools.cached_property
    def _by_name(self) -> Callable[..., object]:
        """Return the function under a name that pickle finds, as its own now leads here."""
        old: Any = self._function
        new = FunctionType(old.__code__, old.__globals__, None, old.__defaults__, old.__closure__)
        functools.update_wrapper(new, old)
        del new.__wrapped__  # type: ignore[attr-defined]
        new.__kwdefaults__, new.__qualname__ = old.__kwdefaults__, f"{old.__qualname__}._by_name"
        return new

    def __reduce__(self) -> tuple[object, ...]:
        function, found = self._function, sys.modules.get(self.__module__)
        for name in getattr(function, "__qualname__", "").split("."):
            found = getattr(found, name, None)
        is_hidden = found is self and isinstance(function, FunctionType)
        rebuild = functools.partial(
            sys.modules["cuwhere"].fuse, trace_once=self._replays is not None
        )
        return rebuild, (self._by_name if is_hidden else function,)

    def __repr__(self) -> str:
        return f"fuse({self._function!r})"


class _Bound:  # a fused method of one object
    __slots__ = ("__func__", "__self__")
    __doc__ = property(lambda self: self.__func__.__doc__)  # type: ignore[assignment]

    def __init__(self, function: Fused[Any, Any], instance: object) -> None:
        self.__func__, self.__self__ = function, instance

    @unseen
    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return self.__func__(self.__self__, *args, **kwargs)

    def __getattr__(self, name: str) -> object:
        if name == "__wrapped__":
            return self.__func__._function.__get__(self.__self__)
        value = getattr(self.__func__, name)
        return functools.partial(value, self.__self__) if name in ("explain", "check") else value

    def __eq__(self, other: object) -> bool:
        return type(other) is _Bound and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[int, int]:
        return id(self.__func__), id(self.__self__)

    def __reduce__(self) -> tuple[object, ...]:
        return getattr, (self.__self__, self.__name__)


INERT_DESCRIPTORS.add(Fused)
PARTS.update({Fused: ("_function",), _Bound: ("__func__", "__self__")})


@calls(Fused, _Bound)
def _within_another(trace: Trace, fused: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    """Prepare the call of a fused function, which joins its caller's trace if it can."""
    if type(fused) is _Bound:
        fused, args = fused.__func__, (fused.__self__, *args)
    trace.has_fused_calls = True
    is_unreadable = type(fused._function) is FunctionType and not reading_of(fused._function).code
    if is_unreadable:
        return opaque(trace, fused, args, kwargs, reading_of(fused._function).why_not)
    return prepared(trace, fused._function, args, kwargs)
