"""What the manual keeps of a table: one line of figures, and every loss."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from ..benchmarks.harness.device_timing import WHOLE
from ..benchmarks.harness.table import Results, under
from ..benchmarks.harness.timing import NO_SPARE
from ..benchmarks.tables import fused
from .chart import duration
from .comparison import Comparison, label, loses, marked
from .markdown import Cell, each, figure, mean, number, ratio

MIB = 2**20  # a peak that is higher by less is the threads' scratch
Gains = Mapping[str, float]  # by row
Typical = Callable[[Iterable[float]], float]


class Line(NamedTuple):
    cells: Mapping[str, Cell]  # by heading
    gains: Mapping[str, Gains]  # by the words that lead them; those that lose are listed


Summaries = dict[str, Callable[[Results], Line]]  # by title


def _times(
    compared: Comparison, results: Results, typical: Typical = statistics.geometric_mean
) -> Line:
    ours, (first, *others) = compared.ours, compared.peers
    gains = each(results, ratio(first, ours))
    also = {label(peer): compared.gain(results, peer) for peer in (*others, *compared.yardsticks)}
    if len(others) > 1:
        also["best peer"] = mean(results, ratio(compared.peers, ours))

    beside = {f"Beside {label(peer)}": each(results, ratio(peer, ours)) for peer in compared.peers}

    peaks = under(fused.PEAK, results)
    if all({ours, first} <= {*peak} for peak in peaks.values()):
        plain, own = (sum(peak[name] for peak in peaks.values()) for name in (first, ours))
        also["memory"] = plain / own
        higher = {row: peak for row, peak in peaks.items() if peak[ours] > peak[first] + MIB}
        beside["In memory"] = each(higher, ratio(first, ours))

    cells = {
        "Time": duration(statistics.median(each(results, figure(ours)).values())),
        "Typical": marked(typical(gains.values())),
        "Worst": marked(min(gains.values())),
        "Best": marked(max(gains.values())),
        "Also": ", ".join(f"{name} {number(gain)}" for name, gain in also.items() if number(gain)),
    }
    return Line(cells, beside)


def times(compared: Comparison, typical: Typical = statistics.geometric_mean) -> Summaries:
    return {compared.title: lambda results: _times(compared, results, typical)}


def with_and_without_spare(compared: Comparison) -> Summaries:
    title = f"{compared.subject}s with `spare_memory=0`"
    return times(compared) | times(compared._replace(title=title, ours=NO_SPARE, yardsticks=()))


def kernels_and_calls(compared: Comparison) -> Summaries:
    kernels = times(compared._replace(title=f"{compared.title}, the kernels alone"))
    call = f"{compared.title}, the whole call"
    return kernels | {call: lambda results: _times(compared, under(WHOLE, results))}


def _with_cells(line: Line, **cells: Cell) -> Line:
    return line._replace(cells={**line.cells, **cells})


def first_calls(compared: Comparison) -> Summaries:
    def line(results: Results) -> Line:
        seconds = statistics.median(each(results, figure("import")).values())
        return _with_cells(_times(compared, results), Also=f"the import takes {duration(seconds)}")

    return {compared.title: line}


def growth(results: Results) -> Line:
    """Of the time and the peak, where a gain is to grow less than NumPy's."""
    keys = [key.format(name) for key in ("{}", fused.PEAK) for name in fused.TRACED]
    growths = {
        row: {key: figures[fused.TENFOLD.format(key)] / figures[key] for key in keys}
        for row, figures in results.items()
    }
    return _with_cells(_times(Comparison("", "", ["numpy"]), growths), Time="")


def torch_compile(results: Results) -> Line:
    """Its losses are not cuwhere's, so none is listed."""
    ran = {row: figures for row, figures in results.items() if "torch" in figures}
    also = f"{len(results) - len(ran)} raise"
    if not ran:
        return Line({"Time": "", "Typical": "", "Worst": "", "Best": "", "Also": also}, {})
    line = _times(Comparison("", "", ["numpy"], ours="torch"), ran)
    return _with_cells(line, Time="", Also=also)._replace(gains={})


def losses(line: Line) -> str:
    lists = {
        name: ", ".join(f"`{row}` {number(gain)}" for row, gain in gains.items() if loses(gain))
        for name, gains in line.gains.items()
    }
    return " ".join(f"{name}: {rows}." for name, rows in lists.items() if rows)
