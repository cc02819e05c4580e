"""xarray's objects, which hold proxies through their operators and some methods."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from arrays import Examples, with_effort
from fusing import X, Y, assert_same, is_real
from sources import executed
from wrapping import NUMBERS, random_function, same_as_plain

import cuwhere
from cuwhere import fuse

xr = pytest.importorskip("xarray")
PLAIN = {"use_bottleneck": False, "use_numbagg": False}


class Derived(xr.DataArray):
    __slots__ = ()

    def __mul__(self, other):
        return is_real(self.data)


def arguments():
    a = xr.DataArray(X.copy(), {"y": range(60)}, ("y", "x"), attrs={"units": "K"})
    return a, xr.DataArray(Y.copy().T, {"y": range(60)}, ("x", "y"))


def data_types(labelled):
    is_group = type(labelled) is xr.Dataset
    variables = labelled.variables.values() if is_group else [labelled, *labelled.coords.values()]
    return [type(variable.data) for variable in variables]


def assert_same_labelled(function):
    ours, theirs = arguments(), arguments()
    with np.errstate(all="ignore"):
        actual, expected = fuse(function)(*ours), function(*theirs)
    actual, expected = (r if type(r) is tuple else (r,) for r in (actual, expected))
    for own, other in zip([*actual, *ours], [*expected, *theirs], strict=True):
        assert type(own) is type(other)
        if isinstance(other, xr.DataArray | xr.Dataset):
            assert own.identical(other)
            assert data_types(own) == data_types(other)
        else:
            assert np.array_equal(own, other)
    return actual, ours


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a * 4 + b / 80).where(a > 0, 0),
        lambda a, b: a.where(a > 0).fillna(b) * 2,
        lambda a, b: xr.where(a > b, np.sqrt(abs(a)), -b),
        lambda a, b: (a + 1).clip(0, 1).round(1).astype("f8"),
        lambda a, b: (a + 1).isnull() | (b + 1).notnull() | a.isin([1, 2]),
        lambda a, b: (a + 1).isel(y=slice(1, None)).sel(y=slice(3, 9)) * 2,
        lambda a, b: (a + 1)[1:, ::2].transpose("x", "y").T * 2,
        lambda a, b: (a + 1).expand_dims("z").squeeze().rename("c").copy() * 2,
        lambda a, b: xr.zeros_like(a) + xr.full_like(b, 2) + a,
        lambda a, b: (a + 1).data * 2 + (a + 1).values,
        lambda a, b: (X * 2 + a) * np.maximum(a.values + 1, a) ** (a < Y),
        lambda a, b: (a + Y) * len(a) * a.sizes["x"] * a.shape[0],
        lambda a, b: (a + 1).assign_attrs(a.attrs) * (a.attrs["units"] == "K"),
    ],
)
def test_operators_and_shaping_methods_share_a_pass(launches, function):
    assert_same_labelled(function)
    assert launches == ["cpu"]


def test_the_callers_object_is_the_one_that_changes(launches):
    def function(a, b):
        valid = a.where(a > 0, -b) * 2
        a += 1
        a.attrs["seen"], a.name, valid.attrs = True, "warm", {"units": "m"}
        total = a + b.T
        a.coords["height"] = 2.0
        return valid, a, xr.Dataset({"sum": total})

    actual, ours = assert_same_labelled(function)
    assert actual[1] is ours[0]
    assert launches == ["cpu"]


def test_writes_are_seen_through_the_data_and_through_a_dataset(launches):
    def function(a, b):
        raw, group = a.values, xr.Dataset({"a": a})
        before = a * 2
        raw[raw < 0] = 0
        middle = group["a"] + group.a
        a[1:] = b.T[1:] * 2
        a[0, 0] = 5
        return before, middle, raw + 1, group.sum(), a.values is raw

    assert_same_labelled(function)
    assert launches


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a + 1).mean("x") + (a + 1).rolling(x=3).max(),
        lambda a, b: (a + 1).groupby_bins("y", 2).max(),
        lambda a, b: xr.concat([a + 1, b * 2], "z"),
        lambda a, b: (a + 1).to_dataset(name="c").assign(d=b * 2),
        lambda a, b: a.assign_coords(c=a + 1).where(a > 2, drop=True),
        lambda a, b: (a + 1)[1:] + (b + 1)[:, :-1],
        lambda a, b: (a + 1).isel(y=(b + 1)[0] > 1),
        lambda a, b: (a + 1).isel(y=("z", [1, 2]), x=("z", [3, 4])),
        lambda a, b: (a + 1)[[1, 2], [3, 4]] + (X * 2).T[:2, :2] @ (a + 1)[:2, :2].values,
        lambda a, b: Derived(a + 1) * 2,
        lambda a, b: [c := a + 1, np.frompyfunc(lambda _: type(c.data), 1, 1)(a[:1, :1]).item()][1],
        lambda a, b: (a + 1).pipe(lambda c: is_real(c.data)),
        lambda a, b: (a + 1).where(lambda c: (c > 0) & (type(c.data) is np.ndarray)),
        lambda a, b: xr.apply_ufunc(lambda c: c + (type(c) is np.ndarray), a + 1),
        lambda a, b: is_real((a + 1).data, (a + 1).variable.data, (a + 1).to_numpy()),
        lambda a, b: (float((a + 1)[0, 0]), repr(a + 1), np.asarray(a + 1)),
    ],
)
def test_the_rest_of_xarray_and_its_callbacks_get_real_arrays(launches, function):
    assert_same_labelled(function)
    assert launches


def test_an_array_that_becomes_an_attribute_is_real():
    function = fuse(lambda a: (a + 1).assign_attrs({"given": Y}, made=[a.values * 2]))
    attrs = function(arguments()[0]).attrs
    assert (attrs["given"] is Y, type(attrs["made"][0])) == (True, np.ndarray)
    assert fuse(lambda a: a.assign_attrs(given=Y))(arguments()[0]).attrs["given"] is Y


DAY = np.timedelta64(1, "D")


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a > 0).astype(int) * DAY / 2,
        lambda a, b: DAY * (a > 0).astype(int) / 2,
        lambda a, b: (a > 0).astype(int).astype("m8[D]") / 2,
        lambda a, b: xr.where(a > 0, DAY, 3 * DAY) / 2,
        lambda a, b: xr.full_like(a + 1, 1, "m8[h]") / 2,
        lambda a, b: np.datetime64("2001-01-01") + (a > 0).astype(int) * DAY / 2,
        lambda a, b: (a > 0).astype(int) * ((X > 0).astype(int) * DAY) / 2,
        lambda a, b: xr.Dataset({"t": (a.dims, (X > 0).astype(int) * DAY)}) / 2,
    ],
)
def test_times_get_the_units_that_xarray_gives_them(function):
    (actual,), _ = assert_same_labelled(function)
    (actual,) = actual.values() if type(actual) is xr.Dataset else [actual]
    assert np.datetime_data(actual.dtype)[0] == "s"


def test_a_write_of_a_time_comes_after_earlier_reads(launches):
    def function(a, b):
        days = a.astype(int).compute()
        before = days + 1
        days[1:] = DAY
        return before, days

    assert_same_labelled(function)
    assert launches


class Unchanging(dict):
    def _refuse(self, *args, **kwargs):
        raise AssertionError("the caller's attrs were changed")

    clear = update = pop = __setitem__ = __delitem__ = _refuse
    __copy__ = dict.copy


def test_threads_that_only_read_a_data_array_do_not_disturb_each_other(launches):
    function, (a, _) = fuse(lambda a: a * len(a.attrs["units"]) + a.attrs["offset"]), arguments()
    a.attrs["offset"] = 1
    a.variable._attrs = attrs = Unchanging(a.attrs)
    data, interval = a.data, sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(function, [a] * 40))
    finally:
        sys.setswitchinterval(interval)
    assert all(np.array_equal(result, X + 1) for result in results)
    assert (a.attrs is attrs, a.data is data, len(launches) >= 40) == (True, True, True)


def test_on_a_device(device, launches):
    a = xr.DataArray(device.put(X), dims=("y", "x"))
    result = fuse(lambda a: (a + 1).where(a > 0, 0) * 2)(a)
    assert np.array_equal(device.get(result.data), np.where(X > 0, X + 1, 0) * 2)
    assert launches == ["cuda"]


def _by_a_changed_mask(field, x):
    mask = np.zeros(x.shape[1], bool)
    print(end="")  # so that it is a real array
    mask |= x[0] > 0
    return field[:, mask].values


def _by_a_count(field, x):
    count = (x[0] > 1).sum()
    return field[count].values, field.isel(y=count).values, field[count:, 1].values


def _renamed(field, x):
    other = field.rename("other")
    other.attrs["units"] = "K"
    return dict(field.attrs), (x + 1)


@pytest.mark.parametrize("function", [_by_a_changed_mask, _by_a_count, _renamed])
def test_indices_and_shared_labels(function, launches):
    ours, theirs = (xr.DataArray(X.copy(), dims=("y", "x")) for _ in range(2))
    assert_same(fuse(function)(ours, X), function(theirs, X))
    assert launches


def test_a_dataset_is_its_variables(launches):
    def function(a, b):
        group = xr.Dataset({"a": a, "b": b.T}, attrs={"title": "two"})
        scaled = (group[["a", "b"]] * 2 + 1).where(group.a > 0).fillna(-group)
        return scaled.assign(c=scaled.a * scaled["b"])

    assert_same_labelled(function)
    assert launches == ["cpu"]


@pytest.mark.parametrize("name", ["sum", "mean", "count", "max"])
def test_a_reduction_shares_the_pass_of_its_operand(name, launches):
    field = xr.DataArray(np.tile(X, (300, 1)), dims=("y", "x"))

    def function(field):
        return getattr((field * 2).where(field > 0), name)("y")

    with cuwhere.options(min_size=1000), np.errstate(all="ignore"), xr.set_options(**PLAIN):
        assert fuse(function)(field).identical(function(field))
        assert "writing a reduction" in fuse(function).explain(field).splitlines()[1]
    assert launches == ["cpu"] * 2


def test_a_store_computes_only_its_own_value(launches):
    def function(a, b):
        later, group = np.exp(b) * 3, xr.Dataset()
        group["sum"] = a + 1
        return group, later + 1

    assert_same_labelled(function)
    assert fuse(function).explain(*arguments()).count("writing a new float32 array;") == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda group: (group * 2 + 1).where(group.a > 0, 0).assign(c=group.a - group.b),
        lambda group: (group > 0).sum("y"),
        lambda group: (group * 2).max("x", skipna=False),
    ],
)
def test_a_dataset_on_a_device(function, device, launches):
    def dataset(put):
        return xr.Dataset({"a": (("y", "x"), put(X)), "b": (("y", "x"), put(Y))}, {"y": range(60)})

    with np.errstate(all="ignore"):
        actual = fuse(function)(dataset(device.put))
    on_host = actual.copy(data={name: device.get(actual[name].data) for name in actual})
    assert on_host.identical(function(dataset(np.copy)))
    assert launches == ["cuda"]


FIELDS = {
    "D": ["group"],
    "L": ["a", "b"],
    "B": ["test"],
    "A": ["x"],
    "n": [*NUMBERS, "np.timedelta64(1, 'D')"],
    "op": "+ - * / + - * / // % **".split(),
    "cmp": "< <= > >= == !=".split(),
    "f": "exp sqrt abs negative floor".split(),
    "name": ["'p'", "'q'", "'new'", "'y'"],
    "dtype": ["'f4'", "float", "bool", "str"],
    "fold": "sum mean std var min max count".split(),
    "dim": ["", "'y'", "'x'", "['y', 'x']", "'y', skipna=False", "'x', keep_attrs=False"],
}
PHRASES = [
    *(
        (kind, phrase.replace("@", f"{{{kind}}}"))
        for kind in "LD"
        for phrase in [
            "@ {op} @",
            "@ {op} {n}",
            "{n} {op} @",
            "@ {op} {L}",
            "{A} {op} @",
            "np.{f}(@)",
            "abs(@)",
            "@.where({B})",
            "@.where({B}, {n})",
            "@.fillna({n})",
            "@.clip({n}, 9)",
            "@.astype({dtype})",
            "@.round(1)",
            "@.copy()",
            "@.copy(deep=False)",
            "@.transpose()",
            "@.isel(y=slice(1, None))",
            "@.isel(y=[3, 1])",
            "@.assign_attrs(kind='made')",
            "xr.where({B}, @, {n})",
            "xr.zeros_like(@)",
            "@ - @.{fold}({dim})",
        ]
    ),
    *[("result", "{L}.{fold}({dim})"), ("result", "{D}.{fold}({dim})")] * 3,
    ("result", "{L}.sum('y', min_count=3)"),
    ("result", "{L}.std('x', ddof=1)"),
    ("result", "float({L}.mean())"),
    ("result", "{B}.any('x')"),
    ("L", "{D}[{name}]"),
    ("L", "{D}.p"),
    ("L", "{L}.rename('other')"),
    ("L", "{L}.isel(y={B}.any('x'))"),
    ("B", "{L} {cmp} {n}"),
    ("B", "{L} {cmp} {L}"),
    ("B", "{L}.isnull() | {L}.isin([1, 2])"),
    ("A", "{L}.values"),
    ("A", "{A} * 2"),
    ("D", "{D}[['p', 'q']]"),
    ("D", "{D}.rename(q='r').rename(r='q')"),
    ("D", "{D}.assign(new={L}, p={L} + 1)"),
    ("D", "{D}.assign(new=(('y', 'x'), {A}))"),
    ("D", "xr.Dataset({{'p': {L}, 'q': (('y', 'x'), {A})}}, attrs={{'given': {A}}})"),
    *[("", "{D}[{name}] = {L}"), ("", "{D}[{name}] = {L} * 2")] * 2,
    ("", "{D}[{name}] = ('y', 'x'), {A}"),
    ("", "{L} += 1"),
    ("", "{D} *= 2"),
    ("", "{L}[1:] = {n}"),
    ("", "{L}.attrs['seen'] = 1"),
    ("", "{A}[::2] = 3"),
]


def field(rng, numbers):
    values, dtype = numbers.normal(2, 3, (12, 20)).round(1), rng.choice("f8 f8 f4 f4 i8 i2".split())
    if dtype[0] == "f":
        values[numbers.random(values.shape) < rng.choice([0, 0.2, 0.2, 1])] = np.nan
        values[:, 3] = np.nan if rng.random() < 0.3 else values[:, 3]
    rows = rng.choice([range(12)] * 8 + [range(11, -1, -1), range(2, 14)])
    attrs = rng.choice([{}, {"units": "K"}, {"units": "m"}])
    made = xr.DataArray(
        values.astype(dtype), {"y": rows}, ("y", "x"), rng.choice(["p", None]), attrs
    )
    return made.T.copy() if rng.random() < 0.15 else made


def arguments_of(rng, numbers):
    a, b, p, q = (field(rng, numbers) for _ in range(4))
    others = [
        {},
        {},
        {"row": ("x", numbers.random(20))},
        {"when": ("x", np.arange(20).astype("m8[s]"))},
    ]
    group = xr.Dataset({"p": p, "q": q.assign_coords(y=p.y), **rng.choice(others)}, attrs={"a": 1})
    return group, a, b, a > 1, numbers.normal(size=(12, 20))


def variables_of(value):
    if isinstance(value, xr.DataArray):
        return {None: value.variable, **value.coords.variables}
    return dict(value.variables) if isinstance(value, xr.Dataset) else {}


def seen(value):
    if not isinstance(value, xr.DataArray | xr.Dataset):
        return value
    parts = {
        name: {"dims": v.dims, "attrs": v.attrs, "encoding": v.encoding, "data": v.data}
        for name, v in variables_of(value).items()
    }
    name = value.name if isinstance(value, xr.DataArray) else "a Dataset"
    return {"name": name, "attrs": value.attrs, "coords": [*value.coords], "parts": parts}


def data_variables(value):
    return [v for v in variables_of(value).values() if not isinstance(v, xr.IndexVariable)]


def share_memory(a, b):
    ours, theirs = (
        [s] if type(s) is np.ndarray else [v.data for v in data_variables(s)] for s in (a, b)
    )
    return any(np.shares_memory(own, other) for own in ours for other in theirs)


def share_variables(a, b):
    return any(own is other for own in data_variables(a) for other in data_variables(b))


@pytest.mark.parametrize("min_size", [0, 100])
def test_random_functions_give_all_that_xarray_gives(min_size):
    passes = []

    @Examples(with_effort(40))
    def check(rng):
        seed = rng.getrandbits(32) + min_size
        rng.seed(seed)

        def arguments():
            return arguments_of(type(rng)(seed), np.random.default_rng(seed))

        names = {"np": np, "xr": xr}
        function, source = random_function(rng, FIELDS, PHRASES, names, rng.randint(1, 6))
        relations = share_memory, share_variables
        with cuwhere.options(min_size=min_size), xr.set_options(use_bottleneck=rng.random() < 0.5):
            passes.append(same_as_plain(function, source, arguments, seen, relations))

    check()
    assert np.count_nonzero(passes) > 0.6 * len(passes)


@pytest.mark.parametrize("place", ["attrs", "encoding"])
def test_an_array_among_the_labels_is_copied_after_a_write_to_it(place, launches):
    source = f"def f(a, x):\n a.{place}['w'] = x\n x += 1\n return a.copy().{place}['w']"
    a = xr.DataArray(np.ones(50), {"t": np.arange(50)})
    with np.errstate(all="ignore"):
        assert (fuse(executed(source, {})["f"])(a, np.zeros(50)) == 1).all()
    assert launches


@pytest.mark.parametrize(
    "function", [lambda a: (a * 2).where(a > 9, drop=True), lambda a: a.where(a > 9, 0, True)]
)
def test_dropping_indexes_with_real_arrays(function, launches):
    a = xr.DataArray(np.arange(50.0).reshape(5, 10), {"t": np.arange(5), "y": np.arange(10.0)})
    a["t"] = np.arange(5).astype("M8[s]")
    with np.errstate(all="ignore"), warnings.catch_warnings(record=True, action="always") as caught:
        xr.testing.assert_identical(fuse(function)(a), function(a))
    assert launches
    assert not caught
