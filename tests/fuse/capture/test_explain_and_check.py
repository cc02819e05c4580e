"""A fused function's `explain` and `check`."""

import dataclasses
import itertools
import re
import sys
import time

import numpy as np
import pytest
from backends import assert_identical
from fusing import X, Y
from sources import executed

import cuwhere
from cuwhere import fuse


def test_explain_names_each_pass_and_each_pause(launches):
    source = """
    def function(x, y):
        x[x < 0] = 0
        np.random.default_rng(0).shuffle(y)
        total = np.cumsum(y, axis=0)
        return total + x
    """
    function = fuse(executed(source, {"np": np}, "cell.py")["function"])
    heading, *lines = function.explain(X.copy(), Y.copy()).splitlines()
    assert (heading.partition(",")[0], len(launches)) == ("function: 2 passes", 2)
    for words in (
        "paused: cell.py:4, shuffle",
        "writing x; forced by cell.py:4",
        "not fused: cell.py:5, cumsum",
        "writing a new float32 array; forced by the return",
    ):
        assert [line for line in lines if words in line], (words, lines)


def test_explain_has_nothing_to_add_about_a_function_that_is_one_pass():
    assert len(fuse(lambda x: np.asarray(x) + 1).explain(X).splitlines()) == 2


def test_explain_says_why_a_function_or_a_helper_is_not_read():
    def helper(x):
        return locals()["x"]

    assert "ran plainly, as it calls locals" in fuse(helper).explain(X)
    assert "helper, as it calls locals" in fuse(lambda x: helper(x + 1)).explain(X)


def test_explain_says_when_nothing_is_large():
    with cuwhere.options(min_size=X.size + 1):
        assert "nothing from large arrays" in fuse(lambda x: x + 1).explain(X)


def milliseconds(line):
    return float(re.search(r"([\d.]+) ms", line)[1])


def test_explain_tells_where_the_time_goes(monkeypatch):
    monkeypatch.undo()  # so that short lines are summed up, as for users
    source = """
    def function(x):
        y = np.cumsum(x + 1, axis=0) * 2
        sleep(0.2)
        sleep(0.05)
        return y + 1
    """
    function = fuse(executed(source, {"np": np, "sleep": time.sleep}, "cell.py")["function"])
    function.explain(X)  # which loads the kernels
    heading, *lines = function.explain(X).splitlines()
    assert heading.startswith("function: 3 passes, ") and milliseconds(heading) >= 250
    assert sum(map(milliseconds, lines)) <= milliseconds(heading) + 0.5
    for words, least in ("paused: cell.py:4, sleep", 200), ("called: cell.py:5, sleep", 50):
        assert [milliseconds(line) >= least for line in lines if words in line] == [True], lines
    assert re.search(r"\d shorter lines: \d pass", lines[-1]), lines


@pytest.mark.gpu
def test_explain_gives_no_times_on_a_device(device):
    heading, line = fuse(lambda x: x + 1).explain(device.put(X)).splitlines()
    assert heading == "<lambda>: 1 pass" and line.startswith("  1 pass: 1 operation")


def test_explain_names_the_users_line_and_not_a_librarys():
    stats = pytest.importorskip("scipy.stats")
    source = "def function(x):\n    return stats.rankdata(x + 1)"
    text = fuse(executed(source, {"stats": stats}, "cell.py")["function"]).explain(X)
    assert {*re.findall(r"\w+\.py:\d+", text)} == {"cell.py:2"} and " within rankdata" in text


def test_explain_names_the_type_that_stops_a_gain():
    class Metres(np.ndarray):
        def doubled(self):
            return self * 2

    for function in (lambda x, d: (x + 1) * d, lambda x, d: (x + 1, d.doubled())):
        text = fuse(function).explain(X, X.view(Metres))
        assert "it is given a Metres" in text and "compiled" not in text


def test_an_annotation_is_never_evaluated():
    """From Python 3.14 on, one is evaluated only when it is asked for."""
    future = "" if sys.version_info >= (3, 14) else "from __future__ import annotations\n"
    function = fuse(executed(f"{future}def f(x: Absent) -> Absent:\n return x + 1")["f"])
    assert function.explain(X).startswith("f: 1 pass")
    function.check(X)


def differing_on_the_second_call():
    return itertools.cycle([False, True]).__next__


def test_check_names_the_first_difference(backend):
    is_fused = differing_on_the_second_call()

    def writes(x, y):
        if is_fused():
            y[3, 4:] += 1
        return x * 2

    x, y = backend.put(X.copy()), backend.put(Y.copy())
    with pytest.raises(AssertionError, match=r"y differs in 66 items; the first, at \(3, 4\)"):
        fuse(writes).check(x, y)
    with pytest.raises(AssertionError, match=r"the result\[1\] differs"):
        fuse(lambda x: (x, x * (-0.0 if is_fused() else 0.0))).check(x)
    with pytest.raises(AssertionError, match="only the fused call raises"):
        fuse(lambda x: x + (x.T if is_fused() else x)).check(x)
    fuse(lambda x: x * 2).check(x[::-1])
    assert_identical(backend.get(y), Y)


@dataclasses.dataclass(slots=True)
class Slotted:
    field: object


class Solver:
    def __init__(self, x, is_fused=lambda: False):
        self.parts, self.is_fused = {"grid": [Slotted(x)]}, is_fused

    @fuse
    def step(self):
        self.parts["grid"][0].field += 1 + self.is_fused()


def test_check_works_on_copies_of_what_the_arguments_lead_to(backend, launches):
    x = backend.put(X.copy())
    Solver(x).step.check()
    assert launches == [backend.name]
    with pytest.raises(AssertionError, match=r"self.parts\['grid'\]\[0\].field differs"):
        Solver(x, differing_on_the_second_call()).step.check()
    assert_identical(backend.get(x), X)


def test_checks_copies_keep_their_sharing(backend):
    seen, xp = [], backend.xp

    @fuse
    def function(x, box, other, lock):
        shares = [bool(xp.may_share_memory(x, a)) for a in (box["view"], other, original)]
        seen.append((box["same"] is x, *shares, box["view"].strides, lock is shared))

    original, shared = backend.put(X.copy()), object()
    box = {"same": original, "view": original[1:, ::-2]}
    function.check(original, box, backend.put(Y), shared)
    assert seen == [(True, True, False, False, box["view"].strides, True)] * 2


def test_check_accepts_what_may_vary(backend):
    x = np.tile(np.float32([np.nan, 0.0, -0.0, 5e9, -1, 1e-40, 3]), 999)
    for function in (
        lambda x: (x * 1).astype("u4") + 1,
        lambda x: (x.astype("f8") * 1e9).astype("u8").sum(),
        lambda x: (x * 0)[1:].reshape(-1, 4)[:, :2].max(axis=1),
        lambda x: x * x[5] + x,
        lambda x: (x[6::7] / 7 - x[6] / 7.000001).sum(),
    ):
        fuse(function).check(backend.put(x))
    noise = np.random.default_rng(0).normal(size=50_000).astype("f4")
    fuse(lambda x: ((x - x.mean()).sum(), (x * x).sum())).check(backend.put(noise))


def test_it_says_whether_repeated_calls_skip_the_body():
    skipped, run = fuse(lambda x: x * 2 + 1), fuse(lambda x: x * float((x + 1).max()))
    assert "repeated" not in skipped.explain(X)
    for _ in range(8):
        skipped(X), run(X)
    assert skipped.explain(X).endswith("repeated calls skip the body")
    assert run.explain(X).endswith("repeated calls run the body, as it calls float")
