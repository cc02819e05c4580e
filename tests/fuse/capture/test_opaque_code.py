"""Code that `fuse` has not read meets only real arrays, with every earlier write in them. Nothing
that it does changes a value that was made before."""

import collections
import contextlib
import copy
import ctypes
import io
import pickle
import queue
import sys
import threading
import types
import warnings

import numpy as np
import pytest
from backends import assert_identical
from fusing import X, Y, as_plain, is_real, opaque, same_as_plain
from pytest import importorskip
from sources import executed

from cuwhere import fuse


@as_plain(passes=2)
def test_fusing_resumes_after_opaque_code(xp, x, box):
    x += 1
    before = x * 2
    opaque(lambda: box.x.fill(3))()
    return before, (x + 1) * 2


class Meddler:
    """Whichever of its methods Python runs notes the array's first item, and then changes it."""

    def __init__(self, array):
        self.__dict__.update(array=array, seen=[])

    def meddle(self):
        self.seen.append(float(self.array[0, 0]))
        self.array[0, 0] += 1


def meddling(result, hide):
    def method(self, *_):
        self.meddle()
        return result

    return hide(method)


def meddler_type(hide):
    results = dict.fromkeys("__enter__ __exit__ __setitem__ __delitem__ __setattr__".split())
    results |= dict.fromkeys("__delattr__ __call__ __getitem__ __getattr__ __round__".split())
    results |= dict.fromkeys("__add__ __radd__ __iadd__ __neg__ __lt__ __abs__".split())
    results |= dict.fromkeys("__bool__ __eq__ __contains__".split(), True)
    results |= dict.fromkeys("__len__ __index__ __hash__ __next__".split(), 1)
    results |= dict.fromkeys("__format__ __repr__ __str__".split(), "")
    results |= {"__float__": 1.0, "keys": ["a"]}
    methods = {name: meddling(result, hide) for name, result in results.items()}

    def items(self):
        for item in range(2):
            self.meddle()
            yield item

    methods |= {"__iter__": items, "value": property(meddling(1, hide), meddling(None, hide))}
    return type("Kind", (Meddler,), methods)


HIDDEN_CALLS = """
    with m: x += 1
    for _ in m: x += 1
    for _ in zip(m, m): x += 1
    for _ in enumerate(m): x += 1
    for (a, b) in [m]: x += 1
    [x.__iadd__(1) for _ in m]
    a, b = m
    (a, b), c = m, 1
    a, *b = m
    [*m]
    {**m}
    dict(**m)
    max(0, *m)
    sum(m)
    list(m)
    sorted([m, m])
    sorted([1, 2], key=m.__contains__)
    next(m)
    if m: pass
    while not m: pass
    m and 1
    1 if m else 0
    [1 for _ in range(2) if m]
    any([m])
    all(m for _ in range(2))
    assert m
    f"{m}"
    f"{[m]}"
    f"{1:{m}}"
    "%s" % m
    "{}".format(m)
    str(m)
    float(m)
    len(m)
    abs(m)
    round(m)
    hash(m)
    range(m)
    math.sqrt(m)
    [1, 2][m]
    [1, 2][:m]
    [1] * m
    {m}
    {m: 1}
    {}.get(m)
    {a: 1 for a in [m]}
    {m}.union([m])
    set().union(m)
    [].extend(m)
    [m].index(1)
    m in [1]
    1 in [m]
    m in {1}
    1 in m
    [m] == [1]
    m + 1
    1 + m
    -m
    m < 1
    m == 1
    m += 1
    m()
    m[0]
    m[0] = 1
    del m[0]
    m.value
    m.value = 1
    m.missing
    m.other = 1
    del m.other
    hasattr(m, "missing")
    getattr(m, "value", 0)
    np.zeros(m.__index__())
    x[:m]
    match m:\\n  case 1: pass
    match [m]:\\n  case [object(value=1)]: pass
""".strip().splitlines()


@pytest.mark.parametrize("hide", [opaque, lambda method: method], ids=["opaque", "with source"])
def test_code_that_python_runs_unasked_is_in_step_with_the_arrays(hide, subtests):
    kind = meddler_type(hide)
    for line in (line.strip().replace("\\n", "\n") for line in HIDDEN_CALLS):
        source = f"import math, numpy as np\ndef f(x, m):\n x += 1\n y = x * 2\n {line}\n return y"
        function = executed(source)["f"]
        with subtests.test(line):
            ours, theirs = kind(X.copy()), kind(X.copy())
            assert_identical(fuse(function)(ours.array, ours), function(theirs.array, theirs))
            assert ours.seen == theirs.seen != []
            assert_identical(ours.array, theirs.array)
            assert "plainly" not in fuse(function).explain(ours.array, ours)


