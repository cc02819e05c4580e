"""The base of `Bits` and of projections: one array behind an address formula."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._adapters.wrap import HOST_ARRAYS
from .._plan import signature
from .._plan.access import CPU, CUDA, HOME, Access
from .._plan.tape import Sink
from .execute import execute
from .lazy import Lazy
from .node import Leaf
from .operands import describe


class Mapped(Lazy):
    """`array` is a private view, so that the bounds checked at construction stay true."""

    def __init__(self, array: Any, access: Access) -> None:
        self.array, self._access = array, access
        self.shape: tuple[int, ...] = access.shape
        self.dtype: np.dtype = access.dtype

    @property
    def _node(self) -> Leaf:  # type: ignore[override]
        return Leaf(self, self._access, self)  # not kept: the cycle would hold on to the array

    def materialize(self) -> Any:
        return execute(Sink.STORE, (self,))

    def expand(self) -> Any:
        """The same, by the array library."""
        raise NotImplementedError

    def _window(self, spans: Sequence[range]) -> Mapped:
        """The part that lies in one range of each axis."""
        raise NotImplementedError


def namespace(array: Any) -> Any:
    return np if isinstance(array, np.ndarray) else sys.modules["cupy"]


def private_view(name: str, array: Any) -> tuple[Any, Access]:
    if isinstance(array, list | tuple) or type(array) in HOST_ARRAYS:
        array = np.asarray(array).view()
        return array, Access(*signature.of_host(array))._replace(home=CPU)
    data, fields = describe(array)
    if fields[HOME] is not CUDA:
        raise TypeError(f"{name} must be a NumPy or CuPy array, not {type(array).__name__}")
    return data.view(), Access(*fields)
