"""xarray's `DataArray`, which holds a stand-in through its operators and a few methods."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fusing import X, Y, assert_same, is_real

from cuwhere import fuse

xr = pytest.importorskip("xarray")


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
