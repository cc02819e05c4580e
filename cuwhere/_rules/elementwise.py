"""An elementwise operation, into a new array or into one that exists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._cpu import spare
from .._graph.node import Node, Type
from .._graph.operations import Operand, assigned
from .._graph.ufuncs import (
    COSTLY,
    applied,
    by_library,
    cost,
    minds_strides,
    rounds_by_layout,
    weight,
)
from .._plan.access import CUDA
from .._plan.dtypes import is_number
from .._plan.shapes import broadcast_shape
from .._plan.tape import Ufunc
from .._trace.buffers import HUGE, is_writable, write, write_where
from .._trace.cones import STORING
from .._trace.passes import compute_aside
from .._trace.prices import ADDITION_NS, PASS_NS, masked_loop_price
from .._trace.selections import LONG
from .._trace.settle import extract, settle
from .._trace.state import ARRAY_WORK, Buffer, Handle, Trace, current, dtype_of, type_behind
from .._trace.values import is_traced
from .cupy_nodes import saturated
from .gather import Declined, array_of, common_mask, gather, is_selection

Build = Callable[..., Node]
UNLIKE = "an operation on unlike selections"
CAN_RAISE = "an operation that can raise"
BY_LAYOUT = "its last bits depend on how its arrays lie in memory"


def elementwise(trace: Trace, build: Build, *values: object) -> Handle:
    """A new array: what `build` makes of the values' nodes."""
    spent = _extract_the_much_used(trace, values)
    selection, operands = _alike(trace, values)
    node = build(*operands)
    if _store_spread_operands(trace, values, node.type) | _write_before_it_can_raise(trace, node):
        selection, operands = _alike(trace, values)
        node = build(*operands)
    if selection is None and rounds_by_layout(node):
        node = _as_numpy_rounds(trace, build, values)
    _check_deferrable(trace, node, selection)
    check_memory(node.type)
    is_scalar = not (node.type.shape or node.type.home is CUDA) and _is_ufunc(node)
    _compute_if_it_can_raise(trace, node)
    result = trace.pend(node, None if selection is None else selection._buffer.mask)
    result._buffer.is_scalar = is_scalar
    if selection is not None and node.rule:
        result._buffer.spent = spent + weight(node.rule.op, node.type.home is CUDA)
    return result


def truth(trace: Trace, condition: Handle) -> Handle:
    """Its items as a mask."""
    dtype = dtype_of(condition)
    if not is_number(dtype):
        raise Declined("its mask is not of numbers")
    if dtype.kind == "b":
        return condition
    return elementwise(trace, lambda node: applied(np.not_equal, [node, 0]), condition)


def _alike(
    trace: Trace, values: Sequence[object], out: Handle | None = None
) -> tuple[Handle | None, list[Any]]:
    """A selection whose mask they share, if any, and their nodes. Reading may extract some."""
    everything = values if out is None else (*values, out)
    while True:
        selection = common_mask(trace, everything, UNLIKE)
        count = sum(map(is_selection, everything))
        operands = gather(trace, values, out)
        if count == sum(map(is_selection, everything)):
            return selection, operands


def _extract_the_much_used(trace: Trace, values: Sequence[Any]) -> int:
    """A selection may have few items. Returns the most that has been spent on one at full size."""
    selections = [value._buffer for value in values if is_selection(value)]
    for selection in selections:
        selection.spent += 1
        if selection.spent > LONG and selection.mask is not None and not trace.is_recording:
            extract(trace, selection, "a selection that is much used")
    return max([0, *(selection.spent for selection in selections)])


def _store_spread_operands(trace: Trace, values: tuple[object, ...], result: Type) -> bool:
    """A pass would compute each anew for every row that it is broadcast to. A recording leaves
    that to the plan, since it must still find two masks equal that were made of such values."""
    buffers = [value._buffer for value in values if isinstance(value, Handle)]
    spread = [buffer for buffer in buffers if _repays_storing(buffer, result.size)]
    if must_store := bool(spread) and result.home is not CUDA and not trace.is_recording:
        settle(trace, "a value that is broadcast", spread)
    return must_store


def _repays_storing(buffer: Buffer, items: int) -> bool:
    size = buffer.type.size
    if not (buffer.node.rule and buffer.mask is None and 1 < size < items):
        return False
    additions = cost(buffer.node, COSTLY)
    saved = (additions - 1) * (items - size) - STORING * size
    return additions >= COSTLY or saved * ADDITION_NS > 4 * PASS_NS


def _as_numpy_rounds(trace: Trace, build: Build, values: Sequence[object]) -> Node:
    """Return a step for NumPy itself, over arrays that lie as its would. A replay needs one."""
    if not trace.is_recording:
        raise Declined(BY_LAYOUT)
    settle(trace, BY_LAYOUT, [value._buffer for value in values if isinstance(value, Handle)])
    return by_library(build(*gather(trace, values)))


def check_memory(result: Type) -> None:
    """So that NumPy's `MemoryError` comes at the same line. The pages are never touched."""
    if result.size >= HUGE and result.home is not CUDA:
        spare.insisting(np.empty, result.shape, result.dtype)


