"""What `fuse` inlines: arrays however they are reached, conversions, questions and helpers."""

import abc
import collections
import contextlib
import dataclasses
import functools
import gc
import math
import operator
import pickle
import typing
import warnings
import weakref
from collections.abc import Hashable, Iterable, Sequence, Sized
from types import SimpleNamespace

import numpy as np
import pytest
from backends import assert_identical
from fusing import X, Y, as_plain, assert_same, is_real, raised, same_as_plain

import cuwhere
from cuwhere import fuse

FIELD = X.copy()
Pair = collections.namedtuple("Pair", "first second")


def limited(x):
    if not isinstance(x, np.ndarray):
        raise TypeError("only arrays")
    return np.clip(x, -1, 1)


class Plate:
    def __init__(self):
        self.heat, self.open, self.rate = X.astype("f8"), Y > 0, 0.5

    def step(self):
        heat = np.asarray(self.heat)
        flow = np.zeros(heat.shape)
        flow[self.open] = limited(heat[self.open])
        self.heat -= flow * self.rate


def test_a_method_with_no_array_argument_is_one_pass(launches):
    ours, theirs = Plate(), Plate()
    heat = ours.heat
    fuse(Plate.step)(ours)
    theirs.step()
    assert (launches, ours.heat is heat) == (["cpu"], True)
    assert_identical(heat, theirs.heat)


def test_globals_closures_and_defaults_are_fused_like_arguments(any_min_size, launches):
    enclosed = np.resize(Y, (6000, 70))

    def function(default=enclosed[::-1]):
        return np.where(enclosed > 0, (enclosed + FIELD[0]) * default, 0)

    for _ in range(2):
        assert_identical(fuse(function)(), function())
        enclosed = enclosed + 1
    assert launches == ["cpu"] * 2


def test_no_module_class_or_function_is_changed(launches):
    def state():
        owners = np, Plate, Plate.step, limited, __import__("builtins")
        return [{**vars(owner)} for owner in owners], {**globals()}, limited.__code__

    before, plate = state(), Plate()
    during = fuse(lambda: (plate.step(), state())[1])()
    assert launches == ["cpu"]
    for namespaces, module, code in (during, state()):
        assert code is before[2]
        for new, old in zip([*namespaces, module], [*before[0], before[1]]):
            assert {*map(id, new.values())} == {*map(id, old.values())}


def test_the_body_runs_once_on_every_call(launches):
    runs = []
    function = fuse(lambda x: runs.append(1) or x + len(runs))
    for count in range(1, 6):
        assert_identical(function(X), X + count)
    assert (len(runs), len(launches)) == (5, 5)


CONVERSIONS = {
    "asarray": lambda xp, a: xp.asarray(a),
    "asarray, same dtype": lambda xp, a: xp.asarray(a, "f4"),
    "asarray, other dtype": lambda xp, a: xp.asarray(a, dtype="f8"),
    "asarray, C": lambda xp, a: xp.asarray(a, order="C"),
    "asarray, like": lambda xp, a: np.asarray(a, like=a),
    "asanyarray": lambda xp, a: xp.asanyarray(a),
    "ascontiguousarray": lambda xp, a: xp.ascontiguousarray(a),
    "asfortranarray": lambda xp, a: xp.asfortranarray(a),
    "array": lambda xp, a: xp.array(a),
    "array, no copy": lambda xp, a: xp.array(a, copy=None),
    "array, more axes": lambda xp, a: xp.array(a, copy=None, ndmin=3),
    "array, copied with more axes": lambda xp, a: xp.array(a, ndmin=3),
    "atleast_1d": lambda xp, a: xp.atleast_1d(a),
    "atleast_2d": lambda xp, a: xp.atleast_2d(a),
    "atleast_3d": lambda xp, a: xp.atleast_3d(a),
    "broadcast_to": lambda xp, a: xp.broadcast_to(a, a.shape),
    "broadcast_arrays": lambda xp, a: xp.broadcast_arrays(a, a)[0],
}


@pytest.mark.parametrize("name", CONVERSIONS)
def test_a_conversion_is_deferred(backend, launches, name):
    convert, xp = CONVERSIONS[name], backend.xp
    actual = fuse(lambda x: convert(xp, x + 1) * 2)(backend.put(X))
    assert_identical(backend.get(actual), convert(np, X + 1) * 2, layout=xp is np)
    assert launches == [backend.name]


