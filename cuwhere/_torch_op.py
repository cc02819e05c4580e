"""The custom ops `torch.ops.cuwhere.where` and `where_out`: the kernels, on tensors' memory."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

import cuwhere

from ._access import array_at
from ._options import settings

Ints = tuple[int, ...]

# The ops begin at these multiples of min_size, where the pass repays the Python around it.
HOST_FACTOR = 16
DEVICE_FACTOR = 1024

_NUMPY_TYPES = {
    getattr(torch, name): np.dtype(name).str
    for name in "bool uint8 int8 int16 int32 int64 float16 float32 float64".split()
    + "complex64 complex128".split()
}
_RAW = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_LEGACY_STREAM = 1
_CHANNELS_LAST = (1, 3, 2, 0)


# PyTorch's private and experimental interfaces: these three functions hold every use.


def is_transformed() -> bool:
    """Whether forward-mode AD or a `torch.func` transform is at work."""
    return (
        torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0
    )


def holds(claim: bool) -> bool:
    """A claim about sizes. A graph is guarded on it; it is false if it depends on data."""
    if type(claim) is bool and not torch.compiler.is_dynamo_compiling():
        return claim
    from torch.fx.experimental.symbolic_shapes import guard_or_false  # loads SymPy

    return guard_or_false(claim)


def always_holds(claim: bool) -> bool:
    """A claim about sizes, false unless true at every size that a graph may be given."""
    if type(claim) is bool and not torch.compiler.is_dynamo_compiling():
        return claim
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(claim)


# The result's strides, by TensorIterator's rules. PyTorch's meta kernel only approximates them.


class _Layout(NamedTuple):
    shape: Ints
    strides: Ints


def broadcast_shape(*shapes: Sequence[int]) -> Ints:
    """The shape of the result, if the shapes agree; this does not check that."""
    result = [1] * max([len(shape) for shape in shapes])
    for shape in shapes:
        for axis in range(-len(shape), 0):
            if not always_holds(shape[axis] == 1):
                result[axis] = shape[axis]
    return tuple(result)


def _packed(shape: Sequence[int], axes: Sequence[int]) -> Ints:
    """Strides that leave no gaps. Here and below, `axes` runs from fastest to slowest."""
    strides, step = [0] * len(shape), 1
    for axis in axes:
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


def _nonempty(shape: Ints) -> Ints:
    return tuple(torch.sym_max(extent, 1) for extent in shape)


def _equal(first: Ints, second: Ints) -> bool:
    return len(first) == len(second) and all(holds(a == b) for a, b in zip(first, second))


def _is_packed(layout: _Layout, axes: Sequence[int]) -> bool:
    steps = zip(layout.shape, layout.strides, _packed(layout.shape, axes))
    return all(holds(extent == 1) or holds(stride == step) for extent, stride, step in steps)


def _is_empty(shape: Ints) -> bool:
    return any(holds(extent == 0) for extent in shape)


def _is_dense(layout: _Layout) -> bool:
    moving = tuple(1 if holds(n == 1) else stride for n, stride in zip(*layout))
    return _is_empty(layout.shape) or _is_packed(layout, _sorted_axes(layout.shape, [moving]))


def _sorted_axes(shape: Ints, operands: Sequence[Ints]) -> list[int]:
    """The first operand that moves along both of two axes decides their order."""

    def is_slower(first: int, second: int) -> bool | None:
        for strides in operands:
            a, b = strides[first], strides[second]
            if holds(a == 0) or holds(b == 0):
                continue
            if not holds(a == b):
                # Sizes that depend on data can be ordered only by one dividing the other.
                return holds(a >= b) or (not holds(b >= a) and holds(a % b == 0))
            if holds(shape[first] > shape[second]):
                return True
        return None

    # The order is not transitive, so only this insertion sort gives torch's answer.
    axes = list(reversed(range(len(shape))))
    for start in range(1, len(axes)):
        at = start
        for before in reversed(range(start)):
            slower = is_slower(axes[before], axes[at])
            if slower:
                axes[before], axes[at], at = axes[at], axes[before], before
            elif slower is not None:
                break
    return axes


def _after_cast(layout: _Layout) -> _Layout:
    if _is_dense(layout):
        return layout
    axes = _sorted_axes(layout.shape, [layout.strides])
    return _Layout(layout.shape, _packed(layout.shape, axes))


def _result_layout(*operands: tuple[_Layout, bool]) -> _Layout:
    """From each operand's layout and whether torch would cast it, which makes a dense copy."""
    layouts = [_after_cast(layout) if cast else layout for layout, cast in operands]
    item = torch.empty((), device="cpu")  # torch.broadcast_shapes words its errors differently
    shape = torch.broadcast_tensors(*(item.expand(layout.shape) for layout in layouts))[0].shape
    c_order = list(reversed(range(len(shape))))
    contiguous = _Layout(shape, _packed(_nonempty(shape), c_order))
    if all(_equal(layout.shape, shape) for layout in layouts):
        if _is_empty(shape) or all(_is_packed(layout, c_order) for layout in layouts):
            return contiguous
        if len(shape) == 4 and all(_is_packed(layout, _CHANNELS_LAST) for layout in layouts):
            return _Layout(shape, _packed(shape, _CHANNELS_LAST))
        first = layouts[0]
        if _is_dense(first) and all(_equal(layout.strides, first.strides) for layout in layouts):
            return first
    axes = _sorted_axes(shape, [_broadcast_strides(layout, shape) for layout in layouts])
    return contiguous if axes == c_order else _Layout(shape, _packed(shape, axes))


