"""The base of every operand that is read inside the pass instead of being built."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Collection, Iterator
from typing import Any, Generic, NoReturn, TypeVar

import numpy as np

from .._adapters.cupy import is_asnumpy, numpy_function
from .._adapters.operations import route_of
from .._adapters.routing import StandIn, all_served, call_plainly, plain
from .._plan.access import Array
from .node import Node

R = TypeVar("R")  # what an operator gives

Binary = Callable[[Any, Any], object]

# These write into their first argument, which would be a copy that nobody sees.
_WRITERS = {np.copyto, np.putmask, np.place, np.put, np.put_along_axis, np.fill_diagonal}


def _binary(function: Binary, step: int = 1) -> Callable[[Lazy[R], object], R]:
    return lambda self, other: self._operate(function, *(self, other)[::step])


def _both(function: Binary) -> tuple[Callable[[Lazy[R], object], R], ...]:
    return _binary(function), _binary(function, -1)


def _unary(function: Callable[[Any], object]) -> Callable[[Lazy[R]], R]:
    return lambda self: self._operate(function, self)


class Lazy(StandIn, Generic[R]):
    """Operators and NumPy's functions see the plain array, unless an Expression takes part."""

    __slots__ = ("__weakref__", "_node")
    _node: Node
    shape: tuple[int, ...]
    _builds = False  # whether operators give expressions

    def materialize(self) -> Any:
        """The plain array that this stands for."""
        raise NotImplementedError

    def _plain(self) -> Any:
        return self.materialize()

    def _operate(self, function: Callable[..., Any], *operands: object) -> Any:
        if any(isinstance(operand, Lazy) and operand._builds for operand in operands):
            return NotImplemented
        return function(*plain(operands, Lazy))

    __add__, __radd__ = _both(operator.add)
    __sub__, __rsub__ = _both(operator.sub)
    __mul__, __rmul__ = _both(operator.mul)
    __truediv__, __rtruediv__ = _both(operator.truediv)
    __floordiv__, __rfloordiv__ = _both(operator.floordiv)
    __mod__, __rmod__ = _both(operator.mod)
    __divmod__, __rdivmod__ = _both(divmod)
    __pow__, __rpow__ = _both(operator.pow)
    __matmul__, __rmatmul__ = _both(operator.matmul)
    __and__, __rand__ = _both(operator.and_)
    __or__, __ror__ = _both(operator.or_)
    __xor__, __rxor__ = _both(operator.xor)
    __lshift__, __rlshift__ = _both(operator.lshift)
    __rshift__, __rrshift__ = _both(operator.rshift)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)  # type: ignore[assignment]
    __neg__, __pos__ = _unary(operator.neg), _unary(operator.pos)
    __abs__, __invert__ = _unary(operator.abs), _unary(operator.invert)
    __hash__ = object.__hash__

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        """With `__len__`, this makes pandas take it for a column and not for one item."""
        return iter(self.materialize())

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self!r} has no truth value; pass it to where() or materialize() it")

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError(f"{self!r} cannot become an array without a copy")
        array = self.materialize()
        is_wanted_here = hasattr(array, "get") and is_asnumpy(sys._getframe(1))
        return np.asarray(array.get() if is_wanted_here else array, dtype)

    def __cupy_get_ndarray__(self) -> Array:
        return sys.modules["cupy"].asarray(self.materialize())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: Any) -> Any:
        _refuse_writes(*kwargs.get("out", ()), *inputs[: method == "at"])
        if not self._builds and any(isinstance(i, Lazy) and i._builds for i in inputs):
            return NotImplemented
        return call_plainly(getattr(ufunc, method), inputs, kwargs, Lazy)  # wrapped stays wrapped

    def __cupy_override_elementwise_kernel__(
        self, kernel: Any, *args: object, **kwargs: Any
    ) -> Any:
        _refuse_writes(*args[kernel.nin :], kwargs.get("out"))
        function = numpy_function(kernel)
        builds = any(isinstance(a, Lazy) and a._builds for a in args)
        if builds and function is not None and len(args) == kernel.nin and "out" not in kwargs:
            if function is np.where:
                return self.__array_function__(np.where, (), args, {})
            builder = next(a for a in args if isinstance(a, Lazy) and a._builds)
            return builder.__array_ufunc__(function, "__call__", *args, **kwargs)
        return call_plainly(kernel, args, kwargs)

    def __array_function__(
        self, func: Callable[..., Any], types: Collection[type], args: Any, kwargs: Any
    ) -> Any:
        route = route_of(func)
        if route and all_served(types, ("cupy", "ndarray"), ("dask.array", "Array")):
            result = route(*args, **kwargs)
            if result is not NotImplemented:
                return result
        _refuse_writes(kwargs.get("out"), *args[: func in _WRITERS])
        return call_plainly(func, args, kwargs)


def _refuse_writes(*targets: object) -> None:
    for target in targets:
        if isinstance(target, Lazy):
            raise TypeError(f"{target!r} cannot be written to; materialize() it first")
