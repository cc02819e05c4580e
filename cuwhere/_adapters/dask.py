"""A statement over Dask arrays: the whole of it is one task for each chunk."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da

from .._plan.access import CPU, CUDA, Access, Array, Data


def over_chunks(
    run: Callable[[list[Any]], object], data: Data, signatures: Sequence[Access]
) -> da.Array:
    """`run` takes one chunk of each leaf."""
    leaves = [*map(chunked, data, signatures)]
    arrays = [leaf for leaf in leaves if isinstance(leaf, da.Array)]
    # Host arrays of no axes ride inside the function, where no string is taken for a key.
    scalars = {at: leaf for at, leaf in enumerate(leaves) if not isinstance(leaf, da.Array)}
    task = functools.partial(_run_chunk, run, scalars)

    ndim = len(da.core.broadcast_shapes(*(array.shape for array in arrays)))
    axes = tuple(range(ndim))
    indexed = [part for array in arrays for part in (array, axes[ndim - array.ndim :])]
    meta = task(*(array._meta for array in arrays))
    return da.blockwise(task, axes, *indexed, meta=meta, token="cuwhere")


def _run_chunk(
    run: Callable[[list[Any]], object], scalars: dict[int, object], *chunks: object
) -> object:
    leaves = list(chunks)
    for at, scalar in scalars.items():
        leaves.insert(at, scalar)
    return run(leaves)


def chunked(leaf: Any, access: Access) -> Any:
    if access.virtual and not access.shape:
        leaf = leaf.materialize()
        return leaf if access.home is CPU else da.from_array(leaf, asarray=False, name=False)
    if access.home not in (CPU, CUDA):
        return leaf
    # Dask cannot choose chunks for items whose size it does not know.
    chunks = -1 if access.dtype.hasobject else "auto"
    if not access.virtual:
        return da.from_array(leaf, chunks, asarray=False, name=False)
    windows = _Windows(leaf)
    meta = windows[(slice(0, 0),) * windows.ndim]
    return da.from_array(windows, chunks, asarray=False, meta=meta, name=False)


class _Windows:
    """Lets Dask expand a Bits or a projection one chunk at a time."""

    def __init__(self, whole: Any) -> None:
        self._whole, self.shape, self.dtype = whole, whole.shape, whole.dtype
        self.ndim = len(whole.shape)

    def __getitem__(self, slices: tuple[slice, ...]) -> Array:
        spans = [range(extent)[part] for extent, part in zip(self.shape, slices)]
        return self._whole._window(spans).materialize()
