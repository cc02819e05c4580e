"""Other libraries' arrays get np.where's answer, from the kernels if it would convert them."""

import numpy as np
import pytest
from arrays import mask
from backends import assert_identical, outcome

import cuwhere

C, X = mask(40), np.arange(40.0)


def test_xarray(backend, launches):
    xr = pytest.importorskip("xarray")
    holes = np.where(C, X, np.nan)
    if backend.name == "cpu":
        place, routing = cuwhere.wrap, cuwhere.options()
    else:
        place, routing = backend.put, cuwhere.install()
    c, x, gappy = (xr.DataArray(place(a), dims="t") for a in (C, X, holes))
    with routing:
        results = xr.where(c, x, -1), x.where(c), gappy.fillna(-1)
    assert launches == [backend.name] * 3
    for result, expected in zip(results, (np.where(C, X, -1), holes, np.where(C, X, -1))):
        assert_identical(np.asarray(backend.get(result.data)), expected)


@pytest.fixture(params=["pandas", "pint", "astropy", "masked"])
def foreign(request):
    """Two branches of another library, in different units where it has units."""
    if request.param == "masked":
        return np.ma.array(X, mask=X > 9), np.ma.array(-X)
    if request.param == "pandas":
        return [pytest.importorskip("pandas").Series(a) for a in (X, -X)]
    if request.param == "pint":
        units = pytest.importorskip("pint").UnitRegistry()
    else:
        units = pytest.importorskip("astropy.units")
    return X * units.m, X * units.km


@pytest.mark.parametrize(
    "condition", [C, cuwhere.wrap(C), cuwhere.compare(C, "==", True)], ids=["plain", "wrap", "lazy"]
)
def test_other_libraries_get_just_what_np_where_gives(foreign, condition, any_min_size):
    expected = np.where(C, *foreign)
    # astropy's own override refuses np.where beside anything that is not an array.
    for where in (cuwhere.where, np.where)[: 1 + isinstance(condition, np.ndarray)]:
        actual = where(condition, *foreign)
        assert type(actual) is type(expected)
        assert repr(actual) == repr(expected)


def test_keywords_need_a_plain_result(foreign, any_min_size):
    expected = np.where(C, *foreign)
    if type(expected) is np.ndarray:
        assert_identical(cuwhere.where(C, *foreign, dtype="f4"), expected.astype("f4"))
    else:
        with pytest.raises(TypeError, match="Quantity"):
            cuwhere.where(C, *foreign, dtype="f4")


def test_comparisons_keep_units(foreign, any_min_size):
    x, y = foreign
    actual = cuwhere.where(cuwhere.compare(x, "<", y), 1, 0)
    assert_identical(actual, np.where(x < y, 1, 0))


def test_scalars_stay_weak_beside_a_foreign_condition():
    condition = pytest.importorskip("pint").Quantity(C.astype(int))
    assert_identical(cuwhere.where(condition, 255, 0, dtype="u1"), C.astype("u1") * 255)


def test_what_np_where_would_convert_reaches_the_kernels(host):
    pd, xr = pytest.importorskip("pandas"), pytest.importorskip("xarray")
    frame = pd.DataFrame({"a": X - 9, "b": -X})
    for operands in [
        (frame.a > 0, frame.a, frame.b),
        (frame > 0, frame, 0),
        (xr.DataArray(C), xr.DataArray(X), np.nan),
        (C.tolist(), np.ma.array(X, mask=X > 9), tuple(X)),
    ]:
        assert_identical(host.where(*operands), np.where(*operands))
    assert_identical(host.where(cuwhere.compare(frame.a, ">", 0), 1, 0), np.where(X > 9, 1, 0))


def test_a_wrapped_array_beside_another_type_is_a_plain_one(foreign, any_min_size):
    class Tagged(np.ndarray):
        pass

    def stacked(a, b):
        return np.concatenate([a, b])

    for other in (foreign[1], X.view(Tagged)):
        for function in (np.dot, np.multiply, np.outer, np.cross, np.kron, np.append, stacked):
            expected, actual = (outcome(function, a, other)[0] for a in (X, cuwhere.wrap(X)))
            actual = np.asarray(actual) if type(expected) is np.ndarray else actual
            assert (type(actual), str(actual)) == (type(expected), str(expected)), function


def test_quantities_over_dask_keep_their_units():
    da, pint = pytest.importorskip("dask.array"), pytest.importorskip("pint")
    units = pint.UnitRegistry()
    c, x = da.from_array(C, 16), da.from_array(X, 16)
    operands = c, units.Quantity(x, "m"), units.Quantity(x, "km")
    actual, expected = cuwhere.where(*operands), np.where(*operands)
    assert (type(actual), actual.units) == (type(expected), expected.units)
    assert_identical(actual.magnitude.compute(), expected.magnitude.compute())
