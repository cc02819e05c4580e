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
from asv_bench.dashboard import offline
from asv_bench.dashboard.__main__ import DOWNLOADS, configure, publish
from asv_bench.dashboard.sections import SECTIONS

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(
    not (CHROMIUM and shutil.which("npm")), reason="Chromium or npm is not installed"
)

SECONDS = {"s": 1, "ms": 1e-3, "µs": 1e-6}
NAMES = {
    "NumPy": "numpy",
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


def test_every_benchmark_of_time_has_a_chart():
    tracks = {
        f"{module.__name__.rpartition('.')[2]}.{name}.{track}"
        for module in (host, gpu)
        for name, suite in vars(module).items()
        for track in ("track_time", "track_kernels", "track_call")
        if hasattr(suite, track)
    }
    assert tracks == {name for section in SECTIONS for name in section.charts}


# Made-up times for every case. In each chart, the last peer wins the last case.
WHOLE_PAGE = """
import os, pathlib
from asv_bench.dashboard import pages, results, sections
benchmarks = {}
for section in sections.SECTIONS:
    for name, (compared, rows, _) in section.charts.items():
        times = {row: {compared.ours: 1.0, **dict.fromkeys(compared.peers, 2.0)} for row in rows}
        times[rows[-1]][compared.ours] = 1.5
        times[rows[-1]][compared.peers[-1]] = 0.05
        benchmarks[name] = results.Benchmark(["row", "contender"], rows, times, [])
machine = dict.fromkeys(["machine", "cpu", "num_cpu", "os"], "")
run = results.Run(results.Commit("0" * 40, "", "", ""), machine, benchmarks)
pages.write(pathlib.Path(os.environ["SITE"]), [run])
"""


def test_a_whole_page_is_summed_up_indexed_and_explained(tmp_path, site, page):
    (tmp_path / "html").mkdir()
    run(WHOLE_PAGE, prelude="", SITE=tmp_path / "html", CUWHERE_BENCH_SIZE=150_000)
    page.goto(site)

    def each(selector, value):
        return page.locator(selector).evaluate_all(f"all => all.map(e => {value})")

    leading = ["Applications", "Library functions", "Where fuse can lose", "Reductions"]
    assert each("section h2", "e.textContent")[:4] == leading

    lost = each("figure:has-text('▼')", "'#' + e.id")
    assert len(lost) == sum(len(section.charts) for section in SECTIONS)
    assert each("#summary li:has-text('30.0 times as long') a", "e.hash") == lost

    captions = dict(each("figure", "[e.id, e.querySelector('figcaption').textContent]"))
    assert [case for case, text in captions.items() if "items" not in text] == [
        "overheads-time-a-loop-of-plain-python"
    ]
    assert "131,072 items" in captions["layouts-time-in-cache"]
    assert "150,000 items" in captions["layouts-time-dense-f32"]
    assert page.locator("figure:not(:has(pre))").count() == 0
    assert "np.where(x > 0, x, 0.125 * x)" in captions["statements-time-leaky-relu"]
    assert "def reflectance(counts)" in captions["applications-time-band-indices"]
    expect(page.locator("#statements > p")).to_contain_text("“Without lazy” is")

    anchors = each("[id]", "'#' + e.id")
    assert len(anchors) == len(set(anchors))
    assert set(each("a[href^='#']", "e.hash")) <= set(anchors)
    assert each("#index a", "e.hash.slice(1)") == [*captions]
    page.get_by_text("Index of all cases").click()
    page.locator("#index").get_by_role("link", name="lake").first.click()
    page.locator(":target summary").click()
    expect(page.locator(":target").get_by_text("class Lake")).to_be_in_viewport()

    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    right = "getBoundingClientRect().right"
    assert not any(each("svg text", f"e.{right} > e.ownerSVGElement.{right}"))


def write_history(folder, repository):
    """Eight commits, of which the fifth is a regression, with markup in every name."""
    name, params = "host.Statements.track_time", [["'a'", "'b'", "'c'"], ["'cuwhere'", "'numpy'"]]
    machine = {"machine": MARKUP.replace("/", " "), "cpu": MARKUP, "os": MARKUP, "num_cpu": "2"}
    listed = {"name": name, "params": params, "param_names": ["statement", "contender"]}
    listed |= {"unit": "seconds", "version": "1", "type": "track", "code": ""}
    (results := folder / "results" / "machine").mkdir(parents=True)
    (results.parent / "benchmarks.json").write_text(json.dumps({name: listed, "version": 2}))
    (results / "machine.json").write_text(json.dumps(machine | {"version": 1}))

    def git(*words):
        author = ["-c", "user.name=A & B", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", "-C", repository, *author, *words], text=True)

    repository.mkdir()
    git("init", "-q")
    hashes = []
    for at in range(8):
        git("commit", "-q", "--allow-empty", "-m", f"Step {at} {MARKUP}")
        hashes.append(git("rev-parse", "HEAD").strip())
        values = [1 if at < 4 else 4, 2, None, None, math.nan, math.nan]
        stored = {"commit_hash": hashes[-1], "env_name": "env", "date": at, "params": machine}
        stored |= {"python": "3.11", "requirements": {}, "env_vars": {}, "version": 2}
        stored |= {"result_columns": ["result", "params"], "results": {name: [values, params]}}
        (results / f"{hashes[-1][:8]}-env.json").write_text(json.dumps(stored | {"durations": {}}))
    git("tag", MARKUP, hashes[2])
    return hashes


def test_a_history_with_a_regression_a_failure_and_odd_names(tmp_path, site, page):
    hashes = write_history(tmp_path, tmp_path / "repository")
    configure(tmp_path, tmp_path / "repository")
    publish(tmp_path, tmp_path / "repository")
    offline.fetch(DOWNLOADS)
    offline.embed(DOWNLOADS, tmp_path / "html" / "asv")
    graph, regressions = (link for link in links(page, site)[::-1] if link.startswith("asv/"))
    assert regressions.endswith("#/regressions")
    assert "p-contender=%27cuwhere%27" in graph

    expect(page.locator("#statements figure")).to_contain_text(
        ["▼ 2.00 times as long as NumPy", "b failed", "c was not measured"]
    )
    expect(page.locator("#summary")).to_contain_text("Behind NumPy in 1 of 1.")
    expect(page.locator("#summary")).to_contain_text("1 failed to run")
    expect(page.locator("#layouts")).to_contain_text("Not measured")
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
