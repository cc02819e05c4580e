"""The benchmarks run, at a tiny size, and their instruments tell the truth."""

import math
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from processes import ROOT, finish, run, start

import cuwhere
from asv_bench import exercise
from asv_bench.__main__ import run as run_section
from asv_bench.benchmarks import gpu, host
from asv_bench.benchmarks.harness import device_timing, timing
from asv_bench.benchmarks.harness.contenders import check
from asv_bench.benchmarks.harness.outcomes import Agreement, outcome
from asv_bench.benchmarks.harness.sectors import sector_bytes
from asv_bench.benchmarks.harness.table import Table
from asv_bench.benchmarks.harness.workloads import build
from asv_bench.benchmarks.programs import applications, functions, reductions
from asv_bench.benchmarks.rivals import application_loops, loops
from asv_bench.benchmarks.tables import fused
from asv_bench.report import BLOCKS, ON_CARD, ON_SIMULATOR, SECTIONS, summary
from asv_bench.report.chart import panel
from asv_bench.report.comparison import Comparison
from asv_bench.report.page import Block, Part, summarize

TINY = {"CUWHERE_BENCH_SIZE": 3000, "prelude": ""}
PAGES = sorted({block.page for block in BLOCKS})
BLOCK = re.compile(r"(<!-- (?!end)\w+ -->\n).*?(<!-- end -->)", re.DOTALL)


def blocks_in(docs):
    return [block for name in PAGES for block in BLOCK.finditer((docs / name).read_text("utf-8"))]


def report(docs, sections, rows, absent=()):
    """What a run of these rows prints, and what it writes into the blocks, which start empty."""
    for name in PAGES:
        page = (ROOT / "docs" / name).read_text("utf-8")
        (docs / name).write_text(BLOCK.sub(r"\1\2", page), "utf-8")
    code = f"""
    import sys
    sys.modules.update(dict.fromkeys({absent}))
    from asv_bench.__main__ import main
    sys.argv[1:] = ["--docs", {str(docs)!r}, *{sections}, *{[f"--only={row}" for row in rows]}]
    sys.exit(main())
    """
    return run(code, PYTHONUTF8=1, **TINY), "".join(block[0] for block in blocks_in(docs))


def rows_of(text):
    return [line for line in text.splitlines() if line.startswith("|")]


def test_the_host_report_rewrites_its_page(tmp_path):
    # The others would start processes, or compile more of Numba's loops.
    rows = {
        "applications": "land_cover",
        "other_fields": "epidemic",
        "wrapped": "masked_ndvi",
        "converting": "scipy.constants:lambda2nu",
        "unpromising": "survivors",
        "overheads": "100 items on self",
        "scaling": "lake, from 10 steps in one call to 100",
        "statements": "safe_divide",
        "arithmetic": "log, 5% selected",
        "host": "rgb_key",
        "sizes": "3,000",
        "indices": "where, 2 axes, 10% true",
        "jobs": "banded",
        "calls": "100 items, with out=",
    }
    output, page = report(tmp_path, [*rows], rows.values(), absent=("jax", "torch"))
    every_row, summaries = output.split("Summary for performance.md\n\n")
    assert [row for row in rows.values() if f"| {row} |" not in every_row] == []
    assert "Numba loop gave NumPy's bytes in 1 of 1." in every_row
    assert f"<!-- host -->\n{summaries}<!-- end -->" in page
    assert len(rows_of(page)) == 2 + len(rows) + 3  # without spare memory twice, and a smaller size
    assert re.search(r"\| Applications on .* \| 1 of 11 \| .* \| Numba loop .*, memory", page)
    assert f"numpy {np.__version__}" in page


def test_the_device_report(device, tmp_path):
    rows = ["calibrate", "total", "minmod", "dense_u8", "valid_range", "channel"]
    rows += ["where, 1 axis, 10% true", "Prepared", "huber with fuse, and a new scalar each call"]
    output, page = report(tmp_path, [*ON_CARD, *ON_SIMULATOR], rows)
    assert [row for row in rows if f"| {row} |" not in output] == []
    assert "| threads=128" in output
    assert "| One small where | 2 of 10 |" in page
    assert "| Reductions | 1 of 9 |" in page
    # A simulator has no speeds to publish.
    assert "| Views, the whole call |" in output
    assert ("| Views, the whole call |" in page) == ("cudasim" not in output)


