"""Tables of figures."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence

from ..benchmarks.harness.table import Figures, Results

Cell = float | str
Rows = Iterable[Sequence[Cell]]
Column = Callable[[Figures], float]


def figure(name: str, scale: float = 1) -> Column:
    return lambda figures: scale * figures.get(name, math.nan)


def ratio(top: str | Sequence[str], bottom: str, scale: float = 1) -> Column:
    """Of several names on top, the least figure counts."""
    names = [top] if isinstance(top, str) else top

    def column(figures: Figures) -> float:
        least = min((figures[name] for name in names if name in figures), default=math.nan)
        return scale * least / (figures.get(bottom) or math.nan)

    return column


def each(results: Results, column: Column) -> dict[str, float]:
    return {row: column(figures) for row, figures in results.items()}


def mean(results: Results, column: Column) -> float:
    """Geometric; NaN unless every row has a figure."""
    values = [*each(results, column).values()]
    return statistics.geometric_mean(values) if values and all(v > 0 for v in values) else math.nan


def number(value: Cell) -> str:
    if isinstance(value, str):
        return value
    if math.isnan(value):
        return ""
    whole = isinstance(value, int) or abs(value) >= 100
    return f"{value:,.{0 if whole else 1 if abs(value) >= 10 else 2}f}"


def grid(header: Sequence[str], rows: Rows) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *([*map(number, r)] for r in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def table(subject: str, results: Results, columns: Mapping[str, Column]) -> str:
    rows: Rows = ([row, *(column(f) for column in columns.values())] for row, f in results.items())
    return grid([subject, *columns], rows)


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
