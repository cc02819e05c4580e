"""The front page and the list of commits. They are static, and load nothing."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlencode
from xml.etree.ElementTree import Element, tostring

from ..benchmarks.table import Results
from ..benchmarks.workloads import FULL_SIZE, HOST_SIZE
from ..report.chart import LEGEND, panel, verdict
from ..report.comparison import Comparison, label, loses
from ..report.markup import Content, tag
from .results import Benchmark, Run
from .sections import INTRODUCTION, METHOD, SECTIONS, Section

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


def _anchor(section: Section) -> str:
    return section.title.lower().replace(" ", "-")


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


def _losses(compared: Comparison, benchmark: Benchmark) -> Element:
    winners = [*filter(None, map(compared.winner, benchmark.results.values()))]
    names, cases = " or ".join(map(label, dict.fromkeys(winners))), len(benchmark.results)
    bad = [f"behind {names} in {len(winners)} of {cases} cases"] * bool(winners)
    bad += [f"{len(benchmark.failed)} failed to run"] * bool(benchmark.failed)
    return _loss("; ".join(bad)) if bad else tag("span", f"no loss in {cases} cases")


def _summary(run: Run) -> Element:
    def row(section: Section) -> Element:
        title = tag("th", tag("a", section.title, href=f"#{_anchor(section)}"), scope="row")
        name, compared = next(iter(section.charts.items()))
        if not (benchmark := run.benchmarks.get(name)):
            return tag("tr", title, tag("td", section.absent, colspan=2, class_="absent"))
        headline = _against(compared, benchmark.results, compared.peers[0])
        return tag("tr", title, tag("td", headline), tag("td", _losses(compared, benchmark)))

    header = (tag("th", words, scope="col") for words in ("Work", "cuwhere, on average", "Losses"))
    return tag("table", tag("tr", *header), *map(row, SECTIONS), id="summary")


def _origin(run: Run) -> Element:
    commit, machine = run.commit, run.machine
    link = tag("a", commit.hash[:SHORT_HASH], href=f"commits.html#{commit.hash}")
    edited = " The working tree had changes that were not committed." * bool(machine.get("edited"))
    facts: dict[str, Sequence[Content]] = {
        "Commit": [link, f" of {commit.date}, “{commit.subject}”.{edited}"],
        "Machine": ["{machine}: {cpu}, {num_cpu} cores, {os}".format_map(machine)],
        "GPU": [machine.get("gpu", "not recorded")],
        "Software": [machine.get("software", "not recorded")],
        "Method": [METHOD],
    }
    return tag("dl", *(e for k, v in facts.items() for e in (tag("dt", k), tag("dd", *v))))


def _history(name: str, compared: Comparison, runs: Sequence[Run]) -> Element:
    benchmark = runs[0].benchmarks[name]
    rows, contenders = (f"p-{axis}" for axis in benchmark.axes)
    view = {rows: [*map(repr, benchmark.rows)], contenders: repr(compared.ours)}
    query = urlencode(view | {"y-axis-scale": "log"}, doseq=True)
    commits = len({run.commit for run in runs if name in run.benchmarks})
    lead = f"{commits} commits have been measured."
    if commits == 1:
        lead = "There is no history yet, since only one commit has been measured."
    return tag(
        "p",
        f"{lead} See asv's ",
        tag("a", "graph over commits", href=f"{ASV}#{name}?{query}"),
        " and its ",
        tag("a", "list of regressions", href=f"{ASV}#/regressions"),
        ".",
        class_="history",
    )


def _panels(compared: Comparison, benchmark: Benchmark) -> Iterator[Element]:
    for row in benchmark.rows:
        if row in benchmark.failed:
            yield tag("figure", tag("p", _loss(f"{row} failed")))
        elif row in benchmark.results:
            yield tag("figure", panel(compared, row, benchmark.results[row]))
        else:
            yield tag("figure", tag("p", f"{row} was not measured", class_="absent"))


def _chart(name: str, compared: Comparison, runs: Sequence[Run]) -> Element:
    heading = tag("h3", compared.title)
    if not (benchmark := runs[0].benchmarks.get(name)):
        return tag("div", heading, tag("p", "Not measured for this commit.", class_="absent"))
    means = (tag("li", _against(compared, benchmark.results, peer)) for peer in compared.peers)
    return tag(
        "div",
        heading,
        tag("ul", *means, tag("li", _losses(compared, benchmark)), class_="means"),
        tag("p", LEGEND, class_="legend"),
        tag("div", *_panels(compared, benchmark), class_="panels"),
        _history(name, compared, runs),
        id=name,
    )


def _section(section: Section, runs: Sequence[Run]) -> Element:
    body = [tag("p", section.absent, class_="absent")]
    if runs[0].benchmarks.keys() & section.charts.keys():
        body = [tag("p", section.about), *(_chart(*item, runs) for item in section.charts.items())]
    return tag("section", tag("h2", section.title), *body, id=_anchor(section))


def front_page(runs: Sequence[Run]) -> str:
    """Of the first run. The others are its history."""
    shrunk = f"These benchmarks ran on {HOST_SIZE:,} items in place of {FULL_SIZE:,}."
    return _page(
        "cuwhere benchmarks",
        tag("h1", "How fast is cuwhere?"),
        tag("p", INTRODUCTION),
        *[tag("p", shrunk, class_="warning")] * (HOST_SIZE != FULL_SIZE),
        _summary(runs[0]),
        tag("h2", "What was measured"),
        _origin(runs[0]),
        *(_section(section, runs) for section in SECTIONS),
        tag("p", "asv has ", tag("a", "every benchmark", href=ASV), ", memory use included."),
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
