"""The custom ops `torch.ops.cuwhere.where` and `where_out`: the kernels, on tensors' memory."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._api.where import where as where_of_arrays
from .._cpu.system import ask_for_huge_pages
from .._plan.access import array_at
from .._settings import settings
from ._layout import Layout, cached_layout, is_dense, result_layout

# The ops begin at these multiples of min_size, where the pass repays the Python around it.
HOST_FACTOR = 8
DEVICE_FACTOR = 1024

_NUMPY_TYPES = {
    getattr(torch, name): np.dtype(name).str
    for name in "bool uint8 int8 int16 int32 int64 float16 float32 float64".split()
    + "complex64 complex128".split()
}
_RAW = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_LEGACY_STREAM = 1


def _device(*tensors: Tensor) -> torch.device | None:
    """None if they disagree. A 0-d tensor on the CPU goes with any device."""
    devices = {t.device for t in tensors if t.ndim or not t.is_cpu} or {tensors[0].device}
    return devices.pop() if len(devices) == 1 else None


def _empty_result(
    condition: Tensor, input: Tensor, other: Tensor, lay_out: Callable[..., Layout]
) -> Tensor:
    """Serves tracing too, so a compiled graph expects the strides that it gets."""
    if condition.dtype not in (torch.bool, torch.uint8):
        raise RuntimeError(f"condition must be a boolean tensor, not {condition.dtype}")
    tensors, dtype = (condition, input, other), torch.result_type(input, other)
    device = _device(*tensors)
    if device is None:
        raise RuntimeError(f"operands are on different devices: {[t.device for t in tensors]}")
    casts = condition.dtype != torch.bool, input.dtype != dtype, other.dtype != dtype
    layout = lay_out(*zip([Layout(t.shape, t.stride()) for t in tensors], casts))
    return torch.empty_strided(*layout, dtype=dtype, device=device)


def least_size(cuda: bool) -> int:
    return settings.min_size * (DEVICE_FACTOR if cuda else HOST_FACTOR)


@torch.library.custom_op("cuwhere::where", mutates_args=(), device_types=("cpu", "cuda"))
def where(condition: Tensor, input: Tensor, other: Tensor) -> Tensor:
    out = _empty_result(condition, input, other, cached_layout)
    if out.numel() < least_size(out.is_cuda):  # a graph with dynamic shapes learns this only now
        return torch.where(condition, input, other, out=out)
    if out.is_cpu:  # it cannot take spare memory, as PyTorch resizes only what it has allocated
        ask_for_huge_pages(out.data_ptr(), out.nbytes)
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
        and out.shape == cached_layout(*((Layout(t.shape, t.stride()), False) for t in tensors))[0]
        and (out.is_contiguous() or is_dense(Layout(out.shape, out.stride())))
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
        where_of_arrays(*operands, out=out)
    else:
        with _on_torchs_stream(tensors[-1].device):
            where_of_arrays(*operands, out=out)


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
    from .._cuda.version import checked_cupy

    cupy = checked_cupy()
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


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    # Autograd itself sums each gradient to its input's shape and casts it to its dtype.
    def gradient(at: int) -> Tensor | None:
        if not ctx.needs_input_grad[at]:
            return None
        part = grad if ctx.is_complex[at] else grad.real
        zero = part.new_zeros(())
        return where(*ctx.saved_tensors, *((part, zero) if at == 1 else (zero, part)))

    return None, gradient(1), gradient(2)


where.register_fake(functools.partial(_empty_result, lay_out=result_layout))
where.register_autograd(_backward, setup_context=_remember)
