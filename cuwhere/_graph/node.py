"""The typed graph. Building a node computes nothing.

Types and rules are interned, and compared by identity. So an operation that has been met before is
typed by one look-up, and a formula's call is found by another.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._plan.access import CONSTANT, SCALARS, Access
from .._plan.dtypes import spelling
from .._plan.tape import TABLE, Op, Ufunc
from .slicing import Roll, View

CACHED = 2048  # types, and rules of each sort
Constants = dict[tuple[int, int], "Node"]  # Python numbers as operands, by position and id


class Type:
    """A value as the array that it is, or that NumPy would make for it."""

    __slots__ = ("access", "dtype", "home", "shape", "size", "uniform")

    def __init__(self, access: Access, uniform: bool) -> None:
        self.access, self.home, self.dtype = access, access.home, access.dtype
        self.shape, self.size = access.shape, math.prod(access.shape)
        # Whether it comes from single items alone, which a pass reads with stride 0.
        self.uniform = uniform or self.size == 1 or access.home in SCALARS


@functools.lru_cache(maxsize=CACHED)
def type_of(access: Access, uniform: bool, /) -> Type:
    return Type(access, uniform)


class Rule:
    """An operation on operands of given types."""

    __slots__ = ("constants", "op", "order", "reads", "type", "weak")

    def __init__(
        self,
        op: Op | Ufunc,
        reads: Sequence[np.dtype | None],
        result: Type,
        weak: Sequence[int] = (),
        order: str = "K",
        constants: Constants | None = None,
    ) -> None:
        self.op, self.type = op, result
        self.reads = reads  # the dtype that each operand is cast to first, if any
        self.weak = weak  # the operands that were Python numbers
        self.order = order  # of a cast, as it was asked for
        self.constants = {} if constants is None else constants


class Node:
    """A rule over operands, or without a rule a leaf: an array or a constant."""

    __slots__ = ("base", "data", "key", "operands", "rule", "source", "type", "view")

    # Only a leaf has these. A view has the source of its base.
    data: Any  # an `Array` or a `Slot`, or by its access a `Mapped`, a Dask array or a foreign one
    key: Hashable  # equal for two uses of one array; None for a constant, whose uses stay apart
    source: object  # the object that the data came from, or a scalar as it was written
    base: Node | None  # the leaf that is viewed, which is no view itself
    view: View | None  # of that base

    def __init__(self, result: Type, rule: Rule | None, operands: Sequence[Node]) -> None:
        self.type, self.rule, self.operands = result, rule, operands

    def become(self, stored: Node) -> Node:
        """Once its value is in this leaf's array. Whatever reads the node then reads that."""
        self.type, self.rule, self.operands = stored.type, None, ()
        self.data, self.key, self.source = stored.data, stored.key, None
        self.base, self.view = stored.base, stored.view
        return self


def leaf(
    result: Type,
    data: object,
    key: Hashable,
    *,
    source: object = None,
    base: Node | None = None,
    view: View | None = None,
) -> Node:
    node = Node.__new__(Node)
    node.type, node.rule, node.operands = result, None, ()
    node.data, node.key, node.source = data, key, source
    node.base, node.view = base, view
    return node


def constant(item: np.ndarray, source: object) -> Node:
    """`item` has no axes, and nobody else holds it."""
    return leaf(_constant_type(item.dtype, spelling(item.dtype)), item, None, source=source)


@functools.lru_cache(maxsize=128)
def _constant_type(dtype: np.dtype, spelt: Hashable) -> Type:
    return Type(Access(CONSTANT, dtype, spelt), True)


def is_elementwise(node: Node) -> bool:
    """Whether its operands broadcast to its shape, which a table's and a roll's do not."""
    return node.rule is None or not (node.rule.op is TABLE or type(node.rule.op) is Roll)


def in_order(roots: Iterable[Node], enters: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Each node once, after its operands if it `enters` it. A chain may be thousands deep."""
    stack = [*roots][::-1]
    seen: set[Node] = set()
    while stack:
        node = stack[-1]
        waiting = [operand for operand in node.operands if operand not in seen]
        if waiting and (enters is None or enters(node)):
            stack += reversed(waiting)
        elif stack.pop() not in seen:
            seen.add(node)
            yield node
