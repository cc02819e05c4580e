"""`prepare`: check, plan and compile once, then call many times."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np

from .._plan.access import DTYPE, HOME, SCALARS, SHAPE, WEAK, Ints, Signature
from .._plan.tape import Sink
from .._run import Call
from .execute import plan
from .lowering import lower
from .operands import SIGNATURES, describe_out
from .options import checked_extents
from .types import Array, DTypeLike, HostOperand, Order

Operands = tuple[Any, Any, Any]
Outline = tuple[Signature, ...]


def prepare(
    condition: object,
    x: object,
    y: object,
    /,
    *,
    dtype: DTypeLike = None,
    order: Order = "K",
    kernel: Literal["rows", "tiles", "general"] | None = None,
) -> Prepared:
    """A `where` for operands of these shapes and dtypes. Reads no data and keeps no operand."""
    return Prepared((condition, x, y), dtype, order, kernel)


class Prepared:
    """Has `shape`, `dtype`, `kernel` and `kernels`, the names that could serve."""

    def __init__(self, operands: Operands, dtype: Any, order: str, kernel: str | None) -> None:
        call = plan(Sink.WHERE, operands, None, dtype, order, None, kernel)[0]
        structure = call.structure
        if structure.is_opaque:
            raise TypeError(f"cannot prepare this call: {structure.reason}")
        if structure.reason and kernel is not None:
            raise ValueError(f"kernel {kernel!r} cannot serve these operands: {structure.reason}")
        self.shape: Ints = call.shape
        self.dtype: np.dtype = structure.dtype
        self.kernel = None if structure.reason else call.plan().kernel.value
        self.kernels = () if structure.reason else tuple(k.value for k in call.plan().kernels)
        self._dtype, self._order, self._forced = call.request.dtype, order, kernel
        self._outlines = tuple(map(_outline, operands))
        is_plain = all(type(operand) in SIGNATURES for operand in operands)
        self._plain_signatures = call.signatures if is_plain else None
        # The first `out` may come inside a graph capture, where nothing must compile.
        self._call, self._into = call, call.into_its_like()
        call.compile()
        self._into.compile()

    @overload
    def __call__(
        self,
        condition: object,
        x: object,
        y: object,
        /,
        *,
        out: Array,
        valid: int | Sequence[int] | None = None,
        resize: bool = False,
    ) -> Array: ...
    @overload
    def __call__(
        self,
        condition: HostOperand,
        x: HostOperand,
        y: HostOperand,
        /,
        *,
        out: None = None,
        valid: int | Sequence[int] | None = None,
    ) -> np.ndarray: ...
    @overload
    def __call__(
        self,
        condition: object,
        x: object,
        y: object,
        /,
        *,
        out: None = None,
        valid: int | Sequence[int] | None = None,
    ) -> Any: ...
    def __call__(
        self,
        condition: Any,
        x: Any,
        y: Any,
        /,
        *,
        out: Any = None,
        valid: Any = None,
        resize: bool = False,
    ) -> Any:
        """Select. `valid` limits the work to a leading box; `resize` takes `out` as capacity."""
        if valid is None and not resize:
            try:
                fields = (
                    SIGNATURES[type(condition)](condition),
                    SIGNATURES[type(x)](x),
                    SIGNATURES[type(y)](y),
                )
            except KeyError:
                pass
            else:
                if fields == self._plain_signatures:
                    if out is None:
                        return (self._call.shortcut or self._call.run)([condition, x, y], None, 0)
                    if describe_out(out, None)[1] == self._into.out and type(out) in SIGNATURES:
                        return self._into.run([condition, x, y], out, 0)
        return self._replanned((condition, x, y), out, valid, resize)

    def _replanned(self, operands: Operands, out: Any, valid: Any, resize: bool) -> Any:
        outlines = tuple(map(_outline, operands))
        if outlines != self._outlines:
            self._refuse_unless_equivalent(operands, outlines)
        box = None if valid is None else self._box(valid)
        if resize:
            out = _start_of(out, box or self.shape, self._whole(operands).structure.axes)
        elif out is not None and (box or getattr(out, "shape", None) != self.shape):
            target = describe_out(out, self._dtype)[0]
            if target.shape != self.shape:
                raise ValueError(f"out has shape {target.shape}, but {self.shape} was prepared")
            out = target[tuple(map(slice, box))] if box else out
        arguments = out, self._dtype, self._order, box, self._forced
        call, data, target = plan(Sink.WHERE, operands, *arguments)
        result = call.run(data, target, 0)
        return result if out is None else out

    def _whole(self, operands: Operands) -> Call:
        return plan(Sink.WHERE, operands, None, self._dtype, self._order)[0]

    def _refuse_unless_equivalent(self, operands: Operands, outlines: Sequence[Outline]) -> None:
        """A scalar may change its type for as long as the result keeps its dtype."""
        for name, given, prepared in zip(("condition", "x", "y"), outlines, self._outlines):
            if given == prepared:
                continue
            if _arrays(given) == _arrays(prepared) and (
                name == "condition" or self._whole(operands).structure.dtype == self.dtype
            ):
                continue
            raise ValueError(f"{name} is {_words(given)}, but {_words(prepared)} was prepared")

    def _box(self, valid: Sequence[int]) -> Ints:
        box = checked_extents("valid", valid)
        if len(box) != len(self.shape) or any(n > limit for n, limit in zip(box, self.shape)):
            raise ValueError(f"valid {box} is not a box within the shape {self.shape}")
        return box

    def __repr__(self) -> str:
        return f"<prepared where: kernel {self.kernel!r} -> {self.dtype} {self.shape}>"


def _outline(operand: Any) -> Outline:
    """What must stay the same from call to call: the home, dtype and shape of each array. That
    of a formula starts with its own dtype, as a scalar's, and lists arrays that are alike
    once, as they may be one array in the next call."""
    statement, _, signatures = lower(Sink.WHERE, (operand,))
    leaves = [(fields[HOME], fields[DTYPE], fields[SHAPE]) for fields in signatures]
    if not statement.tape:
        return tuple(leaves)
    return (WEAK, statement.tape[-1].dtype, None), *dict.fromkeys(_arrays(leaves))


def _arrays(outline: Sequence[Signature]) -> list[Signature]:
    return [leaf for leaf in outline if leaf[0] not in SCALARS]


def _words(outline: Outline) -> str:
    (home, dtype, shape), *leaves = outline
    if shape is None:
        kind = "a comparison" if dtype.kind == "b" else f"a {dtype} formula"
        return f"{kind} of {' and '.join(_words((leaf,)) for leaf in leaves) or 'scalars'}"
    if home in SCALARS:
        return f"a {'Python ' * (home is WEAK)}{dtype} scalar"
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
