"""The front page's anchors. A chart goes by asv's name, such as `host.Layouts.track_time`."""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element

from ..report.markup import tag


def anchor(*words: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", " ".join(words).lower()).strip("-")


def chart_id(name: str) -> str:
    _, suite, track = name.split(".")
    return anchor(suite, track.removeprefix("track_"))


def case_id(name: str, row: str) -> str:
    return anchor(chart_id(name), row)


def case_link(name: str, row: str, words: str = "", **attributes: str) -> Element:
    return tag("a", words or row, href=f"#{case_id(name, row)}", **attributes)
