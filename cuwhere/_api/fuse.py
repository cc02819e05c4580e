"""`fuse`. The trace is imported with its first use, which keeps `import cuwhere` short."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec, TypeVar, overload

from .._adapters.operations import defers, writes_nothing, writes_out
from .._cpu.loading import loading
from .indices import extract, pack
from .select import select
from .where import where

if TYPE_CHECKING:
    from .._fuse.capture.function import Fused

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
        from .._fuse.capture.function import Fused

        _enter_own_functions()
    return Fused(function, trace_once)


@functools.cache
def _enter_own_functions() -> None:
    from .._fuse.rules import choices, indices

    for function, rule in ((where, choices.cuwhere_where), (select, choices.cuwhere_select)):
        defers(function, written=writes_out(3))(rule)
    for other in (extract, pack):
        defers(other, written=writes_nothing)(functools.partial(indices.by_kernels, other))


fuse.__module__ = "cuwhere"  # the name that a pickle holds
