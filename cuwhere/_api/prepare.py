"""`prepare`: check, plan and compile once, then call many times."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np

from .._adapters.operands import SIGNATURES, describe_out
from .._graph.annotations import DTypeLike, HostOperand, Order, Out
from .._graph.node import Node, in_order
from .._graph.operands import branch_of
from .._plan.access import SCALARS, WEAK, Array, Home, Ints
from .._plan.checks import checked_extents
from .._plan.signature import Fields
from .._run import Call, compile_ahead, passes, run
from .choosing import choosing
from .plain import PlainWhere

Operands = tuple[object, object, object]
Part = tuple[Home, np.dtype, Ints | None]
Outline = tuple[Part, ...]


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

    def __init__(
        self, operands: Operands, dtype: DTypeLike, order: str, kernel: str | None
    ) -> None:
        arguments = choosing(operands, False, None, dtype, order)
        if library := arguments.other_library():
            raise TypeError(f"cannot prepare this call: {library[1]}")
        call = arguments.planned(kernel)
        *_, last = passes(call)
        reason = call.structure.reason or last.structure.reason
        if reason and kernel is not None:
            raise ValueError(f"kernel {kernel!r} cannot serve these operands: {reason}")
        plan = None if reason else last.shared.one_pass.plan
        self.shape: Ints = call.shape
        self.dtype: np.dtype = call.statement.outputs[0].dtype
        self.kernel = plan.kernel.value if plan else None
        self.kernels = tuple(name.value for name in plan.kernels) if plan else ()
        self._dtype, self._order, self._forced = arguments.dtype, order, kernel
        self._outlines = tuple(map(_outline, operands))
        # The first `out` may come inside a graph capture, where nothing must compile.
        (self._out,) = (out,) = call.result_signatures()
        (output,), into = call.statement.outputs, (*call.signatures, out)
        writing = call.statement._replace(outputs=(output._replace(target=len(into) - 1),))
        calls = [call, Call(writing, into, call.request)]
        self._signatures = None
        if kernel is None and all(type(operand) in SIGNATURES for operand in operands):
            self._signatures = plain = tuple(SIGNATURES[type(o)](o) for o in operands)
            self._new = PlainWhere(order, self._dtype, out.spelling, *plain)
            calls.append(self._new.call)
        self._into: PlainWhere | None = None
        for each in calls:
            compile_ahead(each)

    @overload
    def __call__(
        self,
        condition: object,
        x: object,
        y: object,
        /,
        *,
        out: Out,
        valid: int | Sequence[int] | None = None,
        resize: bool = False,
    ) -> Out: ...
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
        condition: object,
        x: object,
        y: object,
        /,
        *,
        out: Any = None,
        valid: int | Sequence[int] | None = None,
        resize: bool = False,
    ) -> object:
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
                if fields == self._signatures:
                    if out is None:
                        return self._new.run([condition, x, y], 0)
                    if _takes_writes(out) and SIGNATURES[type(out)](out) == self._out:
                        into = self._into or self._plan_into(fields)
                        return into.run([condition, x, y, out], 0)
        return self._replanned((condition, x, y), out, valid, resize)

    def _replanned(
        self, operands: Operands, out: Any, valid: int | Sequence[int] | None, resize: bool
    ) -> object:
        outlines = tuple(map(_outline, operands))
        if outlines != self._outlines:
            self._refuse_unless_equivalent(operands, outlines)
        box = None if valid is None else self._box(valid)
        if resize:
            out = _start_of(out, box or self.shape, self._whole(operands).structure.axes[0])
        elif out is not None and (box or getattr(out, "shape", None) != self.shape):
            target = describe_out(out, self._dtype)[0]
            if target.shape != self.shape:
                raise ValueError(f"out has shape {target.shape}, but {self.shape} was prepared")
            out = target[tuple(map(slice, box))] if box else out
        arguments = choosing(operands, False, out, self._dtype, self._order)
        (result,) = run(*arguments.lowered(box, self._forced), 0)
        return result if out is None else out

    def _plan_into(self, signatures: Sequence[Fields]) -> PlainWhere:
        out = self._out
        self._into = PlainWhere(self._order, out.dtype, out.spelling, *signatures, out)
        return self._into

    def _whole(self, operands: Operands) -> Call:
        return choosing(operands, False, None, self._dtype, self._order).planned()

    def _refuse_unless_equivalent(self, operands: Operands, outlines: Sequence[Outline]) -> None:
        """A scalar may change its type for as long as the result keeps its dtype."""
        for name, given, prepared in zip(("condition", "x", "y"), outlines, self._outlines):
            if given == prepared:
                continue
            if _arrays(given) == _arrays(prepared) and (
                name == "condition"
                or self._whole(operands).statement.outputs[0].dtype == self.dtype
            ):
                continue
            raise ValueError(f"{name} is {_words(given)}, but {_words(prepared)} was prepared")

    def _box(self, valid: int | Sequence[int]) -> Ints:
        box = checked_extents("valid", valid)
        if len(box) != len(self.shape) or any(n > limit for n, limit in zip(box, self.shape)):
            raise ValueError(f"valid {box} is not a box within the shape {self.shape}")
        return box

    def __repr__(self) -> str:
        return f"<prepared where: kernel {self.kernel!r} -> {self.dtype} {self.shape}>"


def _takes_writes(out: Any) -> bool:
    return out.flags.writeable if type(out) is np.ndarray else type(out) in SIGNATURES


def _outline(operand: object) -> Outline:
    """What must stay the same from call to call: the home, dtype and shape of each array. That
    of a formula starts with its own dtype, as a scalar's, and lists arrays that are alike
    once, as they may be one array in the next call."""
    node = branch_of(operand)
    if not isinstance(node, Node):
        return ((WEAK, np.dtype(type(node)), ()),)
    types = [part.type for part in in_order([node]) if part.rule is None]
    leaves: list[Part] = [(leaf.home, leaf.dtype, leaf.shape) for leaf in types]
    if node.rule is None:
        return tuple(leaves)
    return (WEAK, node.type.dtype, None), *dict.fromkeys(_arrays(leaves))


def _arrays(outline: Sequence[Part]) -> list[Part]:
    return [leaf for leaf in outline if leaf[0] not in SCALARS]


def _words(outline: Outline) -> str:
    (home, dtype, shape), *leaves = outline
    if shape is None:
        kind = "a comparison" if dtype.kind == "b" else f"a {dtype} formula"
        return f"{kind} of {' and '.join(_words((leaf,)) for leaf in leaves) or 'scalars'}"
    if home in SCALARS:
        return f"a {'Python ' * (home is WEAK)}{dtype} scalar"
    return f"a {dtype} {shape} {home} array" if home in ("cpu", "cuda") else f"a {home} object"


def _start_of(buffer: Any, shape: Ints, axes: Ints) -> Array:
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
