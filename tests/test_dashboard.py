"""The dashboard, built by asv and then used in a real browser."""

import functools
import http.server
import itertools
import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import threading

import pytest
from processes import ROOT, run

from asv_bench.benchmarks import gpu, host
from asv_bench.benchmarks.tables import startup
from asv_bench.dashboard import offline
from asv_bench.dashboard.__main__ import DOWNLOADS, configure, publish
from asv_bench.dashboard.sections import CHARTS

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(
    not (CHROMIUM and shutil.which("npm")), reason="Chromium or npm is not installed"
)

SECONDS = {"s": 1, "ms": 1e-3, "µs": 1e-6}
NAMES = {
    "NumPy": "numpy",
    "CuPy": "cupy",
    "Numba loop": "numba",
    "JAX": "jax",
    "PyTorch": "torch",
    "the plain call": "replaced call",
}
MARKUP = "<img/src=x/onerror=console.error(1)>"  # without spaces, so that it can name a git tag


@pytest.fixture
def site(tmp_path):
    """The address at which `tmp_path / "html"` is served."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "html")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def page(site):
    """A browser's tab. Any error, or any request that would leave the site, fails the test."""
    problems = []

    def refuse(route):
        problems.append(route.request.url)
        route.abort()

    with sync_api.sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=CHROMIUM).new_context()
        context.route(re.compile(f"^(?!{re.escape(site)})"), refuse)
        context.on("console", lambda line: line.type == "error" and problems.append(line.text))
        context.on("weberror", lambda error: problems.append(str(error.error)))
        expect.set_options(timeout=30_000)
        yield context.new_page()
    assert problems == []


def measured(folder):
    """Every point of asv's one file of results: benchmark, then row, then contender."""
    (path,) = folder.glob("results/*/*-existing*.json")
    points = {}
    for name, (values, params, *_) in json.loads(path.read_text())["results"].items():
        for (row, contender), value in zip(itertools.product(*params), values, strict=True):
            if not math.isnan(value):
                points.setdefault(name, {}).setdefault(row[1:-1], {})[contender[1:-1]] = value
    return points


def ratio_in(words):
    """A peer's time over cuwhere's, as a verdict states it."""
    if words.startswith("= level"):
        return pytest.approx(1, rel=0.051)
    sign, number = words.split()[:2]
    times = float(number.replace(",", ""))
    return pytest.approx({"▲": times, "▼": 1 / times}[sign], rel=0.006)


def check_chart(chart, rows):
    panels = chart.locator("svg").evaluate_all(
        "all => all.map(svg => [...svg.children].map(g => [...g.children].map(e => e.textContent)))"
    )
    assert len(panels) == len(rows)
    gains = []
    for lines, (row, figures) in zip(panels, rows.items()):
        words = [line[0] for line in lines if len(line) == 1]
        assert " ".join(words).startswith(row)
        bars = {NAMES.get(line[0], line[0]): line[2] for line in lines if len(line) == 3}
        for name, time in bars.items():
            number, unit = time.replace(",", "").split()
            assert float(number) * SECONDS[unit] == pytest.approx(figures[name], rel=0.006)
        assert all(NAMES.get(line[0], line[0]) not in figures for line in lines if len(line) == 2)
        ours, baseline, *_ = bars
        gains.append(figures[baseline] / figures[ours])
        assert gains[-1] == ratio_in(next(line for line in words if line[0] in "▲▼="))
    assert statistics.geometric_mean(gains) == ratio_in(chart.locator("li").first.inner_text())


def links(page, site):
    """Of our own two pages, less the site's address."""
    found = set()
    for name in ("commits.html", "index.html"):
        page.goto(site + name)
        found |= {*page.locator("a").evaluate_all("all => all.map(a => a.href)")}
    return sorted(link.removeprefix(site) for link in found)


def test_a_first_run_shows_what_asv_measured_and_offers_no_history(tmp_path, site, page):
    build = [sys.executable, "-m", "asv_bench.dashboard", "--folder", tmp_path, "-b", "Reductions"]
    subprocess.run(build, cwd=ROOT, env=os.environ | {"CUWHERE_BENCH_SIZE": "3000"}, check=True)
    assert [link for link in links(page, site) if link.startswith("asv/")] == []

    chart = page.locator("#reductions-time")
    check_chart(chart, measured(tmp_path)["host.Reductions.track_time"])
    expect(chart).to_contain_text("NumPy's bytes: cuwhere")
    expect(page.locator("#summary")).to_contain_text(chart.locator("li").first.inner_text())
    expect(page.locator("#applications")).to_contain_text("Not measured")
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True)
    expect(page.locator("dl")).to_contain_text(head[:8])


