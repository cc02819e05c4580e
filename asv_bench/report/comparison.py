"""What is compared with what. The report, the manual and the dashboard all follow it."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..benchmarks.harness.table import Figures, Results, Table
from ..benchmarks.tables import (
    arithmetic,
    assignments,
    calls,
    fused,
    indices,
    jobs,
    layouts,
    statements,
    wrapped,
)
from .markdown import Cell, Column, figure, grid, mean, number, ratio

TIE = 1.05  # times that differ by less are a draw
LABELS = {
    "numpy": "NumPy",
    "numba": "Numba loop",
    "jax": "JAX",
    "torch": "PyTorch",
    "cupy": "CuPy",
    calls.REPLACED: "the plain call",
}
UNITS = {"s": 1.0, "ms": 1e3, "µs": 1e6}


def label(name: str) -> str:
    return LABELS.get(name, name)


def loses(gain: float) -> bool:
    """`gain` is a peer's time over ours."""
    return gain < 1 / TIE


def marked(gain: float) -> Cell:
    return f"**{number(gain)}**" if loses(gain) else gain


class Comparison(NamedTuple):
    title: str
    subject: str  # what a row is
    peers: Sequence[str]  # the first is the one that a user has today
    yardsticks: Sequence[str] = ()  # shown for scale, but not rivals
    unit: str = "ms"
    ours: str = "cuwhere"

    def gain(self, results: Results, peer: str) -> float:
        """The geometric mean of the peer's time over ours, on the rows that both ran."""
        gains = [g for g in map(ratio(peer, self.ours), results.values()) if not math.isnan(g)]
        return statistics.geometric_mean(gains) if gains else math.nan

    def winner(self, figures: Figures) -> str | None:
        """The fastest peer, if it beats cuwhere."""
        ahead = (peer for peer in self.peers if loses(ratio(peer, self.ours)(figures)))
        return min(ahead, key=figures.__getitem__, default=None)

    def table(self, results: Results, more: Mapping[str, Column] = {}, means: bool = True) -> str:
        """Our time, then each peer's as a multiple of it, in bold where that is a loss."""
        gains = {
            f"{label(peer).removeprefix('the ')} / cuwhere": ratio(peer, self.ours)
            for peer in self.peers
        }
        if len(self.peers) > 2:
            gains["Best peer / cuwhere"] = ratio(self.peers, self.ours)
        costs = {f"cuwhere / {label(name)}": ratio(self.ours, name) for name in self.yardsticks}
        time = figure(self.ours, UNITS[self.unit])

        rows: list[list[Cell]] = []
        for row, figures in results.items():
            others = (column(figures) for column in (*costs.values(), *more.values()))
            rows.append(
                [row, time(figures), *(marked(g(figures)) for g in gains.values()), *others]
            )
        if means:
            mean_gains = (marked(mean(results, gain)) for gain in gains.values())
            mean_costs = (mean(results, cost) for cost in costs.values())
            rows.append(["Geometric mean", "", *mean_gains, *mean_costs, *[""] * len(more)])
        return grid([self.subject, f"cuwhere, {self.unit}", *gains, *costs, *more], rows)


def _programs(what: str, side: int, table: Table) -> Comparison:
    title = f"{what} on {side} by {side} items"
    return Comparison(title, table.subject.capitalize(), table.contenders[1:])


