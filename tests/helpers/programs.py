"""Random functions of arrays, written as users write them, and run both plain and fused.

`python tests/helpers/programs.py FIRST COUNT [device]` runs a long hunt.
"""

import contextlib
import inspect
import sys
import traceback
import warnings

import numpy as np
import pytest
import verifying
from backends import Device, Host, assert_identical
from phrases import Writer
from sources import executed, without_source
from worlds import HostWithDeviceDtypes, World

import cuwhere
from cuwhere._fuse.capture.readings import reading_of
from cuwhere._fuse.replay import deferring, footprint, programs
from cuwhere._fuse.replay.values import takes_writes
from cuwhere._fuse.rules import creation
from cuwhere._fuse.schedule import choosing, costs

# The worlds that each program is called in. What is remembered of one must never serve another.
CALLS = {"cpu": (0, 0, 0, 1, 2, 3, 0, 4, 4, 4, 2, 5, 3), "cuda": (0, 0, 0, 1, 2, 3, 0)}
LONGEST = {"cpu": 14, "cuda": 7}  # statements
# A short program is likely to get an entry in world 0, which each other world must then not fool.
REPEATED_CALLS, SHORT = (0,) * 6 + (*range(1, 10), 0), 3


def outcome(function, world):
    """The exception's type, the warnings, and every value that can be seen."""
    results, error = [], None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            results += function(*world.arguments[: inspect.unwrap(function).__code__.co_argcount])
        except Exception as raised:
            error = type(raised)
    return error, {str(warning.message) for warning in caught}, [*world.visible(), *results]


def _program(source, seed, backend, define=executed):
    """The function, and how to give it the world of each call."""
    namespace = {}
    function = define(source, namespace)["program"]

    def world(call):
        made = World(seed, backend, call)
        namespace.update(made.globals)
        made.globals = namespace
        return made

    return function, world


@contextlib.contextmanager
def _limits_for(seed):
    """Some programs are cut often. In some, the arrays count as large, as in `long_loops`."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (deferring, programs, choosing) if seed % 3 == 2 else ():
            patch.setattr(module, "BUDGET", 6)
        for module in (footprint, programs, creation, costs) if seed % 5 > 2 else ():
            patch.setattr(module, "SLACK", 0)
            patch.setattr(footprint, "NOTED", 0)
        yield


@contextlib.contextmanager
def _naming(seed, min_size, source):
    try:
        yield
    except AssertionError as failure:
        failure.add_note(f"seed {seed}, min_size {min_size}\n{source}")
        raise


def compare(seed, backend, min_size=0, repeated=False):
    """Return the fused program, or None if it is one whose answer NumPy leaves open."""
    on_host = backend.name == "cpu"
    has_source = not (on_host and seed % 11 == 10)
    with np.errstate(all="warn"):
        writer = Writer(seed, backend if on_host else HostWithDeviceDtypes(), has_source)
        source = writer.source(SHORT if repeated else LONGEST[backend.name])
    plain, plain_world = _program(source, seed, backend)
    function, world = _program(source, seed, backend, executed if has_source else without_source)
    assert bool(reading_of(function).code) == has_source, source
    fused, known = cuwhere.fuse(function), {}
    with _limits_for(seed), _naming(seed, min_size, source):
        for call in REPEATED_CALLS if repeated else CALLS[backend.name]:
            with np.errstate(all="warn"):
                expected = known[call] = known.get(call) or outcome(plain, plain_world(call))
            if any("invalid value encountered in cast" in words for words in expected[1]):
                return fused if call else None
            with cuwhere.options(min_size=min_size):
                _assert_same(outcome(fused, world(call)), expected, backend)
    return fused


def _assert_same(outcome, expected, backend):
    on_host = backend.name == "cpu"
    assert outcome[0] is expected[0], (outcome[0], expected[0])
    for at, (ours, theirs) in enumerate(zip(outcome[2], expected[2], strict=True)):
        if isinstance(theirs, backend.xp.ndarray):
            assert_identical(backend.get(ours), backend.get(theirs), any_nan=True, note=at)
        else:
            assert type(ours) is type(theirs), at
            assert_identical(np.asarray(ours), np.asarray(theirs), any_nan=True, note=at)
    if on_host:
        assert _relations(outcome[2]) == _relations(expected[2])
        assert outcome[1] == {words for words in expected[1] if " encountered in " not in words}


def _relations(values):
    arrays = [value for value in values if isinstance(value, np.ndarray)]
    sharing = [(a is b, np.shares_memory(a, b)) for a in arrays for b in arrays]
    return sharing, [*map(takes_writes, arrays)]


def min_size_for(seed):
    """With 30, some arrays and views are small, and some are not."""
    return [0, 0, 30, 30][seed % 4]


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    place = Device(__import__("cupy")) if sys.argv[3:] else Host()
    verifying.verify_everything()
    compared = failed = 0
    for number in range(first, first + count):
        try:
            compared += bool(compare(number, place, min_size_for(number), number % 7 < 3))
        except AssertionError as difference:
            failed += 1
            line = traceback.extract_tb(difference.__traceback__)[-1].line
            print(line, str(difference)[:200], *getattr(difference, "__notes__", ()), flush=True)
    print(f"{compared} programs agree, {failed} differ")
