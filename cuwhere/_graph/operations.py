"""Casts and choices as nodes, and what every operation's type follows from."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._plan import dtypes
from .._plan.access import (
    CONSTANT,
    CPU,
    CUDA,
    DASK,
    SCALAR,
    WEAK,
    Access,
    Ints,
    dense_strides,
)
from .._plan.choice import Choice, operand_names
from .._plan.dtypes import spelling
from .._plan.placement import meeting_place
from .._plan.shapes import broadcast_shape, memory_order, stride_order
from .._plan.tape import CAST, CHOOSE, Op
from .node import CACHED, Node, Rule, Type, constant, type_of

Operand: TypeAlias = Node | int | float | complex
OperandType: TypeAlias = Type | type  # of a node, or of a Python number


_WEAK = {kind: Access(WEAK, np.dtype(kind)) for kind in dtypes.PYTHON_NUMBERS}


def access_of(kind: OperandType) -> Access:
    return kind.access if isinstance(kind, Type) else _WEAK[kind]


def types_of(operands: Sequence[Operand]) -> list[OperandType]:
    return [o.type if type(o) is Node else type(o) for o in operands]


def result_type(
    kinds: Sequence[OperandType], names: Sequence[str], dtype: np.dtype, order: str = "K"
) -> Type:
    """Of an elementwise operation. Raises unless the operands broadcast and are in one place."""
    operands = [*map(access_of, kinds)]
    home, device = meeting_place(operands, names)
    shapes = [operand.shape for operand in operands]
    if home is DASK:
        from dask.array.core import broadcast_shapes  # extents may be unknown

        return type_of(Access(DASK, dtype, spelling(dtype), broadcast_shapes(*shapes)), False)
    shape = broadcast_shape(shapes, names)
    uniform = all([kind.uniform for kind in kinds if isinstance(kind, Type)])
    like = Access(home, dtype, shape=shape, device=device)
    return new_array_type(like, dtype, memory_order(order, len(shape), operands), uniform)


def new_array_type(like: Access, dtype: np.dtype, axes: Ints, uniform: bool) -> Type:
    """With the place and shape of `like`."""
    home = like.home if like.home in (CUDA, DASK) else CPU if like.shape else SCALAR
    strides = () if home is DASK else dense_strides(like.shape, dtype.itemsize or 1, axes)
    return type_of(Access(home, dtype, spelling(dtype), like.shape, strides, like.device), uniform)


def check_order(order: str) -> None:
    if order not in ("K", "C", "F"):
        raise ValueError(f"order must be 'K', 'C' or 'F', not {order!r}")


def cast(operand: Node, dtype: np.dtype, order: str = "K", casting: str = "unsafe") -> Node:
    """As `astype`: NumPy checks the cast, and completes a dtype such as "U"."""
    rule = _cast_rule(operand.type, dtype, spelling(dtype), order, casting)
    return Node(rule.type, rule, (operand,))


@functools.lru_cache(maxsize=CACHED)
def _cast_rule(source: Type, dtype: np.dtype, _: Hashable, order: str, casting: str) -> Rule:
    check_order(order)
    if dtype.shape:
        raise TypeError(f"a cast to {dtype} would add axes; materialize() first")
    if not (casting == "unsafe" and dtype.isbuiltin and dtype.kind in "biufc"):
        sized = np.empty(0, source.dtype).astype(dtype, casting=casting).dtype  # type: ignore[call-overload]
        kind = source.dtype.kind
        if sized != dtype and (kind == "O" or (kind in "SU" and dtype.kind in "mM")):
            raise TypeError(f"the size or unit of {dtype} would depend on the data; give it")
        dtype = sized
    result = new_array_type(source.access, dtype, axes_of_copy(source, order), source.uniform)
    return Rule(CAST, (None,), result, order=order)


def axes_of_copy(source: Type, order: str) -> Ints:
    if order == "K" and source.home is not DASK:
        return stride_order(source.access)
    return memory_order("F" if order == "F" else "C", len(source.shape), ())


def assigned(operand: Node, like: Type) -> Node:
    """What an array of that type holds after `array[...] = operand`. Nothing is checked."""
    rule = _assigning_rule(CAST, like, operand.type.uniform)
    return Node(rule.type, rule, (operand,))


def assigned_where(mask: Node, operand: Node, old: Node, like: Type) -> Node:
    """The same where the mask is true, for an array that held `old`."""
    if not like.dtype.isnative:  # so that only the last step is one that no kernel takes
        native = type_of(like.access._replace(dtype=like.dtype.newbyteorder("=")), False)
        return assigned(assigned_where(mask, operand, old, native), like)
    uniform = mask.type.uniform and operand.type.uniform and old.type.uniform
    rule = _assigning_rule(CHOOSE, like, uniform)
    return Node(rule.type, rule, (mask, operand, old))


@functools.lru_cache(maxsize=CACHED)
def _assigning_rule(op: Op, like: Type, uniform: bool) -> Rule:
    reads = (None,) if op is CAST else (None, like.dtype, like.dtype)
    return Rule(op, reads, type_of(like.access, uniform))


def complex_part(operand: Node, name: str) -> Node:
    """The "real" or "imag" of a complex value."""
    rule = _part_rule(operand.type, name)
    return Node(rule.type, rule, (operand,))


@functools.lru_cache(maxsize=128)
def _part_rule(source: Type, name: str) -> Rule:
    dtype = np.empty(0, source.dtype).real.dtype.newbyteorder("=")
    result = new_array_type(source.access, dtype, axes_of_copy(source, "K"), source.uniform)
    return Rule(Op(name), (source.dtype.newbyteorder("="),), result)


def chosen(
    operands: Sequence[Operand],
    is_select: bool = False,
    dtype: np.dtype | None = None,
    order: str = "K",
) -> Node:
    """`np.where` of a condition and two branches, or `np.select` of n conditions, n choices and a
    default. The first true condition wins."""
    spelt = None if dtype is None else spelling(dtype)
    choice, rule = _choice_rule(is_select, dtype, spelt, order, *types_of(operands))
    nodes: list[Node] = [*operands]  # type: ignore[list-item]
    if choice.scalars:
        scalars = [_scalar(operands[at]) for at in choice.scalars]
        for at, scalar, item in zip(choice.scalars, scalars, choice.items(scalars)):
            nodes[at] = constant(item, scalar)
    count, result = len(nodes) // 2, nodes[-1]
    for at in reversed(range(count)):
        result = Node(rule.type, rule, (nodes[at], nodes[count + at], result))
    return result


def _scalar(operand: Operand) -> object:
    if not isinstance(operand, Node):
        return operand
    return operand.source if isinstance(operand.source, np.number | np.bool_) else operand.data


@functools.lru_cache(maxsize=CACHED)
def _choice_rule(
    is_select: bool, dtype: np.dtype | None, spelt: Hashable, order: str, *kinds: OperandType
) -> tuple[Choice, Rule]:
    names = operand_names(len(kinds), is_select)
    outlines = [access_of(kind)[:3] for kind in kinds]
    choice = _choice(is_select, dtype, spelt, *outlines)
    order = "C" if is_select and order == "K" else order  # as np.select, whatever its operands
    result = result_type(kinds, names, choice.dtype, order)
    return choice, Rule(CHOOSE, (None, choice.dtype, choice.dtype), result)


@functools.lru_cache(maxsize=256)
def _choice(
    is_select: bool, dtype: np.dtype | None, _: Hashable, *outlines: tuple[Any, ...]
) -> Choice:
    """An outline is an operand's home, dtype and spelling."""
    operands = [Access(*outline) for outline in outlines]
    strict = meeting_place(operands, operand_names(len(operands), is_select))[0] is CUDA
    scalars = [at for at, operand in enumerate(operands) if operand.home in (WEAK, CONSTANT)]
    return Choice(operands, scalars, dtype, is_select, strict)


def completed(dtype: np.dtype, branches: Sequence[Operand]) -> np.dtype:
    """A bare "U" or "M8", with the size or unit that these branches need."""
    samples = [
        np.empty(0, b.type.dtype)
        if isinstance(b, Node) and b.type.home is not CONSTANT
        else _scalar(b)
        for b in branches
    ]
    sized = np.result_type(*(dtypes.silent_cast(sample, dtype).dtype for sample in samples))
    return sized.newbyteorder(dtype.byteorder)
