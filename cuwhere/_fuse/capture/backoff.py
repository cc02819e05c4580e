"""Backing off: host calls of a function are timed traced and plain, and the faster way is kept.

The answer is the same either way, so a wrong verdict only costs time, until the next trial.
"""

from __future__ import annotations

import math
import threading
import time
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

from ..._cpu.loading import progress
from ..._settings import settings
from ..replay.trace import Trace

clock = time.perf_counter  # tests put their own here

# The calls of a trial, traced and plain. Each way has a run, as its first call finds cold caches.
TRIAL = "TTPPPTTT"
CLEAR = 2  # times as fast, at which a trial ends early
MOST_LESSONS = 5  # calls of a trial that are ignored as they learn. More learning has no end
SMALL_SHARE, FEW_PASSES = 1 / 8, 8  # of a call that needs no trial: Python's time, and its passes
NEGLIGIBLE = 5e-6  # seconds of a call, which cannot lose enough to matter
LONG_HELPER = 100e-6  # seconds, below which a helper is not worth a barrier
WARM_UP = 0.1  # seconds for which a narrow loss is borne, while kernels are yet to be compiled

# The wait between trials, in running time: as many calls, or as many times what a trial has lost.
FEWEST_CALLS, MOST_CALLS = 8, 256
FEWEST_LOSSES, MOST_LOSSES = 20, 1000
GROWTH = 4  # of the wait, with each trial that confirms the last
# One call in so many is timed during the wait, so that it ends sooner if the calls get longer.
PLAIN_STRIDE, TRACED_STRIDE = 32, 256
TIMING = 2e-6  # seconds that timing a call may take
MOST_VERDICTS = 256  # of one function


class Counts(NamedTuple):
    """What a trace has done."""

    operations: float = 0
    passes: float = 0
    seconds_in_passes: float = 0
    barriers: float = 0
    misses: float = 0

    @staticmethod
    def of(trace: Trace) -> Counts:
        return Counts(
            trace.operations, trace.epoch, trace.seconds_in_passes, trace.barriers, trace.misses
        )

    def since(self, start: Counts) -> Counts:
        return Counts(*[now - then for now, then in zip(self, start)])


class _Events(threading.local):
    """Counts of what traced code has done in this thread, which concerns all its callers too."""

    error_states = 0  # looks at NumPy's, which a plain call would find muted
    helper_trials = 0
    branching_calls = 0


events = _Events()


class Verdict:
    """Whether the calls of one function with arguments of like sizes are traced or plain."""

    def __init__(self) -> None:
        self.is_plain = False
        self.untimed: float = 0  # calls, before the next that is timed
        self.counts: Counts | None = None  # of the timed call, unless it has skipped the body
        self._timer: weakref.ref[Timer] | None = None  # which dies with its call, also if it raises
        self._traced: list[float] = []  # seconds, in this trial
        self._plain: list[float] = []
        self._lessons = 0
        self._is_idle = False  # whether tracing is known to gain nothing
        self._is_warming = False  # whether a kernel of the last traced call will get faster
        self._is_mostly_passes = False
        self._wait = self._left = self._warmed = 0.0  # seconds

    def pin(self) -> None:
        """Trace these calls for good."""
        self.is_plain, self.untimed = False, math.inf

    def next_call(self) -> tuple[bool, Timer | None]:
        """Return whether the next call is plain, and its timer if it is to be timed."""
        if self.untimed > 0:
            self.untimed -= 1
            return self.is_plain, None
        if self._timer and self._timer():  # in a recursion, or in another thread
            return self.is_plain, None
        if self._left > 0:
            is_plain = self.is_plain
        else:
            is_plain = self._is_idle or TRIAL[self._timed_calls() % len(TRIAL)] == "P"
        timer = Timer(self, is_plain)
        self._timer, self.counts = weakref.ref(timer), None
        return is_plain, timer

    def hear_of(self, trace: Trace) -> None:
        """Note what a traced call has done, timed or not."""
        if trace.has_device_arrays:  # whose last bits would change
            self.pin()
        elif self.untimed <= 0:
            self.counts = Counts.of(trace)

    def note(self, timer: Timer, seconds: float) -> None:
        """Take in a timed call."""
        self._timer = None
        if self.untimed == math.inf or timer.has_seen_error_state():
            self.pin()
        elif self._left > 0:
            self._left -= seconds
            self._skip(seconds)
        elif timer.is_plain:
            self._plain.append(seconds)
            self._compare()
        else:
            self._note_traced(timer, seconds)

    def _note_traced(self, timer: Timer, seconds: float) -> None:
        counts = self.counts
        is_learning = timer.has_learnt() or bool(counts and counts.misses)
        self._is_warming = timer.has_run_slow_kernels()
        if counts and self._gains_nothing(counts):
            self._is_idle, self._traced = True, [seconds]
        elif is_learning and self._lessons < MOST_LESSONS:
            self._lessons += 1
            if not self._plain:  # later calls may skip the body
                self._traced = []
        elif self._needs_no_trial(counts, seconds, is_learning):
            self._decide(False, seconds, 0)
        else:
            self._traced.append(seconds)
            self._compare()

    def _gains_nothing(self, counts: Counts) -> bool:
        return not (counts.operations or counts.passes)

    def _needs_no_trial(self, counts: Counts | None, seconds: float, is_learning: bool) -> bool:
        if counts:
            is_small = seconds - counts.seconds_in_passes <= SMALL_SHARE * seconds
            self._is_mostly_passes = is_small and counts.passes <= FEW_PASSES and not is_learning
        return self._is_mostly_passes or seconds <= NEGLIGIBLE

    def _timed_calls(self) -> int:
        return len(self._traced) + len(self._plain)

    def _compare(self) -> None:
        """End the trial, if it is complete or its outcome is clear."""
        if not (self._traced and self._plain):
            return
        traced, plain = min(self._traced), min(self._plain)
        is_clear = max(traced, plain) > CLEAR * min(traced, plain)
        if not (is_clear or self._is_idle or self._timed_calls() >= len(TRIAL)):
            return
        may_yet_gain = self._is_warming and not is_clear and self._warmed < WARM_UP
        if self._is_idle or (plain < traced and not may_yet_gain):
            self._decide(True, plain, (traced - plain) * (len(self._traced) + self._lessons))
        else:
            self._decide(False, traced, (plain - traced) * len(self._plain))
            self._warmed += self._wait

    def _decide(self, is_plain: bool, seconds: float, lost: float) -> None:
        """Start the wait for the next trial. This one has `lost` seconds by the slower way."""
        lost = max(lost, 0) + TIMING * self._timed_calls()
        shortest = max(FEWEST_CALLS * seconds, FEWEST_LOSSES * lost)
        longest = max(MOST_CALLS * seconds, MOST_LOSSES * lost)
        grown = GROWTH * self._wait if is_plain == self.is_plain else 0
        self._wait = self._left = min(max(grown, shortest), longest)
        self.is_plain, self._is_idle = is_plain, False
        self._traced, self._plain, self._lessons = [], [], 0
        self._skip(seconds)

    def _skip(self, seconds: float) -> None:
        """Spend some of the wait on untimed calls, each of which takes about so long."""
        stride = PLAIN_STRIDE if self.is_plain else TRACED_STRIDE
        self.untimed = min(math.ceil(self._left / seconds), stride)
        self._left -= max(self.untimed, 0) * seconds


