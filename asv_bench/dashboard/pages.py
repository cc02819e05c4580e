"""The front page and the list of commits. They are static, and load nothing."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlencode
from xml.etree.ElementTree import Element, tostring

from ..benchmarks.outcomes import Agreement
from ..benchmarks.table import Figures, Results
from ..benchmarks.workloads import FULL_SIZE, HOST_SIZE
from ..report.chart import LEGEND, panel, verdict
from ..report.comparison import Comparison, label, loses
from ..report.markdown import each, number, ratio
from ..report.markup import Content, tag
from .results import Benchmark, Run
from .sections import INTRODUCTION, METHOD, SECTIONS, Chart, Section

ASV, SHORT_HASH = "asv/index.html", 8


def _page(title: str, *body: Content) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("link", rel="icon", href="data:,"),  # or the browser asks for one
        tag("style", Path(__file__).with_name("style.css").read_text("utf-8")),
    )
    page = tag("html", head, tag("body", tag("main", *body)), lang="en")
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n"


def _anchor(*words: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", " ".join(words).lower()).strip("-")


def _case_link(name: str, row: str, words: str = "", **attributes: str) -> Element:
    return tag("a", words or row, href=f"#{_case_id(name, row)}", **attributes)


def _case_id(name: str, row: str) -> str:
    return _anchor(_chart_id(name), row)


def _chart_id(name: str) -> str:
    """Of asv's name, such as `host.Layouts.track_time`."""
    _, suite, track = name.split(".")
    return _anchor(suite, track.removeprefix("track_"))


def _loss(words: str) -> Element:
    return tag("strong", f"▼ {words}", class_="loss")


def _against(compared: Comparison, results: Results, peer: str) -> Element:
    gain = compared.gain(results, peer)
    if math.isnan(gain):
        return tag("span", f"{label(peer)} was not measured", class_="absent")
    words, ran = verdict(gain, peer), sum(peer in figures for figures in results.values())
    if ran < len(results):
        words += f", in the {ran} of {len(results)} cases that it ran"
    return tag("strong", words, class_="loss" * loses(gain))


def _losses(name: str, compared: Comparison, benchmark: Benchmark) -> Iterator[Element]:
    """For each peer that wins a case: how many it wins, and the worst of them."""
    lines: list[Sequence[Content]] = []
    for peer in compared.peers:
        gains = each(benchmark.results, ratio(peer, compared.ours))
        if lost := [row for row, gain in gains.items() if loses(gain)]:
            worst = min(lost, key=gains.__getitem__)
            count = _loss(f"Behind {label(peer)} in {len(lost)} of {len(gains)}.")
            times = f" takes {number(1 / gains[worst])} times as long."
            lines.append([count, " At worst, ", _case_link(name, worst), times])
    if benchmark.failed:
        lines.append([_loss(f"{len(benchmark.failed)} failed to run.")])
    return (tag("li", *line) for line in lines or [["No loss."]])


def _summary(run: Run) -> Element:
    """A row for every chart, so it is also the page's table of contents."""

    def rows(section: Section) -> Iterator[Element]:
        link = tag("a", section.title, href=f"#{_anchor(section.title)}")
        yield tag("tr", tag("th", link, colspan=3, scope="rowgroup"), class_="group")
        if not run.benchmarks.keys() & section.charts.keys():
            yield tag("tr", tag("td", section.absent, colspan=3, class_="absent"))
        for name, (compared, *_) in section.charts.items():
            if benchmark := run.benchmarks.get(name):
                title = tag("a", compared.title, href=f"#{_chart_id(name)}")
                headline = _against(compared, benchmark.results, compared.peers[0])
                losses = tag("ul", *_losses(name, compared, benchmark))
                yield tag("tr", *(tag("td", cell) for cell in (title, headline, losses)))

    header = (tag("th", words, scope="col") for words in ("Work", "cuwhere, on average", "Losses"))
    groups = (tag("tbody", *rows(section)) for section in SECTIONS)
    return tag("table", tag("thead", tag("tr", *header)), *groups, id="summary")


def _index(run: Run) -> Element:
    entries = []
    for section in SECTIONS:
        for name, chart in section.charts.items():
            if benchmark := run.benchmarks.get(name):
                links = (tag("li", _case_link(name, row)) for row in benchmark.rows)
                entries += [tag("h4", chart.compared.title), tag("ul", *links)]
    return tag("details", tag("summary", "Index of all cases"), *entries, id="index")


def _origin(runs: Sequence[Run]) -> Element:
    commit, machine = runs[0].commit, runs[0].machine
    link = tag("a", commit.hash[:SHORT_HASH], href=f"commits.html#{commit.hash}")
    edited = " The working tree had changes that were not committed." * bool(machine.get("edited"))
    facts: dict[str, Sequence[Content]] = {
        "Commit": [link, f" of {commit.date}, “{commit.subject}”.{edited}"],
        "Machine": ["{machine}: {cpu}, {num_cpu} cores, {os}".format_map(machine)],
        "GPU": [machine.get("gpu", "not recorded")],
        "Software": [machine.get("software", "not recorded")],
        "Method": [METHOD],
        "History": _regressions(runs),
    }
    return tag("dl", *(e for k, v in facts.items() for e in (tag("dt", k), tag("dd", *v))))


def _graph_link(words: str, name: str, ours: str, benchmark: Benchmark) -> Element:
    """asv draws nothing unless a link names its contender, and no bars if it names several."""
    rows, contenders = (f"p-{axis}" for axis in benchmark.axes)
    view = {rows: [*map(repr, benchmark.results)], contenders: repr(ours), "y-axis-scale": "log"}
    return tag("a", words, href=f"{ASV}#{name}?{urlencode(view, doseq=True)}")


