"""Elementwise operations, indexing and assignment, deferred. Each may raise `Declined`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from .._graph.node import Node, Type, constant
from .._graph.operations import Operand, assigned, assigned_where
from .._graph.ufuncs import applied, minds_strides
from .._graph.views import View, whole
from .._plan.access import CUDA, Array
from .._plan.shapes import broadcast_shape
from .._plan.tape import Ufunc
from .buffers import extract, is_writable, trailing_shape, with_trailing_axis, write
from .gather import (
    Declined,
    are_equal,
    common_mask,
    gather,
    is_number_object,
    is_own,
    is_plain_array,
    is_traced,
    mask_of,
)
from .plainly import items_in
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
    _check_target(trace, out)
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
        if (
            node.rule
            and minds_strides(node.rule.op)
            and node.type.access.strides != like.access.strides
        ):
            _decline_if_broadcast(node)
    if masked:
        mask, old = operands[len(values) :]
        node = assigned_where(_checked_mask(mask, like), node, old, like)  # type: ignore[arg-type]
    elif node.type is not like:
        node = assigned(node, like)
    _write(trace, out, node, at_once)
    return out


def _check_fit(node: Node, like: Type) -> None:
    if node.type.dtype != like.dtype:
        # For NumPy's own error, if the cast is refused.
        sample = np.empty(0, node.type.dtype)
        np.fmax(sample, sample, out=np.empty(0, like.dtype))
    _check_shape_and_place(node.type, like)


def _check_shape_and_place(value: Type, like: Type) -> None:
    if value.shape != like.shape and broadcast_shape((value.shape, like.shape)) != like.shape:
        raise ValueError(f"could not broadcast from shape {value.shape} into shape {like.shape}")
    is_elsewhere = (value.home is CUDA, value.access.device) != (
        like.home is CUDA,
        like.access.device,
    )
    if is_elsewhere and (value.shape or value.home is CUDA):
        raise Declined("its operands are in different places")


def _decline_if_broadcast(node: Node) -> None:
    """`out` has a say in the strides with which NumPy's loop meets such an operand."""
    if any(operand.type.size > 1 for operand in node.operands[1:]):
        raise Declined("its rounding depends on the layout of out")


def _checked_mask(mask: Operand, like: Type) -> Node:
    if not isinstance(mask, Node) or mask.type.dtype.kind != "b":
        raise Declined("its mask is not boolean")
    _check_shape_and_place(mask.type, like)
    return mask


def _check_target(trace: Trace, target: Array) -> None:
    if not is_own(trace, target):
        raise Declined("it writes to plain memory")
    if target._part:
        raise Declined("it writes to a part of complex items")
    if not is_writable(target):
        raise Declined("its target is read-only, unaligned or overlaps itself")


def _write(trace: Trace, target: Handle, node: Node, at_once: bool) -> None:
    write(target, node)
    if at_once:
        settle(trace, "an operand in plain memory", [target._buffer])


def assign(trace: Trace, target: Array, value: Array, where: object = True) -> None:
    """`target[...] = value`, where the mask is true."""
    _check_target(trace, target)
    for handle in (target, value, where):
        if isinstance(handle, Handle) and handle._buffer.mask is not None:
            extract(handle._buffer, "assigning a selection")
    if isinstance(value, Handle) and _are_one(target, value):  # the end of `a[1:] += 1`
        return
    like = type_behind(target)
    masked = () if where is True else (where, target)
    (node, *rest), at_once = gather(trace, (_converted(value, like, ...), *masked), target)
    assert isinstance(node, Node)
    _check_assignment(node.type, like)
    if len(node.type.shape) > len(like.shape):
        raise Declined("its value has more axes than its target")
    _check_shape_and_place(node.type, like)
    if masked:
        node = assigned_where(_checked_mask(rest[0], like), node, rest[1], like)  # type: ignore[arg-type]
    else:
        node = assigned(node, like)
    _write(trace, target, node, at_once)


def _are_one(a: Handle, b: Handle) -> bool:
    return (a._buffer, a._view, a._part or "") == (b._buffer, b._view, b._part or "")


_ONE_TRUE = np.ones(1, bool)


def _converted(value: Array, like: Type, index: Array) -> object:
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


