"""The benchmarks run, at a tiny size, and their instruments tell the truth."""

import math
import re
import shutil

import numpy as np
import pytest
from processes import ROOT, finish, run, start

from asv_bench.__main__ import run as run_section
from asv_bench.benchmarks import gpu, host
from asv_bench.benchmarks.contenders import check
from asv_bench.benchmarks.sectors import sector_bytes
from asv_bench.benchmarks.table import Table
from asv_bench.benchmarks.workloads import build
from asv_bench.report import ON_CARD, SECTIONS, Part
from asv_bench.report.markdown import at_least, at_most

TINY = {"CUWHERE_BENCH_SIZE": 3000, "prelude": ""}


def report(docs, sections, preparation=""):
    """The output and the page of a run that starts from empty blocks."""
    page = (ROOT / "docs" / "performance.md").read_text("utf-8")
    empty = re.sub(r"(<!-- (?!end)\w+ -->\n).*?(<!-- end -->)", r"\1\2", page, flags=re.DOTALL)
    (docs / "performance.md").write_text(empty, "utf-8")
    code = f"""
    import sys
    from asv_bench.__main__ import SECTIONS, main
    {preparation}
    sys.argv[1:] = ["--docs", {str(docs)!r}, *{sections}]
    sys.exit(main())
    """
    return run(code, PYTHONUTF8=1, **TINY), (docs / "performance.md").read_text("utf-8")


def rows_of(text):
    return [line for line in text.splitlines() if line.startswith("|")]


def test_the_host_report_rewrites_its_page(tmp_path):
    # Not "startup", whose thirty processes the dashboard's build runs.
    sections = ["statements", "host", "random", "sizes", "indices", "jobs", "calls"]
    absent = "sys.modules.update(jax=None, torch=None, xarray=None)"
    output, page = report(tmp_path, sections, absent)
    assert len(rows_of(output)) > 10 + 17 + 16
    assert sorted(rows_of(output)) == sorted(rows_of(page))
    assert (tmp_path / "host.svg").read_text().count("<rect") > 3 * 17
    assert (tmp_path / "statements.svg").read_text().count("<rect") > 3 * 10


def test_the_device_report(device, tmp_path):
    ends = (
        "SECTIONS.update({name: [p._replace(table=p.table._replace(rows=p.table.rows[:2])) "
        "for p in parts] for name, parts in SECTIONS.items()})"
    )
    output, page = report(tmp_path, [*ON_CARD, "launches", "counts"], ends)
    assert all(words in output for words in ("| dense_u8 |", "| valid_range |", "| threads=128"))
    assert "| cuwhere.where |" in page
    # A simulator has no speeds to publish.
    assert ("% of memcpy |" in page) == ("cudasim" not in output)


def test_the_page_has_a_block_for_each_section():
    blocks = re.findall(r"<!-- (\w+) -->", (ROOT / "docs" / "performance.md").read_text("utf-8"))
    assert sorted(blocks[::2]) == sorted(SECTIONS)
    assert set(blocks[1::2]) == {"end"}


def test_a_failed_row_costs_no_other(tmp_path, monkeypatch):
    table = Table("row", ["0", "2"], ["cuwhere"], lambda row: {"cuwhere": 1 / int(row)})
    monkeypatch.setitem(SECTIONS, "host", [Part(table, str)])
    shutil.copy(ROOT / "docs" / "performance.md", tmp_path)
    assert not run_section("host", tmp_path, verbose=False)
    page = (tmp_path / "performance.md").read_text("utf-8")
    assert "{'2': {'cuwhere': 0.5}}\n\n**Failed:** `0`." in page


def test_asv_shows_figures_gaps_and_failures():
    track = host.Layouts().track_time
    assert track({"row": {"cuwhere": 2.0}}, "row", "cuwhere") == 2
    assert math.isnan(track({"row": {"cuwhere": 2.0}}, "row", "jax"))
    with pytest.raises(RuntimeError, match="traceback"):
        track({"row": "traceback"}, "row", "cuwhere")
    suites = [s for module in (host, gpu) for s in vars(module).values() if isinstance(s, type)]
    assert all("setup_cache" in vars(suite) for suite in suites)


def test_the_stream_loads_under_both_of_its_names(tmp_path):
    for package, folder in (("asv_bench.benchmarks", ROOT), ("benchmarks", ROOT / "asv_bench")):
        code = f"from {package}.stream import stream; stream(800, 80)"
        cache = {"NUMBA_CACHE_DIR": tmp_path, "NUMBA_OPT": 0, "PYTHONPATH": ""}
        finish(start(code, root=folder, prelude="", **cache))


@pytest.mark.parametrize(
    ("name", "moved"), [("dense_f32", 13), ("every_other", 17), ("shifted", 9), ("transposed", 13)]
)
def test_a_row_is_credited_with_its_distinct_sectors(name, moved):
    operands = build(name, 30_000)
    result = np.where(*operands)
    assert (sector_bytes(operands) + result.nbytes) / result.size == pytest.approx(moved, abs=0.01)


def test_unselected_sectors_are_not_wanted():
    mask, x = np.arange(64) < 9, np.ones((3, 64), "f4")
    assert sector_bytes((mask, x, 0), (True, mask, ~mask)) == 64 + 3 * 64


@pytest.mark.parametrize("wrong", [np.float32([-0.0]), np.float64([0]), np.float32([[0]])])
def test_the_check_sees_bytes_dtype_and_shape(wrong):
    with pytest.raises(AssertionError):
        check(wrong, np.float32([0]))


def test_verdicts():
    assert at_most("{}", {"a": 1.0, "b": 3.0}, 2) == ("2", "3.00 at worst", "**No**: `b`")
    assert at_least("{}", 2.0, 2) == ("2", "2.00", "Yes")
    assert at_least("{}", math.nan, 2)[2] == "Not measured"
