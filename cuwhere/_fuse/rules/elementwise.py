"""An elementwise operation, into a new array or into one that exists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._graph.node import Node, Type
from ..._graph.operations import Operand, assigned
from ..._graph.ufuncs import (
    COSTLY,
    applied,
    by_library,
    cost,
    minds_strides,
    rounds_by_layout,
    weight,
)
from ..._plan.access import CUDA
from ..._plan.costs import STORING
from ..._plan.dtypes import is_number
from ..._plan.shapes import broadcast_shape
from ..._plan.tape import Ufunc
from ..ir.draft import Declined, Draft, Ref, dtype_of, type_behind
from ..ir.program import Scope
from ..ir.versions import Masked, Selection, Version
from .buffers import is_writable, mask_of, write, write_where
from .cupy_nodes import saturated
from .gather import array_of, gather, is_traced
from .selections import common_mask, extract_the_much_used

Build = Callable[..., Node]
OWN_PASS = 500_000  # additions, which take a few times as long as starting a pass
CAN_RAISE = "an operation that can raise"
BY_LAYOUT = "its last bits depend on how its arrays lie in memory"


def elementwise(log: Draft, build: Build, *values: object) -> Ref:
    """Append a new array: what `build` makes of the values' nodes."""
    spent, mask = extract_the_much_used(log, values), common_mask(log, values)
    node = build(*gather(log, values))
    _store_spread_operands(log, values, node.type)
    if mask is None and rounds_by_layout(node):
        node = _as_numpy_rounds(log, node, values)
    _check_deferrable(log, node, mask)
    if mask is None:
        result = log.pend(node)
    else:
        spent += weight(node.rule.op, node.type.home is CUDA) if node.rule else 0
        result = log.new(Selection(node, node.type, mask, spent=spent))
    result.is_scalar = not (node.type.shape or node.type.home is CUDA) and _is_ufunc(node)
    if _can_raise(node):
        log.compute_at_once(CAN_RAISE, result, scope=Scope.ALONE)
    return result


def truth(log: Draft, condition: Ref) -> Ref:
    """Return its items as a mask."""
    dtype = dtype_of(condition)
    if not is_number(dtype):
        raise Declined("its mask is not of numbers")
    if dtype.kind == "b":
        return condition
    return elementwise(log, lambda node: applied(np.not_equal, [node, 0]), condition)


def _store_spread_operands(log: Draft, values: Sequence[object], result: Type) -> None:
    """See that no costly operand is computed anew for every row that it is broadcast to.

    A static log leaves that to the plan, since it must still find two masks equal that were made
    of such values.
    """
    refs = [v for v in values if isinstance(v, Ref) and v.buffer <= log.last_operand]
    spread = [ref.buffer for ref in refs if _repays_storing(ref.version, result.size)]
    if spread and result.home is not CUDA and not log.mode.is_static:
        log.needs("a value that is broadcast", *spread)


def _repays_storing(version: Version, items: int) -> bool:
    size = version.type.size
    if isinstance(version, Masked) or not (version.node.rule and 1 < size < items):
        return False
    additions = cost(version.node, COSTLY)
    return additions >= COSTLY or (additions - 1) * (items - size) - STORING * size > OWN_PASS


def _as_numpy_rounds(log: Draft, node: Node, values: Sequence[object]) -> Node:
    """Return a step for NumPy itself, over arrays that lie as its would. A replay needs one."""
    if not log.mode.is_static:
        raise Declined(BY_LAYOUT)
    if pending := [v.buffer for v in values if isinstance(v, Ref) and v.version.is_pending]:
        log.needs(BY_LAYOUT, *pending)
    return by_library(node)


def _is_ufunc(node: Node) -> bool:
    return node.rule is not None and isinstance(node.rule.op, Ufunc)


def _can_raise(node: Node) -> bool:
    return _is_ufunc(node) and node.rule.op.opaque  # type: ignore[union-attr]


