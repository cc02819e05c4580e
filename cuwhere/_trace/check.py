"""`check`: a call on copies of its arrays, and what may differ between two such calls."""

from __future__ import annotations

import copy
import dataclasses
import sys
from collections.abc import Iterator, Sequence

import numpy as np

from .._adapters import xarray
from .._adapters.routing import is_instance, own_array
from .._graph.ufuncs import TRANSCENDENTAL
from .._plan.access import Array, reach
from .boundary import overlaps
from .buffers import takes_writes
from .gather import is_plain_array
from .observer import Done, Observer

ULPS = 64  # within which a function's roundings may end up, where they may differ at all


def copies_of(values: Sequence[Array]) -> list[Array]:
    """Plain arrays keep their strides, what they share, and whether they can be written."""
    held = [*map(xarray.data_of, values)]
    arrays = [*{id(a): a for a in held if is_plain_array(a) and a.dtype.kind != "O"}.values()]
    groups, made = overlaps(arrays), dict[int, Array]()
    for group in {*groups}:
        members = [array for array, its in zip(arrays, groups) if its == group]
        made |= zip(map(id, members), _copied_together(members))
    for value, data in zip(values, held):
        if id(value) in made:
            continue
        if id(data) in made:
            made[id(value)] = xarray.over(value, made[id(data)])
        elif isinstance(value, list | dict | np.random.Generator) or hasattr(value, "__array__"):
            made[id(value)] = copy.deepcopy(value)
    return [made.get(id(value), value) for value in values]


def _copied_together(arrays: Sequence[Array]) -> Iterator[Array]:
    on_host = isinstance(arrays[0], np.ndarray)
    addresses = [a.ctypes.data if on_host else a.data.ptr for a in arrays]
    ends = [at + end for at, a in zip(addresses, arrays) for end in reach(a.strides, a.shape)]
    start = min(ends) // 64 * 64
    size = max(ends) + max(array.itemsize for array in arrays) - start
    if on_host:
        memory = np.empty(size, np.uint8)
        for address, array in zip(addresses, arrays):
            twin = np.ndarray(array.shape, array.dtype, memory, address - start, array.strides)
            twin[...] = array
            twin.flags.writeable = takes_writes(array) or not array.flags.aligned
            yield twin
        return
    cupy = sys.modules["cupy"]
    with arrays[0].device:
        pointer = cupy.empty(size, np.uint8).data
        for address, array in zip(addresses, arrays):
            twin = cupy.ndarray(
                array.shape, array.dtype, pointer + (address - start), array.strides
            )
            twin[...] = array
            yield twin


class Leeway(Observer):
    """Which of the allowed differences the passes of a call could have made."""

    def __init__(self) -> None:
        self.picks_zeros = self.rounds_otherwise = False

    def ran(self, done: Done) -> None:
        call = done.call
        names = {str(step.op) for step in call.statement.tape}
        self.picks_zeros |= not names.isdisjoint(("maximum", "minimum", "fmax", "fmin", "clip"))
        is_complex = any(step.dtype.kind == "c" for step in call.statement.tape)
        # NumPy leaves its vector loops for a reversed array, and CUDA has its own functions.
        is_reversed = any(stride < 0 for access in call.signatures for stride in access.strides)
        if is_reversed or not call.on_host:
            self.rounds_otherwise |= is_complex or not names.isdisjoint(TRANSCENDENTAL)

    def differences(self, name: str, fused: Array, plain: Array) -> Iterator[str]:
        if type(fused) is not type(plain) and not (is_plain_array(fused) and is_plain_array(plain)):
            is_item = is_plain_array(fused) and not fused.ndim and np.ndim(plain) == 0
            if not (is_item and not isinstance(fused, np.ndarray)):
                yield f"{name} is a {type(fused).__name__}, not a {type(plain).__name__}"
                return
        if isinstance(plain, list | tuple | dict) and len(fused) != len(plain):
            yield f"{name} has {len(fused)} entries, not {len(plain)}"
        elif isinstance(plain, list | tuple):
            for at, pair in enumerate(zip(fused, plain)):
                yield from self.differences(f"{name}[{at}]", *pair)
        elif isinstance(plain, dict) or is_instance(plain, "xarray", "Dataset"):
            for key in plain:
                yield from self.differences(f"{name}[{key!r}]", fused.get(key), plain[key])
        elif dataclasses.is_dataclass(plain) and not isinstance(plain, type):
            for field in dataclasses.fields(plain):
                fields = (own_array(getattr(side, field.name)) for side in (fused, plain))
                yield from self.differences(f"{name}.{field.name}", *fields)
        elif hasattr(plain, "__array__") or isinstance(plain, int | float | complex):
            if words := self._difference(*(_on_host(xarray.data_of(a)) for a in (fused, plain))):
                yield f"{name} {words}"
        elif isinstance(plain, str | bytes) and fused != plain:
            yield f"{name} is {fused!r}, not {plain!r}"

    def _difference(self, fused: np.ndarray, plain: np.ndarray) -> str | None:
        if (fused.shape, fused.dtype) != (plain.shape, plain.dtype):
            return f"is {fused.dtype} {fused.shape}, not {plain.dtype} {plain.shape}"
        wrong = np.asarray(fused != plain)
        if plain.dtype.kind in "fcmMO" or plain.dtype.name == "bfloat16":
            wrong = wrong & ~((fused != fused) & (plain != plain))
        if plain.dtype.kind == "f" and not self.picks_zeros:
            wrong = wrong | (np.signbit(fused) != np.signbit(plain)) & (plain == 0)
        if plain.dtype.kind in "fc" and self.rounds_otherwise:
            error = ULPS * np.finfo(plain.dtype).eps
            scale = np.abs(plain).mean(where=np.isfinite(plain)) if np.isfinite(plain).any() else 0
            wrong = wrong & ~np.isclose(fused, plain, error, error * scale)
        if not wrong.any():
            return None
        first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
        values = f"{fused[first]!r}, not {plain[first]!r}"
        return f"differs in {wrong.sum()} items; the first, at {first}, is {values}"


def _on_host(array: Array) -> np.ndarray:
    return array.get() if is_instance(array, "cupy", "ndarray") else np.asarray(array)
