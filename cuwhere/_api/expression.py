"""`lazy` and `Expression`: NumPy's operators and ufuncs, recorded instead of run."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn, overload

import numpy as np

from .._adapters.routing import plain, routes
from .._adapters.wrap import HOST_ARRAYS
from .._plan import signature
from .._plan.access import CPU, FOREIGN, HOME, SCALARS, WEAK
from .._plan.dtypes import BOOL, PYTHON_NUMBERS
from .._plan.tape import Op, Sink
from . import formula
from .execute import execute
from .lazy import Lazy
from .node import Leaf, Node, applied, cast, leaf
from .operands import describe
from .small import computed
from .types import DTypeLike, Order

SHORT_LIST = 32  # np.isin compares with each of up to this many values

UFUNCS: dict[Callable[..., Any], np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    divmod: np.divmod,
    operator.pow: np.power,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.abs: np.absolute,
    operator.invert: np.invert,
}


@overload
def lazy(array: object, /) -> Expression: ...
@overload
def lazy(array: object, other: object, /, *more: object) -> tuple[Expression, ...]: ...
def lazy(*arrays: Any) -> Any:
    """Each array as an `Expression`, on which operators and ufuncs compute nothing."""
    if not arrays:
        raise TypeError("lazy takes at least one array")
    expressions = []
    for array in arrays:
        node = array._node if isinstance(array, Lazy) else leaf(array)
        if node.home is FOREIGN:
            raise TypeError(f"lazy cannot take {type(array).__name__}, which has its own np.where")
        expressions.append(Expression(node))
    return expressions[0] if len(arrays) == 1 else tuple(expressions)


def operand_of(value: Any, converts: bool = True) -> Any:
    """A node, a leaf or a Python number; None if the value's own arithmetic would be lost.
    `converts` lets a pandas column, for one, be its values."""
    kind = type(value)
    if kind in PYTHON_NUMBERS:
        return value
    if kind is np.ndarray:
        return Leaf(value.view(), signature.of_host(value), value)
    if isinstance(value, Lazy):
        return None if (node := value._node).home is FOREIGN else node
    own_arithmetic = kind not in HOST_ARRAYS and hasattr(kind, "__array_ufunc__")
    data, fields = describe(value)
    if fields[HOME] is FOREIGN:
        return None
    if (
        own_arithmetic
        and isinstance(data, np.ndarray)
        and (isinstance(value, np.ndarray) or not converts)
    ):
        return None
    if fields[HOME] is WEAK:
        return leaf(data) if type(data) is bool else data
    return Leaf(data.view() if data is value and hasattr(data, "strides") else data, fields, value)


def _applied(function: np.ufunc, values: Any, dtype: Any = None) -> Any:
    operands = [*map(operand_of, values)]
    if None in operands:
        return NotImplemented
    nodes = applied(function, operands, dtype)
    return Expression(nodes[0]) if len(nodes) == 1 else tuple(map(Expression, nodes))


class Expression(Lazy["Expression"]):
    """A formula over arrays, which `where` and its kin run in one pass. `lazy` makes the first."""

    __module__ = "cuwhere"
    __slots__ = ()
    __pandas_priority__ = 5000  # so that `column + expression` comes here
    _builds = True

    def __init__(self, node: Node | Leaf) -> None:
        self._node = node

    @property
    def shape(self) -> tuple[int, ...]:
        return self._node.shape

    @property
    def dtype(self) -> np.dtype:
        return self._node.dtype

    @property
    def ndim(self) -> int:
        return len(self._node.shape)

    def materialize(self) -> Any:
        """Its value as a new array, in one pass."""
        if isinstance(self._node, Node) and (small := computed((self,))):
            return small[0]
        return execute(Sink.STORE, (self,))

    def astype(
        self, dtype: DTypeLike, order: Order = "K", casting: str = "unsafe", *, copy: bool = True
    ) -> Expression:
        """As `ndarray.astype`, without `subok` and the order "A"."""
        node = cast(self._node, dtype, order, casting)
        unchanged = not copy and order == "K" and node.dtype == self.dtype
        return self if unchanged else Expression(node)

    def _operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        if function is operator.pow and operands[0] is self and _is_scalar(operands[1]):
            return _Spy.of(self) ** operands[1]
        try:
            result = _applied(UFUNCS[function], operands) if function in UFUNCS else NotImplemented
        except TypeError:
            if function not in (operator.eq, operator.ne) or self._node.home is not CPU:
                raise
            return lazy(function(*map(plain, operands)))  # arrays answer even without a loop
        return function(*map(plain, operands)) if result is NotImplemented else result

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__" and ufunc.signature is None and kwargs.keys() <= {"dtype"}:
            dtype = kwargs.get("dtype")
            result = _applied(ufunc, inputs, None if dtype is None else np.dtype(dtype))
            if result is not NotImplemented:
                return result
        return super().__array_ufunc__(ufunc, method, *inputs, **kwargs)

    def _refuse(self, _: object) -> NoReturn:
        raise TypeError("an Expression cannot change in place; write `a = a + b` for `a += b`")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _refuse
    __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = __imatmul__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return Expression, (None,), formula.flattened(self._node)

    def __setstate__(self, state: Any) -> None:
        self._node = formula.rebuilt(state)

    def __repr__(self) -> str:
        return formula.text(self._node)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, (*PYTHON_NUMBERS, np.generic))


class _Spy(np.ndarray):
    """An empty array in an expression's place, to learn which ufunc this NumPy calls for `** 2`
    or for `np.clip`."""

    expression: Expression

    @classmethod
    def of(cls, expression: Expression) -> _Spy:
        spy = cls(0, expression.dtype)
        spy.expression = expression
        return spy

    def __array_finalize__(self, parent: Any) -> None:
        if isinstance(parent, _Spy):  # NumPy 2.0 casts integers before it squares them
            self.expression = parent.expression.astype(self.dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> Any:  # type: ignore[override]
        return ufunc(*(i.expression if isinstance(i, _Spy) else i for i in inputs))


@routes(np.clip)
def _np_clip(a: Any, *limits: Any, **kwargs: Any) -> Any:
    builds = any(isinstance(value, Expression) for value in (a, *limits, *kwargs.values()))
    named = kwargs.keys() <= {"a_min", "a_max", "min", "max"}
    if not (builds and named and len(limits) <= 2) or operand_of(a) is None:
        return NotImplemented
    return np.clip.__wrapped__(_Spy.of(lazy(a)), *limits, **kwargs)  # type: ignore[attr-defined]


@routes(np.isin)
def _np_isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    **kwargs: Any,
) -> Any:
    if kwargs or not isinstance(element, Expression) or isinstance(test_elements, Lazy):
        return NotImplemented
    data, fields = describe(test_elements)
    if fields[HOME] not in (CPU, *SCALARS):
        return NotImplemented
    values = np.ravel(data)
    if values.size > SHORT_LIST or not {values.dtype.kind, element.dtype.kind} <= set("biufcV"):
        return NotImplemented
    test, join = (np.not_equal, np.logical_and) if invert else (np.equal, np.logical_or)
    tests = [test(element, value) for value in values]
    result: Any = (
        functools.reduce(join, tests)
        if tests
        else (np.logical_or if invert else np.logical_and)(element, invert)
    )
    return Expression(Node(Op.ASTYPE_C, (result._node,), BOOL))
