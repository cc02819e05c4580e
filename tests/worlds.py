"""What a random program runs among: arguments, objects, containers, globals and other code."""

import random

import numpy as np
from backends import Host
from sources import executed, without_source

FOLLOWED = """
class Model:
    def __init__(self, p, q):
        self.p, self.q = p, q

    @property
    def twice(self):
        return self.p * 2

    def clamp(self, limit):
        self.q[self.q > limit] = 1
        return self.q

def shifted(x, by=1):
    if not isinstance(x, xp.ndarray):
        raise TypeError
    return xp.asarray(x) + by

def cleared(x, *others, **named):
    x[x < 1] = 0
    return [x, *others, *named.values()][-1]
"""
UNREAD = """
def peek(x):
    assert type(x) is xp.ndarray
    return x.copy()

def poke(x):
    assert type(x) is xp.ndarray
    x[...] = 2

def peek_behind(o, d):
    assert {type(o.p), type(d["k"])} == {xp.ndarray}
    return o.p.copy(), d["k"].copy(), G.copy()

def poke_behind(o):
    o.q[...], G[...] = 4, 1

def calling(function):
    assert type(result := function()) is xp.ndarray
    return result

def first(items):
    assert {*map(type, items)} == {xp.ndarray}
    return items[0].copy()
"""
_libraries = {}


class HostWithDeviceDtypes(Host):
    name = "cuda"


def _library(xp):
    if xp not in _libraries:
        namespace = {"np": np, "xp": xp, "__name__": "library"}
        _libraries[xp] = without_source(UNREAD, executed(FOLLOWED, namespace, "<library>"))
    return _libraries[xp]


class World:
    """The first three calls of a program differ at most in their values and their scalars."""

    def __init__(self, seed, backend, call=0):
        self._backend, self._rng = backend, np.random.default_rng([seed, max(call - 1, 0)])
        self._pick = pick = random.Random(seed).choice
        self._other = random.Random(-seed - call) if call > 2 else None
        shape = self._varied([(6, 6), (6, 6), (5, 9), (70,), (4, 5, 3), (9, 40), (12, 12)], 0.2)
        array = self._array
        wide, plain = array((shape[0] + 1, *shape[1:])), array(shape)
        makers = [lambda: array(shape)] * 8 + [lambda: array(shape[-1:]), lambda: plain]
        makers += [lambda: wide[1:], lambda: wide[:-1], lambda: plain[::-1], lambda: plain[0, ...]]
        makers += [lambda: plain, lambda: plain[:]]
        a, b, c, p, q, k, G = (self._varied(makers, 0.1)() for _ in range(7))
        if backend.name == "cpu" and pick([0] * 9 + [1]):
            c = c.view()
            c.flags.writeable = False
        library = _library(backend.xp)
        library["G"] = G
        self.model, self.table = library["Model"](p, q), {"k": k}
        scalars = [[2.5, 3], [2.5, 3], [0.75, 5], [2.0, 2], [3, -1], [0.5, 300], [2.5, 2.5]]
        s, n = scalars[call if call < 3 else self._other.randrange(3, 7)]
        self.arguments = a, b, c, s, n, self.model, self.table
        self.globals = library | {"H": array(shape[-1:]), "LOG": []}
        self.globals["TABLE"] = backend.put(self._rng.integers(0, 9, 8).astype(pick(["f4", "u1"])))

    def _varied(self, options, share):
        usual = self._pick(options)
        return (
            self._other.choice(options) if self._other and self._other.random() < share else usual
        )

    def _array(self, shape):
        rng, dtypes = self._rng, ["f4", "f4", "f8", "i2", "i4", "u1", "?"]
        dtypes += ["f2", ">f4", "c16", "i8"] * (self._backend.name == "cpu")
        items = rng.integers(-2, 7, shape) + rng.integers(0, 2, shape) / 2
        dtype, special = np.dtype(self._varied(dtypes, 0.1)), self._pick([0, 0, np.nan, np.inf])
        if dtype.kind == "f" and special:
            items[rng.random(shape) < 0.1] = special
        items = abs(items) if dtype.kind == "u" else items
        return self._backend.put(items.astype(dtype, order=self._varied("CCCF", 0.1)))

    def visible(self):
        names = self.globals
        held = self.model.p, self.model.q, self.table["k"], names["G"], names["H"], names["TABLE"]
        return [*self.arguments[:3], *held, *names["LOG"]]
