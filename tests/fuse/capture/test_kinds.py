"""A callee's kind comes from a table, and whatever the tables lack is opaque."""

import math

import numpy as np
import pytest
from fusing import X, same_as_plain

from cuwhere._fuse.capture import contained_names
from cuwhere._fuse.capture.kinds import Kind, classify

KINDS = {
    Kind.OPERATION: [np.where, np.zeros, np.full],
    Kind.UFUNC: [np.exp],
    Kind.CONTAINED: [np.median, np.arange, np.linalg.svd, np.hanning, math.sqrt],
    Kind.INLINED: [same_as_plain, np.ma.masked_where],
    Kind.METHOD: [X.sum, np.add.reduce, [].append],
    Kind.OPAQUE: [np.save, np.load, np.frombuffer, np.set_printoptions, np.frompyfunc(abs, 1, 1)],
}


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_kinds(kind):
    assert [classify(callee) for callee in KINDS[kind]] == [kind] * len(KINDS[kind])


@pytest.mark.parametrize(
    ("table", "name", "function"),
    [
        ("FUNCTIONS", "hanning", lambda x: (x * 2, np.hanning(3), x + 1)),
        ("FUNCTIONS", "arange", lambda x: (x * 2, np.arange(3), x + 1)),
        ("FUNCTIONS", "det", lambda x: (x * 2, np.linalg.det(((2.0,),)), x + 1)),
        ("METHODS", "tolist", lambda x: (x * 2, X.tolist(), x + 1)),
    ],
)
def test_what_a_later_numpy_adds_runs_behind_a_barrier(monkeypatch, table, name, function):
    assert same_as_plain(function, X) == 1
    monkeypatch.setattr(contained_names, table, getattr(contained_names, table) - {name})
    assert same_as_plain(function, X) == 2
