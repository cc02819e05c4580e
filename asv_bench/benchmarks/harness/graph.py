"""Shows a table to asv.

asv starts a process for each point, and importing the peers takes longer than timing them. So a
class measures its whole table in `setup_cache`, the contenders taking turns, and each point looks
its figure up. asv tells caches apart by line number, so no class may inherit that method.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from .table import Figures, Table
from .workloads import TINY

Measured = dict[str, Figures | str]
ROWS = 1 if TINY else None  # of each table; a tiny run only shows that the suite works


def measured(table: Table) -> Measured:
    return dict(table._replace(rows=table.rows[:ROWS]).run())


def graph(
    table: Table,
    title: str,
    unit: str = "seconds",
    contenders: Sequence[str] = (),
    key: str = "{}",
    legend: str = "contender",
) -> Callable[..., float]:
    def track(_: Any, cache: Measured, row: str, contender: str) -> float:
        figures = cache.get(row, {})
        if isinstance(figures, str):
            raise RuntimeError(figures)
        return figures.get(key.format(contender), math.nan)  # which asv shows as skipped

    vars(track).update(
        params=[[*table.rows[:ROWS]], [*(contenders or table.contenders)]],
        param_names=[table.subject, legend],
        unit=unit,
        pretty_name=title,
        pretty_source=f"{title}, in {unit}.",
        timeout=1800,
    )
    return track
