"""The entries of one fused function, and when to take notes for another."""

from __future__ import annotations

import functools
import sys
from types import FunctionType
from typing import Any

from ..._adapters.errstate import State, error_state
from ..._adapters.operations import Args, Keywords, Prepared
from ..._adapters.warning_filters import Filters, filters
from ..._settings import settings
from ..capture.backoff import Verdict
from ..capture.call import started, traced, traced_call, unseen
from ..capture.readings import reading_of
from ..replay.deferring import is_state_usual
from .entry import Entry
from .hooks import NOTING
from .notes import Notes
from .reasons import LEARNING, NoEntry
from .rewrite import copy_for_notes
from .trace import NotingTrace
from .values import read

MOST_ENTRIES = 8
FIRST_WAIT, REFUSED_WAIT, LONGEST_WAIT = 2, 64, 1 << 16  # calls, before notes are taken
USEFUL = 4  # hits, after which an entry has repaid its notes
_TOOLS = range(3) if sys.version_info >= (3, 12) else ()  # a debugger, coverage and a profiler


def _is_watched() -> bool:
    if sys.gettrace() or sys.getprofile():
        return True
    return bool(_TOOLS) and any(map(sys.monitoring.get_tool, _TOOLS))  # type: ignore[attr-defined]


class Entries:
    def __init__(self) -> None:
        self._entries: list[Entry] = []  # the newest first. A change makes a new list
        self._wait, self._patience = FIRST_WAIT, 1
        self._usual: tuple[State, Filters] = None, []  # as last found so
        self.why_not: str | None = None  # that the last notes gave no entry

    def prepare(self, function: FunctionType, args: Args, kwargs: Keywords) -> Prepared:
        """Return the call to make, which only gives the result if an entry has served."""
        if self._entries and self._may_skip():
            for entry in self._entries:
                verdict = entry.verdict  # which spares a look at the arguments' sizes
                if verdict.untimed <= 0 or verdict.is_plain:
                    continue
                if given := entry.call(function, args, kwargs):
                    verdict.untimed -= 1
                    entry.hits += 1
                    return given.pop
        return started(function, args, kwargs, self._traced)

    def _traced(self, function: Any, args: Args, kwargs: Keywords, verdict: Verdict) -> Prepared:
        """Prepare a call that does not back off, with the entries that `prepare` passed over."""
        for entry in self._entries:
            is_untried = entry.verdict.untimed <= 0 or entry.verdict.is_plain
            if is_untried and self._may_skip() and (given := entry.call(function, args, kwargs)):
                entry.verdict = verdict
                entry.hits += 1
                return given.pop
        self._wait -= 1
        if self._wait < 0 and reading_of(function).is_promising and self._may_skip():
            return functools.partial(self._noted, function, args, kwargs, verdict)
        return traced(function, args, kwargs, verdict)

    def verdict(self) -> str | None:
        """Return what earlier calls have found about skipping the body, for `explain`."""
        if self.why_not not in (None, LEARNING):
            return f"repeated calls run the body, as {self.why_not}"
        return "repeated calls skip the body" if self._entries else None

    def _may_skip(self) -> bool:
        if (error_state(), filters()) != self._usual:
            if not is_state_usual():
                return False
            self._usual = error_state(), filters().copy()
        return not _is_watched()

    @unseen
    def _noted(self, function: FunctionType, args: Args, kwargs: Keywords, verdict: Verdict) -> Any:
        self._wait = self._patience  # also if it raises
        self._patience = min(2 * self._patience, LONGEST_WAIT)
        trace = NotingTrace(copy_for_notes, functools.partial(self._add, verdict))
        trace.misses += 1  # taking notes is learning too
        given = trace.notes.trying(_read_arguments, function, args, kwargs)
        args, kwargs = given or (args, kwargs)
        result = traced_call(trace, function, args, kwargs, _as_a_callee, verdict)
        self.why_not = trace.notes.why_not
        if self.why_not not in (None, LEARNING):
            self._wait = self._patience = max(self._patience, REFUSED_WAIT)
        return result

    def _add(self, verdict: Verdict, notes: Notes, result: object, uses_device: bool) -> None:
        entry = Entry(notes, result, uses_device, verdict)
        useful = [other for other in self._entries if other.hits >= USEFUL]
        if self._entries and self._entries[0].hits >= USEFUL:
            self._wait = self._patience = 1
        self._entries = [entry, *useful, *(e for e in self._entries if 0 < e.hits < USEFUL)]
        del self._entries[MOST_ENTRIES:]


def _as_a_callee(_: object, function: FunctionType, args: Args, kwargs: Keywords) -> Prepared:
    return NOTING.call(function, *args, **kwargs)


def _read_arguments(
    notes: Notes, function: FunctionType, args: Args, kwargs: Keywords
) -> tuple[Args, Keywords]:
    if any(type(name) is not str for name in kwargs):
        raise NoEntry("a keyword is not a plain string")
    names = f"[*kwargs] == {notes.constant([*kwargs])}" if kwargs else "not kwargs"
    notes.guard(f"len(args) == {len(args)} and {names}")
    notes.guard(f"{notes.constant(settings)}.min_size == {settings.min_size}")
    notes.track(function, notes.assigned("function"))
    args = [read(notes, f"args[{at}]", value) for at, value in enumerate(args)]
    return args, {k: read(notes, f"kwargs[{notes.constant(k)}]", v) for k, v in kwargs.items()}