def _check_deferrable(log: Draft, node: Node, mask: Node | None) -> None:
    """Decline what is better left to the library. A static log has to hold all that it can."""
    is_static = log.mode.is_static
    if not is_traced(node.type.dtype):
        raise Declined(f"its result has the dtype {node.type.dtype}")
    if not ((node.type.shape and node.type.size) or node.type.home is CUDA or is_static):
        raise Declined("")
    if _can_raise(node) and (mask is not None or not is_static):
        raise Declined("it can raise on its data, or no kernel computes it exactly")
    if _can_raise(node) and log.base.writers:  # a replay that raises cannot make them afterwards
        log.needs(CAN_RAISE, *log.base.writers)


def into(
    log: Draft, out: Any, where: object, build: Build, *values: object, casting: Any = "same_kind"
) -> Ref:
    """Write as a ufunc writes `out`: only where `where` is true."""
    check_target(out)
    extract_the_much_used(log, values)
    masked = () if where is True else (where, out)
    selecting = common_mask(log, (*values, *masked, out))
    operands = gather(log, (*values, *masked), out)
    if selecting is not None and mask_of(out) is None:
        raise Declined("a selection is written to another array")
    node, like = build(*operands[: len(values)]), type_behind(out)
    _store_spread_operands(log, values, like)
    if selecting is None and rounds_by_layout(node, like):
        if not rounds_by_layout(node) or masked:
            raise Declined(BY_LAYOUT)
        node = _as_numpy_rounds(log, node, values)
    _check_deferrable(log, node, selecting)
    if node.type is not like:
        _check_fit(log, node, like, casting)
        if masked and like.dtype.kind == "c" != node.type.dtype.kind:
            raise Declined("NumPy warns as it reads the items that it keeps")
        is_laid_out_alike = node.type.access.strides == like.access.strides
        if (
            node.rule
            and minds_strides(node.rule.op)
            and not (is_laid_out_alike or like.home is CUDA)
        ):
            _decline_if_broadcast(node)
    if _can_raise(node):
        log.compute_at_once(CAN_RAISE, out)
    node = saturated(node, like.dtype)
    if masked:
        mask, old = operands[len(values) :]
        write_where(out, checked_mask(mask, like), node, old)
    else:
        write(out, node if node.type is like and node.rule else assigned(node, like))
    return out


def _check_fit(log: Draft, node: Node, like: Type, casting: Any) -> None:
    if node.type.dtype != like.dtype:
        if casting == "unsafe":
            check_cast(log, node.type.dtype, like.dtype)
        # For NumPy's own error, if the cast is refused.
        sample = np.empty(0, node.type.dtype)
        np.fmax(sample, sample, out=np.empty(0, like.dtype), casting=casting)
    check_shape_and_place(node.type, like)


def check_cast(log: Draft, source: np.dtype, target: np.dtype) -> None:
    loses_imaginary = source.kind == "c" and target.kind not in "cb"
    if loses_imaginary or (source != target and {source.kind, target.kind} & set("mM")):
        raise Declined("the cast can warn or raise")
    if log.mode.leaves_casts and source.kind not in "biu" and target.kind in "iu":
        raise Declined("the cast may be invalid")


def check_shape_and_place(value: Type, like: Type) -> None:
    if value.shape != like.shape and broadcast_shape((value.shape, like.shape)) != like.shape:
        raise ValueError(f"could not broadcast from shape {value.shape} into shape {like.shape}")
    places = {(kind.home is CUDA, kind.access.device) for kind in (value, like)}
    if len(places) > 1 and (value.shape or value.home is CUDA):
        raise Declined("its operands are in different places")


def _decline_if_broadcast(node: Node) -> None:
    """Decline an array operand, as `out` has a say in the strides at which NumPy meets it."""
    if any(operand.type.size > 1 for operand in node.operands[1:]):
        raise Declined("its rounding depends on the layout of out")


def checked_mask(mask: Operand, like: Type) -> Node:
    if not isinstance(mask, Node) or mask.type.dtype.kind != "b":
        raise Declined("its mask is not boolean")
    check_shape_and_place(mask.type, like)
    return mask


def check_target(target: object) -> None:
    if array_of(target).part:
        raise Declined("it writes to a part of complex items")
    if not is_writable(array_of(target)):
        raise Declined("its target is read-only, unaligned or overlaps itself")
