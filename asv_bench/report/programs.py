"""The tables of whole programs under `fuse`, as Markdown."""

from __future__ import annotations

import statistics
from collections.abc import Mapping

from ..benchmarks.harness.outcomes import Agreement
from ..benchmarks.harness.table import Results, under
from ..benchmarks.tables import fused, wrapped
from ..benchmarks.tables.calls import REPLACED
from .comparison import Comparison, label, loses, marked
from .machine import processor, versions
from .markdown import Column, Rows, each, figure, grid, paragraphs, ratio, table

MIB = 1 / 2**20
PASSES = {"Passes": figure("passes")}
EXTRA = {
    "Extra MiB": figure(fused.EXTRA.format("cuwhere"), MIB),
    "NumPy's extra MiB": figure(fused.EXTRA.format("numpy"), MIB),
}
PEAKS = {
    "Peak MiB": figure(fused.PEAK.format("cuwhere"), MIB),
    "NumPy's peak MiB": figure(fused.PEAK.format("numpy"), MIB),
    "First call, ms": figure(fused.FIRST.format("cuwhere"), 1e3),
}
GAIN = ratio("numpy", "cuwhere")
ALWAYS_LISTED = 3  # of the library functions that gain least
VERDICTS = {
    Agreement.RAISES: "Raised",
    Agreement.WRONG: "Not close to NumPy's",
    Agreement.CLOSE: "Close to NumPy's",
    Agreement.EXACT: "NumPy's bytes",
}


def exactness(results: Results) -> str:
    """Which rows each peer got right to the last bit."""
    found, lines = under(fused.AGREES, results), []
    for peer in sorted({name for names in found.values() for name in names} - {"cuwhere"}):
        ran = {row: names[peer] for row, names in found.items() if peer in names}
        exact = [f"`{row}`" for row in ran if ran[row] == Agreement.EXACT]
        which = f": {', '.join(exact)}" * (0 < len(exact) < len(ran))
        lines.append(f"- {label(peer)} gave NumPy's bytes in {len(exact)} of {len(ran)}{which}.")
    return "\n".join(lines)


def times(compared: Comparison, results: Results, more: Mapping[str, Column] = {}) -> str:
    return paragraphs(f"{compared.title}:", compared.table(results, more))


def large_times(compared: Comparison, results: Results) -> str:
    return paragraphs(times(compared, results, PASSES | EXTRA), exactness(results))


def unpromising_times(compared: Comparison, results: Results) -> str:
    return times(compared, results, PEAKS)


def wrapped_times(compared: Comparison, results: Results) -> str:
    peaks = {
        "Peak MiB": PEAKS["Peak MiB"],
        "Plain peak MiB": figure(fused.PEAK.format(wrapped.PLAIN), MIB),
    }
    return times(compared, results, PASSES | peaks)


def overhead_times(compared: Comparison, results: Results) -> str:
    added = {"Added, µs": lambda figures: 1e6 * (figures["cuwhere"] - figures[REPLACED])}
    return compared.table(results, added, means=False)


def library_times(compared: Comparison, results: Results) -> str:
    """A row for each library, and then every function that loses."""
    libraries: dict[str, Results] = {}
    for name, figures in results.items():
        package, _, module = name.partition(":")[0].partition(".")
        library = f"scipy.{module}" if package == "scipy" else package
        libraries.setdefault(library, {})[name] = figures
    rows = []
    for library, some in (libraries | {"All": results}).items():
        gains = each(some, GAIN).values()
        whole = sum(f["passes"] > 0 and not f["stops"] for f in some.values())
        spread = (marked(pick(gains)) for pick in (statistics.median, min, max))
        rows.append([library, len(some), whole, *spread])
    ordered = sorted(results.items(), key=lambda item: GAIN(item[1]))
    count = max(sum(loses(GAIN(figures)) for figures in results.values()), ALWAYS_LISTED)
    header = ["Library", "Functions", "Fused whole", "NumPy / cuwhere: median", "Least", "Most"]
    return paragraphs(
        f"{compared.title}:",
        grid(header, rows),
        compared._replace(subject="Those that gain least").table(
            dict(ordered[:count]), means=False
        ),
    )


def scaling_times(results: Results) -> str:
    columns = {
        f"{label(name)}'s {what}": ratio(fused.TENFOLD.format(key.format(name)), key.format(name))
        for what, key in (("time", "{}"), ("peak memory", fused.PEAK))
        for name in fused.TRACED
    }
    return table("Ten times the work multiplies", results, columns)


def torch_compile_times(results: Results) -> str:
    grade, gain = fused.AGREES.format("torch"), ratio("numpy", "torch")
    rows: Rows = ([row, VERDICTS[Agreement(int(f[grade]))], gain(f)] for row, f in results.items())
    return paragraphs(
        grid(["Application", "Result", "NumPy / `torch.compile`"], rows),
        f"This was PyTorch {versions()['torch']} on {processor()}.",
    )
