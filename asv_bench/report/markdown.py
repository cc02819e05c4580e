"""Tables of figures, and of targets with whether each is met."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence

from ..benchmarks.table import Figures, Results

Cell = float | str
Column = Callable[[Figures], float]
Target = tuple[str, str, str]  # its words, what was measured, and the verdict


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


def grid(header: Sequence[str], rows: Iterable[Sequence[Cell]], align: str = "---:") -> str:
    lines = [header, ["---", *[align] * (len(header) - 1)], *([*map(number, r)] for r in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def table(
    subject: str, results: Results, columns: Mapping[str, Column], means: slice | None = None
) -> str:
    """`means` picks the columns that end in their geometric mean."""
    rows: list[list[Cell]] = [
        [row, *(column(figures) for column in columns.values())] for row, figures in results.items()
    ]
    if means:
        last = (
            mean(results, c) if name in [*columns][means] else "" for name, c in columns.items()
        )
        rows.append(["Geometric mean", *last])
    return grid([subject, *columns], rows)


def at_most(words: str, values: float | Mapping[str, float], limit: float) -> Target:
    """`words` has a `{}` for the limit. Of many values, each must meet it."""
    return _target(words, values, limit, 1)


def at_least(words: str, values: float | Mapping[str, float], limit: float) -> Target:
    return _target(words, values, limit, -1)


def _target(words: str, values: float | Mapping[str, float], limit: float, sign: int) -> Target:
    words = words.format(f"{limit:,g}")
    by_row = values if isinstance(values, Mapping) else {"": values}
    known = {row: value for row, value in by_row.items() if not math.isnan(value)}
    if not known:
        return words, "", "Not measured"
    worst = max(known, key=lambda row: sign * known[row])
    missed = [f"`{row}`" for row, value in known.items() if sign * value > sign * limit]
    measured = number(known[worst]) + (" at worst" if worst else "")
    if not missed or not worst:
        return words, measured, "**No**" if missed else "Yes"
    more = f" and {len(missed) - 4} more" if len(missed) > 4 else ""
    return words, measured, f"**No**: {', '.join(missed[:4])}{more}"


def targets(*rows: Target) -> str:
    return grid(["Target", "Measured", "Met"], rows, "---")


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
