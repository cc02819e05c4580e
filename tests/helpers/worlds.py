"""What a random program runs among: arguments, objects, containers, globals and other code."""

import random

import numpy as np
from backends import Host
from sources import executed, without_source

try:
    from scipy import special
except ImportError:
    special = None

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
OPAQUE = """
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
SHAPES = [(6, 6), (6, 6), (5, 9), (70,), (4, 5, 3), (9, 40), (12, 12)]
CHANGES = "scalars scalars scalars shape dtype layout aliasing sameness flags".split()
# In place of (2.5, 3): other types, and values that change a rule, a branch or a proof.
SCALARS = [(2.0, 3), (0.5, 3), (2, 3), (-0.0, 3), (np.nan, 3), (np.float64(2.5), 3), (True, 3)]
SCALARS += [(2.5, n) for n in (2, 0, -1, 11, 300, 3.0, np.int64(3), np.uint8(9))]
_libraries = {}


class HostWithDeviceDtypes(Host):
    name = "cuda"


def _library(xp):
    if xp not in _libraries:
        namespace = {"np": np, "xp": xp, "__name__": "library", "special": special}
        _libraries[xp] = without_source(OPAQUE, executed(FOLLOWED, namespace, "<library>"))
    return _libraries[xp]


class World:
    """Against world 0, world 1 has other values, and world 2 other scalars too. Each later one
    differs in one more way, since a second difference could hide that the first was missed."""

    def __init__(self, seed, backend, call=0):
        self._backend, self._rng = backend, np.random.default_rng([seed, call])
        self._pick = pick = random.Random(seed).choice
        self._other = random.Random(f"{seed} {call}")
        self._change = self._other.choice(CHANGES) if call > 2 else None
        shape = self._varied(SHAPES, "shape", 1)
        array = self._array
        wide, plain = array((shape[0] + 1, *shape[1:])), array(shape)
        makers = [lambda: array(shape)] * 8 + [lambda: array(shape[-1:]), lambda: plain]
        makers += [lambda: wide[1:], lambda: wide[:-1], lambda: plain[::-1], lambda: plain[0, ...]]
        makers += [lambda: plain, lambda: plain[:]]
        a, b, c, p, q, k, G = (self._varied(makers, "aliasing", 0.2)() for _ in range(7))
        if self._change == "sameness":
            a, b, c = self._other.choice([(a, a, c), (a, b, a[...]), (G, b, c), (a, p, c)])
        if backend.name == "cpu" and (pick([0] * 9 + [1]) or self._change == "flags"):
            c = c.view()
            c.flags.writeable = False
        library = _library(backend.xp)
        library["G"] = G
        self.model, self.table = library["Model"](p, q), {"k": k}
        s, n = (0.75, 5) if call == 2 else (2.5, 3)
        if self._change == "scalars":
            s, n = self._other.choice(SCALARS)
        self.arguments = a, b, c, s, n, self.model, self.table
        self.globals = library | {"H": array(shape[-1:]), "LOG": []}
        length, dtype = 8 - (self._change == "shape"), self._varied(["f4", "u1"], "dtype", 0.3)
        self.globals["TABLE"] = backend.put(self._rng.integers(0, 9, length).astype(dtype))
        self.globals["PALETTE"] = backend.put(self._rng.integers(0, 9, (8, 3)).astype(dtype))
        edges = np.sort(self._rng.integers(0, 8, 4)) / 2
        self.globals["EDGES"] = backend.put(edges)

    def _varied(self, options, change, share):
        usual = self._pick(options)
        differs = self._change == change and self._other.random() < share
        return self._other.choice(options) if differs else usual

    def _array(self, shape):
        rng, dtypes = self._rng, ["f4", "f4", "f8", "i2", "i4", "u1", "?"]
        dtypes += ["f2", ">f4", "c16", "i8"] * (self._backend.name == "cpu")
        items = rng.integers(-2, 7, shape) + rng.integers(0, 2, shape) / 2
        dtype = np.dtype(self._varied(dtypes, "dtype", 0.3))
        special = self._pick([0, 0, np.nan, np.inf])
        if dtype.kind == "f" and special:
            items[rng.random(shape) < 0.1] = special
        items = abs(items) if dtype.kind == "u" else items
        return self._backend.put(items.astype(dtype, order=self._varied("CCCF", "layout", 0.7)))

    def visible(self):
        names = self.globals
        held = self.model.p, self.model.q, self.table["k"]
        arrays = [names[name] for name in ("G", "H", "TABLE", "PALETTE", "EDGES")]
        return [*self.arguments[:3], *held, *arrays, *names["LOG"]]
