"""A repeated call skips its body, and nothing but the clock can tell."""

import contextlib
import gc
import itertools
import linecache
import re
import sys
import textwrap
import tracemalloc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from backends import assert_identical
from fusing import HOST, X, Y, assert_same
from interrupts import raising_at
from sources import executed
from watching import watch

import cuwhere
from cuwhere import fuse
from cuwhere._cpu import tiers
from cuwhere._fuse.entries import cache
from cuwhere._fuse.entries.notes import Notes
from cuwhere._fuse.replay.cache import cache as log_cache

WORLD = """
import abc, collections, contextlib, functools, math, operator
scale, count, offset = 2.5, 1000, 0.25
settings.gain = 3.5

class Base:
    factor = 1.5
    def scaled(self, a):
        return a * self.factor

class Model(Base):
    def __init__(self):
        self.u, self.dt, self.steps, self.log = y + 1, 0.125, 0, []
    @property
    def twice(self):
        return 2 * self.dt

class Calling:
    def __call__(self, a):
        return a + 1

class Slotted:
    __slots__ = ("dt",)

def helper(a, shift=0.75, *, times=3):
    return (a + shift) * times

def other(a, shift=0.75, *, times=3):
    return (a - shift) * times

def scaled(a):
    return a * scale

def closing(width):
    def inner(a):
        nonlocal width
        width = width * 1
        return a * width
    return inner

model, second, slotted, closure = Model(), Model(), Slotted(), closing(1.25)
slotted.dt = 0.375
table, items, pair = {"a": 1.5, "b": y}, [0.5, 1.5, y], (0.5, y)
edges, powers = np.array([-1.0, 0.0, 1.0]), np.array([1, 2, 3])
folding = getattr(np.add, "reduce", None)
bound = functools.partial(helper, shift=0.3)
weights, kinds, reduction, unset = [0.5, 1.5], int | float, y.sum, float("inf")
zeros, calling, Abstract = (0.0,), Calling(), abc.ABCMeta("Abstract", (), {})
k, z = 0.3, y.copy()
"""


def cases(text):
    """Each body of `f(x, k, z)`, with the changes that are indented under it."""
    blocks = (block.split("\n    ") for block in re.split(r"\n(?! )", text.strip()))
    return {body.replace("\\n", "\n"): changes for body, *changes in blocks}


