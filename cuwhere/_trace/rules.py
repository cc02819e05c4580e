"""Elementwise operations and assignment, deferred. Each may raise `Declined`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from .._graph.node import Node, Type, constant
from .._graph.operations import Operand, assigned, assigned_where
from .._graph.ufuncs import applied, minds_strides
from .._plan.access import CUDA, Array
from .._plan.shapes import broadcast_shape
from .._plan.tape import Ufunc
from .buffers import extract, is_writable, write
from .gather import (
    Declined,
    common_mask,
    gather,
    is_number_object,
    is_own,
    is_plain_array,
    is_traced,
)
from .settle import computed_now, settle
from .state import Handle, Memory, Trace, leaf_over, type_behind

Build = Callable[..., Node]


def elementwise(trace: Trace, build: Build, *values: object) -> Handle:
    """A new array: what `build` makes of the values' nodes."""
    selection = common_mask(trace, values, "an operation on unlike selections")
    operands, at_once = gather(trace, values)
    node = build(*operands)
    if _must_run_now(trace, node, selection):
        return trace.adopt(computed_now(trace, node), Memory())
    result = trace.pend(node, None if selection is None else selection._buffer.mask)
    if not (node.type.shape or node.type.home is CUDA) and isinstance(node.rule.op, Ufunc):  # type: ignore[union-attr]
        trace.scalars.add(result._buffer)
    if at_once:
        settle(trace, "an operand in plain memory", [result._buffer])
    return result


def _must_run_now(trace: Trace, node: Node, selection: Handle | None) -> bool:
    """Declines what is better left to the library, unless that is CuPy, whose errors differ."""
    if not is_traced(node.type.dtype):
        raise Declined(f"its result has the dtype {node.type.dtype}")
    if not ((node.type.shape and node.type.size) or node.type.home is CUDA or trace.is_recording):
        raise Declined("its result is a scalar, or empty")
    op = node.rule and node.rule.op
    if not (isinstance(op, Ufunc) and op.opaque):
        return False
    if selection is not None or not (node.type.home is CUDA or trace.is_recording):
        raise Declined("it can raise on its data, or no kernel computes it exactly")
    return True


def ufunc(
    trace: Trace,
    function: np.ufunc,
    *inputs: object,
    out: Sequence[object] = (),
    where: object = True,
    dtype: Array = None,
) -> Array:
    asked = None if dtype is None else np.dtype(dtype)
    if function.signature or (function.nout > 1 and (out or function is not np.divmod)):
        raise Declined("no pass holds it")
    if function.nout > 1:
        builds = (functools.partial(_applied, function, asked, at) for at in range(function.nout))
        return tuple(elementwise(trace, build, *inputs) for build in builds)
    build = functools.partial(_applied, function, asked, 0)
    if out and out[0] is not None:
        return into(trace, out[0], where, build, *inputs)
    if where is not True:
        raise Declined("it has where= without out=")
    return elementwise(trace, build, *inputs)


def _applied(function: np.ufunc, dtype: np.dtype | None, at: int, *operands: Operand) -> Node:
    return applied(function, operands, dtype, at)


def into(trace: Trace, out: Array, where: object, build: Build, *values: object) -> Handle:
    """As a ufunc writes `out`: under the rule "same_kind", and only where `where` is true."""
    check_target(trace, out)
    masked = () if where is True else (where, out)
    selection = common_mask(trace, (*values, *masked, out), "an operation on unlike selections")
    if selection is not None and out._buffer.mask is None:
        raise Declined("a selection is written to another array")
    operands, at_once = gather(trace, (*values, *masked), out)
    node, like = build(*operands[: len(values)]), type_behind(out)
    if _must_run_now(trace, node, selection):
        node = leaf_over(computed_now(trace, node))
    if node.type is not like:
        _check_fit(node, like)
        is_laid_out_alike = node.type.access.strides == like.access.strides
        if node.rule and minds_strides(node.rule.op) and not is_laid_out_alike:
            _decline_if_broadcast(node)
    if masked:
        mask, old = operands[len(values) :]
        node = assigned_where(_checked_mask(mask, like), node, old, like)  # type: ignore[arg-type]
    elif node.type is not like:
        node = assigned(node, like)
    defer_write(trace, out, node, at_once)
    return out


