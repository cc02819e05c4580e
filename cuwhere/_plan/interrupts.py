"""Guards against an exception that arrives in mid-call, as Ctrl-C's does.

CPython runs a signal handler on entering a function, on a backward jump and after a C call. So
none runs inside a C call, nor among statements that call nothing.
"""

from __future__ import annotations

import contextvars
import functools
import itertools
import operator
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
T = TypeVar("T")

# Calls its first argument, a C function that writes a pass's outputs, with the others.
Caller = Callable[..., object]

_NO_HANDLERS = {"cuwhere", "numpy", "cupy", *sys.stdlib_module_names}


def delivering(outputs: list[T], results: list[T] | None) -> Caller:
    """The caller that puts the outputs in `results` if, and only if, its function returns."""
    if results is None:
        return operator.call

    def call(function: Callable[..., object], *arguments: object) -> None:
        returned: list[object] = []
        try:
            # One C call both runs the function and notes that it did.
            returned.extend(itertools.starmap(function, [arguments]))
        finally:
            if returned:
                results[:] = outputs

    return call


def finish(writes: list[Callable[[], object]], outputs: list[T], results: list[T] | None) -> None:
    """Make every write, in order, even if an exception arrives, and put the outputs in `results`.
    A write may be made twice running, so it must read nothing that it changes."""
    try:
        _drain(writes)
    except BaseException:
        _drain(writes)
        raise
    finally:
        if results is not None and not writes:
            results[:] = outputs


def _drain(writes: list[Callable[[], object]]) -> None:
    while writes:
        writes[0]()
        del writes[0]


def is_interruption(error: BaseException) -> bool:
    """Whether an error that was caught is a signal handler's, and no answer from NumPy or Python.
    A handler may raise any type, but leaves its own frame in the traceback."""
    entry = error.__traceback__
    while entry is not None:
        package = entry.tb_frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in _NO_HANDLERS:
            return True
        entry = entry.tb_next
    return False


def silent(function: Callable[P, T]) -> Callable[P, T]:
    """The function without floating-point warnings. It runs in a context of its own, since
    `np.errstate` stays in force if it is interrupted on its way in or out."""
    ignoring = np.errstate(all="ignore")(function)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return contextvars.copy_context().run(ignoring, *args, **kwargs)

    return call
