"""NumPy's private variable for its error state. Its public functions take 2 µs each, and an
interrupt between their steps would leave the state changed."""

from __future__ import annotations

import contextvars
import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar  # type: ignore[attr-defined]

from .warning_filters import may_raise

MUTED = "log"  # the mode that stands for "warn" in a fused call. Unlike "ignore", it can be undone

State = Any  # another one after each `np.errstate` or `np.seterr`
_IGNORING = frozenset({"ignore"})

error_state: Callable[[], State] = _extobj_contextvar.get
set_error_state: Callable[[State], contextvars.Token[Any]] = _extobj_contextvar.set


def _under(state: State, function: Callable[[], Any]) -> Any:
    context = contextvars.Context()
    context.run(set_error_state, state)
    return context.run(function)


@functools.lru_cache(maxsize=16)
def modes(state: State) -> frozenset[str]:
    return frozenset(_under(state, np.geterr).values())


class _Muter:
    """The log of a fused call, which drops NumPy's warnings unless they are errors."""

    def write(self, words: str) -> None:
        if may_raise(RuntimeWarning):
            warnings.warn(words.removeprefix("Warning: ").rstrip(), RuntimeWarning, stacklevel=2)


_MUTER = _Muter()


@functools.lru_cache(maxsize=16)
def is_muted(state: State) -> bool:
    return _under(state, np.geterrcall) is _MUTER


@functools.lru_cache(maxsize=16)
def muted(state: State) -> State:
    """Return the state without its warnings, or as it is if it asks for errors in another way."""
    only_warns = "warn" in modes(state) and modes(state) <= {"ignore", "warn"}
    has_handler = _under(state, np.geterrcall) is not None
    return _changed(state, "warn", MUTED, _MUTER) if only_warns and not has_handler else state


def unmuted(state: State) -> State:
    """Return the state with the warnings that `muted` took from it, but for any since set anew."""
    return _changed(state, MUTED, "warn", None) if is_muted(state) else state


def _changed(state: State, old: str, new: Any, handler: Any) -> State:
    def change() -> State:
        np.seterr(**{error: new for error, mode in np.geterr().items() if mode == old})
        np.seterrcall(handler)
        return error_state()

    return _under(state, change)


def ignores_errors() -> bool:
    """Return whether a floating-point error would pass without any sign now."""
    state = error_state()
    return modes(state) == _IGNORING or (_only_mutes(state) and not may_raise(RuntimeWarning))


@functools.lru_cache(maxsize=16)
def _only_mutes(state: State) -> bool:
    return is_muted(state) and modes(state) <= {"ignore", MUTED}


@functools.lru_cache(maxsize=16)
def buffer_size(state: State) -> int:
    """Return the items in a buffer of NumPy's ufuncs, on which the order of a sum depends."""
    return int(_under(state, np.getbufsize))