APPLICATIONS = _programs("Applications", fused.SIDE, fused.APPLICATIONS)
SMALL_APPLICATIONS = _programs("Applications", fused.SMALL_SIDE, fused.SMALL_APPLICATIONS)
LOOPS = _programs("Loops through time", fused.SMALL_SIDE, fused.TIME_LOOPS)
SMALLER_LOOPS = _programs("Loops through time", fused.SMALL_SIDE // 2, fused.TIME_LOOPS)
OTHER_FIELDS = _programs("Untuned applications", fused.SIDE, fused.OTHER_FIELDS)
SMALL_OTHER_FIELDS = _programs("Untuned applications", fused.SMALL_SIDE, fused.OTHER_FIELDS)
WRAPPED_JOBS = Comparison("Jobs on wrapped arrays", "Job", [wrapped.PLAIN])
WRAPPED_FIELDS = WRAPPED_JOBS._replace(title="Untuned jobs")
WRAPPED_UNPROMISING = WRAPPED_JOBS._replace(title="Jobs that group and roll")
CONVERTING = _programs("Library functions that convert", fused.MILLION_SIDE, fused.CONVERTING)
DIRECT = _programs("Other library functions", fused.SMALL_SIDE, fused.DIRECT)
UNPROMISING = _programs("Unpromising functions", fused.UNPROMISING_SIDE, fused.UNPROMISING)
REDUCTIONS = _programs("Reductions", fused.SIDE, fused.REDUCTIONS)
FUNCTIONS = _programs("Functions written for fuse", fused.SIDE, fused.FUNCTIONS)
SMALL_FUNCTIONS = _programs("Functions written for fuse", fused.SMALL_SIDE, fused.FUNCTIONS)
FIRST_FUSED = _programs("A process's first call", fused.SIDE, fused.FIRST_CALLS)
SMALL_FIRST_FUSED = _programs("A process's first call", fused.SMALL_SIDE, fused.FIRST_CALLS)
OVERHEADS = Comparison("fuse with no large array", "Call", [calls.REPLACED], unit="µs")
POLYNOMIAL = Comparison("A long polynomial", "Formula", ["numpy", "numba"])
BRANCHES = Comparison("Costly branches", "Branch", ["numpy"], [arithmetic.PARTS])
STATEMENTS = Comparison(
    f"Whole statements on {statements.SIZE:,} items",
    "Statement",
    ["numpy", "numexpr", "jax"],
    ["stream"],
)
LAYOUTS = Comparison("One where, by layout", "Layout", layouts.PEERS, ["stream"])
RANDOM = Comparison("One where, on random layouts", "Seed", ["numpy"], ["dense"])
SIZES = Comparison("One where, by size", "Items", ["numpy"], unit="µs")
INDICES = Comparison("Indices and extraction", "Call and mask", indices.PEERS)
ASSIGNMENTS = Comparison("Masked assignment in place", "Mask", [*assignments.WAYS][1:])
JOBS = Comparison("Operands that are never expanded", "Job", [*jobs.WAYS][1:])
LIBRARIES = Comparison("Inside Dask and PyTorch", "Library", ["its own where"])
CALLS = Comparison("Calls on small arrays", "Call", [calls.REPLACED], unit="µs")
LARGER_CALLS = CALLS._replace(title="Larger calls of new shapes, columns and strings")
SCRIPTS = Comparison("Whole scripts, from start to exit", "Script", ["numpy"])
FIRST_CALLS = Comparison(
    "The first where of a process", "Case", ["numpy"], ["import", "later call"], ours="first call"
)


def _on_card(title: str, subject: str, *peers: str) -> Comparison:
    return Comparison(title, subject, ["cupy", *peers], ["memcpy"], "µs")


CARD_APPLICATIONS = _on_card("Applications", "Application")
CARD_REDUCTIONS = _on_card("Reductions", "Reduction")
CARD_PASSES = _on_card("Passes with little time for arithmetic", "Pass")
CARD_FUNCTIONS = _on_card("Whole functions", "Function", "cupy.fuse")
CARD_STATEMENTS = _on_card("Whole statements", "Statement", "cupy.fuse")
CARD_VIEWS = _on_card("Views", "View", "cupy.fuse")
CARD_LAYOUTS = _on_card(LAYOUTS.title, "Layout", "cupy.fuse", "torch")
CARD_INDICES = Comparison(INDICES.title, "Call and mask", ["cupy", "torch"], unit="µs")
LAUNCHES = CALLS._replace(title="One small where")
LAUNCHES_OF_FUNCTIONS = CALLS._replace(title="One small function", peers=["cupy", "cupy.fuse"])
CALLER_PROGRAMS = Comparison("Python's time to queue a program", "Program", ["cupy"], unit="µs")
CALLER_LIBRARY = CALLER_PROGRAMS._replace(title="Python's time to queue a function of CuPy's")