CASES = cases("""
return x * scale
    scale = 3.5
    scale = 2
    scale = np.float64(2.5)
    scale = y
    del scale
return x + len(items)
    len = lambda _: 9
    items.append(1)
    items = (1,)
return abs(x) + 1
    abs = np.negative
return x * settings.gain
    settings.gain = 4
    settings = model; model.gain = 1.0
return closure(x)
    closure = closing(7)
    closure.__closure__[0].cell_contents = y
    closure = helper
return helper(x)
    helper.__defaults__ = (2.0,)
    helper.__kwdefaults__['times'] = 5
    helper = other
    helper.__code__ = other.__code__
    helper = np.sqrt
    helper.__defaults__ = None
return scaled(x)
    scaled = type(scaled)(scaled.__code__, {'scale': 9.0})
return bound(x)
    bound.keywords['shift'] = 1
    bound = functools.partial(other, shift=0.3)
return model.scaled(x)
    model.factor = 4.0
    Base.factor = 4
    Model.factor = y
    model.__class__ = Base; Base.factor = 9
    Model.scaled = lambda self, a: a - 1
    model.scaled = np.negative
    Model.factor = property(lambda self: 7.0)
    Model.__getattribute__ = lambda self, name: abs
    Model.__bases__ = (type('Other', (Base,), {'factor': 2}),)
return x * model.twice + slotted.dt
    model.dt = 1
    Model.twice = property(lambda self: 3)
    del Model.twice; model.twice = 5.0
    slotted.dt = 2.0
    del slotted.dt
return x * Model.factor
    Base.factor = 2
    Model.factor = 7.0
model.u = model.u * model.dt + x; model.steps += 1; model.log.append(model.u.max())
    model.u = x
    model.dt = -0.0
    model.steps = 0.5
    model.steps = z
    model.log = second.log
    Model.__setattr__ = lambda self, name, value: self.log.append(name)
    Model.u = property(lambda self: y, lambda self, value: None)
model.dt = k; return x * second.dt
    second = model; k = 0.9
    second.__dict__ = model.__dict__; k = 0.9
model.factor = k; return x * model.factor
    Base.factor = property(lambda self: 7.0, lambda self, value: None)
    Model.__bases__ = (type('Other', (Base,), {'factor': property(bool, operator.is_)}),)
weights[-1] = k; return x * weights[1]
    weights.append(2.0); weights[1] = 4.5
model.dt = k; return x * table['a']
    table = vars(model); table['a'] = 2.0
model.dt = k; return x * table.get('dt', 2.0)
    table = vars(model); del model.dt
global offset; offset += k; return x + offset + table['a']
    offset = 1
    k = 2
table['c'] = k; return x * table['c'] + table.get('d', 2.0)
    table['d'] = 5.0
    k = 1j
return x * items[0] + items[-1]
    items[0] = 2
    items.append(3.0)
    items.clear()
return sum(x * item for item in items)
    items[1] = 9.5
    items.pop()
    items.append(2.0)
    items = items[::-1]
return [x + value for _, value in table.items()]
    table['c'] = 1
    table['a'] = 2.5
return {key: x + 1 for key in table}
    table['a'] = table.pop('a')
return 1 / (x * zeros[0])
    zeros = (-0.0,)
return x + y + table['b']
    table['b'] = y * 2
return x + (type(model) is Model)
    model = Base()
return x + isinstance(model, Abstract)
    Abstract.register(Model)
a, b = pair; return x * a + b
    pair = (2.5, y)
    pair = [0.5, x]
    pair = (1, 2, 3)
return x + 1 if 'c' in table else x - 1
    table['c'] = None
return x + 1 if items and k > 0.2 else x - 1
    k = 0.1
    items.clear()
    k = float('nan')
return x + 1 if model else x - 1
    Model.__bool__ = lambda self: False
    Base.__len__ = lambda _: 0
return x + isinstance(k, float)
    k = np.float32(1)
    k = 3000
try: return x + table['a']\\nexcept KeyError: return x
    del table['a']
return x + isinstance(k, kinds)
    kinds = int | str
return x + (z is y)
    z = y
return x + reduction()
    reduction = y.max
    reduction = x.sum
return [x * at for at, _ in enumerate(weights, start=count)]
    count = 2000
own = [0.0]; own[:1] = weights; return x * own[0]
    weights[0] = 7.5
a = [scale * x for scale in (1, 2)]; return a[1] * scale
    scale = 3.5
offset = k\\nif z is None:\\n def unused(): nonlocal offset\\nreturn x + offset
    k = 0.9
model.steps += 1; return x + table.get('steps', 0)
    table = vars(model)
return 1 / (x * k), k
    k = -0.0
    k = 0.0
    k = 7
    k = True
    k = 1e300
    k = None
return abs(x) ** k
    k = 0.5
    k = 2.0
    k = -1.0
    k = 0.7
return x * math.sqrt(k) / (k - 1) ** 0.5
    k = 2.5
    k = 1.0
    k = -1.0
return x.astype('i2') + count
    count = 2000
    count = 70_000
    count = -300
return (x + 1)[: count // 100]
    count = 2000
for _ in range(count // 500): x += k
    count = 2000
    k = 0.7
z[x > offset] = x[x > 2 * model.dt] * 2
    offset = 0.5
    model.dt = 0.25
x[x > k] = x[x > scale - 2.2] * 2
    k = scale - 2.2
    scale = 2.6
return x * 2 + z, x.shape, x.dtype
    x.shape = 70, 60
    x.dtype = 'i4'
    x = x[::2]
    x = x.T.copy().T
    z = z[0]
    x = x.astype('f8')
    x = x[:, ::-1]
    z = 1.0
    z = x
x += z; return z * 2
    z = x
    z = x[::-1]
    x.flags.writeable = False
    z = x.view()
x[1:] = z[:-1] * k; x[0] = k; x[:, 0] = x[:, 1]
    z = x
    k = 0.9
    x[...] = 5
return x - x.mean(), (x * z).sum() / x.size, x.std(axis=0)
    x[...] *= 3
return (x + 1).T, x[1:], (x * 2)[::3], x
    x = y
return {'sum': x + z, 'both': [x, (k, table)]}
    table = {}
    z = x
with np.errstate(all='ignore'): return np.log(x)
    x = -x
return np.clip(x, -k, k), np.roll(x, 1, 0)
    k = 0.6
    k = 0
""")
if not hasattr(np, "_no_nep50_warning"):  # an opaque manager, which `isclose` once used
    CASES["return np.isclose(x, z, atol=k)"] = ["k = 0.6", "k = 0"]