def test_make_gpu_collects_every_test_without_the_extras():
    code = """
    import importlib.metadata, re, sys
    import pytest

    needed = "numpy numba llvmlite pytest pluggy iniconfig packaging pygments cuwhere cupy cuda nv"
    for module, (name, *_) in importlib.metadata.packages_distributions().items():
        if not re.match(needed.replace(" ", "|"), name.lower()):
            sys.modules.setdefault(module, None)
    sys.exit(pytest.main(["--collect-only", "-qq", "-p", "no:cacheprovider", "-m", "gpu"]))
    """
    assert "test_values.py" in run(code, prelude="", PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)


@pytest.mark.parametrize("chosen, verdict", [("test_an_item_is_a_view", "done"), ("nil", "FAILED")])
def test_make_gpu_reports_into_a_folder(device, tmp_path, chosen, verdict):
    folder = tmp_path / "the results"
    variables = f"PYTHON={sys.executable}", f"RESULTS={folder}", "JOBS=2", "STEPS=tests"
    command = [
        "make",
        "gpu",
        *variables,
        f"PYTEST=tests/fuse/replay/test_on_a_device.py -k '{chosen}'",
    ]
    made = subprocess.run(command, cwd=ROOT, capture_output=True)
    assert (made.returncode == 0) == (verdict == "done")
    assert (folder / "summary.txt").read_text().startswith(f"tests: {verdict}")
    assert (folder / "log.txt").read_text().count("1 passed") == (verdict == "done")
    assert (folder / "performance.md").exists()


def test_the_pages_have_a_line_for_each_table():
    texts = {block[1].split()[1]: block[0] for block in blocks_in(ROOT / "docs")}
    assert sorted(texts) == sorted(block.name for block in BLOCKS)
    assert sorted(name for block in BLOCKS for name in block.sections) == sorted(SECTIONS)
    for block in BLOCKS:
        titles = [row.split(" | ")[0][2:] for row in rows_of(texts[block.name])[2:]]
        assert len({*block.titles()}) == len(block.titles())
        assert titles == block.titles() or block.name == "card"


def test_a_comparison_measures_the_other_checkout_s_cuwhere(tmp_path):
    (tmp_path / "cuwhere").mkdir()
    (tmp_path / "cuwhere" / "__init__.py").write_text(
        "import contextlib, time, numpy\n"
        "options = lambda **_: contextlib.nullcontext()\n"
        "where = lambda *operands, **_: time.sleep(0.01) or numpy.where(*operands)\n"
    )
    code = f"""
    import sys
    from asv_bench.compare import main
    sys.argv[1:] = [{str(tmp_path)!r}, "calls", "-k", "with out="]
    main()
    """
    row, other, this, _ = rows_of(run(code, **TINY))[2].strip("|").split("|")
    assert row.strip() == "100 items, with out="
    assert float(other) >= 0.01 > float(this)


def test_passes_and_stops_are_read_from_an_explanation():
    def explained(function):
        return fused.explained(cuwhere.fuse(function).explain(np.ones(100)))

    assert explained(lambda x: np.asarray(x) + 1) == {"passes": 1, "stops": 0}
    assert explained(lambda x: np.cumsum(x + 1) * 2) == {"passes": 2, "stops": 1}


def test_every_library_function_that_loses_is_listed():
    gains = [0.5, 0.6, 0.7, 0.8, 2, 3, 4]
    figures = ({"cuwhere": 1, "numpy": gain, "passes": 1, "stops": gain < 1} for gain in gains)
    text = SECTIONS["direct"][0].text({f"some.module:f{at}": f for at, f in enumerate(figures)})
    assert "| some | 7 | 3 | **0.80** | **0.50** | 4.00 |" in text
    assert re.findall(r":f(\d)", text) == [*"0123"]


def test_a_failed_row_costs_no_other(tmp_path, monkeypatch):
    table = Table("row", ["0", "2"], ["cuwhere"], lambda row: {"cuwhere": 1 / int(row), "numpy": 2})
    part = Part(table, str, summary.times(Comparison("Halves", "Row", ["numpy"])))
    for sections in (SECTIONS, BLOCKS[0].sections):
        monkeypatch.setitem(sections, "host", [part])
    shutil.copy(ROOT / "docs" / "performance.md", tmp_path)
    assert not run_section("host", {}, tmp_path, verbose=False)
    page = (tmp_path / "performance.md").read_text("utf-8")
    assert "| Halves | 1 of 2 | 500 ms | 4.00 |" in page
    assert "- **Halves.** **Failed:** `0`." in page


