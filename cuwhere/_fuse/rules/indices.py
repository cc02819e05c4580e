"""Functions that find indices. They use our kernels, and store no mask."""

from __future__ import annotations

import functools

import numpy as np

from ..._adapters.operations import Function, defers, writes_nothing
from ..._graph.operations import cast
from ..._plan.dtypes import is_number
from ..ir.draft import Declined, Draft, Ref
from ..ir.program import Scope
from ..ir.versions import Found, Indices
from .buffers import shape_of
from .elementwise import truth
from .gather import array_of, gather, shaped_type


def by_kernels(function: Function, log: Draft, *arrays: object) -> Ref:
    """Append a call of the function, or else of its route, which takes expressions."""
    cause = function.__name__
    if not all([shape_of(array_of(array), cause) for array in arrays]):
        raise Declined("")
    first, *others = gather(log, arrays)
    result = log.new(Found(first, first.type, function, tuple(others)))
    log.compute_at_once(cause, result, scope=Scope.FOR_ITEMS)
    return result


@defers(np.nonzero, np.ndarray.nonzero, written=writes_nothing)
def nonzero(log: Draft, a: object) -> tuple[Ref, ...]:
    """Append the indices, which are found only if the function looks at them."""
    kind = shaped_type(a, "nonzero")
    if not (kind.shape and kind.size and is_number(kind.dtype)):
        raise Declined("")
    (mask,) = gather(log, [truth(log, array_of(a))])
    shared = cast(mask, np.dtype(np.intp))
    return tuple([log.new(Indices(shared, shared.type, mask, at)) for at in range(len(kind.shape))])


for _function in (np.flatnonzero, np.argwhere):
    defers(_function, written=writes_nothing)(functools.partial(by_kernels, _function))
