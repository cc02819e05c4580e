"""asv's files of results. This is the only place that knows their format."""

from __future__ import annotations

import ast
import html
import itertools
import json
import math
import platform
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..benchmarks.harness.cuda import gpu_name
from ..benchmarks.harness.table import Results
from ..report.machine import software, versions


class Commit(NamedTuple):
    hash: str
    date: str
    author: str
    subject: str


class Benchmark(NamedTuple):
    axes: Sequence[str]  # what asv calls its rows and its contenders
    rows: Sequence[str]
    results: Results
    failed: Sequence[str]  # rows


class Run(NamedTuple):
    """What one machine measured of one commit."""

    commit: Commit
    machine: dict[str, str]  # asv's parameters, and what `note_working_tree` adds
    benchmarks: dict[str, Benchmark]


def _git(repository: Path, *words: str) -> str:
    command = ["git", "-C", str(repository), *words]
    return subprocess.check_output(command, encoding="utf-8", errors="replace").strip()


def _notes(folder: Path, commit: str) -> Path:
    return folder / "notes" / f"{commit}.json"


def note_working_tree(folder: Path, repository: Path) -> None:
    """Keeps what asv does not record about a run in an environment that it did not build."""
    edited = _git(repository, "status", "--porcelain", "--untracked-files=no")
    notes = {
        "software": software(platform.python_version(), versions()),
        "gpu": gpu_name() or "none",
        "edited": bool(edited),
    }
    path = _notes(folder, _git(repository, "rev-parse", "HEAD"))
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(notes))


def _benchmark(axes: Sequence[str], columns: dict[str, Any]) -> Benchmark:
    """asv stores NaN for a point that was skipped, and null for one that failed."""
    rows, contenders = ([*map(ast.literal_eval, values)] for values in columns["params"])
    values = columns["result"] or itertools.repeat(None)
    results: Results = {}
    failed = {}
    for (row, contender), value in zip(itertools.product(rows, contenders), values):
        if value is None:
            failed[row] = True
        elif not math.isnan(value):
            results.setdefault(row, {})[contender] = value
    return Benchmark(axes, rows, results, [*failed])


def _runs(folder: Path, commits: dict[str, Commit]) -> Iterator[Run]:
    listed = json.loads((folder / "results" / "benchmarks.json").read_text())
    for path in sorted(folder.glob("results/*/*-*.json"), key=lambda path: -path.stat().st_mtime):
        stored = json.loads(path.read_text())
        if not (commit := commits.get(stored["commit_hash"])):
            continue
        benchmarks = {
            name: _benchmark(listed[name]["param_names"], dict(zip(stored["result_columns"], row)))
            for name, row in stored["results"].items()
            if name in listed
        }
        machine = stored["params"]
        if stored["requirements"]:  # asv built the environment
            machine["software"] = software(stored["python"], stored["requirements"])
        elif (notes := _notes(folder, commit.hash)).exists():
            machine |= json.loads(notes.read_text())
        yield Run(commit, machine, benchmarks)


def load(folder: Path, repository: Path) -> list[Run]:
    """The runs of HEAD and its ancestors, as asv's own pages show them, the newest first."""
    if not (folder / "results" / "benchmarks.json").exists():
        return []
    log = _git(repository, "log", "--first-parent", "--format=%H%x00%cs%x00%an%x00%s")
    commits = {c.hash: c for c in (Commit(*line.split("\0")) for line in log.split("\n"))}
    age = {commit: at for at, commit in enumerate(commits)}
    return sorted(_runs(folder, commits), key=lambda run: age[run.commit.hash])


def hide_unmeasured(folder: Path, runs: Sequence[Run]) -> None:
    """asv would draw an empty graph for each benchmark that it has merely discovered or skipped."""
    ran = (name for run in runs for name, b in run.benchmarks.items() if b.results or b.failed)
    kept = {"version", *ran}
    index = folder / "results" / "benchmarks.json"
    listed = json.loads(index.read_text())
    index.write_text(json.dumps({name: listed[name] for name in listed if name in kept}))


def escape_names(index: Path) -> None:
    """asv's pages take git's tags and the machines' descriptions for HTML."""
    published = json.loads(index.read_text())
    published["tags"] = {html.escape(tag): at for tag, at in published["tags"].items()}
    for details in published["machines"].values():
        details.update({key: html.escape(str(value)) for key, value in details.items()})
    index.write_text(json.dumps(published))