def _check_assignment(value: Type, like: Type) -> None:
    kinds = value.dtype.kind + like.dtype.kind
    if value.dtype != like.dtype and (
        "m" in kinds.lower() or (kinds[0] == "c" and kinds[1] not in "cb")
    ):
        raise Declined("the cast can warn or raise")


def view_of(handle: Handle, view: View) -> Handle:
    buffer = handle._buffer
    is_whole = view == whole(buffer.node.type.shape)
    return buffer.trace.stand_in(buffer, None if is_whole else view, handle._part or "")


def current_view(handle: Handle, cause: str) -> View:
    buffer = handle._buffer
    if not is_own(buffer.trace, handle):
        raise Declined("its memory is plain")
    if buffer.mask is not None:
        extract(buffer, cause)
    return handle._view or whole(buffer.node.type.shape)


def _sliced(handle: Handle, index: object) -> Handle | None:
    """None unless the index is basic."""
    view = current_view(handle, "indexing a selection").indexed(index)
    if view is None:
        return None
    if not view.axes and not any(part is Ellipsis for part in items_in([index])):
        raise Declined("it takes a single item")
    trace = handle._buffer.trace
    if not (view.size or trace.place or trace.is_recording):
        raise Declined("it is empty")  # as an index, NumPy would take a stand-in's for integers
    return view_of(handle, view)


def _split_mask(trace: Trace, handle: Handle, index: Array) -> tuple[Handle, object]:
    """`x[m, 0]` is `x[..., 0][m]`. Returns that view, and the mask."""
    mask, *rest = index if type(index) is tuple and index else (index,)
    is_array = isinstance(mask, Handle) or is_plain_array(mask)
    if not (is_array and mask.dtype.kind == "b" and mask.ndim):
        raise Declined("its index is neither basic nor one mask")
    mask, count = mask_of(trace, mask), mask.ndim
    source = _sliced(handle, (*[slice(None)] * count, *rest)) if rest else handle
    if source is None:
        raise Declined("its index is neither basic nor one mask")
    current_view(source, "indexing a selection")
    shape, own = (
        type_behind(source).shape,
        mask.type if isinstance(mask, Node) else type_behind(mask),
    )  # type: ignore[arg-type]
    if shape[:count] != own.shape:
        raise IndexError(f"boolean index of shape {own.shape} did not match the shape {shape}")
    if (own.home is CUDA) != (type_behind(source).home is CUDA):
        raise Declined("its mask is in another place")
    return source, mask


def get_item(trace: Trace, handle: Handle, index: object) -> Handle:
    if (result := _sliced(handle, index)) is not None:
        return result
    source, mask = _split_mask(trace, handle, index)
    node, truth = _nodes(trace, (source, mask))
    trailing = node.type.shape[len(truth.type.shape) :]
    if len(trailing) > 1 or trailing in ((0,), (1,)):
        raise Declined("its mask leaves several axes whole")
    return trace.pend(node, with_trailing_axis(truth) if trailing else truth)


def set_item(trace: Trace, handle: Handle, index: object, value: Array) -> None:
    if (region := _sliced(handle, index)) is not None:
        assign(trace, region, value)
        return
    target, mask = _split_mask(trace, handle, index)
    _check_target(trace, target)
    like, selection = type_behind(target), isinstance(value, Handle) and value._buffer.mask
    if selection and value._buffer.trace is not trace:
        raise Declined("its value belongs to another fused function")
    (old, truth, node), at_once = gather(
        trace, (target, mask, _converted(value, like, _ONE_TRUE)), target
    )
    assert isinstance(old, Node) and isinstance(truth, Node) and isinstance(node, Node)
    trailing = like.shape[len(truth.type.shape) :]
    for _ in trailing:
        truth = with_trailing_axis(truth)
    if selection:
        is_alike = node.type.shape == like.shape and trailing_shape(value._buffer) == trailing
        if not (is_alike and are_equal(value._buffer.mask, truth)):
            raise Declined("its value was selected by another mask")
    elif len(node.type.shape) > len(trailing) and node.type.shape != (1,):
        raise Declined("its value has an item for each hit")
    _check_assignment(node.type, like)
    _check_shape_and_place(node.type, like)
    _write(trace, target, assigned_where(truth, node, old, like), at_once)


def _nodes(trace: Trace, values: Sequence[object]) -> list[Node]:
    return gather(trace, values).operands  # type: ignore[return-value]
