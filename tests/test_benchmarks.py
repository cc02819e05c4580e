"""The benchmarks run, at a tiny size, and their instruments tell the truth."""

import math
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from processes import ROOT, finish, run, start

from asv_bench import exercise
from asv_bench.__main__ import run as run_section
from asv_bench.benchmarks import (
    application_loops,
    applications,
    device_timing,
    functions,
    fused,
    gpu,
    host,
    loops,
    reductions,
    timing,
)
from asv_bench.benchmarks.contenders import check
from asv_bench.benchmarks.outcomes import Agreement, outcome
from asv_bench.benchmarks.sectors import sector_bytes
from asv_bench.benchmarks.table import Table
from asv_bench.benchmarks.workloads import build
from asv_bench.report import ON_CARD, ON_SIMULATOR, SECTIONS, Part
from asv_bench.report.chart import chart
from asv_bench.report.comparison import Comparison

TINY = {"CUWHERE_BENCH_SIZE": 3000, "prelude": ""}
BLOCK = re.compile(r"(<!-- (?!end)\w+ -->\n).*?(<!-- end -->)", re.DOTALL)


def report(docs, sections, preparation=""):
    """What a run prints, and what it writes into the page's blocks, which start empty."""
    page = (ROOT / "docs" / "performance.md").read_text("utf-8")
    empty = BLOCK.sub(r"\1\2", page)
    (docs / "performance.md").write_text(empty, "utf-8")
    code = f"""
    import sys
    from asv_bench.__main__ import SECTIONS, main
    {preparation}
    sys.argv[1:] = ["--docs", {str(docs)!r}, *{sections}]
    sys.exit(main())
    """
    output = run(code, PYTHONUTF8=1, **TINY)
    blocks = BLOCK.finditer((docs / "performance.md").read_text("utf-8"))
    return output, "".join(block[0] for block in blocks)


def first_rows(count, *sections):
    """Code that cuts the tables of these sections short."""
    cut = f"p._replace(table=p.table._replace(rows=p.table.rows[:{count}]))"
    return f"SECTIONS.update({{name: [{cut} for p in SECTIONS[name]] for name in {sections}}})"


def rows_of(text):
    return [line for line in text.splitlines() if line.startswith("|")]


def test_the_host_report_rewrites_its_page(tmp_path):
    # Not "startup", whose thirty processes the dashboard's build runs.
    sections = [
        "functions",
        "statements",
        "arithmetic",
        "host",
        "random",
        "sizes",
        "indices",
        "jobs",
        "calls",
    ]
    absent = "sys.modules.update(jax=None, torch=None, xarray=None)"
    output, page = report(tmp_path, sections, f"{absent}; {first_rows(1, 'functions')}")
    assert len(rows_of(output)) > 10 + 17 + 16
    assert sorted(rows_of(output)) == sorted(rows_of(page))
    assert "Numba loop" in (tmp_path / "functions.svg").read_text("utf-8")
    assert f"numpy {np.__version__}" in page
    assert (tmp_path / "statements.svg").read_text("utf-8").count("<rect") > 3 * 10


def test_the_device_report(device, tmp_path):
    sections = [*ON_CARD, *ON_SIMULATOR]
    output, page = report(tmp_path, sections, first_rows(1, *sections))
    rows = ["srgb_to_linear", "dense_u8", "valid_range", "channel", "huber with fuse"]
    assert [row for row in rows if f"| {row} |" not in output] == []
    assert "| threads=128" in output
    assert "| cuwhere.where |" in page
    # A simulator has no speeds to publish.
    assert ("/ memcpy |" in page) == ("cudasim" not in output)


def test_the_page_has_a_block_for_each_section():
    blocks = re.findall(r"<!-- (\w+) -->", (ROOT / "docs" / "performance.md").read_text("utf-8"))
    assert sorted(blocks[::2]) == sorted([*SECTIONS, "machine"])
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


