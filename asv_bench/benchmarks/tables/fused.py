"""Whole programs under `fuse` on the host, beside NumPy and the peers that can run them."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import cuwhere

from ..harness.contenders import Call, available, jitted, parts, require
from ..harness.outcomes import Agreement, Function, demand, outcome, quietly, respelled
from ..harness.table import Case, Figures, Table
from ..harness.timing import peak_bytes, race, seconds, warm
from ..harness.workloads import FULL_SIZE, HOST_SIZE, input_bytes
from ..programs import (
    applications,
    functions,
    other_fields,
    real_functions,
    reductions,
    repeated_programs,
    unpromising,
)
from ..rivals import application_loops, loops
from .startup import python

# Even a tiny run must be large enough for `fuse` to act.
SIDE = max(round(2048 * math.sqrt(HOST_SIZE / FULL_SIZE)), 192)
SMALL_SIDE, UNPROMISING_SIDE, MILLION_SIDE = SIDE // 4, SIDE // 2, SIDE * 1000 // 2048
# The keys of a contender's other figures. Its name alone has its warm time.
AGREES, FIRST, PEAK, EXTRA = "{} agreement", "{} first call", "{} peak", "{} memory"
TENFOLD = "{}, ten times the work"
TRACED = ["cuwhere", "numpy"]
LOOPS = loops.LOOPS | application_loops.LOOPS | reductions.LOOPS
# The others assign to an array or branch on its values, which JAX refuses.
JAX_RUNS = {"tax", "split_sunlight", "hue", "minmod", "escape_time", *reductions.CASES}

_FIRST_CALL = """
import runpy, time, numpy as np, cuwhere
function, *arguments = runpy.run_path({path!r})["CASES"][{row!r}]({side})
np.seterr(all="ignore")
start = time.perf_counter()
result = {decorator}(function)(*arguments)
print(time.perf_counter() - start)
"""


def _way(name: str, row: str, function: Function) -> Function:
    if name == "numba":
        return LOOPS[row]
    if name == "numexpr":
        return functools.partial(reductions.NUMEXPR[row], require(name).evaluate)
    if name == "jax":
        if row not in JAX_RUNS:
            raise NotImplementedError(f"JAX cannot run {row}")
        return lambda *placed: parts(respelled(function, require("jax.numpy"))(*placed))
    return cuwhere.fuse(function) if name == "cuwhere" else quietly(function)


def explained(explanation: str) -> Figures:
    passes = re.match(r".*: (\d+) pass", explanation)
    stops = re.findall(r"  (?:paused|not fused): ", explanation)
    summed = re.findall(r" shorter lines: .* (\d+) stop", explanation)
    return {"passes": int(passes[1]) if passes else 0, "stops": len(stops) + sum(map(int, summed))}


def _race(row: str, case: Case, names: Sequence[str] = TRACED) -> Figures:
    expected = outcome(*case)
    arguments = expected.arguments()
    figures: Figures = {}
    reset = functools.partial(expected.reset, arguments, expected.before)
    ways: dict[str, Any] = available(_way, names, row, expected.function)

    def contender(name: str) -> Call:
        if name != "jax":
            return functools.partial(ways[name], *arguments)
        call = jitted(ways[name], arguments)
        figures[AGREES.format(name)] = demand(expected.compare(call(), expected.after), False)
        return call

    calls = available(contender, ways)
    figures[FIRST.format("cuwhere")] = seconds(calls["cuwhere"])
    for name in calls.keys() - {"numpy", "jax"}:
        figures[AGREES.format(name)] = expected.check(ways[name], exact=name == "cuwhere")
    warm(calls["cuwhere"], reset)
    figures |= race(calls, reset=reset)
    expected.check(ways["cuwhere"], exact=True)  # again, now that its formulas are compiled
    for name in TRACED:
        reset()
        peak = figures[PEAK.format(name)] = peak_bytes(calls[name])
        figures[EXTRA.format(name)] = peak - input_bytes(expected.results)
    return figures | explained(ways["cuwhere"].explain(*arguments))


def case_of(cases: Mapping[str, Callable[[int], Case]], side: int, row: str) -> Case:
    if row == "option_prices":
        require("scipy.special")
    return cases[row](side)


def _table(subject: str, cases: Mapping[str, Any], side: int, *peers: str) -> Table:
    names, case = [*TRACED, *peers], functools.partial(case_of, cases, side)
    return Table(subject, [*cases], names, lambda row: _race(row, case(row), names), case)


def _first_calls(module: ModuleType, side: int) -> Table:
    def measure(row: str) -> Figures:
        case_of(module.CASES, 8, row)  # which skips a row that lacks its library
        script = functools.partial(_FIRST_CALL.format, path=module.__file__, row=row, side=side)
        if row == next(iter(module.CASES)):
            python(script(decorator="cuwhere.fuse"))  # puts the kernels on disk
        decorators = {"cuwhere": "cuwhere.fuse", "numpy": ""}
        return {name: float(python(script(decorator=d))[1]) for name, d in decorators.items()}

    return Table(
        "program", [*module.CASES], TRACED, measure, functools.partial(case_of, module.CASES, side)
    )


def _steps(lake: applications.Lake, count: int) -> None:
    for _ in range(count):
        lake.step()


LONGER_LAKE = "lake, from 10 steps in one call to 100"


def _scaling(row: str) -> Figures:
    if row == LONGER_LAKE:
        cases: Any = ((_steps, applications.Lake(SMALL_SIDE), count) for count in (10, 100))
    else:
        sides = UNPROMISING_SIDE, round(UNPROMISING_SIDE * math.sqrt(10))
        cases = (case_of(applications.CASES, side, row) for side in sides)
    once, tenfold = (_race(row, case) for case in cases)
    return once | {TENFOLD.format(name): figure for name, figure in tenfold.items()}


def _torch_compile(row: str) -> Figures:
    """The program is unedited, as under `fuse`: PyTorch translates NumPy's calls itself."""
    expected = outcome(*case_of(applications.CASES, SIDE, row))
    compiled, arguments = require("torch").compile(expected.function), expected.arguments()
    try:
        result = compiled(*arguments)
    except Exception as error:
        print(f"{row}: {type(error).__name__}: {str(error).splitlines()[0]}")
        return {AGREES.format("torch"): Agreement.RAISES}
    found = expected.compare(result, arguments)
    ways = {"torch": compiled, "numpy": quietly(expected.function)}
    calls = {name: functools.partial(way, *expected.arguments()) for name, way in ways.items()}
    for _ in range(10):  # it compiles again for a scalar that has changed, up to eight times
        calls["torch"]()
    return race(calls) | {AGREES.format("torch"): found}