@pytest.mark.skipif(sys.platform != "linux", reason="it is about glibc's allocator")
def test_a_small_first_call_is_not_timed_with_the_allocator():
    counting = """
import resource
def where(*operands):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    result = np.where(*operands)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    return result
"""
    code = startup._FIRST_CALL.format(size=150_000, imports=counting, repeats=0)
    assert int(startup.python(code)[1].split()[0]) < 10  # the result has 147 pages


def test_every_benchmark_of_time_has_a_chart():
    tracks = {
        f"{module.__name__.rpartition('.')[2]}.{name}.{track}"
        for module in (host, gpu)
        for name, suite in vars(module).items()
        for track in ("track_time", "track_kernels", "track_call")
        if hasattr(suite, track)
    }
    assert tracks == CHARTS.keys()


# Made-up times for every case that can run. In each chart, the last peer wins the last two.
WHOLE_PAGE = """
import os, pathlib, sys
sys.modules.update(dict.fromkeys(["astropy", "pvlib", "skimage", "thermofeel"]))
from asv_bench.dashboard import pages, results, sections
benchmarks = {}
for name, (compared, rows, _) in sections.CHARTS.items():
    ran = [row for row in rows if not isinstance(sections.describe(name, row), str)]
    times = {row: {compared.ours: 1.0, **dict.fromkeys(compared.peers, 2.0)} for row in ran}
    for row, time in zip(ran[-2:], (0.5, 0.05)):
        times[row] |= {compared.ours: 1.5, compared.peers[-1]: time}
    benchmarks[name] = results.Benchmark(["row", "contender"], rows, times, [])
machine = {"machine": "desk", "cpu": "Abacus 9", "num_cpu": "6", "os": "", "gpu": "Card 7"}
run = results.Run(results.Commit("0" * 40, "", "", ""), machine, benchmarks)
pages.write(pathlib.Path(os.environ["SITE"]), [run])
"""


def each(page, selector, value="e.textContent"):
    return page.locator(selector).evaluate_all(f"all => all.map(e => {value})")


def check_the_first_screen(page):
    answer = page.locator("#answer")
    expect(answer).to_be_in_viewport(ratio=1)
    mean = page.locator("#layouts-time .means li").first.inner_text()
    expect(answer).to_contain_text(f"On average, cuwhere runs {mean} for one where, ")
    expect(answer).to_contain_text("Abacus 9, 6 cores. The GPU: Card 7.")
    leading = ["Applications", "Whole jobs", "Library functions", "Where fuse can lose"]
    assert each(page, "section h2")[:4] == leading


def check_the_losses(page):
    lost = each(page, "figure:has-text('▼')", "'#' + e.id")
    assert len(lost) > len(CHARTS)
    assert sorted(each(page, "#summary li a", "e.hash")) == sorted(lost)
    row = page.locator("#summary tr:has([href='#layouts-time'])")
    row.get_by_text("Behind JAX in 2 of 17.").click()
    assert row.locator("li").all_inner_texts() == [
        "flag_word takes 30.0 times as long (150,000 items)",
        "mixed takes 3.00 times as long (150,000 items)",
    ]


def check_a_partial_chart(page):
    chart, rows = page.locator("#converting-time"), CHARTS["host.Converting.track_time"].rows
    ran = [row for row in rows if row.startswith("scipy")]
    absent = sum(row.startswith("pvlib") for row in rows)
    for place in (chart, page.locator("#summary tr:has([href='#converting-time'])")):
        expect(place).to_contain_text(f"{len(ran)} of {len(rows)} cases ran.")
        expect(place).to_contain_text(f"pvlib is not installed ({absent})")
    assert chart.locator("figure").count() == chart.locator("svg").count() == len(ran)
    assert page.locator("#layouts-time .warning").count() == 0


