"""One body of tests for both back ends: NumPy data goes in, and the bytes must be np.where's."""

import shutil
import warnings

import numpy as np
from numpy.lib.array_utils import byte_bounds
from watching import watch

import cuwhere


def assert_identical(actual, expected, *, any_nan=False, layout=True, note=""):
    assert type(actual) is np.ndarray
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if layout and expected.size:
        moving = [axis for axis, extent in enumerate(expected.shape) if extent > 1]
        assert [actual.strides[a] for a in moving] == [expected.strides[a] for a in moving]
    if any_nan:
        actual, expected = one_nan(actual), one_nan(expected)
    if actual.tobytes() != expected.tobytes():
        rows = [np.frombuffer(a.tobytes(), f"V{a.itemsize}") for a in (actual, expected)]
        wrong = np.flatnonzero(rows[0] != rows[1])
        first = actual.ravel()[wrong[0]], expected.ravel()[wrong[0]]
        raise AssertionError(f"{note} {wrong.size} items differ, from {wrong[0]}: {first}")


def one_nan(array):
    """The payload of a NaN that was cast is the one thing that may differ."""
    array = np.array(array, order="C", ndmin=1)
    parts = array.view(array.real.dtype) if array.dtype.kind == "c" else array
    if parts.dtype.kind in "fV":
        with np.errstate(all="ignore"):
            parts[parts != parts] = np.nan
    return array


def outcome(function, *args, **kwargs):
    """The result or the exception's type, and the warnings' types and texts."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            result = type(error)
    return result, [(w.category, str(w.message)) for w in caught]


def has_machine_code(cudasim):
    """Whether the tools are there with which the simulator assembles a launch."""
    return shutil.which("ptxas") and cudasim.assembly.NVDISASM.exists()


class Backend:
    def where(self, *operands, **keywords):
        """cuwhere.where on placed operands, which this back end's kernels must serve."""
        explained = cuwhere.explain(*operands, **keywords)
        with watch() as launches:
            result = cuwhere.where(*operands, **keywords)
        assert explained.backend == self.name
        assert set(launches) == ({self.name} if all(explained.shape) else set())
        return result

    def check(self, condition, x, y):
        with np.errstate(invalid="ignore"):
            expected = np.where(condition, x, y)
        actual = self.where(*map(self.put, (condition, x, y)))
        cast = any(np.asarray(branch).dtype != expected.dtype for branch in (x, y))
        assert_identical(self.get(actual), expected, any_nan=cast)


class Host(Backend):
    name, xp = "cpu", np

    def put(self, value):
        return value

    get = put


class Device(Backend):
    name = "cuda"

    def __init__(self, cupy):
        self.xp = cupy

    def put(self, value):
        """A device copy with the same strides and alignment, and no spare byte after it."""
        if not isinstance(value, np.ndarray) or not value.ndim:
            return value
        if not value.size:
            return self.xp.empty(value.shape, value.dtype)
        low, high = byte_bounds(value)
        skew = low % 16
        staged = np.zeros(skew + high - low, np.uint8)
        offset = skew + value.ctypes.data - low
        np.ndarray(value.shape, value.dtype, staged, offset, value.strides)[...] = value
        memory = self.xp.asarray(staged).data + offset
        return self.xp.ndarray(value.shape, value.dtype, memory, value.strides)

    def get(self, array):
        """A host copy with the same strides."""
        assert isinstance(array, self.xp.ndarray)
        if not array.size:
            return np.empty(array.shape, array.dtype)
        ends = [stride * (extent - 1) for stride, extent in zip(array.strides, array.shape)]
        low, span = sum(min(end, 0) for end in ends), sum(map(abs, ends)) + array.itemsize
        octets = self.xp.ndarray(span, np.uint8, array.data + low).get()
        return np.ndarray(array.shape, array.dtype, octets, -low, array.strides)