@pytest.mark.parametrize("name", CONVERSIONS)
@pytest.mark.parametrize("kind", ["argument", "pending", "transposed", "sliced"])
def test_a_conversion_is_the_same_object_a_view_or_a_copy_as_in_numpy(name, kind):
    convert = CONVERSIONS[name]

    def function(x):
        a = x if kind == "argument" else x + 1
        a = a.T if kind == "transposed" else a[1:, ::2] if kind == "sliced" else a
        b = convert(np, a)
        is_same = b is a
        a += 1
        return is_same, b, np.shares_memory(a, b), b.flags.writeable, b.flags.owndata

    assert same_as_plain(function, X)


@pytest.mark.parametrize(
    "make",
    [
        lambda xp, shape: xp.zeros(shape, "f4"),
        lambda xp, shape: xp.zeros(shape, dtype="f4", order="F"),
        lambda xp, shape: xp.ones(shape, "f4"),
        lambda xp, shape: xp.full(shape, 2.5, "f4"),
        lambda xp, shape: xp.full(list(shape), np.float32(2.5)),
    ],
)
def test_a_new_array_is_deferred(backend, launches, make):
    def function(xp, x):
        out = make(xp, x.shape)
        out[x > 0] = x[x > 0]
        return out

    actual = fuse(function)(backend.xp, backend.put(X))
    assert_identical(backend.get(actual), function(np, X))
    assert launches == [backend.name]


@as_plain(passes=1)
def test_an_empty_array_is_deferred(xp, x):
    out = xp.empty(x.shape, x.dtype)
    out[...] = x + 1
    out *= 2
    return out


def test_a_small_new_array_is_numpys(launches):
    with cuwhere.options(min_size=100):
        assert_identical(fuse(lambda: np.ones(99) * 2 + 1)(), np.full(99, 3.0))
        assert launches == []
        assert_identical(fuse(lambda: np.ones(100) * 2 + 1)(), np.full(100, 3.0))
        assert launches == ["cpu"]


@as_plain(passes=1)
def test_like_keeps_fusing(xp, x):
    x = np.asarray(x, like=x)
    out = np.zeros(x.shape, like=x)
    out[x > 0] = x[x > 0] * 2
    return out


@as_plain(passes=1)
def test_questions_about_a_pending_array_compute_nothing(xp, x):
    y = x + 1
    answers = [isinstance(y, xp.ndarray), isinstance(y, (list, float)), type(y) is xp.ndarray]
    answers += [y.__class__ is xp.ndarray, isinstance(y[y > 0], xp.ndarray | None), callable(y)]
    answers += [hasattr(y, name) for name in ("shape", "mask", "_buffer", "__len__", "sum")]
    answers += [y is x, y is xp.asarray(y), y is not None, y[:] is y, getattr(y, "unit", 3)]
    answers += [np.isscalar(y), np.ndim(y), np.shape(y), np.size(y), len(y), y.nbytes, y.strides]
    answers += [np.iscomplexobj(y), np.result_type(y, 1.0), np.issubdtype(y.dtype, np.floating)]
    return answers, y * 2


@as_plain(passes=1)
def test_abstract_classes_are_asked_about_the_real_type(x):
    y = x + 1
    kinds = Iterable, Sized, Hashable, Sequence, typing.SupportsFloat
    return [isinstance(y, kind) for kind in kinds], y * 2


@as_plain(passes=1)
def test_questions_about_a_pending_scalar_compute_nothing(x):
    total = (x + 1).sum()
    answers = [isinstance(total, np.float32), isinstance(total, np.ndarray), type(total)]
    answers += [np.isscalar(total), hasattr(total, "__len__"), total.shape, total.dtype]
    return answers, total, x * 2


@as_plain
def test_a_pending_truth_is_numpys_own_object(x):
    return (x > 0).any() is np.True_, (x > 99).any() is not np.False_, x.any() is x.all()


@as_plain
def test_a_ufunc_with_two_outputs_writes_both(xp, x, y):
    before = y * 2
    xp.divmod(x + 1, 2, out=(x, y))
    return before


@as_plain(passes=1)
def test_match_sees_the_real_type(x):
    y = x + 1
    match y:
        case list() | float():
            return None
        case np.ndarray(ndim=1):
            return y
        case np.ndarray(shape=(rows, _)) as found:
            return found * rows


@as_plain(passes=1)
def test_the_array_namespace(x):
    xp = (x + 1).__array_namespace__()
    return xp is np, xp.where(x > 0, x + 1, 0)


