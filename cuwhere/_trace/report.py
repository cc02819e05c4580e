"""`explain`: a trace in words."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Mapping

from .._graph.lowering import Result
from .._plan.access import Array
from .._plan.outputs import COUNT
from .._run import deferral, passes
from .counts import IN_MEMORY
from .observer import Done, Observer

# A line of these packages is not where the user should look.
_LIBRARIES = ("cuwhere", "numpy", "cupy", "xarray", "contextlib")
MANY = 32  # rounds of one line, from which a loop over small parts is pointed out
SHORT = 4096  # items
CURE = "; give np.asarray or np.zeros like=x, use .data for .values, or fuse below it"


def users_line() -> str:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def _placed(cause: str) -> str:
    return cause if cause in ("the return", "an exception") else f"{users_line()}, {cause}"


class Report(Observer):
    """`names` has the name of each array argument, by its id."""

    def __init__(self, names: Mapping[int, str]) -> None:
        self._given = names
        self._names: dict[object, str] = {}  # by memory
        self._events: Counter[str] = Counter()
        self._small: Counter[str] = Counter()
        self._passes = 0

    def started(self, stand_ins: Mapping[int, Array]) -> None:
        for key, handle in stand_ins.items():
            self._names.setdefault(handle._buffer.memory, self._given[key])

    def ran(self, done: Done) -> None:
        cause, call, results = done[:3]
        count, steps = len([*passes(call)]), len(call.statement.tape)
        what = "1 pass" if count == 1 else f"{count} passes"
        if reason := deferral(call, now=False):
            what = f"the array library ({reason})"
        else:
            self._passes += count
        written = Counter(map(self._written, results)).items()
        outputs = ", ".join(words + f" ({count} of them)" * (count > 1) for words, count in written)
        work = f"{steps} operation{'s' * (steps != 1)}" if steps else "a copy"
        operations = f"{work} over {call.shape}"
        self._events[f"{what}: {operations}, writing {outputs}; forced by {_placed(cause)}"] += 1
        if call.size < SHORT:
            self._small[users_line()] += len(results)

    def extracted(self, cause: str) -> None:
        self._passes += 2
        self._events[
            f"2 passes: marking and extracting a selection; forced by {_placed(cause)}"
        ] += 1

    def _written(self, result: Result) -> str:
        if result.kind is COUNT:
            return "a count"
        if result.target is None:
            return f"a new {result.node.type.dtype} array"
        whole: Array = result.target.source if result.target.view else result.target
        name = self._names.get(whole.source, f"an earlier {whole.type.dtype} array")
        return f"a region of {name}" if result.target.view else name

    def left(self, cause: str, why: str) -> None:
        if why != IN_MEMORY:
            self._events[f"not fused: {users_line()}, {cause}, as {why}"] += 1
        if cause in ("indexing", "assignment"):
            self._small[users_line()] += 1

    def exposed(self, cause: str) -> None:
        cure = CURE * (cause == "conversion to an ndarray")
        self._events[f"plain from here on: {users_line()}, {cause} needs the real array{cure}"] += 1

    def text(self, name: str) -> str:
        lines = [f"{name}: {self._passes} pass{'es' * (self._passes != 1)}"]
        for event, count in self._events.items():
            lines.append(f"  {event}" + f" ({count} times)" * (count > 1))
        if not self._events:
            lines.append("  nothing was computed from its large arguments")
        for line, count in self._small.items():
            if count >= MANY:
                lines.append(f"  {line} loops over items or short rows: that is slower than plain")
        return "\n".join(lines)
