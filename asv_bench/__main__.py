"""`python -m asv_bench [section ...]`: measure, print, and rewrite the manual's tables.

Runs from a bare checkout. With no argument it measures the host, and a GPU if there is one.
It fails if a result is wrong or a row raises.
"""

from __future__ import annotations

import argparse
import os
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import cuwhere

from .benchmarks.harness.cuda import SIMULATOR, gpu_name
from .benchmarks.harness.table import Figures, Results
from .benchmarks.harness.workloads import FULL_SIZE, HOST_SIZE
from .report import ON_CARD, ON_HOST, ON_SIMULATOR, SECTIONS, Part
from .report.chart import chart
from .report.machine import HUGE_PAGES, machine
from .report.markdown import paragraphs
from .report.programs import GAIN

PAGES = ["performance.md", "simulator.md"]


def write(docs: Path | None, section: str, text: str) -> None:
    block = re.compile(f"(?<=<!-- {section} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    for page in filter(Path.exists, [docs / name for name in PAGES] if docs else []):
        page.write_text(block.sub(lambda _: f"{text}\n", page.read_text("utf-8"), 1), "utf-8")


def raw(figures: Figures) -> str:
    gain = {"NumPy / cuwhere": GAIN(figures)} if {"numpy", "cuwhere"} <= {*figures} else {}
    return ", ".join(f"{name} {figure:.4g}" for name, figure in (gain | figures).items())


def parts_of(section: str, words: Sequence[str] = ()) -> list[Part]:
    return [part._replace(table=part.table.only(words)) for part in SECTIONS[section]]


def run(section: str, docs: Path | None, verbose: bool, words: Sequence[str] = ()) -> bool:
    """Whether every row that could run did."""
    texts, failed, start = [], [], time.perf_counter()
    for part in parts_of(section, words):
        results: Results = {}
        for row, figures in part.table.run():
            if isinstance(figures, str):
                failed.append(f"`{row}`")
                print(f"{section}: {row} failed\n{figures}", file=sys.stderr, flush=True)
                continue
            results[row] = figures
            if verbose or section in ON_CARD:
                print(f"{row}: {raw(figures)}", flush=True)
            if section in ON_CARD:  # time on a card can end without notice
                write(docs, section, paragraphs("**This run was cut short.**", part.text(results)))
        if results and docs and part.chart:
            (docs / f"{section}.svg").write_text(chart(part.chart, results), "utf-8")
            texts.append(f"![{part.chart.title}, as bars]({section}.svg)")
        if results:
            texts.append(part.text(results))
    text = paragraphs(*texts, f"**Failed:** {', '.join(failed)}." if failed else "")
    if text:
        write(docs, section, text)
    if text and section in ON_HOST:
        write(docs, "machine", machine())
    text = text or "Skipped: no row matches, or the device or the libraries are absent."
    print(f"\n{section} ({time.perf_counter() - start:.0f} s)\n\n{text}", flush=True)
    return not failed


def explain(section: str, words: Sequence[str]) -> None:
    for table in (part.table for part in parts_of(section, words)):
        for row in table.rows:
            if case := table.case(row):
                function, *arguments = case
                print(f"\n{row}\n{cuwhere.fuse(function).explain(*arguments)}")


def main() -> int:
    parser = argparse.ArgumentParser("python -m asv_bench", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(SECTIONS)}")
    parser.add_argument(
        "--only", "-k", action="append", default=[], help="only rows with this in their name"
    )
    parser.add_argument("--explain", action="store_true", help="explain each program; time none")
    parser.add_argument("--docs", type=Path, help="the folder whose pages and charts to rewrite")
    parser.add_argument("--dry-run", "-n", action="store_true", help="print, and rewrite nothing")
    parser.add_argument("--verbose", "-v", action="store_true", help="print each row's raw figures")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")

    # The pages describe every row at the full size, so a smaller run leaves them alone.
    is_whole = HOST_SIZE == FULL_SIZE and not arguments.only
    docs = arguments.docs or (Path(__file__).parents[1] / "docs" if is_whole else None)
    device = gpu_name()
    default = [*ON_HOST, *([*ON_CARD, "launches"] if device else [])]
    passed = True
    for section in arguments.sections or (ON_SIMULATOR if device == SIMULATOR else default):
        unpublished = arguments.dry_run or (section in ON_CARD and device == SIMULATOR)
        if arguments.explain:
            explain(section, arguments.only)
        else:
            passed &= run(section, None if unpublished else docs, arguments.verbose, arguments.only)
    return int(not passed)


if __name__ == "__main__":
    if sys.platform == "linux" and not HUGE_PAGES.keys() & os.environ:  # read only at the start
        os.execve(sys.executable, sys.orig_argv, os.environ | HUGE_PAGES)
    sys.exit(main())
