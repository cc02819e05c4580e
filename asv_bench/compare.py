"""`python -m asv_bench.compare OTHER [section ...]`: this cuwhere beside another checkout's.

Both run this checkout's benchmarks, each in its own process, and take turns row by row.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from .benchmarks.harness.table import Figures, Results
from .report import SECTIONS
from .report.comparison import marked
from .report.machine import HUGE_PAGES
from .report.markdown import Cell, grid, mean, ratio

ROOT = Path(__file__).parents[1]
USUAL = ["host", "statements", "indices", "calls", "startup"]
# The figures that cuwhere's code decides. In all of them, less is better.
OURS = ["cuwhere", "import", "first call", "passes", "cuwhere launches", "cuwhere waits"]

_WORKER = """
import json, sys
sys.path.insert(0, {checkout!r})
import cuwhere
sys.path.insert(0, {root!r})
class NoPeers:  # they would only take time
    def find_spec(name, *_):
        if name in ("jax", "numexpr", "torch"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, NoPeers)
from asv_bench.report import SECTIONS
for section, part, row in map(json.loads, sys.stdin):
    table = SECTIONS[section][part].table._replace(rows=[row])
    print(json.dumps(dict(table.run()).get(row, {{}})), flush=True)
"""


def _worker(checkout: Path) -> subprocess.Popen[str]:
    command = [sys.executable, "-c", _WORKER.format(checkout=str(checkout), root=str(ROOT))]
    pipe, variables = subprocess.PIPE, HUGE_PAGES | dict(os.environ)
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=variables)


def _ask(worker: subprocess.Popen[str], section: str, part: int, row: str) -> Figures:
    assert worker.stdout
    print(json.dumps([section, part, row]), file=worker.stdin, flush=True)
    answer = json.loads(worker.stdout.readline())
    if isinstance(answer, str):
        print(f"{section}: {row} failed\n{answer}", file=sys.stderr)
        return {}
    return answer


def side_by_side(results: Results) -> str:
    gain = ratio("other", "this")
    rows: list[list[Cell]] = [
        [row, f"{both['other']:.4g}", f"{both['this']:.4g}", marked(gain(both))]
        for row, both in results.items()
    ]
    rows.append(["Geometric mean", "", "", marked(mean(results, gain))])
    return grid(["Row", "Other", "This", "Other / this"], rows)


def main() -> None:
    parser = argparse.ArgumentParser("python -m asv_bench.compare", description=__doc__)
    parser.add_argument("other", type=Path, help="a folder that holds a cuwhere/")
    parser.add_argument("sections", nargs="*", default=USUAL, help=f"default: {' '.join(USUAL)}")
    parser.add_argument("--only", "-k", action="append", default=[], help="as in the report")
    arguments = parser.parse_intermixed_args()
    if not (arguments.other / "cuwhere" / "__init__.py").exists():
        parser.error(f"{arguments.other} holds no cuwhere/")
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")

    with _worker(arguments.other.resolve()) as other, _worker(ROOT) as this:
        for section in arguments.sections:
            found: dict[str, Results] = {name: {} for name in OURS}
            for at, part in enumerate(SECTIONS[section]):
                for row in part.table.only(arguments.only).rows:
                    theirs, ours = (_ask(worker, section, at, row) for worker in (other, this))
                    for name in found.keys() & theirs.keys() & ours.keys():
                        label = f"{row} (table {at + 1})" if row in found[name] else row
                        found[name][label] = {"other": theirs[name], "this": ours[name]}
            for name, results in found.items():
                if results:
                    print(f"\n{section}: {name}\n\n{side_by_side(results)}", flush=True)


if __name__ == "__main__":
    main()
