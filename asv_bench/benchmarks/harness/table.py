"""A benchmark: named rows, each measured for all of its contenders at once."""

from __future__ import annotations

import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

Figures = dict[str, float]  # by contender; one that cannot do the row is left out
Results = dict[str, Figures]  # by row
Case = tuple[Any, ...]  # a function, then its arguments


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
    case: Callable[[str], Case] = lambda row: ()  # where a row is a program under `fuse`

    def only(self, words: Sequence[str]) -> Table:
        """The rows that have one of the words in their names, or all if there is no word."""
        chosen = [row for row in self.rows if any(word in row for word in words or [""])]
        return self._replace(rows=chosen)

    def run(self) -> Iterator[tuple[str, Figures | str]]:
        """Each row's figures, or its traceback: one failure must not cost the other rows."""
        for row in self.rows:
            try:
                # NumPy warns of the empty slices in some workloads.
                with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                    figures = self.measure(row)
                yield row, figures
            except NotImplementedError:
                continue
            except Exception:
                yield row, traceback.format_exc()
