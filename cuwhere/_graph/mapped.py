"""The base of `Bits` and of projections: one array behind an address formula."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from .._adapters.operands import describe
from .._adapters.routing import own_array
from .._adapters.wrap import HOST_ARRAYS
from .._plan import signature
from .._plan.access import CPU, CUDA, Access, Array
from .evaluate import stored
from .lazy import Lazy
from .node import Node, leaf, type_of
from .views import View, whole


class Mapped(Lazy[Any]):
    """`array` is a private view, so that the bounds checked at construction stay true."""

    def __init__(self, array: Array, access: Access) -> None:
        self.array, self._access = array, access
        self.shape: tuple[int, ...] = access.shape
        self.dtype: np.dtype = access.dtype

    @property
    def _node(self) -> Node:  # type: ignore[override]
        """Not kept, as the cycle would hold on to the array."""
        return leaf(type_of(self._access, False), self, id(self), source=self)

    def materialize(self) -> Any:
        return stored(self._node)

    def expand(self) -> Array:
        """The same, by the array library."""
        raise NotImplementedError

    def _window(self, spans: Sequence[range]) -> Mapped:
        """The part that lies in one range of each axis."""
        return self._viewed(whole(self.shape).indexed(tuple(slice(s.start, s.stop) for s in spans)))  # type: ignore[arg-type]

    def _viewed(self, view: View) -> Mapped:
        """Over the least window that holds it, since that is what `expand` makes."""
        ends = [sorted((span[0], span[-1])) if span else (0, -1) for span in view.spans()]
        window = self._window([range(low, high + 1) for low, high in ends])
        starts = tuple(start - low for start, (low, _) in zip(view.starts, ends))
        return Viewed(window, view._replace(starts=starts))


class Viewed(Mapped):
    """A slice or a transpose of another."""

    def __init__(self, base: Mapped, view: View) -> None:
        self._base, self._view = base, view
        super().__init__(base.array, view.moved(base._access))

    def expand(self) -> Array:
        return self._view.of(self._base.expand()).copy()

    def _viewed(self, view: View) -> Mapped:
        return self._base._viewed(self._view.then(view))

    def __reduce__(self) -> tuple[object, ...]:
        """As the array that it stands for, so that no stored data names this class."""
        return namespace(self.array).asarray, (self.materialize(),)

    def __repr__(self) -> str:
        return f"<{self.shape} view of {self._base!r}>"


def namespace(array: Array) -> ModuleType:
    return np if isinstance(array, np.ndarray) else sys.modules["cupy"]


def private_view(name: str, array: Any) -> tuple[Array, Access]:
    array = own_array(array)
    if isinstance(array, list | tuple) or type(array) in HOST_ARRAYS:
        array = np.asarray(array).view()
        return array, signature.of_host(array)._replace(home=CPU)
    data, access = describe(array)
    if access.home is not CUDA:
        raise TypeError(f"{name} must be a NumPy or CuPy array, not {type(array).__name__}")
    return data.view(), access