@as_plain
def test_a_named_tuples_own_operators_see_the_writes(x):
    def look(self, other=None):
        return float(x[0, 0])

    methods = {"__mul__": look, "__repr__": lambda self: str(look(self)), "__slots__": ()}
    pair = type("Vector", (collections.namedtuple("Pair", "u v"),), methods)(x * 2, 1)
    x += 1
    product = pair * 2
    x += 1
    return product, f"{pair}", pair.u


@as_plain
def test_a_context_manager_sees_the_writes_before_it_and_within_it(xp, x):
    seen = []

    @contextlib.contextmanager
    def watching():
        seen.append(x.copy())
        yield
        seen.append(x.copy())

    x += 1
    with watching():
        x += 1
    return seen


@as_plain
def test_opaque_code_finds_real_arrays_in_containers_and_cells(xp, x):
    y, items, table = x + 1, [x + 1], {"nested": ([x + 1], x + 1)}
    look = opaque(lambda getter, pair: is_real(getter(), items[0], *pair, table["nested"][0][0]))
    first = look(lambda: y, (x + 1, x * 2))
    items[0], y = x * 2, x * 2
    return first, look(lambda: y, table["nested"][1:])


@as_plain
def test_callbacks_get_real_arrays(xp, x):
    y = x + 1
    return [*map(is_real, [y])], max([y], key=is_real), sorted([y * 2], key=lambda a: is_real(a, y))


def test_a_callback_may_keep_its_array():
    def function(x):
        rows = []
        np.apply_along_axis(lambda row: rows.append(row) or 0, 1, x)
        before = x * 2
        rows[0][...] = 0
        return before

    assert_identical(fuse(function)(X.copy()), X * 2)


@as_plain
def test_an_array_that_opaque_code_has_kept_stays_the_same_array(xp, x):
    kept = []
    y = x + 1
    opaque(kept.append)(y)
    y += 1
    doubled = y * 2
    opaque(lambda: kept[0].fill(0))()
    return doubled, y + 1, kept[0] is y


def test_a_handler_of_warnings_sees_the_writes(monkeypatch):
    def function(x):
        seen = []
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            warnings.showwarning = lambda *_: seen.append(x[0, 0])
            x += 1
            warnings.warn("look", stacklevel=1)
            x += 1
            (x[0] * 1j).astype("f4")
            x += 1
        return seen

    assert same_as_plain(function, X)


@as_plain
def test_shuffle(x):
    y = x + 1
    before = y * 2
    np.random.default_rng(0).shuffle(y)
    np.random.default_rng(0).random(out=x, dtype="f4")
    return before, y + 1, x * 2


@as_plain
def test_buffers(x, n):
    file, y = io.BytesIO(), x + 1
    file.write(y)
    doubled = y * 2
    io.BytesIO(bytes(8)).readinto(y)
    view = memoryview(y)
    y += 1
    first, again = view[0, 0], y * 2
    ctypes.memset(y.ctypes.data, 0, 4)
    return file.getvalue(), doubled, first, again, y, bytes(n + 1), bytearray(n[0] + 1)


@as_plain
def test_an_array_over_a_buffer_shares_its_memory(x):
    memory = bytearray(x.tobytes())
    y = np.frombuffer(memory, "f4")
    y += 1
    first, doubled = memory[:4], y * 2
    memory[3] = 0
    return first, doubled, y + 1


@as_plain
def test_copies_and_pickles(xp, x):
    y = x + 1
    copies = copy.copy(y), copy.deepcopy({"y": y * 2}), pickle.loads(pickle.dumps(y + 1))
    y += 1
    return copies, y


def test_pandas_is_indexed_by_real_arrays():
    pd = importorskip("pandas")
    frame = pd.DataFrame({"a": X.ravel(), "b": Y.ravel()})

    def function(v):
        picked = frame.iloc[v > 1], frame[v > 1], frame.loc[v > 1, "a"], frame["a"].where(v > 1)
        made = frame.assign(c=v * 2), frame["a"] + (v + 1), (v + 1) * frame["b"]
        return [part.to_numpy() for part in (*picked, *made)], [type(part) for part in made]

    assert same_as_plain(function, Y.ravel())


