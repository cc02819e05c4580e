"""Runs a function plain and fused. All that can be seen afterwards must be the same."""

import inspect
from types import SimpleNamespace

import numpy as np
import pytest
from backends import Host, assert_identical
from watching import watch

from cuwhere import fuse

X, Y = np.random.default_rng(0).normal(size=(2, 60, 70)).astype("f4")
HOST = Host()


def assert_same(actual, expected, backend=HOST, note="the result"):
    """Through containers and attributes. A proxy is never the same as an array."""
    on_host = backend.name == "cpu"
    if isinstance(expected, np.generic) and not on_host:
        assert_identical(backend.get(actual), np.asarray(expected), any_nan=True, note=note)
    elif type(expected) is np.ndarray and not expected.dtype.hasobject:
        ours = actual if isinstance(actual, np.ndarray) else backend.get(actual)
        assert_identical(ours, expected, any_nan=True, layout=on_host, note=note)
    else:
        assert type(actual) is type(expected), note
        if (theirs := _parts(expected)) is None:
            assert repr(actual) == repr(expected), note
            return
        ours = _parts(actual)
        assert [*ours] == [*theirs], note
        for key in theirs:
            assert_same(ours[key], theirs[key], backend, f"{note}[{key!r}]")


def _parts(value):
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, np.ma.MaskedArray):
        return {"data": value.data, "mask": value.mask}
    if isinstance(value, np.ndarray):
        return dict(enumerate(value.flat)) if value.dtype.hasobject else {"": np.asarray(value)}
    if isinstance(value, BaseException):
        return {"args": value.args}
    return vars(value) if hasattr(value, "__dict__") and not callable(value) else None


def same_as_plain(function, *arrays, backend=HOST):
    """On copies of the arrays. Returns the number of passes."""
    ours, theirs = [backend.put(a.copy("K")) for a in arrays], [a.copy("K") for a in arrays]
    return _compare(fuse(untried(function)), function, ours, theirs, backend)


def untried(function):
    """With no earlier call that could have shown inlining it to be a loss."""
    if inspect.isfunction(function):
        function.__code__ = function.__code__.replace()
    return function


def _compare(fused, function, ours, theirs, backend):
    with np.errstate(all="ignore"):
        expected = function(*theirs)
    with watch() as launches:
        actual = fused(*ours)
    assert_same(actual, expected, backend)
    for at, (own, other) in enumerate(zip(ours, theirs)):
        if not inspect.ismodule(own):
            assert_same(own, other, backend, f"argument {at}")
    assert {*launches} <= {backend.name}
    return len(launches)


def _arguments(names, backend, x, y):
    x, y, n = (backend.put(a) for a in (x.copy(), y.copy(), (x * 3).astype("i8")))
    box = SimpleNamespace(x=x, table={"x": x}, items=[x])
    given = {"xp": backend.xp, "x": x, "y": y, "n": n, "box": box}
    return [given[name] for name in names]


def as_plain(function=None, *, passes=None):
    """Makes a test of a function, which must take that many passes when fused, or else some.

    Its parameters are among `x` and `y` of floats, `n` of integers, `box`, which holds `x` in three
    ways, and `xp`. With `xp`, the array library, it also runs on a device. It must not hold an
    `assert`, since pytest would then compile other code than its source.
    """
    if function is None:
        return lambda function: as_plain(function, passes=passes)
    names = [*inspect.signature(function).parameters]
    places = ["host", *[pytest.param("device", marks=pytest.mark.gpu)] * ("xp" in names)]

    @pytest.mark.parametrize("place", places)
    def test(place, request):
        backend, fused = request.getfixturevalue(place), fuse(function)
        for values in *[(X, Y)] * 4, (Y, X):  # a later call may repeat passes, or skip the body
            ours, theirs = (_arguments(names, side, *values) for side in (backend, HOST))
            count = _compare(fused, function, ours, theirs, backend)
            assert count > 0 if passes is None else count == passes, fused.explain(*ours)

    return test


def raised(function, *args):
    """The type of the exception, or None."""
    try:
        function(*args)
    except Exception as error:
        return type(error)
    return None


def opaque(function):
    """The same function, as code that `fuse` cannot read."""
    return eval("lambda *args, **kwargs: function(*args, **kwargs)", {"function": function})


def is_real(*values):
    return [isinstance(value, np.ndarray) or type(value).__module__ == "cupy" for value in values]


is_real = opaque(is_real)