ON_THE_HOST = cases("""
return x + {0.3: 1}.get(k, 2)
    k = 0.9
return x + {0.3: 1, 0.9: 2}[k]
    k = 0.9
own = {0.3: 1}; own[k] = 2; return x + len(own)
    k = 0.9
own = {}; own.update(table); return x + own['a']
    table['a'] = 2.5
own = []; own.extend(weights); return x + own[0]
    weights[0] = 2.5
return x + weights[1:][0]
    weights[1] = 2.5
a, b = weights; return x + a
    weights[0] = 2.5
return x + len(f'{k}')
    k = 0.25
return x + (k in (0.3, 1))
    k = 0.9
return x + k.real
    k = 0.9
return x + len(range(3000)[:count])
    count = 2000
return x + np.size(weights)
    weights.append(1)
return x + np.sum(weights)
    weights[0] = 2.5
return x + table.get(count, 0)
    table[2000] = 7; count = 2000
return calling(x)
    Calling.__call__ = lambda self, a: a - 1
model.dt = k; return x * model.dt
    Model.__setattr__ = lambda self, name, value: None; k = 0.9
return np.digitize(x, edges) + 1
    edges[1] = 0.5
    edges = edges[::-1].copy()
return edges[(x // 9 * k).astype('i8')]
    k = 9.0
    edges[0] = 7
    x[0] = 999
return folding(x + 1)
    folding = np.maximum.reduce
return np.cumsum(x * k, 1) + z.prod(0)
    k = 0.1
    z += 1
return np.log(x) + 1
    np.seterr(invalid='raise')
    warnings.simplefilter('error')
return (x + 1).sum(dtype='f8')
    np.setbufsize(16)
""")
WARM = 12


class World:
    """A module's state and its function `f`, fused or not."""

    def __init__(self, body, backend, is_fused):
        settings = ModuleType("settings")
        self.names = {"np": backend.xp, "warnings": warnings, "settings": settings}
        self.names |= {"x": backend.put(X.copy()), "y": backend.put(Y.copy()), "__name__": "world"}
        executed(f"{WORLD}\ndef f(x, k, z):\n{textwrap.indent(body, '    ')}", self.names)
        self.function = fuse(self.names["f"]) if is_fused else self.names["f"]
        self._backend = backend

    def outcome(self):
        """The result or the error, and the state afterwards."""
        names = self.names
        try:
            result = self.function(names["x"], names["k"], names["z"])
        except Exception as error:
            result = type(error)
        state = [names[name] for name in ("x", "y", "z", "offset", "table", "items")]
        state += [object.__getattribute__(names[name], "__dict__") for name in ("model", "second")]
        return self._on_host([result, [value for value in state if not callable(value)]])

    def _on_host(self, value):
        if type(value) in (list, tuple):
            return type(value)(map(self._on_host, value))
        if type(value) is dict:
            return {key: self._on_host(v) for key, v in value.items() if not callable(v)}
        return self._backend.get(value) if isinstance(value, self._backend.xp.ndarray) else value