def check_the_descriptions(page):
    source = "e.nextSibling?.matches('pre') ? e.nextSibling.textContent : ''"
    captions = dict(each(page, "figure", f"[e.id, e.lastChild.textContent + ({source})]"))
    assert [case for case, text in captions.items() if "items" not in text] == [
        "overheads-time-a-loop-of-plain-python"
    ]
    assert page.locator("figure:not(:has(pre), :has(+ pre))").count() == 0
    for case, expected in {
        "layouts-time-in-cache": "131,072 items",
        "layouts-time-dense-f32": "50% true, in runs of about 2\n",
        "layouts-time-shifted": "a view of the same array as x",
        "cardlayouts-call-dense-f32": "1,200,000 items",
        "statements-time-leaky-relu": "np.where(x > 0, x, 0.125 * x)",
        "applications-time-band-indices": "def reflectance(counts)",
        "timeloops-time-reaction": "def laplacian(a)",
        "jobs-time-loan-features": "# df: DataFrame (60000, 8)",
        "jobs-time-climate-indices": "162,000 items",
        "callerprograms-time-heat": "1,024 items",
    }.items():
        assert expected in captions[case]
    for chart in ("#layouts-time", "#cardlayouts-call"):
        described = each(page, f"{chart} figcaption")
        assert len(set(described)) == len(described) > 10
    expect(page.locator("#statements > p")).to_contain_text("“Without lazy” is")
    expect(page.locator("#gpu > p")).to_contain_text(re.compile("CuPy.*make gpu"))
    expect(page.locator("section:has(#callerlibrary-time)")).to_contain_text("is no GPU timing")
    assert each(page, "#index a", "e.hash.slice(1)") == [*captions]


def check_a_source(page):
    page.get_by_text("Index of all cases").click()
    page.locator("#index").get_by_role("link", name="lake").first.click()
    place, source = page.locator(":target").bounding_box(), page.locator(":target + pre")
    page.locator(":target summary").click()
    expect(source).to_be_in_viewport()
    expect(source).to_contain_text("class Lake")
    assert page.locator(":target").bounding_box() == place
    box = source.bounding_box()
    spans = each(page, "figure", "(({top, bottom}) => [top, bottom])(e.getBoundingClientRect())")
    assert all(bottom <= box["y"] or top >= box["y"] + box["height"] for top, bottom in spans)
    page.keyboard.press("Escape")
    expect(source).to_be_hidden()


def test_a_whole_page_is_summed_up_indexed_and_explained(tmp_path, site, page):
    for library in ("scipy", "pandas", "xarray"):
        pytest.importorskip(library)
    (tmp_path / "html").mkdir()
    run(WHOLE_PAGE, prelude="", SITE=tmp_path / "html", CUWHERE_BENCH_SIZE=150_000)
    page.goto(site)
    check_the_first_screen(page)
    check_the_losses(page)
    check_a_partial_chart(page)
    check_the_descriptions(page)
    check_a_source(page)

    anchors = each(page, "[id]", "'#' + e.id")
    assert len(anchors) == len(set(anchors))
    assert set(each(page, "a[href^='#']:not(.up)", "e.hash")) <= set(anchors)

    page.locator(":target summary").click()
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    right = "getBoundingClientRect().right"
    assert not any(each(page, "svg text", f"e.{right} > e.ownerSVGElement.{right}"))


