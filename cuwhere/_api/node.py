"""The typed graph behind expressions and comparisons. Building a node computes nothing."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .._plan import signature
from .._plan.access import CPU, CUDA, DASK, DEVICE, HOME, SCALAR, Home, Signature
from .._plan.dtypes import PYTHON_NUMBERS, is_modest, is_number, silent_cast, spelling
from .._plan.shapes import broadcast_shape
from .._plan.tape import PROMOTE, Op, Ufunc
from .operands import SIGNATURES, describe_strongly

COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}
# Arithmetic on times may raise on overflow.
_SAFE_ON_TIMES = {*COMPARISONS, np.isnat, np.isnan, np.isfinite, np.maximum, np.minimum}
_HEAVY = 1 << 20


class Leaf:
    """An array or a scalar. `source` is the object given."""

    __slots__ = ("data", "device", "dtype", "home", "shape", "signature", "source", "spelling")
    weight = 1

    def __init__(self, data: Any, fields: Signature, source: Any) -> None:
        self.data, self.signature, self.source = data, fields, source
        self.home, self.dtype, self.spelling, self.shape = fields[:4]
        self.device = fields[DEVICE] if self.home is CUDA else -1
        if self.home is DASK:
            self.shape = data.shape


def identity(data: Any, source: Any) -> Hashable:
    """Two uses are one if this and their signatures are equal. An object that was converted,
    such as a column or a list, may have had other memory at each."""
    if data is source or type(source) in SIGNATURES:
        return id(source)
    return id(source), data.ctypes.data if isinstance(data, np.ndarray) else data.data.ptr


class Node:
    __slots__ = ("device", "dtype", "home", "op", "operands", "shape", "spelling", "weight")

    def __init__(self, op: Op | Ufunc, operands: Sequence[Node | Leaf], dtype: np.dtype) -> None:
        self.op, self.operands, self.dtype = op, operands, dtype
        self.spelling: Hashable = dtype.num if dtype.isbuiltin else spelling(dtype)
        first = operands[0]
        shape, home, device, weight = first.shape, first.home, first.device, first.weight + 1
        for other in operands[1:]:
            weight += other.weight
            if other.home is not SCALAR:
                if (other.home, other.device) != (home, device):
                    home, device = _meeting_place(home, device, other)
                if other.shape != shape:
                    shape = _broadcast(shape, other.shape, home)
        self.shape: tuple[int, ...] = shape
        self.home: Home = home
        self.device: int = device
        # Its size as a tree. A ufunc that may raise counts as huge, so that it meets no short path.
        self.weight: int = (
            _HEAVY if weight > _HEAVY or (type(op) is Ufunc and op.opaque) else weight
        )


def _meeting_place(home: Home, device: int, other: Node | Leaf) -> tuple[Home, int]:
    homes = home, other.home
    if DASK in homes:
        return DASK, -1
    if CPU in homes and CUDA in homes:
        raise TypeError("this operation mixes host and device arrays")
    if min(device, other.device) >= 0:
        raise ValueError(f"operands are on different devices: {device} and {other.device}")
    return other.home, max(device, other.device)


def _broadcast(a: tuple[int, ...], b: tuple[int, ...], home: Home) -> tuple[int, ...]:
    if home is not DASK:
        return broadcast_shape((a, b), "ab")
    from dask.array.core import broadcast_shapes  # extents may be unknown

    return broadcast_shapes(a, b)


def leaf(operand: Any) -> Leaf:
    """Over a view of its own, whose dtype and shape nobody can change afterwards."""
    data, fields = describe_strongly(operand)
    if data is operand and fields[HOME] in (CPU, CUDA, SCALAR):
        data = data.view()
    return Leaf(data, fields, operand)


def constant(item: np.ndarray, source: Any) -> Leaf:
    return Leaf(item, signature.of_host(item), source)


@functools.lru_cache(maxsize=1024)
def _resolve(
    function: np.ufunc, *kinds: Any, dtype: np.dtype | None = None
) -> tuple[tuple[np.dtype, ...], list[tuple[Ufunc, np.dtype]], bool]:
    """The dtypes that a ufunc reads, its results, and whether it is opaque.

    `kinds` has a dtype and its spelling for each array, or a Python number's type twice.
    """
    unknown = (None,) * function.nout
    fixed = (
        {} if dtype is None else {"signature": (None,) * function.nin + (dtype,) * function.nout}
    )
    loop = function.resolve_dtypes((*kinds[::2], *unknown), **fixed)  # type: ignore[arg-type]
    name = function.__name__
    own = getattr(np, name, None) is function or name in ("clip", "_ones_like")
    numeric = all(is_number(d) or d.kind in "fc" for d in loop)
    timely = function in _SAFE_ON_TIMES and all(d.kind in "mMb" for d in loop)
    opaque = not (own and (numeric or timely)) or (function is np.power and loop[0].kind == "i")
    results = [(Ufunc(function, at, opaque), d) for at, d in enumerate(loop[function.nin :])]
    return loop[: function.nin], results, opaque


def applied(
    function: np.ufunc,
    operands: Sequence[Any],
    dtype: np.dtype | None = None,
    convert: Callable[[Any, np.dtype], np.ndarray] = silent_cast,
) -> list[Node]:
    """A node for each result. The operands are nodes, leaves and Python numbers."""
    kinds: list[Any] = []
    for operand in operands:
        kind = type(operand)
        kinds += (kind, kind) if kind in PYTHON_NUMBERS else (operand.dtype, operand.spelling)
    reads, results, opaque = (
        _resolve(function, *kinds) if dtype is None else _resolve(function, *kinds, dtype=dtype)
    )
    if function is np.divmod and not opaque:
        return [applied(part, operands, dtype)[0] for part in (np.floor_divide, np.remainder)]

    arguments: list[Node | Leaf] = []
    for operand, read in zip(operands, reads):
        if type(operand) in PYTHON_NUMBERS:
            try:
                operand = constant(
                    (np.asarray if is_modest(operand) else convert)(operand, read), operand
                )
            except OverflowError:
                return _beyond_range(function, operands, len(arguments), read)
        elif operand.dtype != read and (dtype is not None or not opaque):
            operand = _promoted(operand, read, PROMOTE if dtype is None else Op.ASTYPE_K)
        arguments.append(operand)
    if function is np.power and opaque and _is_natural(arguments[1]):
        results = [(Ufunc(function), results[0][1])]
        arguments = [
            a if a.dtype == reads[0] else _promoted(a, reads[0], PROMOTE) for a in arguments
        ]
    return [Node(op, arguments, result) for op, result in results]


def is_constant(operand: Node | Leaf) -> bool:
    return type(operand) is Leaf and isinstance(operand.source, (*PYTHON_NUMBERS, np.generic))


def _promoted(operand: Node | Leaf, dtype: np.dtype, op: Op) -> Node | Leaf:
    if is_constant(operand):
        return constant(silent_cast(operand.data, dtype), operand.source)  # type: ignore[union-attr]
    return Node(op, (operand,), dtype)


def _is_natural(exponent: Any) -> bool:
    """An integer power raises only for a negative exponent, which a constant shows now."""
    if not (is_constant(exponent) and exponent.dtype.kind in "biu"):
        return False
    if exponent.data < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")
    return True


def _beyond_range(
    function: np.ufunc, operands: Sequence[Any], at: int, read: np.dtype
) -> list[Node]:
    """A Python integer that does not fit is NumPy's error, unless it is compared with integers.
    Then the answer is constant, and is restated with a limit of the dtype."""
    samples = [o if type(o) in PYTHON_NUMBERS else np.zeros(1, o.dtype) for o in operands]
    with np.errstate(all="ignore"):
        answer = function(*samples)
    if function not in COMPARISONS:
        strong = [leaf(o) if type(o) in PYTHON_NUMBERS else o for o in operands]
        return applied(function, strong)
    return applied(np.less_equal if answer else np.greater, [operands[1 - at], np.iinfo(read).max])


def cast(operand: Node | Leaf, dtype: Any, order: str, casting: Any) -> Node:
    """NumPy checks the cast, and completes a dtype such as "U"."""
    if order not in ("K", "C", "F"):
        raise ValueError(f"order must be 'K', 'C' or 'F', not {order!r}")
    dtype = np.dtype(dtype)
    if dtype.shape:
        raise TypeError(f"a cast to {dtype} would add axes; materialize() first")
    if not (casting == "unsafe" and dtype.isbuiltin and dtype.kind in "biufc"):
        sized = np.empty(0, operand.dtype).astype(dtype, casting=casting).dtype
        if (
            operand.dtype.kind in "OSU"
            and sized != dtype
            and (operand.dtype.kind == "O" or dtype.kind in "mM")
        ):
            raise TypeError(f"the size or unit of {dtype} would depend on the data; give it")
        dtype = sized
    return Node(Op(order), (operand,), dtype)
