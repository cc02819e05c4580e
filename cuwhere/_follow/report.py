"""`explain`: a trace in words."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from .._adapters.routing import is_instance
from .._graph.lowering import Result
from .._plan.outputs import STORE
from .._run import deferral, passes
from .._trace.observer import Cause, Done, Observer, users_line, words_for
from .._wrappers.protocol import parts_of
from .contents import contents

DASK_ADVICE = (
    "Dask arrays are left untouched: pass the fused function to map_blocks, map_overlap or "
    "xarray.apply_ufunc instead."
)
RESTING = (
    "later calls with arguments of these sizes run plainly, as following costs more than it saves"
)


def _placed(cause: Cause) -> str:
    words = words_for(cause)
    return words if words in ("the return", "an exception") else f"{users_line()}, {words}"


def _counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count} {noun}{plural * (count != 1)}"


class Report(Observer):
    def __init__(self, arguments: Sequence[tuple[str, Any]]) -> None:
        values = [(name, v) for argument in arguments for name, v, _ in contents(*argument)]
        found = [(name + step, part) for name, v in values for step, part in parts_of(v).items()]
        self._names = {id(value): name for name, value in reversed(found)}
        self._found = found  # so that their ids stay their own
        self._events: Counter[str] = Counter()
        self._passes = 0
        self._start, self._seconds = time.perf_counter(), defaultdict[str, float](float)

    def ran(self, done: Done) -> None:
        cause, call, results = done[:3]
        count, steps = len([*passes(call)]), len(call.statement.tape)
        what = _counted(count, "pass", "es")
        if reason := deferral(call, done.min_size, now=False):
            what = f"the array library ({reason})"
        else:
            self._passes += count
        written = Counter(map(self._written, results)).items()
        outputs = ", ".join(words + f" ({count} of them)" * (count > 1) for words, count in written)
        work = f"{_counted(steps, 'operation') if steps else 'a copy'} over {call.shape}"
        self._events[f"{what}: {work}, writing {outputs}; forced by {_placed(cause)}"] += 1

    def extracted(self, cause: Cause) -> None:
        self._passes += 2
        self._events[
            f"2 passes: marking and extracting a selection; forced by {_placed(cause)}"
        ] += 1

    def _written(self, result: Result) -> str:
        if result.kind is not STORE:
            return "a reduction"
        if result.target is None:
            return f"a new {result.node.type.dtype} array"
        whole = result.target.base or result.target
        name = self._names.get(whole.key, f"an earlier {whole.type.dtype} array")  # type: ignore[call-overload]
        return f"a region of {name}" if result.target.view else name

    def left(self, cause: Cause, why: str) -> None:
        self._events[f"not fused: {_placed(cause)}, as {why}"] += 1

    def took(self, cause: Cause, seconds: float) -> None:
        self._seconds[_placed(cause)] += seconds

    def _slow_calls(self) -> Iterator[str]:
        total = time.perf_counter() - self._start
        for call, seconds in self._seconds.items():
            if seconds > max(total / 10, 1e-3):
                yield f"  {1e3 * seconds:.0f} ms of {1e3 * total:.0f} went to {call}"

    def paused(self, cause: Cause, why: str) -> None:
        self._events[f"paused: {_placed(cause)}, as {why}"] += 1

    def text(self, name: str, why_plain: str | None, rests: bool) -> str:
        lines = [f"{name}: {_counted(self._passes, 'pass', 'es')}"]
        for event, count in self._events.items():
            lines.append(f"  {event}" + f" ({count} times)" * (count > 1))
        if why_plain:
            lines = [f"{name} ran plainly, as {why_plain}."]
        elif not self._events:
            lines.append("  it computed nothing from large arrays")
        lines += self._slow_calls()
        if rests:
            lines.append(f"  {RESTING}")
        if any(is_instance(value, "dask.array", "Array") for _, value in self._found):
            lines.append(DASK_ADVICE)
        return "\n".join(lines)
