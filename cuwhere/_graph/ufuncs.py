"""Ufuncs as nodes. NumPy is asked for every dtype, and for which ufunc an operator calls."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np

from .._plan.access import CONSTANT, CPU, CUDA
from .._plan.costs import COSTLY_ON_HOST, DIVIDING, TRANSCENDENTAL
from .._plan.dtypes import BOOL, is_modest, is_number, silent_cast, spelling
from .._plan.interrupts import silent
from .._plan.rounding import depends_on_step, may_depend_on_steps, odd_steps
from .._plan.shapes import as_array, stride_order
from .._plan.special import SPECIAL, is_special, reports_errors
from .._plan.tape import Op, Ufunc
from .node import CACHED, Constants, Node, Rule, Type, constant
from .operations import Operand, OperandType, cast, result_type, types_of

Convert = Callable[[Any, np.dtype], np.ndarray]

OPERATORS: dict[Callable[..., object], np.ufunc] = {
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
COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}
# Arithmetic on times may raise on overflow.
_SAFE_ON_TIMES = {*COMPARISONS, np.isnat, np.isnan, np.isfinite, np.maximum, np.minimum}
COSTLY, DIVISION = 17, 4  # additions
CONSTANTS_KEPT = 64  # for each loop
SHORT_LIST = 32  # np.isin compares with each of up to this many values


def applied(
    function: np.ufunc,
    operands: Sequence[Operand],
    dtype: np.dtype | None = None,
    result: int = 0,
    convert: Convert = silent_cast,
) -> Node:
    """One of a ufunc's results."""
    asked = None if dtype is None else (dtype, spelling(dtype))
    try:
        rule = ufunc_rule(function, result, asked, False, *types_of(operands))
    except TypeError:
        _on_samples(function, operands, dtype, 0)  # NumPy may find another fault first
        raise
    nodes: list[Node] = [*operands]  # type: ignore[list-item]
    for at in rule.weak:
        known = rule.constants.get((at, id(operands[at]))) if convert is silent_cast else None
        try:
            nodes[at] = known or _converted(rule, operands, at, convert)
        except _BeyondRange:
            return _beyond_range(function, operands, at, dtype, result)
    if rule.op.opaque and _is_safe(function, nodes, rule.type):  # type: ignore[union-attr]
        rule = ufunc_rule(function, result, asked, True, *types_of(operands))
    return Node(rule.type, rule, nodes)


@functools.lru_cache(maxsize=CACHED)
def ufunc_rule(
    function: np.ufunc,
    result: int,
    asked: tuple[np.dtype, Hashable] | None,
    is_safe: bool,
    *kinds: OperandType,
) -> Rule:
    """`is_safe` says that it cannot raise this time, although its loop may."""
    described = [(k.dtype, k.access.spelling) if isinstance(k, Type) else (k, k) for k in kinds]
    loop, opaque, constants = _resolved(function, asked, *described)
    reads, dtype = loop[: function.nin], loop[function.nin + result]
    typed = result_type(kinds, "abcdefgh"[: len(kinds)], dtype)
    may_raise = (function is np.power and dtype.kind == "i") or is_special(function)
    opaque |= may_raise and not is_safe
    opaque |= minds_strides(Ufunc(function)) and _is_constant_along_rows(kinds, typed)
    weak = [at for at, kind in enumerate(kinds) if not isinstance(kind, Type)]
    if opaque:  # NumPy casts the arrays itself
        op = Ufunc(function, result, True, asked and asked[0])
        reads_of_weak = [d if at in weak else None for at, d in enumerate(reads)]
        return Rule(op, reads_of_weak, typed, weak, constants=constants)
    if function is np.divmod:
        function, result = (np.floor_divide, np.remainder)[result], 0
    return Rule(
        Ufunc(function, result, False, asked and asked[0]), reads, typed, weak, constants=constants
    )