def skips(fused):
    return sum(entry.hits for entry in fused._entries._entries)


def agree(ours, inlined):
    assert_same(ours.outcome(), inlined.outcome())


@pytest.fixture
def _quiet():
    with np.errstate(all="ignore"), warnings.catch_warnings():
        yield


@pytest.fixture
def _small_arrays_go_to_numpy():
    with cuwhere.options(min_size=1000):
        yield


def check_change(body, change, backend):
    log_cache.clear()  # or a step would have met other tables
    # A device's last bits are not CuPy's, so there the reference is an inlined call.
    ours, theirs = World(body, backend, True), World(body, backend, backend is not HOST)
    if backend is not HOST:
        theirs.function._entries._wait = 1 << 60
    for _ in range(WARM):
        agree(ours, theirs)
    assert skips(ours.function), ours.function._entries.why_not
    for world in (ours, theirs):
        exec(change, world.names)
    for _ in range(WARM):
        agree(ours, theirs)


def pairs(cases):
    return [(body, change) for body, changes in cases.items() for change in changes]


@pytest.mark.usefixtures("_quiet")
@pytest.mark.parametrize(("body", "change"), pairs(CASES | ON_THE_HOST))
def test_a_change_to_what_the_body_read_runs_it_again(body, change):
    check_change(body, change, HOST)


@pytest.mark.parametrize("body", [body for body in CASES if "errstate" not in body])
def test_so_it_does_on_a_device(body, device):
    changes = [change for change in CASES[body] if not change.startswith(("x.dtype", "x.flags"))]
    check_change(body, changes[-1].replace("np.float", "__import__('numpy').float"), device)


# Each reason, and the bodies that have no entry for it.
NEVER = cases("""
it runs code that is not read
    print(end=''); return x + 1
    return x + np.random.default_rng(count).random()
    model.log = []; return x + 1
a number, a shape or a branch depends on an array's items
    return x + 1 if x.max() > 0 else x
    return x + len(sorted(x[0]))
    return np.add(x, 1, where=(x > k).any(), out=x) + 1
a shape depends on an array's items
    return x[x > k] + 1
it can raise on its data after a write
    x += 1; return edges[(x // 99).astype('i8')]
it loops over an array
    return x * [item for item in x[0]][0]
its nanmean may warn
    return x - np.nanmean(x)
it calls float
    return x * float(x.max())
it calls __add__
    return x.__add__(1)
it calls callable
    return x + callable(k)
it calls min_scalar_type
    return x + np.min_scalar_type(count).itemsize
it returns one container twice
    a = [x + 1]; return a, a
it makes a set
    return x + 1, {k}
it reads a container after it has changed it
    items.append(1); return x + len(items)
    items.append(1); return x + items[0]
it changes a container with an operator
    operator.ior(table, {'a': k}); return x + 1
    a = table; a |= {'a': k}; return x + 1
its try could catch an interrupt
    try: return x + 1\\nfinally: pass
it catches an exception
    try: return x + table['c']\\nexcept KeyError: return x + 1
it asks for floating-point errors
    with np.errstate(all='raise'): y = x + 1\\nreturn y * 2
it enters a nullcontext
    with manager: return x + 1
it asks for the identity of a number or a string
    a = scale; return x + (a is scale) + (max(a, 1) is a)
    a = 'text'; return x + (a is str(a))
it asks for an attribute of a Model
    return x + hasattr(model, 'gain')
    return x + getattr(model, 'gain', 1)
it reads an attribute of a
    return x + len((lambda: 0).__name__)
    return x + len(model.__dict__)
it reads an array's .flags
    return x + x.flags.owndata
its .__class__ runs other code
    return x + model.__class__.factor
settings.offset runs other code
    try: return x + settings.offset\\nexcept AttributeError: return x + 1
it sets an attribute of a module
    settings.gain = k; return x + 1
it sets .__doc__
    model.__doc__ = 'text'; return x + 1
it indexes a OrderedDict
    return x + ordered['a']
it assigns to an item of a OrderedDict
    ordered['a'] = k; return x + 1
it has a tuple as a key
    return x + table.get((1, 2), 1)
it looks into a
    return x + len(members)
    return x + (model == second)
it reads all of a long list
    return x + sum(many)
it reads all of a dict whose keys are not strings or integers
    return [x + key for key in by_float]
it reads a ndarray of <U1
    return x + letters.size
it reads an array of no axes
    return x + no_axes
it writes, and some of its arrays overlap
    y[0] += top[1]; return x + 1
it reads too many values
    for _ in range(3000): k = k + 1\\nreturn x + k
it takes too many steps
    for _ in range(2000): model.dt = k\\nreturn x + 1
""")
NEVER_WITH_SMALL_ARRAYS = cases("""
a number, a shape or a branch depends on an array's items
    np.copyto(dst=edges, src=powers); return x + 1
    return x + 1 if edges[0] else x - 1
    return x + edges[: powers[0]].size
    powers[0] = edges[0]; return x + 1
    return x + powers[0] ** powers[1]
    return x + 1, np.modf(edges, edges)
its nan_to_num may write
    np.nan_to_num(edges[0, ...], copy=False); return x + 1
its norm may raise
    return x + np.linalg.norm(z[:3, :3], 2)
    return x + np.linalg.norm(z[:3, :3], ord='nuc')
its reduce may raise
    return x + np.power.reduce(powers)
its power may raise
    return x + np.power(powers, powers, out=edges)[0]
its astype may raise
    return x + edges.astype(str).astype('f8')[0]
it can raise on its data after a write
    a = x.astype('i1'); model.dt = k; a[1:] = powers[0]; return a
its sum may warn
    return x + edges[:0].sum()
an index may raise
    return x + edges[powers - 1][0]
it calls det
    return x + np.linalg.det(z[:3, :3])
""")
if np.lib.NumpyVersion(np.__version__) >= "2.4.0":
    NEVER_WITH_SMALL_ARRAYS["its astype may raise"] += [
        "return x + 1, edges.astype('i8', casting='same_value')"
    ]
