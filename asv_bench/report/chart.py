"""Bar charts as SVG: a small panel for each row, with a name and a time on every bar."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from ..benchmarks.harness.table import Figures
from .comparison import UNITS, Comparison, label, loses
from .markdown import number, ratio
from .markup import tag

WIDTH, LINE, MARGIN = 310, 17, 8
BAR_LEFT, BAR_WIDTH = 100, 140
TITLE_LETTERS = 38
INK, FAINT, OURS, PEER, LOSS = "#1c2430", "#5b6573", "#1565c0", "#9aa3ad", "#b3261e"
LEGEND = "Each bar is a time, so shorter is better. Each panel has its own scale, from zero."
TEXT = {"font_family": "sans-serif", "font_size": 12, "fill": INK}


def duration(seconds: float) -> str:
    unit = next((unit for unit, scale in UNITS.items() if seconds * scale >= 1), "µs")
    return f"{number(seconds * UNITS[unit])} {unit}"


def verdict(gain: float, peer: str) -> str:
    """`gain` is the peer's time over ours. The sign says what colour alone would not."""
    if loses(gain):
        return f"▼ {number(1 / gain)} times as long as {label(peer)}"
    if loses(1 / gain):
        return f"▲ {number(gain)} times as fast as {label(peer)}"
    return f"= level with {label(peer)}"


def _text(words: str, x: float = MARGIN, **style: object) -> Element:
    return tag("text", words, x=f"{x:.0f}", y=12, **style)


def _bar(comparison: Comparison, name: str, figures: Figures, longest: float) -> Sequence[Element]:
    weight = "bold" if name == comparison.ours else "normal"
    caption = _text(label(name), BAR_LEFT - 6, text_anchor="end", font_weight=weight)
    if name not in figures:
        return caption, _text("not run", BAR_LEFT, fill=FAINT, font_style="italic")
    width = max(BAR_WIDTH * figures[name] / longest, 1)
    paint = {"fill": OURS if name == comparison.ours else PEER}
    if name in comparison.yardsticks:
        paint = {"fill": "none", "stroke": FAINT}
    bar = tag("rect", x=BAR_LEFT, y=2, width=f"{width:.1f}", height=12, **paint)
    return caption, bar, _text(duration(figures[name]), BAR_LEFT + width + 5, font_weight=weight)


def _verdicts(comparison: Comparison, figures: Figures) -> list[Element]:
    """Against the first peer, and against the fastest if that one wins."""
    lines = []
    for peer in filter(None, dict.fromkeys([comparison.peers[0], comparison.winner(figures)])):
        gain = ratio(peer, comparison.ours)(figures)
        if loses(gain):
            lines.append(_text(verdict(gain, peer), fill=LOSS, font_weight="bold"))
        elif not math.isnan(gain):
            lines.append(_text(verdict(gain, peer)))
    return lines


def panel(comparison: Comparison, row: str, figures: Figures) -> Element:
    names = [comparison.ours, *comparison.peers, *comparison.yardsticks]
    longest = max(figures.get(name, 0) for name in names)
    lines = [
        *([_text(part, font_weight="bold")] for part in textwrap.wrap(row, TITLE_LETTERS)),
        *(_bar(comparison, name, figures, longest) for name in names),
        *([line] for line in _verdicts(comparison, figures)),
    ]
    placed = (
        tag("g", *line, transform=f"translate(0 {MARGIN + at * LINE})")
        for at, line in enumerate(lines)
    )
    height = len(lines) * LINE + 2 * MARGIN
    size = {"viewBox": f"0 0 {WIDTH} {height}", "width": WIDTH, "height": height}
    return tag("svg", *placed, **size, **TEXT)
