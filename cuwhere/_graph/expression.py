"""`Expression`: NumPy's operators and ufuncs, recorded instead of run."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, NoReturn

import numpy as np

from .._adapters.cupy import empty
from .._adapters.routing import is_instance, plain
from .._plan.access import CPU, DASK, FOREIGN
from .._plan.interrupts import is_interruption
from . import formula
from .annotations import DTypeLike, Order
from .chunks import over_dask
from .evaluate import counted, stored
from .lazy import Lazy
from .node import Node, constant
from .operands import is_foreign_scalar, node_of, operand_of
from .operations import Operand, cast, complex_part
from .statistics import METHODS, statistic
from .ufuncs import OPERATORS, applied, raised
from .views import viewed, whole


def _reading(name: str) -> Callable[..., Any]:
    """A method of arrays that only reads, called on the materialised value."""
    return lambda self, *args, **kwargs: getattr(self.materialize(), name)(*args, **kwargs)


def _reducing(name: str) -> Callable[..., Any]:
    """The same for a reduction, which stores nothing if a pass can take it."""

    def method(self: Expression, *args: object, **kwargs: object) -> Any:
        result = statistic(name, self._node, args, kwargs)
        return _reading(name)(self, *args, **kwargs) if result is None else result

    return method


class Expression(Lazy["Expression"]):
    """A formula over arrays, which `where` and its kin run in one pass. `lazy` makes the first."""

    __module__ = "cuwhere"
    __slots__ = ()
    __pandas_priority__ = 5000  # so that `column + expression` comes here
    _builds = True

    def __init__(self, node: Node) -> None:
        self._node = node

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return self._node.type.shape

    @property
    def dtype(self) -> np.dtype:
        return self._node.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._node.type.size

    @property
    def flags(self) -> Any:
        """Those of its value, which `cupy.zeros_like` asks for."""
        return unwritten(self._node).flags

    def materialize(self) -> Any:
        """Its value as a new array, in one pass."""
        return materialized(self._node)

    def astype(
        self, dtype: DTypeLike, order: Order = "K", casting: str = "unsafe", *, copy: bool = True
    ) -> Expression:
        """As `ndarray.astype`, without `subok` and the order "A"."""
        node = cast(self._node, np.dtype(dtype), order, casting)
        unchanged = not copy and order == "K" and node.type.dtype == self.dtype
        return self if unchanged else Expression(node)

    def __getitem__(self, index: object) -> Any:
        """Another expression for a basic index. Any other is applied to the materialised value."""
        view = whole(self.shape).indexed(index) if self.size == self.size else None  # Dask's NaN
        if view is None:
            return self.materialize()[plain(index)]
        return Expression(viewed(self._node, view))

    @property
    def T(self) -> Expression:
        return Expression(viewed(self._node, whole(self.shape).transposed(range(self.ndim)[::-1])))

    @property
    def real(self) -> Expression:
        return Expression(complex_part(self._node, "real")) if self.dtype.kind == "c" else self

    @property
    def imag(self) -> Expression:
        if self.dtype.kind == "c":
            return Expression(complex_part(self._node, "imag"))
        return Expression(cast(applied(np.logical_and, [self._node, 0]), self.dtype))

    def clip(self, min: object = None, max: object = None, out: object = None) -> Any:
        return np.clip(self, min, max) if out is None else np.clip(self, min, max, out=out)  # type: ignore[call-overload]

    def any(self, *args: object, **kwargs: object) -> Any:
        """It builds no mask, and neither does `all`."""
        if args or kwargs or self._node.type.home is DASK:
            return _reducing("any")(self, *args, **kwargs)
        return counted(self._node) != 0

    def all(self, *args: object, **kwargs: object) -> Any:
        if args or kwargs or self._node.type.home is DASK:
            return _reducing("all")(self, *args, **kwargs)
        return counted(self._node) == self.size

    sum, mean, std, var, min, max = map(_reducing, "sum mean std var min max".split())
    prod, argmin, argmax = map(_reading, "prod argmin argmax".split())
    cumsum, cumprod, round, conj, dot = map(_reading, "cumsum cumprod round conj dot".split())
    copy, ravel, flatten, reshape = map(_reading, "copy ravel flatten reshape".split())
    squeeze, transpose, swapaxes = map(_reading, "squeeze transpose swapaxes".split())
    take, repeat, nonzero, argsort = map(_reading, "take repeat nonzero argsort".split())
    item, tolist, tobytes, conjugate = map(_reading, "item tolist tobytes conjugate".split())

    def _operate(self, function: Callable[..., Any], *values: object) -> Any:
        operands = _operands(values) if function in OPERATORS else None
        if operands is None:
            return _plainly(function, values)
        if function is operator.pow and values[0] is self:
            return Expression(raised(self._node, operands[1]))
        try:
            return _applied(OPERATORS[function], operands, None)
        except TypeError as error:
            is_equality = function in (operator.eq, operator.ne)
            if not is_equality or self._node.type.home is not CPU or is_interruption(error):
                raise
            return started(function(*map(plain, values)))  # arrays answer even without a loop

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: Any) -> Any:
        if method == "__call__" and ufunc.signature is None and kwargs.keys() <= {"dtype"}:
            dtype, operands = kwargs.get("dtype"), _operands(inputs)
            if operands is None:
                return _plainly(lambda *values: ufunc(*values, **kwargs), inputs)
            return _applied(ufunc, operands, None if dtype is None else np.dtype(dtype))
        return super().__array_ufunc__(ufunc, method, *inputs, **kwargs)

    def __array_function__(
        self, func: Callable[..., Any], types: Collection[type], args: Any, kwargs: Any
    ) -> Any:
        is_reduced = func in METHODS and args and args[0] is self
        result = statistic(METHODS[func], self._node, args[1:], kwargs) if is_reduced else None
        return super().__array_function__(func, types, args, kwargs) if result is None else result

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("an Expression cannot change in place; write `a = a + b` for `a += b`")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _refuse
    __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = __imatmul__ = _refuse

    def __reduce__(self) -> tuple[object, ...]:
        return Expression, (None,), formula.flattened([self._node])[0]

    def __setstate__(self, state: Sequence[formula.Entry]) -> None:
        self._node = formula.replayed(state, started)[-1]._node

    def __repr__(self) -> str:
        return formula.text(self._node)


def _operands(values: Sequence[object]) -> list[Operand] | None:
    operands = [v._node if type(v) is Expression else operand_of(v) for v in values]
    return None if None in operands else operands  # type: ignore[return-value]


def _applied(function: np.ufunc, operands: Sequence[Operand], dtype: np.dtype | None) -> Any:
    if function.nout == 1:
        return Expression(applied(function, operands, dtype))
    return tuple(Expression(applied(function, operands, dtype, at)) for at in range(function.nout))


def _plainly(function: Callable[..., Any], values: Sequence[object]) -> Any:
    """Beside a value with its own arithmetic. With a scalar, the result stays an expression."""
    result = function(*plain(values, Lazy))
    is_array = type(result) is np.ndarray or is_instance(result, "dask.array", "Array")
    return started(result) if is_array and any(map(is_foreign_scalar, values)) else result


def started(array: object, *written: object) -> Any:
    """An expression of an array, or of a constant and how it was written. An array that has its
    own `np.where` stays as it is."""
    node = constant(np.asarray(array), *written) if written else node_of(array)
    return array if node.type.home is FOREIGN else Expression(node)


def materialized(node: Node) -> Any:
    """A new array. A Dask array computes nothing yet."""
    return over_dask(_stored_chunk, [node], started) if node.type.home is DASK else stored(node)


def _stored_chunk(value: object) -> object:
    # Dask runs a task on each core already.
    return stored(value._node, threads=1) if isinstance(value, Expression) else value


def as_array(node: Node) -> Any:
    """Its value for another library to read: no copy of a plain leaf."""
    is_at_hand = node.rule is None and not node.type.access.virtual
    return node.data if is_at_hand else materialized(node)


def unwritten(node: Node) -> Any:
    """An array with its shape, dtype and order, whose items are never to be read."""
    access = cast(node, node.type.dtype).type.access
    return materialized(node) if access.home is DASK else empty(access)
