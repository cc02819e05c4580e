"""`prepare`: check, plan and compile once, then call many times."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _defer
from ._access import Access, Ints
from ._call import bind, deferral, describe_out, overwrite, unread
from ._compare import Comparison
from ._operands import describe
from ._options import checked_extents
from ._placement import SCALARS
from ._routing import materialized

Operands = tuple[Any, Any, Any]


def prepare(
    condition: Any,
    x: Any,
    y: Any,
    /,
    *,
    dtype: Any = None,
    order: str = "K",
    kernel: str | None = None,
) -> Prepared:
    """A `where` for operands of these shapes and dtypes. Reads no data and keeps no operand."""
    return Prepared((condition, x, y), dtype, order, kernel)


class Prepared:
    """Has `shape`, `dtype`, `kernel` and `kernels`, the names that could serve."""

    def __init__(self, operands: Operands, dtype: Any, order: str, kernel: str | None) -> None:
        recipe, _, _, self._dtype = bind(unread(*operands), None, dtype, order, None, kernel)
        backend, reason = deferral(recipe, min_size=0)
        if recipe.shape is None or backend == "cupy":
            raise TypeError(f"cannot prepare this call: {reason}")
        if reason and kernel is not None:
            raise ValueError(f"kernel {kernel!r} cannot serve these operands: {reason}")
        self.shape: Ints = recipe.shape
        self.dtype: np.dtype = recipe.dtype
        self.kernel = None if reason else recipe.plan.kernel
        self.kernels = () if reason else recipe.plan.kernels
        self._order, self._forced = order, kernel
        self._outlines = tuple(map(_outline, operands))
        if not reason:
            recipe.launcher.compile()

    def __call__(
        self,
        condition: Any,
        x: Any,
        y: Any,
        /,
        *,
        out: Any = None,
        valid: Sequence[int] | None = None,
        resize: bool = False,
    ) -> Any:
        """Select. `valid` limits the work to a leading box; `resize` takes `out` as capacity."""
        operands = condition, x, y
        outlines = _outline(condition), _outline(x), _outline(y)
        if outlines != self._outlines:
            self._refuse_unless_equivalent(operands, outlines)
        box = None if valid is None else self._box(valid)
        if resize:
            axes = bind(unread(*operands), None, self._dtype, self._order)[0].axes
            out = _start_of(out, box or self.shape, axes)
        elif out is not None and (box or getattr(out, "shape", None) != self.shape):
            target = describe_out(out, self._dtype)[0]
            if target.shape != self.shape:
                raise ValueError(f"out has shape {target.shape}, but {self.shape} was prepared")
            out = target[tuple(map(slice, box))] if box else out

        recipe, data, target, dtype = bind(
            operands, out, self._dtype, self._order, box, self._forced
        )
        if recipe.reason or self.kernel is None:
            return _defer.to_numpy(self._cropped(operands, box), out, dtype, self._order)
        if out is None:
            return recipe.run(data, None)
        if recipe.clobbers(data, target):
            overwrite(target, bind(operands, None, dtype, self._order, box)[0].run(data, None))
        else:
            recipe.run(data, target)
        return out

    def _refuse_unless_equivalent(self, operands: Operands, outlines: tuple[Any, ...]) -> None:
        """A scalar may change its type for as long as the result keeps its dtype."""
        dtype = None
        for name, given, prepared in zip(("condition", "x", "y"), outlines, self._outlines):
            if given == prepared:
                continue
            if given[0] in SCALARS and prepared[0] in SCALARS:
                dtype = dtype or bind(unread(*operands), None, self._dtype, self._order)[0].dtype
                if name == "condition" or dtype == self.dtype:
                    continue
            raise ValueError(f"{name} is {_words(given)}, but {_words(prepared)} was prepared")

    def _box(self, valid: Sequence[int]) -> Ints:
        box = checked_extents("valid", valid)
        if len(box) != len(self.shape) or any(n > limit for n, limit in zip(box, self.shape)):
            raise ValueError(f"valid {box} is not a box within the shape {self.shape}")
        return box

    def _cropped(self, operands: Operands, box: Ints | None) -> Sequence[Any]:
        if not box:
            return operands
        arrays = [materialized(operand) for operand in operands]
        corner = tuple(map(slice, box))
        return [np.broadcast_to(a, self.shape)[corner] if np.ndim(a) else a for a in arrays]

    def __repr__(self) -> str:
        return f"<prepared where: kernel {self.kernel!r} -> {self.dtype} {self.shape}>"


def _outline(operand: Any) -> tuple[Any, ...]:
    """What must stay the same from call to call: home, dtype and shape."""
    if type(operand) is Comparison:
        arrays = map(_outline, operand._operands)
        return "comparison", *(outline for outline in arrays if outline[0] not in SCALARS)
    return describe(operand)[1][:3]


def _words(outline: tuple[Any, ...]) -> str:
    if outline[0] == "comparison":
        return f"a comparison of {' and '.join(map(_words, outline[1:]))}"
    home, dtype, shape = Access(*outline)[:3]
    if home in SCALARS:
        return f"a {'Python ' * (home == 'weak')}{dtype} scalar"
    return f"a {dtype} {shape} {home} array" if home in ("cpu", "cuda") else f"a {home} object"


def _start_of(buffer: Any, shape: Ints, axes: Ints) -> Any:
    """The first items of a contiguous buffer, as a result of this shape and memory order."""
    if buffer is None:
        raise ValueError("resize=True needs out")
    buffer, size = describe_out(buffer, None)[0], math.prod(shape)
    if not (buffer.flags.c_contiguous or buffer.flags.f_contiguous):
        raise ValueError(f"resize=True needs a contiguous out, not strides {buffer.strides}")
    if buffer.size < size:
        raise ValueError(f"out has {buffer.size} elements, but the result {shape} needs {size}")
    start = (buffer if buffer.flags.c_contiguous else buffer.T).reshape(-1)[:size]
    return start.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes).tolist())