def _broadcast_strides(layout: _Layout, shape: Ints) -> Ints:
    new = len(shape) - len(layout.shape)
    kept = zip(*layout, shape[new:])
    return (0,) * new + tuple(0 if holds(n == 1) and not holds(m == 1) else s for n, s, m in kept)


_cached_layout = functools.lru_cache(maxsize=512)(_result_layout)


def _device(*tensors: Tensor) -> torch.device | None:
    """None if they disagree. A 0-d tensor on the CPU goes with any device."""
    devices = {t.device for t in tensors if t.ndim or not t.is_cpu} or {tensors[0].device}
    return devices.pop() if len(devices) == 1 else None


def _empty_result(
    condition: Tensor, input: Tensor, other: Tensor, lay_out: Callable[..., _Layout]
) -> Tensor:
    """Serves tracing too, so a compiled graph expects the strides that it gets."""
    if condition.dtype not in (torch.bool, torch.uint8):
        raise RuntimeError(f"condition must be a boolean tensor, not {condition.dtype}")
    tensors, dtype = (condition, input, other), torch.result_type(input, other)
    device = _device(*tensors)
    if device is None:
        raise RuntimeError(f"operands are on different devices: {[t.device for t in tensors]}")
    casts = condition.dtype != torch.bool, input.dtype != dtype, other.dtype != dtype
    layout = lay_out(*zip([_Layout(t.shape, t.stride()) for t in tensors], casts))
    return torch.empty_strided(*layout, dtype=dtype, device=device)


# The ops.


def least_size(cuda: bool) -> int:
    return settings.min_size * (DEVICE_FACTOR if cuda else HOST_FACTOR)


@torch.library.custom_op("cuwhere::where", mutates_args=(), device_types=("cpu", "cuda"))
def where(condition: Tensor, input: Tensor, other: Tensor) -> Tensor:
    out = _empty_result(condition, input, other, _cached_layout)
    if out.numel() < least_size(out.is_cuda):  # a graph with dynamic shapes learns this only now
        return torch.where(condition, input, other, out=out)
    _fill(condition, input, other, out)
    return out


