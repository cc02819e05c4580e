"""Times on a GPU, as Markdown."""

from __future__ import annotations

from collections.abc import Iterable

from ..benchmarks import card
from ..benchmarks.cuda import gpu, gpu_name
from ..benchmarks.table import Figures, Results, Table
from .markdown import (
    Column,
    at_least,
    at_most,
    each,
    figure,
    grid,
    mean,
    paragraphs,
    ratio,
    table,
    targets,
)

MICROSECONDS, SHARE = figure("cuwhere", 1e6), ratio("memcpy", "cuwhere", 100)


def _peers(names: Iterable[str]) -> dict[str, Column]:
    others = (name for name in names if name not in ("cuwhere", "memcpy"))
    return {f"{name} / cuwhere": ratio(name, "cuwhere") for name in others}


def _absent(results: Results, source: Table) -> str:
    if "torch" in source.contenders and not any("torch" in f for f in results.values()):
        return "PyTorch is absent or sees no GPU, so its column is empty."
    return ""


def _share_of_selected(figures: Figures) -> float:
    return SHARE(figures) * figures["selected bytes"] / figures["bytes"]


def layout_times(results: Results) -> str:
    columns = {
        "cuwhere, µs": MICROSECONDS,
        "% of memcpy": SHARE,
        "% for selected sectors": _share_of_selected,
        **_peers(card.LAYOUTS.contenders),
    }
    shares, lead = each(results, SHARE), mean(results, ratio("cupy", "cuwhere"))
    transposed = shares.pop("transposed", float("nan"))
    behind = each(results, lambda figures: 1 / ratio(["cupy", "torch"], "cuwhere")(figures))
    return paragraphs(
        f"{gpu_name()}, CuPy {gpu().__version__}. The last percentage credits only the sectors "
        "that the mask selects, as if skipping were perfect.",
        table("Layout", results, columns, means=slice(1, None)),
        _absent(results, card.LAYOUTS),
        targets(
            at_least("Every row but `transposed` at least {}% of memcpy", shares, 90),
            at_least("`transposed` at least {}% of memcpy", transposed, 80),
            at_least("Geometric mean at least {} times as fast as `cupy.where`", lead, 2),
            at_most("No row over {} times `cupy.where` or `torch.where`", behind, 1.02),
        ),
    )


def statement_times(results: Results) -> str:
    columns = {"cuwhere, µs": MICROSECONDS, "% of memcpy": SHARE}
    behind = each(results, ratio("cuwhere", "cupy.fuse"))
    return paragraphs(
        table("Statement", results, columns | _peers(card.STATEMENTS.contenders), slice(1, None)),
        targets(
            at_least("Every row at least {}% of memcpy", each(results, SHARE), 90),
            at_most("Time over `cupy.fuse`'s: at most {}", behind, 1),
        ),
    )


def index_times(results: Results) -> str:
    columns = {"cuwhere, µs": MICROSECONDS, **_peers(card.INDICES.contenders)}
    return paragraphs(
        table("Call and mask", results, columns, slice(1, None)), _absent(results, card.INDICES)
    )


def tuning_times(results: Results) -> str:
    rows = ([name, *each(results, ratio("memcpy", name, 100)).values()] for name in card.TUNINGS)
    return paragraphs(
        "The best row belongs in the defaults of `Tuning`, in `cuwhere/_cuda/geometry.py`.",
        grid(["% of memcpy", *results], rows),
    )
