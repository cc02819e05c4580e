"""`torch.where`, on cuwhere's kernels for the calls that they serve faster."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, TypeAlias, overload

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_compiling

from .._settings import settings
from . import _layout as layout
from . import _op as op

__all__ = ["where"]

Branch: TypeAlias = Any  # a tensor or a number, or else whatever torch.where then refuses

_MISSING = object()
_PLAIN = (Tensor, torch.nn.Parameter)  # any other subclass may have its own idea of `where`
_NUMBERS = (int, float, complex, np.number, np.bool_)
_SERVES_CUDA = torch.version.cuda is not None and find_spec("cupy") is not None


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, input: Tensor, other: Tensor, *, out: Tensor | None) -> Tensor: ...
@overload
def where(condition: Tensor, input: Tensor | complex, other: Tensor | complex) -> Tensor: ...
@overload
def where(condition: Tensor, *, self: complex, other: Tensor | complex) -> Tensor: ...
def where(
    condition: Tensor,
    input: Branch = _MISSING,
    other: Branch = _MISSING,
    *,
    out: Tensor | None = None,
    **aliases: Any,
) -> Tensor | tuple[Tensor, ...]:
    """`torch.where`: the same forms, dtype, values, strides and gradients.

    With `condition` alone, returns the indices of its non-zero elements.
    """
    if input is _MISSING or other is _MISSING or aliases:
        if input is _MISSING and aliases.keys() == {"self"}:  # torch's name for a scalar `input`
            return where(condition, aliases["self"], other, out=out)
        if other is not _MISSING:
            aliases["other"] = other
        if out is not None:
            aliases["out"] = out
        if input is _MISSING:
            return torch.where(condition, **aliases)
        return torch.where(condition, input, **aliases)
    # A small call takes microseconds, so its size is tested first, and inline.
    try:
        small = not is_compiling() and settings.min_size * op.HOST_FACTOR > _cached_size(
            condition.shape if type(condition) in _PLAIN else (),
            input.shape if type(input) in _PLAIN else (),
            other.shape if type(other) in _PLAIN else (),
        )
    except (AttributeError, RuntimeError, TypeError):  # no tensor, or no shape of integers
        small = True
    if out is None:
        if small or not _suits_the_op(condition, input, other):
            return torch.where(condition, input, other)
        return op.where(condition, *_as_tensors(input, other))
    if small or not _suits_the_op_into(condition, input, other, out):
        return torch.where(condition, input, other, out=out)
    op.where_out(condition, input, other, out)
    return out


def _size(*shapes: Sequence[int]) -> int:
    return math.prod(layout.broadcast_shape(*shapes))


@functools.lru_cache(maxsize=512)
def _cached_size(*shapes: Sequence[int]) -> int:
    if torch.jit.is_tracing():
        raise TypeError("under torch.jit.trace, extents are tensors")
    return _size(*shapes)


def _is_served(operand: Branch) -> bool:
    return (
        type(operand) in _PLAIN
        and operand.layout == torch.strided
        and not (operand.is_nested or operand.is_quantized)
        and (operand.is_cpu or (operand.is_cuda and _SERVES_CUDA))
    )


def _suits_the_op(condition: Tensor, *branches: Branch) -> bool:
    tensors = [condition, *(b for b in branches if not isinstance(b, _NUMBERS))]
    # A custom op has no forward-mode rule, and would silently give zero tangents.
    if not all(_is_served(t) for t in tensors) or layout.is_transformed() or torch.jit.is_tracing():
        return False
    size = _size(*(t.shape for t in tensors))
    return not layout.always_holds(size < op.least_size(any(t.is_cuda for t in tensors)))


def _suits_the_op_into(condition: Tensor, input: Branch, other: Branch, out: Tensor) -> bool:
    """False where torch would resize `out` or raise, and in a graph, which has no addresses."""
    tensors = condition, input, other, out
    return (
        not is_compiling()
        and all(map(_is_served, tensors))
        and _suits_the_op(condition, input, other)
        and not (torch.is_grad_enabled() and any(t.requires_grad for t in tensors))
        and (torch.is_inference_mode_enabled() or not out.is_inference())
        and not (out.is_conj() or out.is_neg())
        and op.can_fill(condition, input, other, out)
    )


def _as_tensors(input: Branch, other: Branch) -> tuple[Tensor, Tensor]:
    if isinstance(input, Tensor) and isinstance(other, Tensor):
        return input, other
    # torch converts the scalars itself, so its promotion and range checks apply.
    both = torch.tensor([True, False], device="cpu")
    pair = torch.where(both, _stand_in(input), _stand_in(other))
    return (
        input if isinstance(input, Tensor) else pair[0],
        other if isinstance(other, Tensor) else pair[1],
    )


def _stand_in(branch: Branch) -> Branch:
    if not isinstance(branch, Tensor):
        return branch
    return torch.zeros((1,) * min(branch.ndim, 1), dtype=branch.dtype, device="cpu")
