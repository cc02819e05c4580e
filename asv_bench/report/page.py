"""The manual's generated blocks, each a table of summaries and then the list of their losses."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..benchmarks.harness.table import Results, Table
from .markdown import grid, paragraphs
from .summary import Summaries, losses


class Part(NamedTuple):
    table: Table
    text: Callable[[Results], str]  # every row, for the terminal
    summaries: Summaries


class Summary(NamedTuple):
    grid: str  # of one line
    losses: str


def summarize(part: Part, results: Results, failed: Sequence[str]) -> dict[str, Summary]:
    """By title. A line says so if it stands for fewer rows than its table has."""
    count, total = len(results), len(part.table.rows)
    rows = count if count == total else f"{count} of {total}"
    failures = f"**Failed:** {', '.join(f'`{row}`' for row in failed)}." if failed else ""
    summaries = {}
    for title, summary in part.summaries.items():
        table, lost = "", ""
        if results:
            line = summary(results)
            table = grid(["Table", "Rows", *line.cells], [[title, rows, *line.cells.values()]])
            lost = losses(line)
        words = f"{lost} {failures}".strip()
        summaries[title] = Summary(table, words and f"- **{title}.** {words}")
    return summaries


class Block(NamedTuple):
    page: str
    name: str
    sections: Mapping[str, Sequence[Part]]
    caption: Callable[[], str]

    def titles(self) -> list[str]:
        return [t for parts in self.sections.values() for part in parts for t in part.summaries]

    def text(self, new: Mapping[str, Summary], old: str = "") -> str:
        """A table that was not measured keeps its lines of the old text."""
        kept = old.splitlines()
        heading, rows, lost = [line for line in kept if line.startswith("|")][:2], [], []
        for title in self.titles():
            if title in new:
                lines = new[title].grid.splitlines()
                heading = lines[:2] or heading
                rows += lines[2:]
                lost += new[title].losses.splitlines()
            else:
                rows += [line for line in kept if line.startswith(f"| {title} |")]
                lost += [line for line in kept if line.startswith(f"- **{title}.**")]
        table = "\n".join([*heading, *rows])
        return paragraphs(self.caption(), table, "Losses:" * bool(lost), "\n".join(lost))

    def write(self, docs: Path, new: Mapping[str, Summary]) -> None:
        page = docs / self.page
        if page.exists():
            block = re.compile(f"(?<=<!-- {self.name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
            text = block.sub(lambda old: f"{self.text(new, old[0])}\n", page.read_text("utf-8"), 1)
            page.write_text(text, "utf-8")