REFUSED_VALUES = """
manager, ordered, members = contextlib.nullcontext(), collections.OrderedDict(a=1.5), {1.5}
many, by_float, letters, no_axes, top = [1] * 300, {0.5: 1}, np.array(["a"]), np.array(2.0), y[:9]
"""


@pytest.mark.usefixtures("_quiet")
@pytest.mark.parametrize(("reason", "body"), pairs(NEVER))
def test_a_body_that_must_run_does(reason, body):
    ours, theirs = (World(body.replace("\\n", "\n"), HOST, is_fused) for is_fused in (True, False))
    for world in (ours, theirs):
        exec(REFUSED_VALUES, world.names)
    for _ in range(WARM):
        agree(ours, theirs)
    assert not skips(ours.function)
    assert ours.function._entries.why_not.startswith(reason)


@pytest.mark.usefixtures("_quiet", "_small_arrays_go_to_numpy")
@pytest.mark.parametrize(("reason", "body"), pairs(NEVER_WITH_SMALL_ARRAYS))
def test_so_does_one_whose_small_arrays_go_to_numpy(reason, body):
    test_a_body_that_must_run_does(reason, body)


def warmed(function, *args):
    fused = fuse(function)
    for _ in range(WARM):
        fused(*args)
    assert skips(fused), fused._entries.why_not
    return fused


def test_other_arguments_run_the_body():
    def function(x, shift=1.0, *, times=2.0):
        return (x + shift) * times

    fused = warmed(function, X)
    assert_identical(fused(X, 3.0), function(X, 3.0))
    assert_identical(fused(X, times=3.0), function(X, times=3.0))


def test_a_keyword_that_is_no_plain_string_runs_the_body():
    fused, name = fuse(lambda x, **named: (x + 1, [*named])), type("Name", (str,), {})("a")
    for _ in range(WARM):
        fused(X, **{name: 1})
    assert fused._entries.why_not == "a keyword is not a plain string"