@as_plain
def test_id_is_the_real_arrays(xp, x):
    y = x + 1
    first = id(y)
    y += 1
    return first == id(y) == (lambda kept: id(kept[0]))([y]), id(x) == id(xp.asarray(x))


@as_plain(passes=1)
def test_a_tuple_of_pending_values_keeps_its_id(x):
    pair = x + 1, 0
    seen = {id(pair): pair}
    return seen.pop(id(pair))[0] * 2


@as_plain
def test_base_flags_and_data(x):
    y = x + 1
    view = y[1:].T
    facts = [view.base is y, y.base, view.flags.f_contiguous, view.flags["OWNDATA"]]
    data = y.data
    y += 1
    first = data[0, 0]
    doubled = y * 2
    data[0, 0] = 9
    return facts, first, doubled, y + 1


@as_plain
def test_flat_reads_and_writes_the_array_as_it_is(x):
    flat = x.flat
    x += 1
    first, doubled = flat[0], x * 2
    flat[1] = 9
    x += 1
    return first, doubled, next(flat), x.flat[1]


@as_plain
def test_resize(x):
    y = x + 1
    before = y * 2
    y.resize(7, refcheck=False)
    return before, y, y * 2


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@as_plain
def test_setting_the_dtype_and_the_shape(x):
    y = x + 1
    before = y * 2
    y.dtype = "i8"
    y.shape = (-1,)
    x.shape = (70, 60)
    return before, y + 1, x * 2


class Scaled:
    factor = 2

    def __init__(self, x):
        self._x = x

    def __call__(self, x):
        return x * self.factor

    def method(self, x):
        return x * self.factor

    @staticmethod
    def static(x):
        return x * 2

    @classmethod
    def of_class(cls, x):
        return x * cls.factor

    @property
    def doubled(self):
        return self._x * 2

    def __getitem__(self, factor):
        return self._x * factor


class Dynamic:
    def __getattr__(self, name):
        return X * len(name)


class Derived(Scaled):
    def method(self, x):
        return self.__private(super().method(x))

    def __private(self, x):
        return x


