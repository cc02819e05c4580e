"""A grouped bar chart as SVG, on a logarithmic scale."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

COLOURS = ("#1565c0", "#ef8a17", "#9aa3ad")
WIDTH, LEFT, TOP, BAR, GAP = 760, 130, 62, 9, 9


def bar_chart(title: str, series: Sequence[str], rows: Mapping[str, Sequence[float]]) -> str:
    values = [value for row in rows.values() for value in row]
    low, high = math.ceil(math.log2(min(values))) - 1, math.ceil(math.log2(max(values)))
    pitch = BAR * len(series) + GAP
    bottom = TOP + pitch * len(rows)

    def x(value: float) -> float:
        return LEFT + (math.log2(value) - low) / (high - low) * (WIDTH - LEFT - 40)

    def text(left: float, top: float, words: str, more: str = "") -> str:
        return f'<text x="{left:.0f}" y="{top:.0f}" {more}>{words}</text>'

    def box(left: float, top: float, width: float, height: float, colour: str) -> str:
        size = f'width="{width:.1f}" height="{height}"'
        return f'<rect x="{left:.1f}" y="{top}" {size} fill="{colour}"/>'

    parts = [box(0, 0, WIDTH, bottom + 24, "white"), text(LEFT, 22, title, 'font-size="14"')]
    for at, (name, colour) in enumerate(zip(series, COLOURS)):
        parts += box(LEFT + 130 * at, 35, 10, 10, colour), text(LEFT + 130 * at + 15, 44, name)
    for tick in (2**power for power in range(low, high + 1)):
        parts.append(box(x(tick), TOP - 6, 1, bottom - TOP + 6, "#444" if tick == 1 else "#e3e3e3"))
        parts.append(text(x(tick), bottom + 15, f"{tick:g}", 'text-anchor="middle"'))
    for row, (name, bars) in enumerate(rows.items()):
        top = TOP + row * pitch
        parts.append(text(LEFT - 8, top + pitch / 2, name, 'text-anchor="end"'))
        for at, (value, colour) in enumerate(zip(bars, COLOURS)):
            parts.append(box(LEFT, top + at * BAR, x(value) - LEFT, BAR - 1, colour))
            parts.append(text(x(value) + 4, top + at * BAR + 7, f"{value:.1f}", 'font-size="9"'))
    style = 'font-family="sans-serif" font-size="12" fill="#222"'
    view = f'viewBox="0 0 {WIDTH} {bottom + 24}" width="{WIDTH}"'
    body = "\n".join(parts)
    return f'<svg xmlns="http://www.w3.org/2000/svg" {view} {style}>\n{body}\n</svg>\n'