def test_an_entry_holds_only_for_its_min_size():
    fused = warmed(lambda x: x + 1, X)
    before = skips(fused)
    with cuwhere.options(min_size=X.size + 1):
        fused(X)
    assert skips(fused) == before


def test_the_body_runs_once_special_functions_are_asked_for_errors():
    special = pytest.importorskip("scipy.special")
    fused = warmed(lambda x: special.erf(x) + 1, X)
    before = skips(fused)
    with special.errstate(singular="raise"):
        fused(X)
    assert skips(fused) == before


def test_a_function_whose_file_changes_before_its_notes_goes_on():
    ours, theirs = World("return x + 1", HOST, True), World("return x + 1", HOST, False)
    agree(ours, theirs)
    del linecache.cache[ours.names["f"].__code__.co_filename]
    for _ in range(WARM):
        agree(ours, theirs)


def test_an_infinite_sentinel_keeps_its_identity():
    world = World("model.dt = unset; return x + 1", HOST, True)
    for _ in range(WARM):
        world.outcome()
        assert world.names["model"].dt is world.names["unset"]
    assert skips(world.function)


@pytest.mark.parametrize(
    ("body", "pattern", "change", "undoing"),
    [
        ("return x + 1 if weights else x - 1", "^bool", "weights.clear()", "weights[:] = 1, 2"),
        ("return x + ('c' in table)", " in r", "table['c'] = 1", "table.pop('c', 0)"),
        ("return [x + w for w in weights]", "^type.*==", "weights[0] = 9.0", "weights[0] = 0.5"),
    ],
)
def test_a_container_that_another_thread_changes_in_a_noted_call(
    body, pattern, change, undoing, monkeypatch
):
    def guard(notes, condition):
        usual(notes, condition)
        if re.search(pattern, condition):
            exec(change, ours.names)  # between the note and the read itself

    ours, theirs, usual = World(body, HOST, True), World(body, HOST, False), Notes.guard
    with monkeypatch.context() as patched:
        patched.setattr(Notes, "guard", guard)
        for _ in range(WARM):
            ours.outcome()
            exec(undoing, ours.names)
    exec(undoing, theirs.names)
    agree(ours, theirs)


class Solver:
    def __init__(self, u):
        self.u, self.time, self.steps = u, 0.0, 0

    def step(self, dt):
        self.u[1:-1] += dt * 0.9**self.time * (self.u[2:] + self.u[:-2] - 2 * self.u[1:-1])
        self.time += dt
        self.steps += 1


class FusedSolver(Solver):
    step = fuse(Solver.step)


def test_a_method_whose_numbers_change_on_every_call_is_skipped(backend):
    ours, theirs = FusedSolver(backend.put(X.copy())), Solver(X.copy())
    before = skips(FusedSolver.step)
    with watch() as launches:
        for dt in np.linspace(0.01, 0.2, 60).tolist():
            ours.step(dt)
            theirs.step(dt)
    assert_same(vars(ours), vars(theirs), backend)
    assert skips(FusedSolver.step) - before > 45 and len(launches) >= 60


@pytest.mark.parametrize("install", [sys.settrace, sys.setprofile])
def test_a_debugger_or_a_profiler_sees_every_call(install):
    def function(x):
        return x + 1

    def see(frame, event, _):
        names.append((frame.f_code.co_name, event))

    fused, names = warmed(function, X), []
    install(see)
    try:
        fused(X)
    finally:
        install(None)
    assert ("function", "call") in names


def test_a_finalizer_of_a_displaced_value_keeps_its_place():
    class Saving:
        def __del__(self):
            seen.append(box.x.copy())

    def function(box):
        box.x += 1
        box.held = None

    box, seen = type("Box", (), {})(), []
    box.x = np.zeros(99)
    fused = warmed(function, box)
    box.held = Saving()
    fused(box)
    assert_identical(seen[0], np.full(99, WARM + 1.0))