def _is_ufunc(node: Node) -> bool:
    return node.rule is not None and isinstance(node.rule.op, Ufunc)


def _can_raise(node: Node) -> bool:
    return _is_ufunc(node) and node.rule.op.opaque  # type: ignore[union-attr]


def _check_deferrable(trace: Trace, node: Node, selection: Handle | None) -> None:
    """Decline what is better left to NumPy. CuPy may as well run as a stage of a pass."""
    must_be_ours = node.type.home is CUDA or trace.is_recording
    if not is_traced(node.type.dtype):
        raise Declined(f"its result has the dtype {node.type.dtype}")
    if not ((node.type.shape and node.type.size) or must_be_ours):
        raise Declined("")
    if _can_raise(node) and (selection is not None or not must_be_ours):
        raise Declined("it can raise on its data, or no kernel computes it exactly")


def _compute_if_it_can_raise(trace: Trace, node: Node) -> None:
    """In a pass of its own, so that nothing else is lost."""
    if _can_raise(node):
        compute_aside(trace, CAN_RAISE, [node])
        trace.work += ARRAY_WORK


def _write_before_it_can_raise(trace: Trace, node: Node) -> bool:
    """A replay that raises is not there to make the earlier writes afterwards."""
    if must_write := trace.is_recording and bool(trace.writers) and _can_raise(node):
        settle(trace, CAN_RAISE, trace.writers)
    return must_write


def into(
    trace: Trace, out: Any, where: object, build: Build, *values: object, casting: Any = "same_kind"
) -> Handle:
    """As a ufunc writes `out`: only where `where` is true."""
    check_target(out)
    _extract_the_much_used(trace, values)
    masked = () if where is True else (where, out)
    selection, operands = _alike(trace, (*values, *masked), out)
    if selection is not None and out._buffer.mask is None:
        raise Declined("a selection is written to another array")
    node, like = build(*operands[: len(values)]), type_behind(out)
    if _store_spread_operands(trace, values, like) | _write_before_it_can_raise(trace, node):
        return into(trace, out, where, build, *values, casting=casting)
    if selection is None and rounds_by_layout(node, like):
        if not rounds_by_layout(node) or masked:
            raise Declined(BY_LAYOUT)
        node = _as_numpy_rounds(trace, build, values)
    _check_deferrable(trace, node, selection)
    if node.type is not like:
        _check_fit(node, like, casting)
        if masked and like.dtype.kind == "c" != node.type.dtype.kind:
            raise Declined("NumPy warns as it reads the items that it keeps")
        is_laid_out_alike = node.type.access.strides == like.access.strides
        if (
            node.rule
            and minds_strides(node.rule.op)
            and not (is_laid_out_alike or like.home is CUDA)
        ):
            _decline_if_broadcast(node)
    _compute_if_it_can_raise(trace, node)
    node = saturated(node, like.dtype)
    if masked:
        mask, old = operands[len(values) :]
        trace.saved += masked_loop_price(node)
        write_where(out, checked_mask(mask, like), node, old)
    else:
        write(out, node if node.type is like and node.rule else assigned(node, like))
    return out


def _check_fit(node: Node, like: Type, casting: Any) -> None:
    if node.type.dtype != like.dtype:
        if casting == "unsafe":
            check_cast(node.type.dtype, like.dtype)
        # For NumPy's own error, if the cast is refused.
        sample = np.empty(0, node.type.dtype)
        np.fmax(sample, sample, out=np.empty(0, like.dtype), casting=casting)
    check_shape_and_place(node.type, like)


def check_cast(source: np.dtype, target: np.dtype) -> None:
    loses_imaginary = source.kind == "c" and target.kind not in "cb"
    if loses_imaginary or (source != target and {source.kind, target.kind} & set("mM")):
        raise Declined("the cast can warn or raise")
    observer = current.get().observer
    if observer and observer.leaves_casts and source.kind not in "biu" and target.kind in "iu":
        raise Declined("the cast may be invalid")


def check_shape_and_place(value: Type, like: Type) -> None:
    if value.shape != like.shape and broadcast_shape((value.shape, like.shape)) != like.shape:
        raise ValueError(f"could not broadcast from shape {value.shape} into shape {like.shape}")
    places = {(kind.home is CUDA, kind.access.device) for kind in (value, like)}
    if len(places) > 1 and (value.shape or value.home is CUDA):
        raise Declined("its operands are in different places")


def _decline_if_broadcast(node: Node) -> None:
    """`out` has a say in the strides with which NumPy's loop meets such an operand."""
    if any(operand.type.size > 1 for operand in node.operands[1:]):
        raise Declined("its rounding depends on the layout of out")


def checked_mask(mask: Operand, like: Type) -> Node:
    if not isinstance(mask, Node) or mask.type.dtype.kind != "b":
        raise Declined("its mask is not boolean")
    check_shape_and_place(mask.type, like)
    return mask


def check_target(target: object) -> None:
    if array_of(target)._part:
        raise Declined("it writes to a part of complex items")
    if not is_writable(array_of(target)):
        raise Declined("its target is read-only, unaligned or overlaps itself")
