"""`explain`: a trace in words, with the time that each part took."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..._adapters.routing import is_instance
from ..._plan.outputs import STORE, Output
from ..._run import deferral, passes
from ..replay.calls import then
from ..replay.observer import Cause, Done, Observer, Target, words_for
from ..replay.trace import current
from ..wrappers.protocol import parts_of
from .contents import contents
from .places import callers_package, users_place

DASK_ADVICE = (
    "Dask arrays are left untouched: pass the fused function to map_blocks, map_overlap or "
    "xarray.apply_ufunc instead."
)
BACKS_OFF = (
    "later calls with arguments of these sizes run plainly, as tracing costs more than it saves"
)
SHORT = 1 / 50  # of the time of all lines, below which they are summed up in one
NOTICEABLE = 1e-3  # seconds, from which a call that stops no fusing has a line too
_STOPS = ("not fused:", "paused:")


def _counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count} {noun}{plural * (count != 1)}"


@dataclass
class _Line:
    count: int = 0
    passes: int = 0
    seconds: float = 0.0


class Report(Observer):
    def __init__(self, arguments: Sequence[tuple[str, Any]]) -> None:
        values = [(name, v) for argument in arguments for name, v, _ in contents(*argument)]
        found = [(name + step, part) for name, v in values for step, part in parts_of(v).items()]
        self._names = {id(value): name for name, value in reversed(found)}
        self._found = found  # so that their ids stay their own
        self._lines = defaultdict[str, _Line](_Line)
        self._package = callers_package()
        self._announced: str | None = None  # the line of the call that is being prepared
        self._is_on_device = False  # then the clock sees only the launches
        self._start = self._launched = time.perf_counter()
        self._attributed = 0.0  # seconds

    def _placed(self, cause: Cause) -> str:
        words = words_for(cause)
        is_end = words in ("the return", "an exception")
        return words if is_end else users_place(words, self._package)

    def _add(self, words: str, count: int = 1, passes: int = 0, seconds: float = 0.0) -> None:
        line = self._lines[words]
        line.count += count
        line.passes += passes
        line.seconds += seconds
        self._attributed += seconds
        self._is_on_device |= bool((trace := current.get(None)) and trace.has_device_arrays)

    def launching(self) -> None:
        self._launched = time.perf_counter()

    def ran(self, done: Done) -> None:
        seconds = time.perf_counter() - self._launched
        cause, call, targets = done[:3]
        count, steps = len([*passes(call)]), len(call.statement.tape)
        what = _counted(count, "pass", "es")
        if reason := deferral(call, done.min_size, now=False):
            what, count = f"the array library ({reason})", 0
        written = Counter(map(self._written, call.statement.outputs, targets)).items()
        outputs = ", ".join(words + f" ({count} of them)" * (count > 1) for words, count in written)
        work = f"{_counted(steps, 'operation') if steps else 'a copy'} over {call.shape}"
        words = f"{what}: {work}, writing {outputs}; forced by {self._placed(cause)}"
        self._add(words, passes=count, seconds=seconds)

    def extracted(self, cause: Cause) -> None:
        seconds = time.perf_counter() - self._launched
        words = f"2 passes: marking and extracting a selection; forced by {self._placed(cause)}"
        self._add(words, passes=2, seconds=seconds)

    def _written(self, output: Output, target: Target | None) -> str:
        if output.kind is not STORE:
            return "a reduction"
        if target is None:
            return f"a new {output.dtype} array"
        name = self._names.get(id(target.array), f"an earlier {target.array.dtype} array")
        return f"a region of {name}" if target.is_region else name

    def left(self, cause: Cause, why: str) -> None:
        self._announced = f"not fused: {self._placed(cause)}, as {why}"
        self._add(self._announced)

    def paused(self, cause: Cause, why: str) -> None:
        self._announced = f"paused: {self._placed(cause)}, as {why}"
        self._add(self._announced)

    def timed(self, cause: Cause, call: Callable[[], Any]) -> Callable[[], Any]:
        place, announced, self._announced = self._placed(cause), self._announced, None
        line = place.partition(", ")[0]
        own = announced if announced and f": {line}, " in announced else None
        start = time.perf_counter() - self._attributed

        def told(result: Any) -> Any:
            seconds = time.perf_counter() - self._attributed - start
            self._add(own or f"called: {place}", count=not own, seconds=seconds)
            return result

        return then(call, told)

    def text(self, name: str, why_plain: str | None, backs_off: bool, repeats: str | None) -> str:
        lines = [f"{name} ran plainly, as {why_plain}."] if why_plain else self._listed(name)
        if backs_off:
            lines.append(f"  {BACKS_OFF}")
        elif repeats:
            lines.append(f"  {repeats}")
        if any(is_instance(value, "dask.array", "Array") for _, value in self._found):
            lines.append(DASK_ADVICE)
        return "\n".join(lines)

    def _listed(self, name: str) -> list[str]:
        total = time.perf_counter() - self._start
        least = float("inf") if self._is_on_device else max(NOTICEABLE, SHORT * total)
        lines = {
            words + f" ({line.count} times)" * (line.count > 1): line
            for words, line in self._lines.items()
            if line.seconds >= least or not words.startswith("called:")
        }
        heading = f"{name}: {_counted(sum(line.passes for line in lines.values()), 'pass', 'es')}"
        if self._is_on_device:
            return [heading, *(f"  {words}" for words in lines)]
        listed = sum(line.seconds for line in lines.values())
        heading += f", {1e3 * total:.1f} ms, of which {1e3 * (total - listed):.1f} ms in Python"
        if not lines:
            return [heading, "  it computed nothing from large arrays"]
        lines = _with_short_ones_summed(lines, SHORT * listed)
        return [heading, *(f"{1e3 * line.seconds:7.1f} ms  {w}" for w, line in lines.items())]


def _with_short_ones_summed(lines: dict[str, _Line], least: float) -> dict[str, _Line]:
    short = {words: line for words, line in lines.items() if line.seconds < least}
    if len(short) < 2:
        return lines
    count = _counted(sum(line.passes for line in short.values()), "pass", "es")
    stops = _counted(sum(words.startswith(_STOPS) for words in short), "stop")
    summed = _Line(seconds=sum(line.seconds for line in short.values()))
    kept = {words: line for words, line in lines.items() if words not in short}
    return kept | {f"{len(short)} shorter lines: {count} and {stops}": summed}