APPLICATIONS = _table("application", applications.CASES, SIDE, "numba")
SMALL_APPLICATIONS = _table("application", applications.CASES, SMALL_SIDE, "numba")
OTHER_FIELDS = _table("application", other_fields.CASES, SIDE)
SMALL_OTHER_FIELDS = _table("application", other_fields.CASES, SMALL_SIDE)
CONVERTING = _table("function", real_functions.CONVERTING, MILLION_SIDE)
DIRECT = _table("function", real_functions.DIRECT, SMALL_SIDE)
UNPROMISING = _table("function", unpromising.CASES, UNPROMISING_SIDE)
REDUCTIONS = _table("reduction", reductions.CASES, SIDE, "numexpr", "jax", "numba")
FUNCTIONS = _table("function", functions.CASES, SIDE, "numba", "jax")
SMALL_FUNCTIONS = _table("function", functions.CASES, SMALL_SIDE, "numba", "jax")
TIME_LOOPS = _table("loop", repeated_programs.LOOPS, SMALL_SIDE)
SMALLER_TIME_LOOPS = _table("loop", repeated_programs.LOOPS, SMALL_SIDE // 2)
FIRST_CALLS = _first_calls(applications, SIDE)
SMALL_FIRST_CALLS = _first_calls(applications, SMALL_SIDE)
SCALING = Table("application", [*applications.CASES, LONGER_LAKE], TRACED, _scaling)
TORCH_COMPILE = Table("application", [*applications.CASES], ["torch", "numpy"], _torch_compile)