def test_a_column_shares_memory_with_its_array():
    pd = importorskip("pandas")

    def function(v):
        column = pd.Series(v, copy=False)
        v += 1
        total, doubled = column.sum(), v * 2
        column.iloc[0] = 9
        return total, doubled, v + 1, len(column), np.sort(column)

    assert same_as_plain(function, X.ravel())


@as_plain
def test_subclasses_share_memory_and_are_not_fused(x, y):
    masked, records = np.ma.MaskedArray(x, y > 0), x.view(np.recarray)
    x += 1
    results = masked * (y + 1), (y + 1) + masked, np.where(y > 1, masked, 0), masked.sum()
    doubled = x * 2
    masked += 1
    records[0] = 0
    return results, doubled, x + 1, np.asarray(masked) + 1, np.asanyarray(masked) + 1


def test_quantities():
    units, pint = importorskip("astropy.units"), importorskip("pint")

    def function(x):
        length, other = units.Quantity(x, units.m, copy=False), pint.Quantity(x, "m")
        x += 1
        area, twice = length * ((x + 1) * units.m), (x + 1) * other
        return area.value, str(area.unit), twice.magnitude, np.sqrt(length).value

    assert same_as_plain(function, X)


def test_scipy_writes_its_output():
    ndimage = importorskip("scipy.ndimage")

    def function(x):
        out, smooth = np.zeros_like(x, bool), np.empty(x.shape, x.dtype)
        ndimage.binary_dilation(x > 1, output=out)
        ndimage.uniform_filter(x + 1, 3, output=smooth)
        return out, smooth * 2

    assert same_as_plain(function, X)


def test_pillow():
    image = importorskip("PIL.Image")
    assert same_as_plain(lambda x: image.fromarray((x > 0).astype("u1") * 255).tobytes(), X)


def test_pytorch_shares_memory():
    torch = importorskip("torch")

    def function(x):
        y = x + 1
        tensor, other = torch.from_numpy(y), torch.from_dlpack(x * 2)
        y += 1
        first, doubled = float(tensor[0, 0]), y * 2
        tensor *= 0
        return first, doubled, y + 1, other.numpy()

    assert same_as_plain(function, X)


def test_a_kept_result_is_taken_by_numba_and_by_the_fits_writer(launches):
    numba, fits = importorskip("numba"), importorskip("astropy.io.fits")
    clear = numba.njit(lambda a: a.fill(0))

    @fuse
    def function(self, x):
        self.data = x + 1
        before, made = x * 2, types.SimpleNamespace(data=x + 1)
        clear(x)
        return before, made

    owner, x = types.SimpleNamespace(), X.copy()
    before, made = function(owner, x)
    assert_identical(before, X * 2)
    assert launches and not x.any()
    for data in (owner.data, made.data):
        fits.PrimaryHDU(data).writeto(file := io.BytesIO())
        assert np.array_equal(fits.getdata(io.BytesIO(file.getvalue())), X + 1)
        clear(data)
        assert not data.any()


@pytest.mark.parametrize("signal", ["lock", "queue", "event"])
def test_another_thread_sees_every_write_once_it_is_told(signal, launches):
    x, seen = X.copy(), queue.Queue()
    lock, messages, event = threading.Lock(), queue.Queue(), threading.Event()
    wait, tell = {
        "lock": (lock.acquire, lock.release),
        "queue": (messages.get, lambda: messages.put(0)),
        "event": (event.wait, event.set),
    }[signal]
    lock.acquire()
    threading.Thread(target=lambda: (wait(), seen.put(x.copy())), daemon=True).start()

    @fuse
    def function(x):
        x += 1
        tell()
        return seen.get(timeout=60)

    assert_identical(function(x), X + 1)
    assert launches == ["cpu"]


def test_code_that_digs_in_its_callers_frame_gives_the_right_answer():
    numexpr, pd = importorskip("numexpr"), importorskip("pandas")
    frame = pd.DataFrame({"a": Y.ravel()})

    def peek():
        return np.array(sys._getframe(1).f_locals["y"]) + sys._getframe(1).f_locals["y"]

    def function(x):
        y = x + 1
        evaluated = numexpr.evaluate("y + 1")
        y += 1
        limit = y.max() / 9
        found = frame.query("a > @y or a > @limit").to_numpy(), frame.eval("a + @y").to_numpy()
        y += 1
        return evaluated, found, peek(), limit

    assert same_as_plain(function, X.ravel())
