"""`python -m asv_bench [section ...]`: measure, print, and rewrite docs/performance.md.

Runs from a bare checkout. With no argument it measures the host, and a GPU if there is one.
It fails if a result is wrong or a row raises.
"""

from __future__ import annotations

import argparse
import re
import sys
import time
from pathlib import Path

from .benchmarks.cuda import SIMULATOR, gpu_name
from .benchmarks.table import Results
from .benchmarks.workloads import FULL_SIZE, HOST_SIZE
from .report import ON_CARD, ON_HOST, ON_SIMULATOR, SECTIONS
from .report.chart import chart
from .report.machine import machine
from .report.markdown import paragraphs


def write(docs: Path | None, section: str, text: str) -> None:
    if docs and (page := docs / "performance.md").exists():
        block = re.compile(f"(?<=<!-- {section} -->\n).*?(?=<!-- end -->)", re.DOTALL)
        page.write_text(block.sub(lambda _: f"{text}\n", page.read_text("utf-8"), 1), "utf-8")


def run(section: str, docs: Path | None, verbose: bool) -> bool:
    """Whether every row that could run did."""
    texts, failed, start = [], [], time.perf_counter()
    for part in SECTIONS[section]:
        results: Results = {}
        for row, figures in part.table.run():
            if isinstance(figures, str):
                failed.append(f"`{row}`")
                print(f"{section}: {row} failed\n{figures}", file=sys.stderr, flush=True)
                continue
            results[row] = figures
            if verbose or section in ON_CARD:
                print(f"{row}:", ", ".join(f"{k} {v:.4g}" for k, v in figures.items()), flush=True)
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
    text = text or "Skipped: the device or the libraries that it needs are absent."
    print(f"\n{section} ({time.perf_counter() - start:.0f} s)\n\n{text}", flush=True)
    return not failed


def main() -> int:
    parser = argparse.ArgumentParser("python -m asv_bench", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(SECTIONS)}")
    parser.add_argument("--docs", type=Path, help="the folder whose page and charts to rewrite")
    parser.add_argument("--dry-run", "-n", action="store_true", help="print, and rewrite nothing")
    parser.add_argument("--verbose", "-v", action="store_true", help="print each row's raw figures")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")

    # The page describes the full size, so a smaller run leaves it alone.
    docs = arguments.docs or (
        Path(__file__).parents[1] / "docs" if HOST_SIZE == FULL_SIZE else None
    )
    device = gpu_name()
    default = [*ON_HOST, *([*ON_CARD, "launches"] if device else [])]
    passed = True
    for section in arguments.sections or (ON_SIMULATOR if device == SIMULATOR else default):
        unpublished = arguments.dry_run or (section in ON_CARD and device == SIMULATOR)
        passed &= run(section, None if unpublished else docs, arguments.verbose)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
