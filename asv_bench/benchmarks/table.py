"""A benchmark: named rows, each measured for all of its contenders at once."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

Figures = dict[str, float]  # by contender; one that cannot do the row is left out
Results = dict[str, Figures]  # by row


def under(key: str, results: Results) -> Results:
    """The figures whose names have the form `key`, such as `"{} first"`, by contender."""
    suffix = key.format("")
    return {
        row: {name.removesuffix(suffix): f for name, f in figures.items() if name.endswith(suffix)}
        for row, figures in results.items()
    }


class Table(NamedTuple):
    subject: str  # what a row is
    rows: Sequence[str]
    contenders: Sequence[str]
    measure: Callable[[str], Figures]

    def run(self) -> Iterator[tuple[str, Figures | str]]:
        """Each row's figures, or its traceback: one failure must not cost the other rows."""
        for row in self.rows:
            try:
                yield row, self.measure(row)
            except NotImplementedError:
                continue
            except Exception:
                yield row, traceback.format_exc()
