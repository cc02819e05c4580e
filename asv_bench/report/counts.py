"""The simulator's counts, as Markdown."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ..benchmarks.harness.table import Figures, Results
from ..benchmarks.tables.counts import ODD
from .markdown import Cell, Column, each, figure, grid, mean, number, paragraphs, ratio
from .summary import Line

INSTRUCTIONS = ratio("cupy instructions", "cuwhere instructions")
REQUESTS = ratio("cupy requests", "cuwhere requests")
READ = ratio("cuwhere read_bytes", "input bytes")
RESOURCES = {
    "Launches": "cuwhere launches",
    "Allocations": "allocations",
    "Allocations with `out=`": "allocations with out=",
    "Copies": "copies",
    "Waits for the device": "cuwhere waits",
    "Registers": "registers",
    "Bytes of local memory": "local_bytes",
    "Waits for loads": "vector_waits",
}


def _count(name: str) -> Column:
    return lambda figures: figures.get(RESOURCES[name], math.nan)


def _held(figures: Figures) -> float:
    return figures["input bytes"] + figures["output bytes"]


def _requested(figures: Figures) -> float:
    return figures["cuwhere requested_bytes"] / _held(figures)


def _moved(name: str) -> Column:
    return lambda f: (f[f"{name} read_bytes"] + f[f"{name} written_bytes"]) / f["items"]


def _by_size(results: Results) -> tuple[Results, Results]:
    odd = {row.removesuffix(ODD): f for row, f in results.items() if row.endswith(ODD)}
    return {row: f for row, f in results.items() if not row.endswith(ODD)}, odd


def _table(subject: str, results: Results, columns: Mapping[str, Column]) -> str:
    """A cell has the even size's figure, and the odd size's in brackets where it differs."""

    def cell(column: Column, *sizes: Figures) -> str:
        first, last = (number(column(figures)) for figures in sizes)
        return first if first == last else f"{first} ({last})"

    even, odd = _by_size(results)
    rows = ([r, *(cell(c, f, odd.get(r, f)) for c in columns.values())] for r, f in even.items())
    return grid([subject, *columns], rows)


def _most(results: Results, *more: str) -> str:
    """Resources of which every row takes about the same, so that only the most is of interest."""
    names = ["Launches", "Allocations", *more, "Copies", "Waits for the device"]
    names += ["Registers", "Bytes of local memory"]
    most = (max(map(_count(name), results.values())) for name in names)
    return grid(["", *names], [["The most in any row above", *most]])


def layout_counts(results: Results) -> str:
    columns = {
        "Instructions per 16 bytes": ratio("cuwhere instructions", "output bytes", 16),
        "`cupy.where`'s / cuwhere's": INSTRUCTIONS,
        "Its requests / cuwhere's": REQUESTS,
        "Bytes requested / held": _requested,
        "Bytes read / input": READ,
    }
    return paragraphs(_table("Layout", results, columns), _most(results, "Allocations with `out=`"))


def statement_counts(results: Results) -> str:
    columns = {
        "Instructions an item": figure("cuwhere"),
        "`cupy.fuse`'s": figure("cupy.fuse"),
        "Bytes held an item": lambda figures: _held(figures) / figures["items"],
        "Moved by cuwhere": _moved("cuwhere"),
        "By `cupy.fuse`": _moved("cupy.fuse"),
        "By CuPy": _moved("cupy"),
    }
    return paragraphs(_table("Statement", results, columns), _most(results))


def program_counts(subject: str, results: Results) -> str:
    columns = {
        "Launches": _count("Launches"),
        "CuPy's launches": lambda figures: figures["cupy launches"],
        "Waits for the device": _count("Waits for the device"),
        "CuPy's waits": lambda figures: figures["cupy waits"],
        "Bytes moved an item": _moved("cuwhere"),
        "CuPy's bytes": _moved("cupy"),
        "Instructions an item": figure("cuwhere"),
        "`cupy.fuse`'s instructions": figure("cupy.fuse"),
        **{name: _count(name) for name in ("Registers", "Bytes of local memory")},
    }
    if not any("cupy.fuse" in figures for figures in results.values()):
        del columns["`cupy.fuse`'s instructions"]
    share = number(mean(results, ratio("cuwhere launches", "cupy launches")))
    return paragraphs(
        _table(subject, results, columns),
        f"cuwhere's launches over CuPy's, as a geometric mean: {share}.",
    )


def pass_counts(results: Results) -> str:
    columns = {
        "Instructions an item": figure("cuwhere"),
        "CuPy's": figure("cupy"),
        "Its requests / cuwhere's": REQUESTS,
        "Launches": _count("Launches"),
        "CuPy's launches": lambda figures: figures["cupy launches"],
        **{name: _count(name) for name in ("Registers", "Bytes of local memory")},
    }
    return _table("Pass", results, columns)


def view_counts(results: Results) -> str:
    resources = ("Launches", "Registers", "Bytes of local memory", "Waits for loads")
    columns = {
        "Instructions an item": figure("cuwhere"),
        "`cupy.fuse`'s": figure("cupy.fuse"),
        "CuPy's": figure("cupy"),
        **{name: _count(name) for name in resources},
    }
    return _table("View", results, columns)


def index_counts(results: Results) -> str:
    columns = {
        "Instructions an item": figure("cuwhere"),
        "CuPy's": figure("cupy"),
        "Bytes moved / held": lambda f: _moved("cuwhere")(f) * f["items"] / _held(f),
    }
    return paragraphs(_table("Call and mask", results, columns), _most(results))


def summary(results: Results) -> Line:
    """CuPy's counts over cuwhere's, and the most that a kernel takes."""
    columns = {
        "Instructions": INSTRUCTIONS,
        "`cupy.fuse`'s": ratio("cupy.fuse", "cuwhere"),
        "Requests": REQUESTS,
        "Bytes": lambda figures: _moved("cupy")(figures) / _moved("cuwhere")(figures),
        "Launches": ratio("cupy launches", "cuwhere launches"),
    }
    cells: dict[str, Cell] = {}
    for name, column in columns.items():
        ran = {row: f for row, f in results.items() if not math.isnan(column(f))}
        cells[name] = mean(ran, column)
    ours, theirs = (sum(f[f"{n} waits"] for f in results.values()) for n in ("cuwhere", "cupy"))
    cells["Waits"] = f"{ours} ({theirs})"
    cells["Registers"] = max(map(_count("Registers"), results.values()))
    cells["Local"] = max(map(_count("Bytes of local memory"), results.values()))
    return Line(cells, {name: each(results, column) for name, column in columns.items()})
