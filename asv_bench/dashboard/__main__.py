"""`python -m asv_bench.dashboard`: run the asv suite and publish a self-contained site.

A failed benchmark still leaves a site, and a failing exit status.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..benchmarks.harness.cuda import SIMULATOR, gpu_name
from ..benchmarks.harness.workloads import FULL_SIZE, HOST_SIZE
from ..report.machine import HUGE_PAGES, versions
from . import offline, pages, results

SUITE = Path(__file__).resolve().parents[1]
DOWNLOADS = SUITE / ".asv" / "npm"


def selection() -> tuple[list[str], int]:
    """Patterns of the benchmarks to run, and the minutes that they take on two cores."""
    patterns, minutes = [r"^host\."], 9
    if device := gpu_name():
        patterns.append(r"^gpu\.Caller")
    if device not in (None, SIMULATOR):
        patterns.append(r"^gpu\.Card")
        minutes += 10
    return patterns, max(round(minutes * HOST_SIZE / FULL_SIZE), 1)


def configure(folder: Path, repository: Path) -> None:
    """asv.conf.json, writing under `folder`, with the libraries that this Python has."""
    conf = json.loads((SUITE / "asv.conf.json").read_text())
    conf["matrix"]["req"] |= {name: [v.partition("+")[0]] for name, v in versions().items()}
    conf |= {"repo": str(repository), "benchmark_dir": str(SUITE / "benchmarks")}
    conf |= {f"{name}_dir": str(folder / name) for name in ("env", "results")}
    conf["html_dir"] = str(folder / "html" / "asv")
    if hasattr(os, "fork"):  # a new interpreter for each of 500 points would take minutes
        conf["launch_method"] = "forkserver"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "asv.conf.json").write_text(json.dumps(conf, indent=4))


def asv(folder: Path, *words: str, **options: Any) -> int:
    command = [sys.executable, "-m", "asv", "--config", str(folder / "asv.conf.json"), *words]
    return subprocess.call(command, stdin=subprocess.DEVNULL, **options)


def measure(folder: Path, patterns: Sequence[str], commits: str | None) -> bool:
    """Whether every benchmark ran. Without `commits`, it measures the working tree."""
    # asv hides PYTHONPATH from benchmarks, and passes this one on instead.
    path = [None if commits else str(SUITE.parent), os.environ.get("PYTHONPATH")]
    variables = HUGE_PAGES | dict(os.environ)
    variables |= {"ASV_PYTHONPATH": os.pathsep.join(filter(None, path))}
    variables.setdefault("CUWHERE_BENCH_ROUNDS", "3")
    what = [commits] if commits else ["-E", "existing", "--set-commit-hash=HEAD"]
    if not commits:
        results.note_working_tree(folder, SUITE.parent)
    asv(folder, "machine", "--yes", stdout=subprocess.DEVNULL)
    chosen = [f"--machine={platform.node()}", *(f"--bench={pattern}" for pattern in patterns)]
    return not asv(folder, "run", "--show-stderr", *chosen, *what, env=variables)


def publish(folder: Path, repository: Path) -> None:
    """Makes the site from the results under `folder`."""
    site, runs = folder / "html", results.load(folder, repository)
    results.hide_unmeasured(folder, runs)
    if not runs or asv(folder, "publish"):
        sys.exit("asv has no results to publish, for the reason shown above.")
    results.escape_names(site / "asv" / "index.json")
    pages.write(site, runs)


def main() -> int:
    parser = argparse.ArgumentParser("python -m asv_bench.dashboard", description=__doc__)
    parser.add_argument("--bench", "-b", action="append", help="only those matching this pattern")
    parser.add_argument("--commits", help="a git range to build and measure, not the working tree")
    parser.add_argument("--folder", type=Path, help="for the results and the site")
    arguments = parser.parse_args()

    # Figures of another size must not join the history of the real ones.
    usual = SUITE / ".asv" if HOST_SIZE == FULL_SIZE else SUITE / ".asv" / f"size-{HOST_SIZE}"
    folder = (arguments.folder or usual).resolve()
    patterns, minutes = selection()
    bound, each = "at most" if arguments.bench else "about", " a commit" * bool(arguments.commits)
    print(f"This should take {bound} {minutes} min{each}.", flush=True)

    configure(folder, SUITE.parent)
    problems = []
    if not measure(folder, arguments.bench or patterns, arguments.commits):
        problems.append("Some benchmarks failed, as shown above; the site has the rest.")
    publish(folder, SUITE.parent)
    site = folder / "html"
    try:
        offline.fetch(DOWNLOADS)
        offline.embed(DOWNLOADS, site / "asv")
    except (OSError, subprocess.CalledProcessError) as error:
        problems.append(f"asv's own pages need the internet, for want of their scripts: {error}")
    serve = f"{sys.executable} -m http.server --bind 127.0.0.1 --directory {site}"
    print("", *problems, f"To view the site, run\n\n    {serve}\n", sep="\n")
    print("and open http://127.0.0.1:8000")
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
