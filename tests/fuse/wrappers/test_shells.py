"""A column or a masked array whose items are pending is filled before anything can look into it."""

import copy
import functools
import pickle
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from fusing import X, opaque

from cuwhere import fuse

ROW = X.ravel().astype(float)
items = opaque(lambda value: np.array(value))
kept = None


@pytest.fixture(params=["pandas", "np.ma"])
def wrapped(request):
    if request.param == "np.ma":
        return np.ma.array(ROW)
    return pytest.importorskip("pandas", minversion="3").Series(ROW)


def in_an_attribute(a, seen):
    seen.box = a + 1
    return seen.read(seen.box)


def in_a_global(a, seen):
    global kept
    kept = a + 1
    return seen.read(kept)


def in_the_callers_list(a, seen):
    seen.list.append((a + 1,))
    return seen.read(seen.list[0][0])


def by_its_method(a, seen):
    seen.method = (a + 1).tolist
    return seen.method()


def in_a_partial(a, seen):
    return functools.partial(items, a + 1)()


def in_another_thread(a, seen):
    b = a + 1
    thread = threading.Thread(target=lambda: seen.list.append(np.array(b)))
    thread.start()
    thread.join()
    return seen.list[0]


def in_an_exception(a, seen):
    try:
        raise ValueError(a + 1)
    except ValueError as error:
        return items(error.args[0])


def under_other_error_handling(a, seen):
    b = a + 1
    with np.errstate(all="raise"):
        return items(b)


@pytest.mark.parametrize(
    "function",
    [
        *(in_an_attribute, in_a_global, in_the_callers_list, by_its_method, in_a_partial),
        *(in_another_thread, in_an_exception, under_other_error_handling),
        lambda a, seen: [*(a + 1)],
        lambda a, seen: np.asarray(a + 1),
        lambda a, seen: (a + 1)[:],
        lambda a, seen: (a + 1).T,
        lambda a, seen: copy.copy(a + 1),
        lambda a, seen: pickle.loads(pickle.dumps(a + 1)),
        lambda a, seen: np.concatenate([a[:0], a + 1]),
        lambda a, seen: next(map(items, [a + 1])),
        lambda a, seen: np.ma.getdata(a + 1),
        lambda a, seen: (a + 1).__array__(),
    ],
)
def test_other_code_finds_the_items(function, wrapped, launches):
    with np.errstate(all="ignore"):
        result = fuse(function)(wrapped, SimpleNamespace(list=[], read=items))
    assert np.array(result).tobytes() == (ROW + 1).tobytes()
    assert launches == ["cpu"]


def test_a_store_fills_it_at_once(wrapped, launches):
    """Another thread may be watching."""

    def function(a, box):
        box.value = a + 1
        return len(launches)

    with np.errstate(all="ignore"):
        assert fuse(function)(wrapped, SimpleNamespace()) == 1


def test_it_is_of_the_librarys_own_type_and_needs_no_pass_to_say_so(wrapped, launches):
    def function(a):
        b = a + 1
        return type(b), isinstance(b, type(a)), len(b), b.shape, b.dtype, b is b

    with np.errstate(all="ignore"):
        assert fuse(function)(wrapped) == function(wrapped)
    assert not launches


def test_an_exception_leaves_no_result_unfilled(wrapped):
    def function(a):
        b = a + 1
        return b, {}["absent"]

    with np.errstate(all="ignore"), pytest.raises(KeyError) as caught:
        fuse(function)(wrapped)
    assert np.array(caught.traceback[-1].locals["b"]).tobytes() == (ROW + 1).tobytes()


def test_a_subclass_runs_its_own_code(wrapped):
    class Counting(type(wrapped)):
        def __add__(self, other):
            return np.array(other).sum()

    with np.errstate(all="ignore"):
        assert fuse(lambda a, b: b + (a + 1))(wrapped, Counting(wrapped)) == (ROW + 1).sum()
