"""A run in words: the answer, each chart's mean, every loss, and what did not run."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from ..benchmarks.harness.table import Results
from ..report.chart import verdict
from ..report.comparison import Comparison, label, loses
from ..report.markdown import each, number, ratio
from ..report.markup import Content, tag
from .links import anchor, case_link, chart_id
from .results import Benchmark, Run
from .sections import CHARTS, HEADLINES, SECTIONS, Section, describe


def loss(words: str) -> Element:
    return tag("strong", f"▼ {words}", class_="loss")


def against(compared: Comparison, results: Results, peer: str) -> Element:
    gain = compared.gain(results, peer)
    if math.isnan(gain):
        return tag("span", f"{label(peer)} was not measured", class_="absent")
    words, ran = verdict(gain, peer), sum(peer in figures for figures in results.values())
    if ran < len(results):
        words += f", in the {ran} of {len(results)} cases that it ran"
    return tag("strong", words, class_="loss" * loses(gain))


def unmeasured(name: str, benchmark: Benchmark) -> dict[str, list[str]]:
    """The rows that have no figure, by the reason."""
    reasons: dict[str, list[str]] = {}
    for row in dict.fromkeys([*benchmark.rows, *CHARTS[name].rows]):
        if row in benchmark.failed:
            reason = "failed"
        elif row in benchmark.results:
            continue
        elif row not in benchmark.rows:
            reason = "left out of this run"
        elif isinstance(about := describe(name, row), str):
            reason = about
        else:
            reason = "a library or a device was absent"
        reasons.setdefault(reason, []).append(row)
    return reasons


def _share_run(name: str, benchmark: Benchmark) -> str:
    ran = len(benchmark.results.keys() - {*benchmark.failed})
    missing = sum(map(len, unmeasured(name, benchmark).values()))
    return f"{ran} of {ran + missing} cases ran" if missing else ""


def coverage(name: str, benchmark: Benchmark) -> Iterator[Element]:
    """A warning, unless every case ran."""
    if share := _share_run(name, benchmark):
        reasons = (f"{why} ({len(rows)})" for why, rows in unmeasured(name, benchmark).items())
        yield tag(
            "p", tag("strong", f"{share}."), f" Others: {'; '.join(reasons)}.", class_="warning"
        )


def _lost(name: str, benchmark: Benchmark, peer: str) -> tuple[dict[str, float], int]:
    """Our time over the peer's where it wins, the worst first, and how many cases both ran."""
    gains = each(benchmark.results, ratio(peer, CHARTS[name].compared.ours))
    ordered = sorted(gains, key=gains.__getitem__)
    return {row: 1 / gains[row] for row in ordered if loses(gains[row])}, len(gains)


def _lost_case(name: str, row: str, times: float) -> Element:
    about = describe(name, row)
    size = "" if isinstance(about, str) else f" ({about.size})"
    return tag("li", case_link(name, row), f" takes {number(times)} times as long{size}")


def _folded(heading: Sequence[Content], cases: Sequence[Element]) -> Element:
    opener = tag("span", "Which?", class_="opener")
    return tag("details", tag("summary", *heading, " ", opener), tag("ol", *cases))


def _losses(name: str, benchmark: Benchmark) -> Iterator[Element]:
    """For each peer that wins a case: how many it wins, and folded beneath that, all of them."""
    for peer in CHARTS[name].compared.peers:
        lost, both = _lost(name, benchmark, peer)
        if lost:
            count = loss(f"Behind {label(peer)} in {len(lost)} of {both}.")
            worst = f" At worst, {number(max(lost.values()))} times as long."
            yield _folded([count, worst], [_lost_case(name, *item) for item in lost.items()])
    if benchmark.failed:
        cases = [tag("li", case_link(name, row)) for row in benchmark.failed]
        yield _folded([loss(f"{len(cases)} failed to run.")], cases)


def _row(name: str, benchmark: Benchmark | None) -> Element:
    compared = CHARTS[name].compared
    title = tag("td", tag("a", compared.title, href=f"#{chart_id(name)}"))
    if benchmark is None:
        return tag("tr", title, tag("td", "Not measured.", colspan=2, class_="absent"))
    mean, losses = [*coverage(name, benchmark)], [*_losses(name, benchmark)]
    if benchmark.results:
        mean.insert(0, against(compared, benchmark.results, compared.peers[0]))
        losses = losses or [tag("span", "No loss.")]
    return tag("tr", title, tag("td", *mean), tag("td", *losses))


def table(run: Run) -> Element:
    """A row for every chart, so it is also the page's table of contents."""

    def rows(section: Section) -> Iterator[Element]:
        link = tag("a", section.title, href=f"#{anchor(section.title)}")
        yield tag("tr", tag("th", link, colspan=3, scope="rowgroup"), class_="group")
        if run.benchmarks.keys() & section.charts.keys():
            yield from (_row(name, run.benchmarks.get(name)) for name in section.charts)
        else:
            yield tag("tr", tag("td", section.absent, colspan=3, class_="absent"))

    header = (tag("th", words, scope="col") for words in ("Work", "cuwhere, on average", "Losses"))
    groups = (tag("tbody", *rows(section)) for section in SECTIONS)
    return tag("table", tag("thead", tag("tr", *header)), *groups, id="summary")


def _headline(name: str, benchmark: Benchmark) -> Sequence[Content]:
    compared, share = CHARTS[name].compared, _share_run(name, benchmark)
    work = tag("a", HEADLINES.get(name, f"“{compared.title}”"), href=f"#{chart_id(name)}")
    mean = against(compared, benchmark.results, compared.peers[0])
    return [mean, " for ", work, f" ({share})" if share else ""]


def answer(run: Run) -> Element:
    """One sentence of means, then how often cuwhere loses, and the machine."""
    timed = {n: b for n in CHARTS if (b := run.benchmarks.get(n)) and b.results}
    names = [name for name in HEADLINES if name in timed] or [*timed][:1]
    means: list[Content] = []
    for name in names:
        joint = ", and " if name == names[-1] else ", "
        means += [joint if means else "On average, cuwhere runs ", *_headline(name, timed[name])]
    counts = [_lost(name, b, CHARTS[name].compared.peers[0]) for name, b in timed.items()]
    lost, both = sum(len(rows) for rows, _ in counts), sum(count for _, count in counts)
    on_card = any(name.startswith("gpu.Card") for name in timed)
    card = f"The GPU: {run.machine.get('gpu', 'not recorded')}." if on_card else "No GPU was timed."
    return tag(
        "div",
        tag("p", *means or ["Nothing was measured"], ".", class_="lead"),
        tag(
            "p",
            f"It is slower than the code that it replaces in {lost} of {both} cases. ",
            tag("a", "The machine", href="#machine"),
            ": {cpu}, {num_cpu} cores. ".format_map(run.machine),
            card,
        ),
        id="answer",
    )
