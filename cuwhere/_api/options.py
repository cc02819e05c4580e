"""`options`."""

from __future__ import annotations

from typing import Literal, Self

from .._cpu import spare
from .._plan.checks import checked_integer
from .._settings import settings

NAMES = ("threads", "scheduler", "min_size", "spare_memory")
SCHEDULERS = ("pool", "prange")


class options:
    """Set process-wide options at once; as a `with` block, restore them afterwards.

    threads: the most host threads that one call uses.
    scheduler: "pool" (cuwhere's own threads) or "prange" (Numba's).
    min_size: host results with fewer elements go to NumPy; 0 sends all to the kernels.
    spare_memory: the most bytes of freed host results that are kept, for a second, for reuse.
    """

    def __init__(
        self,
        *,
        threads: int | None = None,
        scheduler: Literal["pool", "prange"] | None = None,
        min_size: int | None = None,
        spare_memory: int | None = None,
    ) -> None:
        changes: dict[str, object] = {}
        if threads is not None:
            changes["threads"] = checked_integer("threads", threads, least=1)
        if min_size is not None:
            changes["min_size"] = checked_integer("min_size", min_size, least=0)
        if spare_memory is not None:
            changes["spare_memory"] = checked_integer("spare_memory", spare_memory, least=0)
        if scheduler is not None:
            if scheduler not in SCHEDULERS:
                raise ValueError(f"scheduler must be one of {SCHEDULERS}, not {scheduler!r}")
            changes["scheduler"] = scheduler
        self._before = {name: getattr(settings, name) for name in changes}
        _apply(changes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _apply(self._before)

    def __repr__(self) -> str:
        values = (f"{name}={getattr(settings, name)!r}" for name in NAMES)
        return f"options({', '.join(values)})"


def _apply(changes: dict[str, object]) -> None:
    vars(settings).update(changes)
    spare.trim()