def wrapped(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


SCALED, DYNAMIC = Derived(X), Dynamic()


@pytest.mark.parametrize(
    "helper",
    [
        lambda x: x * 2,
        Scaled(X),
        Scaled(X).method,
        SCALED.method,
        Scaled.static,
        Scaled.of_class,
        lambda x: x + SCALED.doubled,
        lambda x: x + SCALED[2],
        lambda x: x + DYNAMIC.ab,
        functools.partial(np.multiply, 2),
        functools.partial(lambda factor, x: x * factor, 2),
        lambda x: functools.partial(Scaled.method, SCALED)(x),
        lambda x: operator.mul(x, 2),
        lambda x: x.__mul__(2),
        wrapped(Scaled.static),
        fuse(Scaled.static),
        fuse(Scaled.static, trace_once=True),
        lambda x: sum(x for _ in range(2)),
        lambda x: [part for part in {"x": x * 2}.values()][0],  # noqa: RUF015
        lambda x: x * math.sqrt(np.finfo(x.dtype).bits / 8),
        lambda x: x * max(a * b for a, b in np.broadcast([1, 2], 1)).item(),
        lambda x: x * np.broadcast(0, [1, 2]).size,
        lambda x: np.sinc(x),
        lambda x: x + Y.__mul__(2),
        lambda x: Pair(x, second=2).first,
    ],
)
def test_a_helper_joins_its_callers_pass(helper):
    assert same_as_plain(lambda x: helper(x + 1) - 1, X) == 1


@as_plain(passes=1)
def test_a_nested_function_is_inlined(xp, x):
    y = x + 1

    def scaled(factor=2):
        return y * factor

    return scaled()


@as_plain
def test_a_nested_def_makes_the_ordinary_function(x):
    import numba

    @numba.njit
    def first(a):
        return a[0, 0]

    def plain(a):
        return a + 1

    return first(x + 1), plain.__qualname__, plain.__code__.co_names, x * 2


@pytest.mark.parametrize(
    "shifted",
    [lambda y: np.roll(y, 1, 0), lambda y: np.roll(y, (1, 2), (0, 1)), lambda y: np.pad(y, 1)],
)
def test_numpys_shifts_and_pads_never_pause(shifted):
    assert "paused" not in fuse(lambda x: shifted(x + 1) * 2).explain(X)


@pytest.mark.parametrize("mode", ["maximum", "mean", "edge", "reflect", "linear_ramp"])
def test_a_pad_that_reduces_its_own_rims(mode):
    assert same_as_plain(lambda x: np.pad(x + 1, 2, mode), X[:3, :4])


@as_plain
def test_a_count_over_a_broadcast_has_numpys_order(x):
    return np.count_nonzero(np.broadcast_to(x, (2, *x.shape)), axis=-1)


@as_plain(passes=1)
def test_place_takes_what_extract_gave(xp, x, y):
    condition = (x > 0) * 3
    xp.place(y, condition, xp.extract(condition, x) * 2)
    xp.putmask(x, 3 - condition, 7)


@as_plain
def test_place_repeats_or_cuts_its_values_unless_each_item_gets_one(x, y):
    results = [y * 2 for _ in range(4)]
    np.place(results[0], x < 99, (x + 1).ravel())
    np.place(results[1], x < 0, (x + 1).ravel())
    np.place(results[2], x < 99, x[0] + 1)
    np.place(results[3].T, (x < 99).T, x + 1)
    return results


@as_plain
def test_a_broadcast_object_reads_its_arrays_as_they_are(x):
    pairs, seen = np.broadcast(x[0, :2], 1), []
    for item, _ in pairs:
        x += 1
        seen.append(item)
    return seen


@as_plain
def test_special_methods_are_the_operators(x):
    y = x + 1
    y.__setitem__(0, 1)
    frozen = np.broadcast_to(y, y.shape)
    return y.__add__(2), raised(frozen.__setitem__, 0, 1), y.__getitem__(0)


def test_a_python_ufunc_is_not_kept_alive():
    watched = weakref.ref(inner := lambda item: item)
    fuse(lambda x, function: np.frompyfunc(function, 1, 1)(x + 1))(X[0], inner)
    del inner
    gc.collect()
    assert watched() is None


@as_plain(passes=1)
def test_contained_calls_leave_other_work_pending(x, y):
    pending = x + 1
    with warnings.catch_warnings(), contextlib.suppress(KeyError), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        warnings.warn("unseen", stacklevel=1)
    ordered = np.sort(y[0])
    y.sort()
    return pending * math.sqrt(4), ordered, f"{len(ordered):>4}"


@dataclasses.dataclass
class Frame:
    data: object

    def __post_init__(self):
        self.was_real = is_real(self.data)


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    first: object
    second: object = 0
    notes: list = dataclasses.field(default_factory=list)


class Plain(abc.ABC):  # noqa: B024
    def __init__(self, first, second):
        self.first, self.second = np.asarray(first) * 2, second


@pytest.mark.parametrize("kind", [Record, Plain, SimpleNamespace, Pair])
def test_making_an_object_stores_only_what_it_keeps(kind, launches):
    def function(x):
        unused = x * 3
        made = kind(first=unused + 1, second=0)
        return made.first, is_kept(made), len(unused)

    def is_kept(made):
        return type(made) is kind

    assert_same(fuse(function)(X), function(X))
    assert launches == ["cpu"]
    assert "writing a new float32 array;" in fuse(function).explain(X)


def test_a_dataclass_that_runs_code_sees_the_earlier_writes():
    x = X.copy()
    first = {"default_factory": lambda: x[0, 0]}
    seeing = property(None, lambda self, _: vars(self).update(seen=x[0, 0]))
    kinds = [
        dataclasses.make_dataclass("Made", [("seen", object, dataclasses.field(**first))]),
        *(
            dataclasses.make_dataclass("Made", [("a", int, 0)], namespace=namespace)
            for namespace in (
                {"__post_init__": lambda self: seeing.fset(self, 0)},
                {"__setattr__": lambda self, *_: seeing.fset(self, 0)},
            )
        ),
    ]
    kinds.append(type("Derived", (kinds[0],), {"seen": seeing}))
    for kind in kinds:
        made = fuse(lambda kind: (x.__iadd__(1), kind())[1])(kind)
        assert vars(made)["seen"] == x[0, 0]


@as_plain
def test_a_faulty_class_raises_as_usual(x):
    class_of = functools.partial(type, "Made")
    returning = class_of((), {"__init__": lambda self: x + 1})
    abstract = abc.ABCMeta("Made", (Plain,), {"step": abc.abstractmethod(lambda self: 0)})
    return raised(returning), raised(abstract, x + 1, 0), raised(Record), x * 2


@as_plain
def test_results_of_any_class_hold_real_arrays(xp, x):
    y = x + 1
    nests = [y, (y, [y]), {"y": y}, collections.OrderedDict(y=y), Pair(y, 0)]
    groups = collections.defaultdict(list)
    groups["y"].append(y * 2)
    queue, holder = collections.deque([x * 2]), np.empty(1, object)
    holder[0] = [x * 2]
    return Frame(y), Frame([x * 2]), nests, groups, is_real(*queue, *holder[0], slice(y).stop)


@as_plain
def test_what_is_stored_in_an_argument_is_real(xp, x, box):
    box.kept = x + 1
    box.table["kept"] = x * 2
    box.table.update(more=x + 1)
    box.table.setdefault("most", (x * 2, [x + 1]))
    box.items.append(x + 1)
    box.items += [x * 2]
    box.items[:1] = [x + 1]
    box.later = later = []
    later.append(x * 2)
    setattr(box, "named", x + 1)  # noqa: B010


def test_globals_closures_generators_and_exceptions_hold_real_arrays(launches):
    enclosed = None

    @fuse
    def function(x):
        global KEPT
        nonlocal enclosed
        KEPT, enclosed, local = x + 1, x + 1, x + 1
        getter, default = lambda: local, lambda value=x + 1: value
        items, partial = (item for item in [x + 1]), functools.partial(list, [x + 1])
        raise KeyError(x + 1, getter, default, items, partial, (x + 1).copy, iter([x + 1]))

    with pytest.raises(KeyError) as caught:
        function(X)
    first, getter, default, items, partial, method, iterator = caught.value.args
    kept = [globals().pop("KEPT"), enclosed, first, getter(), default(), *items, *partial()]
    for array in [*kept, method.__self__, *iterator]:
        assert_identical(array, X + 1)
    assert launches


def test_a_fused_generator_gives_real_arrays():
    def steps(x):
        for _ in range(2):
            x += 1
            yield x * 2

    assert same_as_plain(lambda x: [*steps(x * 2)], X)
    for ours, theirs in zip(fuse(steps)(X.copy()), steps(X.copy()), strict=True):
        assert_identical(ours, theirs)


def test_a_recursion_300_deep_runs(launches):
    def plain(x, depth):
        return plain(x + 1, depth - 1) if depth else x

    @fuse
    def fused(x, depth):
        return fused(x + 1, depth - 1) if depth else x

    for function in (fuse(plain), fused):
        assert_identical(function(X, 300), plain(X, 300))
    assert 2 <= len(launches) < 60


def test_a_fused_recursion_300_deep_runs_when_it_is_not_worth_inlining():
    @fuse
    def fused(x, depth):
        return fused(x + 1, depth - 1) if depth else x

    with cuwhere.options(min_size=X.size):
        for _ in range(3):
            assert fused(np.zeros(2), 300).tolist() == [300, 300]


@as_plain
def test_locals_and_eval_see_real_arrays(x):
    def looks(a):
        b = a + 1
        return sorted(locals()), eval("b * 2"), vars()["b"]

    return looks(x + 1)


def test_a_warning_points_at_the_callers_line():
    def helper(x):
        warnings.warn("from the helper", stacklevel=2)
        return x

    def function(x):
        warnings.warn("from the function", stacklevel=2)
        return helper(x + 1), np.nanmax(x * np.nan), x[x > 99].mean(), (x * 1j).astype("f4")

    def places(call):
        with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
            warnings.simplefilter("always")
            call(X)
        return [(str(warning.message), warning.filename, warning.lineno) for warning in caught]

    assert len(expected := places(function)) >= 5
    assert places(fuse(function)) == expected


@as_plain
def test_an_unbound_name_and_a_wrong_call_raise_as_usual(x):
    y = x + 1
    return [raised(call) for call in (lambda: y(), lambda: limited(), lambda: y.nothing)], y * 2


def test_a_scalar_type_keeps_what_numpys_keeps(tmp_path):
    def function(x):
        same = np.float32(x) is x, np.asarray(x, "f4") is x
        return same, type(np.float64(x)), np.float32(x).dtype.metadata

    mapped = np.memmap(tmp_path / "map", "f4", "w+", shape=9)
    labelled = np.ones(9, np.dtype("f4", metadata={"unit": "m"}))
    for x in mapped, labelled, X, pickle.loads(pickle.dumps(X)), X:
        assert fuse(function)(x) == function(x)


@as_plain(passes=1)
def test_a_scalar_type_converts_an_array(x):
    return np.uint8(np.clip(x, 0, 1) * 255), np.float32(x) is x, np.float64(x) + 1