def _check_fit(node: Node, like: Type) -> None:
    if node.type.dtype != like.dtype:
        # For NumPy's own error, if the cast is refused.
        sample = np.empty(0, node.type.dtype)
        np.fmax(sample, sample, out=np.empty(0, like.dtype))
    check_shape_and_place(node.type, like)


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


def _checked_mask(mask: Operand, like: Type) -> Node:
    if not isinstance(mask, Node) or mask.type.dtype.kind != "b":
        raise Declined("its mask is not boolean")
    check_shape_and_place(mask.type, like)
    return mask


def check_target(trace: Trace, target: Array) -> None:
    if not is_own(trace, target):
        raise Declined("it writes to plain memory")
    if target._part:
        raise Declined("it writes to a part of complex items")
    if not is_writable(target):
        raise Declined("its target is read-only, unaligned or overlaps itself")


def check_apart(target: Handle, mask: object) -> None:
    """NumPy's assignment may change a mask that is another view of its target while reading it."""
    if isinstance(mask, Handle) and not _are_one(target, mask):
        ours, theirs = target._buffer, mask._buffer
        if ours is theirs or (ours.memory and ours.memory is theirs.memory):
            raise Declined("its mask may overlap its target")


def defer_write(trace: Trace, target: Handle, node: Node, at_once: bool) -> None:
    write(target, node)
    if at_once:
        settle(trace, "an operand in plain memory", [target._buffer])


def assign(trace: Trace, target: Array, value: Array, where: object = True) -> None:
    """`target[...] = value`, where the mask is true."""
    check_target(trace, target)
    check_apart(target, where)
    for handle in (target, value, where):
        if isinstance(handle, Handle) and handle._buffer.mask is not None:
            extract(handle._buffer, "assigning a selection")
    if isinstance(value, Handle) and _are_one(target, value):  # the end of `a[1:] += 1`
        return
    like = type_behind(target)
    masked = () if where is True else (where, target)
    (node, *rest), at_once = gather(trace, (converted(value, like, ...), *masked), target)
    assert isinstance(node, Node)
    check_assignment(node.type, like)
    if len(node.type.shape) > len(like.shape):
        raise Declined("its value has more axes than its target")
    check_shape_and_place(node.type, like)
    if masked:
        node = assigned_where(_checked_mask(rest[0], like), node, rest[1], like)  # type: ignore[arg-type]
    else:
        node = assigned(node, like)
    defer_write(trace, target, node, at_once)


def _are_one(a: Handle, b: Handle) -> bool:
    return (a._buffer, a._view, a._part or "") == (b._buffer, b._view, b._part or "")


def converted(value: Array, like: Type, index: Array) -> object:
    """A scalar or a list as NumPy's assignment through such an index would convert it."""
    if isinstance(value, Handle) or is_plain_array(value):
        return value
    if type(value) in (list, tuple) and like.home is not CUDA:
        if not all(is_number_object(item) for item in value):
            raise Declined("its value is a nested list")
        items = np.empty((1, len(value)), like.dtype)
        items[index] = value
        return items[0]
    if not is_number_object(value):
        raise Declined(f"its value is a {type(value).__name__}")
    items = np.empty(1, like.dtype)
    items[index] = value
    return constant(items.reshape(()), value)


def check_assignment(value: Type, like: Type) -> None:
    kinds = value.dtype.kind + like.dtype.kind
    if value.dtype != like.dtype and (
        "m" in kinds.lower() or (kinds[0] == "c" and kinds[1] not in "cb")
    ):
        raise Declined("the cast can warn or raise")
