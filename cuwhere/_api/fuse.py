"""`fuse`. The trace is imported with its first use, which keeps `import cuwhere` short."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec, TypeVar, overload

from .._cpu.loading import loading

if TYPE_CHECKING:
    from .._trace.function import Fused

P = ParamSpec("P")
R = TypeVar("R")


@overload
def fuse(function: Callable[P, R], /, *, trace_once: bool = False) -> Fused[P, R]: ...
@overload
def fuse(*, trace_once: bool = False) -> Callable[[Callable[P, R]], Fused[P, R]]: ...
def fuse(function: Callable[P, R] | None = None, /, *, trace_once: bool = False) -> object:
    """Run a function of NumPy or CuPy arrays in as few passes as it allows, with the same results.

    trace_once: run the body once for each kind of arguments, and from then on only its passes.
    """
    if function is None:
        return functools.partial(fuse, trace_once=trace_once)
    with loading():
        from .._trace.function import Fused

    return Fused(function, trace_once)


fuse.__module__ = "cuwhere"  # the name that a pickle holds
