"""NumPy's private variable for its error state. Its public functions take 2 µs each, and an
interrupt between their steps would leave the state changed."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar  # type: ignore[attr-defined]

State = Any  # another one after each `np.errstate` or `np.seterr`

error_state: Callable[[], State] = _extobj_contextvar.get
set_error_state: Callable[[State], contextvars.Token[Any]] = _extobj_contextvar.set


def _under(state: State, function: Callable[[], Any]) -> Any:
    context = contextvars.Context()
    context.run(set_error_state, state)
    return context.run(function)


@functools.lru_cache(maxsize=16)
def modes(state: State) -> frozenset[str]:
    return frozenset(_under(state, np.geterr).values())


def asks_for_errors(state: State) -> bool:
    return not modes(state) <= {"ignore", "warn"}


@functools.lru_cache(maxsize=16)
def without_warnings(state: State) -> State:
    """The state with every error ignored, unless it asks for errors."""

    def ignoring() -> State:
        np.seterr(all="ignore")
        return error_state()

    return state if asks_for_errors(state) else _under(state, ignoring)


def with_changes(state: State, left: State) -> State:
    """The state as a function would have changed it, which began `without_warnings` and left so."""

    def changed() -> State:
        np.seterr(**{error: mode for error, mode in before.items() if now[error] == "ignore"})
        return error_state()

    before, now = _under(state, np.geterr), _under(left, np.geterr)
    return left if asks_for_errors(state) else _under(left, changed)
