"""A finalizer runs after the work that came before it, and before the work that comes after."""

import gc
import textwrap
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from fusing import X, opaque, same_as_plain
from processes import run
from sources import executed

from cuwhere import fuse


class Clearing:
    """Saves its array as it goes, and then clears it."""

    def __init__(self, array, saved):
        self.array, self.saved = array, saved

    def __del__(self):
        self.saved.append(self.array.copy())
        self.array[...] = 0

    def double(self):
        self.array *= 2


class Slotted:
    __slots__ = ("held",)


def clear(array, saved):
    saved.append(array.copy())
    array[...] = 0


@opaque
def watched(array, saved):
    weakref.finalize(token := np.empty(1), clear, array, saved)
    return token


@opaque
def generating(array, saved):
    def generator():
        try:
            yield
        finally:
            clear(array, saved)

    next(made := generator())
    return made


# Each makes an object, has `work` done, and then drops the object.
WAYS = """
r = make(); work; del r
---
r = make(); work; r = None
---
r = make(); work; r = x.shape
---
r = make(); work; (r := 1)
---
r = make(); work; r, s = 1, 2
---
r = make(); work
for r in range(1): pass
---
r = make(); work
def r(): pass
---
def helper(): r = make(); work; return early
early = helper()
---
def helper(r): work; return early
early = helper(make())
---
def helper():
    r = make(); work; return early, lambda: r
early = helper()[0]
---
r = [(make(), 1)]; work; del r
---
r = SimpleNamespace(a={1: SimpleNamespace(b=make())}); work; del r
---
r = SimpleNamespace(a=make()); work; r.a = 1
---
r = Slotted(); r.held = make(); work; r.held = 1
---
r = [make()]; work; r[0] = 1
---
r = [make()]; work; r.pop()
---
r = [1, make()]; work; del r[1:]
---
r = [make()]; work; r.clear()
---
r = {1: make()}; work; r.pop(1)
---
r = {1: make()}; work; r.popitem()
---
r = {1: make()}; work; r.update({1: 2})
---
r = {(lambda r: lambda: r)(make())}; work; r.clear()
---
global kept
kept = make(); work; kept = 1
---
for k in (make(), 1): work
---
r = np.empty(1, object); r[0] = make(); work; del r
""".strip().split("\n---\n")


@pytest.mark.parametrize("kind", [Clearing, watched, generating])
@pytest.mark.parametrize("way", WAYS)
def test_a_finalizer_keeps_its_place_among_the_work(way, kind):
    body = way.replace("work", "x.__iadd__(1); early = x * 2").replace("make()", "kind(x, saved)")
    source = f"def f(x):\n    saved = []\n{textwrap.indent(body, '    ')}\n    x += 5"
    namespace = {"np": np, "kind": kind, "SimpleNamespace": SimpleNamespace, "Slotted": Slotted}
    function = executed(source + "\n    return early, saved", namespace)["f"]
    assert len(function(X.copy())[1]) == 1
    assert same_as_plain(function, X) and same_as_plain(function, X)


def test_a_temporary_whose_method_is_called():
    def function(x):
        Clearing(x, saved := []).double()
        return saved, x + 1

    assert same_as_plain(function, X)


def test_a_finalizer_has_run_when_the_next_line_asks():
    def function(x):
        r = Clearing(x, saved := [])
        x += 1
        del r
        return "finalized" if saved else "alive"

    assert fuse(function)(X.copy()) == "finalized"


def test_objects_with_no_finalizer_cost_no_pass():
    def scaled(settings, x):
        extra = [SimpleNamespace(step=1), {"a": 2}]
        return x * settings.factor + extra[0].step

    def function(x):
        for factor in range(1, 9):
            settings = SimpleNamespace(factor=factor)
            x = scaled(settings, x)
        return x

    assert same_as_plain(function, X) == 1


def test_an_object_that_outlives_the_helper_costs_no_pass():
    def function(x):
        r = Clearing(x, [])
        r.double()
        r.double()
        return r.array + 1, r.__dict__.update(array=np.empty(1))

    assert same_as_plain(function, X) == 1


def test_the_collector_frees_nothing_that_a_pass_needs():
    def in_a_cycle(x):
        r = Clearing(x, [])
        r.cycle = r
        return x * 2

    def function(x):
        early = in_a_cycle(x)
        for _ in range(5000):
            [[]]  # noqa: B018
        return early

    gc.collect()
    before = gc.get_threshold()
    gc.set_threshold(50, 1, 1)
    try:
        assert np.array_equal(fuse(function)(X.copy()), X * 2)
    finally:
        gc.set_threshold(*before)


def test_a_worker_that_opens_shared_memory():
    run("""
        import linecache
        from multiprocessing.shared_memory import SharedMemory

        source = '''def worker(name):
            memory = SharedMemory(name)
            a = np.ndarray(X.shape, X.dtype, memory.buf)
            return a * 2 + 1
        '''
        linecache.cache["worker"] = 1, None, source.splitlines(True), "worker"
        exec(compile(source, "worker", "exec"))
        shared = SharedMemory(create=True, size=X.nbytes)
        try:
            shared.buf[: X.nbytes] = X.tobytes()
            assert "1 pass" in cuwhere.fuse(worker).explain(shared.name)
            for _ in range(3):
                assert np.array_equal(cuwhere.fuse(worker)(shared.name), X * 2 + 1)
        finally:
            shared.unlink()
    """)