def test_asv_shows_figures_gaps_and_failures():
    track = host.Layouts().track_time
    assert track({"row": {"cuwhere": 2.0}}, "row", "cuwhere") == 2
    assert math.isnan(track({"row": {"cuwhere": 2.0}}, "row", "jax"))
    with pytest.raises(RuntimeError, match="traceback"):
        track({"row": "traceback"}, "row", "cuwhere")
    suites = [s for module in (host, gpu) for s in vars(module).values() if isinstance(s, type)]
    assert all("setup_cache" in vars(suite) for suite in suites)


def test_asv_finds_the_benchmarks_without_the_peers():
    pytest.importorskip("asv_runner")
    code = """
    import sys
    sys.modules.update(dict.fromkeys(["pandas", "xarray", "scipy", "dask", "jax", "torch"]))
    sys.path.insert(0, "asv_bench")
    from asv_runner.discovery import disc_benchmarks
    print(*(benchmark.name for benchmark in disc_benchmarks("asv_bench/benchmarks")))
    """
    assert "host.Jobs.track_time" in run(code, **TINY).split()


def test_the_stream_loads_under_both_of_its_names(tmp_path):
    for package, folder in (("asv_bench.benchmarks", ROOT), ("benchmarks", ROOT / "asv_bench")):
        code = f"from {package}.rivals.stream import stream; stream(800, 80)"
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


# That of land_cover adds booleans up, which only Numba does.
@pytest.mark.parametrize("name", sorted(fused.LOOPS.keys() - {"land_cover"}))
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


def summarized(title, results):
    part = Part(
        Table("row", [*results], [], dict), str, summary.times(COMPARED._replace(title=title))
    )
    return part, summarize(part, results, [])


def test_a_summary_has_the_spread_and_every_loss():
    peaks = {"won": (1, 9), "lost": (6, 3), "level": (0.5, 0)}  # MiB
    results = {
        row: RESULTS[row] | {"cuwhere peak": ours * 2**20, "numpy peak": plain * 2**20}
        for row, (ours, plain) in peaks.items()
    }
    results["lost"]["numpy"] = 0.001
    grid, losses = summarized("T", results)[1]["T"]
    also = "JAX 0.70, stream 0.40, memory 1.60"
    assert rows_of(grid)[2] == f"| T | 3 | 2.00 ms | 2.00 | **0.25** | 8.00 | {also} |"
    assert losses == (
        "- **T.** Beside NumPy: `lost` 0.25. Beside JAX: `lost` 0.50. In memory: `lost` 0.50."
    )


def test_a_run_replaces_only_the_lines_and_losses_of_its_own_tables():
    (first, one), (second, two) = summarized("A", RESULTS), summarized("A again", RESULTS)
    block = Block("", "", {"section": [first, second]}, lambda: "Here.")
    old = block.text(two | one)
    assert re.findall(r"\*\*(A.*?)\.", old) == ["A", "A again"]
    better = summarized("A", {"won": RESULTS["won"]})[1]
    assert block.text(better, old) == block.text(better | two)
    assert re.findall(r"\*\*(A.*?)\.", block.text(better, old)) == ["A again"]


def test_a_chart_has_its_figures_in_words_and_to_scale():
    won, lost, level = (panel(COMPARED, *item) for item in RESULTS.items())
    assert [*won.itertext()] == [
        *("won", "cuwhere", "2.00 ms", "NumPy", "16.0 ms", "JAX", "not run", "stream", "1.00 ms"),
        "▲ 8.00 times as fast as NumPy",
    ]
    assert [*lost.itertext()][-1] == "▼ 2.00 times as long as JAX"
    assert "▼" not in "".join(level.itertext())
    assert [float(bar.get("width")) for bar in lost.findall(".//rect")] == [70, 140, 35, 17.5]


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
    summaries = summarize(SECTIONS["device_views"][0], {"crop": times}, [])
    assert [losses for _, losses in summaries.values()] == [
        "",
        "- **Views, the whole call.** Beside CuPy: `crop` 0.50.",
    ]
