"""`check`: what may differ between a fused call and the plain one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._adapters.routing import is_instance
from .._plan.costs import TRANSCENDENTAL
from .._plan.special import SPECIAL
from .._trace.observer import Done, Observer
from .._trace.values import is_array
from .._wrappers import protocol as wrappers
from .contents import parts_of

ULPS = 64  # within which a function's roundings may end up, where they may differ at all


class Leeway(Observer):
    """Which of the allowed differences the passes of a call could have made."""

    def __init__(self) -> None:
        self.picks_zeros = self.rounds_otherwise = False
        self._seen: dict[tuple[int, int], object] = {}  # an object may lead back to itself

    def ran(self, done: Done) -> None:
        call = done.call
        names = {str(step.op) for step in call.statement.tape}
        self.picks_zeros |= not names.isdisjoint(("maximum", "minimum", "fmax", "fmin", "clip"))
        is_complex = any(step.dtype.kind == "c" for step in call.statement.tape)
        # NumPy leaves its vector loops for a reversed array, and CUDA has its own functions.
        is_reversed = any(stride < 0 for access in call.signatures for stride in access.strides)
        if is_reversed or not call.on_host:
            self.rounds_otherwise |= is_complex or not names.isdisjoint(TRANSCENDENTAL | SPECIAL)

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


def _on_host(array: Any) -> np.ndarray:
    return array.get() if is_instance(array, "cupy", "ndarray") else np.asarray(array)