@pytest.mark.parametrize("name", fused.LOOPS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_numba_loop_does_its_program_s_job(name, monkeypatch):
    """As plain Python, since compiling them all would take a minute."""
    for module in (loops, application_loops, reductions):
        for key, value in vars(module).items():
            if hasattr(value, "py_func"):
                monkeypatch.setattr(module, key, value.py_func)
    cases, loop = applications.CASES | functions.CASES | reductions.CASES, fused.LOOPS[name]
    outcome(*cases[name](24)).check(getattr(loop, "py_func", loop), exact=False)


def test_a_program_s_check_sees_one_bit_but_not_a_nan_s_sign():
    expected = outcome(*functions.CASES["vegetation"](64))
    index, *rest = expected.results
    assert np.isnan(index).any()
    for changed, agreement in [
        (np.where(np.isnan(index), -index, index), Agreement.EXACT),
        (np.nextafter(index, 9), Agreement.CLOSE),
        (index * 1.01, Agreement.WRONG),
        (index.astype("f8"), Agreement.WRONG),
    ]:
        assert expected.compare((changed, *rest), expected.after) == agreement
    assert expected.compare(index, expected.after) == Agreement.WRONG


@pytest.mark.parametrize("make", [functions.CASES["repair_in_place"], applications.CASES["life"]])
def test_a_program_s_check_sees_a_missing_write(make):
    expected = outcome(*make(64))
    expected.check(expected.function, exact=True)
    with pytest.raises(AssertionError):
        expected.check(lambda _: None, exact=False)


def test_the_sanitizer_s_captured_replay(device):
    exercise.replay_in_a_graph("tax")


COMPARED = Comparison("<Title>", "Row", ["numpy", "jax"], ["stream"])
RESULTS = {
    "won": {"cuwhere": 0.002, "numpy": 0.016, "stream": 0.001},
    "lost": {"cuwhere": 0.004, "numpy": 0.008, "jax": 0.002, "stream": 0.001},
    "level": {"cuwhere": 0.002, "numpy": 0.008, "jax": 0.00195, "stream": 0.001},
}


def test_a_table_marks_its_losses():
    assert COMPARED.table(RESULTS).splitlines()[2:] == [
        "| won | 2.00 | 8.00 |  | 2.00 |",
        "| lost | 4.00 | 2.00 | **0.50** | 4.00 |",
        "| level | 2.00 | 4.00 | 0.97 | 2.00 |",
        "| Geometric mean |  | 4.00 |  | 2.52 |",
    ]


def test_a_chart_has_its_figures_in_words_and_to_scale():
    image = ElementTree.fromstring(chart(COMPARED, RESULTS))
    won, lost, level = image.findall("{*}svg")
    assert "<Title>" in image.itertext()
    assert [*won.itertext()] == [
        *("won", "cuwhere", "2.00 ms", "NumPy", "16.0 ms", "JAX", "not run", "stream", "1.00 ms"),
        "▲ 8.00 times as fast as NumPy",
    ]
    assert [*lost.itertext()][-1] == "▼ 2.00 times as long as JAX"
    assert "▼" not in "".join(level.itertext())
    assert [float(bar.get("width")) for bar in lost.findall(".//{*}rect")] == [70, 140, 35, 17.5]


def test_no_turn_begins_while_a_thread_spins(monkeypatch):
    ticks = iter([0, 0.01, 0.01, 0.02, 0.02, 0.02])
    monkeypatch.setattr(timing, "TINY", False)
    monkeypatch.setattr(timing.time, "process_time", lambda: next(ticks))
    timing.settle()
    assert not [*ticks]


def test_the_kernels_clock_starts_behind_a_head_start(device, cudasim, monkeypatch):
    monkeypatch.setattr(device_timing, "gpu_name", lambda: "a card")
    monkeypatch.setattr(device.xp.cuda, "get_elapsed_time", lambda start, end: 2.0)  # in ms
    with cudasim.record() as trace:
        figures = device_timing.race_on_device({"fill": lambda: device.xp.ones(9)})
    slept = [launch.name == "head_start" for launch in trace.launches]
    assert slept == [False, True, False] * device_timing.REPEATS
    assert figures.pop("fill call") > 0
    assert figures == {"fill": 0.002, "fill waits": 1}  # a simulated device is never behind


def test_a_card_report_keeps_kernels_and_calls_apart(device):
    times = {"cuwhere": 1e-4, "cupy": 3e-4, "cuwhere call": 8e-4, "cupy call": 4e-4}
    text = SECTIONS["device_views"][0].text({"crop": times | {"cuwhere waits": 0, "cupy waits": 1}})
    kernels, call = text.split("The whole call")
    assert "| crop | 100 | 3.00 |" in kernels
    assert "some of the host's: CuPy on every row." in kernels
    assert "| crop | 800 | **0.50** |" in call
