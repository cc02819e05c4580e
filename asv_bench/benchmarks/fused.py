"""The twelve functions under `fuse` on the host, at two sizes, when warm and at the first call."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

import cuwhere

from . import functions
from .contenders import Call, available, jitted, parts, require
from .loops import LOOPS
from .outcomes import BY_NAME, outcome, quietly, respelled
from .startup import python
from .table import Figures, Table
from .timing import extra_bytes, race, seconds, warm
from .workloads import FULL_SIZE, HOST_SIZE, TINY

# Even a tiny run must be large enough for `fuse` to act.
SIDE = max(round(2048 * math.sqrt(HOST_SIZE / FULL_SIZE)), 192)
SMALL_SIDE = SIDE // 4
# The keys of a contender's other figures. Its name alone has the warm time at `SIDE`.
SMALL, FIRST, SMALL_FIRST = "{}, small", "{}, first call", "{}, first small call"
PEERS = ["numpy", "numba", "jax"]
TRACED = ["cuwhere", "numpy"]
# The others assign to an array or branch on its values, which JAX refuses.
JAX_RUNS = {"tax", "split_sunlight", "hue", "minmod", "escape_time"}

_FIRST_CALL = """
import runpy, time, numpy as np, cuwhere
module = runpy.run_path({path!r})
function = module[{name!r}]
arguments = module["inputs"](function, {side})
np.seterr(all="ignore")
start = time.perf_counter()
result = {decorator}(function)(*arguments)
print(time.perf_counter() - start)
"""


def _contender(name: str, row: str, arguments: Sequence[np.ndarray]) -> Call:
    if name == "jax":
        if row not in JAX_RUNS:
            raise NotImplementedError(f"JAX cannot run {row}")
        function = respelled(BY_NAME[row], require("jax.numpy"))
        return jitted(lambda *placed: parts(function(*placed)), arguments)
    if name == "numba":
        return functools.partial(LOOPS[row], *arguments)
    decorator = cuwhere.fuse if name == "cuwhere" else quietly
    return functools.partial(decorator(BY_NAME[row]), *arguments)


def _in_new_process(row: str, side: int, key: str) -> Figures:
    script = functools.partial(_FIRST_CALL.format, path=functions.__file__, name=row, side=side)
    return {
        key.format(name): float(python(script(decorator=decorator))[1])
        for name, decorator in (("cuwhere", "cuwhere.fuse"), ("numpy", ""))
    }


def _race(row: str, side: int) -> Figures:
    expected = outcome(row, side)
    arguments = [array.copy() for array in expected.before]
    reset = functools.partial(expected.reset, arguments, expected.before)
    calls, figures = available(_contender, TABLE.contenders, row, arguments), {}

    def check(name: str) -> None:
        reset()
        expected.check(calls[name], arguments, exact=name == "cuwhere")

    for name in calls.keys() - TRACED:
        reset()
        figures[FIRST.format(name)] = seconds(calls[name])  # which compiles
        check(name)
    check("cuwhere")
    warm(calls["cuwhere"], reset)
    figures |= race(calls, reset=reset)
    check("cuwhere")  # again, now that its formulas are compiled
    for name in TRACED:
        reset()
        figures[f"{name} memory"] = extra_bytes(calls[name])
    return figures


def _measure(row: str) -> Figures:
    large, small = _race(row, SIDE), _race(row, SMALL_SIDE)
    return {
        **large,
        **{SMALL.format(name): small[name] for name in TABLE.contenders if name in small},
        **_in_new_process(row, SIDE, FIRST),
        **_in_new_process(row, SMALL_SIDE, SMALL_FIRST),
    }


# Numba takes seconds to compile each loop, so a tiny run has one that writes and one with a dict.
_ROWS = ["repair_in_place", "split_sunlight"] if TINY else [*BY_NAME]
TABLE = Table("function", _ROWS, ["cuwhere", *PEERS], _measure)
