"""`check`: what may differ between a fused call and the plain one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._adapters.routing import is_instance
from ..._plan.costs import TRANSCENDENTAL
from ..._plan.special import SPECIAL
from ..._plan.tape import CAST
from ..replay.observer import Done, Observer
from ..replay.values import is_array
from ..wrappers import protocol as wrappers
from .contents import parts_of

ULPS = 64  # within which a function's roundings may end up, where they may differ at all
HALF_ERROR = 2.0**-6  # the same for floats of 16 bits, relative to their size


class Leeway(Observer):
    """Which of the allowed differences the passes of a call could have made."""

    def __init__(self, leaves_casts: bool) -> None:
        self.leaves_casts = leaves_casts
        self.has_casts = False  # to integers on the host, which may have been invalid
        self._picks_zeros = self._rounds_otherwise = self._on_device = False
        self._sums: list[tuple[int, float]] = []  # the size of each, and how large its terms grow
        self._seen: dict[tuple[int, int], object] = {}  # an object may lead back to itself

    def ran(self, done: Done) -> None:
        tape, outputs = done.call.statement
        folds = [(o.kind.fold, array) for o, array in zip(outputs, done.arrays) if o.kind.fold]
        names = {str(step.op) for step in tape} | {fold.function.__name__ for fold, _ in folds}
        self._picks_zeros |= not names.isdisjoint(("maximum", "minimum", "fmax", "fmin", "clip"))
        if done.call.on_host:
            self.has_casts |= any(step.op is CAST and step.dtype.kind in "iu" for step in tape)
            return
        self._on_device = True
        for fold, array in folds:
            if fold.function is np.add and fold.dtype.kind not in "biu":
                terms = done.call.size / max(array.size, 1)
                self._sums.append((array.size, max(map(_magnitude, done.data)) * terms**0.5))
        is_complex = any(step.dtype.kind == "c" for step in tape)
        is_inexact = is_complex or not names.isdisjoint(TRANSCENDENTAL | SPECIAL)
        self._rounds_otherwise |= is_inexact or bool(self._sums)

    def differences(self, name: str, fused: Any, plain: Any) -> Iterator[str]:
        if type(fused) is not type(plain) and not (is_array(fused) and is_array(plain)):
            is_item = is_array(fused) and not fused.ndim and np.ndim(plain) == 0
            if not (is_item and not isinstance(fused, np.ndarray)):
                yield f"{name} is a {type(fused).__name__}, not a {type(plain).__name__}"
                return
        if fused is plain or (id(fused), id(plain)) in self._seen:
            return
        self._seen[id(fused), id(plain)] = fused, plain
        ours, theirs = (dict(parts_of(side)) for side in (fused, plain))
        if wrappers.library_of(plain):
            ours, theirs = wrappers.parts_of(fused), wrappers.parts_of(plain)
        if ours.keys() != theirs.keys():
            yield f"{name} has {len(ours)} entries, not the same {len(theirs)}"
        elif theirs:
            for step, part in theirs.items():
                yield from self.differences(name + step, ours[step], part)
        elif wrappers.author_of(type(plain)) and hasattr(plain, "equals"):  # it may hold NA
            yield from [f"{name} differs"] * (not plain.equals(fused))
        elif hasattr(plain, "__array__") or isinstance(plain, int | float | complex):
            if words := self._difference(_on_host(fused), _on_host(plain)):
                yield f"{name} {words}"
        elif isinstance(plain, str | bytes) and fused != plain:
            yield f"{name} is {fused!r}, not {plain!r}"

    @np.errstate(all="ignore")
    def _difference(self, fused: np.ndarray, plain: np.ndarray) -> str | None:
        if (fused.shape, fused.dtype) != (plain.shape, plain.dtype):
            return f"is {fused.dtype} {fused.shape}, not {plain.dtype} {plain.shape}"
        wrong = np.asarray(fused != plain)
        if plain.dtype.kind in "fcmMO" or plain.dtype.name == "bfloat16":
            wrong = wrong & ~((fused != fused) & (plain != plain))
        if plain.dtype.kind == "f" and not self._picks_zeros:
            wrong = wrong | (np.signbit(fused) != np.signbit(plain)) & (plain == 0)
        if self._on_device and (plain.dtype.kind in "fc" or plain.dtype.name == "bfloat16"):
            wrong = wrong & ~self._are_near(fused, plain)
        if not wrong.any():
            return None
        first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
        values = f"{fused[first]!r}, not {plain[first]!r}"
        return f"differs in {wrong.sum()} items; the first, at {first}, is {values}"

    def _are_near(self, fused: np.ndarray, plain: np.ndarray) -> np.ndarray:
        """Return which items differ only as a device's may: as subnormals, or by rounding."""
        error = HALF_ERROR if plain.itemsize == 2 else ULPS * float(np.finfo(plain.dtype).eps)
        if plain.itemsize == 2:
            fused, plain = fused.astype(np.float32), plain.astype(np.float32)
        # A sum that cancels is as uncertain as its terms.
        scale = max([_magnitude(plain), *(most for size, most in self._sums if plain.size <= size)])
        is_rounded = np.isclose(fused, plain, error, error * scale) & self._rounds_otherwise
        is_subnormal = np.maximum(abs(fused), abs(plain)) < np.finfo(np.float32).smallest_normal
        return is_rounded | is_subnormal & (fused != plain)


def _magnitude(array: Any) -> float:
    """Return the mean size of its finite items."""
    sizes = np.abs(_on_host(array).astype(complex))
    return float(sizes.mean(where=np.isfinite(sizes))) if np.isfinite(sizes).any() else 0.0


def _on_host(array: Any) -> np.ndarray:
    return array.get() if is_instance(array, "cupy", "ndarray") else np.asarray(array)
