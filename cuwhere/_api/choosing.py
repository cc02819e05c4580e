"""`where` and `select` of any operands: from the arguments to a node, and to the result."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._adapters.operands import as_weak_list, describe_out
from .._adapters.routing import follows_numpy
from .._graph.annotations import DTypeLike
from .._graph.chunks import over_dask
from .._graph.expression import as_array, started
from .._graph.lowering import Result, lower
from .._graph.node import Node, leaf, type_of
from .._graph.operands import branch_of
from .._graph.operations import Operand, assigned, check_order, chosen, completed
from .._plan.access import CONSTANT, DASK, FOREIGN, Data, Home, Ints
from .._plan.choice import operand_names
from .._plan.dtypes import is_flexible
from .._plan.placement import place_of_out
from .._plan.shapes import check_out_shape
from .._run import Call, run


class Choosing(NamedTuple):
    """The checked arguments of one call. Making it reads no data."""

    operands: list[Operand]
    is_select: bool
    target: Node | None
    dtype: np.dtype | None
    order: str

    def other_library(self) -> tuple[Home, str] | None:
        """If one must serve the call: FOREIGN or DASK, and why."""
        homes = [o.type.home if isinstance(o, Node) else None for o in self.operands]
        for home, words in ((FOREIGN, "has its own np.where"), (DASK, "is a Dask array")):
            if home in homes:
                return (
                    home,
                    f"{operand_names(len(homes), self.is_select)[homes.index(home)]} {words}",
                )
        return None

    def lowered(self, box: Ints | None = None, kernel: str | None = None) -> tuple[Call, Data]:
        """With a box, the target is that corner of the whole."""
        node, target = chosen(self.operands, self.is_select, self.dtype, self.order), self.target
        if target:
            result, out = node.type.access, target.type.access
            home, device = place_of_out(result.home, result.device, out)
            if not box:
                check_out_shape(result.shape, out.shape)
            whole = (result if box else out)._replace(home=home, device=device)
            node = assigned(node, type_of(whole, False))
        return lower([Result(node, target=target)], box, kernel)

    def planned(self, kernel: str | None = None) -> Call:
        """The call alone. It does not depend on a number's value, so none warns or overflows."""
        operands = [o if isinstance(o, Node) else type(o)(0) for o in self.operands]
        return self._replace(operands=operands).lowered(None, kernel)[0]

    def result(self, threads: int | None = None) -> Any:
        library = self.other_library()
        if library is None:
            return run(*self.lowered(), None, threads)[0]
        if library[0] is FOREIGN:
            return _with_foreign(self)
        if self.target:
            raise TypeError("out cannot be used with Dask operands, whose result is lazy")
        finish = functools.partial(_chunk_result, self.is_select, self.dtype, self.order)
        return over_dask(finish, self.operands, started)


def choosing(
    values: Sequence[object],
    is_select: bool = False,
    out: object = None,
    dtype: DTypeLike = None,
    order: str = "K",
) -> Choosing:
    check_order(order)
    asked, target, count = None if dtype is None else np.dtype(dtype), None, len(values) // 2
    if out is not None:
        array, access = describe_out(out, asked)
        asked, target = access.dtype, leaf(type_of(access, False), array, None, source=out)
    if asked is not None and not {list, tuple}.isdisjoint(map(type, values)):
        names = operand_names(len(values), is_select)
        values = [
            as_weak_list(names[at], v, asked) if at >= count and type(v) in (list, tuple) else v
            for at, v in enumerate(values)
        ]
    arguments = Choosing([*map(branch_of, values)], is_select, target, asked, order)
    if asked is not None and is_flexible(asked) and not (target or arguments.other_library()):
        return arguments._replace(dtype=completed(asked, arguments.operands[count:]))
    return arguments


def _chunk_result(is_select: bool, dtype: np.dtype | None, order: str, *values: object) -> object:
    # Dask runs a task on each core already.
    return choosing(values, is_select, None, dtype, order).result(threads=1)


def _with_foreign(arguments: Choosing) -> object:
    """A type with its own `__array_function__` gets NumPy's call, untouched."""
    operands, is_select, target, dtype, order = arguments
    values, count = [*map(_as_given, operands)], len(operands) // 2
    if is_select:
        result = np.select(values[:count], values[count:-1], values[-1])
    else:
        result = np.where(*values)
    if dtype is None and order == "K":
        return result
    if type(result) is not np.ndarray:
        name = "select" if is_select else "where"
        raise TypeError(
            f"out, dtype and order need a plain result, but np.{name} "
            f"returns {type(result).__name__} for these operands"
        )
    if not is_select and all(follows_numpy(type(branch)) for branch in values[1:]):
        values[0] = np.where(values[0], True, False)  # so that scalars stay weak
    else:
        values = [True, result, result]
    return choosing(values, False, target and target.data, dtype, order).result()


def _as_given(operand: Operand) -> Any:
    if not isinstance(operand, Node):
        return operand
    is_scalar = operand.type.home is CONSTANT and isinstance(
        operand.source, bool | str | np.generic
    )
    return operand.source if is_scalar else as_array(operand)
