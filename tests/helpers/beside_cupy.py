"""Runs a statement on a device, plain and fused, and compares all that it leaves."""

import warnings

import numpy as np
from arrays import edge_values, finfo, mask
from backends import assert_identical
from sources import executed
from watching import watch

import cuwhere

SHAPE = (24, 40)


def operand(dtype, seed=0, order="F"):
    """Edge values and ordinary ones, but no subnormal numbers."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    with np.errstate(all="ignore"):
        usual = (rng.normal(size=SHAPE) * 10.0 ** rng.integers(0, 3, SHAPE)).round(1)
        usual = usual.astype("i8").astype(dtype) if dtype.kind in "iu" else usual.astype(dtype)
        edges = rng.choice(edge_values(dtype), SHAPE)
    items = np.where(mask(SHAPE, seed), edges != 0 if dtype.kind == "b" else edges, usual)
    return np.array(flushed(items), order=order)


def flushed(array):
    """With zeros for its subnormal numbers."""
    if array.dtype.kind not in "fcV":
        return array
    array = array.copy("K")
    for part in (array.real, array.imag) if array.dtype.kind == "c" else (array,):
        with np.errstate(all="ignore"):
            part[(abs(part) < finfo(part.dtype).smallest_normal) & (part != 0)] *= 0
    return array


def outcome(device, function, arrays):
    placed = [*map(device.put, arrays)]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            result = function(*placed)
        except Exception as error:
            return type(error), []
    results = result if type(result) is tuple else (result,)
    seen = [value for value in (*results, *placed) if isinstance(value, device.xp.ndarray)]
    return None, [flushed(device.get(value)) for value in seen]


def function_of(device, statement, parameters):
    *before, last = statement.split("; ")
    source = f"def f({', '.join(parameters)}): {'; '.join([*before, f'return {last}'])}"
    return executed(source, {"np": np, "cp": device.xp})["f"]


def compare(device, statement, *, alike=assert_identical, **arrays):
    """Returns the type of the error, or else the number of passes."""
    function = function_of(device, statement, arrays)
    error, expected = outcome(device, function, arrays.values())
    fused = cuwhere.fuse(function)
    for _ in range(2):  # the second call repeats what the first has learnt
        with watch() as launches:
            own_error, actual = outcome(device, fused, arrays.values())
        assert own_error is error, statement
        for ours, theirs in zip(actual, expected, strict=True):
            alike(ours, theirs, any_nan=True, note=statement)
    return error or len(launches)


def but_for_zeros(actual, expected, **keywords):
    """The sign of a zero that ties is open."""
    assert_identical(actual + 0, expected + 0, **keywords)


def but_for_last_bits(actual, expected, note, **_):
    if expected.dtype.kind in "biu":
        return assert_identical(actual, expected, note=note)
    assert (actual.dtype, actual.strides) == (expected.dtype, expected.strides), note
    limits, is_complex = finfo(expected.dtype), expected.dtype.kind == "c"
    ours, theirs = actual.astype("c16"), expected.astype("c16")
    if is_complex:  # which part of an overflow is infinite depends on the order of the steps
        are_finite = np.isfinite(ours) & np.isfinite(theirs) & (abs(theirs) > 1e-15)
        ours, theirs = ours[are_finite], theirs[are_finite]
    tolerances = 8 * float(limits.eps), 2 * float(limits.smallest_normal)
    np.testing.assert_allclose(ours, theirs, *tolerances, err_msg=note)