def _commits_with(name: str, runs: Sequence[Run]) -> int:
    measured = (run for run in runs if name in run.benchmarks and run.benchmarks[name].results)
    return len({run.commit for run in measured})


def _history(name: str, compared: Comparison, runs: Sequence[Run]) -> Iterator[Element]:
    """asv's views are of changes over commits, so with one commit none is offered."""
    for what in ("time", "memory"):
        track = name if what == "time" else f"{name.rpartition('.')[0]}.track_memory"
        commits, benchmark = _commits_with(track, runs), runs[0].benchmarks.get(track)
        if commits > 1 and benchmark and benchmark.results:
            words = f"cuwhere's {what} over {commits} commits"
            yield tag("p", _graph_link(words, track, compared.ours, benchmark), class_="history")


def _regressions(runs: Sequence[Run]) -> Sequence[Content]:
    if not any(_commits_with(name, runs) > 1 for name in runs[0].benchmarks):
        return ["None yet. Measure another commit, and each chart links to its changes."]
    # In a tab of its own, because that view of asv's traps the browser's Back.
    link = tag("a", "asv's list of regressions", href=f"{ASV}#/regressions", target="_blank")
    return ["Each chart links to its changes over commits. See also ", link, ", in a new tab."]


def _exact_peers(grades: Figures) -> str:
    exact = [label(peer) for peer, grade in grades.items() if grade == Agreement.EXACT]
    close = [label(peer) for peer, grade in grades.items() if grade != Agreement.EXACT]
    return f"NumPy's bytes: {', '.join(exact)}." + f" Only close: {', '.join(close)}." * bool(close)


def _code(code: str) -> Element:
    if sum(not line.startswith("#") for line in code.splitlines()) <= 2:
        return tag("pre", code)
    return tag("details", tag("summary", "Source"), tag("pre", code), name="source")


def _case(name: str, chart: Chart, row: str, run: Run) -> Element:
    benchmark, notes = run.benchmarks[name], []
    if row in benchmark.failed:
        picture = tag("p", _loss(f"{row} failed"))
    elif row not in benchmark.results:
        picture = tag("p", f"{row} was not measured", class_="absent")
    else:
        picture = panel(chart.compared, row, benchmark.results[row])
        grades = run.benchmarks.get(f"{name.rpartition('.')[0]}.track_agreement")
        if grades and row in grades.results:
            notes.append(tag("p", _exact_peers(grades.results[row])))
    with contextlib.suppress(NotImplementedError):  # its library is absent
        if row in chart.rows:
            items, code = chart.about(row)
            notes += [tag("p", f"{items:,} items" if items > 1 else "No array"), _code(code)]
    link = _case_link(name, row, "#", class_="permalink", title="Link to this case")
    return tag("figure", picture, tag("figcaption", link, *notes), id=_case_id(name, row))


def _chart(name: str, chart: Chart, runs: Sequence[Run]) -> Element:
    compared = chart.compared
    heading = tag("h3", compared.title)
    if not (benchmark := runs[0].benchmarks.get(name)):
        return tag("div", heading, tag("p", "Not measured for this commit.", class_="absent"))
    means = (tag("li", _against(compared, benchmark.results, peer)) for peer in compared.peers)
    return tag(
        "div",
        heading,
        tag("ul", *means, class_="means"),
        tag("p", LEGEND, class_="legend"),
        tag("div", *(_case(name, chart, row, runs[0]) for row in benchmark.rows), class_="panels"),
        *_history(name, compared, runs),
        id=_chart_id(name),
    )


def _section(section: Section, runs: Sequence[Run]) -> Element:
    body = [tag("p", section.absent, class_="absent")]
    if runs[0].benchmarks.keys() & section.charts.keys():
        body = [tag("p", section.about), *(_chart(*item, runs) for item in section.charts.items())]
    return tag("section", tag("h2", section.title), *body, id=_anchor(section.title))


def front_page(runs: Sequence[Run]) -> str:
    """Of the first run. The others are its history."""
    shrunk = f"The arrays were not of the usual sizes, as CUWHERE_BENCH_SIZE was {HOST_SIZE:,}."
    return _page(
        "cuwhere benchmarks",
        tag("h1", "How fast is cuwhere?"),
        tag("p", INTRODUCTION),
        *[tag("p", shrunk, class_="warning")] * (HOST_SIZE != FULL_SIZE),
        _index(runs[0]),
        _summary(runs[0]),
        tag("h2", "What was measured"),
        _origin(runs),
        *(_section(section, runs) for section in SECTIONS),
        tag("a", "↑ Top", href="#index", class_="up"),
    )


def commits_page(runs: Sequence[Run]) -> str:
    """What asv's links to a commit open. Some of them have the whole hash, and some its start."""
    entries = (
        tag(
            "li",
            tag("code", commit.hash, id=commit.hash[:SHORT_HASH]),
            tag("p", tag("strong", commit.subject)),
            tag("p", f"{commit.author}, {commit.date}"),
            id=commit.hash,
        )
        for commit in dict.fromkeys(run.commit for run in runs)
    )
    return _page(
        "cuwhere benchmarks: commits",
        tag("h1", "The commits that were measured"),
        tag("p", tag("a", "Back to the front page", href="index.html")),
        tag("ul", *entries, class_="commits"),
    )


def write(site: Path, runs: Sequence[Run]) -> None:
    (site / "index.html").write_text(front_page(runs), "utf-8")
    (site / "commits.html").write_text(commits_page(runs), "utf-8")
