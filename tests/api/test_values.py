"""Dtypes, scalars and special values."""

import numpy as np
import pytest
from arrays import BFLOATS, DTYPES, WIDTHS, mask, values
from backends import assert_identical, outcome

import cuwhere

N = 2200
C = mask(N)
PYTHON_NUMBERS = [True, 5, -1, 300, 2**40, 2**63, 2**70, 0.1, -0.0, -1e9, 1e300, np.nan, 1j]
STRONG_SCALARS = [np.float64(0.1), np.int16(-7), np.array(3, "u4"), np.bool_(True), np.float16(2)]


def branches(first, second, target):
    """ml_dtypes casts a bool byte of 2 to 2.0, where NumPy's own casts and cuwhere give 1."""
    pair = values(N, first, 1), values(N, second, 2)
    return [a.view("u1") != 0 if a.dtype == bool and target in BFLOATS else a for a in pair]


@pytest.mark.parametrize("first", DTYPES, ids=str)
def test_every_dtype_pair(backend, first):
    # On a device a pair costs a compile, and its mirror image uses the same casts.
    for second in DTYPES[DTYPES.index(first) if backend.name == "cuda" else 0 :]:
        backend.check(C, *branches(first, second, np.result_type(first, second)))


@pytest.mark.parametrize("target", DTYPES, ids=str)
def test_every_cast_that_dtype_allows(backend, target):
    sources = [source for source in DTYPES if np.can_cast(source, target, "same_kind")]
    for first, second in zip(sources[::2], [*sources[1::2], target]):
        x, y = branches(first, second, target)
        with np.errstate(all="ignore"):
            expected = np.where(C, x.astype(target), y.astype(target))
        actual = backend.where(*map(backend.put, (C, x, y)), dtype=target)
        assert_identical(backend.get(actual), expected, any_nan=True)


@pytest.mark.parametrize("short", [np.dtype("f2"), *BFLOATS], ids=str)
def test_every_16_bit_float_widens_and_its_neighbourhood_narrows(backend, short):
    every = np.arange(2**16, dtype="u2").view(short)
    backend.check(np.ones(2**16, bool), every, np.float32(0))
    with np.errstate(all="ignore"):
        wide = every.astype("f4")
        ties = (wide[:-1] / 2 + wide[1:] / 2).view("u4")
        around = np.concatenate([ties - 1, ties, ties + 1]).view("f4")
        expected = around.astype(short)
    actual = backend.where(True, backend.put(around), 0, dtype=short)
    assert_identical(backend.get(actual), expected, any_nan=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_condition_is_true_where_it_is_not_zero(backend, dtype):
    backend.check(values(N, dtype), np.float32(1), np.float32(2))


@pytest.mark.parametrize("dtype", WIDTHS, ids=str)
def test_selected_bits_are_untouched(backend, dtype):
    x = values(N, dtype)
    x[:40] = np.array([0x7F800001, 0x7C017C01, 1, 0x7FF00000] * 40, "u4").view(dtype)[:40]  # sNaNs
    backend.check(C, x, x[::-1].copy())


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "u8", "f2", "f4", *BFLOATS], ids=str)
def test_scalars_give_numpys_values_warnings_and_errors(backend, dtype):
    array = values(N, dtype)
    placed = backend.put(C), backend.put(array)
    for scalar in PYTHON_NUMBERS + STRONG_SCALARS + [-1e9]:  # a warning comes on every call
        with np.errstate(invalid="ignore"):
            expected, warned = outcome(np.where, C, array, scalar)
            actual, warnings = outcome(backend.where, *placed, scalar)
        if backend.name == "cuda" and type(scalar) is int and np.dtype(dtype).kind in "biu":
            limits = np.iinfo(np.result_type(dtype, 0))
            expected = expected if limits.min <= scalar <= limits.max else OverflowError
        assert warnings == warned, scalar
        if isinstance(expected, type):
            assert actual is expected, scalar
        else:
            assert_identical(backend.get(actual), expected, any_nan=True)


@pytest.mark.parametrize(
    ("x", "y"), [(2.5, 7), (1, 0), (True, False), (np.uint8(3), 4), (1j, np.float32(2))]
)
def test_two_scalars(backend, x, y):
    backend.check(C, x, y)


@pytest.mark.parametrize("condition", [True, False, 0, 2**70, -0.0, np.nan, 1j, np.array(2.5)])
def test_scalar_condition(backend, condition):
    backend.check(condition, values(N, "f4"), 0.5)


def test_all_scalars_give_a_0d_array(host):
    host.check(True, 1, 2.5)
    host.check(np.array(False), np.float32(1), np.array(2, "i1"))


def test_0d_device_arrays(device):
    result = device.where(device.xp.array(True), device.xp.array(1, "f4"), 0.5)
    assert_identical(device.get(result), np.array(1, "f4"))


def test_overflow_obeys_errstate(backend):
    operands = backend.put(C), backend.put(values(N, "f2")), -1e9
    with np.errstate(over="raise"):
        for where, arguments in [(np.where, (C, values(N, "f2"), -1e9)), (backend.where, operands)]:
            with pytest.raises(FloatingPointError):
                where(*arguments)
    with np.errstate(over="ignore"):
        backend.check(C, values(N, "f2"), -1e9)


@pytest.mark.parametrize("dtype", ["M8[s]", "m8[ns]", "float8_e4m3fn", np.longdouble])
def test_other_shared_dtypes_run_on_the_host(host, dtype):
    pytest.importorskip("ml_dtypes")
    x = values(N * np.dtype(dtype).itemsize, "u1").view(dtype)
    host.check(C, x, x[::-1])


def test_time_scalars(host):
    host.check(C, np.arange(N).astype("M8[ms]"), np.datetime64("NaT", "s"))
    with pytest.raises(np.exceptions.DTypePromotionError, match="datetime64"):
        cuwhere.where(C, np.arange(N).astype("M8[ms]"), np.nan)


@pytest.mark.parametrize("dtype", ["i2", "f2", "f4", "i8", "c8", "c16"])
def test_big_endian_runs_on_the_kernels(host, dtype):
    big = values(N, dtype).astype(np.dtype(dtype).newbyteorder(">"))
    host.check(big, big, big[::-1])
    host.check(C, big, np.complex128(1))


@pytest.mark.kernels
def test_dtype_metadata_does_not_leak_between_calls():
    tagged = np.ones(N, np.dtype("i4", metadata={"enum": 1}))
    for x in (tagged, np.ones(N, "i4"), tagged):
        assert cuwhere.where(C, x, x).dtype.metadata == np.where(C, x, x).dtype.metadata


def test_equal_but_distinct_dtypes_do_not_share_a_plan(host):
    for code in "qlq":
        x = np.ones(N, code)
        assert host.where(C, x, x).dtype.char == np.where(C, x, x).dtype.char
        assert host.where(C, 1, 0, dtype=code).dtype.char == code
    for dtype in (np.dtype("f8", metadata={"unit": "m"}), np.dtype("f8")):
        assert host.where(C, 1, 0, dtype=dtype).dtype.metadata == dtype.metadata
