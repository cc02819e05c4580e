"""The front page and the list of commits. They are static, and load nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlencode
from xml.etree.ElementTree import Element, tostring

from ..benchmarks.harness.outcomes import Agreement
from ..benchmarks.harness.table import Figures
from ..benchmarks.harness.workloads import FULL_SIZE, HOST_SIZE
from ..report.chart import LEGEND, panel
from ..report.comparison import Comparison, label
from ..report.markup import Content, tag
from . import summary
from .links import anchor, case_id, case_link, chart_id
from .results import Benchmark, Run
from .sections import CHARTS, INTRODUCTION, METHOD, SECTIONS, Section, describe

ASV, SHORT_HASH = "asv/index.html", 8
ESCAPE_CLOSES_SOURCES = """addEventListener("keydown", ({key}) => {
    if (key == "Escape") document.querySelectorAll("figure details").forEach(e => e.open = false)
})"""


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


def _shown(benchmark: Benchmark) -> list[str]:
    """The rows that get a panel."""
    return [*dict.fromkeys([*benchmark.results, *benchmark.failed])]


def _index(run: Run) -> Element:
    entries = []
    for name, chart in CHARTS.items():
        if name in run.benchmarks and (rows := _shown(run.benchmarks[name])):
            links = (tag("li", case_link(name, row)) for row in rows)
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


def _case(name: str, row: str, run: Run) -> Iterator[Element]:
    """Its panel, and after that any long source, which opens across the page's width."""
    benchmark, notes, source = run.benchmarks[name], [], []
    if row in benchmark.failed:
        picture = tag("p", summary.loss(f"{row} failed"))
    else:
        picture = panel(CHARTS[name].compared, row, benchmark.results[row])
        grades = run.benchmarks.get(f"{name.rpartition('.')[0]}.track_agreement")
        if grades and row in grades.results:
            notes.append(tag("p", _exact_peers(grades.results[row])))
    if not isinstance(about := describe(name, row), str):
        notes.append(tag("p", about.size.capitalize()))
        if sum(not line.startswith("#") for line in about.code.splitlines()) <= 2:
            notes.append(tag("pre", about.code))
        else:
            notes.append(tag("details", tag("summary", "Source")))
            source = [tag("pre", tag("strong", f"{row}\n\n"), about.code, class_="source")]
    link = case_link(name, row, "#", class_="permalink", title="Link to this case")
    yield tag("figure", picture, tag("figcaption", link, *notes), id=case_id(name, row))
    yield from source


def _left_out(name: str, benchmark: Benchmark) -> Iterator[Element]:
    reasons = summary.unmeasured(name, benchmark).items()
    if lines := [tag("p", f"{why}: {', '.join(rows)}") for why, rows in reasons]:
        yield tag("details", tag("summary", "The cases with no time"), *lines, class_="left-out")


def _chart(name: str, runs: Sequence[Run]) -> Element:
    compared = CHARTS[name].compared
    body = [tag("p", "Not measured for this commit.", class_="absent")]
    if benchmark := runs[0].benchmarks.get(name):
        body = [*summary.coverage(name, benchmark)]
        if results := benchmark.results:
            means = (tag("li", summary.against(compared, results, p)) for p in compared.peers)
            body = [tag("ul", *means, class_="means"), *body, tag("p", LEGEND, class_="legend")]
        panels = (part for row in _shown(benchmark) for part in _case(name, row, runs[0]))
        body += [tag("div", *panels, class_="panels"), *_left_out(name, benchmark)]
        body += _history(name, compared, runs)
    return tag("div", tag("h3", compared.title), *body, id=chart_id(name))


def _section(section: Section, runs: Sequence[Run]) -> Element:
    body = [tag("p", section.absent, class_="absent")]
    if runs[0].benchmarks.keys() & section.charts.keys():
        body = [tag("p", section.about), *(_chart(name, runs) for name in section.charts)]
    return tag("section", tag("h2", section.title), *body, id=anchor(section.title))


def front_page(runs: Sequence[Run]) -> str:
    """Of the first run. The others are its history."""
    shrunk = f"The arrays were not of the usual sizes, as CUWHERE_BENCH_SIZE was {HOST_SIZE:,}."
    return _page(
        "cuwhere benchmarks",
        tag("h1", "How fast is cuwhere?"),
        summary.answer(runs[0]),
        tag("p", INTRODUCTION),
        *[tag("p", shrunk, class_="warning")] * (HOST_SIZE != FULL_SIZE),
        _index(runs[0]),
        summary.table(runs[0]),
        tag("h2", "What was measured", id="machine"),
        _origin(runs),
        *(_section(section, runs) for section in SECTIONS),
        tag("a", "↑ Top", href="#", class_="up"),
        tag("script", ESCAPE_CLOSES_SOURCES),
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
