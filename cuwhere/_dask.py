"""`where` over Dask arrays: one task for each chunk, with the condition's test fused into it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import dask.array as da

from ._compare import Comparison
from ._operands import Mapped, describe


def lazy_where(
    select: Callable[..., Any], operands: tuple[Any, Any, Any], out: Any, dtype: Any, order: str
) -> Any:
    if out is not None:
        raise TypeError("out cannot be used with Dask operands, whose result is lazy")
    condition, x, y = operands
    op = condition._op if type(condition) is Comparison else None
    leaves = [_chunked(leaf) for leaf in (*(condition._operands if op else [condition]), x, y)]
    arrays = [leaf for leaf in leaves if isinstance(leaf, da.Array)]
    # Scalars ride inside the function, where they stay weak and no string is taken for a key.
    scalars = {at: leaf for at, leaf in enumerate(leaves) if not isinstance(leaf, da.Array)}
    task = functools.partial(_select_chunk, select, op, scalars, dtype, order)

    ndim = len(da.core.broadcast_shapes(*(array.shape for array in arrays)))
    axes = tuple(range(ndim))
    indexed = [part for array in arrays for part in (array, axes[ndim - array.ndim :])]
    meta = task(*(array._meta for array in arrays))
    return da.blockwise(task, axes, *indexed, meta=meta, token="cuwhere")


def _select_chunk(
    select: Callable[..., Any],
    op: str | None,
    scalars: dict[int, Any],
    dtype: Any,
    order: str,
    *chunks: Any,
) -> Any:
    leaves = list(chunks)
    for at, scalar in scalars.items():
        leaves.insert(at, scalar)
    *tested, x, y = leaves
    condition = Comparison(op, *tested) if op else tested[0]
    # Dask runs a task on each core already.
    return select((condition, x, y), None, dtype, order, threads=1)


def _chunked(operand: Any) -> Any:
    if isinstance(operand, Comparison):
        return _chunked(operand.materialize())
    if isinstance(operand, Mapped) and operand.shape:
        windows = _Windows(operand)
        meta = windows[(slice(0, 0),) * windows.ndim]
        return da.from_array(windows, asarray=False, meta=meta, name=False)
    if isinstance(operand, da.Array):
        return operand
    data, (home, *_) = describe(operand.materialize() if isinstance(operand, Mapped) else operand)
    if home in ("cpu", "cuda"):
        return da.from_array(data, asarray=False, name=False)
    has_axes = isinstance(data, list | tuple) or len(getattr(data, "shape", ())) > 0
    return da.asanyarray(data) if has_axes else data


class _Windows:
    """Lets Dask expand a Bits or a projection one chunk at a time."""

    def __init__(self, whole: Mapped) -> None:
        self._whole, self.shape, self.dtype = whole, whole.shape, whole.dtype
        self.ndim = len(whole.shape)

    def __getitem__(self, slices: tuple[slice, ...]) -> Any:
        spans = [range(extent)[part] for extent, part in zip(self.shape, slices)]
        return self._whole._window(spans).materialize()