@functools.lru_cache(maxsize=1024)
def _resolved(
    function: np.ufunc,
    asked: tuple[np.dtype, Hashable] | None,
    *described: tuple[np.dtype | type, Hashable],
) -> tuple[tuple[np.dtype, ...], bool, Constants]:
    """The dtypes of NumPy's loop, whether it can raise or is another library's, and a place for the
    numbers that have been converted for it."""
    unknown = (None,) * function.nout
    fixed = {"signature": (None,) * function.nin + (asked[0],) * function.nout} if asked else {}
    loop = function.resolve_dtypes((*(d for d, _ in described), *unknown), **fixed)  # type: ignore[arg-type]
    name = function.__name__
    own = getattr(np, name, None) is function or name in ("clip", "_ones_like")
    numeric = all(is_number(d) or d.kind in "fc" for d in loop)
    timely = function in _SAFE_ON_TIMES and all(d.kind in "mMb" for d in loop)
    if not ((own or is_special(function)) and (numeric or timely)):
        return loop, True, {}
    # A pass finds the loop by its inputs alone.
    is_hidden = bool(asked) and function.resolve_dtypes((*loop[: function.nin], *unknown)) != loop
    return loop, is_hidden, {}


def minds_strides(op: Op | Ufunc) -> bool:
    """NumPy's `power` and `clip` take other paths for an exponent or a bound of stride 0."""
    return isinstance(op, Ufunc) and op.function.__name__ in ("power", "clip")


def _is_constant_along_rows(kinds: Sequence[OperandType], result: Type) -> bool:
    """Whether such an operand then gets stride 0 is up to NumPy's iterator."""
    if result.home is not CPU or result.dtype.kind in "biu":
        return False
    long = [axis for axis in stride_order(result.access) if result.shape[axis] > 1]
    return bool(long) and any(
        kind.uniform or not as_array(kind.access).broadcast(len(result.shape)).strides[long[-1]]
        for kind in kinds[1:]
        if isinstance(kind, Type) and kind.size > 1
    )


def rounds_by_layout(node: Node, out: Type | None = None) -> bool:
    """Return whether NumPy's last bits for this step may differ from those for dense arrays."""
    rule, like = node.rule, out or node.type
    if rule is None or not isinstance(rule.op, Ufunc) or rule.op.opaque or like.home is not CPU:
        return False
    if not may_depend_on_steps(rule.op.function, tuple(rule.reads)):
        return False
    long = [axis - len(like.shape) for axis in stride_order(like.access) if like.shape[axis] > 1]
    kinds = [*(operand.type for operand in node.operands), like]
    return any(
        depends_on_step(rule.op.function, tuple(rule.reads), at, step)
        for at, (kind, dtype) in enumerate(zip(kinds, [*rule.reads, node.type.dtype]))
        if long and kind.dtype == dtype  # a cast goes through a dense buffer
        for step in odd_steps(kind.shape, kind.access.strides, kind.dtype.itemsize, long[-1])
    )


def by_library(node: Node) -> Node:
    """Return the same ufunc as a call of the array library's, which no pass holds."""
    rule = node.rule
    assert rule and isinstance(rule.op, Ufunc)
    own = Rule(rule.op._replace(opaque=True), rule.reads, rule.type)
    return Node(rule.type, own, node.operands)


class _BeyondRange(Exception):
    """NumPy takes this Python integer, although the loop's dtype does not."""


def _converted(rule: Rule, operands: Sequence[Operand], at: int, convert: Convert) -> Node:
    number, op = operands[at], rule.op
    assert isinstance(op, Ufunc)
    if type(number) is int and not 0 <= number < 128:  # for NumPy's own error, if it has one
        _on_samples(op.function, operands, op.dtype, 0)
    try:
        item = (np.asarray if is_modest(number) else convert)(number, rule.reads[at])  # type: ignore[arg-type]
    except OverflowError:
        raise _BeyondRange from None
    node = constant(item, number)  # it keeps the number, and so its id
    if convert is silent_cast:
        if len(rule.constants) >= CONSTANTS_KEPT:
            rule.constants.clear()
        rule.constants[at, id(number)] = node
    return node


@silent
def _on_samples(
    function: np.ufunc, operands: Sequence[Operand], dtype: np.dtype | None, length: int
) -> Any:
    samples = [np.zeros(length, o.type.dtype) if isinstance(o, Node) else o for o in operands]
    return function(*samples, dtype=dtype)