@torch.library.custom_op("cuwhere::where_out", mutates_args=["out"], device_types=("cpu", "cuda"))
def where_out(condition: Tensor, input: Tensor, other: Tensor, out: Tensor) -> None:
    if can_fill(condition, input, other, out):
        _fill(condition, input, other, out)
    else:
        torch.where(condition, input, other, out=out)


def can_fill(condition: Tensor, input: Tensor, other: Tensor, out: Tensor) -> bool:
    """Whether `out` is dense, fits the result, and either is an operand or is apart from it."""
    tensors, storage = (condition, input, other), out.untyped_storage().data_ptr()
    return (
        condition.dtype in (torch.bool, torch.uint8)
        and out.dtype == torch.result_type(input, other)
        and out.device == _device(*tensors)
        and out.shape
        == _cached_layout(*((_Layout(t.shape, t.stride()), False) for t in tensors))[0]
        and (out.is_contiguous() or _is_dense(_Layout(out.shape, out.stride())))
        and all(t.untyped_storage().data_ptr() != storage or t.is_set_to(out) for t in tensors)
    )


def _fill(condition: Tensor, input: Tensor, other: Tensor, out: Tensor) -> None:
    if not out.numel():
        return
    branches = [b.resolve_conj().resolve_neg() for b in (input, other)]
    if all(t.dtype in _NUMPY_TYPES for t in (input, other, out)):
        # Arrays are cast in the pass. A 0-d tensor may narrow, by rules that are torch's own.
        tensors = [b if b.ndim else b.to(out.dtype) for b in branches] + [out]
    else:
        raw = _RAW.get(out.itemsize, out.dtype)
        tensors = [b.to(out.dtype).view(raw) for b in (*branches, out)]
    _select(condition, *tensors)


def _select(*tensors: Tensor) -> None:
    *operands, out = map(_view, tensors)
    if tensors[-1].is_cpu:
        cuwhere.where(*operands, out=out)
    else:
        with _on_torchs_stream(tensors[-1].device):
            cuwhere.where(*operands, out=out)


def _view(tensor: Tensor) -> Any:
    address, shape, typestr = tensor.data_ptr(), tuple(tensor.shape), _NUMPY_TYPES[tensor.dtype]
    strides = tuple([stride * tensor.itemsize for stride in tensor.stride()])
    if tensor.is_cpu:
        # Tensor.numpy() would leave the caller's storage unresizable for good.
        return array_at(address, shape, strides, typestr, tensor)
    # The kernel runs on torch's own stream, so there is no producer to wait for.
    layout = {"shape": shape, "strides": strides, "typestr": typestr}
    interface = {"data": (address, False), "version": 3, **layout}
    return SimpleNamespace(__cuda_array_interface__=interface, owner=tensor)


@contextlib.contextmanager
def _on_torchs_stream(device: torch.device) -> Iterator[None]:
    import cupy

    # Under CUPY_CUDA_PER_THREAD_DEFAULT_STREAM, CuPy takes 0 for a stream that is not torch's.
    handle = torch.cuda.current_stream(device).cuda_stream or _LEGACY_STREAM
    stream = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
    with cupy.cuda.Device(device.index):
        # Leaving `with stream:` would forget a stream that the caller set by `use()`.
        before = cupy.cuda.get_current_stream()
        cupy.cuda.Stream.from_external(stream).use()
        try:
            yield
        finally:
            before.use()


def _remember(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0])
    ctx.is_complex = [tensor.is_complex() for tensor in inputs]


def _backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    # Autograd itself sums each gradient to its input's shape and casts it to its dtype.
    def gradient(at: int) -> Tensor | None:
        if not ctx.needs_input_grad[at]:
            return None
        part = grad if ctx.is_complex[at] else grad.real
        zero = part.new_zeros(())
        return where(*ctx.saved_tensors, *((part, zero) if at == 1 else (zero, part)))

    return None, gradient(1), gradient(2)


where.register_fake(functools.partial(_empty_result, lay_out=_result_layout))
where.register_autograd(_backward, setup_context=_remember)
