"""`python -m asv_bench [section ...]`: measure, print, and rewrite the manual's summaries.

Runs from a bare checkout. With no argument it measures the host, and a GPU if there is one.
It prints every row, and last the summaries and losses that the manual holds.
It fails if a result is wrong or a row raises.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import cuwhere

from .benchmarks.harness.cuda import SIMULATOR, gpu_name
from .benchmarks.harness.table import Figures, Results
from .benchmarks.harness.workloads import FULL_SIZE, HOST_SIZE
from .report import BLOCKS, CALLER, ON_CARD, ON_HOST, ON_SIMULATOR, SECTIONS
from .report.machine import HUGE_PAGES
from .report.markdown import paragraphs
from .report.page import Summary, summarize
from .report.programs import GAIN

Measured = dict[str, dict[str, Summary]]  # by block, then by title


def raw(figures: Figures) -> str:
    gain = {"NumPy / cuwhere": GAIN(figures)} if {"numpy", "cuwhere"} <= {*figures} else {}
    return ", ".join(f"{name} {figure:.4g}" for name, figure in (gain | figures).items())


def run(
    section: str, measured: Measured, docs: Path | None, verbose: bool, words: Sequence[str] = ()
) -> bool:
    """Adds the section's summaries to `measured`, and says whether every row that could run did."""
    (block,) = (block for block in BLOCKS if section in block.sections)
    texts, passed, start = [], True, time.perf_counter()
    for part in SECTIONS[section]:
        results: Results = {}
        failed = []
        for row, figures in part.table.only(words).run():
            if isinstance(figures, str):
                passed = False
                failed.append(row)
                print(f"{section}: {row} failed\n{figures}", file=sys.stderr, flush=True)
            else:
                results[row] = figures
                if verbose or section in ON_CARD:
                    print(f"{row}: {raw(figures)}", flush=True)
            # After each row, as time on a card can end without notice.
            if summaries := summarize(part, results, failed):
                measured.setdefault(block.name, {}).update(summaries)
                if docs:
                    block.write(docs, summaries)
        if results:
            texts.append(part.text(results))
    skipped = "Skipped: no row matches, or the device or the libraries are absent."
    text = paragraphs(*texts) or (skipped if passed else "Failed.")
    print(f"\n{section} ({time.perf_counter() - start:.0f} s)\n\n{text}", flush=True)
    return passed


def explain(section: str, words: Sequence[str]) -> None:
    for table in (part.table.only(words) for part in SECTIONS[section]):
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
    parser.add_argument("--docs", type=Path, help="the folder whose pages to rewrite")
    parser.add_argument("--dry-run", "-n", action="store_true", help="print, and rewrite nothing")
    parser.add_argument("--verbose", "-v", action="store_true", help="print each row's raw figures")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")

    # The pages describe every row at the full size, so a smaller run leaves them alone.
    is_whole = HOST_SIZE == FULL_SIZE and not arguments.only
    docs = arguments.docs or (Path(__file__).parents[1] / "docs" if is_whole else None)
    device = gpu_name()
    default = [*ON_HOST, *([*ON_CARD, *CALLER] if device else [])]
    passed = True
    measured: Measured = {}
    for section in arguments.sections or (ON_SIMULATOR if device == SIMULATOR else default):
        unpublished = arguments.dry_run or (section in ON_CARD and device == SIMULATOR)
        if arguments.explain:
            explain(section, arguments.only)
        else:
            folder = None if unpublished else docs
            passed &= run(section, measured, folder, arguments.verbose, arguments.only)
    for block in BLOCKS:
        if block.name in measured:
            print(f"\nSummary for {block.page}\n\n{block.text(measured[block.name])}")
    return int(not passed)


if __name__ == "__main__":
    if sys.platform == "linux" and not HUGE_PAGES.keys() & os.environ:  # read only at the start
        os.execve(sys.executable, sys.orig_argv, os.environ | HUGE_PAGES)
    sys.exit(main())
