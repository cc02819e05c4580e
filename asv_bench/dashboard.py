"""`python -m asv_bench.dashboard`: run the asv suite and publish a self-contained site.

A failed benchmark still leaves a site, and a failing exit status.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from . import offline
from .benchmarks.cuda import SIMULATOR, gpu_name
from .benchmarks.workloads import FULL_SIZE, HOST_SIZE

HERE = Path(__file__).resolve().parent
USUAL = ["Statements", "Layouts", "Indices", "Calls", "FirstCalls", "Scripts"]
PEERS = ["numexpr", "jax", "torch", "dask", "pandas", "xarray", "cupy-cuda12x", "cupy-cuda13x"]


def selection(full: bool) -> tuple[list[str], int]:
    """Patterns of the benchmarks to run, and the minutes that they take on two cores."""
    patterns = [r"^host\."] if full else [rf"^host\.({'|'.join(USUAL)})\."]
    minutes, device = 8 if full else 5, gpu_name()
    if device:
        patterns.append(rf"^gpu\.(Launches|{'Counted' if device == SIMULATOR else 'Card'})")
        minutes += 8
    return patterns, max(round(minutes * HOST_SIZE / FULL_SIZE), 1)


def configure(folder: Path) -> Path:
    """asv.conf.json, writing under `folder`, with the peers and the CuPy that this Python has."""
    conf = json.loads((HERE / "asv.conf.json").read_text())
    installed = {d.name.lower(): d.version for d in importlib.metadata.distributions()}
    peers = {name: [installed[name].partition("+")[0]] for name in PEERS if name in installed}
    conf["matrix"]["req"] |= peers
    conf |= {"repo": str(HERE.parent), "benchmark_dir": str(HERE / "benchmarks")}
    conf |= {f"{name}_dir": str(folder / name) for name in ("env", "results", "html")}
    if hasattr(os, "fork"):  # a new interpreter for each of 300 points would take minutes
        conf["launch_method"] = "forkserver"
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / "asv.conf.json").write_text(json.dumps(conf, indent=4))
    return path


def hide_unmeasured(results: Path) -> None:
    """asv would draw an empty graph for each benchmark that it has merely discovered."""
    runs = (json.loads(path.read_text()) for path in results.glob("*/*.json"))
    kept = {"version", *(name for run in runs for name in run.get("results", ()))}
    if (index := results / "benchmarks.json").exists():
        listed = json.loads(index.read_text())
        index.write_text(json.dumps({name: listed[name] for name in listed if name in kept}))


def add_comparisons(site: Path) -> None:
    shutil.copy(HERE / "comparisons.js", site)
    page, tag = site / "index.html", '<script src="comparisons.js"></script>'
    page.write_text(page.read_text("utf-8").replace("</head>", f"{tag}</head>"), "utf-8")


def main() -> int:
    parser = argparse.ArgumentParser("python -m asv_bench.dashboard", description=__doc__)
    parser.add_argument("--full", action="store_true", help="every benchmark")
    parser.add_argument("--bench", "-b", action="append", help="only those matching this pattern")
    parser.add_argument("--commits", help="a git range to build and measure, not the working tree")
    parser.add_argument("--folder", type=Path, help="for the results and the site")
    arguments = parser.parse_args()

    # Figures of another size must not join the history of the real ones.
    usual = HERE / ".asv" if HOST_SIZE == FULL_SIZE else HERE / ".asv" / f"size-{HOST_SIZE}"
    folder, downloads = (arguments.folder or usual).resolve(), HERE / ".asv" / "npm"
    conf, (patterns, minutes) = configure(folder), selection(arguments.full)
    # asv hides PYTHONPATH from benchmarks, and passes this one on instead.
    path = [None if arguments.commits else str(HERE.parent), os.environ.get("PYTHONPATH")]
    variables = os.environ | {"ASV_PYTHONPATH": os.pathsep.join(filter(None, path))}

    def asv(*words: str, stdout: int | None = None) -> int:
        command = [sys.executable, "-m", "asv", "--config", str(conf), *words]
        return subprocess.call(command, env=variables, stdin=subprocess.DEVNULL, stdout=stdout)

    bound, each = "at most" if arguments.bench else "about", " a commit" * bool(arguments.commits)
    print(f"This should take {bound} {minutes} min{each}.", flush=True)
    what = (
        [arguments.commits] if arguments.commits else ["-E", "existing", "--set-commit-hash=HEAD"]
    )
    chosen = [f"--bench={pattern}" for pattern in arguments.bench or patterns]
    asv("machine", "--yes", stdout=subprocess.DEVNULL)
    failed = asv("run", "--show-stderr", f"--machine={platform.node()}", *chosen, *what)
    hide_unmeasured(folder / "results")
    if asv("publish"):
        return 1
    add_comparisons(folder / "html")
    problems = ["Some benchmarks failed, as shown above; the site has the rest."] * bool(failed)
    try:
        offline.fetch(downloads)
        offline.embed(downloads, folder / "html")
    except (OSError, subprocess.CalledProcessError) as error:
        problems.append(f"The site needs the internet to open, for want of its scripts: {error}")
    serve = f"{sys.executable} -m http.server --bind 127.0.0.1 --directory {folder / 'html'}"
    print("", *problems, f"To view the site, run\n\n    {serve}\n", sep="\n")
    print("and open http://127.0.0.1:8000")
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
