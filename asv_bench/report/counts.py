"""The simulator's counts, as Markdown."""

from __future__ import annotations

from collections.abc import Mapping

from ..benchmarks.counts import ODD
from ..benchmarks.sectors import SECTOR
from ..benchmarks.table import Figures, Results
from .markdown import (
    Column,
    Target,
    at_least,
    at_most,
    each,
    figure,
    grid,
    mean,
    number,
    paragraphs,
    ratio,
    targets,
)

INSTRUCTIONS = ratio("cupy instructions", "cuwhere instructions")
REQUESTS = ratio("cupy requests", "cuwhere requests")
READ = ratio("cuwhere read_bytes", "input bytes")
ENDS = 8 * SECTOR  # four arrays may each start and end inside a sector


def _count(name: str) -> Column:
    return lambda figures: figures[name]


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


def _no_spills(results: Results) -> Target:
    return at_most("{} bytes of local memory", each(results, _count("local bytes")), 0)


def _one_pass(results: Results) -> list[Target]:
    limits = {"launches": 1, "allocations": 1, "copies": 0, "waits": 0}
    return [
        at_most(f"{name.capitalize()}: {{}}", each(results, _count(name)), limit)
        for name, limit in limits.items()
    ]


def layout_counts(results: Results) -> str:
    columns = {
        "Instructions per 16 bytes": ratio("cuwhere instructions", "output bytes", 16),
        "`cupy.where`'s / ours": INSTRUCTIONS,
        "Its requests / ours": REQUESTS,
        "Bytes requested / held": _requested,
        "Bytes read / input": READ,
    }
    instructions, requests = (
        {name: mean(part, column) for name, part in zip(("even", "odd"), _by_size(results))}
        for column in (INSTRUCTIONS, REQUESTS)
    )
    runs = {row: READ(figures) for row, figures in results.items() if row.startswith("long_runs")}
    with_out = each(results, _count("allocations with out="))
    return paragraphs(
        _table("Layout", results, columns),
        targets(
            *_one_pass(results),
            at_most("Allocations with `out=`: {}", with_out, 0),
            at_least("Geometric mean: `cupy.where` has {} times the instructions", instructions, 5),
            at_least("And {} times the requests", requests, 3),
            at_least("On every row, {} times the instructions", each(results, INSTRUCTIONS), 2),
            at_most("Bytes requested at most {} times those held", each(results, _requested), 2),
            at_most("`long_runs` reads at most {} of its input", runs, 0.6),
            _no_spills(results),
        ),
    )


def statement_counts(results: Results) -> str:
    columns = {
        "Instructions an item": figure("cuwhere"),
        "`cupy.fuse`'s": figure("cupy.fuse"),
        "Bytes held an item": lambda figures: _held(figures) / figures["items"],
        "Moved by cuwhere": _moved("cuwhere"),
        "By `cupy.fuse`": _moved("cupy.fuse"),
        "By CuPy": _moved("cupy"),
    }
    moved = each(results, lambda f: _moved("cuwhere")(f) * f["items"] / (_held(f) + ENDS))
    return paragraphs(
        _table("Statement", results, columns),
        targets(
            *_one_pass(results),
            at_most("Bytes moved over leaves plus result: at most {}", moved, 1),
            _no_spills(results),
        ),
    )


def index_counts(results: Results) -> str:
    columns = {
        "Instructions an item": figure("cuwhere"),
        "CuPy's": figure("cupy"),
        "Bytes moved / held": lambda f: _moved("cuwhere")(f) * f["items"] / _held(f),
        **{name.capitalize(): _count(name) for name in ("launches", "allocations", "copies")},
    }
    plane = {row: f for row, f in results.items() if row.startswith("where, 2 axes")}
    return paragraphs(
        _table("Call and mask", results, columns),
        targets(
            at_least(
                "On two axes, CuPy has {} times the instructions", each(plane, INSTRUCTIONS), 5
            ),
            at_most("Waits: {}", each(results, _count("waits")), 1),
            _no_spills(results),
        ),
    )