def write_history(folder, history):
    """A commit for each item, which maps benchmarks to rows to contenders to times.

    Every name has markup in it.
    """
    machine = {"machine": MARKUP.replace("/", " "), "cpu": MARKUP, "os": MARKUP, "num_cpu": "2"}
    (results := folder / "results" / "machine").mkdir(parents=True)
    (results / "machine.json").write_text(json.dumps(machine | {"version": 1}))
    (repository := folder / "repository").mkdir()

    def git(*words):
        author = ["-c", "user.name=A & B", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", "-C", repository, *author, *words], text=True)

    git("init", "-q")
    hashes, listed = [], {"version": 2}
    for at, benchmarks in enumerate(history):
        git("commit", "-q", "--allow-empty", "-m", f"Step {at} {MARKUP}")
        hashes.append(git("rev-parse", "HEAD").strip())
        stored = {"commit_hash": hashes[-1], "env_name": "env", "date": at, "params": machine}
        stored |= {"python": "3.11", "requirements": {}, "env_vars": {}, "version": 2}
        stored |= {"result_columns": ["result", "params"], "results": {}, "durations": {}}
        for name, rows in benchmarks.items():
            params = [[*map(repr, axis)] for axis in (rows, next(iter(rows.values())))]
            stored["results"][name] = [[t for row in rows.values() for t in row.values()], params]
            listed[name] = {"name": name, "params": params, "param_names": ["row", "contender"]}
            listed[name] |= {"unit": "seconds", "version": "1", "type": "track", "code": ""}
        (results / f"{hashes[-1][:8]}-env.json").write_text(json.dumps(stored))
    (results.parent / "benchmarks.json").write_text(json.dumps(listed))
    git("tag", MARKUP, hashes[len(hashes) // 3])
    configure(folder, repository)
    publish(folder, repository)
    offline.fetch(DOWNLOADS)
    offline.embed(DOWNLOADS, folder / "html" / "asv")
    return hashes


FAILED, SKIPPED = (dict.fromkeys(["cuwhere", "numpy"], time) for time in (None, math.nan))


def test_two_commits_with_a_failed_benchmark_and_a_gpu(tmp_path, site, page):
    def commit(time, on_host):
        on_card = {"dense_u8": {"cuwhere": time, "cupy": 4e-3, "memcpy": 5e-4}}
        return {
            "host.Reductions.track_time": {"total": on_host},
            "host.TimeLoops.track_time": {"reaction": SKIPPED, "pressure": SKIPPED},
            "gpu.CardLayouts.track_call": on_card,
            "gpu.CallerPrograms.track_time": {"heat": {"cuwhere": 2e-4, "cupy": 1e-4}},
        }

    write_history(tmp_path, [commit(2e-3, {"cuwhere": 1, "numpy": 2}), commit(1e-3, FAILED)])
    page.goto(site)
    expect(page.locator("#answer")).to_contain_text(
        "cuwhere runs ▲ 4.00 times as fast as CuPy for one where on the GPU (1 of 16 cases ran)."
    )
    expect(page.locator("#answer")).to_contain_text(
        "slower than the code that it replaces in 1 of 2"
    )
    check_chart(
        page.locator("#cardlayouts-call"),
        {"dense_u8": {"cuwhere": 1e-3, "cupy": 4e-3, "memcpy": 5e-4}},
    )
    expect(page.locator("#timeloops-time")).to_contain_text("0 of 2 cases ran")
    expect(page.locator("#cardlayouts-kernels")).to_contain_text("Not measured")

    # The older commit's figure must not stand in for the one that failed.
    row = page.locator("#summary tr:has([href='#reductions-time'])")
    expect(row).not_to_contain_text(re.compile("▲|No loss"))
    row.get_by_text("1 failed to run").click()
    row.get_by_role("link", name="total").click()
    expect(page.locator(":target")).to_contain_text("total failed")

    page.locator("#cardlayouts-call").get_by_role("link", name="time over 2 commits").click()
    expect(page.locator("#main-graph .legendLabel")).to_have_count(1)


def test_a_history_with_a_regression_a_failure_and_odd_names(tmp_path, site, page):
    steps = (
        {"a": {"cuwhere": t, "numpy": 2}, "b": FAILED, "c": SKIPPED} for t in [1] * 4 + [4] * 4
    )
    hashes = write_history(tmp_path, [{"host.Statements.track_time": rows} for rows in steps])
    graph, regressions = (link for link in links(page, site)[::-1] if link.startswith("asv/"))
    assert regressions.endswith("#/regressions")
    assert "p-contender=%27cuwhere%27" in graph

    expect(page.locator("#statements figure")).to_contain_text(
        ["▼ 2.00 times as long as NumPy", "b failed"]
    )
    expect(page.locator("#summary")).to_contain_text("Behind NumPy in 1 of 1.")
    expect(page.locator("#summary")).to_contain_text("1 failed to run")
    expect(page.locator("#layouts")).to_contain_text("Not measured")
    expect(page.locator("#answer")).to_contain_text("No GPU was timed.")
    expect(page.locator("#gpu")).to_contain_text(re.compile("CuPy.*make gpu"))
    assert page.locator("dl").inner_text().count(MARKUP) == 3
    assert page.locator("img").count() == 0

    page.get_by_role("link", name="cuwhere's time over 8 commits").click()
    expect(page.locator("#main-graph .legendLabel")).to_have_count(1)
    expect(page.locator("#main-graph")).to_contain_text(MARKUP)
    page.locator("#graphdisplay-state-params a").first.hover()
    expect(page.locator(".tooltip")).to_contain_text(MARKUP)
    page.locator("#zoom-y-axis").click()
    page.reload()
    expect(page.locator("#zoom-y-axis")).to_have_class(re.compile("active"))
    expect(page.locator("#log-scale")).not_to_have_class(re.compile("active"))

    page.goto(site)
    with page.expect_popup() as opened:  # so that the front page is not behind a trapped Back
        page.get_by_role("link", name="list of regressions").click()
    opened.value.get_by_role("link", name=hashes[4][:8]).click()
    expect(opened.value.locator("li:has(:target)")).to_contain_text(f"Step 4 {MARKUP}")