def _beyond_range(
    function: np.ufunc, operands: Sequence[Operand], at: int, dtype: np.dtype | None, result: int
) -> Node:
    """A comparison's answer is then constant, and is restated as one that the kernels take."""
    if function not in COMPARISONS:
        strong = [o if isinstance(o, Node) else constant(np.asarray(o), o) for o in operands]
        return applied(function, strong, dtype, result)
    (answer,), array = _on_samples(function, operands, dtype, 1), operands[1 - at]
    return applied(np.equal if answer else np.not_equal, [array, array])


def _is_safe(function: np.ufunc, operands: Sequence[Node], result: Type) -> bool:
    if function is np.power:
        return result.dtype.kind == "i" and _is_natural(operands[1], result)
    return is_special(function) and not reports_errors()


def _is_natural(exponent: Node, result: Type) -> bool:
    """An integer power raises only for a negative exponent, which a constant shows now."""
    if exponent.type.home is not CONSTANT or exponent.type.dtype.kind not in "biu":
        return False
    if exponent.data < 0 and result.size:
        raise ValueError("Integers to negative integer powers are not allowed.")
    return True


def weight(op: Op | Ufunc, on_device: bool = False) -> int:
    """In additions. A device would rather repeat a step, as a CUDA graph can have no temporary."""
    name = str(op)
    if name in TRANSCENDENTAL or name in SPECIAL:
        return COSTLY
    if on_device:
        return 1
    if name in COSTLY_ON_HOST:
        return COSTLY
    return DIVISION if name in DIVIDING else 1


def cost(root: Node, limit: int, stored: Collection[Node] = ()) -> int:
    """Roughly, in additions for each item. The count stops once it is over the limit."""
    total, nodes, seen = 0, [root], {*stored}
    for node in nodes:
        if node.rule is None or node in seen or total > limit:
            continue
        seen.add(node)
        nodes += node.operands
        if str(node.rule.op) == "power" and node.operands[1].type.size > 1:
            return limit + 1  # in a slice the exponent could be one item, and round otherwise
        total += weight(node.rule.op, node.type.home is CUDA)
    return total


class _Spy(np.ndarray):
    """An empty array that answers a ufunc with that ufunc and its inputs."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **_: object) -> object:  # type: ignore[override]
        return ufunc, inputs


def _as_spied(node: Node, ufunc: np.ufunc, inputs: Sequence[Any]) -> Node:
    spy, *others = inputs
    if spy.dtype != node.type.dtype:  # NumPy 2.0 casts integers before it squares them
        node = cast(node, spy.dtype)
    return applied(ufunc, [node, *others])


def raised(base: Node, exponent: Operand) -> Node:
    """`base ** exponent`, which NumPy turns into `square`, `sqrt` and others for some scalars."""
    if isinstance(exponent, Node) and exponent.type.home is not CONSTANT:
        return applied(np.power, [base, exponent])
    number: Any = exponent
    if isinstance(exponent, Node):  # NumPy 2.0 warns of its own bool
        number = exponent.source if type(exponent.source) is bool else exponent.data[()]
    ufunc, inputs = _spied_power(base.type.dtype, number)
    return _as_spied(base, ufunc, [inputs[0], exponent][: len(inputs)])


@functools.lru_cache(maxsize=256, typed=True)
def _spied_power(dtype: np.dtype, exponent: Any) -> Any:
    return _Spy(0, dtype) ** exponent


def clipped(node: Node, *limits: Operand | None, **named: Operand | None) -> Node:
    """`np.clip`, which calls another ufunc if a limit is absent or cannot be reached."""
    return _as_spied(node, *np.clip.__wrapped__(_Spy(0, node.type.dtype), *limits, **named))  # type: ignore[attr-defined]


def is_among(node: Node, values: np.ndarray, invert: bool) -> Node | None:
    """`np.isin`, for a short list of numbers."""
    if values.size > SHORT_LIST or not (is_number(values.dtype) and is_number(node.type.dtype)):
        return None
    test, join = (np.not_equal, np.logical_and) if invert else (np.equal, np.logical_or)
    tests = [applied(test, [node, constant(np.array(value), value)]) for value in values.flat]
    if not tests:
        tests = [applied(np.logical_or if invert else np.logical_and, [node, int(invert)])]
    return cast(functools.reduce(lambda a, b: applied(join, [a, b]), tests), BOOL, "C")