@pytest.mark.parametrize("drop", ["k.held = None", "k.all[0] = None", "k.all.clear()"])
def test_notes_keep_nothing_alive_that_the_body_drops(drop):
    world = World(f"x += k.held.gain if k.held else k.all[0].gain; {drop}; x += 2", HOST, True)
    held = type("Held", (), {"gain": 1.5, "__del__": lambda _: seen.append(x[0])})
    for _ in range(WARM):
        x, seen, is_listed = np.zeros(99), [], "all" in drop
        box = SimpleNamespace(held=None if is_listed else held(), all=[is_listed and held()])
        world.function(x, box, None)
        assert seen == [1.5]


def test_another_layout_runs_the_body_on_a_device(device):
    check_change("return x * 2 + 1", "x = x[::2, 1:]", device)


def test_an_entry_follows_the_current_device_and_stream(device, cudasim):
    cupy = device.xp

    def function(n):
        return cupy.ones(n) * 2

    fused = warmed(function, 99)
    with cupy.cuda.Stream() as stream, cudasim.record() as record:
        fused(99)
    assert [launch.stream for launch in record.launches] == [stream.ptr]
    with cupy.cuda.Device(1):
        assert fused(99).device.id == 1


@pytest.mark.parametrize("kind", [KeyboardInterrupt, RuntimeError, MemoryError])
def test_an_exception_at_any_point_leaves_the_writes_of_some_first_lines(kind, monkeypatch):
    def function(x, y, done):
        x += 1
        done[0] = 1
        y[0] += 1
        y[1:] += 1
        done[0] = 2
        return x.max()

    def handled():
        with contextlib.suppress(BaseException):
            raise (error := kind())
        return error

    monkeypatch.setattr(tiers, "forced", "interpreted")
    monkeypatch.setattr(cache, "_is_watched", lambda: False)
    with cuwhere.options(min_size=0):
        fused = warmed(function, np.zeros(60), np.zeros((3, 7)), [0])
        prefixes = [(0, 0, 0, 0), (1, 0, 0, 0), (1, 1, 0, 0), (1, 1, 1, 0), (1, 1, 1, 1)]
        prefixes.append((1, 2, 1, 1))
        for turn in itertools.count():
            x, y, done, error = np.zeros(60), np.zeros((3, 7)), [0], handled()
            before = skips(fused)
            escaped = raising_at(turn, error, fused, x, y, done)
            assert (*{*x}, *done, *{*y[0]}, *{*y[1:].flat}) in prefixes, turn
            if escaped is False:
                break
            assert escaped is error, turn
    assert turn > 20 and skips(fused) > before


def test_threads_share_entries():
    def function(x, k):
        return x * k + 1

    fused, factors = warmed(function, X, 0.3), np.linspace(0.3, 9.1, 200).tolist()
    before = skips(fused)
    with ThreadPoolExecutor(4) as pool:
        for k, result in zip(factors, pool.map(fused, itertools.repeat(X), factors)):
            assert_identical(result, function(X, k))
    assert skips(fused) - before > 150


def test_an_entry_keeps_no_array_alive():
    def function(box, table, apply):
        box.u = apply(box.u + table["a"])

    def arguments():
        u, a, b = X.copy(), X.copy(), X.copy()
        box = type("Box", (), {})()
        box.u = u
        return [*map(weakref.ref, (u, a, b))], (box, {"a": a}, lambda value: value * b)

    arrays, given = arguments()
    fused = warmed(function, *given)
    arrays.append(weakref.ref(given[0].u))
    del given
    gc.collect()
    assert not any(array() is not None for array in arrays) and skips(fused)


def test_entries_are_bounded():
    @fuse
    def function(x, count):
        for _ in range(count // 100_000):
            pass
        return x[:9] + 1

    def grow(values):
        for value in values:
            for _ in range(3):
                function(X[0], value)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        first, second = grow(range(300, 600)), grow(range(600, 2000))
    finally:
        tracemalloc.stop()
    assert second - first < 200_000 and len(function._entries._entries) <= cache.MOST_ENTRIES