class HelperVerdict(Verdict):
    """The verdict on a helper, which backs off only if it defers nothing.

    What it defers is paid for later, and so is judged with the whole call. Its plain time includes
    that of the barrier, which computes what its callers have pending.
    """

    def _gains_nothing(self, counts: Counts) -> bool:
        return bool(counts.barriers) and not counts.operations

    def _needs_no_trial(self, counts: Counts | None, seconds: float, is_learning: bool) -> bool:
        return not counts or bool(counts.operations) or seconds < LONG_HELPER

    def _note_traced(self, timer: Timer, seconds: float) -> None:
        super()._note_traced(timer, seconds)
        events.helper_trials += bool(self._traced)


class Timer:
    """Times one call for a verdict."""

    def __init__(self, verdict: Verdict, is_plain: bool) -> None:
        self._verdict, self.is_plain = verdict, is_plain
        self._error_states = events.error_states
        self._lessons, self._slow_kernels = _lessons(), _slow_kernels()
        self._start = clock()

    def stop(self, result: Any) -> Any:
        """Tell the verdict of the call, and return its result."""
        self._verdict.note(self, max(clock() - self._start, 0) + TIMING)
        return result

    def has_seen_error_state(self) -> bool:
        return events.error_states != self._error_states and not self.is_plain

    def has_learnt(self) -> bool:
        return _lessons() != self._lessons

    def has_run_slow_kernels(self) -> bool:
        return _slow_kernels() != self._slow_kernels


def _lessons() -> int:
    return progress.loads + events.helper_trials


def _slow_kernels() -> tuple[int, int]:
    """Return what changes when a pass is interpreted or left to NumPy, but will not always be."""
    return progress.rented_runs, settings.allowance


class Backoff:
    """The verdicts on one function."""

    def __init__(self) -> None:
        self.verdicts: dict[Hashable, Verdict] = {}
        self.opaque_on_device: set[Hashable] = set()  # by the types of its arguments
        self.unwatched = 0  # calls as a helper, before its arguments are looked at again

    def verdict(self, key: Hashable, kind: type[Verdict] = Verdict) -> Verdict:
        if (verdict := self.verdicts.get(key)) is None:
            if len(self.verdicts) >= MOST_VERDICTS:
                self.verdicts = {}
            verdict = self.verdicts[key] = kind()
        return verdict

    def is_plain(self, key: Hashable) -> bool:
        verdict = self.verdicts.get(key)
        return verdict is not None and verdict.is_plain


TRACED = Verdict()  # of the calls that the clock never judges
TRACED.pin()
