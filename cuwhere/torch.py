"""`torch.where` on cuwhere's kernels, as the custom op `torch.ops.cuwhere.where`."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from ._api.where import where as _cuwhere
from ._plan.access import array_at

__all__ = ["where"]

_NUMPY_HAS = {
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.float32, torch.float64, torch.complex64, torch.complex128),
}
_RAW = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def where(condition: torch.Tensor, input: Any, other: Any) -> torch.Tensor:
    """`torch.where(condition, input, other)`: the same dtype, values and gradients."""
    if not isinstance(condition, torch.Tensor):
        raise TypeError(f"condition must be a tensor, not {type(condition).__name__}")
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        # A custom op has no forward-mode rule, and would silently give zero tangents.
        return torch.where(condition, input, other)
    if not (isinstance(input, torch.Tensor) and isinstance(other, torch.Tensor)):
        # torch converts the scalars itself, so its promotion and range checks apply.
        both = torch.tensor([True, False], device="cpu")
        pair = torch.where(both, _stand_in(input), _stand_in(other))
        input = input if isinstance(input, torch.Tensor) else pair[0]
        other = other if isinstance(other, torch.Tensor) else pair[1]
    return _where(condition, input, other)


def _stand_in(branch: Any) -> Any:
    if not isinstance(branch, torch.Tensor):
        return branch
    return torch.zeros((1,) * min(branch.ndim, 1), dtype=branch.dtype, device="cpu")


@torch.library.custom_op("cuwhere::where", mutates_args=(), device_types=("cpu", "cuda"))
def _where(condition: torch.Tensor, input: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    out = _empty_result(condition, input, other)
    if not out.numel():
        return out
    branches = [input, other]
    if {input.dtype, other.dtype} <= _NUMPY_HAS and out.dtype in _NUMPY_HAS:
        # Arrays are cast in the pass. A 0-d tensor may narrow, by rules that are torch's own.
        tensors = [b if b.ndim else b.to(out.dtype) for b in branches] + [out]
    else:
        raw = _RAW.get(out.itemsize, out.dtype)
        tensors = [b.to(out.dtype).resolve_conj().resolve_neg().view(raw) for b in (*branches, out)]
    if out.is_cpu:
        _select(condition, *tensors)
    else:
        import cupy

        stream = torch.cuda.current_stream(out.device)
        with cupy.cuda.Device(out.device.index), cupy.cuda.Stream.from_external(stream):
            _select(condition, *tensors)
    return out


def _select(*tensors: torch.Tensor) -> None:
    *operands, out = map(_view, tensors)
    _cuwhere(*operands, out=out)


def _view(tensor: torch.Tensor) -> Any:
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.is_cpu:
        # Tensor.numpy() would leave the caller's storage unresizable for good.
        strides = tuple(stride * tensor.itemsize for stride in tensor.stride())
        typestr = np.dtype(str(tensor.dtype).removeprefix("torch.")).str
        return array_at(tensor.data_ptr(), tuple(tensor.shape), strides, typestr, tensor)
    import cupy

    return cupy.from_dlpack(tensor)


def _empty_result(
    condition: torch.Tensor, input: torch.Tensor, other: torch.Tensor
) -> torch.Tensor:
    """Serves tracing too, so a compiled graph expects the strides that it gets."""
    if condition.dtype not in (torch.bool, torch.uint8):
        raise RuntimeError(f"condition must be a boolean tensor, not {condition.dtype}")
    tensors = condition, input, other
    devices = {t.device for t in tensors if t.ndim or t.device.type != "cpu"} or {condition.device}
    if len(devices) > 1:
        raise RuntimeError(f"operands are on different devices: {[t.device for t in tensors]}")
    kind = {"dtype": torch.result_type(input, other), "device": devices.pop()}
    shape = torch.broadcast_tensors(*(t.new_empty(()).expand(t.shape) for t in tensors))[0].shape
    for tensor in tensors:
        if tensor.shape == shape:
            return torch.empty_like(tensor, **kind)
    return torch.empty(shape, **kind)


def _remember(ctx: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
    ctx.save_for_backward(inputs[0])
    ctx.is_complex = [tensor.is_complex() for tensor in inputs]


def _backward(ctx: Any, grad: torch.Tensor) -> tuple[Any, ...]:
    # Autograd itself sums each gradient to its input's shape and casts it to its dtype.
    def gradient(at: int) -> torch.Tensor | None:
        if not ctx.needs_input_grad[at]:
            return None
        part = grad if ctx.is_complex[at] else grad.real
        zero = part.new_zeros(())
        return _where(*ctx.saved_tensors, *((part, zero) if at == 1 else (zero, part)))

    return None, gradient(1), gradient(2)


_where.register_fake(_empty_result)
_where.register_autograd(_backward, setup_context=_remember)
