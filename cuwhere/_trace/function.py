"""A function under `fuse`."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

import numpy as np

from .._adapters.errstate import ignore_errors, restore_errors
from .._adapters.routing import is_instance
from .._adapters.xarray import data_of
from .._plan.access import Array
from .._settings import settings
from .boundary import arrays_to_trace, without_finished
from .call import traced_call
from .check import Leeway, copies_of
from .observer import Observer
from .replay import Recorder, Replay, check_arrays, key_and_arrays
from .report import Report
from .standin import FusedArray
from .state import Handle

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
S = TypeVar("S")

REPLAYS_KEPT = 64
_NEVER_TRACED = frozenset({int, float, bool, str, type(None), tuple, list, np.float32, np.float64})
DASK_ADVICE = (
    "Dask arrays are left untouched: pass the fused function to map_blocks, map_overlap or "
    "xarray.apply_ufunc instead."
)


class Fused(Generic[P, R]):
    """A function under `fuse`. `explain` and `check` take its arguments."""

    def __init__(self, function: Callable[P, R], trace_once: bool) -> None:
        if not callable(function):
            raise TypeError(f"fuse takes a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._replays: dict[Hashable, Replay] | None = {} if trace_once else None

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if self._replays is not None:
            return self._replayed(self._replays, args, kwargs)
        errors = ignore_errors()
        try:
            for value in (*args, *kwargs.values()) if kwargs else args:  # inline, for small calls
                if type(value) is np.ndarray:
                    if value.size >= settings.min_size:  # type: ignore[attr-defined]
                        return _called(self._function, args, kwargs)
                elif type(value) not in _NEVER_TRACED:
                    return _called(self._function, args, kwargs)
            return self._function(*args, **kwargs)
        finally:
            restore_errors(errors)

    def _replayed(
        self, replays: dict[Hashable, Replay], args: Sequence[Array], kwargs: Mapping[str, Array]
    ) -> Array:
        try:
            key, arrays = key_and_arrays(args, kwargs)
        except TypeError:
            if not any(isinstance(value, Handle) for value in (*args, *kwargs.values())):
                raise
            return self._function(*args, **kwargs)  # as part of another fused function
        if (replay := replays.get(key)) is not None:
            return replay.run(arrays)
        check_arrays(arrays)
        recorder = Recorder()
        with np.errstate(all="ignore"):
            result = traced_call(self._function, args, kwargs, arrays, recorder)
        if len(replays) >= REPLAYS_KEPT:
            replays.clear()
        replays[key] = recorder.replay
        return result

    def _observed(
        self, args: Sequence[Array], kwargs: Mapping[str, Array], observer: Observer
    ) -> tuple[Array, str | None]:
        """The result, and why the plain function gave it, if so."""
        min_size = settings.min_size if self._replays is None else 0
        arrays = arrays_to_trace([*args, *kwargs.values()], min_size)
        with np.errstate(all="ignore"):
            if isinstance(arrays, str):
                return self._function(*args, **kwargs), arrays
            return traced_call(self._function, args, kwargs, arrays, observer), None

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """Runs the call, and says which passes it took and where fusing stopped."""
        named = [*_named(self._function, args, kwargs)]
        report = Report({id(data_of(value)): name for name, value in named})
        name, (_, why_plain) = getattr(self, "__name__", "it"), self._observed(args, kwargs, report)
        text = f"{name} ran plainly, as {why_plain}." if why_plain else report.text(name)
        has_dask = any(is_instance(data_of(value), "dask.array", "Array") for _, value in named)
        return f"{text}\n{DASK_ADVICE}" if has_dask else text

    def check(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Runs it fused and plain, on copies. An `AssertionError` names the first difference."""
        named, count = [*_named(self._function, args, kwargs)], len(args)
        ours, theirs = (copies_of([value for _, value in named]) for _ in range(2))
        leeway = Leeway()
        with np.errstate(all="ignore"):
            plain = self._function(*theirs[:count], **dict(zip(kwargs, theirs[count:])))
            try:
                fused, _ = self._observed(ours[:count], dict(zip(kwargs, ours[count:])), leeway)
            except Exception as error:
                raise AssertionError(f"only the fused call raises: {error!r}") from error
            names = (f"the argument {name}" for name, _ in named)
            for compared in (("the result", fused, plain), *zip(names, ours, theirs)):
                for difference in leeway.differences(*compared):
                    raise AssertionError(f"fused, {difference}")

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Fused[P, R]: ...
    @overload
    def __get__(
        self: Fused[Concatenate[S, Q], R], instance: S, owner: type | None = None
    ) -> Fused[Q, R]: ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        is_method = instance is not None and isinstance(self._function, FunctionType | Fused)
        return _Bound(self, instance) if is_method else self

    @functools.cached_property
    def _by_name(self) -> Callable[..., object]:
        """The function under a name by which pickle finds it, as its own now leads here."""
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


def _called(function: Callable[..., R], args: Sequence[Array], kwargs: Mapping[str, Array]) -> R:
    if FusedArray in map(type, (*args, *kwargs.values())):
        args, kwargs = without_finished(args, kwargs)
    arrays = arrays_to_trace((*args, *kwargs.values()), settings.min_size)
    if isinstance(arrays, str):
        return function(*args, **kwargs)
    return traced_call(function, args, kwargs, arrays)


def _named(
    function: Callable[..., object], args: Sequence[Array], kwargs: Mapping[str, Array]
) -> Iterator[tuple[str, Array]]:
    parameters = (
        () if isinstance(function, np.ufunc) else inspect.signature(function).parameters.values()
    )
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    for at, value in enumerate(args):
        yield names[at] if at < len(names) else f"number {at + 1}", value
    yield from kwargs.items()
