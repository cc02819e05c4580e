"""All that a call decides from signatures alone: back end, dtype, shape and plan. Cached."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _cpu, _dtypes, _overlap
from ._access import ABSENT, Access, Ints, dense_strides
from ._placement import NAMES, SCALARS, place, unsupported
from ._plan import Plan, broadcast_shape, make_plan, memory_order


class Recipe:
    """`reason` says why the call is deferred to `backend`; if None, `run` serves it."""

    # Both stay None beside another library's arrays: only it knows what it would return.
    shape: Any = None
    dtype: Any = None

    def __init__(
        self,
        test: str,
        test_dtypes: tuple[np.dtype, ...],
        signatures: tuple[Any, ...],
        out_signature: Any,
        dtype: np.dtype | None,
        order: str,
        box: Ints | None = None,
        kernel: str | None = None,
    ) -> None:
        inputs = [Access(*signature) for signature in signatures]
        out = out_signature and Access(*out_signature)
        self.backend, self.reason = place(inputs, out)
        if out and _overlap.overlaps_itself(out):
            raise ValueError(f"out overlaps itself: shape {out.shape}, strides {out.strides}")
        if self.reason:
            return
        self._requested = dtype is not None
        self.dtype = _dtypes.result_dtype(inputs[2], inputs[3], dtype)
        # A boxed `out` has the box's shape, which must not steer the plan.
        self.shape, self.axes = result_layout(test, inputs, None if box else out, order)
        self.size = math.prod(box or self.shape)
        self.strides = dense_strides(box or self.shape, self.dtype.itemsize, self.axes)
        read_as = (*test_dtypes, ABSENT.dtype)[:2] + (self.dtype,) * 2
        self.reason = unsupported(inputs, read_as, self.backend)
        if self.reason:
            self.backend = "numpy" if self.backend == "cpu" else "cupy"
            return

        self._scalars = [i for i, access in enumerate(inputs) if access.home in SCALARS]
        self._stand_ins = [_dtypes.stand_in(branch) for branch in inputs[2:]]
        planned = [
            Access("scalar", as_dtype) if access.home in SCALARS else access
            for access, as_dtype in zip(inputs, read_as)
        ]
        device = max(access.device for access in (*inputs, out or ABSENT))
        out = out or Access(
            self.backend, self.dtype, self.shape, self.strides, device, virtual=True
        )
        out = out._replace(shape=self.shape)
        self.plan = plan = make_plan(test, planned, read_as, out, self.axes, box, kernel)
        self._arrays = [
            (i, plan.in_place(access))
            for i, access in enumerate(plan.inputs)
            if access.home == self.backend
        ]
        self.launcher = launcher(plan, box or self.shape, self.strides)

    def clobbers(self, data: Sequence[Any], out: Any) -> bool:
        return any(_overlap.clobbers(out, data[i], in_place) for i, in_place in self._arrays)

    def run(self, data: list[Any], out: Any, threads: int | None = None) -> Any:
        if self._scalars:
            self._convert_scalars(data)
        return self.launcher(data, out, threads)

    def _convert_scalars(self, data: list[Any]) -> None:
        """Turn each scalar into one item of the dtype that the kernel reads."""
        branches = self._stand_ins.copy()
        for i in self._scalars:
            if i < 2:
                data[i] = np.asarray(data[i]).astype(self.plan.read_as[i])
            elif self._requested or (self.backend == "cuda" and self.dtype.kind in "iu"):
                data[i] = _dtypes.cast(NAMES[i], data[i], self.dtype).copy()  # it may view `out`
                branches.clear()
            else:
                branches[i - 2] = data[i]
        if branches and self._scalars[-1] >= 2:
            pair = _dtypes.promoted_pair(branches)
            for i in self._scalars:
                if i >= 2:
                    data[i] = pair[i - 2]


@functools.lru_cache(maxsize=512, typed=True)
def recipe_for(_x: np.dtype, _y: np.dtype, _result: np.dtype | None, *arguments: Any) -> Recipe:
    """The three dtypes key the cache by class too: long and longlong compare equal."""
    return Recipe(*arguments)


def launcher(plan: Plan, shape: Ints, strides: Ints) -> Any:
    """What runs `plan`, into a given array or a new one of this shape and these strides."""
    if math.prod(shape) * plan.out.dtype.itemsize > sys.maxsize:
        raise ValueError(f"a result of shape {shape} and dtype {plan.out.dtype} is too big")
    if plan.out.home == "cpu":
        return _cpu.Launcher(plan, shape, strides)
    from ._cuda.launch import Launcher

    return Launcher(plan, shape, strides)


def result_layout(
    test: str, inputs: Sequence[Access], out: Access | None, order: str
) -> tuple[Ints, Ints]:
    """The result's shape and its axes, slowest first. Raises unless `out` can hold it."""
    left, right, x, y = inputs
    condition = left
    if test != "nonzero":  # it counts as the array that the comparison would have made
        shape = broadcast_shape({"a": left.shape, "b": right.shape})
        axes = memory_order("K", len(shape), (left, right))
        condition = Access(left.home, left.dtype, shape, dense_strides(shape, 1, axes))
    shapes = {"condition": condition.shape, "x": x.shape, "y": y.shape}
    shape = broadcast_shape(shapes)
    if out is None:
        return shape, memory_order(order, len(shape), (condition, x, y))
    if broadcast_shape({**shapes, "out": out.shape}) != out.shape:
        raise ValueError(f"out has shape {out.shape}, but the operands broadcast to {shape}")
    return out.shape, tuple(sorted(range(len(out.shape)), key=lambda a: -abs(out.strides[a])))
